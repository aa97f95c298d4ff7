"""Scoring files and tables against an export or an endpoint."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import pyarrow as pa

from normdnn_keras.config import DataConfig, merge
from normdnn_keras.errors import NormDNNError
from normdnn_keras.fields import FIRST_OUTPUT
from normdnn_keras.pipelines import readers, score_file, score_writers
from normdnn_keras.pipelines.readers.sources import File
from normdnn_keras.progress import progress_bar
from normdnn_keras.storage.files import replacing
from normdnn_keras.storage.paths import Location, locate
from normdnn_keras.threads import overlapped, read_ahead

logger = logging.getLogger(__name__)

BEAM_BYTES = 1 << 30
"""Files of this size together are scored as a Beam job, whose start then costs next to nothing."""

_OF_A_FILE = ("delimiter", "decimal", "header", "quoting", "encoding")


def predict(
    data: Any,
    *,
    export: Location | str | None = None,
    endpoint: str | None = None,
    name: str = "ctr",
    out: Location | str | None = None,
    keys: Sequence[str] = (),
    accept: Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
    beam_args: Sequence[str] = (),
) -> np.ndarray:
    """The first label's score for each row of the data, in order. `out` gets every label's.

    Args:
        data: Paths, globs, folders or tables, as for `run`. The label may be absent.
        export: `RUN/export` or one version's folder, to score without a server.
        endpoint: `grpc://HOST:PORT` or `http://HOST:PORT`, where a model called `name` is served.
        out: A CSV or Parquet file for the scores. It is replaced only once every row is scored.
        keys: Columns to copy into `out`, as they are written.
        accept: Columns to score although they are absent or unseen in next to all rows of a file.
        settings: How these files differ from the training log, such as `{"data.quoting": False}`.
        beam_args: Beam's own options. With any, even a small log is scored as a Beam job.
    """
    keys = [keys] if isinstance(keys, str) else list(dict.fromkeys(keys))
    if (export is None) == (endpoint is None):
        raise NormDNNError("Give either an export or an endpoint to score with.")
    if beam_args and export is None:
        raise NormDNNError("A Beam job's workers load the model themselves. Give it an export.")
    if keys and out is None:
        raise NormDNNError("Keys are copied into the file of scores. Give `out` as well.")
    sources = readers.resolve(data)
    score_file.check_output(out, sources, "the scores")
    parts = [np.zeros(0, np.float32)]

    def collected(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            parts.append(np.array(batch[FIRST_OUTPUT]))
            yield batch

    with ExitStack() as stack:
        model: Any
        if export is None:
            from normdnn_keras.serving.client import Client

            model = stack.enter_context(Client(str(endpoint), name=name))
        else:
            from normdnn_keras.serving.local import LocalModel

            model = LocalModel(export)
        outputs = score_writers.outputs_of(model.schema())
        for taken in (key for key in keys if key in outputs):
            raise NormDNNError(f"The scores' column is called {taken!r}. Choose another key.")
        accept = [accept] if isinstance(accept, str) else accept
        tasks = score_file.plan(sources, _reading(model.schema(), settings), keys, model, accept)
        size = sum(overlapped(lambda one: one.stat()[0] if isinstance(one, File) else 0, sources))
        if export is not None and (beam_args or size >= BEAM_BYTES):
            from normdnn_keras.pipelines.jobs.batch_scoring import score_in_beam

            logger.info("Scoring as a Beam job")
            shared = None if out is None else locate(out).resolve().parent
            # Every worker loads this version, even if a newer one appears meanwhile.
            batches = score_in_beam(tasks, LocalModel, model.folder, shared, beam_args)
        else:
            batches = _score_here(tasks, model)
        if out is None:
            for _ in collected(batches):
                pass
        else:
            with replacing(locate(out).resolve()) as partial, partial.open("wb") as file:
                score_writers.writer_for(locate(out))(file, keys, outputs, collected(batches))
            logger.info("Wrote %s scores to %s", f"{sum(map(len, parts)):,}", out)
    return np.concatenate(parts)


def _reading(schema: DataConfig, settings: Mapping[str, Any] | None) -> DataConfig:
    """The model's schema, with the settings that say how a file is written."""
    given = merge({"data": {}}, settings or {})
    if given.keys() != {"data"} or not set(given["data"]) <= set(_OF_A_FILE):
        allowed = ", ".join(f"data.{name}" for name in _OF_A_FILE)
        raise NormDNNError(f"The model has fixed all settings but {allowed}.")
    return DataConfig.checked(schema.model_dump() | given["data"], "data")


def _score_here(
    tasks: Sequence[score_file.Task], model: score_file.Model
) -> Iterator[pa.RecordBatch]:
    with progress_bar("Scoring", None, 0, "row") as bar:
        for block in read_ahead(block for task in tasks for block in task.blocks()):
            yield (batch := score_file.scored(block, model))
            bar.update(batch.num_rows)

"""Scoring files and tables against an export or an endpoint."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import numpy as np

from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines import readers, score_file
from normdnn_keras.pipelines.readers.sources import File
from normdnn_keras.progress import progress_bar
from normdnn_keras.storage.files import replacing
from normdnn_keras.threads import read_ahead

logger = logging.getLogger(__name__)

BEAM_BYTES = 1 << 30
"""Files of this size together are scored as a Beam job, whose start then costs next to nothing."""


def predict(
    data: Any,
    *,
    export: Path | str | None = None,
    endpoint: str | None = None,
    name: str = "ctr",
    out: Path | str | None = None,
    keys: Sequence[str] = (),
    beam_args: Sequence[str] = (),
) -> np.ndarray:
    """One score for each row of the data, in order.

    Args:
        data: Paths, globs, folders or tables, as for `run`. The label may be absent.
        export: `RUN/export` or one version's folder, to score without a server.
        endpoint: `grpc://HOST:PORT` or `http://HOST:PORT`, where a model called `name` is served.
        out: A CSV file for the scores. It is replaced only once every row has been scored.
        keys: Columns to copy into `out`, as they are written.
        beam_args: Beam's own options. With any, even a small log is scored as a Beam job.
    """
    keys = [keys] if isinstance(keys, str) else list(dict.fromkeys(keys))
    if (export is None) == (endpoint is None):
        raise NormDNNError("Give either an export or an endpoint to score with.")
    if beam_args and export is None:
        raise NormDNNError("A Beam job's workers load the model themselves. Give it an export.")
    if keys and out is None:
        raise NormDNNError("Keys are copied into the file of scores. Give `out` as well.")
    if score_file.SCORE in keys:
        raise NormDNNError(
            f"The scores' column is called {score_file.SCORE!r}. Choose another key."
        )
    sources = readers.resolve(data)
    with ExitStack() as stack:
        file = None
        if out is not None:
            score_file.check_output(Path(out), sources, "the scores")
            partial = stack.enter_context(replacing(Path(out).resolve()))
            file = stack.enter_context(partial.open("wb"))
            score_file.write_header(file, keys)
        if export is None:
            from normdnn_keras.serving.client import Client

            client = stack.enter_context(Client(str(endpoint), name=name))
            parts = _score_here(sources, client, keys, file)
        else:
            parts = _score_with_export(sources, Path(export), keys, file, beam_args)
        scores = np.concatenate([np.zeros(0, np.float32), *parts])
    if out is not None:
        logger.info("Wrote %s scores to %s", f"{len(scores):,}", out)
    return scores


def _score_with_export(
    sources: Sequence[readers.Source],
    export: Path,
    keys: Sequence[str],
    file: IO[bytes] | None,
    beam_args: Sequence[str],
) -> Iterator[np.ndarray]:
    from normdnn_keras.serving.local import LocalModel

    model = LocalModel(export)
    if not beam_args and sum(s.stat()[0] for s in sources if isinstance(s, File)) < BEAM_BYTES:
        return _score_here(sources, model, keys, file)
    from normdnn_keras.pipelines.jobs.batch_scoring import score_in_beam

    logger.info("Scoring as a Beam job")
    # Every worker loads this version, even if a newer one appears meanwhile.
    tasks = score_file.plan(sources, model.schema(), keys)
    return score_in_beam(tasks, LocalModel, model.folder, file, beam_args)


def _score_here(
    sources: Sequence[readers.Source],
    model: score_file.Model,
    keys: Sequence[str],
    file: IO[bytes] | None,
) -> Iterator[np.ndarray]:
    tasks = score_file.plan(sources, model.schema(), keys)
    with progress_bar("Scoring", None, 0, "row") as bar:
        for features, carried in read_ahead(block for task in tasks for block in task.blocks()):
            scores = model.predict(features)
            if file:
                score_file.write_scores(file, carried, scores)
            bar.update(len(scores))
            yield scores

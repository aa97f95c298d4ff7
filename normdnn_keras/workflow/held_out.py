"""A run's raw test rows and newest rows, from the files that it was given."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from normdnn_keras.errors import NormDNNError
from normdnn_keras.evaluation.logs import Batch, Log
from normdnn_keras.evaluation.scoring import Scorer
from normdnn_keras.pipelines.dataset import EncodedData
from normdnn_keras.pipelines.readers.sources import File
from normdnn_keras.serving.registry.exports import Export
from normdnn_keras.storage.arrays import concatenate, select
from normdnn_keras.training.saving import held_out_model, load_model

_MOST_TEST_ROWS = 5_000_000
_REMEDY = "Give promote a labelled log that neither version was trained on."


def raw_test_rows(
    export: Export, optional: Sequence[str], spoilt: Collection[str]
) -> Iterator[Batch]:
    """The raw test rows of an export's run, with the weights that the run gave them.

    Rows that the export has trained on come with the `score` of a model that had not.

    Args:
        optional: More columns to read, where the files have them.
        spoilt: The fingerprints of files to pass over, unless that leaves no test rows.
    """
    if export.run is None:
        raise NormDNNError(f"{export.folder} is not in its run, so it has no test rows. {_REMEDY}")
    data = EncodedData(export.run.data)
    if not data.rows("test"):
        raise NormDNNError(f"{export.run.path} has no test rows. {_REMEDY}")
    inputs = export.inputs("test") or export.inputs("train")
    files = [_unchanged(source) for source in inputs]
    kept = ("row", "label", "weight", "score")
    batches = data.held_out_sample("test", _MOST_TEST_ROWS)
    if data.is_recent("test"):
        # The export has trained on these rows. The model from before that stands in for it.
        fields, folder = export.fields, held_out_model(export.run.model)
        batches = Scorer(
            load_model(folder, data.fields), data.schema(fields.tasks[0].loss)
        ).outcomes(batches)
    test = concatenate(
        [
            {name: b[name] for name in kept if name in b}
            | {n: x for n, x in b.items() if n.startswith("score/")}
            for b in batches
        ]
    )

    def among_test(batch: Batch) -> Batch:
        first, last = batch.rows["row"][[0, -1]]
        wanted = select(test, slice(*np.searchsorted(test["row"], [first, last + 1])))
        batch = batch.take(wanted["row"] - first)
        if not np.array_equal(batch.rows["label"], wanted["label"]):
            raise NormDNNError(f"{files[batch.source].name} no longer reads as it did. {_REMEDY}")
        return replace(batch, rows=batch.rows | wanted)

    fair = [source["fingerprint"] not in spoilt for source in inputs]
    for allowed in [fair] * any(fair) + [[True] * len(fair)]:
        found = False
        for batch in Log(files, export.schema, 1, optional=optional):
            if allowed[batch.source] and (batch := among_test(batch)).cells.num_rows:
                found = True
                yield batch
        if found:
            return


def is_part_of_a_period(export: Export) -> bool:
    """Whether the run's test rows are its log's last few hours."""
    data = EncodedData(export.run.data) if export.run else None
    return bool(data and data.is_recent("test") and not data.covers_a_period("test"))


def new_rows(export: Export, live: Export, seen: Collection[str]) -> Iterator[Batch]:
    """The rows of an export's training files that are later than all that the live version saw."""
    if export.run is None or not live.record:
        return
    unseen = [
        one for one in export.inputs("train") if one["path"] and one["fingerprint"] not in seen
    ]
    clock = live.run and EncodedData(live.run.data).summary.clock
    schema, rows = export.schema, 0
    for batch in (
        Log(
            list(map(_unchanged, unseen)),
            schema,
            schema.negative_rate,
            optional=[c.name for c in live.schema.inputs],
        )
        if unseen
        else ()
    ):
        if clock and "time" in batch.rows:
            batch = batch.take(np.flatnonzero(batch.rows["time"] > clock.as_of))
        if batch.cells.num_rows:
            yield batch
        if (rows := rows + batch.cells.num_rows) > _MOST_TEST_ROWS:
            return


def _unchanged(source: dict[str, str]) -> File:
    if not source["path"]:
        raise NormDNNError(f"The run read {source['name']} from memory, not a file. {_REMEDY}")
    file = File(source["name"], source["path"])
    try:
        if file.fingerprint() == source["fingerprint"]:
            return file
    except NormDNNError as error:
        raise NormDNNError(f"The run's test rows are gone. {error} {_REMEDY}") from None
    raise NormDNNError(f"{file.path} has changed since the run read it. {_REMEDY}")

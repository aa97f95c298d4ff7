"""Measuring any export on any labelled log."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from normdnn_keras.config.data import Column
from normdnn_keras.evaluation.labels import Tallies, scores_of
from normdnn_keras.evaluation.logs import Batch, Log
from normdnn_keras.evaluation.slices import SHOWN, ByTime, ByUnseen, ByValue, Slices, time_column
from normdnn_keras.evaluation.tally import Metrics
from normdnn_keras.pipelines.features import timestamps
from normdnn_keras.pipelines.score_file import check_output
from normdnn_keras.report.page import write_page
from normdnn_keras.serving.local import LocalModel
from normdnn_keras.serving.registry.exports import Export
from normdnn_keras.storage.paths import Location, locate

logger = logging.getLogger(__name__)


def evaluate_log(
    export: Location | str,
    data: Any,
    *,
    slices: Sequence[str] = (),
    negative_rate: float | None = None,
    report: Location | str | None = None,
) -> Metrics:
    """See `normdnn_keras.evaluate`."""
    found = Export.find(export)
    slices = [slices] if isinstance(slices, str) else list(dict.fromkeys(slices))
    log = Log(data, found.schema, negative_rate, columns=slices)
    check_output(report, log.sources, "the report")
    trained_on = {source["fingerprint"] for source in found.inputs("train")}
    for source in log.sources:
        if trained_on and source.fingerprint() in trained_on:
            logger.warning("The model was trained on %s, so these figures flatter it", source.name)

    model, task, when = LocalModel(found.folder), found.fields.tasks[0], time_column(log.config)
    overall, by_unseen = Tallies(found.fields.tasks), ByUnseen(found.schema, found.fields)
    by_value = {name: ByValue(name, task) for name in slices}
    by_time = when and ByTime(when, task)
    by_file = Slices("file", task, [source.name for source in log.sources])
    for batch in log:
        rows = batch.rows | scores_of(model, batch.cells)
        overall.add(rows)
        by_unseen.add(rows, model.ids(batch.cells))
        for name, slicer in by_value.items():
            slicer.add(rows, batch.cells[name])
        if by_time and when:
            by_time.add(rows, _times(batch, when))
        elif 1 < len(log.sources) <= SHOWN:
            by_file.add(rows, np.full(batch.cells.num_rows, batch.source))

    slicers = [*by_value.values(), by_unseen, by_time or by_file]
    result = overall.metrics() | {"rejected_rows": log.rejected}
    result["slices"] = [one for slicer in slicers for one in slicer.results()]
    if report is not None:
        facts = {"Export": found.folder, "Log": ", ".join(source.name for source in log.sources)}
        write_page(
            locate(report),
            "Evaluation",
            facts,
            tally=overall.first,
            slices=result["slices"],
            labels=result.get("labels", {}),
        )
    return result


def _times(batch: Batch, column: Column) -> np.ndarray:
    if "time" in batch.rows:
        return batch.rows["time"]
    cells = batch.cells[column.name]
    return timestamps.to_seconds(cells.dictionary, column.format)[np.asarray(cells.indices)]

"""How a new log differs from a run's training data."""

from typing import Any

from normdnn_keras.errors import NormDNNError
from normdnn_keras.evaluation.drift import Profile, Reference
from normdnn_keras.evaluation.logs import Log
from normdnn_keras.pipelines.dataset import EncodedData
from normdnn_keras.pipelines.score_file import check_output
from normdnn_keras.pipelines.splits import SPLITS
from normdnn_keras.report.page import write_page
from normdnn_keras.serving.local import LocalModel
from normdnn_keras.serving.registry.exports import Export
from normdnn_keras.storage.paths import Location, locate

_VOLUME_FACTOR = 2


def drift(
    run: Location | str,
    data: Any,
    *,
    negative_rate: float | None = None,
    report: Location | str | None = None,
) -> dict[str, Any]:
    """Compares a log, with or without labels, with what an exported run was trained on.

    Args:
        negative_rate: The share of its negatives that `data` kept.
        report: An HTML file to write.

    Returns:
        `rows`, `files` and `mean_label` as `[training, new]` pairs, the `rejected_rows`, each of
        the `fields` with its `missing` and `unseen` shares and its `shift`, and `alerts`, a
        sentence for each large difference.
    """
    export = Export.find(run)
    if export.run is None:
        raise NormDNNError(f"{run} holds no training data to compare with. Give a run folder.")
    log = Log(data, export.schema, negative_rate, needs_label=False)
    check_output(report, log.sources, "the report")
    model, encoded = LocalModel(export.folder), EncodedData(export.run.data)
    new = Profile(encoded.fields, (batch.rows | {"ids": model.ids(batch.cells)} for batch in log))

    rows = [_rows_read(encoded, export), new.rows]
    files = [len(export.inputs("train")), len(log.sources)]
    result: dict[str, Any] = {"rows": rows, "files": files, "rejected_rows": log.rejected}
    result |= Reference(encoded).compare(new)
    # One day against a month of daily files is no loss of volume.
    ratios = rows[1] / rows[0], (rows[1] / files[1]) / (rows[0] / files[0])
    if max(ratios) < 1 / _VOLUME_FACTOR or min(ratios) > _VOLUME_FACTOR:
        result["alerts"].insert(0, f"The volume went from {rows[0]:,} rows to {rows[1]:,}.")
    if report is not None:
        facts = {"Run": export.run.path, "Log": ", ".join(source.name for source in log.sources)}
        facts["Rows"] = f"{rows[1]:,} against the run's {rows[0]:,}"
        write_page(locate(report), "Drift", facts, drift=result, compared="New log")
    return result


def _rows_read(data: EncodedData, export: Export) -> int:
    """The rows of the run's DATA, before any were held out or sampled away."""
    own = (split for split in SPLITS if split == "train" or not export.inputs(split))
    return sum(map(data.rows, own)) + data.summary.sampled_out

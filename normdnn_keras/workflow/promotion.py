"""Comparing a candidate with the live version, and publishing it if it is fit."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from pydantic import ValidationError

from normdnn_keras.config import DataConfig
from normdnn_keras.errors import NormDNNError
from normdnn_keras.evaluation.changes import column_faults
from normdnn_keras.evaluation.labels import Tallies, for_task, of_task, scores_of
from normdnn_keras.evaluation.logs import Batch, Log
from normdnn_keras.evaluation.tally import EXACT_ROWS, Metrics
from normdnn_keras.fields import Task
from normdnn_keras.pipelines.dataset import EncodedData
from normdnn_keras.pipelines.features import requested
from normdnn_keras.serving.local import LocalModel
from normdnn_keras.serving.registry.exports import Export, read_record
from normdnn_keras.serving.registry.serving_folder import RECORD, ServingFolder
from normdnn_keras.storage.arrays import Arrays, concatenate
from normdnn_keras.storage.paths import Location, within
from normdnn_keras.storage.run_folder import RunFolder
from normdnn_keras.workflow import held_out
from normdnn_keras.workflow.gate import (
    Limits,
    changed_inputs,
    lost_outputs,
    objections,
    paired_errors,
    sudden_fall,
)

logger = logging.getLogger(__name__)


class Refused(NormDNNError):
    """The candidate was judged and is not fit to go live.

    Attributes:
        reasons: A sentence for each objection.
        comparison: The metrics of the `candidate` and of the `live` version, where measured.
    """

    def __init__(self, reasons: list[str], comparison: dict[str, Any]) -> None:
        super().__init__(reasons, comparison)
        self.reasons, self.comparison = reasons, comparison

    def __str__(self) -> str:
        return "\n  ".join(["The candidate is refused, and nothing was published.", *self.reasons])


def promote(
    run: Location | str,
    data: Any = None,
    *,
    to: Location | str,
    negative_rate: float | None = None,
    **limits: Any,
) -> dict[str, Any]:
    """Publishes a run's export as the newest version in a serving folder, if it is fit.

    Args:
        run: A run, a folder of versions, whose newest is taken, or one version.
        data: A labelled log that neither version was trained on. By default, the run's test rows.
        negative_rate: The share of its negatives that `data` kept.
        limits: The attributes of `Limits`.

    Returns:
        The `version` that is now live and its `folder`, whether it was `published` by this call,
        and the metrics of the `candidate` and of the version that was `live` before.

    Raises:
        Refused: If it is worse than the live version, miscalibrated or constant, or if its log
            looks faulty.
    """
    bounds, candidate, serving = _checked(limits), Export.find(run), ServingFolder(to)
    _check_destination(serving.path, candidate)
    if data is None and negative_rate is not None:
        raise NormDNNError("--negative-rate describes DATA. The run's own test rows need none.")
    _refuse_withdrawn(candidate, serving)

    def is_live(version: Location | None) -> bool:
        live = version and Export(version)
        return bool(
            live and live.identity == candidate.identity and live.refreshed >= candidate.refreshed
        )

    # Judging takes long, and a rollback must not have to wait for it.
    before = serving.live()
    if before is not None and Export(before).identity == candidate.identity:
        # The same weights, with newer statistics at most.
        earlier = read_record(before, RECORD)
        comparison = {} if is_live(before) else {n: earlier.get(n) for n in ("candidate", "live")}
    else:
        comparison = _judge(candidate, before, data, negative_rate, bounds)
    with serving.locked():
        live = serving.live()
        if live is not None and is_live(live):
            logger.info("This model is already live as version %s", live.name)
            published = False
        elif live != before:
            raise NormDNNError(
                f"The live version in {serving.path} changed during the comparison, and nothing "
                "was published. Run promote again."
            )
        else:
            _refuse_withdrawn(candidate, serving)
            trained_on = [source["fingerprint"] for source in candidate.inputs("train")]
            record = comparison | {"limits": bounds.model_dump(), "trained_on": trained_on}
            live, published = serving.publish(candidate, record), True
            logger.info("Published version %s", live.name)
        serving.prune(bounds.keep)
    result = {"version": int(live.name), "folder": str(live), "published": published}
    return result | {"candidate": None, "live": None} | comparison


def _judge(
    candidate: Export, live: Location | None, data: Any, negative_rate: float | None, limits: Limits
) -> dict[str, Any]:
    # Refreshed statistics may hold the labels of the rows that are compared on.
    models = {"candidate": LocalModel(candidate.unrefreshed().folder)}
    if live is not None:
        try:
            served = Export.served(live).unrefreshed()
            models["live"] = LocalModel(served.folder)
        except NormDNNError as error:
            raise NormDNNError(
                f"The live version cannot be compared with. Roll it back or remove it. {error}"
            ) from None
    inputs = {name: _interface(model.schema()) for name, model in models.items()}
    reasons: list[str] = []
    if live is not None and not limits.allow_changed_inputs:
        reasons += changed_inputs(inputs["candidate"], inputs["live"])
        reasons += lost_outputs(*(model.schema() for model in models.values()))

    optional = list(inputs.get("live", ()))
    seen_by_live = read_record(live, RECORD).get("trained_on", []) if live else []
    batches: Iterable[Batch]
    if data is None:
        batches = held_out.raw_test_rows(candidate, optional, seen_by_live)
    else:
        batches = Log(data, candidate.schema, negative_rate, optional=optional)
        _check_unseen(batches, candidate, seen_by_live)
    comparison, sample = _compare(models, batches, tasks := candidate.fields.tasks)
    if data is None and held_out.is_part_of_a_period(candidate):
        # A model is calibrated for a whole day, and not for each of its hours.
        limits = limits.model_copy(update={"max_miscalibration": 3 * limits.max_miscalibration})
    for task in tasks:
        own = {name: of_task(metrics, task) for name, metrics in comparison.items()}
        if task is tasks[0] or own["candidate"]:
            scored = {name: for_task(rows, task) for name, rows in sample.items() if own[name]}
            reasons += (
                _of(task, tasks) + one
                for one in _objections(own, scored, task, task is tasks[0], limits)
            )
    if live is not None and not limits.accept_change:
        faults = list(_log_faults(candidate, served, models["live"], read_record(live, RECORD)))
        reasons += [f"Its log looks faulty. {fault}" for fault in faults]
        reasons += ["If the log has really changed, give --accept-change."] * bool(faults)
    if reasons:
        raise Refused(reasons, comparison)
    return comparison


def _log_faults(
    candidate: Export, live: Export, model: LocalModel, record: dict[str, Any]
) -> Iterator[str]:
    """Judges the candidate's log by the live version, and beside the live version's log."""
    batches = held_out.new_rows(candidate, live, record.get("trained_on", []))
    tasks = candidate.fields.tasks
    now = Tallies(
        tasks, (batch.rows | scores_of(model, batch.cells) for batch in batches)
    ).metrics()
    for task in tasks if record.get("candidate") else ():
        if (before := of_task(record["candidate"], task)) and (after := of_task(now, task)):
            yield from (_of(task, tasks) + fault for fault in sudden_fall(before, after))
    if candidate.run and live.run:
        yield from column_faults(EncodedData(live.run.data), EncodedData(candidate.run.data))


def _interface(schema: DataConfig) -> dict[str, str]:
    """What a request has to hold under each name."""
    return {
        one.name: (
            "text"
            if one.dtype == "string"
            else "{} numbers".format(*one.shape)
            if one.shape
            else "a number"
        )
        + " in the context" * (one.name in schema.context)
        for one in requested(schema)
    }


def _compare(
    models: dict[str, LocalModel], batches: Iterable[Batch], tasks: Sequence[Task]
) -> tuple[dict[str, Metrics], dict[str, Arrays]]:
    """Each model's metrics, and the first of its scored rows."""
    tallies, count = {name: Tallies(tasks) for name in models}, 0
    kept: dict[str, list[Arrays]] = {name: [] for name in models}
    for batch in batches:
        count += batch.cells.num_rows
        outcomes = {name: x for name, x in batch.rows.items() if not name.startswith("score")}
        for name, model in models.items():
            is_scored = name == "candidate" and "score" in batch.rows
            tallies[name].add(
                rows := batch.rows if is_scored else outcomes | scores_of(model, batch.cells)
            )
            if count <= EXACT_ROWS or not kept[name]:
                kept[name].append(rows)
    return (
        {name: tally.metrics() for name, tally in tallies.items()},
        {name: concatenate(own) for name, own in kept.items()},
    )


def _objections(
    metrics: dict[str, Any], scored: dict[str, Arrays], task: Task, is_first: bool, limits: Limits
) -> Iterator[str]:
    candidate, rows, errors = metrics["candidate"], scored["candidate"], {"auc": 0.0, "loss": 0.0}
    if "live" in scored and rows["weight"].any():
        both = rows | {name: own["score"] for name, own in scored.items()}
        shrunk = (len(rows["label"]) / candidate["rows"]) ** 0.5
        errors = {name: x * shrunk for name, x in paired_errors(both, task.is_binary).items()}
    spread = float(np.ptp(rows["score"])) if len(rows["score"]) else np.inf
    return objections(candidate, metrics.get("live"), errors, spread, limits, is_first)


def _of(task: Task, tasks: Sequence[Task]) -> str:
    return f"For {task.label!r}: " * (len(tasks) > 1)


def _refuse_withdrawn(candidate: Export, serving: ServingFolder) -> None:
    """A job that is run again must not undo a rollback."""
    is_live = (live := serving.live()) and Export(live).identity == candidate.identity
    for folder in serving.withdrawn().values():
        # While a model is live, only the withdrawn refreshes of it stay out.
        is_same = not is_live or Export(folder).refreshed == candidate.refreshed
        if is_same and Export(folder).identity == candidate.identity:
            raise Refused([f"It was rolled back. To allow it again, delete {folder}."], {})


def _check_unseen(log: Log, candidate: Export, seen_by_live: list[str]) -> None:
    """A model's own training rows would flatter it."""
    seen = dict.fromkeys(seen_by_live, "live version")
    seen |= {source["fingerprint"]: "candidate" for source in candidate.inputs("train")}
    for source in log.sources:
        if model := seen.get(source.fingerprint()):
            raise NormDNNError(
                f"The {model} was trained on {source.name}, so it is no fair test. "
                "Give another log, or none, to compare on the run's test rows."
            )


def _check_destination(serving: Location, candidate: Export) -> None:
    if (serving / "saved_model.pb").exists():
        raise NormDNNError(f"{serving} is one version. Give --to the folder above it.")
    place = serving.resolve()
    run = place.parent if place == RunFolder(place.parent).export else place
    if (run / "run.json").exists() or within(place, candidate.folder.resolve()):
        raise NormDNNError(
            f"{serving} belongs to a run or an export. Give --to a folder of its own."
        )
    if serving.exists() and not serving.is_dir():
        raise NormDNNError(f"{serving} is a file. Give --to a folder.")


def _checked(limits: dict[str, Any]) -> Limits:
    try:
        return Limits(**{name: value for name, value in limits.items() if value is not None})
    except ValidationError as error:
        mistake = error.errors()[0]
        option = str(mistake["loc"][0]).replace("_", "-")
        raise NormDNNError(f"--{option}: {mistake['msg']}.") from None

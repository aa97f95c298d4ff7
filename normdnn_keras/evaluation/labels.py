"""Metrics for each of a model's labels."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from normdnn_keras.evaluation.tally import Metrics, Tally
from normdnn_keras.fields import Task
from normdnn_keras.pipelines.dataset import tasks_of
from normdnn_keras.storage.arrays import Arrays, select


def for_task(rows: Arrays, task: Task) -> Arrays:
    """The rows that have a task's label, with its arrays under the first task's names."""
    if task.key("label") == "label":
        return rows
    own: Arrays = {name: rows[name] for name in ("weight", "group") if name in rows}
    suffix = task.key("")
    own |= {name.removesuffix(suffix): x for name, x in rows.items() if name.endswith(suffix)}
    own.setdefault("label", np.full(len(rows["label"]), np.nan))
    return select(own, np.isfinite(own["label"]))


class Tallies:
    """Results hold the first label's metrics, and under `labels` those of each further one."""

    def __init__(self, tasks: Sequence[Task], scored: Iterable[Arrays] = ()) -> None:
        self._tallies = {task: Tally(task) for task in tasks}
        self.first = self._tallies[tasks[0]]
        for rows in scored:
            self.add(rows)

    def add(self, rows: Arrays) -> None:
        for task, tally in self._tallies.items():
            if len((own := for_task(rows, task))["label"]) and "score" in own:
                tally.add(own)

    def summary(self) -> Metrics:
        """What `metrics.json` holds for a split."""
        return self._nested(Tally.summary)

    def metrics(self) -> Metrics:
        return self._nested(Tally.metrics)

    def _nested(self, measure: Callable[[Tally], Metrics]) -> Metrics:
        (_, first), *others = self._tallies.items()
        further = {task.label: measure(tally) for task, tally in others}
        return measure(first) | ({"labels": further} if further else {})


def scores_of(model: Any, cells: Any) -> Arrays:
    """An exported model's scores for all of its labels."""
    tasks = tasks_of(model.schema(), "log")
    found = model.predict(cells, output=[task.output for task in tasks])
    return {task.key("score"): own for task, own in zip(tasks, found.T, strict=True)}


def of_task(metrics: Metrics, task: Task) -> Metrics | None:
    """A task's part of such results, if it has any rows."""
    own = metrics if task.key("label") == "label" else metrics.get("labels", {}).get(task.label)
    return own if own and own["rows"] else None

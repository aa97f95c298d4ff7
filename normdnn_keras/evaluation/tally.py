"""Metrics and their intervals, from sums whose size does not grow with the rows.

Every metric but the AUCs is a ratio of two sums over the rows, and is exact. So are the AUCs up to
`EXACT_ROWS`. Past that, AUC comes from histograms of the scores' log-odds, and group AUC from a
sample of whole groups.
"""

import math
from collections.abc import Iterable
from itertools import combinations_with_replacement
from typing import Any, Self

import numpy as np

from normdnn_keras import metrics
from normdnn_keras.errors import NormDNNError
from normdnn_keras.fields import Task
from normdnn_keras.pipelines.splits import draw
from normdnn_keras.storage.arrays import Arrays, concatenate, select

Metrics = dict[str, Any]
"""Values by name. `NAME_interval` holds the two ends of a 95% interval. None is undefined."""

Z = 1.96
"""The standard errors on each side of a 95% interval."""

EXACT_ROWS = 1_000_000

_REACH = -math.log(metrics.SMALLEST)
_ONE, _LABEL, _SCORE, _LOSS, _SQUARED = np.eye(5)


class Tally:
    """Sums over scored rows, kept apart for each slice. Slices are numbered from 0.

    Args:
        bins: Scores that share a bin count as tied in AUC.
    """

    def __init__(self, task: Task, bins: int = 2**16) -> None:
        self._task, self._binary, self._bins = task, task.is_binary, bins * task.is_binary
        self._sums = {
            # Of rows and of clicks, whatever their weights. A rate's weight is its impressions.
            "counts": np.zeros((1, 2)),
            # Of w x and of w² x xᵀ, where x is a row's 1, label, score, log loss and squared error.
            "first": np.zeros((1, 5)),
            "second": np.zeros((1, 5, 5)),
            "label_squares": np.zeros(1),
            # Of w (1 - y) and w y by bin; and of their squares and their product.
            "weights": np.zeros((1, 2, self._bins)),
            "squares": np.zeros((1, 3, self._bins)),
        }
        self._kept: list[Arrays] = []
        self._kept_share = 1.0

    @classmethod
    def of(cls, scored: Iterable[Arrays], task: Task) -> Self:
        tally = cls(task)
        for rows in scored:
            tally.add(rows)
        return tally

    @property
    def rows(self) -> np.ndarray:
        """The rows of each slice."""
        return self._sums["counts"][:, 0].astype(np.int64)

    def add(self, rows: Arrays, slices: np.ndarray | None = None) -> None:
        """Counts rows that have `label` and `score`, and perhaps `weight` and `group`."""
        label, score = rows["label"].astype(np.float64), rows["score"].astype(np.float64)
        if not np.isfinite(score).all():
            raise NormDNNError(
                "The model gives scores that are not finite: its training diverged. "
                "Lower train.learning_rate."
            )
        weight = rows.get("weight", np.ones(len(label))).astype(np.float64)
        slices = np.zeros(len(label), np.intp) if slices is None else slices.astype(np.intp)
        self._grow(slices.max(initial=0) + 1)

        def total(values: np.ndarray | None) -> np.ndarray:
            return np.bincount(slices, values, len(self.rows))

        loss = metrics.log_losses(label, score) if self._binary else np.zeros(len(label))
        squared = metrics.squared_errors(self._task.target(label), self._task.target(score))
        terms = [weight, weight * label, weight * score, weight * loss, weight * squared]
        clicks = label * weight if self._task.labels == "rate" else label
        self._sums["counts"] += np.stack([total(None), total(clicks)], 1)
        self._sums["first"] += np.stack([total(term) for term in terms], 1)
        self._sums["label_squares"] += total(weight * label**2)
        for i, j in combinations_with_replacement(range(len(terms)), 2):
            self._sums["second"][:, i, j] += total(terms[i] * terms[j])
            self._sums["second"][:, j, i] = self._sums["second"][:, i, j]
        if self._binary:
            # A row of a rate is in part a click, and in part none.
            bins, others, clicked = self._bin(score), weight * (1 - label), weight * label
            squares = (others**2, clicked**2, others * clicked)
            for name, parts in (("weights", (others, clicked)), ("squares", squares)):
                for place, part in enumerate(parts):
                    places = (len(parts) * slices + place) * self._bins + bins
                    np.add.at(self._sums[name].reshape(-1), places, part)
            kept = {name: rows[name] for name in ("label", "score", "group") if name in rows}
            self._keep(kept | {"weight": weight, "slice": slices})

    def merge(self, targets: np.ndarray) -> None:
        """Renumbers slice `i` as `targets[i]`. Slices with one target become one."""
        self._grow(len(targets))
        for name, sums in self._sums.items():
            self._sums[name] = np.zeros((targets.max() + 1, *sums.shape[1:]))
            for target, one in zip(targets, sums, strict=True):
                self._sums[name][target] += one
        for kept in self._kept:
            kept["slice"] = targets[kept["slice"]]

    def summary(self) -> Metrics:
        """What `metrics.json` holds for a split."""
        found, loss = self.metrics(), "logloss" if self._task.loss == "log" else "rmse"
        names = ("auc", "group_auc", loss, "mean_label", "mean_score") if found["rows"] else ()
        return {name: found[name] for name in ("rows", *names) if name in found}

    def metrics(self, number: int = 0) -> Metrics:
        """The metrics of one slice."""
        rows, clicks = self._sums["counts"][number]
        first, second = self._sums["first"][number], self._sums["second"][number]

        def ratio(name: str, above: np.ndarray, below: np.ndarray) -> Metrics:
            if not below @ first > 0:
                return _estimate(name, None)
            value = (above @ first) / (below @ first)
            residual = above - value * below
            return _estimate(name, value, residual @ second @ residual / (below @ first) ** 2)

        result = {"rows": int(rows)} | ratio("mean_label", _LABEL, _ONE)
        result |= ratio("mean_score", _SCORE, _ONE)
        if self._task.loss == "squared":
            squared = ratio("rmse", _SQUARED, _ONE)
            if first[0] and not self._binary:
                variance = (
                    self._sums["label_squares"][number] / first[0] - result["mean_label"] ** 2
                )
                squared["label_deviation"] = variance
            result |= {name: _root(value) for name, value in squared.items()}
        if not self._binary:
            return result
        kept = (
            concatenate([select(k, k["slice"] == number) for k in self._kept]) if self._kept else {}
        )
        result |= (
            {"clicks": round(clicks)} | self._auc(number, kept) | ratio("logloss", _LOSS, _ONE)
        )
        if self._task.labels == "rate":
            result["impressions"] = round(first[0])
        # The loss of a constant score at the click rate is linear in the label.
        rate, constant = result["mean_label"] or 0, 0 * _ONE
        if 0 < rate < 1:
            constant = -math.log(rate) * _LABEL - math.log(1 - rate) * (_ONE - _LABEL)
        result |= ratio("normalized_entropy", _LOSS, constant)
        result |= ratio("predicted_over_observed", _SCORE, _LABEL)
        return result | _group_auc(kept) if "group" in kept else result

    def roc(self, points: int = 200) -> list[tuple[float, float]]:
        """False and true positive rates, evenly spread along the first slice's curve."""
        weights = self._sums["weights"][0]
        if not weights.any(axis=1).all():
            return []
        rates = np.cumsum(weights[:, ::-1], axis=1) / weights.sum(axis=1, keepdims=True)
        chosen = np.unique(np.searchsorted(rates.sum(axis=0), np.linspace(0, 2, points)[1:-1]))
        return [(0.0, 0.0), *map(tuple, rates[:, chosen].T.tolist()), (1.0, 1.0)]

    def calibration(self, parts: int = 10) -> list[Metrics]:
        """The mean score and the click rate in equal parts of the first slice, by score."""
        weights, squares = self._sums["weights"][0], self._sums["squares"][0]
        mass = weights.sum(axis=0)
        if not mass.any():
            return []
        part = (metrics.weight_below(mass) / mass.sum() * parts).astype(int)
        centres = 1 / (1 + np.exp(_REACH * (1 - (2 * np.arange(self._bins) + 1) / self._bins)))
        result = []
        for number in np.unique(part[mass > 0]):
            within = part == number
            size = mass[within].sum()
            rate = weights[1, within].sum() / size
            variance = squares[:, within].sum(axis=1) @ _products(-rate, 1 - rate) / size**2
            score = {"mean_score": float(mass[within] @ centres[within] / size)}
            result.append(score | _estimate("mean_label", rate, variance))
        return result

    def _grow(self, slices: int) -> None:
        for name, sums in self._sums.items():
            if len(sums) < slices:
                more = np.zeros((slices - len(sums), *sums.shape[1:]))
                self._sums[name] = np.concatenate([sums, more])

    def _bin(self, score: np.ndarray) -> np.ndarray:
        score = score.clip(metrics.SMALLEST, 1 - metrics.SMALLEST)
        place = (np.log(score / (1 - score)) / _REACH + 1) / 2 * self._bins
        return place.astype(np.intp).clip(0, self._bins - 1)

    def _auc(self, number: int, kept: Arrays) -> Metrics:
        """With DeLong's variance: that of the share of the other class that each row outranks."""
        weights, squares = self._sums["weights"][number], self._sums["squares"][number]
        totals = weights.sum(axis=1, keepdims=True)
        if not totals.all():
            return _estimate("auc", None)
        negatives, positives = weights / totals
        won = np.stack([1 - metrics.weight_below(positives), metrics.weight_below(negatives)])
        area = positives @ won[1]
        if self._kept_share == 1:
            area = metrics.auc(kept["label"], kept["score"], kept["weight"])
        variance = (squares * _products(*(won - area) / totals)).sum()
        return _estimate("auc", area, variance, within=(0, 1))

    def _keep(self, rows: Arrays) -> None:
        """Keeps every row at first, and then the groups whose draw is under a falling share."""

        def sampled(own: Arrays) -> Arrays:
            draws = (
                draw(own["group"], "sample") if "group" in own else np.full(len(own["label"]), 0.5)
            )
            return select(own, draws < self._kept_share)

        self._kept.append(sampled(rows))
        while sum(len(kept["label"]) for kept in self._kept) > EXACT_ROWS:
            self._kept_share /= 2
            self._kept = [sampled(concatenate(self._kept))]


def _products(other: Any, click: Any) -> np.ndarray:
    """What each of a tally's squares adds to a variance, given the effect of each class."""
    return np.array([other**2, click**2, 2 * other * click])


def _group_auc(rows: Arrays) -> Metrics:
    areas, sizes = metrics.group_areas(rows["label"], rows["score"], rows["group"], rows["weight"])
    if not len(areas):
        return _estimate("group_auc", None)
    mean = np.average(areas, weights=sizes)
    variance = ((sizes * (areas - mean) / sizes.sum()) ** 2).sum() if len(areas) > 1 else None
    return _estimate("group_auc", mean, variance, within=(0, 1))


def _estimate(
    name: str,
    value: float | None,
    variance: float | None = None,
    within: tuple[float, float] = (-math.inf, math.inf),
) -> Metrics:
    if value is None:
        return {name: None, f"{name}_interval": None}
    if variance is None:
        return {name: float(value), f"{name}_interval": None}
    reach = Z * math.sqrt(max(variance, 0))
    interval = np.clip([value - reach, value + reach], *within).tolist()
    return {name: float(value), f"{name}_interval": interval}


def _root(squares: Any) -> Any:
    return None if squares is None else np.sqrt(np.maximum(squares, 0)).tolist()

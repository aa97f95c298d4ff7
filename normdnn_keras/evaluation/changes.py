"""Faults in a log's columns, which show beside the log that the live model was trained on.

A model that is trained on a faulty day does well on that day's own rows, so its metrics cannot
show them. Both logs are samples of their latest rows, as keys of the raw cells.
"""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from normdnn_keras import metrics
from normdnn_keras.pipelines.dataset import EncodedData
from normdnn_keras.pipelines.detection.leaks import held_out_means
from normdnn_keras.storage.arrays import read_arrays

_FEWEST_ROWS, _FEWEST_VALUES = 200, 20
_MOST_KEYS = 40
_BINS = 32


def column_faults(before: EncodedData, after: EncodedData) -> Iterator[str]:
    """A sentence for each fault of the later log."""
    if after.summary.repeated > before.summary.repeated + 0.2:
        yield f"{after.summary.repeated:.0%} of its rows repeat another. Was it delivered twice?"
    if not (before.profile.exists() and after.profile.exists()):
        return
    samples = [read_arrays(data.profile) for data in (before, after)]
    # A column of many values says more in a larger sample.
    if (rows := min(len(sample["label"]) for sample in samples)) < _FEWEST_ROWS:
        return
    old, new = (
        {
            column.name: _Column(column.role, keys[chosen], sample["label"][chosen])
            for column, keys in zip(data.summary.data.features, sample["keys"].T, strict=True)
            if column.role not in ("timestamp", "sparse")
        }
        for data, sample in zip((before, after), samples, strict=True)
        for chosen in [np.linspace(0, len(sample["label"]) - 1, rows).astype(int)]
    )
    healthy = []
    for name in (name for name in old if name in new):
        if fault := _fault(old[name], new[name]):
            yield f"{name!r} {fault}"
        else:
            healthy.append(name)
    keys = sorted((n for n in healthy if old[n].is_category), key=lambda n: -len(old[n].values))
    for key in keys[:_MOST_KEYS]:
        if broken := [n for n in healthy if n != key and _is_unjoined(old, new, key, n)]:
            shown = ", ".join(map(repr, broken[:5]))
            yield f"{key!r} no longer determines {shown} as it did. Is a join broken?"
            return


class _Column:
    def __init__(self, role: str, keys: np.ndarray, label: np.ndarray) -> None:
        self.keys, self._label, self._role = keys, label.astype(np.float64), role
        self.is_category = role == "category"
        self.values, self.first, self.codes = np.unique(
            keys, return_index=True, return_inverse=True
        )
        self.missing = float(np.mean(keys == 0))
        self.by_chance = float(np.sum((np.bincount(self.codes) / len(keys)) ** 2))
        self.again = np.flatnonzero((self.first[self.codes] != np.arange(len(keys))) & (keys != 0))

    @cached_property
    def signal(self) -> tuple[float, float]:
        """How far above 0.5 the column alone brings the AUC, and that figure's standard error."""
        groups, high = self.codes, self._label > self._label.mean()
        if self._role == "number":
            numbers = np.where(self.keys == 0, -np.inf, (self.keys ^ 1).view(np.float64))
            groups = np.searchsorted(np.sort(numbers), numbers) * _BINS // len(numbers)
        area = metrics.auc(high.astype(float), held_out_means(groups, self._label)) or 0.5
        return area - 0.5, math.sqrt(len(high) / 12 / max(1, high.sum() * (~high).sum()))

    def places(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which of the keys are among its values, and for those a row that has the value."""
        places = np.searchsorted(self.values, keys).clip(max=len(self.values) - 1)
        found = np.flatnonzero((self.values[places] == keys) & (keys != 0))
        return found, self.first[places[found]]


def _fault(old: _Column, new: _Column) -> str | None:
    if new.missing > old.missing + max(0.05, (1 - old.missing) / 2) and new.missing > 0.5:
        return f"has gone blank: {new.missing:.0%} is missing, against {old.missing:.0%}."
    (before, error), (after, other_error) = old.signal, new.signal
    matters = before > max(0.03, 6 * error)
    if old.is_category and (matters or len(old.values) >= _FEWEST_VALUES):
        earlier, later = (half[half != 0] for half in np.array_split(old.keys, 2))
        usual = np.isin(later, earlier).mean() if len(later) else 0
        known = len(old.places(new.keys)[0]) / max(1, int(np.count_nonzero(new.keys)))
        if usual > 0.15 and known < usual / 20:
            return f"holds next to none of its earlier values ({known:.1%}). Is it spelled anew?"
    if matters and after < before / 4 and before - after > 4 * math.hypot(error, other_error):
        return (
            f"no longer says anything about the label: its own AUC went from {0.5 + before:.3f} "
            f"to {0.5 + after:.3f}. Is a join broken?"
        )
    return None


def _is_unjoined(old: dict[str, _Column], new: dict[str, _Column], key: str, name: str) -> bool:
    """Whether a column followed from a key, and now does not, or has other values for it."""

    def agreement(log: dict[str, _Column]) -> float:
        owner, cells = log[key], log[name].keys
        same = cells[owner.again] == cells[owner.first[owner.codes[owner.again]]]
        return float(same.mean()) if len(same) >= _FEWEST_ROWS else np.nan

    least = (1 + old[name].by_chance) / 2
    if len(old[key].values) < _FEWEST_VALUES or least > 0.95 or not agreement(old) > 0.99:
        return False
    found, rows = old[key].places(new[key].keys)
    # A number, such as an item's price, may well change from day to day.
    is_comparable = old[name].is_category and len(found) >= _FEWEST_ROWS
    is_changed = is_comparable and np.mean(new[name].keys[found] == old[name].keys[rows]) < least
    return bool(is_changed or agreement(new) < least)

"""Finds columns that all but give away the label."""

import numpy as np
import pyarrow.compute as pc

from normdnn_keras import metrics
from normdnn_keras.config.data import Column
from normdnn_keras.pipelines.detection.sample import Values
from normdnn_keras.pipelines.features import timestamps

_LEAK = 0.98
_MIN_ROWS = 15
_BINS = 64
_LIST_ROWS = 20_000
_FOLDS = 5
_BY_CHANCE = 1e-9


def find_leak(column: Column, values: Values, label: np.ndarray, is_binary: bool) -> str | None:
    """Says how a column alone predicts the label, if that is too well to be honest.

    The predictions are for held-out rows, so that ids which never repeat predict nothing.
    """
    known = np.isfinite(label)
    label = label[known].astype(np.float64)
    rarer = min(label.sum(), len(label) - label.sum()) if is_binary else len(label)
    if rarer < _MIN_ROWS or not label.var():
        return None
    groups = _groups(column, values, label_rows=known)
    predicted = held_out_means(groups, label)
    if not is_binary:
        explained = 1 - np.mean((label - predicted) ** 2) / label.var()
        return (
            f"alone it reaches R² {explained:.3f} on held-out rows" if explained >= _LEAK else None
        )
    auc = metrics.auc(label, predicted) or 0
    if column.role == "number":
        ordered = metrics.auc(label, np.nan_to_num(values.per_row(values.numbers)[known])) or 0
        auc = max(auc, ordered, 1 - ordered)
    if auc >= _LEAK:
        return f"alone it reaches AUC {auc:.3f} on held-out rows"
    return None if (label % 1).any() else _set_by_clicks(values.codes[known], label > 0)


def history_leak(lists: Values, separator: str, candidate: Values, label: np.ndarray) -> str | None:
    """A history that was written after the row holds the candidate wherever it was clicked."""
    rows = np.flatnonzero((lists.codes >= 0) & (candidate.codes >= 0) & np.isfinite(label))[
        :_LIST_ROWS
    ]
    entries = pc.split_pattern(lists.tokens.take(lists.codes[rows]), separator)
    token = np.asarray(pc.index_in(entries.flatten(), candidate.tokens).fill_null(-1))
    row = rows[np.asarray(pc.list_parent_indices(entries))]
    held = label[np.unique(row[token == candidate.codes[row]])] > 0
    rate = np.mean(label[rows] > 0) if len(rows) else 1
    if held.sum() >= _MIN_ROWS * 2 and 1 - held.mean() < (1 - rate) / 20:
        return f"{held.mean():.1%} of the rows whose {candidate.name!r} it holds are clicks"
    return None


def _set_by_clicks(codes: np.ndarray, clicked: np.ndarray) -> str | None:
    """An outcome, such as a purchase or a dwell time, has one value wherever there was no click."""
    is_set = codes + 1 != np.bincount(codes[~clicked] + 1).argmax()
    count, strays = np.count_nonzero(is_set & clicked), np.count_nonzero(is_set & ~clicked)
    if strays <= count / 200 and clicked.mean() ** (count - strays) < _BY_CHANCE:
        return f"it is set in {count:,} rows with a click, and in {strays or 'none'} without"
    return None


def _groups(column: Column, values: Values, label_rows: np.ndarray) -> np.ndarray:
    """Each row's value as the model would see it, counted from 0."""
    groups = np.arange(len(values.tokens))
    if column.role in ("timestamp", "age"):
        hours = timestamps.to_seconds(values.tokens, column.format) // 3600
        groups = np.nan_to_num(hours % (7 * 24), nan=-1).astype(np.intp)
    elif column.role == "number" and len(groups) > _BINS:
        order = np.argsort(values.numbers)
        groups[order] = (np.cumsum(values.counts[order]) - 1) * _BINS // values.present
    return np.append(groups, -1)[values.codes[label_rows]] + 1


def held_out_means(groups: np.ndarray, label: np.ndarray) -> np.ndarray:
    """The mean label of each row's group in the other folds."""
    cells = groups * _FOLDS + np.random.default_rng(0).integers(_FOLDS, size=len(label))
    counts = np.bincount(groups)[groups] - np.bincount(cells)[cells]
    sums = np.bincount(groups, label)[groups] - np.bincount(cells, label)[cells]
    return np.where(counts > 0, sums / np.maximum(counts, 1), label.mean())

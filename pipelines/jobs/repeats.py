"""Telling rows that were delivered twice from rows that are alike by chance."""

import math
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from normdnn_keras.pipelines.features import tokens
from normdnn_keras.pipelines.features.cells import are_missing
from normdnn_keras.pipelines.splits import draw
from normdnn_keras.storage.arrays import Arrays, select

_ODD = np.uint64(0x9E3779B97F4A7C15)
_CHANCE = 0.05
"""A row is rare if independent columns would give the log fewer rows like it than this."""

_SAMPLE_ROWS, _FEWEST_TWINS = 1_000_000, 5


def cell_keys(cells: pa.DictionaryArray) -> np.ndarray:
    """A 64-bit key of each row's cell, which is 0 for a missing one."""
    return _distinct_keys(cells.dictionary)[cells.indices.to_numpy()]


def _distinct_keys(distinct: pa.Array) -> np.ndarray:
    if pa.types.is_floating(distinct.type):
        numbers = distinct.to_numpy().astype(np.float64)
        return np.where(np.isnan(numbers), 0, (numbers + 0.0).view(np.int64) ^ 1)
    return tokens.fingerprints_of(distinct.cast(pa.binary())) * ~are_missing(distinct)


def mixed(keys: np.ndarray, more: np.ndarray) -> np.ndarray:
    """Keys that also depend on more 64-bit numbers."""
    bits = (keys.view(np.uint64) ^ more.view(np.uint64)) * _ODD
    return (bits ^ (bits >> np.uint64(32))).view(np.int64)


def identify(columns: Mapping[str, pa.DictionaryArray], times: np.ndarray | None) -> Arrays:
    """Each row's `content`, a key of all but its label, and the log of its chance, `rarity`."""
    rows = len(next(iter(columns.values())))
    content, rarity = np.zeros(rows, np.int64), np.zeros(rows, np.float32)
    for cells in columns.values():
        indices = cells.indices.to_numpy().astype(np.intp)
        content = mixed(content, _distinct_keys(cells.dictionary).take(indices))
        rarity += np.log(np.bincount(indices).clip(1) / max(rows, 1), dtype=np.float32).take(
            indices
        )
    return {"content": content if times is None else mixed(content, times), "rarity": rarity}


def is_rare(rarity: np.ndarray, total: int) -> np.ndarray:
    return rarity < math.log(_CHANCE / max(total, 1))


def sample(content: np.ndarray, label: np.ndarray, rarity: np.ndarray, total: int) -> Arrays:
    """Some rows of a log of `total`, each with all its twins."""
    rows = {"content": content, "label": label, "rarity": rarity}
    return select(rows, draw(content, "sample") * total < _SAMPLE_ROWS)


def repeated_share(rows: Arrays, total: int) -> float:
    """The share of a `sample`'s rows that repeat another.

    Rare rows that are alike by chance still often differ in their labels, and repeats never do.
    """
    count, rows = len(rows["label"]), select(rows, is_rare(rows["rarity"], total))
    order = np.argsort(rows["content"])
    is_twin, differs = np.diff(rows["content"][order]) == 0, np.diff(rows["label"][order]) != 0
    if is_twin.sum() < _FEWEST_TWINS or not differs[~is_twin].any():
        return 0.0
    by_chance = differs[is_twin].mean() / differs[~is_twin].mean()
    return float(is_twin.sum() / count * (1 - by_chance)) if by_chance < 0.5 else 0.0


def event_keys(content: np.ndarray, labels: np.ndarray, once: np.ndarray) -> np.ndarray:
    """A key for each row. Rows that are alike get different ones, unless they count `once`."""
    keys = mixed(content, labels.astype(np.float64))
    order = np.argsort(keys, kind="stable")
    starts = np.flatnonzero(np.diff(keys[order], prepend=keys[order[:1]] ^ 1))
    nth = np.empty(len(keys), np.int64)
    nth[order] = np.arange(len(keys)) - starts.repeat(np.diff(starts, append=len(keys)))
    return mixed(keys, nth * ~once)

"""The analysis jobs without event times: count each part's tokens, then sum them by partition.

No worker holds all the distinct tokens, and the cost does not grow by an analyzer for each column.
The result is exact, so it does not depend on how the log was cut into parts.
"""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from normdnn_keras.config import DataConfig, PreprocessConfig
from normdnn_keras.pipelines import features
from normdnn_keras.pipelines.dataset import Summary
from normdnn_keras.pipelines.features import tokens
from normdnn_keras.pipelines.jobs.merging import ENTRY, Earlier, Merge, partition_of
from normdnn_keras.pipelines.jobs.runner import Runner
from normdnn_keras.pipelines.jobs.staging import Part, StagedLog
from normdnn_keras.pipelines.splits import FOLDS, folds, in_sample
from normdnn_keras.storage.arrays import Arrays, concatenate, read_arrays, select, write_arrays

_PARTS_PER_PARTITION = 2


@dataclass
class Counted:
    """One part's counts. `bounds` says where each partition starts in the file at `path`."""

    path: Path
    bounds: np.ndarray = field(default_factory=lambda: np.zeros(1, int))
    observed: dict[str, Any] = field(default_factory=dict)
    overall: Arrays = field(default_factory=dict)


def count(
    log: StagedLog,
    config: PreprocessConfig,
    runner: Runner,
    earlier: Summary | None,
    known: Path | None,
) -> tuple[Arrays, list[Counted], float, float]:
    """The training rows' tokens with those `known` to an earlier run, and the parts' observations.

    Also returns how many rows stand behind the counts, and their click rate.
    """
    data, training = log.config, log.splits["train"]
    parts = [part for part in log.parts if part.split is None]
    partitions = -(-len(parts) // _PARTS_PER_PARTITION)
    job = partial(_count, data=data, total=log.rows_to_split, partitions=partitions)
    counted = runner.map("Count", job, parts)

    clicks, others = training.rows * training.mean_label, training.rows * (1 - training.mean_label)
    history = None
    if earlier and known:
        before, weight = earlier, config.history_weight
        resampling = training.negative_rate / before.splits["train"].negative_rate
        history = Earlier(known, weight, weight * resampling)
        clicks += history.click_weight * before.counted_rows * before.click_rate
        others += history.other_weight * before.counted_rows * (1 - before.click_rate)

    names = features.token_fields(data)
    [missing] = tokens.fixed_keys([b""], names)
    rate = clicks / (clicks + others)
    merge = Merge(
        [(one.path, one.bounds) for one in counted], partitions, missing, rate, config, history
    )
    merged = concatenate(
        [read_arrays(path) for path in runner.map("Merge", merge, range(partitions))]
    )
    for one in counted:
        one.path.unlink()
    return merged, counted, clicks + others, rate


def _count(part: Part, data: DataConfig, total: int, partitions: int) -> Counted:
    block = part.load(data)
    training = np.flatnonzero(block.split == 0)
    rows = block.row[training]
    sample = training[in_sample(rows, total)]
    # Counting codes of a distinct cell, a fold and a label takes one pass for each column.
    fold_and_label = 2 * folds(block.key[training]) + (block.label[training] > 0)

    counted = Counted(part.path.with_suffix(".counts"))
    numbers = {name: number for number, name in enumerate(features.token_fields(data))}
    pieces = [{name: np.zeros(0, dtype) for name, dtype in ENTRY.items()}]
    for one in features.encoded(data):
        seen, counted.observed[one.name] = one.observe(block.cells, training, sample)
        if seen is None:
            continue
        keys, outcome = seen.keys, fold_and_label.repeat(seen.lengths)
        aliases = np.zeros(len(keys), int) if seen.aliases is None else seen.aliases
        tally = np.bincount(seen.found * (2 * FOLDS) + outcome, minlength=len(keys) * 2 * FOLDS)
        tally = tally.reshape(-1, 2)
        tally[:, 0] += tally[:, 1]
        filled = np.flatnonzero(tally[:, 0] != 0)
        token, fold = np.divmod(filled, FOLDS)
        count, clicks = tally[filled].T
        for name, field_keys in zip(one.token_fields, keys.T, strict=True):
            values = (
                np.full(len(token), numbers[name]),
                field_keys[token],
                aliases[token],
                fold,
                count,
                clicks,
            )
            pieces.append(
                {n: v.astype(ENTRY[n], copy=False) for n, v in zip(ENTRY, values, strict=True)}
            )

    write_entries(counted, concatenate(pieces), partitions)
    return counted


def write_entries(counted: Counted, entries: Arrays, partitions: int) -> np.ndarray:
    """Writes a part's entries by partition, and returns where each one went."""
    partition = partition_of(entries["key"], partitions)
    order = np.argsort(partition, kind="stable")
    write_arrays(counted.path, select(entries, order))
    counted.bounds = np.append(0, np.bincount(partition, minlength=partitions).cumsum())
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return places

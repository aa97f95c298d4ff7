"""The analysis jobs: count each part's tokens, then sum and prune them by partition of the keys.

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
from normdnn_keras.pipelines.dataset import EncodedData
from normdnn_keras.pipelines.features import tokens
from normdnn_keras.pipelines.jobs.analysis import Analysis
from normdnn_keras.pipelines.jobs.merging import ENTRY, Earlier, Merge, partition_of
from normdnn_keras.pipelines.jobs.runner import Runner
from normdnn_keras.pipelines.jobs.staging import Part, StagedLog
from normdnn_keras.pipelines.splits import FOLDS, folds, in_sample
from normdnn_keras.pipelines.vocabulary import Vocabulary
from normdnn_keras.storage.arrays import concatenate, read_arrays, select, write_arrays

_PARTS_PER_PARTITION = 2


@dataclass
class _Counted:
    """One part's counts. `bounds` says where each partition starts in the file at `path`."""

    path: Path
    bounds: np.ndarray = field(default_factory=lambda: np.zeros(1, int))
    observed: dict[str, Any] = field(default_factory=dict)


def analyze(
    log: StagedLog, config: PreprocessConfig, runner: Runner, earlier: EncodedData | None
) -> Analysis:
    """Fits vocabularies and quantiles on the training rows, or adds them to an earlier run's."""
    data, training = log.config, log.splits["train"]
    parts = [part for part in log.parts if part.split is None]
    partitions = -(-len(parts) // _PARTS_PER_PARTITION)
    count = partial(_count, data=data, total=log.rows_to_split, partitions=partitions)
    counted = runner.map("Count", count, parts)

    summary = earlier.summary if earlier else None
    fitted = {
        one.name: one.fit([part.observed[one.name] for part in counted], config, summary)
        for one in features.encoded(data)
    }
    clicks, others = training.rows * training.mean_label, training.rows * (1 - training.mean_label)
    history = None
    if earlier is not None:
        before, weight = earlier.summary, config.history_weight
        resampling = training.negative_rate / before.splits["train"].negative_rate
        history = Earlier(earlier.vocabulary.absolute(), weight, weight * resampling)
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
    tables: dict[str, list[int]] = {}
    for column in data.features:
        if column.table:
            tables.setdefault(column.table, []).append(names.index(column.name))
    vocabulary = Vocabulary.of(merged, missing, config, tables.values())
    return Analysis(data, config, vocabulary, fitted, clicks + others, rate)


def _count(part: Part, data: DataConfig, total: int, partitions: int) -> _Counted:
    block = part.load(data)
    training = np.flatnonzero(block.split == 0)
    rows = block.row[training]
    sample = training[in_sample(rows, total)]
    # Counting codes of a distinct cell, a fold and a label takes one pass for each column.
    fold_and_label = 2 * folds(rows) + (block.label[training] > 0)

    counted = _Counted(part.path.with_suffix(".counts"))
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

    entries = concatenate(pieces)
    partition = partition_of(entries["key"], partitions)
    write_arrays(counted.path, select(entries, np.argsort(partition, kind="stable")))
    counted.bounds = np.append(0, np.bincount(partition, minlength=partitions).cumsum())
    return counted

"""The analysis jobs without event times: count each part's tokens, then sum them by partition.

No worker holds all the distinct tokens, and the cost does not grow by an analyzer for each column.
The result is exact, so it does not depend on how the log was cut into parts.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from normdnn_keras.config import DataConfig, PreprocessConfig
from normdnn_keras.pipelines import features
from normdnn_keras.pipelines.dataset import Summary
from normdnn_keras.pipelines.features import tokens
from normdnn_keras.pipelines.jobs.exchange import Exchange, Slices, partition_of
from normdnn_keras.pipelines.jobs.merging import ENTRY, PARTS_PER_PARTITION, Merge
from normdnn_keras.pipelines.jobs.parts import Part, StagedLog
from normdnn_keras.pipelines.splits import FOLDS, folds, in_sample
from normdnn_keras.storage.arrays import Arrays, concatenate
from normdnn_keras.storage.paths import Location

Observed = dict[str, Any]
"""What each feature saw in one part."""


def count(
    log: StagedLog, config: PreprocessConfig, earlier: Summary | None, known: Location | None
) -> tuple[Arrays, Sequence[Observed], float, float]:
    """The training rows' tokens with those `known` to an earlier run, and the parts' observations.

    Also returns how many rows stand behind the counts, and their click rate.
    """
    data, training, runner, parts = log.config, log.splits["train"], log.runner, log.own_parts
    exchange = Exchange(runner.scratch / "counts", -(-len(parts) // PARTS_PER_PARTITION))
    job = partial(_count, data=data, total=log.rows_to_split, exchange=exchange)
    sent, observed = zip(*runner.map("Count", job, list(enumerate(parts))), strict=True)

    clicks, others = training.rows * training.mean_label, training.rows * (1 - training.mean_label)
    weights = 1.0, 1.0
    if earlier and known:
        before, weight = earlier, config.history_weight
        resampling = training.negative_rate / before.splits["train"].negative_rate
        weights = weight, weight * resampling
        clicks += weights[0] * before.counted_rows * before.click_rate
        others += weights[1] * before.counted_rows * (1 - before.click_rate)

    names = features.token_fields(data)
    [missing] = tokens.fixed_keys([b""], names)
    rate = clicks / (clicks + others)
    merge = Merge(runner.scratch, exchange.receivers, missing, config, known, weights)
    paths = runner.map("Merge", merge, list(enumerate(exchange.deliver(runner, sent))))
    return merge.gather(paths), observed, clicks + others, rate


def _count(
    task: tuple[int, Part], data: DataConfig, total: int, exchange: Exchange
) -> tuple[Slices, Observed]:
    sender, part = task
    block = part.load(data)
    training = np.flatnonzero(block.split == 0)
    rows = block.row[training]
    sample = training[in_sample(rows, total)]
    # Counting codes of a distinct cell, a fold and a label takes one pass for each column.
    fold_and_label = 2 * folds(block.key[training]) + (block.label[training] > 0)

    observed: Observed = {}
    numbers = {name: number for number, name in enumerate(features.token_fields(data))}
    pieces = [{name: np.zeros(0, dtype) for name, dtype in ENTRY.items()}]
    for one in features.encoded(data):
        seen, observed[one.name] = one.observe(block.cells, training, sample)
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
    sent, _ = exchange.send(sender, entries, partition_of(entries["key"], exchange.receivers))
    return sent, observed

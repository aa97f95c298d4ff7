"""Dealing a staged log's rows out to the splits, by time or at random."""

import logging
import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from normdnn_keras.config import DataConfig, PreprocessConfig
from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines.history import FEWEST_PERIODS, HOUR, Clock
from normdnn_keras.pipelines.jobs.parts import SplitSize, StagedBlock, StagedLog
from normdnn_keras.pipelines.splits import (
    SAMPLED_OUT,
    SKIPPED,
    SPLITS,
    Split,
    Splitter,
    in_sample,
    time_bounds,
)

logger = logging.getLogger(__name__)


def with_clock(log: StagedLog, config: PreprocessConfig, earlier: Clock | None) -> StagedLog:
    """Cuts the time into periods, from the hour of the first event on.

    A log that has no earlier history and is short gets shorter periods, or no row would see any.
    """
    low, high = np.nanquantile(sample_times(log), [0.01, 0.99])
    interval = config.refresh_hours * HOUR
    # One event in the far future would make all others look old.
    log = replace(log, parts=[replace(p, latest=2 * high - low + interval) for p in log.parts])
    spans = np.array(log.survey("Span times", _span))
    first, end = spans[:, 0].min(), spans[:, 1].max()
    if earlier is None and 0 < high - low < 0.95 * FEWEST_PERIODS * interval:
        interval /= math.ceil(0.95 * FEWEST_PERIODS * interval / (high - low))
    origin = first // (unit := min(interval, HOUR)) * unit
    return replace(
        log,
        end=float(end),
        clock=(earlier or Clock(origin=0, interval=1)).model_copy(
            update={"origin": float(origin), "interval": float(interval)}
        ),
    )


def _span(block: StagedBlock) -> tuple[float, float]:
    assert block.time is not None
    return np.nanmin(block.time, initial=np.inf), np.nanmax(block.time, initial=-np.inf)


def split(log: StagedLog, config: PreprocessConfig, given: Collection[Split]) -> StagedLog:
    """Holds out rows for each split that is not among the `given` ones."""
    data = log.config
    valid, test = (
        config.valid_share * ("valid" not in given),
        config.test_share * ("test" not in given),
    )
    by_time = data.time is not None and config.split != "random"
    bounds = 1 - valid - test, 1 - test
    if by_time:
        bounds = time_bounds(valid, test, sample_times(log), log.clock.interval if log.clock else 0)
    cut = Splitter(bounds, config.split_seed, by_time, config.keep_negatives)
    parts = [replace(part, splitter=cut) for part in log.parts]
    sizes = _sizes(replace(log, parts=parts), by_time)
    for name, size in sizes.items():
        if name == "train":
            rate = data.negative_rate * config.keep_negatives
        elif name in given:
            rate = _held_out_rate(name, size, sizes["train"], data)
        else:
            rate = data.negative_rate
        sizes[name] = replace(size, negative_rate=rate)
    return replace(log, parts=parts, splits=sizes)


def _held_out_rate(split: Split, size: SplitSize, training: SplitSize, data: DataConfig) -> float:
    """The share of its negatives that a held-out file kept: all, or as many as the log did."""
    if data.held_out_negative_rate is not None or data.negative_rate == 1:
        return data.held_out_negative_rate or 1.0
    true_odds = training.mean_label / (1 - training.mean_label) * training.negative_rate
    between = true_odds / math.sqrt(data.negative_rate)
    rate = data.negative_rate if size.mean_label > between / (1 + between) else 1.0
    logger.info("By its click rate, the --%s file kept %g of its negatives", split, rate)
    return rate


def sample_times(log: StagedLog) -> np.ndarray:
    """Those of some rows that no earlier run has counted."""
    total = log.rows_to_split

    def sampled(block: StagedBlock) -> np.ndarray:
        assert block.time is not None
        return block.time[in_sample(block.row, total) & (block.split != SKIPPED)]

    times = np.concatenate(log.survey("Sample times", sampled))
    if np.isnan(times).all():
        raise NormDNNError(f"The column {log.config.time!r} holds no times to split by.")
    return times


def _sizes(log: StagedLog, by_time: bool) -> dict[Split, SplitSize]:
    """Counts each split, and refuses one that cannot train or validate a model."""

    def totals(block: StagedBlock) -> list[np.ndarray]:
        return [np.bincount(block.split, x, SKIPPED + 1) for x in (None, block.label, block.weight)]

    config = log.config
    by_part = np.array(log.survey("Size splits", totals, parts=log.parts))
    (rows, sums, weights), first = by_part.sum(axis=0), (by_part[:, 0] > 0).argmax(axis=0)
    means, mean_weights = (total / np.maximum(rows, 1) for total in (sums, weights))
    if ((rows > 0) & (weights == 0))[:SAMPLED_OUT].any():
        raise NormDNNError(f"In one of the splits, every weight in {config.weight!r} is 0.")
    for name, count, mean in zip(("training", "validation"), rows, means, strict=False):
        if not count:
            cause = "has too few rows" if not by_time else f"has too few times in {config.time!r}"
            raise NormDNNError(
                f"There are no {name} rows: the log {cause} to split. Give more, or --valid"
                + ", or --split random" * by_time
                + "."
            )
        if config.labels != "real" and mean in (0, 1):
            raise NormDNNError(
                f"All {count:,.0f} {name} rows are {'clicks' if mean else 'without a click'}, and "
                f"both classes are needed. Check the label column {config.label!r} and "
                "data.positive, or give more rows."
            )
    return {
        split: SplitSize(int(rows[i]), float(means[i]), float(mean_weights[i]), int(first[i]))
        for i, split in enumerate(SPLITS)
    }

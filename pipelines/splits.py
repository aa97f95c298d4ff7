"""Which split and fold a row belongs to: a function of its time, or of its key.

The key is the row's place in the log or, where the log repeats rows, its contents.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

Split = Literal["train", "valid", "test"]
SPLITS: tuple[Split, ...] = ("train", "valid", "test")
SAMPLED_OUT, SKIPPED = len(SPLITS), len(SPLITS) + 1
"""In place of a split's index: a negative left out by sampling, or a row counted before."""

FOLDS = 8
SAMPLE_ROWS = 200_000

_PURPOSES = ("split", "fold", "order", "sample", "shuffle", "keep")


def draw(rows: np.ndarray, purpose: str, seed: int = 0) -> np.ndarray:
    """A uniform number in [0, 1) for each row number, by SplitMix64."""
    stream = (seed * len(_PURPOSES) + _PURPOSES.index(purpose) + 1) * 0xD1B54A32D192ED03 % 2**64
    bits = rows.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(stream)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return ((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


def folds(rows: np.ndarray) -> np.ndarray:
    """The fold of each training row."""
    return (draw(rows, "fold") * FOLDS).astype(np.int32)


def in_sample(rows: np.ndarray, total: int) -> np.ndarray:
    """Picks about `SAMPLE_ROWS` of `total` rows."""
    return draw(rows, "sample") * total < SAMPLE_ROWS


@dataclass(frozen=True)
class Splitter:
    """Cuts the rows where a random draw, or their time, passes two bounds."""

    bounds: tuple[float, float]
    seed: int = 0
    by_time: bool = False
    keep_negatives: float = 1.0

    def __call__(
        self, rows: np.ndarray, labels: np.ndarray, times: np.ndarray | None
    ) -> np.ndarray:
        """Each row's index in `SPLITS`. A row without a time is a training row."""
        key = times if self.by_time and times is not None else draw(rows, "split", self.seed)
        split = (key > self.bounds[0]).astype(np.int8) + (key > self.bounds[1])
        if self.keep_negatives < 1:
            split[(split == 0) & self.is_surplus(rows, labels)] = SAMPLED_OUT
        return split

    def is_surplus(self, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Whether down-sampling keeps each row out of training."""
        return (labels == 0) & (draw(rows, "keep", self.seed) >= self.keep_negatives)


def time_bounds(
    valid_share: float, test_share: float, times: np.ndarray, interval: float
) -> tuple[float, float]:
    """The times past which the latest rows are held out, given a sample of them.

    A served model's statistics age through a whole `interval`, so each split covers at least one,
    if that leaves half the rows for training.
    """
    times = np.sort(times[np.isfinite(times)])

    def bounds(least: float) -> list[float]:
        found, rest = [np.inf], times
        for share in (test_share, valid_share):
            if share and len(rest):
                by_share = rest[max(0, len(rest) - 1 - int(share * len(times)))]
                found.append(min(by_share, rest[-1] - max(least, 1e-6)))
                rest = rest[rest <= found[-1]]
            else:
                found.append(found[-1])
        return found[:0:-1]

    first, second = bounds(interval)
    return (first, second) if np.mean(times <= first) >= 0.5 else tuple(bounds(0))  # type: ignore[return-value]

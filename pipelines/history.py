"""What is known of tokens at a point in time: decayed counts and clicks, and when they were seen.

A history is a table with a row for each token. Its `count` and `clicks` have a column for each
half-life, and are as of the token's `last` event. So events can be added in any order. Each further
binary label adds a column that does not decay: the rows that have it, and the positive ones.
"""

import numpy as np

from normdnn_keras.config import PreprocessConfig
from normdnn_keras.config.base import Settings
from normdnn_keras.storage.arrays import Arrays, select

HOUR = 3600
HALF_LIVES = np.array([np.inf, 48 * HOUR, 3 * HOUR])
FEWEST_PERIODS = 4
COLUMNS = ("count", "clicks", "first", "last")

_MOST_COUNT = 2000
"""Past this a count only tells how long the log has run, which the next period would extend."""


class Clock(Settings):
    """How a log's time is cut into periods. A row sees the events of the periods before its own.

    Attributes:
        origin: Where the periods start, in seconds since 1970.
        interval: Their length in seconds.
        overall: The history of all events together.
        horizon: The time before which it is no longer known which rows were counted.
    """

    origin: float
    interval: float
    overall: dict[str, list] = {}  # noqa: RUF012
    horizon: float | None = None

    @property
    def as_of(self) -> float:
        """The time of the last event that was counted."""
        return self.overall["last"][0]

    def period(self, times: np.ndarray) -> np.ndarray:
        return ((times - self.origin) // self.interval).astype(np.int64)

    def start(self, times: np.ndarray) -> np.ndarray:
        """When the period of each time began."""
        return self.origin + self.period(times) * self.interval


def empty(size: int, labels: int = 0) -> Arrays:
    """With so many further labels."""
    sums = {name: np.zeros((size, len(HALF_LIVES) + labels), np.float32) for name in COLUMNS[:2]}
    return sums | {"first": np.full(size, np.inf), "last": np.full(size, -np.inf)}


def further_labels(history: Arrays) -> int:
    return history["count"].shape[1] - len(HALF_LIVES)


def statistics_for(labels: int) -> int:
    """How many values describe a token. With its place they fill whole words of the token table."""
    return 10 + 4 * -(-labels // 2)


def of_events(
    token: np.ndarray,
    size: int,
    times: np.ndarray,
    clicks: np.ndarray,
    counts: np.ndarray,
    *further: np.ndarray,
) -> Arrays:
    """The history of so many tokens, each of which has at least one event."""
    history = empty(size, len(further))
    np.minimum.at(history["first"], token, times)
    np.maximum.at(history["last"], token, times)
    kept = _decay(history["last"][token] - times).T
    for name, amounts in (("count", counts), ("clicks", clicks)):
        columns = [amounts * own for own in kept]
        columns += [counts * (np.isfinite(x) if name == "count" else x > 0) for x in further]
        history[name][:] = np.stack([np.bincount(token, own, size) for own in columns], 1)
    return history


def add(history: Arrays, token: np.ndarray, events: Arrays) -> None:
    """Adds rows of another history to those of these tokens, which may repeat."""
    before = select(history, token)
    np.minimum.at(history["first"], token, events["first"])
    np.maximum.at(history["last"], token, events["last"])
    last = history["last"][token]
    old, new = (_decay(last - own["last"], further_labels(history)) for own in (before, events))
    for name in COLUMNS[:2]:
        history[name][token] = before[name] * old
        for own, amounts in zip(history[name].T, (events[name] * new).T, strict=True):
            np.add.at(own, token, amounts)


def replay(history: Arrays, token: np.ndarray, events: Arrays, clock: Clock) -> Arrays:
    """Adds the events period by period, and returns what each one's token was before its period."""
    period = clock.period(events["last"])
    order, before = np.argsort(period, kind="stable"), empty(len(token), further_labels(history))
    for own in np.split(order, np.flatnonzero(np.diff(period[order])) + 1):
        for name in COLUMNS:
            before[name][own] = history[name][token[own]]
        add(history, token[own], select(events, own))
    return before


def statistics(
    history: Arrays,
    now: np.ndarray | float,
    overall: Arrays,
    config: PreprocessConfig,
    least: object = 0,
) -> np.ndarray:
    """What a model gets of each token: all 0 for one whose count is not above the `least`.

    They are the log count and the log-odds of the smoothed click rate over the overall rate, at
    each half-life; the same odds with a sixth of the smoothing; the log hours since the token was
    first and last seen; and 1. Both kinds of odds follow for each further label.

    Args:
        overall: The history of all events, for each token or for all.
    """
    seen = history["count"][:, 0] > least
    first, last = (np.where(seen, np.maximum(now - history[name], 0), 0) for name in COLUMNS[2:])
    kept, own = _decay(last, labels := further_labels(history)), len(HALF_LIVES)
    count, clicks = history["count"] * kept, history["clicks"] * kept
    rate = (overall["clicks"] + 0.5) / (overall["count"] + 1)
    prior = config.smoothing / np.minimum(rate, 1 - rate)
    surplus = clicks / (prior * rate), np.maximum(count - clicks, 0) / (prior * (1 - rate))
    odds, undecayed = np.log((1 + surplus[0]) / (1 + surplus[1])), [0, *range(own, own + labels)]
    sharp = np.log((1 + 6 * surplus[0][:, undecayed]) / (1 + 6 * surplus[1][:, undecayed])) / 2
    columns = (
        np.log1p(np.minimum(count[:, :own], _MOST_COUNT)) / 4,
        odds[:, :own],
        sharp[:, 0],
        *(np.log1p(age.astype(np.float32) / HOUR) / 4 for age in (first, last)),
        seen,
        odds[:, own:],
        sharp[:, 1:],
        np.zeros((len(seen), labels % 2 * 2), np.float32),
    )
    return np.column_stack(columns).astype(np.float32) * seen[:, None]


def _decay(seconds: np.ndarray, labels: int = 0) -> np.ndarray:
    # An infinite age belongs to a token without events.
    ages = np.minimum(seconds, 1e12).astype(np.float32)
    kept = np.ones((len(HALF_LIVES) + labels, len(ages)), np.float32)
    for row, life in zip(kept[1:], HALF_LIVES[1:], strict=False):
        # Far enough from the subnormal numbers, which are slow.
        np.exp2(np.maximum(ages * np.float32(-1 / life), -60), out=row)
    return kept.T

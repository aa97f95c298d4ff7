"""Ways to cut scored rows into a bounded number of slices, each with metrics of its own."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from normdnn_keras.config.data import Column, DataConfig
from normdnn_keras.evaluation.tally import Metrics, Tally
from normdnn_keras.fields import Schema, Task
from normdnn_keras.pipelines.features.timestamps import CLOCKS
from normdnn_keras.pipelines.vocabulary import UNSEEN_ID
from normdnn_keras.storage.arrays import Arrays

MISSING, OTHERS = "(missing)", "(others)"
SHOWN = 31
"""The most slices of one kind, beside `MISSING` and `OTHERS`."""

_TRACKED = 500
_BINS = 2**12
_HOUR, _DAY = 3600, 86_400
_MONDAY = datetime(1970, 1, 5, tzinfo=UTC)


def id_fields(config: DataConfig) -> set[str]:
    """The fields in which an unseen value is news. A weekday that training lacked is none."""
    return {c.name for c in config.features if c.role not in ("number", "timestamp", "age")}


def time_column(config: DataConfig) -> Column | None:
    """`data.time`, or else the first timestamp that the model reads."""
    stated = (column for column in config.columns if column.name == config.time)
    dated = (c for c in config.features if c.role == "timestamp" and c.format not in CLOCKS)
    return next(stated, next(dated, None))


class Slices:
    """Slices with the given names. `by` says what they are slices by."""

    def __init__(self, by: str, task: Task, names: Sequence[str] = ()) -> None:
        self._by, self._names = by, list(names)
        self._tally = Tally(task, _BINS)

    def add(self, rows: Arrays, keys: np.ndarray) -> None:
        """Counts scored rows. Here a row's key is the number of its slice's name."""
        self._tally.add(rows, keys)

    def results(self) -> list[Metrics]:
        """The metrics of each slice that has rows. No more rows can be added afterwards."""
        return [
            {"by": self._by, "value": self._names[number]} | self._tally.metrics(number)
            for number in np.flatnonzero(self._tally.rows).tolist()
        ]


class ByUnseen(Slices):
    """By how many of a row's fields hold a rare or unseen id. The keys are the rows' `ids`."""

    def __init__(self, config: DataConfig, fields: Schema) -> None:
        names = ["none", "1", "2", "3 to 4", "5 or more"]
        super().__init__("rare or unseen ids", fields.tasks[0], names)
        self._starts = [slots["ids"].start for slots in fields.slots.values()]
        of_ids = id_fields(config)
        self._has_tokens = np.array([field.name in of_ids for field in fields])

    def add(self, rows: Arrays, keys: np.ndarray) -> None:
        unseen = np.logical_or.reduceat(keys == UNSEEN_ID, self._starts, axis=1)
        super().add(rows, np.digitize((unseen & self._has_tokens).sum(axis=1), [1, 2, 3, 5]))


class ByValue(Slices):
    """By a column's cells, the commonest first.

    A value is tracked from its first row or not at all, so a named slice is always complete.
    Numbers are cut into tenths instead if the first rows hold many distinct ones.
    """

    def __init__(self, by: str, task: Task) -> None:
        super().__init__(by, task)
        self._values = pa.array([], pa.binary())
        self._edges: np.ndarray | None = None

    def add(self, rows: Arrays, keys: pa.Array) -> None:
        if pa.types.is_floating(keys.type):
            numbers = np.asarray(keys)
            if not self._tally.rows.any():
                self._choose_ranges(numbers[np.isfinite(numbers)])
            if self._edges is not None:
                ranges = np.digitize(numbers, self._edges)
                return super().add(rows, np.where(np.isnan(numbers), len(self._edges) + 1, ranges))
            text = pa.array(numbers, from_pandas=True).cast(pa.string()).fill_null("")
            keys = text.cast(pa.binary()).dictionary_encode()
        distinct = keys.dictionary.dictionary_encode()
        values, indices = (
            distinct.dictionary,
            np.asarray(distinct.indices)[np.asarray(keys.indices)],
        )
        counts = np.bincount(indices, minlength=len(values))
        counts[np.asarray(pc.is_in(values, self._values))] = 0
        room = min(_TRACKED - len(self._values), np.count_nonzero(counts))
        admitted = values.take(np.argsort(-counts, kind="stable")[:room])
        self._values = pa.concat_arrays([self._values, admitted])
        places = np.asarray(pc.index_in(values, self._values).fill_null(_TRACKED))
        return super().add(rows, places[indices])

    def results(self) -> list[Metrics]:
        if self._edges is None:
            sizes = self._tally.rows
            shown = np.argsort(-sizes[: len(self._values)], kind="stable")[:SHOWN]
            targets = np.full(len(sizes), len(shown))
            targets[shown] = np.arange(len(shown))
            self._tally.merge(targets)
            values = self._values.take(shown).to_pylist()
            self._names = [value.decode(errors="backslashreplace") or MISSING for value in values]
            self._names.append(OTHERS)
        return super().results()

    def _choose_ranges(self, numbers: np.ndarray) -> None:
        if len(np.unique(numbers)) > SHOWN:
            self._edges = np.unique(np.quantile(numbers, np.arange(1, 10) / 10, method="lower"))
            edges = [str(edge).removesuffix(".0") for edge in self._edges]
            between = [f"{low} to under {high}" for low, high in pairwise(edges)]
            self._names = [f"under {edges[0]}", *between, f"{edges[-1]} and over", MISSING]


class ByTime(Slices):
    """By the shortest periods of which there are few enough.

    The keys are seconds since 1970 if the column holds times. Others are cut at powers of ten.
    """

    def __init__(self, column: Column, task: Task) -> None:
        super().__init__(f"time ({column.name})", task)
        self._seconds = seconds = column.role == "timestamp" or bool(column.format)
        self._origin = _MONDAY.timestamp() if seconds else 0.0
        self._width = float(_HOUR if seconds else 1)
        # Sorted, and in units of the width. NaN, for the rows without a time, sorts last.
        self._periods = np.array([np.nan])

    def add(self, rows: Arrays, keys: np.ndarray) -> None:
        distinct, indices = np.unique(keys, return_inverse=True)
        while len(periods := np.union1d(self._periods, self._period(distinct))) > _TRACKED:
            self._widen()
        if len(periods) > len(self._periods):
            self._tally.merge(np.searchsorted(periods, self._periods))
            self._periods = periods
        super().add(rows, np.searchsorted(periods, self._period(distinct))[indices])

    def results(self) -> list[Metrics]:
        while len(self._periods) > SHOWN + 1:
            self._widen()
        self._names = [*map(self._name, self._periods[:-1] * self._width), MISSING]
        return super().results()

    def _period(self, times: np.ndarray) -> np.ndarray:
        return np.floor((times - self._origin) / self._width)

    def _widen(self) -> None:
        """Each period is a whole number of the shorter ones, so none is ever split."""
        steps: dict[float, int] = {_HOUR: 6, 6 * _HOUR: 4, _DAY: 7}
        factor = steps.get(self._width, 4) if self._seconds else 10
        self._width *= factor
        self._periods, targets = np.unique(np.floor(self._periods / factor), return_inverse=True)
        self._tally.merge(targets)

    def _name(self, start: float) -> str:
        if not self._seconds:
            return f"{'from ' * (self._width > 1)}{start:.15g}"
        # A period may start before the calendar does.
        moment = _MONDAY + max(timedelta(seconds=start), datetime.min.replace(tzinfo=UTC) - _MONDAY)
        text = f"{moment:%Y-%m-%d %H:%M}" if self._width < _DAY else f"{moment:%Y-%m-%d}"
        return text if self._width == _DAY else f"from {text}"

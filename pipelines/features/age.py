"""How old something is at the event: by a date, such as a release, or by an id that counts up."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from normdnn_keras import metrics
from normdnn_keras.config import Column, DataConfig, PreprocessConfig
from normdnn_keras.pipelines.dataset import Summary
from normdnn_keras.pipelines.features import timestamps, tokens
from normdnn_keras.pipelines.features.base import Cells, Graph, stack
from normdnn_keras.pipelines.features.lazy import tf
from normdnn_keras.pipelines.features.number import Number
from normdnn_keras.pipelines.features.timestamp import Timestamp, hours_since_1970
from normdnn_keras.pipelines.features.tokens import Tensor

_FEWEST_IDS, _FEWEST_HOURS = 30, 18
_ROWS_OF_A_PART = 20_000


class Age(Number):
    """Requests send the date. The number is its hours before the event, or before 1970 if the
    model does not read the event's time.
    """

    dtype, example = Timestamp.dtype, Timestamp.example

    def __init__(self, column: Column, data: DataConfig) -> None:
        super().__init__(column, data)
        events = (c for c in data.features if c.name == data.time and c.role == "timestamp")
        self._times = [Timestamp(own, data) for own in (column, *events)]

    @property
    def sources(self) -> tuple[str, ...]:
        return tuple(one.name for one in self._times)

    def convert(self, array: Any) -> Any:
        return self._times[0].convert(array)

    def explain(self, value: str) -> str:
        return self._times[0].explain(value)

    def ambiguous_markers(self) -> list[Any]:
        return self._times[0].ambiguous_markers()

    def observe(self, block: Cells, rows: np.ndarray, sample: np.ndarray) -> tuple[None, Any]:
        date, *event = (_hours(one, block, sample) for one in self._times)
        return None, (sum(event) - date).astype(np.float32)

    @classmethod
    def numbers(cls, features: Sequence[Self], graph: Graph) -> Tensor:
        return stack([one._age(graph) for one in features], axis=0)

    def _age(self, graph: Graph) -> Tensor:
        hours = [_graph_hours(one, graph) for one in self._times]
        # Only a context may be broadcast.
        if len({name in self.data.shared for name in self.sources}) == 1:
            hours = tf.unstack(stack(hours, axis=0))
        return sum(hours[1:]) - hours[0]


class SerialAge(Number):
    """The age of an id that counts up with time. Statistics cannot tell one unseen id from another.

    It is no input. Beside its bucket edges it fits the hours from one id to the next, and each
    day's end, usual id and usual hour. An age is counted from those of the day before, because
    ids do not come evenly. A warm start measures the pace again, from its first day to its last.
    """

    def __init__(self, name: str, data: DataConfig) -> None:
        super().__init__(Column(name=f"{name}[age]", role="number"), data)
        [event] = (Timestamp(column, data) for column in data.features if column.name == data.time)
        self._id, self._event = name, event

    @property
    def sources(self) -> tuple[str, ...]:
        return self._id, self._event.name

    def observe(self, block: Cells, rows: np.ndarray, sample: np.ndarray) -> tuple[None, Any]:
        """The training sample's ids and hours, and those of rows from every period."""
        cells = block[self._id]
        ids = self._ids(tokens.to_tensor(cells.dictionary)).numpy()[cells.indices.to_numpy()]
        chosen = sample, rows[:: len(rows) // _ROWS_OF_A_PART + 1]
        return None, [np.stack([ids[own], _hours(self._event, block, own)]) for own in chosen]

    def fit(self, observed: list[Any], config: PreprocessConfig, earlier: Summary | None) -> Any:
        if earlier and config.freeze_statistics:
            return earlier.fitted[self.name]
        (ids, hours), everything = map(np.hstack, zip(*observed, strict=True))
        days = _usual_days(*everything)
        if earlier:
            *edges, pace, before = earlier.fitted[self.name]
            days = sorted(before + days)
            _, count, time = np.subtract(days[-1], days[0])
            return [
                *edges,
                float(time / count) if count > 0 and time >= _FEWEST_HOURS else pace,
                days,
            ]
        pace, days = serial_pace(ids, hours), days or [[0.0, 0.0, 0.0]]
        ages = _serial_ages(ids, hours, pace, days).numpy()
        return [*super().fit([ages], config, None), pace, days]

    @classmethod
    def numbers(cls, features: Sequence[Self], graph: Graph) -> Tensor:
        hours = _graph_hours(features[0]._event, graph)
        ages = [
            _serial_ages(one._ids(graph.inputs[one._id]), hours, *graph.fitted[one.name][2:])
            for one in features
        ]
        return stack(ages, axis=0)

    def _ids(self, text: Tensor) -> Tensor:
        text = tokens.canonical(tf.ensure_shape(text, [None]), self.data)
        is_number = tf.strings.regex_full_match(text, "[0-9]{1,20}")
        return tf.strings.to_number(tf.where(is_number, text, "nan"), tf.float64)


def _usual_days(ids: np.ndarray, hours: np.ndarray) -> list[list[float]]:
    """Each day's end, median id and median hour. The last day ends with the rows."""
    known = np.isfinite(ids + hours)
    ids, hours = ids[known], hours[known]
    ends = hours + 1 + (hours.max(initial=0) - hours) % 24
    found, counts = np.unique(ends, return_counts=True)
    return [
        [float(end), *(float(np.median(x[ends == end])) for x in (ids, hours))]
        for end in found[counts >= min(_FEWEST_IDS, counts.max(initial=0))]
    ]


def _serial_ages(ids: Tensor, hours: Tensor, pace: float, days: list[list[float]]) -> Tensor:
    ends, usual_ids, usual_hours = np.array(days).T
    hours = tf.cast(hours, tf.float64)
    day = tf.maximum(tf.searchsorted(ends, hours, side="right") - 1, 0)
    offsets = tf.gather(usual_hours - pace * usual_ids, day)
    return tf.cast(hours - offsets - np.float64(pace) * ids, tf.float32)


def serial_pace(ids: np.ndarray, hours: np.ndarray) -> float:
    """The hours from one id to the next, or 0 unless many rows have ids that are new and larger."""
    known = np.isfinite(ids + hours)
    ids, hours = ids[known], hours[known]
    # Ids that are numbered by popularity also first appear in order, but do not rise over all rows.
    if not len(ids) or (metrics.auc((hours > np.median(hours)).astype(float), ids) or 0) < 0.55:
        return 0.0
    order = np.argsort(hours, kind="stable")
    values, first, rows = np.unique(ids[order], return_index=True, return_counts=True)
    born = hours[order][first]
    is_new = born > np.quantile(hours, 0.2)
    if is_new.sum() < _FEWEST_IDS or rows[is_new].sum() < len(ids) / 10:
        return 0.0
    values, born = values[is_new].repeat(rows[is_new]), born[is_new].repeat(rows[is_new])
    is_late = born > np.median(born)
    if (metrics.auc(is_late.astype(float), values) or 0) < 0.7:
        return 0.0
    time, count = (np.median(x[is_late]) - np.median(x[~is_late]) for x in (born, values))
    return float(time / count)


def _hours(one: Timestamp, block: Cells, rows: np.ndarray) -> np.ndarray:
    cells = block[one.name]
    return (
        timestamps.to_seconds(cells.dictionary, one.column.format)[cells.indices.to_numpy()[rows]]
        // 3600
    )


def _graph_hours(one: Timestamp, graph: Graph) -> Tensor:
    text = one.blank_markers(tf.ensure_shape(graph.inputs[one.name], [None]))
    whole, known = hours_since_1970(text, one.column)
    return tf.where(known, tf.cast(whole, tf.float32), np.nan)

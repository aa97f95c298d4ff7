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
        if len({name in self.data.context for name in self.sources}) == 1:
            hours = tf.unstack(stack(hours, axis=0))
        return sum(hours[1:]) - hours[0]


class SerialAge(Number):
    """The age of an id that counts up with time. Statistics cannot tell one unseen id from another.

    It is no input. Beside its bucket edges it fits the hours from one id to the next, a line's
    offset, and the first run's usual id and hour. A warm start draws the line from there to its
    own rows, since the pace within one day is not that from day to day.
    """

    def __init__(self, name: str, data: DataConfig) -> None:
        super().__init__(Column(name=f"{name}[age]", role="number"), data)
        [event] = (Timestamp(column, data) for column in data.features if column.name == data.time)
        self._id, self._event = name, event

    @property
    def sources(self) -> tuple[str, ...]:
        return self._id, self._event.name

    def observe(self, block: Cells, rows: np.ndarray, sample: np.ndarray) -> tuple[None, Any]:
        ids = self._ids(tokens.to_tensor(block[self._id].dictionary)).numpy()
        return None, np.stack(
            [ids[block[self._id].indices.to_numpy()[sample]], _hours(self._event, block, sample)]
        )

    def fit(self, observed: list[Any], config: PreprocessConfig, earlier: Summary | None) -> Any:
        ids, hours = np.hstack(observed)
        known = np.isfinite(ids + hours)
        usual = [float(np.median(x[known])) if known.any() else 0.0 for x in (ids, hours)]
        pace, *first = (
            earlier.fitted[self.name][3:] if earlier else (serial_pace(ids, hours), *usual)
        )
        count, time = np.subtract(usual, first)
        if count > 0 and time >= _FEWEST_HOURS:
            pace = float(time / count)
        ages = hours - pace * ids
        offset = float(np.nanmedian(ages)) if np.isfinite(ages).any() else 0.0
        edges = super().fit([(ages - offset).astype(np.float32)], config, earlier)
        if earlier and config.freeze_statistics:
            return edges
        return [*edges[:2], offset, pace, *first]

    @classmethod
    def numbers(cls, features: Sequence[Self], graph: Graph) -> Tensor:
        hours = tf.cast(_graph_hours(features[0]._event, graph), tf.float64)
        ages = [
            hours - np.float64(pace) * one._ids(graph.inputs[one._id]) - np.float64(offset)
            for one in features
            for offset, pace in [graph.fitted[one.name][2:4]]
        ]
        return tf.cast(stack(ages, axis=0), tf.float32)

    def _ids(self, text: Tensor) -> Tensor:
        text = tokens.canonical(tf.ensure_shape(text, [None]), self.data)
        is_number = tf.strings.regex_full_match(text, "[0-9]{1,20}")
        return tf.strings.to_number(tf.where(is_number, text, "nan"), tf.float64)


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

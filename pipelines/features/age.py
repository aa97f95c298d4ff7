"""Dates other than the event's, such as a release or a sign-up, as their age at the event."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from normdnn_keras.config import Column, DataConfig
from normdnn_keras.pipelines.features import timestamps
from normdnn_keras.pipelines.features.base import Cells, Graph, stack
from normdnn_keras.pipelines.features.lazy import tf
from normdnn_keras.pipelines.features.number import Number
from normdnn_keras.pipelines.features.timestamp import Timestamp, hours_since_1970
from normdnn_keras.pipelines.features.tokens import Tensor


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
        date, *event = (
            timestamps.to_seconds(cells.dictionary, one.column.format)[
                cells.indices.to_numpy()[sample]
            ]
            // 3600
            for one in self._times
            for cells in [block[one.name]]
        )
        return None, (sum(event) - date).astype(np.float32)

    @classmethod
    def numbers(cls, features: Sequence[Self], graph: Graph) -> Tensor:
        return stack([one._age(graph) for one in features], axis=0)

    def _age(self, graph: Graph) -> Tensor:
        hours = []
        for one in self._times:
            text = one.blank_markers(tf.ensure_shape(graph.inputs[one.name], [None]))
            whole, known = hours_since_1970(text, one.column)
            hours.append(tf.where(known, tf.cast(whole, tf.float32), np.nan))
        # Only a context may be broadcast.
        if len({name in self.data.context for name in self.sources}) == 1:
            hours = tf.unstack(stack(hours, axis=0))
        return sum(hours[1:]) - hours[0]

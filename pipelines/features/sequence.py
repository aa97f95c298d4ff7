"""Histories: a user's earlier items in order, and what they say of the candidate."""

from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pyarrow.compute as pc

from normdnn_keras.config import Column, DataConfig, PreprocessConfig
from normdnn_keras.config.parts import MAX_EVENTS
from normdnn_keras.fields import Field
from normdnn_keras.pipelines.dataset import Summary
from normdnn_keras.pipelines.features import cells, tokens
from normdnn_keras.pipelines.features.base import Cells, Encoded, Events, Feature, Graph
from normdnn_keras.pipelines.features.lazy import tf
from normdnn_keras.pipelines.features.lists import Multi, padded, rows_by_length
from normdnn_keras.pipelines.features.tokens import Tensor

_DOUBLINGS = 11


class Sequence(Multi):
    """A cell ends with its newest event, and the slots begin with it.

    A separator at the end says that later events may be lacking, as in an export's own histories.
    """

    limit = 100_000

    def observe(self, block: Cells, rows: np.ndarray, sample: np.ndarray) -> tuple[Any, Any]:
        """A history that is built from the log holds only what its item's column has counted."""
        built = (one for one in self.data.histories if one.name == self.name)
        if not (self.column.table and any(not one.from_events for one in built)):
            return super().observe(block, rows, sample)
        own = block[self.name]
        lengths = np.asarray(pc.count_substring(own.dictionary, self.column.separator)) + 1
        return None, rows_by_length(lengths[own.indices.to_numpy()[rows]])

    def fit(self, observed: list[Any], config: PreprocessConfig, earlier: Summary | None) -> Any:
        slots = self._usual_slots(np.sum(observed, axis=0), earlier)
        return min(slots, self.column.length or MAX_EVENTS, MAX_EVENTS)

    def encode(self, x: Tensor, graph: Graph) -> Encoded:
        x, rows = tf.unique(x)
        places, text, _ = self.split(x)
        row, place = tf.unstack(places, axis=1)
        lengths = tf.math.unsorted_segment_sum(tf.ones_like(row), row, tf.size(x))
        stale = tf.equal(tf.strings.strip(tf.gather(text, tf.cumsum(lengths) - 1)), "") & (
            lengths > 1
        )
        age = tf.gather(lengths - tf.cast(stale, tf.int64), row) - 1 - place
        fits = tf.reshape(tf.where((age >= 0) & (age < (slots := graph.fitted[self.name]))), [-1])
        keys, row, age = (tf.gather(own, fits) for own in (self._keys(text), row, age))
        graph.sequences[self.name] = self._events(keys, row, age, stale, rows)
        spread = partial(padded, tf.stack([row, age], axis=1), tf.size(x), slots)
        return Encoded(keys, spread=lambda ids: tf.gather(spread(ids), rows))

    def _events(
        self, keys: Tensor, cell: Tensor, age: Tensor, stale: Tensor, rows: Tensor
    ) -> Events:
        """Files spell a cell that is only a missing value as an empty one, so that is no event."""
        spellings = tf.constant([b"", *cells.markers(self.data.missing_values)])
        newest = tf.where(tf.equal(age, 0))
        is_missing = tf.equal(tf.gather(keys, newest), tokens.text_keys(spellings, [self.name]))
        absent = tf.reduce_any(is_missing, axis=1)
        cell = tf.tensor_scatter_nd_update(
            cell, newest, tf.where(absent, tf.constant(-1, tf.int64), tf.gather_nd(cell, newest))
        )
        count = tf.math.unsorted_segment_sum(tf.ones_like(cell, tf.int32), cell, tf.size(stale))
        return Events(keys, cell, age, count, stale, rows)


class _Derived(Feature):
    """A bucket and a number. It compares keys, so it holds for ids too rare for an embedding."""

    suffix: ClassVar[str]
    buckets: ClassVar[int]

    def __init__(self, sequence: Column, data: DataConfig) -> None:
        super().__init__(Column(name=f"{sequence.name}[{self.suffix}]", role="number"), data)
        self._sequence = sequence

    @property
    def token_fields(self) -> tuple[str, ...]:
        return ()

    def observe(self, block: Cells, rows: np.ndarray, sample: np.ndarray) -> tuple[None, None]:
        return None, None

    def fields(self, sizes: Mapping[str, int], fitted: Any, statistics: int) -> list[Field]:
        return [Field(self.name, "numeric", self.buckets)]

    @classmethod
    def encode_all(cls, features: Any, graph: Graph) -> list[Encoded]:
        found = (one.measure(graph) for one in features)
        return [Encoded(ids=ids[:, None], values=_log(count)[:, None] / 2) for ids, count in found]


class Membership(_Derived):
    """How lately the candidate is in the history, if at all, and how often."""

    suffix, buckets = "match", 2 + _DOUBLINGS

    @property
    def sources(self) -> tuple[str, ...]:
        return self._sequence.name, str(self._sequence.candidate)

    def measure(self, graph: Graph) -> tuple[Tensor, Tensor]:
        name, candidate = self.sources
        events = graph.sequences[name]
        text = tokens.canonical(tf.ensure_shape(graph.inputs[candidate], [None]), self.data)
        asked = tokens.pair_keys(tokens.text_keys(text, [name]), tf.cast(events.rows, tf.int64), "")
        held = tokens.pair_keys(events.keys, events.cell, "")
        # A join of the rows with their cells' events, of which a Bloom filter leaves few.
        size = 16 * tf.size(asked, tf.int64) + 1
        is_asked = tf.scatter_nd((asked % size)[:, None], tf.ones_like(asked, tf.bool), [size])
        likely = tf.reshape(tf.where(tf.gather(is_asked, held % size)), [-1])
        keys, places = tf.unique(tf.concat([asked, tf.gather(held, likely)], 0))
        asked, found = tf.split(places, [tf.size(asked), -1])
        nearness = 1 + _DOUBLINGS - np.ceil(np.log2(np.arange(MAX_EVENTS) + 1)).astype(np.int32)
        nearness = tf.gather(nearness, tf.gather(events.age, likely))
        nearest = tf.math.unsorted_segment_max(nearness, found, tf.size(keys))
        count = tf.math.unsorted_segment_sum(tf.ones_like(found), found, tf.size(keys))
        is_known = tf.gather(events.count > 0, events.rows) & tf.not_equal(text, "")
        bucket = tf.maximum(tf.gather(nearest, asked), 1)
        return tf.where(is_known, bucket, 0), tf.gather(count, asked)


class Length(_Derived):
    """How many events there are, and whether the latest may be lacking."""

    suffix, buckets = "length", 2 * _DOUBLINGS

    @property
    def sources(self) -> tuple[str, ...]:
        return (self._sequence.name,)

    def measure(self, graph: Graph) -> tuple[Tensor, Tensor]:
        *_, count, stale, rows = graph.sequences[self._sequence.name]
        bucket = tf.searchsorted(2 ** np.arange(_DOUBLINGS - 1, dtype=np.int32), count, "right")
        return tf.gather(2 * bucket + tf.cast(stale, tf.int32), rows), tf.gather(count, rows)


def _log(count: Tensor) -> Tensor:
    return tf.math.log1p(tf.cast(count, tf.float32))

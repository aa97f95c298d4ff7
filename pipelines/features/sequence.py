"""Histories: a user's earlier items in order, and what they say of the candidate."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import pyarrow.compute as pc

from normdnn_keras.config import Column, DataConfig, PreprocessConfig
from normdnn_keras.config.parts import MAX_EVENTS
from normdnn_keras.fields import Field
from normdnn_keras.pipelines.dataset import Summary
from normdnn_keras.pipelines.features import cells, tokens
from normdnn_keras.pipelines.features.base import Cells, Encoded, Feature, Graph
from normdnn_keras.pipelines.features.lazy import tf
from normdnn_keras.pipelines.features.lists import Multi, rows_by_length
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
        encoded = self._spread(x, tf.stack([row, age], axis=1), text, None, graph)
        graph.sequences[self.name] = (encoded := encoded._replace(rows=rows)), stale
        return encoded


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

    def _events(self, graph: Graph) -> tuple[Tensor, Tensor]:
        """The distinct cells' keys, with padding for all but events, and each row's cell."""
        own, _ = graph.sequences[name := self._sequence.name]
        # Files spell a cell that is only a missing value as an empty one.
        missing = tokens.text_keys(
            tf.constant([b"", *cells.markers(self.data.missing_values)]), [name]
        )
        is_missing = tf.reduce_any(tf.equal(own.keys[:, :1], missing), axis=1, keepdims=True)
        first = own.keys[:, :1] * tf.cast(~is_missing, tf.int64)
        return tf.concat([first, own.keys[:, 1:]], axis=1), own.rows


class Membership(_Derived):
    """How lately the candidate is in the history, if at all, and how often."""

    suffix, buckets = "match", 2 + _DOUBLINGS

    @property
    def sources(self) -> tuple[str, ...]:
        return self._sequence.name, str(self._sequence.candidate)

    def measure(self, graph: Graph) -> tuple[Tensor, Tensor]:
        keys, rows = self._events(graph)
        name, candidate = self.sources
        text = tokens.canonical(tf.ensure_shape(graph.inputs[candidate], [None]), self.data)
        own = tokens.text_keys(text[:, None], [name])
        same = tf.cast(tf.equal(tf.gather(keys, rows), own), tf.int32)
        nearness = 1 + _DOUBLINGS - np.ceil(np.log2(np.arange(keys.shape[1]) + 1)).astype(np.int32)
        bucket = tf.maximum(tf.reduce_max(same * nearness, axis=1), 1)
        is_known = tf.gather(_count(keys) > 0, rows) & tf.not_equal(text, "")
        return tf.where(is_known, bucket, 0), tf.reduce_sum(same, axis=1)


class Length(_Derived):
    """How many events there are, and whether the latest may be lacking."""

    suffix, buckets = "length", 2 * _DOUBLINGS

    @property
    def sources(self) -> tuple[str, ...]:
        return (self._sequence.name,)

    def measure(self, graph: Graph) -> tuple[Tensor, Tensor]:
        (keys, rows), (_, stale) = self._events(graph), graph.sequences[self._sequence.name]
        count = _count(keys)
        bucket = tf.searchsorted(2 ** np.arange(_DOUBLINGS - 1, dtype=np.int32), count, "right")
        return tf.gather(2 * bucket + tf.cast(stale, tf.int32), rows), tf.gather(count, rows)


def _count(keys: Tensor) -> Tensor:
    return tf.reduce_sum(tf.cast(tf.not_equal(keys, tokens.PADDING), tf.int32), axis=1)


def _log(count: Tensor) -> Tensor:
    return tf.math.log1p(tf.cast(count, tf.float32))

"""Lists of floats of one length, such as the embedding of a text."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from normdnn_keras.config import PreprocessConfig
from normdnn_keras.fields import Field
from normdnn_keras.pipelines.dataset import Summary
from normdnn_keras.pipelines.features import cells
from normdnn_keras.pipelines.features.base import Cells, Converted, Encoded, Feature, Graph
from normdnn_keras.pipelines.features.lazy import tf
from normdnn_keras.pipelines.features.tokens import Tensor
from normdnn_keras.pipelines.vocabulary import FIRST_TOKEN_ID, MISSING_ID

_MOST_DEVIATIONS = 6.0
_SAMPLED_ROWS = 2000


class Vector(Feature):
    """A cell is the float32s' bytes, all NaN if it is missing. It fits their means and spreads."""

    dtype = "float32"

    @property
    def shape(self) -> tuple[int]:
        return (self.column.length or 1,)

    @property
    def example(self) -> list[float]:
        return [0.5] * self.shape[0]

    @property
    def token_fields(self) -> tuple[str, ...]:
        return ()

    def convert(self, array: pa.Array) -> Converted:
        array, [width] = cells.unwrap(array), self.shape
        if array.type == pa.binary(4 * width):
            return array, np.empty(0, np.intp)
        if not cells.is_list(array.type):
            text = cells.to_tokens(array, self.column, self.data)
            vectors, unreadable = self._from_lists(split_text(text.dictionary))
            return vectors.take(text.indices), cells.rows_with(text, unreadable)
        vectors, unreadable = self._from_lists(array)
        return vectors, np.flatnonzero(unreadable)

    def _from_lists(self, lists: pa.Array) -> tuple[pa.Array, np.ndarray]:
        [width], entries = self.shape, lists.flatten()
        if pa.types.is_floating(entries.type) or pa.types.is_integer(entries.type):
            numbers = entries.cast(pa.float32(), safe=False).to_numpy(zero_copy_only=False)
            is_text = np.zeros(len(entries), bool)
        else:
            numbers, is_text = cells.parse_numbers(cells.spell(entries, self.column))
        lengths = np.asarray(pc.list_value_length(lists).fill_null(0))
        matrix = np.full((len(lists), width), np.nan, np.float32)
        with np.errstate(over="ignore"):
            matrix[lengths == width] = numbers[(lengths == width).repeat(lengths)].reshape(
                -1, width
            )
        unreadable = ~np.isin(lengths, (0, width))
        unreadable[np.arange(len(lists)).repeat(lengths)[is_text]] = True
        return cells.from_matrix(matrix), unreadable

    def explain(self, value: str) -> str:
        return f"{value} is not a list of {self.shape[0]} numbers."

    def observe(self, block: Cells, rows: np.ndarray, sample: np.ndarray) -> tuple[None, Any]:
        chosen = block[self.name].take(sample[:: len(sample) // _SAMPLED_ROWS + 1])
        x = cells.to_matrix(chosen.dictionary_decode()).astype(np.float64)
        x, known = np.where(np.isfinite(x), x, 0), np.isfinite(x)
        return None, np.stack([own.sum(axis=0) for own in (known, x, x**2)])

    def fit(self, observed: list[Any], config: PreprocessConfig, earlier: Summary | None) -> Any:
        if earlier is not None:
            return earlier.fitted[self.name]
        count, *sums = np.sum(observed, axis=0)
        mean, square = sums / np.maximum(count, 1)
        spread = np.sqrt(np.maximum(square - mean**2, 0))
        return [mean.tolist(), np.where(spread > 1e-6 * np.abs(mean), spread, 1).tolist()]

    def fields(self, sizes: Mapping[str, int], fitted: Any, statistics: int) -> list[Field]:
        return [Field(self.name, "vector", FIRST_TOKEN_ID + 1, *self.shape)]

    def encode(self, x: Tensor, graph: Graph) -> Encoded:
        mean, spread = np.array(graph.fitted[self.name], np.float32)
        known = tf.math.is_finite(x)
        scaled = tf.where(known, (x - mean) / spread, 0.0)
        # A long vector must not outweigh all other fields.
        scaled = tf.clip_by_value(scaled, -_MOST_DEVIATIONS, _MOST_DEVIATIONS) * len(mean) ** -0.25
        ids = tf.where(tf.reduce_any(known, axis=1, keepdims=True), FIRST_TOKEN_ID, MISSING_ID)
        return Encoded(ids=ids, values=scaled)


def split_text(text: pa.Array) -> pa.Array:
    """The entries of vectors that were saved as text, with or without brackets."""
    bare = pc.ascii_trim(text.view(pa.string()), "[]{}() \t\r\n").view(pa.binary())
    return pc.split_pattern_regex(pc.if_else(cells.is_present(bare), bare, None), r"[|;,\s]+")

"""Cells of any number of tokens: plain lists, and libFM's `index:value` entries."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from normdnn_keras.config import PreprocessConfig
from normdnn_keras.fields import Field
from normdnn_keras.pipelines.dataset import Summary
from normdnn_keras.pipelines.features import cells, tokens
from normdnn_keras.pipelines.features.base import Cells, Converted, Encoded, Feature, Graph, Tokens
from normdnn_keras.pipelines.features.lazy import tf
from normdnn_keras.pipelines.features.tokens import Tensor

logger = logging.getLogger(__name__)

MAX_LENGTH = 4096
"""Every row is padded to the longest list, so one runaway cell would cost all of them."""

_USUAL_SHARE, _NEVER_CUT = 0.999, 128
_LARGEST_VALUE = 1e6


class _List(Feature):
    """What it fits is its number of slots, to which every row is padded or cut."""

    def malformed(self, text: pa.Array) -> np.ndarray:
        raise NotImplementedError

    def split(self, text: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        """Each entry's row and position, its token, and its value."""
        raise NotImplementedError

    def convert(self, array: pa.Array) -> Converted:
        column = cells.to_tokens(array, self.column, self.data)
        if not (marked := self.malformed(column.dictionary)).any():
            return column, np.empty(0, np.intp)
        text = pc.if_else(marked, cells.EMPTY, column.dictionary)
        return pa.DictionaryArray.from_arrays(column.indices, text), cells.rows_with(column, marked)

    def observe(self, block: Cells, rows: np.ndarray, sample: np.ndarray) -> tuple[Tokens, Any]:
        distinct, rows = block[self.name].dictionary, block[self.name].indices.to_numpy()[rows]
        places, text, _ = self.split(tokens.to_tensor(distinct))
        keys = pa.array(self._keys(text).numpy()).dictionary_encode()
        lengths = np.bincount(places.numpy()[:, 0], minlength=len(distinct))
        lists = pa.LargeListArray.from_arrays(np.append(0, lengths.cumsum()), keys.indices)
        entries = lists.take(rows).flatten().to_numpy().astype(np.intp)
        aliases = np.zeros(len(keys.dictionary), np.int64)
        if self.column.table:
            aliases[keys.indices.to_numpy()] = tokens.float_keys(tf.strings.strip(text), self.name)
        found = Tokens(keys.dictionary.to_numpy()[:, None], entries, lengths[rows], aliases)
        return found, np.bincount(lengths[rows], minlength=MAX_LENGTH + 1)

    def fit(self, observed: list[Any], config: PreprocessConfig, earlier: Summary | None) -> int:
        """A few runaway lists must not set every row's length."""
        rows_by_length = np.sum(observed, axis=0)
        lengths = np.flatnonzero(rows_by_length)
        usual = np.searchsorted(rows_by_length.cumsum(), _USUAL_SHARE * rows_by_length.sum())
        longest = int(lengths[lengths <= max(_NEVER_CUT, 4 * usual)].max(initial=1))
        before = [f.length for f in earlier.fields if f.name == self.name] if earlier else []
        slots = max([longest + longest // 4 + 1, *before])
        if cut := rows_by_length[slots + 1 :].sum():
            logger.warning(
                "%r has %s training rows with far longer lists than the rest. The model reads "
                "their first %d entries.",
                *(self.name, f"{cut:,}", slots),
            )
        return slots

    def fields(self, sizes: Mapping[str, int], fitted: int, statistics: int) -> list[Field]:
        kind: Any = self.column.role
        return [Field(self.name, kind, sizes[self.name], fitted, table=self.column.table)]

    def encode(self, x: Tensor, graph: Graph) -> Encoded:
        length = graph.fitted[self.name]
        places, text, values = self.split(x)
        fits = places[:, 1] < length
        places, shape = tf.boolean_mask(places, fits), tf.stack([tf.size(x, tf.int64), length])

        def spread(flat: Tensor) -> Tensor:
            dense = tf.scatter_nd(places, tf.boolean_mask(flat, fits), shape)
            return tf.ensure_shape(dense, [None, length])

        return Encoded(spread(self._keys(text)), values=None if values is None else spread(values))

    def _keys(self, text: Tensor) -> Tensor:
        return tokens.text_keys(tokens.hashed(text, self.column, self.data), [self.name])


class Multi(_List):
    """An empty cell is one missing token."""

    verbatim = True

    @property
    def example(self) -> str:
        return f"first{self.column.separator}second"

    def example_feature(self) -> Any:
        return tf.io.RaggedFeature(tf.string)

    def from_example(self, parsed: Any) -> Tensor:
        joined = tf.strings.unsorted_segment_join(
            parsed.values, parsed.value_rowids(), parsed.nrows(), self.column.separator
        )
        return tf.ensure_shape(joined, [None])

    def malformed(self, text: pa.Array) -> np.ndarray:
        return np.asarray(pc.count_substring(text, self.column.separator)) >= MAX_LENGTH

    def explain(self, value: str) -> str:
        return f"{value} has more tokens than the limit of {MAX_LENGTH:,}."

    def ambiguous_markers(self) -> list[bytes]:
        separator = self.column.separator.encode()
        return [one for one in cells.markers(self.data.missing_values) if separator in one]

    def split(self, text: Tensor) -> tuple[Tensor, Tensor, None]:
        places, entries, _ = tf.raw_ops.StringSplitV2(input=text, sep=self.column.separator)
        # A regular expression for each token would cost more than all the rest.
        has_float = tf.strings.regex_full_match(text, r"\C*\.0\C*")
        chosen = tf.where(tf.gather(has_float, places[:, 0]))
        whole = tokens.whole(tf.gather_nd(entries, chosen))
        return places, tf.tensor_scatter_nd_update(entries, chosen, whole), None


class Sparse(_List):
    """Each token has a value, which multiplies its vector."""

    example = "1:1 2:0.5"
    exact_values = True

    def malformed(self, text: pa.Array) -> np.ndarray:
        too_long = np.asarray(pc.count_substring(text, ":")) > MAX_LENGTH
        return too_long | ~cells.matches(text, rf"^(?:[^\s:]+:{cells.DECIMAL}(?:\s+|$))*$")

    def explain(self, value: str) -> str:
        return f"{value} is not a list of up to {MAX_LENGTH:,} index:value entries."

    def ambiguous_markers(self) -> list[bytes]:
        return cells.markers(self.data.missing_values)

    def split(self, text: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        places, entries, _ = tf.raw_ops.StringSplitV2(input=text, sep="")
        written = tf.strings.regex_replace(entries, "^[^:]*:?", "")
        values = tf.strings.to_number(tf.where(tf.equal(written, ""), "1", written))
        values = tf.where(tf.math.is_nan(values), 0.0, values)
        values = tf.clip_by_value(values, -_LARGEST_VALUE, _LARGEST_VALUE)
        return places, tf.strings.regex_replace(entries, ":.*", ""), values

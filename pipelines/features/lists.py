"""Cells of any number of tokens: plain lists, and libFM's `index:value` entries."""

import logging
from collections.abc import Mapping
from functools import partial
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
"""A batch is padded to the longest list, so one runaway cell would slow all of them."""

_USUAL_SHARE, _NEVER_CUT = 0.999, 128
_LARGEST_VALUE, _MOST_DEVIATIONS, _FIT_AS_THEY_ARE = 1e6, 8.0, 5
_SAMPLED_ENTRIES, _SCALED_TOKENS, _LEAST_ENTRIES = 50_000, 10_000, 20


class _List(Feature):
    """What it fits is its number of slots, to which every row is padded or cut.

    Attributes:
        limit: The most entries of a cell that is not malformed.
    """

    limit = MAX_LENGTH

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
        is_ascii = cells.data(distinct).max(initial=0) < 128
        if self.column.table or not (is_ascii or self.column.hash_buckets):
            found_at = np.zeros(len(aliases), np.int64)
            found_at[keys.indices.to_numpy()] = np.arange(len(keys))
            own = tf.strings.strip(tf.gather(text, found_at))
            aliases = tokens.alias_keys(pa.array(own.numpy(), pa.binary()), self.name)
        found = Tokens(keys.dictionary.to_numpy()[:, None], entries, lengths[rows], aliases)
        return found, rows_by_length(lengths[rows])

    def fit(self, observed: list[Any], config: PreprocessConfig, earlier: Summary | None) -> Any:
        counts = np.sum(observed, axis=0)
        slots = self._usual_slots(counts, earlier)
        if cut := counts[slots + 1 :].sum():
            logger.warning(
                "%r has %s training rows with far longer lists than the rest. The model reads "
                "their first %d entries.",
                *(self.name, f"{cut:,}", slots),
            )
        return slots

    def _usual_slots(self, counts: np.ndarray, earlier: Summary | None) -> int:
        """A few runaway lists must not set every row's length."""
        lengths = np.flatnonzero(counts)
        usual = np.searchsorted(counts.cumsum(), _USUAL_SHARE * counts.sum())
        longest = int(lengths[lengths <= max(_NEVER_CUT, 4 * usual)].max(initial=1))
        before = [f.length for f in earlier.fields if f.name == self.name] if earlier else []
        return max([longest + longest // 4 + 1, *before])

    def fields(self, sizes: Mapping[str, int], fitted: Any, statistics: int) -> list[Field]:
        kind: Any = self.column.role
        shared: Any = {"table": self.column.table, "candidate": self.column.candidate}
        return [Field(self.name, kind, sizes[self.name], _slots(fitted), **shared)]

    def encode(self, x: Tensor, graph: Graph) -> Encoded:
        (places, text, values), fitted = self.split(x), graph.fitted[self.name]
        fits = tf.reshape(tf.where(places[:, 1] < _slots(fitted)), [-1])
        keys = tf.gather(self._keys(text), fits)
        spread = partial(padded, tf.gather(places, fits), tf.size(x), _slots(fitted))
        if values is not None:
            values = spread(_scaled(keys, tf.gather(values, fits), fitted), 0.0)
        return Encoded(keys, values=values, spread=spread)

    def _keys(self, text: Tensor) -> Tensor:
        return tokens.text_keys(tokens.hashed(text, self.column, self.data), [self.name])


class Multi(_List):
    """An empty cell is one missing token."""

    verbatim = True

    @property
    def example(self) -> str:
        return f"first{self.column.separator}second"

    def malformed(self, text: pa.Array) -> np.ndarray:
        return np.asarray(pc.count_substring(text, self.column.separator)) >= self.limit

    def explain(self, value: str) -> str:
        return f"{value} has more tokens than the limit of {self.limit:,}."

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
    """Each token has a value, which multiplies its vector.

    Values may be on any scales, so beside its slots it fits a scale for each common token.
    """

    example = "1:1 2:0.5"
    exact_values = True

    def malformed(self, text: pa.Array) -> np.ndarray:
        too_long = np.asarray(pc.count_substring(text, ":")) > MAX_LENGTH
        return too_long | ~cells.matches(text, rf"^(?:[^\s:]+:{cells.DECIMAL}(?:\s+|$))*$")

    def explain(self, value: str) -> str:
        return f"{value} is not a list of up to {MAX_LENGTH:,} index:value entries."

    def ambiguous_markers(self) -> list[bytes]:
        return cells.markers(self.data.missing_values)

    def observe(self, block: Cells, rows: np.ndarray, sample: np.ndarray) -> tuple[Tokens, Any]:
        found, lengths = super().observe(block, rows, sample)
        sample = sample[
            :: max(len(sample) * len(found.found) // (len(rows) * _SAMPLED_ENTRIES + 1), 1)
        ]
        _, text, values = self.split(
            tokens.to_tensor(block[self.name].take(sample).dictionary_decode())
        )
        return found, (lengths, self._keys(text).numpy(), _compressed(values).numpy(), len(sample))

    def fit(self, observed: list[Any], config: PreprocessConfig, earlier: Summary | None) -> Any:
        lengths, keys, values, rows = zip(*observed, strict=True)
        slots = super().fit(list(lengths), config, earlier)
        if earlier is not None:
            before = earlier.fitted[self.name]
            return before | {"slots": slots} if isinstance(before, dict) else slots
        scales = _scales(np.concatenate(keys), np.concatenate(values).astype(float), sum(rows))
        return scales | {"slots": slots} if scales else slots

    def split(self, text: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        places, entries, _ = tf.raw_ops.StringSplitV2(input=text, sep="")
        written = tf.strings.regex_replace(entries, "^[^:]*:?", "")
        values = tf.strings.to_number(tf.where(tf.equal(written, ""), "1", written))
        values = tf.where(tf.math.is_nan(values), 0.0, values)
        return places, tf.strings.regex_replace(entries, ":.*", ""), values


def padded(places: Tensor, cells: Tensor, slots: int, flat: Tensor, padding: Any = -1) -> Tensor:
    """`[cells, slots]`, with each entry at its cell and slot."""
    dense = tf.tensor_scatter_nd_update(tf.fill([cells, slots], padding), places, flat)
    return tf.ensure_shape(dense, [None, slots])


def rows_by_length(lengths: np.ndarray) -> np.ndarray:
    return np.bincount(lengths.clip(max=MAX_LENGTH), minlength=MAX_LENGTH + 1)


def _slots(fitted: Any) -> int:
    return fitted["slots"] if isinstance(fitted, dict) else fitted


def _compressed(values: Tensor) -> Tensor:
    """A signed logarithm that leaves 0 and 1 as they are."""
    return tf.sign(values) * tf.math.log1p(tf.minimum(tf.abs(values), 1e37)) / np.log(2)


def _scales(keys: np.ndarray, values: np.ndarray, rows: int) -> dict[str, list[Any]]:
    """What standardizes the common tokens' values, or nothing if they need no scale.

    An absent entry is 0, so only a token that next to all rows have can be centred.
    """
    if not len(values) or 0.01 < np.abs(values).max() <= np.log2(1 + _FIT_AS_THEY_ARE):
        return {}
    keys, token, counts = np.unique(keys, return_inverse=True, return_counts=True)
    centre = np.bincount(token, values) / counts * (counts >= 0.95 * rows)
    centre[np.bincount(token, (values - centre[token]) ** 2) < 1e-12 * counts] = 0
    spread = np.sqrt(np.bincount(token, (values - centre[token]) ** 2) / counts)
    chosen = np.flatnonzero((counts >= _LEAST_ENTRIES) & (spread > 0) & ~np.isclose(spread, 1))
    chosen = np.sort(chosen[np.argsort(-counts[chosen], kind="stable")[:_SCALED_TOKENS]])
    found = {"keys": keys, "centres": centre, "spreads": spread}
    return {name: array[chosen].tolist() for name, array in found.items()}


def _scaled(keys: Tensor, values: Tensor, fitted: Any) -> Tensor:
    if not isinstance(fitted, dict):
        return tf.clip_by_value(values, -_LARGEST_VALUE, _LARGEST_VALUE)
    known = np.array([*fitted["keys"], 2**63 - 1])
    place = tf.searchsorted(known, keys)
    place = tf.where(tf.equal(tf.gather(known, place), keys), place, len(known) - 1)
    centre = tf.gather(np.array([*fitted["centres"], 0], np.float32), place)
    spread = tf.gather(np.array([*fitted["spreads"], 1], np.float32), place)
    scaled = (_compressed(values) - centre) / spread
    return tf.clip_by_value(scaled, -_MOST_DEVIATIONS, _MOST_DEVIATIONS)

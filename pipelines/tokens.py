"""Raw strings to 64-bit keys, in TensorFlow ops.

Counting and the transform graph both call these functions, so they agree on what a token is. A
key is the token's fingerprint combined with its field's. Keys are faster to count and look up
than strings, hold any bytes, and keep users' ids out of the export.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import blake2b

import numpy as np
import pyarrow as pa
import tensorflow as tf

from normdnn_keras.config.data import Column, DataConfig
from normdnn_keras.pipelines.cells import WHOLE_NUMBER, aliases
from normdnn_keras.pipelines.layout import field_names
from normdnn_keras.pipelines.timestamps_graph import hour_and_weekday

PADDING = 0
"""The key of a list's unused slots."""

_FINGERPRINTS = 2**63 - 1
_ODD = 0x2545F4914F6CDD1D
_LARGEST_VALUE = 1e6


def to_tensor(strings: pa.Array) -> tf.Tensor:
    """An Arrow binary array as a string tensor, without a Python object for each cell."""
    _, offsets, data = strings.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(strings) + 1, 4 * strings.offset)
    return tf.strings.substr(data.to_pybytes() if data else b"", bounds[:-1], np.diff(bounds))


def salt(field: str) -> int:
    """What sets one field's keys apart from another's."""
    return int.from_bytes(blake2b(field.encode(), digest_size=8).digest(), signed=True)


def text_keys(text: tf.Tensor, fields: Sequence[str]) -> tf.Tensor:
    """The keys of tokens whose last axis runs over `fields`, or that are all of one field."""
    return salted(fingerprints(text), fields)


def fingerprints(text: tf.Tensor) -> tf.Tensor:
    return tf.strings.to_hash_bucket_fast(tf.strings.strip(text), _FINGERPRINTS)


def salted(prints: tf.Tensor, fields: Sequence[str]) -> tf.Tensor:
    """The second half of `text_keys`."""
    return tf.bitwise.bitwise_xor(prints, np.array([salt(name) for name in fields], np.int64))


def row_keys(cells: pa.DictionaryArray, field: str) -> np.ndarray:
    """The key of each row of a plain category."""
    return text_keys(to_tensor(cells.dictionary), [field]).numpy()[cells.indices.to_numpy()]


def pair_keys(first: tf.Tensor, second: tf.Tensor, field: str) -> tf.Tensor:
    """The keys of two tokens together. The product wraps around."""
    return tf.bitwise.bitwise_xor(tf.multiply(first, _ODD) + second, salt(field))


def fixed_keys(tokens: Sequence[bytes], fields: Sequence[str]) -> np.ndarray:
    """The keys `[token, field]` of a few tokens in each of the fields."""
    return text_keys(tf.constant(tokens)[:, None], fields).numpy()


def cell_keys(text: tf.Tensor, column: Column, config: DataConfig) -> tf.Tensor:
    """The keys `[B, fields]` of a category or timestamp column `[B]`."""
    names = field_names(column)
    if column.role == "timestamp":
        parts = tf.stack(hour_and_weekday(text, column), axis=1)
        return text_keys(tf.where(parts < 0, "", tf.strings.as_string(parts)), names)
    return text_keys(_hashed(text, column, config)[:, None], names)


@dataclass(frozen=True)
class Entries:
    """The tokens of a column of lists: `places` holds each one's row and position."""

    places: tf.Tensor
    keys: tf.Tensor
    values: tf.Tensor | None


def list_entries(text: tf.Tensor, column: Column, config: DataConfig) -> Entries:
    """Splits a `multi` or `sparse` column `[B]`. An empty `multi` cell is one missing token."""
    if column.role == "multi":
        places, tokens, _ = tf.raw_ops.StringSplitV2(input=text, sep=column.separator)
        # A regular expression for each token would cost more than all the rest.
        has_float = tf.strings.regex_full_match(text, r"\C*\.0\C*")
        chosen = tf.where(tf.gather(has_float, places[:, 0]))
        tokens = tf.tensor_scatter_nd_update(tokens, chosen, _whole(tf.gather_nd(tokens, chosen)))
        return Entries(places, text_keys(_hashed(tokens, column, config), [column.name]), None)
    places, entries, _ = tf.raw_ops.StringSplitV2(input=text, sep="")
    tokens = tf.strings.regex_replace(entries, ":.*", "")
    written = tf.strings.regex_replace(entries, "^[^:]*:?", "")
    values = tf.strings.to_number(tf.where(tf.equal(written, ""), "1", written))
    values = tf.where(tf.math.is_nan(values), 0.0, values)
    return Entries(
        places,
        text_keys(_hashed(tokens, column, config), [column.name]),
        tf.clip_by_value(values, -_LARGEST_VALUE, _LARGEST_VALUE),
    )


def _whole(text: tf.Tensor) -> tf.Tensor:
    return tf.strings.regex_replace(tf.strings.strip(text), WHOLE_NUMBER, r"\1")


def _hashed(text: tf.Tensor, column: Column, config: DataConfig) -> tf.Tensor:
    """Replaces each token by the number of its hash bucket, if the column asks for that.

    The buckets then pass through the vocabulary like any token, so one that training never
    filled reads the trained row of unseen values.
    """
    if not column.hash_buckets:
        return text
    text = _whole(text)
    spellings = {b"": b""} | aliases(config.missing_values)
    matches = tf.equal(text[:, None], list(spellings))
    meanings = tf.gather(list(spellings.values()), tf.argmax(matches, axis=1))
    text = tf.where(tf.reduce_any(matches, axis=1), meanings, text)
    buckets = tf.strings.to_hash_bucket_fast(text, column.hash_buckets)
    return tf.where(tf.equal(text, ""), "", tf.strings.as_string(buckets))

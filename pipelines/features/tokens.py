"""Raw strings to 64-bit keys, in TensorFlow ops.

Counting and the transform graph both call these functions, so they agree on what a token is. A
key is the token's fingerprint combined with its field's. Keys are faster to count and look up
than strings, hold any bytes, and keep users' ids out of the export.
"""

import unicodedata
from collections.abc import Sequence
from functools import cache
from hashlib import blake2b
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from normdnn_keras.config.data import Column, DataConfig
from normdnn_keras.pipelines.features.cells import (
    TRAILING_ZEROS,
    WHOLE_NUMBER,
    aliases,
    are_vectors,
    data,
    matches,
    to_matrix,
)
from normdnn_keras.pipelines.features.lazy import tf

Tensor: TypeAlias = Any

_FINGERPRINTS = 2**63 - 1
_ODD = 0x2545F4914F6CDD1D


def to_tensor(strings: pa.Array, padding: int = 0) -> Tensor:
    """An Arrow binary array as a string tensor, without a Python object for each cell."""
    text, *spans = _spans(strings)
    return tf.strings.substr(text, *(np.pad(x, (0, padding)) for x in spans))


def _spans(strings: pa.Array) -> tuple[bytes, np.ndarray, np.ndarray]:
    _, offsets, data = strings.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(strings) + 1, 4 * strings.offset)
    return data.to_pybytes() if data else b"", bounds[:-1], np.diff(bounds)


def from_cells(own: pa.Array, size: int = 0) -> Tensor:
    """Any role's cells as the graph takes them, padded to at least this `size`."""
    padding = max(0, size - len(own))
    if are_vectors(own):
        return tf.constant(np.pad(to_matrix(own), [(0, padding), (0, 0)]))
    if pa.types.is_floating(own.type):
        return tf.constant(np.pad(own.to_numpy(), (0, padding)))
    return to_tensor(own, padding)


def salt(field: str) -> int:
    """What sets one field's keys apart from another's."""
    return int.from_bytes(blake2b(field.encode(), digest_size=8).digest(), signed=True)


def text_keys(text: Tensor, fields: Sequence[str]) -> Tensor:
    """The keys of tokens whose last axis runs over `fields`, or that are all of one field."""
    return salted(fingerprints(text), fields)


def fingerprints(text: Tensor) -> Tensor:
    return tf.strings.to_hash_bucket_fast(tf.strings.strip(text), _FINGERPRINTS)


def salted(prints: Tensor, fields: Sequence[str]) -> Tensor:
    """The second half of `text_keys`."""
    return tf.bitwise.bitwise_xor(prints, np.array([salt(name) for name in fields], np.int64))


def fingerprints_of(strings: pa.Array) -> np.ndarray:
    """The `fingerprints` of an Arrow binary array."""
    return _of_spans()(*map(tf.constant, _spans(strings))).numpy()


@cache
def _of_spans() -> Any:
    """One call in place of three, for logs of many columns and parts."""
    places = tf.TensorSpec([None], tf.int32)
    function = tf.function(lambda *x: fingerprints(tf.strings.substr(*x)), autograph=False)
    return function.get_concrete_function(tf.TensorSpec([], tf.string), places, places)


def token_keys(text: pa.Array, field: str) -> np.ndarray:
    """The `text_keys` of an Arrow binary array."""
    return fingerprints_of(text) ^ salt(field)


def row_keys(cells: pa.DictionaryArray, field: str) -> np.ndarray:
    """The key of each row of a plain category."""
    return token_keys(cells.dictionary, field)[cells.indices.to_numpy()]


def alias_keys(text: pa.Array, field: str) -> np.ndarray:
    """The key of each trimmed token's other spelling, as a request may have it, or else 0.

    That is "12.0" for "12", and "ü" as a letter and a mark for "ü" as one character or the reverse.
    """
    keys, letters = np.zeros(len(text), np.int64), text.view(pa.string())
    places = np.flatnonzero(pc.ascii_is_decimal(pc.ascii_ltrim(letters, "-")))
    if len(places):
        floats = pc.binary_join_element_wise(text.take(places), b".0", b"")
        keys[places] = token_keys(floats, field) * matches(floats, WHOLE_NUMBER)
    if data(text).max(initial=0) < 128:
        return keys
    others = {}
    for place in np.flatnonzero(~np.asarray(pc.string_is_ascii(letters))):
        own = text[place].as_py().decode(errors="surrogateescape")
        other = unicodedata.normalize(
            "NFD" if unicodedata.is_normalized("NFC", own) else "NFC", own
        )
        if other != own:
            others[place] = other.encode(errors="surrogateescape")
    keys[list(others)] = token_keys(pa.array(others.values(), pa.binary()), field)
    return keys


def pair_keys(first: Tensor, second: Tensor, field: str) -> Tensor:
    """The keys of two tokens together. The product wraps around."""
    return tf.bitwise.bitwise_xor(tf.multiply(first, _ODD) + second, salt(field))


def fixed_keys(tokens: Sequence[bytes], fields: Sequence[str]) -> np.ndarray:
    """The keys `[token, field]` of a few tokens in each of the fields."""
    return text_keys(tf.constant(tokens)[:, None], fields).numpy()


def whole(text: Tensor) -> Tensor:
    """Trims the text, and takes the `.0` off an id that became a float."""
    return tf.strings.regex_replace(tf.strings.strip(text), WHOLE_NUMBER, r"\1")


def unpadded(text: Tensor, column: Column) -> Tensor:
    """Takes the trailing zeros off a category of decimals."""
    if column.format != "decimal":
        return text
    return tf.strings.regex_replace(tf.strings.strip(text), TRAILING_ZEROS, r"\1\2")


def canonical(text: Tensor, config: DataConfig) -> Tensor:
    """What `cells.to_tokens` makes of strings `[B]`."""
    text = whole(text)
    spellings = {b"": b""} | aliases(config.missing_values)
    # Fingerprints compare ten times as fast as strings.
    found = tf.equal(fingerprints(text)[:, None], fingerprints(tf.constant(list(spellings))))
    meanings = tf.gather(list(spellings.values()), tf.argmax(found, axis=1))
    return tf.where(tf.reduce_any(found, axis=1), meanings, text)


def hashed(text: Tensor, column: Column, config: DataConfig) -> Tensor:
    """Replaces each token by the number of its hash bucket, if the column asks for that.

    The buckets then pass through the vocabulary like any token, so one that training never
    filled reads the trained row of unseen values.
    """
    if not column.hash_buckets:
        return text
    text = canonical(text, config)
    buckets = tf.strings.to_hash_bucket_fast(text, column.hash_buckets)
    return tf.where(tf.equal(text, ""), "", tf.strings.as_string(buckets))

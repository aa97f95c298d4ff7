"""Serialized `tf.Example`s to raw columns, whatever type each value was sent as.

TF Serving makes a JSON `32` an integer, `2.5` a float and `"32"` bytes, and `ParseExample` refuses
all but one type for a key. So the entries are taken apart here, and each distinct one read once.
"""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from google.protobuf import descriptor_pb2

from normdnn_keras.config import DataConfig
from normdnn_keras.pipelines.features import Feature, cells, histories, requested
from normdnn_keras.serving.export.refusals import refuse

_ROW_END = "normdnn: end of a row"
_LAST = tf.train.Example(features={"feature": {_ROW_END: {"bytes_list": {}}}})
_KINDS = {b"\x0a": tf.string, b"\x12": tf.float32, b"\x1a": tf.int64}
"""By the first byte of a `Feature` message."""

_FIELDS = [{"name": f"field{n}", "number": n, "type": 12, "label": 3} for n in (1, 2)]
_ANY_MESSAGE = descriptor_pb2.FileDescriptorSet(
    file=[{"name": "normdnn.proto", "message_type": [{"name": "Bytes", "field": _FIELDS}]}]
)
"""Two fields of repeated bytes, which is all that the messages around a `Feature` hold."""


def parse(serialized: tf.Tensor, config: DataConfig) -> dict[str, tf.Tensor]:
    """Each feature's raw column `[B]`. Keys bind as a file's columns do, and others are ignored."""
    features = [*requested(config), *histories(config)]
    rows = tf.size(serialized)
    # Joined messages merge, so the whole request is decoded as one, and nothing is padded.
    [parts] = _fields(tf.strings.join([serialized, _LAST.SerializeToString()]), 1)
    [entries] = _fields(parts, 1)
    distinct, entry = tf.unique(entries)
    keys, values = _fields(distinct, 2)
    ends = tf.cast(tf.gather(tf.equal(keys, _ROW_END), entry), tf.int32)
    is_whole = tf.equal(tf.reduce_sum(ends), rows) & tf.equal(tf.size(values), tf.size(distinct))
    with tf.control_dependencies([tf.raw_ops.Assert(condition=is_whole, data=["Not Examples."])]):
        column, exact = _bind(tf.identity(keys), features, config)
    is_single = tf.gather([not one.shape for one in features] + [False], column)
    text, numbers = _read(tf.where(is_single, values, ""), column, features)

    # An exact name wins, and then the later entry: an example's own over its context's.
    count = tf.size(entry)
    rank = tf.range(count) + count * tf.gather(exact, entry)
    cell = tf.gather(column, entry) * rows + tf.cumsum(ends, exclusive=True)
    # Of no rows, decoding still gives one empty entry.
    best = tf.math.unsorted_segment_max(
        rank, tf.where(rows > 0, cell, -1), (len(features) + 1) * rows
    )
    # The last entry ends a row, and so holds a missing value.
    chosen = tf.gather(entry, tf.where(best < 0, -1, best) % tf.maximum(count, 1))
    *places, _ = tf.unstack(tf.reshape(chosen, [len(features) + 1, rows]))
    return {
        one.name: _vectors(tf.gather(values, own), one)
        if one.shape
        else tf.gather(text if one.dtype == "string" else numbers, own)
        for one, own in zip(features, places, strict=True)
    }


def _fields(messages: tf.Tensor, count: int) -> list[tf.Tensor]:
    """The values of the first fields, over all the messages."""
    return tf.io.decode_proto(
        tf.strings.reduce_join(messages),
        "Bytes",
        [field["name"] for field in _FIELDS[:count]],
        [tf.string] * count,
        b"bytes://" + _ANY_MESSAGE.SerializeToString(),
    ).values


def _bind(
    keys: tf.Tensor, features: Sequence[Feature], config: DataConfig
) -> tuple[tf.Tensor, tf.Tensor]:
    """Each key's feature, or the number of features if it has none; and 1 for an exact name."""
    names = [one.name for one in features]
    others = [column.name for column in config.columns if column.name not in names] + [_ROW_END]
    distinct, key = tf.unique(keys)
    exact = _find(distinct, names + others)
    is_listed = exact < len(names + others)
    column = tf.cond(
        tf.reduce_all(is_listed),
        lambda: exact,
        lambda: tf.where(is_listed, exact, _find(_fold(distinct), _fold(names))),
    )
    column = tf.minimum(column, len(names))
    return tf.gather(column, key), tf.gather(tf.cast(exact < len(names), tf.int32), key)


def _fold(names: tf.Tensor) -> tf.Tensor:
    return tf.strings.regex_replace(tf.strings.lower(names, "utf-8"), r"[\s_-]+", "")


def _find(keys: tf.Tensor, names: tf.Tensor) -> tf.Tensor:
    """The first place of each key among the names. That of any other key is past them."""
    _, codes = tf.unique(tf.concat([names, keys], 0))
    first = tf.math.unsorted_segment_min(tf.range(tf.size(codes)), codes, tf.size(codes))
    return tf.gather(first, codes[tf.size(names) :])


def _read(
    values: tf.Tensor, column: tf.Tensor, features: Sequence[Feature]
) -> tuple[tf.Tensor, tf.Tensor]:
    """Each `Feature` message as its column's text, or as its number."""
    names, size = [one.name for one in features], tf.size(values)
    specs = {key.decode(): tf.io.VarLenFeature(dtype) for key, dtype in _KINDS.items()}
    parsed = tf.io.parse_example(_as_examples(values), specs)
    strings, floats, integers = (parsed[key].values for key in specs)
    places = tf.cast(tf.concat([parsed[key].indices for key in specs], 0), tf.int32)
    entry, is_further = places[:, 0], places[:, 1] > 0
    owner = tf.gather(column, entry)
    is_number = tf.gather([one.dtype != "string" for one in features], owner)
    lengths = [tf.size(x) for x in (strings, floats, integers)]
    owners, wanted = tf.split(owner, lengths), tf.split(is_number, lengths)

    # The usual request takes none of these branches.
    written = tf.cond(
        tf.reduce_any(wanted[0]),
        lambda: _to_numbers(tf.where(wanted[0], strings, ""), owners[0], features),
        lambda: tf.fill(lengths[:1], np.nan),
    )
    spelled = tf.cond(
        tf.reduce_all(wanted[1]),
        lambda: tf.fill(lengths[1:2], ""),
        lambda: _spell(tf.where(wanted[1], np.nan, floats), owners[1], names),
    )
    numbers = tf.concat([written, floats, tf.cast(integers, tf.float32)], 0)
    items = tf.concat([strings, spelled, tf.as_string(integers)], 0)

    def separated() -> tf.Tensor:
        separators = ["", *(cells.separator(one.column) for one in features)]
        several = refuse(is_further & is_number, names, owner, "takes one number, not several.")
        with tf.control_dependencies([several]):
            before = tf.gather(separators, tf.where(is_further, owner + 1, 0))
        return tf.strings.join([before, items])

    joinable = tf.cond(tf.reduce_any(is_further), separated, lambda: items)
    return (
        tf.strings.unsorted_segment_join(joinable, entry, size),
        tf.tensor_scatter_nd_update(tf.fill([size], np.nan), entry[:, None], numbers),
    )


def _vectors(values: tf.Tensor, feature: Feature) -> tf.Tensor:
    """Each `Feature` message as a row of floats."""
    specs = {key.decode(): tf.io.VarLenFeature(dtype) for key, dtype in _KINDS.items()}
    text, *lists = map(tf.io.parse_example(_as_examples(values), specs).get, specs)
    places = tf.concat([own.indices for own in lists], 0)
    numbers = tf.concat([tf.cast(own.values, tf.float32) for own in lists], 0)
    [width], rows = feature.shape, tf.size(values)
    counts = tf.math.unsorted_segment_sum(tf.ones_like(places[:, 0]), places[:, 0], rows)
    faulty = tf.concat(
        [(counts > 0) & tf.not_equal(counts, width), tf.not_equal(text.values, "")], 0
    )
    with tf.control_dependencies([refuse(faulty, [feature.name], 0, f"takes {width} numbers.")]):
        found = tf.tensor_scatter_nd_update(tf.fill([rows, width], np.nan), places, numbers)
    return tf.ensure_shape(found, [None, width])


def _as_examples(values: tf.Tensor) -> tf.Tensor:
    """Each `Feature` as an Example of its own, under its first byte, which tells its type."""
    values = tf.where(tf.equal(values, ""), b"\x0a\x00", values)
    lengths, length = tf.unique(tf.strings.length(values))
    # Every length is a varint of five bytes, so each message is longer by a known amount.
    shifted = tf.bitwise.right_shift((lengths[:, None] + [15, 9, 0])[..., None], [0, 7, 14, 21, 28])
    digits = shifted % 128 + [128, 128, 128, 128, 0]
    varints = tf.strings.reduce_join(tf.gather([bytes([n]) for n in range(256)], digits), axis=2)
    example, entry, feature = tf.unstack(varints, axis=1)
    before = tf.strings.join([b"\x0a", example, b"\x0a", entry, b"\x0a\x01"])
    after = tf.strings.join([b"\x12", feature])
    kind = tf.strings.substr(values, 0, 1)
    return tf.strings.join([tf.gather(before, length), kind, tf.gather(after, length), values])


def _to_numbers(text: tf.Tensor, owner: tf.Tensor, features: Sequence[Feature]) -> tf.Tensor:
    """As `cells.to_numbers`."""
    aliases, bare = cells.aliases(features[0].data.missing_values), tf.strings.strip(text)
    alias = tf.minimum(_find(bare, list(aliases)), len(aliases))
    bare = tf.where(alias < len(aliases), tf.gather([*aliases.values(), b""], alias), bare)
    is_number = tf.strings.regex_full_match(bare, cells.NUMBER)
    unreadable = ~is_number & ~tf.strings.regex_full_match(bare, cells.PLACEHOLDER)
    names = [one.name for one in features]
    with tf.control_dependencies(
        [refuse(unreadable, names, owner, "holds text that is no number.")]
    ):
        numbers = tf.strings.to_number(tf.where(is_number, bare, "nan"), tf.float64)
    return tf.cast(numbers, tf.float32)


def _spell(floats: tf.Tensor, owner: tf.Tensor, names: Sequence[str]) -> tf.Tensor:
    """As `cells.spell`: in the fewest digits that give the same float back."""
    is_finite = tf.math.is_finite(floats)
    fault = "holds a float that has lost digits. Send an integer or a string."
    with tf.control_dependencies(
        [refuse(is_finite & (tf.abs(floats) > 2.0**24), names, owner, fault)]
    ):
        floats = tf.where(is_finite, floats, 0.0)
    text = tf.as_string(floats, 9, shortest=True)
    for digits in (8, 7, 6):
        shorter = tf.as_string(floats, digits, shortest=True)
        text = tf.where(tf.equal(tf.strings.to_number(shorter), floats), shorter, text)
    whole = tf.as_string(tf.cast(floats, tf.int64))
    return tf.where(is_finite, tf.where(tf.equal(tf.floor(floats), floats), whole, text), "")

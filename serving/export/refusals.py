"""The values that a file's reader calls malformed, as errors of a request that name the column.

A check that costs more than a glance is in a branch, which ordinary requests do not take.
"""

from collections.abc import Sequence

import tensorflow as tf

from normdnn_keras.pipelines.features import Feature, cells, timestamps
from normdnn_keras.pipelines.features.lists import Multi, Sparse
from normdnn_keras.pipelines.features.timestamp import hours_since_1970
from normdnn_keras.pipelines.vocabulary import MISSING_ID


def refuse(
    faulty: tf.Tensor, names: Sequence[str], column: tf.Tensor | int, fault: str
) -> tf.Operation:
    """Fails the request if any value is faulty. `column` is each one's place among the names."""
    culprit = tf.reduce_max(tf.where(faulty, column, -1))
    name = tf.gather([f"column {name}" for name in names], tf.maximum(culprit, 0))
    return tf.raw_ops.Assert(condition=culprit < 0, data=[name, fault])


def within_limit(lists: tf.Tensor, feature: Multi | Sparse) -> tf.Tensor:
    """The same lists, once it is known that none is too long to be split."""

    def checked() -> tf.Tensor:
        separator = feature.column.separator if isinstance(feature, Multi) else ""
        split = tf.raw_ops.StringSplitV2(input=lists, sep=separator, maxsplit=feature.limit)
        fault = f"has a list of more than {feature.limit:,} entries."
        return _unless(split.shape[1] > feature.limit, feature, fault, lists)

    return tf.cond(tf.reduce_max(tf.strings.length(lists)) >= feature.limit, checked, lambda: lists)


def with_times_read(ids: tf.Tensor, slot: int, times: tf.Tensor, feature: Feature) -> tf.Tensor:
    """The same ids, once it is known that none at `slot` is missing for an unreadable time."""

    def checked() -> tf.Tensor:
        text, markers = tf.strings.strip(times), cells.markers(feature.data.missing_values)
        _, is_read = hours_since_1970(text, feature.column)
        is_read |= tf.reduce_any(tf.equal(text[:, None], [b"", *markers]), 1)
        is_read |= tf.strings.regex_full_match(text, cells.PLACEHOLDER)
        own = feature.column.format not in (None, timestamps.ISO)
        fault = (
            "holds a value that is no time in ISO 8601" + f" or as {feature.column.format}" * own
        )
        return _unless(~tf.reduce_all(is_read), feature, f"{fault}.", ids)

    return tf.cond(tf.reduce_any(tf.equal(ids[:, slot], MISSING_ID)), checked, lambda: ids)


def _unless(is_faulty: tf.Tensor, feature: Feature, fault: str, result: tf.Tensor) -> tf.Tensor:
    with tf.control_dependencies([refuse(is_faulty, [feature.name], 0, fault)]):
        return tf.identity(result)

"""Times, as their hour of day and their weekday."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from normdnn_keras.config import Column
from normdnn_keras.pipelines.features import cells, timestamps, tokens
from normdnn_keras.pipelines.features.base import Converted
from normdnn_keras.pipelines.features.category import Computed
from normdnn_keras.pipelines.features.lazy import tf
from normdnn_keras.pipelines.features.tokens import Tensor

_PARTS = ("year", "month", "day", "hour", "minute", "half", "sign", "zone_hour", "zone_minute")


class Timestamp(Computed):
    """Its cells are text that the graph can parse."""

    example = "2026-01-31 18:00:00"

    @property
    def token_fields(self) -> tuple[str, ...]:
        parts = ("hour",) if self.column.format in timestamps.CLOCKS else ("hour", "weekday")
        return tuple(f"{self.name}[{part}]" for part in parts)

    def convert(self, array: pa.Array) -> Converted:
        column = cells.to_tokens(array, self.column, self.data)
        text = column.dictionary
        if not (marked := self._unreadable(text)).any():
            return column, np.empty(0, np.intp)
        others = text.filter(marked)
        others = pc.if_else(cells.matches(others, cells.PLACEHOLDER), cells.EMPTY, others)
        others = timestamps.respell(others, self.column.format) or others
        text = pc.replace_with_mask(text, marked, others)
        marked[marked] = self._unreadable(others)
        return pa.DictionaryArray.from_arrays(column.indices, text), cells.rows_with(column, marked)

    def _unreadable(self, text: pa.Array) -> np.ndarray:
        return np.isnan(timestamps.to_seconds(text, self.column.format)) & cells.is_present(text)

    def explain(self, value: str) -> str:
        own = self.column.format not in (None, timestamps.ISO)
        known = "ISO 8601" + f" or the column's format {self.column.format}" * own
        return f"{value} is no time, or an ambiguous one. Write it in {known}. {cells.IF_MISSING}"

    def ambiguous_markers(self) -> list[bytes]:
        markers = pa.array(cells.markers(self.data.missing_values), pa.binary())
        return markers.filter(~self._unreadable(markers)).to_pylist()

    def keys(self, text: Tensor) -> Tensor:
        parts = tf.stack(hour_and_weekday(text, self.column)[: len(self.token_fields)], axis=1)
        prints = tokens.fingerprints(tf.constant(["", *map(str, range(24))]))
        return tokens.salted(tf.gather(prints, parts + 1), self.token_fields)


def hour_and_weekday(text: Tensor, column: Column) -> tuple[Tensor, Tensor]:
    """The hour (0 to 23) and weekday (0 is Monday) of strings `[B]`, or -1 for no time."""
    hours, known = hours_since_1970(text, column)
    # 1970 began on a Thursday.
    return tf.where(known, hours % 24, -1), tf.where(known, (hours // 24 + 3) % 7, -1)


def hours_since_1970(text: Tensor, column: Column) -> tuple[Tensor, Tensor]:
    """The whole hours of strings `[B]` as int32, and whether each is a time.

    The text is ISO 8601 or in `column.format`. A time with an offset is moved to UTC, and one
    without is taken as written.
    """
    spelling, (text, rows) = column.format or timestamps.ISO, tf.unique(text)
    record = _record(text, timestamps.ISO, _PARTS)
    if spelling not in (timestamps.ISO, timestamps.EPOCH):
        own = _record(text, spelling, _PARTS)
        is_iso = tf.equal(own, "," * (len(_PARTS) - 1))
        if spelling in timestamps.CLOCKS:
            own = tf.strings.regex_replace(own, "^,,,", "1970,1,1,")
        record = tf.where(is_iso, record, own)
    else:
        is_iso = None
    hours, known = _civil_hours(record, spelling, is_iso)
    if spelling == timestamps.EPOCH:
        digits = _record(text, spelling, ("epoch", "nothing"))
        seconds, _ = tf.io.decode_csv(digits, [tf.constant([-1], tf.int64), [""]])
        hours = tf.where(known, hours, tf.cast(seconds // 3600, tf.int32))
        known |= seconds >= 0
    return tf.gather(hours, rows), tf.gather(known, rows)


def _record(text: Tensor, spelling: str, parts: tuple[str, ...]) -> Tensor:
    """The parts of each time as a CSV record, which is all commas for any other bytes."""
    # A replacement can name only nine groups.
    pattern = timestamps.pattern(spelling).replace("(?P<second>", "(?:")
    groups = re.compile(pattern).groupindex
    rewrite = ",".join(f"\\{groups[part]}" if part in groups else "" for part in parts)
    whole = rf"(?i)^(?:[[:space:]]*(?:{pattern})[[:space:]]*|\C*)$"
    return tf.strings.regex_replace(text, whole, rewrite, replace_global=False)


def _civil_hours(record: Tensor, spelling: str, is_iso: Tensor | None) -> tuple[Tensor, Tensor]:
    """The hours since 1970 of each record, and whether it is a real date."""
    named = "%b" in spelling.lower()
    defaults = [[0], [""] if named else [0], [0], [0], [0], [""], [""], [0], [0]]
    year, month, day, hour, minute, half, sign, zone_hour, zone_minute = tf.io.decode_csv(
        tf.strings.lower(record), defaults
    )
    if named:
        matches = tf.equal(month[:, None], list(timestamps.MONTHS))
        month = tf.reduce_max(tf.where(matches, list(timestamps.MONTHS.values()), 0), axis=1)
    if "%y" in spelling:
        year = tf.where(is_iso, year, timestamps.full_year(year))
    first, following = tf.unstack(timestamps.first_day(year, tf.stack([month, month + 1])))
    days = first + day - 1
    hour = tf.where(tf.equal(half, ""), hour, hour % 12 + tf.where(tf.equal(half, "p"), 12, 0))
    zone = zone_hour * 60 + zone_minute
    minute += tf.where(tf.equal(sign, "-"), zone, -zone)
    return days * 24 + hour + minute // 60, (day > 0) & (days < following)

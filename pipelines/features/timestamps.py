"""How times are spelled, and their seconds since 1970.

The patterns and the calendar here serve both the readers and the graph, so the two agree. A time
with an offset is moved to UTC, and one without is taken as written.
"""

import re
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

ISO = "%Y-%m-%d"
EPOCH = "epoch"
CLOCKS = ("%H:%M", "%H%M%S", "%H%M")
"""Times of day without a date. They are read as times of 1 January 1970."""

WRITTEN = (
    *(ISO, "%Y/%m/%d", "%Y.%m.%d", "%Y%m%dT%H%M%S", "%d.%m.%Y", "%b %d, %Y", "%b %d %Y"),
    *(f"%d{mark}%b{mark}{year}" for mark in "- /" for year in ("%Y", "%y")),
    *("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d/%m/%y", "%m/%d/%y", "%y/%m/%d"),
)
"""The formats with separators that are recognized without being stated."""

COMPACT = (
    *(f"%Y%m%d{mark}%H%M{seconds}" for mark in "_- " for seconds in ("%S", "")),
    *("%Y-%m-%d_%H-%M-%S", "%Y-%m-%d_%H:%M:%S", "%Y-%m-%d-%H", "%Y%m%d"),
)
"""Those of file names and log lines, which are recognized in a column but never respelled."""

DIGITS = (
    *("%Y%m%d", "%y%m%d%H", "%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S", "%y%m%d%H%M%S"),
    *(EPOCH, "%y%m%d%H%M"),
)
"""The formats of bare digits that are recognized."""

_MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
MONTHS = {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES, start=1)
    for spelling in (name, str(number), f"{number:02}")
}

# `{0}` is `0?` where separators make the leading zero optional, and `0` where there are none.
_MONTH_NAME = rf"(?P<month>{'|'.join(_MONTH_NAMES)})[a-z]*\.?"
_DIRECTIVES = {
    "%Y": r"(?P<year>\d\d\d\d)",
    "%y": r"(?P<year>\d\d)",
    "%m": r"(?P<month>1[0-2]|{0}[1-9])",
    "%b": _MONTH_NAME,
    "%B": _MONTH_NAME,
    "%d": r"(?P<day>3[01]|[12]\d|{0}[1-9])",
    "%H": r"(?P<hour>2[0-3]|1\d|{0}\d)",
    "%M": r"(?P<minute>[0-5]\d)",
    "%S": r"(?P<second>[0-5]\d|60)",
}
_CLOCK = (
    r"(?:[T ,:]+(?P<hour>2[0-3]|[01]?\d)(?::(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d|60))?)?)?"
)
_ZONE = (
    r"(?:[.,]\d+)? ?(?:(?P<half>[ap])m)? ?(?:Z|UTC|GMT)?"
    r"(?:(?P<sign>[+-])(?P<zone_hour>[01]\d):?(?P<zone_minute>[0-5]\d)?)?"
)
# From 1973 to 2286 the number of digits tells seconds from milli-, micro- and nanoseconds.
_EPOCH = r"(?P<epoch>\d{9,10}|0)(?P<fraction>(?:\d\d\d){0,3})(?:\.(?P<decimals>\d*))?"
_TIMES_OF_DAY = {
    "%H:%M": rf"(?P<hour>2[0-3]|[01]?\d):{_DIRECTIVES['%M']}(?::{_DIRECTIVES['%S']})?{_ZONE}",
    "%H%M%S": rf"(?P<hour>2[0-3]|[01]?\d){_DIRECTIVES['%M']}{_DIRECTIVES['%S']}",
    # As an integer, it has lost its leading zeros.
    "%H%M": r"(?P<hour>|[01]?\d|2[0-3])(?P<minute>[0-5]\d|\b\d)",
}


@cache
def pattern(spelling: str) -> str:
    """A regular expression for `Column.format`, with a named group for each part of the time."""
    if spelling == EPOCH:
        return _EPOCH
    if spelling in CLOCKS:
        return _TIMES_OF_DAY[spelling]
    zero = "0" if re.search("%.%", spelling) else "0?"
    parts = [
        _DIRECTIVES[part].format(zero) if part in _DIRECTIVES else re.escape(part)
        for part in re.split("(%.)", spelling)
    ]
    if "%H" not in spelling:
        return "".join(parts) + _CLOCK + _ZONE
    fraction = r"(?:\d\d\d){0,3}" * spelling.startswith("%Y%m%d%H%M%S")
    return "".join(parts) + fraction + (_ZONE if "%M" in spelling else "")


def full_year(year: Any) -> Any:
    """Reads 69 to 99 as 1969 to 1999 and 0 to 68 as 2000 to 2068. Arrays or tensors."""
    return (year + 31) % 100 + 1969


def first_day(year: Any, month: Any) -> Any:
    """The days from 1970 to the first of a month, which may be the 13th. Arrays or tensors."""
    # Counting years from March puts the leap day last.
    months = year * 12 + (month - 3)
    years = months // 12
    leap_days = years // 4 - years // 100 + years // 400
    return years * 365 + leap_days + (months % 12 * 153 + 2) // 5 - 719_468


def to_seconds(text: pa.Array, spelling: str | None) -> np.ndarray:
    """The seconds since 1970 of trimmed text in ISO 8601 or `spelling`, and NaN for other text."""
    seconds = parse(text, spelling or ISO)
    if spelling not in (None, ISO) and np.isnan(seconds).any():
        return np.where(np.isnan(seconds), parse(text, ISO), seconds)
    return seconds


def respell(text: pa.Array, spelling: str | None) -> pa.Array | None:
    """ISO 8601 for times in another format than `spelling`, if that leaves no doubt.

    A format that differs from `spelling` only in its order never counts: the times that fit both
    would have been misread.
    """

    def shape(each: str) -> str:
        return re.sub("%[dmy]", "%", each)

    others = [each for each in WRITTEN if shape(each) != shape(spelling or ISO)]
    readings = [parse(text, each) for each in others]
    most = max(np.isfinite(seconds).sum() for seconds in readings)
    seconds, *rivals = (each for each in readings if np.isfinite(each).sum() == most)
    if not most or not all(np.array_equal(seconds, each, equal_nan=True) for each in rivals):
        return None
    times = pa.array(np.nan_to_num(seconds).astype("datetime64[s]"), mask=np.isnan(seconds))
    return pc.coalesce(times.cast(pa.string()).cast(pa.binary()), text)


def parse(text: pa.Array, spelling: str) -> np.ndarray:
    """As `to_seconds`, for the one spelling alone."""
    found = pc.extract_regex(text.cast(pa.binary()), f"(?i)^(?:{pattern(spelling)})$")
    matched = found.is_valid().to_numpy(zero_copy_only=False)
    seconds = np.full(len(text), np.nan)
    if matched.any():
        names = [field.name for field in found.type]
        parts = dict(zip(names, found.drop_null().flatten(), strict=True))
        parts = {name: part.view(pa.string()) for name, part in parts.items()}
        seconds[matched] = _epoch(parts) if spelling == EPOCH else _civil(parts, "%y" in spelling)
    return seconds


def _epoch(parts: dict[str, pa.Array]) -> np.ndarray:
    text = pc.binary_join_element_wise(
        parts["epoch"], ".", parts["fraction"], parts["decimals"], "0", ""
    )
    return np.asarray(text.cast(pa.float64()))


def _civil(parts: dict[str, pa.Array], short_year: bool) -> np.ndarray:
    if "year" not in parts:
        date = {"year": "1970", "month": "1", "day": "1"}
        parts |= {name: pa.repeat(text, len(parts["hour"])) for name, text in date.items()}

    def number(name: str) -> Any:
        if name not in parts:
            return 0
        return np.asarray(pc.ascii_lpad(parts[name], 1, "0").cast(pa.int64()))

    def says(name: str, text: str) -> Any:
        return name in parts and np.asarray(pc.equal(pc.ascii_lower(parts[name]), text))

    year = full_year(number("year")) if short_year else number("year")
    spelled = pc.index_in(pc.ascii_lower(parts["month"]), pa.array(list(MONTHS)))
    month = np.array(list(MONTHS.values()))[np.asarray(spelled)]
    day = first_day(year, month) + number("day") - 1
    hour = number("hour")
    hour = np.where(says("half", "p"), hour % 12 + 12, np.where(says("half", "a"), hour % 12, hour))
    zone = (number("zone_hour") * 60 + number("zone_minute")) * np.where(says("sign", "-"), -1, 1)
    minutes = (day * 24 + hour) * 60 + number("minute") - zone
    seconds = minutes * 60 + np.minimum(number("second"), 59)
    return np.where(day < first_day(year, month + 1), seconds, np.nan)

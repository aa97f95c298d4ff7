"""Finds out whether a column holds times, and how they are spelled."""

import numpy as np

from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines.detection.integers import ID_WORDS, THING_WORDS
from normdnn_keras.pipelines.detection.sample import Values
from normdnn_keras.pipelines.features import cells, timestamps

_DATE_WORDS = "date datetime timestamp ts dt when at created updated"
_CLOCK_WORDS = "time clock hour hourmin hhmm hhmmss"
_TIME_WORDS = f"{_DATE_WORDS} time hour day epoch unix"

# These look like versions and part numbers too.
_WRITTEN_IF_NAMED = ("%d.%m.%y", "%d-%m-%y", "%m-%d-%y", "%y-%m-%d")

_YEAR = 365.25 * 86400


def find_format(values: Values, stated: bool = False) -> str | None:
    """The format of a column of times, or None for any other column.

    Args:
        stated: Whether the configuration says that the column holds times.

    Raises:
        NormDNNError: If the values are times whose spelling is unknown or ambiguous.
    """
    named = stated or (values.is_named(_TIME_WORDS) and not values.is_named("id by"))
    head = values.tokens[:200]
    if not len(head):
        return None
    if cells.matches(head, r"^\d{8,19}(?:\.\d+)?$").mean() > 0.5:
        return _find_digits(values, named)
    if spelling := _find_clock(values, stated):
        return spelling
    if cells.matches(head, r"^[2-6]\d{4}(?:\.\d+)?$").all() and values.is_named(_DATE_WORDS):
        raise NormDNNError(
            f"Column {values.name!r} seems to hold a spreadsheet's day numbers, such as "
            f"{values.examples()}. Save them as dates. {_otherwise(values, 'number')}"
        )
    if cells.matches(head, r"\d[-/. ]\w+[-/. ]+\d|\d,? \d{4}|\dT\d|^\d{8}[ _-]\d").mean() < 0.3:
        return None
    shares = {}
    for spelling in timestamps.COMPACT + timestamps.WRITTEN + (_WRITTEN_IF_NAMED if named else ()):
        if np.isfinite(timestamps.parse(head, spelling)).any():
            shares[spelling] = values.share(_reads(values, spelling))
    best = max(shares.values(), default=0)
    if best < 0.5:
        if values.matching(r"(?:19|20)\d\d\b.*\b\d\d?:\d\d|\d:\d\d.*\b(?:19|20)\d\d\b") > 0.9 and (
            named or cells.matches(head, r"^.{0,40}$").all()
        ):
            raise unknown_format(values)
        return None
    first, *others = (spelling for spelling, share in shares.items() if share == best)
    # Even where both read the sample alike, as with 01/01/2024, later rows would differ.
    if others and first not in timestamps.COMPACT:
        raise NormDNNError(
            f"Column {values.name!r}: {values.examples()} may be {first} or {others[0]}. "
            f"Say which: {_setting(values, first)}."
        )
    return first


def unknown_format(values: Values) -> NormDNNError:
    """The error for times that no known format reads."""
    return NormDNNError(
        f"Column {values.name!r}: the time {values.examples()} is in no known format. Write it in "
        f"ISO 8601, or state the format, as in {_setting(values, '%d/%m/%Y')}. "
        + _otherwise(values, "category")
    )


def _find_clock(values: Values, stated: bool) -> str | None:
    """Minutes and seconds look like a clock but run past 23, and quantities past 59."""
    head = values.tokens[:200]
    if values.is_named("duration length elapsed score ratio") and not stated:
        return None
    if cells.matches(head, r"^\d\d?:\d\d").mean() > 0.5:
        return "%H:%M" if values.share(_reads(values, "%H:%M")) >= 0.95 else None
    if not (stated or values.is_named(_CLOCK_WORDS)) or len(head) < 20:
        return None
    for spelling, noon in (("%H%M", 1200), ("%H%M%S", 120_000)):
        if (
            np.isfinite(timestamps.parse(values.tokens, spelling)).all()
            and np.nanmax(values.numbers) > noon
        ):
            return spelling
    return None


def _find_digits(values: Values, named: bool) -> str | None:
    """Digits are a time if the name says so, or if they are many and all close to the present."""
    if not named and (values.is_named(f"{ID_WORDS} {THING_WORDS}") or len(values.tokens) < 20):
        return None
    for spelling in sorted(
        timestamps.DIGITS, key=lambda each: values.is_named("hour") and "%H" not in each
    ):
        if not np.isfinite(timestamps.parse(values.tokens[:200], spelling)).any():
            continue
        seconds = timestamps.parse(values.tokens, spelling)
        earliest = (0 if named else 30) if "%Y" not in spelling else -70
        plausible = (seconds >= earliest * _YEAR) & (seconds < 70 * _YEAR)
        if named and values.share(plausible) >= 0.95:
            return spelling
        # Few numbers fit a calendar by chance, but a third of those with ten digits fit an epoch.
        is_like_times = spelling != timestamps.EPOCH or _flow(values, seconds)
        if plausible.all() and 3 * 3600 < np.ptp(seconds) < 5 * _YEAR and is_like_times:
            return spelling
    return None


def _flow(values: Values, seconds: np.ndarray) -> bool:
    """Whether a value stays within neighbouring rows, or on whole minutes. Ids come back."""
    codes = values.codes[values.codes >= 0]
    runs = np.count_nonzero(np.diff(codes)) + 1
    return bool(len(values.tokens) > runs / 2 or (seconds % 60 == 0).all())


def _reads(values: Values, spelling: str) -> np.ndarray:
    return np.isfinite(timestamps.to_seconds(values.tokens, spelling))


def _setting(values: Values, spelling: str) -> str:
    return f"data.columns: [{{name: {values.name!r}, role: timestamp, format: '{spelling}'}}]"


def _otherwise(values: Values, role: str) -> str:
    return f"If they are no times, set data.columns: [{{name: {values.name!r}, role: {role}}}]."

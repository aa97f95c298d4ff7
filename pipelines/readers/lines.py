"""Where the records of a text end, found without a loop over its rows.

A line ends in LF, CRLF or CR. A quote at the start of a cell opens it, a doubled quote stands for
one, and any other quote is text. An opening quote that runs over the end of its line has to be
closed at the end of a cell within `MAX_LINE_BYTES`. Otherwise it is *stray*, and spoils its own
line alone instead of swallowing the rows that follow. So does a quote that closes within a cell.
"""

from functools import cached_property

import numpy as np

MAX_LINE_BYTES = 1 << 20

_MAX_PADDING = 1024
_LF, _CR, _QUOTE, _SPACE = b'\n\r" '


def last_line_end(data: bytes) -> int:
    """The offset after the last line that more data could not continue."""
    return max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1


def first_long_line(data: bytes) -> int | None:
    """The offset of the first line past the limit."""
    start = 0
    while start + MAX_LINE_BYTES < len(data):
        stop = start + MAX_LINE_BYTES + 1
        end = data.rfind(b"\n", start, stop)
        end = data.rfind(b"\r", start, stop) if end < 0 else end
        if end < 0:
            return start
        start = end + 1
    return None


def _open_after(can_open: np.ndarray) -> np.ndarray:
    """Whether a quote is open after each turn. In most files the turns simply alternate."""
    if can_open[::2].all():
        return np.tile([True, False], len(can_open) // 2 + 1)[: len(can_open)]
    count = np.cumsum(can_open)
    return (count - np.maximum.accumulate(np.where(can_open, 0, count))) % 2 == 1


class Text:
    """Whole lines that begin with a record.

    Args:
        delimiter: What separates cells that may be quoted, or None if quotes mean nothing.
        final: Whether no more text follows, which might close a quote.
    """

    def __init__(self, data: bytes, delimiter: str | None = None, final: bool = True) -> None:
        self.data = data
        self.bytes = np.frombuffer(data, np.uint8)
        self.quoted = delimiter is not None and b'"' in data
        self._borders = [_LF, _CR, ord(delimiter or "\n")]
        nothing = np.empty(0, np.intp)
        self._turns = self.strays = self.settled = self._padded = self._padding = nothing
        self._open = np.zeros(1, bool)
        if self.quoted:
            self._scan_quotes(final)

    @cached_property
    def line_ends(self) -> np.ndarray:
        """The offset of each line's last byte."""
        ends = self.bytes == _LF
        if b"\r" in self.data:
            returns = np.flatnonzero(self.bytes == _CR)
            ends[returns[self.bytes.take(returns + 1, mode="clip") != _LF]] = True
        ends[-1:] = True
        return np.flatnonzero(ends)

    @cached_property
    def record_ends(self) -> np.ndarray:
        """The offset after each record, with its line end. Empty lines are records here."""
        return self.line_ends[~self.is_inside(self.line_ends)] + 1

    @cached_property
    def record_starts(self) -> np.ndarray:
        return np.concatenate([[0], self.record_ends])[:-1].astype(np.intp)

    @cached_property
    def filled(self) -> np.ndarray:
        """The records that are not empty lines."""
        first = self.bytes[self.record_starts]
        return np.flatnonzero((first != _LF) & (first != _CR))

    def is_inside(self, offsets: np.ndarray) -> np.ndarray:
        """Whether each offset follows a quote that is still open."""
        return self._open[np.searchsorted(self._turns, offsets)]

    def record(self, index: int) -> bytes:
        """One record, without its line end."""
        return self.data[self.record_starts[index] : self.record_ends[index]].rstrip(b"\r\n")

    def locate(self, index: int) -> tuple[int, str]:
        """The line on which a record starts, from 1, and its text."""
        line = int(np.searchsorted(self.line_ends, self.record_starts[index])) + 1
        return line, self.record(index).decode(errors="backslashreplace")

    def widths(self, delimiter: str) -> np.ndarray:
        """The number of cells in each record."""
        offsets = np.flatnonzero(self.bytes == ord(delimiter))
        if self.quoted:
            offsets = offsets[~self.is_inside(offsets)]
        return np.diff(np.searchsorted(offsets, self.record_ends), prepend=0) + 1

    def for_parser(self, without: np.ndarray | None = None) -> bytes | np.ndarray:
        """The text less some records, with opening quotes moved before any padding."""
        data = self.bytes
        if len(self._padded):
            data = data.copy()
            data[self._padded], data[self._padding] = _SPACE, _QUOTE
        if without is None or not len(without):
            return data
        starts = [0, *self.record_ends[without]]
        stops = [*self.record_starts[without], len(data)]
        return b"".join(data[start:stop].data for start, stop in zip(starts, stops, strict=True))

    def _scan_quotes(self, final: bool) -> None:
        quotes = np.flatnonzero(self.bytes == _QUOTE)
        first = np.flatnonzero(np.diff(quotes, prepend=-2) > 1)
        runs, lengths = quotes[first], np.diff(first, append=len(quotes))
        lasts = runs + lengths - 1
        before, begins_cell = self._border(runs, -1)

        # An even run of quotes changes nothing. An odd one that can open a cell turns the state
        # over, and after any other the state is outside: it either closed a cell or was text.
        odd = (lengths & 1).astype(bool)
        turns, can_open = runs[odd], begins_cell[odd]
        if len(turns):
            last_of_line = np.unique(np.searchsorted(turns, self.line_ends, side="right")) - 1
            spans = last_of_line[(last_of_line >= 0) & (last_of_line < len(turns) - 1)]
            spans = spans[can_open[spans]]
            _, ends_cell = self._border(lasts[odd][spans + 1], 1)
            can_open[spans] = ends_cell & (turns[spans + 1] - turns[spans] <= MAX_LINE_BYTES)
            can_open[-1] &= not final and len(self.data) - turns[-1] <= MAX_LINE_BYTES
        is_open = _open_after(can_open)
        self._turns, self._open = turns, np.concatenate([[False], is_open])
        # A run closes a cell if it ends an open one, or is all of an empty one.
        following = self.bytes.take(lasts + 1, mode="clip")
        closes = begins_cell & ~odd
        closes[closes] = ~self.is_inside(runs[closes])
        closes[odd] = self._open[:-1]
        closing = np.flatnonzero(closes & (following != self._borders[2]))
        _, ends_cell = self._border(lasts[closing], 1)
        unclosed = turns[begins_cell[odd] & ~can_open & ~self._open[:-1]]
        self.strays = np.append(unclosed, runs[closing[~ends_cell]])
        # After each of these the state is known even if the text began inside a cell.
        self.settled = turns[~can_open]

        padded = np.flatnonzero(begins_cell & (before + 1 < runs))
        padded = padded[~self.is_inside(runs[padded])]
        self._padded, self._padding = runs[padded], before[padded] + 1

    def _border(self, offsets: np.ndarray, step: int) -> tuple[np.ndarray, np.ndarray]:
        """The nearest byte in one direction that is no padding, and whether it borders a cell."""
        offsets = offsets + step
        moving = np.flatnonzero(self.bytes.take(offsets, mode="clip") == _SPACE)
        for _ in range(0 if _SPACE in self._borders else _MAX_PADDING):
            if not len(moving):
                break
            moving = moving[(offsets[moving] >= 0) & (offsets[moving] < len(self.data))]
            offsets[moving] += step
            moving = moving[self.bytes.take(offsets[moving], mode="clip") == _SPACE]
        found = self.bytes.take(offsets, mode="clip")
        outside = (offsets < 0) | (offsets >= len(self.data))
        return offsets, outside | np.logical_or.reduce([found == byte for byte in self._borders])

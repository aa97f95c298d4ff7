"""What the formats with a record to a line share: cutting a file, and reading a piece in chunks."""

import re
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

from normdnn_keras.pipelines.readers import lines
from normdnn_keras.pipelines.readers.base import (
    BLOCK_BYTES,
    BLOCK_ROWS,
    Layout,
    Piece,
    Rows,
    UnreadableError,
    Wanted,
)
from normdnn_keras.pipelines.readers.lines import Text
from normdnn_keras.pipelines.readers.sources import File


def check_length(data: bytes) -> None:
    if (offset := lines.first_long_line(data)) is not None:
        reason = f"the line is longer than the limit of {lines.MAX_LINE_BYTES:,} bytes."
        raise UnreadableError(len(data[: offset + 1].splitlines()), reason)


def check_encoding(data: bytes) -> None:
    """Bytes that stayed undecoded would become tokens that no request matches."""
    try:
        data.decode()
    except UnicodeDecodeError as error:
        raise UnreadableError(
            len(data[: error.start + 1].splitlines()),
            f"the byte {data[error.start]:#x} is not UTF-8. Save the file as UTF-8, or name its "
            "encoding, as in --set data.encoding=cp1252.",
        ) from None


@dataclass(frozen=True)
class TextFile:
    """A text file, as its first lines show it.

    Attributes:
        start: The offset of the first row in the decompressed UTF-8.
        skipped_lines: The lines before that.
        line_bytes: The mean length of a line.
        backslashes: Whether a backslash and a quote stand for a quote.
    """

    file: File
    encoding: str
    start: int
    skipped_lines: int
    line_bytes: int
    backslashes: bool = False

    @property
    def seekable(self) -> bool:
        return self.encoding == "utf-8" and not self.backslashes and not self.file.compression()

    def unescaped(self, data: bytes) -> bytes:
        """The same number of bytes, with each escaped quote doubled instead."""
        if not self.backslashes:
            return data
        return re.sub(rb'\\[\\"]', lambda found: found[0].replace(b'\\"', b'""'), data)


@dataclass(frozen=True)
class TextLayout(Layout):
    """A format of lines. A plain UTF-8 file is cut into byte ranges, and any other read whole."""

    text: TextFile

    @property
    def quoted_between(self) -> str | None:
        """The delimiter, if quotes can hold a line break."""
        return None

    @abstractmethod
    def parse(self, text: Text, wanted: Wanted | None) -> Rows:
        """Splits whole records into columns."""

    def split(self, piece_bytes: int) -> list[Piece]:
        file, start = self.text.file, self.text.start
        if not self.text.seekable:
            return [Piece(file, self, start, None, self.text.skipped_lines)]
        size, _ = file.stat()
        count = max(-(-(size - start) // piece_bytes), 1)
        return self.split_at([start + (size - start) * part // count for part in range(1, count)])

    def split_at(self, offsets: list[int]) -> list[Piece]:
        """Cuts a plain file at the first record that starts after each offset."""
        file, starts = self.text.file, [self.text.start]
        size, _ = file.stat()
        with file.open() as stream:
            for offset in sorted(offsets):
                if offset >= starts[-1] and (cut := self._cut(stream, starts[-1], offset)):
                    starts.append(cut)
        starts = [starts[0], *(start for start in starts[1:] if start < size)]
        return [
            Piece(file, self, start, stop, self.text.skipped_lines if start == starts[0] else 0)
            for start, stop in zip(starts, [*starts[1:], size], strict=True)
        ]

    def rows(self, piece: Piece, wanted: Wanted | None) -> Iterator[Rows]:
        for text in self._chunks(piece.start, piece.stop, piece.block_rows):
            yield self.parse(text, wanted)

    def lines_before(self, piece: Piece) -> int:
        chunks = self._chunks(self.text.start, piece.start, BLOCK_ROWS)
        return self.text.skipped_lines + sum(len(text.line_ends) for text in chunks)

    def _cut(self, stream: IO[bytes], known: int, offset: int) -> int | None:
        """The first record boundary after `offset`, given the `known` one before it."""
        reach = lines.MAX_LINE_BYTES
        start = max(known, offset - reach - 1) if self.quoted_between else offset
        # Whether a quote is open shows within the length of a line, save in files whose quoted
        # cells all end in a delimiter or a line break. Those are scanned from the last boundary.
        for begin in (start, known):
            stream.seek(begin)
            data = stream.read(offset - begin + 3 * reach)
            final = len(data) < offset - begin + 3 * reach
            data = data if final else data[: lines.last_line_end(data)]
            text = Text(data, self.quoted_between, final)
            if begin == known or not text.quoted or data.find(b'"') > offset - begin:
                break
            # The first line may have lost its start, and with it the meaning of its quotes.
            if ((text.settled > text.line_ends[0]) & (text.settled < offset - begin)).any():
                break
        ends = text.record_ends[text.record_ends > offset - begin]
        return begin + int(ends[0]) if len(ends) else None

    def _chunks(self, start: int, stop: int | None, rows: int) -> Iterator[Text]:
        size = min(self.text.line_bytes * rows, BLOCK_BYTES)
        left = float("inf") if stop is None else stop - start
        if stop is not None and left:
            size = -(-(stop - start) // max(round(left / size), 1))
        with self.text.file.open_plain(self.text.encoding) as stream:
            if self.text.seekable:
                stream.seek(start)
            else:
                stream.read(start)
            rest = b""
            while left:
                more = stream.read(int(min(size, left)))
                if not more and stop is not None:
                    raise UnreadableError(1, "the file became shorter while it was being read.")
                left = left - len(more) if more else 0
                data = self.text.unescaped(rest + more)
                check_length(data)
                text = self._whole_records(data, self.quoted_between, final=not left)
                rest = data[len(text.data) :]
                if text.data:
                    check_encoding(text.data)
                    yield text

    @staticmethod
    def _whole_records(data: bytes, delimiter: str | None, final: bool) -> Text:
        """The records at the start of `data` that more data could not change."""
        if final:
            return Text(data, delimiter)
        text = Text(data[: lines.last_line_end(data)], delimiter, final=False)
        if not text.quoted:
            return text
        end = text.record_ends[-1] if len(text.record_ends) else 0
        return text if end == len(text.data) else Text(data[:end], delimiter)

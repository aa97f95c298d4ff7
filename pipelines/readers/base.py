"""What each file format provides: its column names, its pieces and their untyped rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import pyarrow as pa

from normdnn_keras.config.data import Column
from normdnn_keras.pipelines.readers.sources import Source

BLOCK_ROWS = 1 << 17
BLOCK_BYTES = 32 << 20

Wanted = Mapping[str, Column]
"""The columns to read, under the file's own names for them."""


class Rejected(NamedTuple):
    """A malformed row.

    Attributes:
        line: Where it starts, counting its block's first line or record as 1.
        column: The column at fault, or None if the row as a whole is.
        text: The row as it stands in the file.
    """

    line: int
    column: str | None
    reason: str
    text: str


class UnreadableError(Exception):
    """Reading cannot go on past `line`, counted from the end of the last block."""

    def __init__(self, line: int, reason: str) -> None:
        super().__init__(reason)
        self.line = line


@dataclass
class Rows:
    """Consecutive rows, with their values as the file has them.

    Attributes:
        lines: The lines or records consumed, blank and rejected ones included.
        locate: The line and the text of the row at a position.
        rejected: The rows that could not be split into columns.
        keys: Where rows name their own columns, all that these have, wanted or not.
    """

    table: pa.Table
    lines: int
    locate: Callable[[int], tuple[int, str]]
    rejected: list[Rejected] = field(default_factory=list)
    keys: Sequence[str] = ()

    @classmethod
    def from_records(cls, table: pa.Table) -> "Rows":
        """For formats whose records are no lines of text."""

        def locate(row: int) -> tuple[int, str]:
            try:
                return row + 1, str(table.slice(row, 1).to_pylist()[0])
            except (ValueError, OverflowError):  # Python cannot hold every Arrow value.
                return row + 1, ""

        return cls(table, table.num_rows, locate)


@dataclass(frozen=True)
class Piece:
    """A part of a source that one worker reads alone.

    The line of a rejected row in its source is the sum of `skipped_lines` over the source's pieces
    up to its own, `Block.lines` over all blocks before its own, and `Rejected.line`.

    Attributes:
        start: The first byte, row group or row, by format.
        stop: The one past the last, or None for all that follow.
        skipped_lines: The header and title lines just before the piece.
        block_rows: About how many rows to read at a time.
        lacking: Columns that the source does not have, and that count as missing.
    """

    source: Source
    layout: "Layout"
    start: int = 0
    stop: int | None = None
    skipped_lines: int = 0
    block_rows: int = BLOCK_ROWS
    lacking: tuple[str, ...] = ()

    @property
    def constants(self) -> dict[str, str]:
        """The columns that are not in its rows, and their one value."""
        stated = dict.fromkeys(self.lacking, "") | self.source.partition
        return {name: value for name, value in stated.items() if name not in self.layout.names}

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.layout.names, *self.constants)


@dataclass(frozen=True)
class Layout(ABC):
    """How one source is laid out.

    Attributes:
        names: The source's columns.
        unit: What messages call a place in the source.
        keyed: Whether each row names its own columns, so that `names` are only those seen first.
    """

    names: tuple[str, ...]
    unit: ClassVar[str] = "line"
    keyed: ClassVar[bool] = False

    @property
    def types(self) -> Mapping[str, pa.DataType]:
        """The columns' types, where the format declares them."""
        return {}

    @abstractmethod
    def split(self, piece_bytes: int) -> list[Piece]:
        """Pieces of about this size, in order."""

    @abstractmethod
    def rows(self, piece: Piece, wanted: Wanted | None) -> Iterator[Rows]:
        """Reads the wanted columns of a piece, or all that it has."""

    def lines_before(self, piece: Piece) -> int:
        """The lines or records before a piece. It may be slow: only error messages ask."""
        return piece.start


def flatten(table: pa.Table) -> pa.Table:
    """Gives each member of a struct its own column, named `struct.member`."""
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    return table

"""Sources that are already columns: Parquet files, and tables in memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines.readers.base import (
    BLOCK_BYTES,
    Layout,
    Piece,
    Rows,
    Wanted,
    flatten,
)
from normdnn_keras.pipelines.readers.sources import File, Table

TABLE_BYTES = 2 * BLOCK_BYTES
"""Rows take about twice as much in memory as they do as text."""


@dataclass(frozen=True)
class InMemory(Layout):
    """A table, cut into slices."""

    source: Table
    unit = "row"

    @classmethod
    def of(cls, source: Table) -> "InMemory":
        table = flatten(source.table)
        return cls(tuple(table.column_names), Table(source.name, table))

    @property
    def types(self) -> dict[str, pa.DataType]:
        return {field.name: field.type for field in self.source.table.schema}

    def split(self, piece_bytes: int) -> list[Piece]:
        table = self.source.table
        step = _rows_in(piece_bytes, table.num_rows, table.nbytes)
        pieces = []
        for start in range(0, table.num_rows, step):
            # Each piece carries its own rows alone to its worker.
            part = Table(self.source.name, table.slice(start, step))
            pieces.append(Piece(part, InMemory(self.names, part), start, start + len(part.table)))
        return pieces

    def rows(self, piece: Piece, wanted: Wanted | None) -> Iterator[Rows]:
        table = self.source.table.select(list(wanted or self.names))
        step = min(_rows_in(TABLE_BYTES, table.num_rows, table.nbytes), piece.block_rows)
        for start in range(0, table.num_rows, step):
            yield Rows.from_records(table.slice(start, step))


@dataclass(frozen=True)
class Parquet(Layout):
    """A Parquet file, cut between its row groups."""

    file: File
    unit = "row"

    @classmethod
    def of(cls, file: File) -> "Parquet":
        with _open(file) as parquet:
            return cls(tuple(flatten(parquet.schema_arrow.empty_table()).column_names), file)

    @property
    def types(self) -> dict[str, pa.DataType]:
        with _open(self.file) as parquet:
            schema = parquet.schema_arrow
        # Parquet restores pandas' categories of text by itself, but not those of numbers.
        described = (schema.pandas_metadata or {}).get("columns", ())
        coded = {one["name"] for one in described if one["pandas_type"] == "categorical"}
        return {
            field.name: pa.dictionary(pa.int32(), field.type)
            if field.name in coded and not pa.types.is_dictionary(field.type)
            else field.type
            for field in flatten(schema.empty_table()).schema
        }

    def split(self, piece_bytes: int) -> list[Piece]:
        pieces, start, size = [], 0, 0
        groups = self._groups()
        for stop, group in enumerate(groups, start=1):
            size += group.total_byte_size
            if size >= piece_bytes or stop == len(groups):
                pieces.append(Piece(self.file, self, start, stop))
                start, size = stop, 0
        return pieces

    def rows(self, piece: Piece, wanted: Wanted | None) -> Iterator[Rows]:
        names = list(wanted or self.names)
        with _open(self.file) as parquet:
            schema = parquet.schema_arrow
            groups = range(piece.start, piece.stop or 0)
            sizes = [parquet.metadata.row_group(group) for group in groups]
        step = _rows_in(
            BLOCK_BYTES, sum(g.num_rows for g in sizes), sum(g.total_byte_size for g in sizes)
        )
        roots = [
            field
            for field in schema
            if not set(flatten(pa.schema([field]).empty_table()).column_names).isdisjoint(names)
        ]
        # Text is mostly stored as a dictionary, and so need not be hashed again.
        text = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
        encoded = [field.name for field in roots if field.type in text]
        ahead = 1 << (20 if self.file.is_remote else 16)
        with _open(self.file, read_dictionary=encoded, buffer_size=ahead) as parquet:
            columns = [field.name for field in roots]
            batches = parquet.iter_batches(
                min(step, piece.block_rows), groups, columns, use_threads=False
            )
            for batch in batches:
                yield Rows.from_records(flatten(pa.table(batch)).select(names))

    def lines_before(self, piece: Piece) -> int:
        return sum(group.num_rows for group in self._groups()[: piece.start])

    def _groups(self) -> list[pq.RowGroupMetaData]:
        with _open(self.file) as parquet:
            return [parquet.metadata.row_group(group) for group in range(parquet.num_row_groups)]


@contextmanager
def _open(file: File, **options: Any) -> Iterator[pq.ParquetFile]:
    with file.open() as stream:
        try:
            # In nanoseconds, a time such as 9999-12-31 would wrap around.
            yield pq.ParquetFile(
                stream, pre_buffer=False, coerce_int96_timestamp_unit="us", **options
            )
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError, UnicodeError) as error:
            raise NormDNNError(
                f"{file.name} is a truncated or damaged Parquet file. Copy or export it again. "
                f"({str(error).strip()})"
            ) from None


def _rows_in(size: int, rows: int, total_size: int) -> int:
    return max(size * rows // max(total_size, 1), 1)

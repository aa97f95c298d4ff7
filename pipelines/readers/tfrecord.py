"""TFRecord files of `tf.Example`, read without TensorFlow."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace

import google_crc32c
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines.readers.base import (
    BLOCK_BYTES,
    Layout,
    Piece,
    Rows,
    UnreadableError,
    Wanted,
)
from normdnn_keras.pipelines.readers.lines import MAX_LINE_BYTES
from normdnn_keras.pipelines.readers.sources import File

# A record is its length and that length's checksum, then its data and the data's checksum.
_HEADER = struct.Struct("<QI")
_FOOTER = struct.Struct("<I")
_HEAD_RECORDS = 4096
_DAMAGED = "the TFRecord file is truncated or damaged here. Copy or export it again."


def is_tfrecord(head: bytes) -> bool:
    """Whether the bytes begin with a record's header."""
    return len(head) >= _HEADER.size and _HEADER.unpack_from(head)[1] == _checksum(head[:8])


@dataclass(frozen=True)
class TFRecord(Layout):
    """A TFRecord file. It has no marks to cut at, so one worker reads it whole."""

    file: File
    unit = "record"
    keyed = True

    @classmethod
    def of(cls, file: File) -> "TFRecord":
        try:
            table = _decode(next(_batches(file, _HEAD_RECORDS)))
        except UnreadableError as error:
            raise NormDNNError(f"{file.name}, record {error.line}: {error}") from None
        return cls(tuple(table.column_names), file)

    def split(self, piece_bytes: int) -> list[Piece]:
        return [Piece(self.file, self)]

    def rows(self, piece: Piece, wanted: Wanted | None) -> Iterator[Rows]:
        for records in _batches(self.file, piece.block_rows):
            table = _decode(records)
            present = set(table.column_names)
            columns = {
                name: _unwrap(table[name]) if name in present else pa.nulls(len(records))
                for name in wanted or table.column_names
            }
            yield replace(Rows.from_records(pa.table(columns)), keys=table.column_names)


def _batches(file: File, count: int) -> Iterator[list[bytes]]:
    with file.open_plain() as stream:
        rest = b""
        while more := stream.read(min(count * 1024, BLOCK_BYTES)):
            data, offset, records = rest + more, 0, list[bytes]()
            while offset + _HEADER.size <= len(data):
                length, _ = _HEADER.unpack_from(data, offset)
                start = offset + _HEADER.size
                if length > MAX_LINE_BYTES:
                    too_long = f"the record is longer than the limit of {MAX_LINE_BYTES:,} bytes."
                    reason = too_long if is_tfrecord(data[offset:start]) else _DAMAGED
                    raise UnreadableError(len(records) + 1, reason)
                if start + length + _FOOTER.size > len(data):
                    break
                record = data[start : start + length]
                if _FOOTER.unpack_from(data, start + length)[0] != _checksum(record):
                    raise UnreadableError(len(records) + 1, _DAMAGED)
                records.append(record)
                offset = start + length + _FOOTER.size
                if len(records) == count:
                    yield records
                    records = []
            rest = data[offset:]
            if records:
                yield records
        if rest:
            raise UnreadableError(1, _DAMAGED)


def _checksum(data: bytes) -> int:
    crc = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def _decode(records: list[bytes]) -> pa.Table:
    from tfx_bsl.coders.example_coder import ExamplesToRecordBatchDecoder

    try:
        return pa.table(ExamplesToRecordBatchDecoder().DecodeBatch(records))
    except RuntimeError as error:
        raise UnreadableError(
            1, f"the records from here on are not tf.Example with one type for each key: {error}"
        ) from None


def _unwrap(lists: pa.ChunkedArray) -> pa.Array:
    """Plain values, where no record has more than one."""
    array = lists.combine_chunks()
    if pa.types.is_null(array.type):
        return array
    lengths = np.asarray(pc.list_value_length(array).fill_null(0))
    if lengths.max() > 1:
        return array
    return array.flatten().take(pa.array(np.cumsum(lengths) - 1, mask=lengths == 0))

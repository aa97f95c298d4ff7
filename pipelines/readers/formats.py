"""Tells a source's format from its first bytes, whatever its name."""

import codecs
import re
from collections import Counter

from normdnn_keras.config.data import MAX_COLUMNS, DataConfig
from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines.readers import dialect, libfm, lines, names, tfrecord
from normdnn_keras.pipelines.readers.base import Layout, UnreadableError
from normdnn_keras.pipelines.readers.jsonl import JsonLines, is_json_lines
from normdnn_keras.pipelines.readers.sources import File, Source, Table
from normdnn_keras.pipelines.readers.tables import InMemory, Parquet
from normdnn_keras.pipelines.readers.text import TextFile, check_encoding, check_length

_HEAD_BYTES = 1 << 18
_HEAD_LINES = 100

_UNSUPPORTED = {
    rb"PK\x03\x04": "a zip archive or a spreadsheet",
    rb"\xd0\xcf\x11\xe0": "a spreadsheet",
    rb"(?s).{257}ustar[\x00 ]": "a tar archive",
    rb"Obj\x01": "an Avro file",
    rb"ORC[\x00-\x1f]": "an ORC file",
    rb"ARROW1": "a Feather file",
    rb"\s*\[\s*\{": "one JSON array",
    rb"\s*\{\s*[\r\n]": "JSON with an object spread over several lines",
    rb"PAR1\x15": "a Parquet file that was compressed as a whole",
    rb"[-+.\d]+( \d+:\d+:[-+.\deE]+)+ *[\r\n]": "in libFFM's format",
    rb"[-+.\d]+( [^\s|,;]+){0,3} '?\w*\|\w*(:[.\d]+)? [^\s|]": "in Vowpal Wabbit's format",
}


def detect(source: Source, config: DataConfig, labelled: bool) -> Layout:
    """The layout of one source."""
    config = config.of_log()
    if isinstance(source, Table):
        layout: Layout = InMemory.of(source)
    else:
        try:
            layout = _detect_file(source, config, labelled)
        except UnreadableError as error:
            raise NormDNNError(f"{source.name}, line {error.line}: {error}") from None
    if len(layout.names) > MAX_COLUMNS:
        raise NormDNNError(
            f"{source.name} has {len(layout.names):,} columns, and the limit is {MAX_COLUMNS:,}."
        )
    for name, count in Counter(layout.names).items():
        if count > 1:
            raise NormDNNError(
                f"{source.name} has {count} columns named {name!r}. {names.listing(layout.names)}"
            )
    return layout


def _detect_file(file: File, config: DataConfig, labelled: bool) -> Layout:
    with file.open_plain() as stream:
        start = stream.read(512)
    if re.match(rb"PAR1[\x00-\x1f]", start) and not file.compression():
        return Parquet.of(file)
    if tfrecord.is_tfrecord(start):
        return tfrecord.TFRecord.of(file)
    text, head = _head(file, start, config.encoding)
    for magic, kind in _UNSUPPORTED.items():
        if re.match(magic, head):
            raise NormDNNError(
                f"{file.name} is {kind}, which is none of the formats that normdnn reads. "
                "Unpack it, or save it as CSV, Parquet or JSON Lines."
            )
    check_encoding(head)
    if is_json_lines(head):
        return JsonLines.sniff(text, head, labelled)
    if libfm.is_libfm(head):
        return libfm.LibFM.sniff(text, config)
    return dialect.sniff(text, head, config, labelled)


def _head(file: File, start: bytes, encoding: str) -> tuple[TextFile, bytes]:
    """The first whole lines as UTF-8, after any byte-order mark."""
    marked = start.startswith(codecs.BOM_UTF8)
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif marked or (encoding != "utf-8" and _shows_utf8(file)):
        encoding = "utf-8"
    for size in (_HEAD_BYTES, 4 * lines.MAX_LINE_BYTES):
        with file.open_plain(encoding) as stream:
            head = stream.read(size)
        if max(head.count(b"\n"), head.count(b"\r")) >= _HEAD_LINES:
            break
    check_length(head)
    skipped = len(codecs.BOM_UTF8) * marked
    head = head[skipped : lines.last_line_end(head) if len(head) == size else None]
    if not head.strip():
        raise NormDNNError(f"{file.name} is empty. Export it again, or leave it out.")
    line_bytes = -(-len(head) // len(lines.Text(head).line_ends))
    return TextFile(file, encoding, skipped, 0, line_bytes), head


def _shows_utf8(file: File) -> bool:
    """A model trained on another encoding also gets UTF-8 files, which it would garble."""
    with file.open_plain() as stream:
        text = stream.read(_HEAD_BYTES).decode(errors="replace")[:-1]
    return not text.isascii() and "\ufffd" not in text

"""The files and tables that a user names, and their bytes."""

import fnmatch
import glob
import hashlib
import logging
import lzma
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

import pyarrow as pa

from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines.features.cells import to_arrow
from normdnn_keras.storage.paths import StorePath, locate
from normdnn_keras.threads import overlapped

logger = logging.getLogger(__name__)

_COMPRESSIONS = {
    rb"\x1f\x8b\x08": "gzip",
    rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)": "bz2",
    rb"\x28\xb5\x2f\xfd": "zstd",
    rb"\x04\x22\x4d\x18": "lz4",
    rb"\xfd7zXZ\x00": "xz",
}
# Hidden files, markers such as Spark's `_SUCCESS`, notes and checksums.
_NO_DATA = re.compile(
    r"(?is)[._].*|(?:readme|licen[cs]e|terms)(?:\.txt)?|.*\.(?:md|md5|sha256|crc)"
)
_FINGERPRINT_BYTES = 1 << 16
_READ_AHEAD = 1 << 20
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class File:
    """A file on a disk or in a store.

    Attributes:
        name: As the user wrote it, for messages.
        path: An absolute path or a URL, so that a worker in another folder finds it.
    """

    name: str
    path: str

    @property
    def partition(self) -> dict[str, str]:
        """The columns that its folders state, as `site=news/` does."""
        found = (re.fullmatch(r"([^=]+)=(.*)", part) for part in self.path.split("/")[:-1])
        return {unquote(one[1]): unquote(one[2]).replace(_HIVE_NULL, "") for one in found if one}

    @property
    def is_remote(self) -> bool:
        return not self.path.startswith("/")

    def is_empty(self) -> bool:
        with self.open_plain() as stream:
            return not stream.read(1)

    def fingerprint(self) -> str:
        """Changes when the file does."""
        size, modified = self.stat()
        digest = hashlib.sha256(f"{size} {modified}{self.partition or ''}".encode())
        with self.open() as stream:
            digest.update(stream.read(_FINGERPRINT_BYTES))
            stream.seek(max(size - _FINGERPRINT_BYTES, 0))
            digest.update(stream.read(_FINGERPRINT_BYTES))
        return digest.hexdigest()

    def stat(self) -> tuple[int, float]:
        """The size in bytes, and the time of the last change."""
        with self._reporting():
            if isinstance(path := locate(self.path), StorePath):
                return (info := path.info()).size, info.mtime_ns
            status = path.stat()
        return status.st_size, status.st_mtime_ns

    def compression(self) -> str | None:
        """The compression that the first bytes show, whatever the file's name."""
        with self.open() as stream:
            start = stream.read(16)
        return next((name for magic, name in _COMPRESSIONS.items() if re.match(magic, start)), None)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The bytes as stored."""
        with self._reporting(), _open(self.path) as stream:
            yield stream

    @contextmanager
    def open_plain(self, encoding: str = "utf-8") -> Iterator[IO[bytes]]:
        """The bytes decompressed, and recoded to UTF-8 from any other `encoding`."""
        compression = self.compression()
        with self.open() as stored:
            try:
                stream: Any = stored
                if self.is_remote and (compression or encoding != "utf-8"):
                    stream = pa.input_stream(stored, compression=None, buffer_size=_READ_AHEAD)
                if compression == "xz":
                    stream = lzma.LZMAFile(stream)  # noqa: SIM115 (closed with `stored`)
                elif compression:
                    stream = pa.input_stream(stream, compression=compression)
                if encoding != "utf-8":
                    stream = pa.transcoding_input_stream(pa.input_stream(stream), encoding, "utf-8")
                yield stream
            except UnicodeDecodeError as error:
                raise NormDNNError(
                    f"{self.name} is not valid {encoding} ({error.reason}). Check data.encoding."
                ) from None
            except (OSError, EOFError, lzma.LZMAError) as error:
                if not compression:
                    raise
                raise NormDNNError(
                    f"{self.name} is a truncated or damaged {compression} file ({error}). "
                    "Copy or export it again."
                ) from None

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise NormDNNError(f"Cannot read {self.name}: {error.strerror or error}.") from None


@dataclass(frozen=True, eq=False)
class Table:
    """Rows in memory."""

    name: str
    table: pa.Table

    @property
    def partition(self) -> dict[str, str]:
        return {}

    def fingerprint(self) -> str:
        """A hash of the content."""
        return self._digest

    @cached_property
    def _digest(self) -> str:
        digest = hashlib.sha256(str(self.table.schema.remove_metadata()).encode())
        for batch in self.table.to_batches(max_chunksize=1 << 17):
            digest.update(_serialize(pa.Table.from_batches([batch])))
        return digest.hexdigest()

    def __reduce__(self) -> tuple[Any, ...]:
        # Arrow would pickle a slice with all of its parent's memory.
        return _deserialize, (self.name, _serialize(self.table))


Source = File | Table


def resolve(sources: Any) -> list[Source]:
    """Lists the sources in one or several paths, globs, folders, URLs and tables.

    They keep the order given. Within a glob or a folder, `day_2` comes before `day_10`.
    """
    if isinstance(sources, str) or not isinstance(sources, Sequence):
        sources = [sources]
    if not sources:
        raise NormDNNError("No data was given. Name a file, a folder or a table.")
    found: list[Source] = []
    for position, source in enumerate(sources, start=1):
        if isinstance(source, File | Table):
            found.append(source)
        elif isinstance(source, str | os.PathLike | StorePath):
            found.extend(_files(source))
        else:
            name = f"table {position}" if len(sources) > 1 else "the table"
            found.append(Table(name, _to_table(source)))
    # Spark and its kin write a file for each task, even for one that had no rows.
    empty = overlapped(
        lambda one: len(found) > 1 and isinstance(one, File) and one.is_empty(), found
    )
    filled = [one for one, is_empty in zip(found, empty, strict=True) if not is_empty]
    if 0 < len(filled) < len(found):
        logger.info("Passing over %d empty files", len(found) - len(filled))
    return filled or found


def _files(given: Any) -> list[File]:
    place, pattern = locate(given), str(given).removeprefix("file://")
    names = _remote_names(place) if isinstance(place, StorePath) else _local_names(pattern)
    if not names:
        raise NormDNNError(f"There is no data file at {pattern}. Check the path.")
    names.sort(key=lambda name: (re.sub(r"\d+", lambda run: run[0].zfill(24), name), name))
    return [File(name, str(locate(name).absolute())) for name in names]


def _local_names(pattern: str) -> list[str]:
    pattern = os.path.expanduser(pattern)  # noqa: PTH111
    if os.path.exists(pattern):  # noqa: PTH110
        paths = [Path(pattern)]
    else:
        matched = glob.glob(pattern, recursive=True)  # noqa: PTH207
        paths = [Path(name) for name in matched if _is_match(name, pattern)]
    files = set()
    for path in paths:
        if path.is_dir():
            inside = glob.glob("**", root_dir=path, recursive=True)  # noqa: PTH207
            files |= {
                path / name for name in filter(_is_data, inside) if not (path / name).is_dir()
            }
        elif path.exists() and not path.is_file():
            raise NormDNNError(f"{path} is a pipe or a device. Save the data to a file first.")
        else:
            files.add(path)
    return [str(path) for path in files]


def _remote_names(place: StorePath) -> list[str]:
    """Lists the folder above the first wildcard once, and matches as a shell would."""
    if place.is_file():
        return [str(place)]
    parts = place.key.split("/")
    fixed = len(parts)
    if not place.is_dir():
        fixed = next((n for n, part in enumerate(parts) if re.search(r"[*?[]", part)), fixed)
    folder = StorePath(place.root, "/".join(parts[:fixed]))
    files = (name for name, one in folder.listing(True).items() if one.is_file)
    names = (str(folder / name) for name in files if _starts_as(name.split("/"), parts[fixed:]))
    return [name for name in names if _is_match(name, str(place))]


def _starts_as(parts: list[str], pattern: list[str]) -> bool:
    """Whether a file, or a folder above it, matches."""
    if not (pattern and parts):
        return not pattern
    if pattern[0] == "**":
        return _starts_as(parts, pattern[1:]) or _starts_as(parts[1:], pattern)
    return fnmatch.fnmatchcase(parts[0], pattern[0]) and _starts_as(parts[1:], pattern[1:])


def _is_match(name: str, pattern: str) -> bool:
    """Whether all that the pattern did not spell out is data."""
    return all(map(_is_data, set(Path(name).parts) - set(Path(pattern).parts)))


def _is_data(relative: str) -> bool:
    return not any(_NO_DATA.fullmatch(part) for part in Path(relative).parts)


def _open(path: str) -> IO[bytes]:
    place = locate(path)
    # Arrow reads its own files without taking the interpreter's lock.
    return place.reader() if isinstance(place, StorePath) else pa.OSFile(os.fsencode(path))


def _to_table(source: Any) -> pa.Table:
    if isinstance(source, pa.Table | pa.RecordBatch):
        return pa.table(source)
    if hasattr(source, "reset_index") and hasattr(source, "columns"):
        levels = [name for name in source.index.names if name not in (None, *source.columns)]
        source = source.reset_index(levels) if levels else source
    if not hasattr(source, "items"):
        raise NormDNNError(
            f"Cannot read data from a {type(source).__name__}. "
            "Give a path, a pandas DataFrame or an Arrow table."
        )
    columns = [(str(name), to_arrow(values)) for name, values in source.items()]
    if len({len(values) for _, values in columns}) > 1:
        raise NormDNNError("The table's columns differ in length.")
    return pa.table([values for _, values in columns], names=[name for name, _ in columns])


def _serialize(table: pa.Table) -> pa.Buffer:
    def write(sink: pa.NativeFile) -> int:
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        return sink.tell()

    # A buffer that grew would be copied again and again.
    buffer = pa.allocate_buffer(write(pa.MockOutputStream()))
    write(pa.FixedSizeBufferWriter(buffer))
    return buffer


def _deserialize(name: str, data: pa.Buffer) -> Table:
    return Table(name, pa.ipc.open_stream(data).read_all())

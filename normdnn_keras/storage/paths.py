"""Places on a disk or in an object store, behind as much of `pathlib`'s interface as we use."""

import errno
import io
import os
import posixpath
import re
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath
from typing import IO, Any, TypeAlias, TypeVar

from normdnn_keras.errors import NormDNNError
from normdnn_keras.storage.faults import StoreFault, retried
from normdnn_keras.threads import overlapped

T = TypeVar("T")

SCHEMES = ("s3", "gs", "abfs", "abfss", "hdfs")
SILENT_SECONDS = 60
"""An S3 request that moves no byte for this long has failed."""

_REFUSED = re.compile(
    r"ACCESS_?DENIED|ACCESS_?KEY|SIGNATURE|NO_?SUCH_?BUCKET|PERMISSION|AUTH[EO]", re.IGNORECASE
)
_LARGEST_COPY = 5 * 10**9
"""S3 copies no larger object in one request."""


@dataclass(frozen=True, order=True)
class StorePath:
    """An object or a prefix. An object appears whole or not at all, and folders need no making.

    Attributes:
        root: The scheme and the bucket, as in `s3://logs`.
    """

    root: str
    key: str = ""

    def __str__(self) -> str:
        return f"{self.root}/{self.key}" if self.key else self.root

    def __truediv__(self, name: str | PurePosixPath | Path) -> "StorePath":
        return StorePath(self.root, posixpath.join(self.key, str(name)).removesuffix("/."))

    @property
    def name(self) -> str:
        return posixpath.basename(self.key)

    @property
    def suffix(self) -> str:
        return posixpath.splitext(self.key)[1]

    @property
    def parent(self) -> "StorePath":
        return StorePath(self.root, posixpath.dirname(self.key))

    def with_name(self, name: str) -> "StorePath":
        return self.parent / name

    def with_suffix(self, suffix: str) -> "StorePath":
        return StorePath(self.root, posixpath.splitext(self.key)[0] + suffix)

    def absolute(self) -> "StorePath":
        return self

    resolve = absolute

    def mkdir(self, parents: bool = False, exist_ok: bool = False) -> None:
        pass

    def info(self) -> Any:
        """Arrow's `FileInfo`."""
        return self._do(lambda store, path: store.get_file_info(path))

    def exists(self) -> bool:
        return bool(self.info().type.name != "NotFound")

    def is_file(self) -> bool:
        return bool(self.info().is_file)

    def is_dir(self) -> bool:
        return bool(self.info().type.name == "Directory")

    def listing(self, recursive: bool = False) -> dict[str, Any]:
        """The `FileInfo` of what lies under it, by relative name."""
        from pyarrow.fs import FileSelector

        def entries(store: Any, path: str) -> dict[str, Any]:
            found = store.get_file_info(FileSelector(path, True, recursive))
            return {one.path.removeprefix(path).strip("/"): one for one in found}

        return self._do(entries)

    def iterdir(self) -> Iterator["StorePath"]:
        return (self / name for name in self.listing())

    def read(self, start: int = 0, stop: int | None = None) -> Any:
        """An Arrow buffer of a range of its bytes."""

        def ranged(store: Any, path: str) -> Any:
            with store.open_input_file(path) as file:
                file.seek(start)
                return file.read_buffer(None if stop is None else stop - start)

        return self._do(ranged)

    def read_bytes(self) -> bytes:
        return self.read().to_pybytes()

    def read_text(self) -> str:
        return self.read_bytes().decode()

    def reader(self) -> IO[bytes]:
        """A seekable stream, which asks the store for what it is asked."""
        return _Reader(self)  # type: ignore[return-value]

    def download(self, target: Path) -> None:
        def stream(store: Any, path: str) -> None:
            with store.open_input_file(path) as source, target.open("wb") as file:
                shutil.copyfileobj(source, file, 32 << 20)

        self._do(stream)

    def write_bytes(self, data: Any) -> None:
        def put(store: Any, path: str) -> None:
            with store.open_output_stream(path, compression=None) as file:
                file.write(data)

        # Closing commits what was written, so an interrupt must not reach the thread that writes.
        overlapped(self._do, [put])

    def copy_within(self, target: "StorePath") -> bool:
        """Has the store itself copy the object, if it can."""
        if can := target.root == self.root and (self.info().size or 0) < _LARGEST_COPY:
            self._do(lambda store, path: store.copy_file(path, target._inside()[1]))
        return can

    def unlink(self, missing_ok: bool = True) -> None:
        self._delete(lambda store, path: store.delete_file(path))

    def remove_all(self) -> None:
        self._delete(lambda store, path: store.delete_dir(path))

    def _delete(self, request: Callable[[Any, str], None]) -> None:
        try:
            self._do(request)
        except FileNotFoundError:
            return

    def _inside(self) -> tuple[Any, str]:
        store, base = _store(self.root)
        return store, posixpath.join(base, self.key).rstrip("/")

    def _do(self, request: Callable[[Any, str], T]) -> T:
        def attempt() -> T:
            try:
                return request(*self._inside())
            except FileNotFoundError:
                raise FileNotFoundError(errno.ENOENT, "No such object", str(self)) from None
            except OSError as error:
                if error.errno == errno.ENOSPC:
                    raise
                if _REFUSED.search(str(error).replace(self.key, "")):
                    remedy = "Check the bucket's name and the credentials."
                    raise NormDNNError(f"The store refuses {self}. {remedy} ({error})") from None
                raise StoreFault(f"Cannot reach {self}: {error}") from None

        return retried(attempt)


Location: TypeAlias = Path | StorePath


def locate(given: "Location | str | os.PathLike[str]") -> Location:
    """A path or a URL, as a user gives it. `Path` has made one slash of a URL's two."""
    if isinstance(given, StorePath):
        return given
    text = os.fspath(given).removeprefix("file://")
    url = re.fullmatch(rf"(?s)({'|'.join(SCHEMES)}):/+([^/]*)/*(.*?)/*", text)
    if url is None:
        if other := re.match(r"[A-Za-z][A-Za-z0-9+.-]+://", text):
            known = ", ".join(f"{scheme}://" for scheme in SCHEMES)
            raise NormDNNError(f"No store is known as {other[0]}. Give a path, or one of {known}.")
        return Path(text)
    if ":" in url[2].rpartition("@")[0]:
        raise NormDNNError("A URL is kept in the run, so give credentials in the environment.")
    return StorePath(f"{url[1]}://{url[2]}", url[3])


def within(path: Location, folder: Location) -> str | None:
    """The path's name relative to the folder, if it lies inside."""
    prefix = str(folder).rstrip("/") + "/"
    return str(path).removeprefix(prefix) if str(path).startswith(prefix) else None


@cache
def _store(root: str) -> tuple[Any, str]:
    from pyarrow.fs import FileSystem, S3FileSystem

    try:
        store, base = FileSystem.from_uri(f"{root}/")
        if isinstance(store, S3FileSystem):
            # A URL cannot state a timeout, and without one a silent server is waited for for ever.
            store = S3FileSystem(
                region=store.region or None,
                endpoint_override=os.getenv("AWS_ENDPOINT_URL_S3") or os.getenv("AWS_ENDPOINT_URL"),
                request_timeout=SILENT_SECONDS,
                allow_delayed_open=True,  # A small object then takes one request, and not three.
            )
        return store, base
    except ValueError as error:
        raise NormDNNError(f"Cannot use {root}: {error}") from None


class _Reader(io.RawIOBase):
    """Its errors stay the store's, where a parser would take an `OSError` for a damaged file."""

    def __init__(self, path: StorePath) -> None:
        self._do, self._at = path._do, 0
        self._file = self._do(lambda store, own: store.open_input_file(own))

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = (0, self._at, self._file.size())[whence] + offset
        return self._at

    def read(self, size: int | None = -1) -> bytes:
        left = self._file.size() - self._at
        size = left if size is None or size < 0 else min(size, left)
        data = self._do(lambda *_: self._file.read_at(size, self._at)) if size > 0 else b""
        self._at += len(data)
        return data

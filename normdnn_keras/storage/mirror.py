"""Copies on this machine of what is in a store, for code that needs a real path."""

import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock

from normdnn_keras.storage.files import copy, remove, staging
from normdnn_keras.storage.paths import Location, StorePath

_MOST_BYTES = 16 << 30


@contextmanager
def on_disk(path: Location) -> Iterator[Path]:
    """The file or folder itself, or a copy that lasts for the block."""
    if isinstance(path, Path):
        yield path
        return
    with staging(path) as local:
        copy(path, local)
        yield local


class Mirror:
    """Fetches what does not change once. Past a limit, the files that were used least lately go."""

    def __init__(self) -> None:
        self._folder: Path | None = None
        self._copies: dict[StorePath, Path] = {}
        self._sizes: dict[StorePath, int] = {}
        self._bytes, self._lock = 0, Lock()

    def __call__(self, path: Location) -> Path:
        if isinstance(path, Path):
            return path
        with self._lock:
            if path in self._sizes:
                self._sizes[path] = self._sizes.pop(path)
            if path in self._copies:
                return self._copies[path]
            if self._folder is None:
                self._folder = Path(tempfile.mkdtemp(prefix="normdnn-"))
                weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
            local = Path(tempfile.mkdtemp(dir=self._folder), path.name)
        copy(path, local)
        with self._lock:
            if self._copies.setdefault(path, local) == local and local.is_file():
                self._sizes[path] = local.stat().st_size
                self._bytes += self._sizes[path]
            while self._bytes > _MOST_BYTES and (oldest := next(iter(self._sizes))) != path:
                self._bytes -= self._sizes.pop(oldest)
                remove(self._copies.pop(oldest).parent)
            return self._copies[path]

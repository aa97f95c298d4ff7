"""Writing, moving and deleting so that an interruption leaves nothing that looks whole.

A disk renames a folder in one step. In a store a folder counts once it holds its manifest, the
file that is written last and deleted first.
"""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

import pyarrow as pa

from normdnn_keras.storage.paths import Location, StorePath
from normdnn_keras.threads import overlapped


def write_text(path: Location, text: str) -> None:
    """Replaces a file in one step."""
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


@contextmanager
def replacing(path: Location) -> Iterator[Path]:
    """A file on this machine to write, which takes the place of `path` if nothing goes wrong."""
    with staging(path.with_name(f".partial.{path.name}")) as partial:
        yield partial
        move(partial, path)


@contextmanager
def writing(path: Location) -> Iterator[pa.NativeFile]:
    """A stream whose bytes appear at once. Other attempts may write or read the same file."""
    if isinstance(path, StorePath):
        yield (sink := pa.BufferOutputStream())
        path.write_bytes(sink.getvalue())
        return
    with staging(path.with_name(f".partial.{uuid4().hex}")) as partial:
        with pa.OSFile(bytes(partial), "wb") as sink:
            yield sink
        partial.replace(path)


def write_bytes(path: Location, data: Any) -> None:
    with writing(path) as sink:
        sink.write(data)


def read_range(path: Location, start: int = 0, stop: int | None = None) -> pa.Buffer:
    """A file's bytes. Those on a disk are mapped into memory, and read when they are used."""
    if isinstance(path, StorePath):
        return path.read(start, stop)
    with pa.memory_map(bytes(path)) as file:
        return file.read_buffer()[start:stop]


@contextmanager
def staging(place: Location) -> Iterator[Path]:
    """An unused path on this machine to build at and `move` from: `place`, if that is one."""
    if isinstance(place, StorePath):
        with TemporaryDirectory(prefix="normdnn-") as folder:
            yield Path(folder, place.name)
        return
    remove(place)
    try:
        yield place
    finally:
        remove(place)


@contextmanager
def filling(folder: Location) -> Iterator[Path]:
    """The folder itself, or one on this machine whose files go into it at the end."""
    if isinstance(folder, Path):
        folder.mkdir(parents=True, exist_ok=True)
        yield folder
        return
    with staging(folder) as local:
        local.mkdir()
        yield local
        copy(local, folder)


def entries(folder: Location) -> list[Location]:
    """What a folder holds, if it exists."""
    if isinstance(folder, StorePath):
        return list(folder.iterdir())
    return list(folder.glob("*"))


def files_in(folder: Location) -> list[str]:
    """The relative names of the files at any depth."""
    if isinstance(folder, StorePath):
        return sorted(name for name, one in folder.listing(True).items() if one.is_file)
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def is_whole(folder: Location, manifest: str) -> bool:
    return (folder / manifest).is_file() if isinstance(folder, StorePath) else folder.is_dir()


def numbered(folder: Location, manifest: str, prefix: str = "") -> dict[int, Location]:
    """The whole folders whose names are the prefix and an integer, highest first."""
    named = [path for path in entries(folder) if re.fullmatch(f"{prefix}[0-9]+", path.name)]
    found = {int(p.name.removeprefix(prefix)): p for p in named if is_whole(p, manifest)}
    return dict(sorted(found.items(), key=lambda one: -one[0]))


def copy(source: Location, target: Location, manifest: str | None = None) -> None:
    """Copies a file, or a folder's files."""
    if source.is_file():
        return _copy_file(source, target)
    if not (names := files_in(source)) and not source.is_dir():
        raise FileNotFoundError(f"There is nothing at {source}")
    target.mkdir(parents=True, exist_ok=True)
    for own in ([n for n in names if n != manifest], [n for n in names if n == manifest]):
        overlapped(lambda name: _copy_file(source / name, target / name), own)
    return None


def move(source: Location, target: Location, manifest: str | None = None) -> None:
    """Moves a file over another, or a folder to an unused place."""
    if isinstance(source, Path) and isinstance(target, Path):
        source.replace(target)
    else:
        copy(source, target, manifest)
        remove(source, manifest)


def remove(path: Location, manifest: str | None = None) -> None:
    """Deletes a folder or a file if it is there."""
    if not path.is_dir():
        path.unlink(missing_ok=True)
    elif isinstance(path, Path):
        shutil.rmtree(path)
    else:
        if manifest:
            (path / manifest).unlink()
        path.remove_all()


def retire(folder: Location, manifest: str, beside: str) -> None:
    """Deletes a folder that must never be seen in part. On a disk it is first renamed `beside`."""
    remove(
        folder.rename(folder.with_name(beside)) if isinstance(folder, Path) else folder, manifest
    )


def _copy_file(source: Location, target: Location) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(target, StorePath):
        if isinstance(source, Path):
            target.write_bytes(read_range(source))
        elif not source.copy_within(target):
            with replacing(target) as partial:
                source.download(partial)
    elif isinstance(source, StorePath):
        source.download(target)
    else:
        shutil.copyfile(source, target)

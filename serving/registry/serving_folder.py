"""The folder of versions that a server watches.

A server takes the highest number that it finds, and never rereads a version. So every change is
one rename, a number is never used twice, and whatever kills a command leaves a complete version
live. A rolled-back version is renamed to `withdrawn-N`, which servers pass over.
"""

import json
import logging
import os
import shutil
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from normdnn_keras.errors import NormDNNError
from normdnn_keras.serving.registry.exports import EXTRAS, Export, read_record
from normdnn_keras.serving.registry.versions import list_versions, require_versions
from normdnn_keras.storage.files import remove

logger = logging.getLogger(__name__)

RECORD = "promotion.json"
_WITHDRAWN = "withdrawn-"


class ServingFolder:
    """Change it only while it is `locked`."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        self._partial = self.path / ".normdnn.partial"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Waits for any other command's renames, and clears what a killed one left."""
        self.path.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path / ".normdnn.lock"):
            remove(self._partial)
            try:
                yield
            finally:
                remove(self._partial)

    def live(self) -> Path | None:
        """The version that a server is serving or about to."""
        return next(iter(list_versions(self.path).values()), None)

    def withdrawn(self) -> dict[int, Path]:
        """The rolled-back versions, newest first."""
        names = {
            path.name.removeprefix(_WITHDRAWN): path for path in self.path.glob(f"{_WITHDRAWN}*/")
        }
        found = [(int(name), path) for name, path in names.items() if name.isdecimal()]
        return dict(sorted(found, reverse=True))

    def publish(self, export: Export, record: dict[str, Any]) -> Path:
        """Copies an export in as the newest version, with the record of its promotion."""
        used = [*list_versions(self.path), *self.withdrawn()]
        number = max(int(time.time()), max(used, default=0) + 1)
        shutil.copytree(export.folder, self._partial)
        text = json.dumps(record | {"version": number}, indent=1)
        (self._partial / EXTRAS / RECORD).write_text(text + "\n", encoding="utf-8")
        # For the next day's --warm-start, in a form that a shell can read.
        run = os.fsencode(export.run.path.resolve()) if export.run else b""
        (self._partial / EXTRAS / "run.txt").write_bytes(run + b"\n")
        for path in [*self._partial.rglob("*"), self._partial]:
            _flush(path)
        return self._rename(self._partial, str(number))

    def withdraw(self, version: Path) -> None:
        self._rename(version, _WITHDRAWN + version.name)

    def prune(self, keep: int) -> None:
        """Deletes what `publish` wrote, but for the newest `keep` live and withdrawn models.

        A model that was refreshed keeps its two newest versions.
        """
        for versions in (list_versions(self.path), self.withdrawn()):
            seen: Counter[str] = Counter()
            for number, path in versions.items():
                seen[model := Export(path).identity] += 1
                is_old = list(seen).index(model) >= keep or seen[model] > 2
                if (
                    is_old
                    and not path.is_symlink()
                    and read_record(path, RECORD).get("version") == number
                ):
                    # A half-deleted version must never be one to roll back to.
                    remove(self._rename(path, self._partial.name))
                    logger.info("Deleted %s", path)

    def _rename(self, folder: Path, name: str) -> Path:
        renamed = folder.rename(self.path / name)
        _flush(self.path)
        return renamed


def rollback(serving: Path | str, *, to: int | None = None) -> Path:
    """Withdraws the live version, so that the one before it is served. Returns that one's folder.

    Straight after a rollback another does nothing, so a repeated command cannot go back too far.

    Args:
        to: The version to go back to, however far back it is.
    """
    folder = ServingFolder(serving)
    require_versions(folder.path)
    with folder.locked():
        versions = list_versions(folder.path)
        live, *older = versions
        kept = ", ".join(map(str, versions))
        if to is None:
            if max(folder.withdrawn(), default=0) > live:
                logger.warning(
                    "Nothing changed: %s is already rolled back to version %d. "
                    "To go further, give --to VERSION. It holds %s.",
                    *(folder.path, live, kept),
                )
                return versions[live]
            if not older:
                raise NormDNNError(f"{folder.path} holds no version before {live} to go back to.")
            to = older[0]
        if to not in versions:
            raise NormDNNError(f"{folder.path} has no version {to}. It holds {kept}.")
        needed = ("saved_model.pb", "variables/variables.index")
        if absent := [name for name in needed if not (versions[to] / name).is_file()]:
            raise NormDNNError(f"{versions[to]} has no {absent[0]}. Choose another with --to.")
        # The live one goes last, so that a server changes only once.
        for number in sorted(number for number in versions if number > to):
            folder.withdraw(versions[number])
            logger.info("Withdrew version %d", number)
    logger.info("Version %d is live", to)
    return versions[to]


def _flush(path: Path) -> None:
    """After a power cut, a renamed version must not turn out to have empty files."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

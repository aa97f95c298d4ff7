"""The folder of versions that a server watches.

A server takes the highest number that it finds, and never rereads a version. So a version appears
and goes in one step, a number is never used twice, and whatever kills a command leaves a complete
version live. A rolled-back version becomes `withdrawn-N`, which servers pass over.
"""

import json
import logging
import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from normdnn_keras.errors import NormDNNError
from normdnn_keras.serving.registry.exports import EXTRAS, Export, read_record, run_of
from normdnn_keras.serving.registry.versions import (
    MANIFEST,
    list_versions,
    next_number,
    require_versions,
)
from normdnn_keras.storage.files import (
    copy,
    is_whole,
    move,
    numbered,
    remove,
    retire,
    staging,
    write_text,
)
from normdnn_keras.storage.locks import locked
from normdnn_keras.storage.paths import Location, StorePath, locate

logger = logging.getLogger(__name__)

RECORD = "promotion.json"
_WITHDRAWN = "withdrawn-"


class ServingFolder:
    """Change it only while it is `locked`."""

    def __init__(self, path: Location | str) -> None:
        self.path = locate(path)
        self._partial = self.path / ".normdnn.partial"
        self._check_lock: Callable[[], None] = lambda: None

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Waits for any other command's changes, and clears what a killed one left."""
        self.path.mkdir(parents=True, exist_ok=True)
        with locked(self.path / ".normdnn.lock", wait=True) as self._check_lock:
            self._settle()
            try:
                yield
            finally:
                self._settle()

    def live(self) -> Location | None:
        """The version that a server is serving or about to."""
        return next(iter(list_versions(self.path).values()), None)

    def withdrawn(self) -> dict[int, Location]:
        """The rolled-back versions, newest first."""
        return numbered(self.path, MANIFEST, _WITHDRAWN)

    def publish(self, export: Export, record: dict[str, Any]) -> Location:
        """Copies an export in as the newest version, with the record of its promotion."""
        number = next_number([*list_versions(self.path), *self.withdrawn()])
        with staging(self._partial) as partial:
            copy(export.folder, partial)
            text = json.dumps(record | {"version": number}, indent=1)
            (partial / EXTRAS / RECORD).write_text(text + "\n", encoding="utf-8")
            # For the next day's --warm-start, in a form that a shell can read.
            run = os.fsencode(str(export.run.path.resolve())) if export.run else b""
            (partial / EXTRAS / "run.txt").write_bytes(run + b"\n")
            for path in [*partial.rglob("*"), partial]:
                _flush(path)
            with self._changing(version := self.path / str(number)):
                move(partial, version, MANIFEST)
        return version

    def withdraw(self, version: Location) -> None:
        with self._changing(version, target := self.path / (_WITHDRAWN + version.name)):
            move(version, target, MANIFEST)

    def prune(self, keep: int) -> None:
        """Deletes what `publish` wrote, but for the newest `keep` live and withdrawn models.

        A model that was refreshed keeps its two newest versions.
        """
        for own in (list_versions(self.path), self.withdrawn()):
            seen: Counter[str] = Counter()
            for number, path in own.items():
                seen[model := Export(path).identity] += 1
                is_old = list(seen).index(model) >= keep or seen[model] > 2
                if (
                    is_old
                    and not (isinstance(path, Path) and path.is_symlink())
                    and read_record(path, RECORD).get("version") == number
                ):
                    # A half-deleted version must never be one to roll back to.
                    with self._changing(path):
                        retire(path, MANIFEST, self._partial.name)
                    logger.info("Deleted %s", path)

    @contextmanager
    def _changing(self, *folders: Location) -> Iterator[None]:
        """In a store, first notes which folders a kill could leave in part."""
        self._check_lock()
        if isinstance(self.path, StorePath):
            write_text(self._partial, "\n".join(folder.name for folder in folders))
        yield
        if isinstance(self.path, Path):
            _flush(self.path)

    def _settle(self) -> None:
        self._check_lock()
        if isinstance(self.path, StorePath):
            noted = self._partial.read_text().split() if self._partial.is_file() else []
            if live := self.live():
                # A server that reads the store itself would find a version that is being written.
                from normdnn_keras.serving.configs import model_config

                config = model_config(str(self.path), versions=[int(live.name)])
                write_text(self.path / "models.config", config)
            for folder in (self.path / name for name in noted):
                if not is_whole(folder, MANIFEST):
                    remove(folder)
        remove(self._partial)


def versions(serving: Location | str) -> dict[int, str]:
    """The versions in a serving folder, live one first, each with the run that it came from."""
    found = list_versions(locate(serving))
    return {number: run_of(path) for number, path in found.items()}


def rollback(serving: Location | str, *, to: int | None = None) -> Location:
    """Withdraws the live version, so that the one before it is served. Returns that one's folder.

    Straight after a rollback another does nothing, so a repeated command cannot go back too far.

    Args:
        to: The version to go back to, however far back it is.
    """
    folder = ServingFolder(serving)
    require_versions(folder.path)
    with folder.locked():
        whole = list_versions(folder.path)
        live, *older = whole
        kept = ", ".join(map(str, whole))
        if to is None:
            if max(folder.withdrawn(), default=0) > live:
                logger.warning(
                    "Nothing changed: %s is already rolled back to version %d. "
                    "To go further, give --to VERSION. It holds %s.",
                    *(folder.path, live, kept),
                )
                return whole[live]
            if not older:
                raise NormDNNError(f"{folder.path} holds no version before {live} to go back to.")
            to = older[0]
        if to not in whole:
            raise NormDNNError(f"{folder.path} has no version {to}. It holds {kept}.")
        needed = ("saved_model.pb", "variables/variables.index")
        if absent := [name for name in needed if not (whole[to] / name).is_file()]:
            raise NormDNNError(f"{whole[to]} has no {absent[0]}. Choose another with --to.")
        # The live one goes last, so that a server changes only once.
        for number in sorted(number for number in whole if number > to):
            folder.withdraw(whole[number])
            logger.info("Withdrew version %d", number)
    logger.info("Version %d is live", to)
    return whole[to]


def _flush(path: Path) -> None:
    """After a power cut, a renamed version must not turn out to have empty files."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

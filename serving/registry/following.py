"""A folder on this machine that follows a folder of versions in a store."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from normdnn_keras.errors import NormDNNError
from normdnn_keras.serving.registry.versions import MANIFEST, list_versions, require_versions
from normdnn_keras.storage.files import copy, move, retire, staging
from normdnn_keras.storage.paths import Location

logger = logging.getLogger(__name__)


@contextmanager
def following(export: Location, seconds: float = 2.0) -> Iterator[Path]:
    """The folder itself, or a copy in which the live version always appears by a rename."""
    if isinstance(export, Path):
        yield export.absolute()
        return
    require_versions(export)
    stop = threading.Event()

    def watch() -> None:
        while not stop.wait(seconds):
            try:
                _catch_up(export, local)
            except (NormDNNError, OSError) as error:
                logger.warning("Going on with the version that is loaded: %s", error)

    with staging(export / "versions") as local:
        local.mkdir()
        _catch_up(export, local)
        (watcher := threading.Thread(target=watch, daemon=True)).start()
        try:
            yield local
        finally:
            stop.set()
            watcher.join()


def _catch_up(export: Location, local: Path) -> None:
    """Keeps the version before the live one too, for a quick rollback."""
    versions = require_versions(export)
    if (live := max(versions)) not in list_versions(local):
        with staging(local / ".partial") as partial:
            copy(versions[live], partial)
            # The manifest is the first file to go, so while it is there none of the others had.
            if not (versions[live] / MANIFEST).is_file():
                return
            move(partial, local / str(live))
    for number, path in list_versions(local).items():
        if number not in list(versions)[:2]:
            retire(path, MANIFEST, ".partial")

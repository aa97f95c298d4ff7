"""One command at a time in a folder: a file lock on a disk, and a lease in a store."""

import logging
import random
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

from filelock import FileLock, Timeout

from normdnn_keras.errors import NormDNNError
from normdnn_keras.storage.paths import Location, StorePath

logger = logging.getLogger(__name__)

RENEWAL, EXPIRY = 3.0, 60.0
"""The seconds between a lease's renewals, and after which its holder counts as dead."""


@contextmanager
def locked(path: Location, *, wait: bool) -> Iterator[Callable[[], None]]:
    """Holds the lock. Gives a function that raises if another command has taken it over."""
    busy = NormDNNError(f"Another command is working in {path.parent}. Wait for it to end.")
    with ExitStack() as stack:
        check = None
        try:
            if isinstance(path, StorePath):
                check = stack.enter_context(_Lease(path).held(wait))
            else:
                stack.enter_context(FileLock(path, blocking=wait))
        except Timeout:
            raise busy from None
        yield check or (lambda: None)


class _Lease:
    """Each command writes a claim and then lists them, and goes on if it sees no other.

    Of two that do so at once, at least one sees the other. Ages are by the store's own clock.
    """

    def __init__(self, folder: StorePath) -> None:
        self._folder, self._claim = folder, folder / uuid4().hex
        self._over = threading.Event()

    @contextmanager
    def held(self, wait: bool) -> Iterator[Callable[[], None]]:
        with ExitStack() as stack:
            stack.callback((witness := _witness(self._claim.name)).unlink, missing_ok=True)
            stack.enter_context(FileLock(witness))
            self._acquire(wait)
            stack.callback(self._claim.unlink)
            (renewer := threading.Thread(target=self._renew, daemon=True)).start()
            stack.callback(renewer.join)
            stack.callback(self._over.set)
            yield self._check

    def _acquire(self, wait: bool) -> None:
        first: dict[str, Any] = {}
        while True:
            self._claim.write_bytes(b"")
            claims = {name: one.mtime_ns / 1e9 for name, one in self._folder.listing().items()}
            now = claims.pop(self._claim.name)
            for name in [n for n, at in claims.items() if now - at > EXPIRY or _has_died(n)]:
                (self._folder / name).unlink()
                del claims[name]
            if not claims:
                return
            self._claim.unlink()
            if not first:
                logger.info("Waiting for another command's lease on %s", self._folder.parent)
            first = claims | first
            if not wait and any(at - first[name] >= RENEWAL for name, at in claims.items()):
                raise Timeout(str(self._folder))
            time.sleep(random.SystemRandom().uniform(0, RENEWAL / 3))

    def _renew(self) -> None:
        while not self._over.wait(RENEWAL):
            with suppress(NormDNNError):
                self._check()
                self._claim.write_bytes(b"")

    def _check(self) -> None:
        if not self._claim.is_file():
            raise NormDNNError(
                f"Another command took over {self._folder.parent} while this one was cut off."
            )


def _witness(claim: str) -> Path:
    return Path(tempfile.gettempdir(), f"normdnn-{claim}.lock")


def _has_died(claim: str) -> bool:
    """A holder on this machine also locks a file, so its death need not be waited for."""
    with suppress(Timeout, OSError):
        if (witness := _witness(claim)).exists():
            with FileLock(witness, blocking=False):
                witness.unlink()
            return True
    return False

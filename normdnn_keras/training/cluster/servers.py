"""The parameter servers, as a worker sees them.

Of `n` servers, number `i` holds each table's rows `i`, `i + n` and so on, and every `n`th
dense weight.
"""

import logging
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from normdnn_keras.errors import NormDNNError
from normdnn_keras.training.cluster import transport
from normdnn_keras.training.cluster.spec import Cluster
from normdnn_keras.training.cluster.transport import Channel, Message

logger = logging.getLogger(__name__)

_CELLS_AT_ONCE = 2**22
_QUIET_SECONDS = 30


class Restarted(Exception):
    """A server no longer holds the weights that this worker was training."""


class Servers:
    """The first one also passes the leader's orders on.

    Attributes:
        term: Names the weights that the leader last set up.
        step: The steps that they have to have taken before this worker reads them.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._worker = cluster.worker or 0
        self.channels = [Channel(address, self._worker) for address in cluster.servers]
        self._pool, self.count = ThreadPoolExecutor(len(self.channels)), len(self.channels)
        self.term, self.step = "", 0

    def call(self, server: int, method: str, arrays: Sequence[Any] = (), **data: Any) -> Message:
        request = Message({"method": method, "term": self.term, "with": data}, arrays)
        answer = self.channels[server].call(request)
        if answer.data.get("lost"):
            raise Restarted
        if "error" in answer.data:
            raise NormDNNError(f"Parameter server {server}: {answer.data['error']}")
        return answer

    def each(self, method: str, arrays: Sequence[Any] = (), **data: Any) -> list[Message]:
        """Calls them all at once, each with its own list of `arrays`."""

        def one(server: int) -> Message:
            return self.call(server, method, arrays[server] if arrays else (), **data)

        return list(self._pool.map(one, range(self.count)))

    def pull(
        self, rows: dict[int, np.ndarray], dense: bool
    ) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Some rows of the tables with these numbers and, if asked, the dense weights."""
        owners = [[own % self.count == n for own in rows.values()] for n in range(self.count)]
        asked = [
            [own[chosen] // self.count for own, chosen in zip(rows.values(), one, strict=True)]
            for one in owners
        ]
        start, told, found = time.monotonic(), False, []
        pull = partial(self.each, "pull", asked, tables=list(rows), dense=dense, step=self.step)
        while not all(map(attrgetter("data"), answers := pull())):
            if time.monotonic() - start > transport.PATIENCE:
                raise NormDNNError("A worker is lost. The same command resumes once it is back.")
            if not told and (told := time.monotonic() - start > _QUIET_SECONDS):
                logger.warning("Waiting for a worker")
        for i, own in enumerate(rows.values()):
            found.append(np.empty((len(own), answers[0].arrays[i].shape[1]), np.float32))
            for chosen, answer in zip(owners, answers, strict=True):
                found[-1][chosen[i]] = answer.arrays[i]
        weights = [answer.arrays[len(rows) :] for answer in answers]
        total = sum(map(len, weights))
        return found, [weights[n % self.count][n // self.count] for n in range(total)]

    def push(
        self, rows: list[np.ndarray], gradients: list[np.ndarray], dense: list[np.ndarray]
    ) -> None:
        """Sends this step's gradients of each table's rows and of the dense weights."""
        sent = []
        for server in range(self.count):
            chosen = [np.flatnonzero(own % self.count == server) for own in rows]
            sent.append(
                [own[x] // self.count for own, x in zip(rows, chosen, strict=True)]
                + [own[x] for own, x in zip(gradients, chosen, strict=True)]
                + dense[server :: self.count]
            )
        self.each("push", sent, step=self.step, worker=self._worker)
        self.step += 1

    def put_dense(self, weights: list[np.ndarray]) -> None:
        self.each("put_dense", [weights[n :: self.count] for n in range(self.count)])

    def read_table(self, table: int, copy: str | int, shape: Sequence[int]) -> np.ndarray:
        """A whole table's `own` or `best` values, or its optimizer's slot of that number."""
        whole = np.empty(shape, np.float32)
        for start, block in self._blocks(whole):
            stop = start + -(-len(block) // self.count)
            for n, answer in enumerate(
                self.each("read", table=table, copy=copy, rows=[start, stop])
            ):
                block[n :: self.count] = answer.arrays[0][: len(block[n :: self.count])]
        return whole

    def write_table(self, table: int, copy: str | int, whole: np.ndarray) -> None:
        for start, block in self._blocks(whole):
            own = [[block[n :: self.count]] for n in range(self.count)]
            self.each("write", own, table=table, copy=copy, start=start)

    def _blocks(self, whole: np.ndarray) -> list[tuple[int, np.ndarray]]:
        """Consecutive rows, and where each server's share of them starts in its own."""
        step = max(1, _CELLS_AT_ONCE // whole.shape[1] // self.count) * self.count
        return [(n // self.count, whole[n : n + step]) for n in range(0, len(whole), step)]

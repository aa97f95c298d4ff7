"""Dealing rows from many tasks to many others, in work that grows with the rows.

If each receiver read a slice of each sender's file, the reads would grow with their product. So a
file has at most `FAN_OUT` slices. With more receivers a slice is for a range of them, and further
jobs join such slices and cut them finer. A receiver gets its rows in the senders' order.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from normdnn_keras.pipelines.jobs.runner import Runner
from normdnn_keras.storage.arrays import from_batch, to_batch
from normdnn_keras.storage.files import read_range, writing
from normdnn_keras.storage.paths import Location, StorePath
from normdnn_keras.threads import overlapped

FAN_OUT = 64

_TO = "[to]"


class Slice(NamedTuple):
    """Some bytes of a file, which hold so many rows."""

    path: Location
    start: int
    stop: int
    rows: int


Slices = list[Slice]


def partition_of(keys: np.ndarray, partitions: int) -> np.ndarray:
    """The receiver of each hashed key."""
    return (((keys & 0xFFFFFFFF) * partitions) >> 32).astype(np.min_scalar_type(partitions))


@dataclass(frozen=True)
class Exchange:
    """Its files' names start as `stem` does."""

    stem: Location
    receivers: int

    @property
    def _rounds(self) -> int:
        return next(n for n in range(1, 64) if FAN_OUT**n >= self.receivers)

    @property
    def _fan(self) -> int:
        return math.ceil(self.receivers ** (1 / self._rounds))

    def send(
        self, sender: int, rows: Mapping[str, Any], to: np.ndarray
    ) -> tuple[Slices, np.ndarray]:
        """Writes a task's rows. Also returns their order by receiver."""
        return self._write(0, sender, rows, to)

    def deliver(self, runner: Runner, sent: Sequence[Slices]) -> list[Slices]:
        """What each receiver has to `receive`, given what each sender wrote."""
        fan, ranges = self._fan, _by_slice(sent)
        for round_ in range(1, self._rounds):
            ranges = ranges[: -(-self.receivers // fan ** (self._rounds - round_))]
            joins = [[own[i : i + fan] for i in range(0, len(own), fan)] for own in ranges]
            tasks = [(round_, n, x) for n, x in enumerate(x for own in joins for x in own)]
            files = iter(runner.map("Regroup", self._regroup, tasks))
            ranges = [finer for own in joins for finer in _by_slice([next(files) for _ in own])]
        return ranges[: self.receivers]

    def _regroup(self, task: tuple[int, int, Slices]) -> Slices:
        round_, number, slices = task
        rows = receive(slices)
        return self._write(round_, number, rows, rows.pop(_TO))[0]

    def _write(
        self, round_: int, number: int, rows: Mapping[str, Any], to: np.ndarray
    ) -> tuple[Slices, np.ndarray]:
        width = self._fan ** (self._rounds - 1 - round_)
        batch, order = (
            to_batch({**rows, _TO: to} if width > 1 else rows),
            np.argsort(to, stable=True),
        )
        batch = batch.take(order) if (to[1:] < to[:-1]).any() else batch
        sizes = np.bincount(to.astype(np.intp) // width % self._fan, minlength=self._fan)
        path, slices = self.stem.with_name(f"{self.stem.name}-{round_}-{number}"), []
        with writing(path) as sink:
            for first, last in pairwise([0, *sizes.cumsum().tolist()]):
                start = sink.tell()
                with pa.ipc.new_stream(sink, batch.schema) as writer:
                    writer.write_batch(batch[first:last])
                slices.append(Slice(path, start, sink.tell(), last - first))
        return slices, order


def receive(slices: Slices) -> dict[str, Any]:
    """The rows of these slices."""

    def read(one: Slice) -> pa.RecordBatch:
        return pa.ipc.open_stream(read_range(one.path, one.start, one.stop)).read_next_batch()

    filled = [one for one in slices if one.rows] or slices[:1]
    each = overlapped if isinstance(filled[0].path, StorePath) else map
    return from_batch(pa.concat_batches(list(each(read, filled))))


def _by_slice(files: Sequence[Slices]) -> list[Slices]:
    return [list(own) for own in zip(*files, strict=True)]

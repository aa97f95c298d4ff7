"""The record of which rows a run has counted, so that none is counted twice."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from normdnn_keras.config import DataConfig
from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines.jobs import repeats
from normdnn_keras.pipelines.jobs.parts import Part, StagedLog
from normdnn_keras.pipelines.jobs.splitting import sample_times
from normdnn_keras.storage.arrays import Arrays, concatenate, read_arrays, select, write_arrays
from normdnn_keras.storage.paths import Location

MOST_ROWS = 20_000_000
"""The record keeps the latest rows."""


def refuse_twice(log: StagedLog, earlier: list[str]) -> None:
    """Refuses two sources with the same rows, or one that an earlier run had."""
    seen = dict.fromkeys(earlier, "a file that an earlier run of this warm start was given")
    for _, name, digest in log.digests:
        if digest in seen:
            raise NormDNNError(f"{name} holds the same rows as {seen[digest]}. Give each row once.")
        seen[digest] = name


def skip_counted(
    log: StagedLog, earlier: Location | None, record: Location, *, strict: bool
) -> tuple[StagedLog, int]:
    """Marks the rows that are in the `earlier` record, and writes the record with the others.

    Args:
        strict: Also mark the rows from before the clock's horizon, and those that repeat another.

    Returns:
        The log with its marks and its new horizon, and how many rows were marked.
    """
    assert log.clock is not None
    horizon, floor = log.clock.horizon, -np.inf
    if log.rows_to_split > MOST_ROWS and not strict:
        floor = float(np.nanquantile(sample_times(log), 1 - MOST_ROWS / log.rows_to_split))
    job = _Job(log.config, earlier, (horizon or -np.inf) if strict else None, floor)
    found = log.runner.survey("Find counted rows", job, log.own_parts)
    marks, rows = [own for own, _ in found], concatenate([own for _, own in found])
    if strict:
        is_first = np.zeros(len(rows["key"]), bool)
        is_first[np.unique(rows["key"], return_index=True)[1]] = True
        ends = np.cumsum([len(own["key"]) for _, own in found])
        for bits, own in zip(
            marks, np.split(np.where(is_first, -1, rows["place"]), ends), strict=False
        ):
            np.bitwise_or.at(bits, own[own >= 0] // 8, (128 >> own[own >= 0] % 8).astype(np.uint8))
        rows = select(rows, is_first)
    rows = concatenate([job.known, rows])
    if len(rows["time"]) > MOST_ROWS:
        floor = max(floor, np.partition(rows["time"], -MOST_ROWS // 2)[-MOST_ROWS // 2])
    if floor > -np.inf:
        rows, horizon = select(rows, rows["time"] >= floor), float(max(floor, horizon or floor))
    write_arrays(record, rows)

    skipped = {p.path: x.tobytes() for p, x in zip(log.own_parts, marks, strict=True) if x.any()}
    parts = [replace(part, skipped=skipped.get(part.path, b"")) for part in log.parts]
    log = replace(log, parts=parts, clock=log.clock.model_copy(update={"horizon": horizon}))
    return log, sum(int(np.bitwise_count(bits).sum()) for bits in marks)


@dataclass(frozen=True)
class _Job:
    """Marks the rows before a `horizon`, and leaves those before the `floor` off the record."""

    config: DataConfig
    earlier: Location | None
    horizon: float | None
    floor: float

    @cached_property
    def known(self) -> Arrays:
        none = {"key": np.zeros(0, np.int64), "time": np.zeros(0)}
        return read_arrays(self.earlier) if self.earlier else none

    def __call__(self, part: Part) -> tuple[np.ndarray, Arrays]:
        """The part's marks as bits, and its rows for the record."""
        block, known = part.load(self.config, cells=False), self.known
        assert block.time is not None
        once = part.once(block.rarity) & (self.horizon is not None)
        keys = repeats.event_keys(block.content, block.label, once)
        low, high = np.nanmin(block.time, initial=np.inf), np.nanmax(block.time, initial=-np.inf)
        near = known["key"][(known["time"] >= low) & (known["time"] <= high)]
        marked = np.array(pc.is_in(keys, pa.array(near)))
        if self.horizon is not None:
            marked |= ~(block.time >= self.horizon)
        rows = {"key": keys, "time": block.time, "place": np.arange(len(keys), dtype=np.int32)}
        return np.packbits(marked), select(rows, ~marked & (block.time >= self.floor))

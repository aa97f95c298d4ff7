"""The record of which rows a run has counted, so that none is counted twice."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines.jobs import repeats
from normdnn_keras.pipelines.jobs.staging import StagedLog
from normdnn_keras.storage.arrays import Arrays, concatenate, read_arrays, select, write_arrays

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
    log: StagedLog, earlier: Path | None, record: Path, horizon: float | None, *, strict: bool
) -> tuple[int, float | None]:
    """Marks the rows that are in the `earlier` record, and writes the record with the others.

    Args:
        horizon: The time before which the earlier record is incomplete.
        strict: Also mark the rows from before it, and those that repeat another of this log.

    Returns:
        How many were marked, and the new horizon.
    """
    known = read_arrays(earlier) if earlier else {"key": np.zeros(0, np.int64), "time": np.zeros(0)}
    kept: list[Arrays] = [known]
    skipped = 0
    for part, block in log.blocks():
        assert block.time is not None
        rows = {
            "key": repeats.event_keys(block.content, block.label, part.once(block.rarity) & strict),
            "time": block.time,
        }
        low, high = np.nanmin(block.time, initial=np.inf), np.nanmax(block.time, initial=-np.inf)
        near = [
            own["key"][(own["time"] >= low) & (own["time"] <= high)]
            for own in (kept if strict else [known])
        ]
        marked = np.array(pc.is_in(rows["key"], pa.array(np.concatenate(near))))
        if strict:
            marked |= ~np.isin(np.arange(len(marked)), np.unique(rows["key"], return_index=True)[1])
            marked |= ~(block.time >= (horizon or -np.inf))
        if marked.any():
            np.save(part.path.with_suffix(".skipped.npy"), marked)
        skipped += int(marked.sum())
        kept.append(select(rows, ~marked & np.isfinite(block.time)))
        if sum(len(own["key"]) for own in kept[1:]) > MOST_ROWS:
            kept[1:], horizon = _latest(kept[1:], horizon)
    [latest], horizon = _latest(kept, horizon)
    write_arrays(record, latest)
    return skipped, horizon


def _latest(kept: list[Arrays], horizon: float | None) -> tuple[list[Arrays], float | None]:
    rows = concatenate(kept)
    if len(rows["time"]) <= MOST_ROWS:
        return [rows], horizon
    start = float(np.partition(rows["time"], -MOST_ROWS // 2)[-MOST_ROWS // 2])
    return [select(rows, rows["time"] >= start)], max(start, horizon or start)

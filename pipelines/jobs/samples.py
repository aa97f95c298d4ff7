"""The samples of raw rows that a run keeps."""

import numpy as np
import pyarrow as pa

from normdnn_keras.pipelines.history import HOUR
from normdnn_keras.pipelines.jobs import repeats
from normdnn_keras.pipelines.jobs.parts import StagedBlock, StagedLog
from normdnn_keras.pipelines.splits import SKIPPED, SPLITS, draw
from normdnn_keras.storage.arrays import Arrays, concatenate, select, write_arrays
from normdnn_keras.storage.paths import Location

_SAMPLE_ROWS = 1000
_PROFILE_ROWS, _PROFILE_CELLS = 50_000, 2_000_000


def write_profile(log: StagedLog, path: Location) -> None:
    """The keys of the cells in a sample of the latest day's rows, which the gate compares."""
    start = log.end - max(24 * HOUR, log.clock.interval) if log.clock else -np.inf

    def order(block: StagedBlock) -> np.ndarray:
        return block.row if block.time is None else block.time

    def latest(block: StagedBlock) -> np.ndarray:
        return (block.split != SKIPPED) & ~(order(block) <= start)

    counts = log.survey("Count latest rows", lambda block: int(latest(block).sum()))
    share = min(_PROFILE_ROWS, _PROFILE_CELLS // len(log.config.features)) / max(1, sum(counts))

    def sampled(block: StagedBlock) -> tuple[list[pa.Array], Arrays]:
        chosen = np.flatnonzero(latest(block) & (draw(block.row, "sample") < share))
        cells = [x.take(chosen).dictionary_decode() for x in block.cells.values()]
        return cells, {"label": block.label[chosen], "order": order(block)[chosen]}

    parts = [part for part, count in zip(log.own_parts, counts, strict=True) if count]
    found = log.survey("Profile", sampled, cells=True, parts=parts or log.own_parts[:1])
    columns = map(pa.concat_arrays, zip(*(cells for cells, _ in found), strict=True))
    keys = np.stack([repeats.cell_keys(x.dictionary_encode()) for x in columns], axis=1)
    rows = {"keys": keys} | concatenate([own for _, own in found])
    write_arrays(path, select(rows, np.argsort(rows["order"], kind="stable")))


def write_sample(log: StagedLog, path: Location) -> None:
    """The raw cells of the first validation rows, on which an export is checked."""
    block = log.parts[log.splits["valid"].first_part].load(log.config)
    chosen = np.flatnonzero(block.split == SPLITS.index("valid"))[:_SAMPLE_ROWS]
    cells = {name: x.take(chosen).dictionary_decode() for name, x in block.cells.items()}
    write_arrays(path, {name: column.dictionary_encode() for name, column in cells.items()})

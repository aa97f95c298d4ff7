"""The reading job: every file is parsed once, into parts. Small files share a task and a part."""

import pickle
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from normdnn_keras.config.data import DataConfig
from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines import readers
from normdnn_keras.pipelines.jobs import repeats
from normdnn_keras.pipelines.jobs.parts import Part, StagedLog
from normdnn_keras.pipelines.jobs.rejects import Rejects
from normdnn_keras.pipelines.jobs.runner import Runner
from normdnn_keras.pipelines.readers.base import BLOCK_BYTES, BLOCK_ROWS
from normdnn_keras.pipelines.readers.sources import File
from normdnn_keras.pipelines.readers.tables import TABLE_BYTES
from normdnn_keras.pipelines.side_tables import SideTable, path_of
from normdnn_keras.pipelines.splits import Split
from normdnn_keras.storage.arrays import concatenate, write_arrays
from normdnn_keras.storage.files import read_range, write_bytes
from normdnn_keras.storage.paths import Location

_FEWEST_ROWS = 20
"""Smaller files may be alike by chance."""
_MOST_EVENTS = 2**23
"""What the built histories of one part may hold."""
_USUAL_COMPRESSION, _FEWEST_TASKS = 5, 16
_LEAST_BYTES = BLOCK_BYTES // 256
"""Reading a smaller file takes about as long."""


class _Piece(NamedTuple):
    """`source` numbers its source among all."""

    source: int
    piece: readers.Piece


class _Staged(NamedTuple):
    """What became of one block. Its part also holds its `rejected` rows, at that place."""

    source: int
    part: Location
    accepted: int
    lines: int
    skipped_lines: int
    digest: int
    rejected: int | None


def read(
    sources: Mapping[Split, Sequence[readers.Source]],
    data: DataConfig,
    runner: Runner,
    rejects: Rejects,
    tables: Location,
) -> StagedLog:
    """Reads the sources, and joins the `tables`. Those under `train` are still to be split."""
    listed = [(split, source) for split in sources for source in sources[split]]
    plans = runner.survey("Plan", partial(_plan, data), [source for _, source in listed])
    tasks = _bundles([(split, *plan) for (split, _), plan in zip(listed, plans, strict=True)])
    staged = runner.map("Read", _Job(data, runner.scratch, tables), list(enumerate(tasks)))

    parts: dict[Location, Part] = {}
    rows, lines, digests = dict.fromkeys(sources, 0), [0] * len(listed), defaultdict[int, int](int)
    with rejects.listing():
        for block in (block for own in staged for block in own):
            split, source = listed[number := block.source]
            lines[number] += block.skipped_lines
            rejected = []
            if block.rejected is not None:
                rejected = pickle.loads(read_range(block.part.with_suffix(f".bad{block.rejected}")))
            rejects.add(source.name, lines[number], block.accepted, rejected)
            if block.accepted and block.part not in parts:
                parts[block.part] = Part(
                    block.part, rows[split], None if split == "train" else split
                )
            rows[split] += block.accepted
            lines[number] += block.lines
            digests[number] += block.digest
    rejects.check(data.max_bad_share)
    for split in sources:
        if not rows[split]:
            raise NormDNNError(
                f"{', '.join(source.name for source in sources[split])} holds no rows."
            )
    keys = [
        (split, source.name, f"{digests[number] % 2**64:016x}")
        for number, (split, source) in enumerate(listed)
        if rejects.accepted[source.name] >= _FEWEST_ROWS
    ]
    return _with_repeats(StagedLog(data, runner, list(parts.values()), rows["train"], keys, 0))


def _with_repeats(log: StagedLog) -> StagedLog:
    total = log.rows_to_split
    sample = log.survey(
        "Find repeats",
        lambda block: repeats.sample(block.content, block.label, block.rarity, total),
    )
    if not (share := repeats.repeated_share(concatenate(sample), total)):
        return log
    return replace(log, parts=[replace(p, repeats_among=total) for p in log.parts], repeated=share)


def _plan(data: DataConfig, source: readers.Source) -> tuple[list[readers.Piece], int]:
    """A source's pieces, and about as many bytes as a text file of each would have."""
    if isinstance(source, File):
        pieces, size = readers.plan(source, data), source.stat()[0]
        if len(pieces) == 1 and (source.compression() or pieces[0].layout.types):
            size *= _USUAL_COMPRESSION
    else:
        pieces, size = readers.plan(source, data, piece_bytes=TABLE_BYTES), source.table.nbytes
    return pieces, max(size, _LEAST_BYTES) if len(pieces) == 1 else BLOCK_BYTES


def _bundles(plans: Sequence[tuple[Split, list[readers.Piece], int]]) -> list[list[_Piece]]:
    """Consecutive pieces of one split, up to about a block's size or a share of a small log."""
    most = min(BLOCK_BYTES, sum(len(pieces) * size for _, pieces, size in plans) // _FEWEST_TASKS)
    bundles: list[list[_Piece]] = []
    last, room = None, 0
    for number, (split, pieces, size) in enumerate(plans):
        for piece in pieces:
            if split != last or size > room:
                bundles.append([])
                last, room = split, most
            bundles[-1].append(_Piece(number, piece))
            room -= size
    return bundles


@dataclass(frozen=True)
class _Job:
    config: DataConfig
    scratch: Location
    folder: Location

    @cached_property
    def _tables(self) -> list[SideTable]:
        return [SideTable.load(path_of(self.folder, join.name)) for join in self.config.joins]

    def __call__(self, task: tuple[int, list[_Piece]]) -> list[_Staged]:
        number, pieces = task
        return [
            staged
            for place, blocks in enumerate(self._gathered(pieces))
            for staged in self._write(self.scratch / f"{number:06d}-{place:06d}.arrow", blocks)
        ]

    def _gathered(self, pieces: list[_Piece]) -> Iterator[list[tuple[int, int, readers.Block]]]:
        """Each part's blocks, with their sources and the lines that are skipped before them."""
        events = sum(history.length for history in self.config.histories)
        most = min(BLOCK_ROWS, _MOST_EVENTS // max(events, 1))
        held, rows = list[tuple[int, int, readers.Block]](), 0
        for source, piece in pieces:
            skipped = piece.skipped_lines
            piece = replace(piece, block_rows=min(piece.block_rows, most))
            for block in readers.read(piece, self.config):
                if held and rows + block.features.num_rows > most:
                    yield held
                    held, rows = [], 0
                held.append((source, skipped, block))
                rows, skipped = rows + block.features.num_rows, 0
                if len(pieces) == 1:
                    yield held
                    held, rows = [], 0
        if held:
            yield held

    def _write(
        self, path: Location, held: list[tuple[int, int, readers.Block]]
    ) -> Iterator[_Staged]:
        blocks, config = [block for _, _, block in held], self.config
        cells = {
            name: _joined([block.features[name] for block in blocks]).dictionary_encode()
            for name in blocks[0].features.column_names
        }
        arrays = concatenate([block.more for block in blocks])
        for name in ("label", "weight", "time", "group"):
            if getattr(blocks[0], name) is not None:
                arrays[name] = _joined([getattr(block, name) for block in blocks])
        arrays |= repeats.identify(cells, arrays.get("time"))
        for join, table in zip(config.joins, self._tables, strict=True):
            cells |= table.joined(cells[join.key])
        places = {column.name: str(i) for i, column in enumerate(config.features)}
        write_arrays(path.with_suffix(".cells"), {places[name]: x for name, x in cells.items()})
        write_arrays(path, arrays)

        keys, start = repeats.mixed(arrays["content"], arrays["label"].astype(np.float64)), 0
        for place, (source, skipped, block) in enumerate(held):
            if block.rejected:
                write_bytes(path.with_suffix(f".bad{place}"), pickle.dumps(block.rejected))
            own, start = keys[start : start + len(block.features)], start + len(block.features)
            rejected = place if block.rejected else None
            yield _Staged(source, path, len(own), block.lines, skipped, int(own.sum()), rejected)


def _joined(arrays: list[Any]) -> Any:
    if len(arrays) == 1:
        return arrays[0]
    return np.concatenate(arrays) if isinstance(arrays[0], np.ndarray) else pa.concat_arrays(arrays)

"""The jobs that give each row its user's earlier items.

Each part deals its events and its rows' questions out by user. Each partition of the users sorts
its events and answers with a range of them, which the part then spells as a sequence's cell.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from normdnn_keras.config import Column, DataConfig, History
from normdnn_keras.pipelines import lookup, readers
from normdnn_keras.pipelines.detection.side_data import events_config
from normdnn_keras.pipelines.features import cells
from normdnn_keras.pipelines.jobs.merging import partition_of
from normdnn_keras.pipelines.jobs.runner import Runner
from normdnn_keras.pipelines.jobs.staging import Part, StagedLog
from normdnn_keras.pipelines.readers.reading import row_error
from normdnn_keras.pipelines.side_tables import SideTable, columns_of, keys_of, path_of
from normdnn_keras.pipelines.splits import draw
from normdnn_keras.storage.arrays import read_arrays, select, write_arrays

FRESH_SHARE = 0.25
"""The training rows that see all earlier events, as a request that sends its history does.

The others see those before their period, as a request that leaves it to the export does.
"""

_PARTS_PER_PARTITION = 4

Columns = dict[str, Any]
Dealt = tuple[Path, np.ndarray]
"""A file of rows by partition, and where each partition starts."""


def build_histories(
    log: StagedLog,
    events: Sequence[readers.Source],
    folder: Path,
    earlier: Path | None,
    runner: Runner,
    most_users: int,
    until: float = np.inf,
) -> None:
    """Adds each history's cells to the log's parts, and writes the users' latest to `folder`.

    Args:
        earlier: Such a folder, whose events go before these.
        until: Events in `events` after this time are left out.
    """
    data = log.config
    for history in data.histories:
        [column] = columns_of(history.name, data)
        pieces = [
            (piece, own)
            for source in events
            if history.from_events and (own := events_config(source, history, data))
            for piece in readers.plan(source, own)
        ]
        partitions = 1 + (len(log.parts) + len(pieces)) // _PARTS_PER_PARTITION
        before = earlier and path_of(earlier, history.name)
        job = _Job(
            log.without_parts(),
            history,
            column,
            partitions,
            path_of(runner.scratch, history.name, ""),
            until,
        )
        dealt = runner.map("Deal events", job.deal, list(enumerate([*log.parts, *pieces])))
        job = replace(job, dealt=dealt, before=before if before and before.exists() else None)
        sorted_paths = runner.map("Sort events", job.answer, range(partitions))
        if log.parts:
            runner.map("Spell histories", job.spell, list(enumerate(log.parts)))
        _keep(
            _joined([read_arrays(path) for path in sorted_paths]), column, data, folder, most_users
        )


@dataclass(frozen=True)
class _Job:
    log: StagedLog
    history: History
    column: Column
    partitions: int
    stem: Path
    until: float
    dealt: Sequence[tuple[Dealt, Dealt]] = ()
    before: Path | None = None

    def deal(self, task: tuple[int, Any]) -> tuple[Dealt, Dealt]:
        number, source = task
        events, questions = (
            self._of_part(source) if isinstance(source, Part) else self._of_file(*source)
        )

        def write(rows: Columns, kind: str) -> Dealt:
            partition = partition_of(rows["user"], self.partitions)
            write_arrays(
                path := self._path(kind, number), _taken(rows, np.argsort(partition, kind="stable"))
            )
            return path, np.append(0, np.bincount(partition, minlength=self.partitions).cumsum())

        return write(events, "events"), write(questions, "questions")

    def _of_part(self, part: Part) -> tuple[Columns, Columns]:
        block, clock = part.load(self.log.config), self.log.clock
        assert block.time is not None and clock is not None
        user, item = block.cells[self.history.user], block.cells[self.history.item]
        is_event = (block.label > 0) | (self.log.config.labels == "real")
        is_event &= part.split is None and not self.history.from_events
        is_fresh = (block.split == 0) & (draw(block.key, "fold", 1) < FRESH_SHARE)
        times = np.nan_to_num(block.time, nan=-1e15)
        questions = {
            "user": keys_of(user),
            "row": np.arange(len(times)),
            "fresh": is_fresh.view(np.int8),
        }
        questions["time"] = np.where(is_fresh, times, clock.start(times))
        return _events(user, item, block.time, is_event), questions

    def _of_file(self, piece: readers.Piece, config: DataConfig) -> tuple[Columns, Columns]:
        found, lines = [_no_events()], 0
        for block in readers.read(piece, config):
            if block.rejected:
                raise row_error(piece, lines, block.rejected[0])
            assert block.time is not None
            user, item = block.features.columns
            found.append(_events(user, item, block.time, block.time <= self.until))
            lines += block.lines
        none = np.zeros(0, np.int64)
        return _joined(found), {
            "user": none,
            "row": none,
            "fresh": none.astype(np.int8),
            "time": np.zeros(0),
        }

    def answer(self, partition: int) -> Path:
        """Writes the partition's events in order, each question's range of them, and the latest."""
        found = [_no_events(), *(_slice(own, partition) for own, _ in self.dealt)]
        if self.before is not None:
            old = read_arrays(self.before)
            found.append(
                _taken(old, np.flatnonzero(partition_of(old["user"], self.partitions) == partition))
            )
        events = _joined(found)
        names = np.stack([events["user"], events["time"].view(np.int64), keys_of(events["item"])])
        order = np.lexsort((names[2], events["time"], events["user"]))
        # An event that was given before counts once.
        events = _taken(events, order[np.diff(names[:, order], prepend=-1).any(axis=0)])
        write_arrays(self._path("sorted", partition), events)

        count, users = len(events["user"]), events["user"]
        asked = [_slice(own, partition) for _, own in self.dealt]
        user, time = (
            np.concatenate([events[name][:0], *(own[name] for own in asked)])
            for name in ("user", "time")
        )
        # The sort is stable, so a question comes before the events of its own moment.
        order = np.lexsort((np.append(time, events["time"]), np.append(user, users)))
        stop = np.empty(len(order), np.int64)
        stop[order] = np.cumsum(order >= len(user))
        stop = stop[: len(user)]
        start = np.maximum(np.searchsorted(users, user), stop - self.history.length)
        write_arrays(self._path("ranges", partition), {"start": start, "stop": stop})

        is_latest = np.searchsorted(users, users, "right") - np.arange(count) <= self.history.length
        write_arrays(
            path := self._path("latest", partition), _taken(events, np.flatnonzero(is_latest))
        )
        return path

    def spell(self, task: tuple[int, Part]) -> None:
        number, part = task
        asked = self.dealt[number][1]
        firsts = sum(
            (np.diff(own[1]) for _, own in self.dealt[:number]), np.zeros(self.partitions, int)
        )
        texts, codes = [pa.array([], pa.binary())], np.empty(asked[1][-1], np.int32)
        for partition in np.flatnonzero(np.diff(asked[1])).tolist():
            own, first = _slice(asked, partition), firsts[partition]
            ranges = select(
                read_arrays(self._path("ranges", partition)), slice(first, first + len(own["row"]))
            )
            names = 2 * ranges["stop"] * (ranges["start"] < ranges["stop"]) + own["fresh"]
            _, distinct, code = np.unique(names, return_index=True, return_inverse=True)
            codes[own["row"]] = code + sum(map(len, texts))
            items = read_arrays(self._path("sorted", partition))["item"]
            starts, stops = select(ranges, distinct).values()
            texts.append(_spelled(items, starts, stops, own["fresh"][distinct] > 0, self.column))
        spelled = pa.DictionaryArray.from_arrays(codes, pa.concat_arrays(texts))
        write_arrays(part.added(self.column.name), {"cells": spelled})

    def _path(self, kind: str, number: int) -> Path:
        return self.stem.with_suffix(f".{kind}-{number}")


def _keep(latest: Columns, column: Column, data: DataConfig, folder: Path, most_users: int) -> None:
    """Writes the events of the users who were seen last, and the asset of their histories."""
    starts = np.flatnonzero(np.diff(latest["user"], prepend=-1))
    stops = np.append(starts[1:], len(latest["user"]))[: len(starts)]
    is_kept = np.zeros(len(starts), bool)
    is_kept[np.argsort(-latest["time"][stops - 1], kind="stable")[:most_users]] = True
    write_arrays(
        path_of(folder, column.name), _taken(latest, np.flatnonzero(is_kept.repeat(stops - starts)))
    )
    starts, stops = starts[is_kept], stops[is_kept]
    text = _spelled(latest["item"], starts, stops, np.zeros(len(starts), bool), column)
    table = SideTable.of(latest["user"][starts], {column.name: text}, data)
    lookup.write_asset(table, column.name, data, folder)


def _spelled(
    items: pa.DictionaryArray,
    starts: np.ndarray,
    stops: np.ndarray,
    is_fresh: np.ndarray,
    column: Column,
) -> pa.Array:
    """A stale history ends with a separator. Of the empty ones, it is the fresh one that does."""
    offsets, separator = np.append(0, np.cumsum(stops - starts)), column.separator.encode()
    chosen = np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(stops - starts)
    lists = pa.LargeListArray.from_arrays(offsets, items.take(chosen).dictionary_decode())
    ends = pc.if_else(is_fresh == (starts == stops), separator, b"")
    return pc.binary_join_element_wise(pc.binary_join(lists, separator), ends, b"")


def _events(
    user: pa.DictionaryArray, item: pa.DictionaryArray, times: np.ndarray, chosen: np.ndarray
) -> Columns:
    for own in (user, item):
        chosen = chosen & cells.is_present(own.dictionary)[own.indices.to_numpy()]
    rows = {"user": keys_of(user), "time": times, "item": item}
    return _taken(rows, np.flatnonzero(chosen & np.isfinite(times)))


def _no_events() -> Columns:
    return {"user": np.zeros(0, np.int64), "time": np.zeros(0), "item": pa.array([], cells.CELLS)}


def _slice(dealt: Dealt, partition: int) -> Columns:
    return select(read_arrays(dealt[0]), slice(*dealt[1][partition : partition + 2]))


def _taken(rows: Columns, chosen: np.ndarray) -> Columns:
    return {n: cells.taken(x, chosen) if n == "item" else x[chosen] for n, x in rows.items()}


def _joined(pieces: Sequence[Columns]) -> Columns:
    items = pa.concat_arrays([own["item"].dictionary_decode() for own in pieces])
    rows = {name: np.concatenate([own[name] for own in pieces]) for name in ("user", "time")}
    return rows | {"item": items.dictionary_encode()}

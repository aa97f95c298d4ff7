"""The jobs that give each row its user's earlier items.

Each part deals its events and its rows' questions out by user. Each partition of the users sorts
its events, and answers with a range of them, spelled as a sequence's cell.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from normdnn_keras.config import Column, DataConfig, History
from normdnn_keras.pipelines import lookup, readers
from normdnn_keras.pipelines.detection.side_data import events_config
from normdnn_keras.pipelines.features import cells
from normdnn_keras.pipelines.jobs.exchange import Exchange, Slices, partition_of, receive
from normdnn_keras.pipelines.jobs.parts import Part, StagedLog
from normdnn_keras.pipelines.readers.reading import row_error
from normdnn_keras.pipelines.side_tables import SideTable, columns_of, keys_of, name_of, path_of
from normdnn_keras.pipelines.splits import draw
from normdnn_keras.storage.arrays import read_arrays, write_arrays
from normdnn_keras.storage.paths import Location
from normdnn_keras.threads import overlapped

FRESH_SHARE = 0.25
"""The training rows that see all earlier events, as a request that sends its history does.

The others see those before their period, as a request that leaves it to the export does.
"""

_PARTS_PER_PARTITION = 4

Columns = dict[str, Any]


def build_histories(
    log: StagedLog,
    events: Sequence[readers.Source],
    folder: Location,
    earlier: Location | None,
    most_users: int,
    until: float = np.inf,
) -> None:
    """Adds each history's cells to the log's parts, and writes the users' latest to `folder`.

    Args:
        earlier: Such a folder, whose events go before these.
        until: Events in `events` after this time are left out.
    """
    data, runner = log.config, log.runner
    for history in data.histories:
        [column] = columns_of(history.name, data)
        pieces = [
            (piece, own)
            for source in events
            if history.from_events and (own := events_config(source, history, data))
            for piece in readers.plan(source, own)
        ]
        partitions = 1 + (len(log.parts) + len(pieces)) // _PARTS_PER_PARTITION
        before, stem = earlier and path_of(earlier, history.name), name_of(history.name)
        job = _Job(
            log.without_parts(),
            history,
            column,
            until,
            before if before and before.exists() else None,
            Exchange(runner.scratch / f"{stem}-events", partitions),
            Exchange(runner.scratch / f"{stem}-asked", partitions),
            Exchange(runner.scratch / f"{stem}-answers", len(log.parts)),
        )
        dealt = runner.map("Deal events", job.deal, list(enumerate([*log.parts, *pieces])))
        inboxes = [
            exchange.deliver(runner, [own[n] for own in dealt]) or [[]] * partitions
            for n, exchange in enumerate((job.events, job.asked))
        ]
        tasks = list(zip(range(partitions), *inboxes, strict=True))
        latest, sent = zip(*runner.map("Sort events", job.answer, tasks), strict=True)
        if log.parts:
            answers = list(zip(log.parts, job.answers.deliver(runner, sent), strict=True))
            runner.survey("Keep histories", job.keep, answers)
        _keep(_joined(overlapped(read_arrays, latest)), column, data, folder, most_users)


@dataclass(frozen=True)
class _Job:
    log: StagedLog
    history: History
    column: Column
    until: float
    before: Location | None
    events: Exchange
    asked: Exchange
    answers: Exchange

    @cached_property
    def _earlier(self) -> Columns:
        return read_arrays(self.before) if self.before else _no_events()

    def deal(self, task: tuple[int, Any]) -> list[Slices]:
        number, source = task
        events, asked = (
            self._of_part(source) if isinstance(source, Part) else self._of_file(*source)
        )
        events["item"] = events["item"].dictionary_decode()
        asked["part"] = np.full(len(asked["row"]), number, np.int32)
        return [
            exchange.send(number, rows, partition_of(rows["user"], exchange.receivers))[0]
            for exchange, rows in ((self.events, events), (self.asked, asked))
        ]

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
            "row": np.arange(len(times), dtype=np.int32),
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
        return _joined(found), _no_questions()

    def answer(self, task: tuple[int, Slices, Slices]) -> tuple[Location, Slices]:
        """Answers the partition's questions, and writes its users' latest events."""
        partition, dealt, asked = task
        old = self._earlier
        found = [_taken(old, partition_of(old["user"], self.events.receivers) == partition)]
        events = _joined([receive(dealt), *found] if dealt else found)
        names = np.stack([events["user"], events["time"].view(np.int64), keys_of(events["item"])])
        order = np.lexsort((names[2], events["time"], events["user"]))
        # An event that was given before counts once.
        events = _taken(events, order[np.diff(names[:, order], prepend=-1).any(axis=0)])
        users, path = (
            events["user"],
            self.log.runner.scratch / f"latest-{self.events.stem.name}-{partition}",
        )
        left = np.searchsorted(users, users, "right") - np.arange(len(users))
        write_arrays(path, _taken(events, left <= self.history.length))
        if not self.answers.receivers:
            return path, []
        questions = receive(asked)
        answers = self._answers(events, questions)
        return path, self.answers.send(partition, answers, questions["part"])[0]

    def _answers(self, events: Columns, asked: Columns) -> Columns:
        """Each row's `text`, or else the row of its part that has the `same`."""
        users, user = events["user"], asked["user"]
        # The sort is stable, so a question comes before the events of its own moment.
        order = np.lexsort((np.append(asked["time"], events["time"]), np.append(user, users)))
        stop = np.empty(len(order), np.int64)
        stop[order] = np.cumsum(order >= len(user))
        stop = stop[: len(user)]
        start = np.maximum(np.searchsorted(users, user), stop - self.history.length)
        names = (asked["part"].astype(np.int64) << 40) + 2 * stop * (start < stop) + asked["fresh"]
        _, first, code = np.unique(names, return_index=True, return_inverse=True)
        texts = _spelled(
            events["item"], start[first], stop[first], asked["fresh"][first] > 0, self.column
        )
        text = texts.take(pa.array(code, mask=first[code] != np.arange(len(code))))
        return {"row": asked["row"], "same": asked["row"][first[code]], "text": text}

    def keep(self, task: tuple[Part, Slices]) -> None:
        part, slices = task
        answers = receive(slices)
        is_first, codes = answers["row"] == answers["same"], np.empty(len(answers["row"]), np.int32)
        codes[answers["row"]] = np.cumsum(is_first) - 1
        codes[answers["row"]] = codes[answers["same"]]
        texts = answers["text"].filter(is_first).cast(pa.binary())
        write_arrays(
            part.added(self.column.name), {"cells": pa.DictionaryArray.from_arrays(codes, texts)}
        )


def _keep(
    latest: Columns, column: Column, data: DataConfig, folder: Location, most_users: int
) -> None:
    """Writes the events of the users who were seen last, and the asset of their histories."""
    starts = np.flatnonzero(np.diff(latest["user"], prepend=-1))
    stops = np.append(starts[1:], len(latest["user"]))[: len(starts)]
    is_kept = np.zeros(len(starts), bool)
    is_kept[np.argsort(-latest["time"][stops - 1], kind="stable")[:most_users]] = True
    write_arrays(path_of(folder, column.name), _taken(latest, is_kept.repeat(stops - starts)))
    starts, stops = starts[is_kept], stops[is_kept]
    text = _spelled(latest["item"], starts, stops, np.zeros(len(starts), bool), column)
    table = SideTable.of(latest["user"][starts], {column.name: text.cast(pa.binary())}, data)
    lookup.write_asset(table, column.name, data, folder)


def _spelled(
    items: pa.DictionaryArray,
    starts: np.ndarray,
    stops: np.ndarray,
    is_fresh: np.ndarray,
    column: Column,
) -> pa.Array:
    """A stale history ends with a separator. Of the empty ones, it is the fresh one that does."""
    separator, nothing = (pa.scalar(x, pa.large_binary()) for x in (column.separator.encode(), b""))
    offsets = np.append(0, np.cumsum(stops - starts))
    chosen = np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(stops - starts)
    spelled = items.dictionary.cast(pa.large_binary()).take(items.indices.take(chosen))
    lists = pa.LargeListArray.from_arrays(offsets, spelled)
    ends = pc.if_else(is_fresh == (starts == stops), separator, nothing)
    return pc.binary_join_element_wise(pc.binary_join(lists, separator), ends, nothing)


def _events(
    user: pa.DictionaryArray, item: pa.DictionaryArray, times: np.ndarray, chosen: np.ndarray
) -> Columns:
    for own in (user, item):
        chosen = chosen & cells.is_present(own.dictionary)[own.indices.to_numpy()]
    rows = {"user": keys_of(user), "time": times, "item": item}
    return _taken(rows, chosen & np.isfinite(times))


def _no_events() -> Columns:
    return {"user": np.zeros(0, np.int64), "time": np.zeros(0), "item": pa.array([], cells.CELLS)}


def _no_questions() -> Columns:
    types = {"user": np.int64, "row": np.int32, "fresh": np.int8, "time": np.float64}
    return {name: np.zeros(0, dtype) for name, dtype in types.items()}


def _taken(rows: Columns, chosen: np.ndarray) -> Columns:
    chosen = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
    return {n: cells.taken(x, chosen) if n == "item" else x[chosen] for n, x in rows.items()}


def _joined(pieces: Sequence[Columns]) -> Columns:
    items = pa.concat_arrays([cells.unwrap(own["item"]) for own in pieces])
    rows = {name: np.concatenate([own[name] for own in pieces]) for name in ("user", "time")}
    return rows | {"item": items.dictionary_encode()}

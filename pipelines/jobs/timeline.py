"""The analysis jobs of a log with event times: every token's history, at every period's start.

Each part sums its events by token and period. Each partition of the keys then replays its tokens'
periods in order, and leaves for every such entry what was known before it. So no worker holds all
the tokens, and no row is ever sorted or moved.
"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from normdnn_keras.config import PreprocessConfig
from normdnn_keras.pipelines import features, history
from normdnn_keras.pipelines.features import tokens
from normdnn_keras.pipelines.history import Clock
from normdnn_keras.pipelines.jobs.counting import Counted, write_entries
from normdnn_keras.pipelines.jobs.merging import earlier_tokens, partition_of
from normdnn_keras.pipelines.jobs.runner import Runner
from normdnn_keras.pipelines.jobs.staging import Part, StagedLog
from normdnn_keras.pipelines.splits import SKIPPED, in_sample
from normdnn_keras.pipelines.vocabulary import UNSEEN_ID, commonest
from normdnn_keras.storage.arrays import Arrays, concatenate, read_arrays, select, write_arrays

_NAMING = ("field", "key", "alias")
_PARTS_PER_PARTITION = 2
_DAY = 24 * history.HOUR


@dataclass(frozen=True)
class Timeline:
    """What each row of the log could have known.

    Attributes:
        parts: For each part, where its entries start and end in each partition's file.
        periods: The start of each period that has events, beside the `overall` history before it.
    """

    clock: Clock
    parts: dict[Path, list[tuple[Path, int, int]]]
    periods: Arrays

    def statistics(
        self, part: Part, config: PreprocessConfig, least: np.ndarray
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The statistics of a part's entries, and each field's entry for each row.

        A row without a time has the last entry, which is all zeros.

        Args:
            least: For each field, the count that its served tokens exceed.
        """
        own = read_arrays(part.path.with_suffix(".counts"))
        slices = self.parts[part.path]
        before = concatenate([select(read_arrays(path), slice(*ends)) for path, *ends in slices])
        now = self.clock.start(own["last"])
        overall = select(self.periods, np.searchsorted(self.periods["start"], now))
        table = history.statistics(before, now, overall, config, least[own["field"]])
        table = np.pad(table.astype(np.float16), [(0, 1), (0, 0)])
        return table, read_arrays(part.path.with_suffix(".entries"))


def replay(
    log: StagedLog,
    config: PreprocessConfig,
    runner: Runner,
    earlier: Path | None,
    *,
    is_run: bool = True,
) -> tuple[Arrays, list[Counted], Timeline]:
    """Each token's final history, for `Vocabulary.of`, the parts' observations, and the timeline.

    Args:
        earlier: A vocabulary whose history goes before the log's.
        is_run: If false, tokens keep their ids and their ages, as a refresh needs.
    """
    assert log.clock is not None
    parts = [part for part in log.parts if part.split is None]
    partitions = -(-len(parts) // _PARTS_PER_PARTITION)
    count = partial(_count, log=log.without_parts(), partitions=partitions)
    counted = runner.map("Count", count, parts)

    overall = {name: np.array(x) for name, x in log.clock.overall.items()} or history.empty(1)
    events = concatenate([one.overall for one in counted])
    periods = history.replay(overall, np.zeros(len(events["last"]), int), events, log.clock)
    periods["start"] = log.clock.start(events["last"])
    clock = log.clock.model_copy(update={"overall": {n: x.tolist() for n, x in overall.items()}})

    names = features.token_fields(log.config)
    [missing] = tokens.fixed_keys([b""], names)
    merge = _Merge(
        [(one.path, one.bounds) for one in counted],
        partitions,
        missing,
        [number for number, name in enumerate(names) if name.endswith("[weekday]")],
        clock,
        config,
        earlier,
        is_run,
    )
    paths = runner.map("Merge", merge, range(partitions))
    ends = np.cumsum([np.zeros(partitions, int), *(np.diff(one.bounds) for one in counted)], axis=0)
    slices = {
        part.path: list(
            zip(
                [p.with_suffix(".before") for p in paths],
                ends[i].tolist(),
                ends[i + 1].tolist(),
                strict=True,
            )
        )
        for i, part in enumerate(parts)
    }
    timeline = Timeline(clock, slices, select(periods, np.argsort(periods["start"])))
    return concatenate(list(map(read_arrays, paths))), counted, timeline


def served(
    tokens: Arrays, names: list[str], clock: Clock, config: PreprocessConfig
) -> tuple[np.ndarray, np.ndarray]:
    """The statistics of a vocabulary's tokens, and the count that each field's have to exceed.

    A full vocabulary has lost its rarest tokens, so training must not see such tokens either.
    An hour or a weekday has none, since they would only tell the log's days apart.
    """
    field, count = tokens["field"], tokens["count"][:, 0]
    least = np.full(field.max() + 1, np.inf)
    np.minimum.at(least, field[count > 0], count[count > 0])
    least[np.bincount(field) <= config.max_vocabulary] = 0
    least[[n for n, name in enumerate(names) if name.endswith(("[hour]", "[weekday]"))]] = np.inf
    overall = {name: np.array(x) for name, x in clock.overall.items()}
    return history.statistics(tokens, clock.as_of, overall, config, least[field]), least


def _count(part: Part, log: StagedLog, partitions: int) -> Counted:
    block, clock = part.load(log.config), log.clock
    assert clock is not None and block.time is not None
    rows = np.flatnonzero(np.isfinite(block.time) & (block.split != SKIPPED))
    sample = np.flatnonzero((block.split == 0) & in_sample(block.row, log.rows_to_split))
    times, clicks = block.time[rows], (block.label[rows] > 0).astype(np.float32)
    counts = np.where(clicks, 1, 1 / log.config.negative_rate).astype(np.float32)
    period, periods = _numbered(clock.period(times))

    counted = Counted(part.path.with_suffix(".counts"))
    counted.overall = history.of_events(period, len(periods), times, clicks, counts)
    numbers = {name: number for number, name in enumerate(features.token_fields(log.config))}
    pieces, entries, done = [_no_entries(0)], {}, 0
    for one in features.encoded(log.config):
        seen, counted.observed[one.name] = one.observe(block.cells, rows, sample)
        if seen is None:
            continue
        entry, codes = _numbered(
            seen.found.astype(np.int64) * len(periods) + period.repeat(seen.lengths)
        )
        events = history.of_events(
            entry, len(codes), *(x.repeat(seen.lengths) for x in (times, clicks, counts))
        )
        token = codes // max(1, len(periods))
        alias = np.zeros(len(token), np.int64) if seen.aliases is None else seen.aliases[token]
        for name, keys in zip(one.token_fields, seen.keys.T, strict=True):
            field = np.full(len(token), numbers[name], np.int16)
            pieces.append({"field": field, "key": keys[token], "alias": alias} | events)
            if np.ndim(seen.lengths) == 0:
                entries[name] = np.full(len(block.row), -1)
                entries[name][rows] = done + entry
            done += len(token)
    places = np.append(write_entries(counted, concatenate(pieces), partitions), done).astype(
        np.int32
    )
    write_arrays(
        part.path.with_suffix(".entries"), {name: places[x] for name, x in entries.items()}
    )
    return counted


def _numbered(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each code's place among the distinct ones, and those."""
    encoded = pa.array(codes).dictionary_encode()
    return encoded.indices.to_numpy().astype(np.intp), encoded.dictionary.to_numpy()


def _no_entries(size: int) -> Arrays:
    types = zip(_NAMING, (np.int16, np.int64, np.int64), strict=True)
    return {name: np.zeros(size, dtype) for name, dtype in types} | history.empty(size)


@dataclass(frozen=True)
class _Merge:
    files: list[tuple[Path, np.ndarray]]
    partitions: int
    missing: np.ndarray
    weekdays: list[int]
    clock: Clock
    config: PreprocessConfig
    earlier: Path | None
    is_run: bool

    def __call__(self, partition: int) -> Path:
        """Writes the partition's tokens, and beside them each entry's history before its period."""
        events = concatenate(
            [
                select(read_arrays(path), slice(*ends[partition : partition + 2]))
                for path, ends in self.files
            ]
        )
        fields = np.flatnonzero(partition_of(self.missing, self.partitions) == partition)
        absent = _no_entries(len(fields)) | {
            "field": fields.astype(np.int16),
            "key": self.missing[fields],
        }
        old = [earlier_tokens(self.earlier, partition, self.partitions)] if self.earlier else []
        names = concatenate(
            [{name: one[name] for name in _NAMING} for one in (events, *old, absent)]
        )
        numbers, keys = _numbered(names["key"])
        token, others = np.split(numbers, [len(events["key"])])
        example = np.zeros(len(keys), np.intp)
        example[numbers] = np.arange(len(numbers))

        known, age = history.empty(len(keys)), np.zeros(len(keys), np.int32)
        shown, served = (
            np.full(len(keys), np.inf),
            np.zeros((len(keys), history.STATISTICS), np.float32),
        )
        for one in old:
            own = others[: len(one["key"])]
            for name in history.COLUMNS:
                known[name][own] = one[name]
            shown[own] = np.where(one["id"] == UNSEEN_ID, np.inf, one["id"] - 2.0**40)
            age[own], served[own] = one["age"] + self.is_run, one["statistics"]
        before = history.replay(known, token, events, self.clock)
        age[token] = 0
        if self.is_run:
            np.minimum(shown, self._first_shown(token, len(keys), events, before), out=shown)
        is_missing = np.isin(keys, self.missing)
        shown[is_missing] = -np.inf

        found = select(names, example) | known | {"age": age, "shown": shown, "statistics": served}
        found["embedded"] = (shown < np.inf).view(np.uint8)
        found = select(found, is_missing | (age < self.config.expire_after))
        path = self.files[0][0].with_name(f"{partition}.tokens")
        write_arrays(path.with_suffix(".before"), before)
        write_arrays(path, commonest(found, self.missing, self.config.max_vocabulary))
        return path

    def _first_shown(
        self, token: np.ndarray, size: int, events: Arrays, before: Arrays
    ) -> np.ndarray:
        """Each token's first event after the training that would have given it an id.

        A refresh gives none, and training is taken to be daily at most. A weekday waits for its
        third week, before which it would stand for single days.
        """
        clock, times = self.clock, events["first"]
        is_early = np.isin(events["field"], self.weekdays) & (times - before["first"] < 13 * _DAY)
        earned = (before["count"][:, 0] >= self.config.min_count) & ~is_early
        between = min(_DAY, (clock.as_of - clock.overall["first"][0]) / history.FEWEST_PERIODS)
        periods, period = max(1, round(between / clock.interval)), clock.period(times)
        trained, shown = np.full((2, size), np.inf)
        np.minimum.at(trained, token[earned], np.ceil(period[earned] / periods) * periods)
        np.minimum.at(shown, token, np.where(period >= trained[token], times, np.inf))
        return shown

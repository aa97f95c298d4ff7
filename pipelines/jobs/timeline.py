"""The analysis jobs of a log with event times: every token's history, at every period's start.

Each part sums its events by token and period. Each partition of the keys then replays its tokens'
periods in order, and sends back for every such entry what was known before it. So no worker holds
all the tokens, and no row is ever sorted or moved.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from normdnn_keras.config import DataConfig, PreprocessConfig
from normdnn_keras.pipelines import features, history
from normdnn_keras.pipelines.dataset import tasks_of
from normdnn_keras.pipelines.features import tokens
from normdnn_keras.pipelines.history import Clock
from normdnn_keras.pipelines.jobs.counting import Observed
from normdnn_keras.pipelines.jobs.exchange import Exchange, Slices, partition_of, receive
from normdnn_keras.pipelines.jobs.merging import NAMING, PARTS_PER_PARTITION, Merging
from normdnn_keras.pipelines.jobs.parts import Part, StagedLog
from normdnn_keras.pipelines.splits import SKIPPED, in_sample
from normdnn_keras.pipelines.vocabulary import UNSEEN_ID
from normdnn_keras.storage.arrays import Arrays, concatenate, read_arrays, select, write_arrays
from normdnn_keras.storage.paths import Location
from normdnn_keras.threads import on_all_cores

_DAY = 24 * history.HOUR
_AT_ONCE = 2**14


@dataclass(frozen=True)
class Timeline:
    """What each row of the log could have known: for each part, its entries' statistics."""

    clock: Clock
    parts: dict[Location, Slices]


def known_to(part: Part, slices: Slices, least: np.ndarray) -> tuple[np.ndarray, Arrays]:
    """The statistics of a part's entries, and each field's entry for each row.

    A row without a time has the last entry, which is all zeros.

    Args:
        least: For each field, the count that its served tokens exceed.
    """
    own = receive(slices)
    table = np.pad(own["statistics"], [(0, 1), (0, 0)])
    table[:-1][own["count"] <= least[own["field"]]] = 0
    return table, read_arrays(part.path.with_suffix(".entries"))


def replay(
    log: StagedLog, config: PreprocessConfig, earlier: Location | None, *, is_run: bool = True
) -> tuple[Arrays, Sequence[Observed], Timeline]:
    """Each token's final history, for `Vocabulary.of`, the parts' observations, and the timeline.

    Args:
        earlier: A vocabulary whose history goes before the log's.
        is_run: If false, tokens keep their ids and their ages, as a refresh needs.
    """
    assert log.clock is not None
    parts, runner = log.own_parts, log.runner
    exchange = Exchange(runner.scratch / "counts", -(-len(parts) // PARTS_PER_PARTITION))
    count = partial(_count, log=log.without_parts(), exchange=exchange)
    sent, observed, totals = zip(*runner.map("Count", count, list(enumerate(parts))), strict=True)

    events = concatenate(totals)
    overall = {name: np.array(x) for name, x in log.clock.overall.items()}
    overall = overall or history.empty(1, history.further_labels(events))
    periods = history.replay(overall, np.zeros(len(events["last"]), int), events, log.clock)
    starts, first = np.unique(log.clock.start(events["last"]), return_index=True)
    clock = log.clock.model_copy(update={"overall": {n: x.tolist() for n, x in overall.items()}})

    names = features.token_fields(log.config)
    [missing] = tokens.fixed_keys([b""], names)
    back = Exchange(runner.scratch / "known", len(parts))
    merge = _Merge(
        *(runner.scratch, exchange.receivers, missing, config, earlier),
        [number for number, name in enumerate(names) if name.endswith("[weekday]")],
        clock,
        select(periods, first) | {"start": starts},
        back if is_run else None,
    )
    tasks = list(enumerate(exchange.deliver(runner, sent)))
    paths, sent = zip(*runner.map("Merge", merge, tasks), strict=True)
    known = zip((part.path for part in parts), back.deliver(runner, sent), strict=False)
    return merge.gather(paths), observed, Timeline(clock, dict(known))


def _counted_labels(data: DataConfig) -> list[str]:
    """The further labels that have statistics of their own."""
    return [task.key("label") for task in tasks_of(data, "log")[1:] if task.is_binary]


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

    def described(start: int) -> np.ndarray:
        own = {n: tokens[n][start : start + _AT_ONCE] for n in ("field", *history.COLUMNS)}
        return history.statistics(own, clock.as_of, overall, config, least[own["field"]])

    return np.concatenate(on_all_cores(described, range(0, len(field), _AT_ONCE))), least


def _count(
    task: tuple[int, Part], log: StagedLog, exchange: Exchange
) -> tuple[Slices, Observed, Arrays]:
    """Also returns the history of all the part's events in each period."""
    sender, part = task
    block, clock = part.load(log.config), log.clock
    assert clock is not None and block.time is not None
    rows = np.flatnonzero(np.isfinite(block.time) & (block.split != SKIPPED))
    sample = np.flatnonzero((block.split == 0) & in_sample(block.row, log.rows_to_split))
    times, clicks = block.time[rows], (block.label[rows] > 0).astype(np.float32)
    counts = np.where(clicks, 1, 1 / log.config.negative_rate).astype(np.float32)
    period, periods = _numbered(clock.period(times))

    outcomes = times, clicks, counts, *(block.more[n][rows] for n in _counted_labels(log.config))
    overall, observed = history.of_events(period, len(periods), *outcomes), {}
    numbers = {name: number for number, name in enumerate(features.token_fields(log.config))}
    pieces, entries, done = [_no_entries(0, history.further_labels(overall))], {}, 0
    for one in features.encoded(log.config):
        seen, observed[one.name] = one.observe(block.cells, rows, sample)
        if seen is None:
            continue
        entry, codes = _numbered(
            seen.found.astype(np.int64) * len(periods) + period.repeat(seen.lengths)
        )
        events = history.of_events(entry, len(codes), *(x.repeat(seen.lengths) for x in outcomes))
        token = codes // max(1, len(periods))
        alias = np.zeros(len(token), np.int64) if seen.aliases is None else seen.aliases[token]
        for name, keys in zip(one.token_fields, seen.keys.T, strict=True):
            field = np.full(len(token), numbers[name], np.int16)
            pieces.append({"field": field, "key": keys[token], "alias": alias} | events)
            if np.ndim(seen.lengths) == 0:
                entries[name] = np.full(len(block.row), -1)
                entries[name][rows] = done + entry
            done += len(token)
    events = concatenate(pieces) | {"part": np.full(done, sender, np.int32)}
    sent, order = exchange.send(sender, events, partition_of(events["key"], exchange.receivers))
    places = np.full(done + 1, done, np.int32)
    places[order] = np.arange(done)
    write_arrays(
        part.path.with_suffix(".entries"), {name: places[x] for name, x in entries.items()}
    )
    return sent, observed, overall


def _numbered(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each code's place among the distinct ones, and those."""
    encoded = pa.array(codes).dictionary_encode()
    return encoded.indices.to_numpy().astype(np.intp), encoded.dictionary.to_numpy()


def _no_entries(size: int, labels: int) -> Arrays:
    types = zip(NAMING, (np.int16, np.int64, np.int64), strict=True)
    return {name: np.zeros(size, dtype) for name, dtype in types} | history.empty(size, labels)


@dataclass(frozen=True)
class _Merge(Merging):
    """The job.

    Attributes:
        periods: The `start` of each period that has events, and the history of all before it.
        back: Takes each entry's statistics to its part. A refresh has none.
    """

    weekdays: list[int]
    clock: Clock
    periods: Arrays
    back: Exchange | None

    def __call__(self, task: tuple[int, Slices]) -> tuple[Location, Slices]:
        """Writes the partition's tokens, and each entry's statistics before its period."""
        partition, slices = task
        events, fields = receive(slices), self.missing_fields(partition)
        absent = {
            "field": fields.astype(np.int16),
            "key": self.missing[fields],
            "alias": 0 * fields,
        }
        old, labels = self.known_tokens(partition), history.further_labels(events)
        names = concatenate(
            [{name: one[name] for name in NAMING} for one in (events, *old, absent)]
        )
        numbers, keys = _numbered(names["key"])
        token, others = np.split(numbers, [len(events["key"])])
        example = np.zeros(len(keys), np.intp)
        example[numbers] = np.arange(len(numbers))

        known, age = history.empty(len(keys), labels), np.zeros(len(keys), np.int32)
        shown, served = (
            np.full(len(keys), np.inf),
            np.zeros((len(keys), history.statistics_for(labels)), np.float32),
        )
        for one in old:
            own = others[: len(one["key"])]
            for name in history.COLUMNS:
                known[name][own] = one[name]
            shown[own] = np.where(one["id"] == UNSEEN_ID, np.inf, one["id"] - 2.0**40)
            age[own], served[own] = one["age"] + bool(self.back), one["statistics"]
        before = history.replay(known, token, events, self.clock)
        age[token] = 0
        sent: Slices = []
        if self.back:
            sent, _ = self.back.send(partition, self._described(events, before), events["part"])
            np.minimum(shown, self._first_shown(token, len(keys), events, before), out=shown)
        is_missing = np.isin(keys, self.missing)
        shown[is_missing] = -np.inf

        found = select(names, example) | known | {"age": age, "shown": shown, "statistics": served}
        found["embedded"] = (shown < np.inf).view(np.uint8)
        found = select(found, is_missing | (age < self.config.expire_after))
        return self.write(partition, found), sent

    def _described(self, events: Arrays, before: Arrays) -> Arrays:
        table = np.empty(
            (len(events["key"]), history.statistics_for(history.further_labels(events))), np.float16
        )
        for start in range(0, len(table), _AT_ONCE):
            now = self.clock.start(events["last"][own := slice(start, start + _AT_ONCE)])
            overall = select(self.periods, np.searchsorted(self.periods["start"], now))
            table[own] = history.statistics(select(before, own), now, overall, self.config)
        return {"statistics": table, "count": before["count"][:, 0], "field": events["field"]}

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

"""Finds how side tables join a log, and what its histories are built of."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc

from normdnn_keras.config import Column, DataConfig, History, Join
from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines import side_tables
from normdnn_keras.pipelines.detection import roles, times
from normdnn_keras.pipelines.detection.sample import Sample, Values, take_sample
from normdnn_keras.pipelines.readers import Source, names
from normdnn_keras.pipelines.readers.sources import File

_TABLE_ROWS, _EVENT_ROWS = 1_000_000, 5000


@dataclass(frozen=True)
class Joined:
    """A side table's column. `rows` holds the table's row for each of the log's, or -1."""

    source: str
    values: Values
    table: Sample
    rows: np.ndarray

    def choose(self, name: str, label: np.ndarray) -> Column:
        """Its role goes by the table, in which a title is as unique as the key."""
        by_row = np.full(self.table.rows + 1, np.nan, np.float32)
        by_row[self.rows] = label
        column = roles.choose(self.values, self.table, by_row[:-1], keep=False)
        return column.model_copy(update={"name": name})


def attach(
    sample: Sample, config: DataConfig, tables: Sequence[Sequence[Source]]
) -> tuple[Sample, DataConfig, dict[str, Joined]]:
    """The sample with the tables' columns, the settings with their joins, and those columns."""
    joins, joined = {join.name: join for join in config.joins}, dict[str, Joined]()
    matched: list[str] = []
    for sources in tables:
        table = take_sample(sources, side_tables.plain(config), _TABLE_ROWS)
        shared = names.bind(sample.columns, list(table.columns))
        name = _name(sources[0], [*matched, *(history.name for history in config.histories)])
        join = side_tables.join_of(list(table.columns), config, matched) or joins.get(name)
        if join is None or join.key not in shared:
            join = Join(name=name, key=_key(sample, table, shared))
        if join.key not in shared or (key := table.columns[shared[join.key]]).present == 0:
            raise NormDNNError(f"{table.where} has no values of its key {join.key!r}.")
        if key.counts.max() > 1:
            raise _repeated(table, key)
        rows, renamed = _rows(sample.columns[join.key], key), dict(join.renamed)
        known = {own: ours for ours, own in renamed.items()}
        stated = names.bind(
            [c.name for c in config.columns if c.source == join.name], list(table.columns)
        )
        known |= {own: ours for ours, own in stated.items()}
        for own in (own for own in table.columns if own != key.name):
            is_taken = own in shared.values() or own in joined
            ours = known.get(own, f"{join.name}.{own}" if is_taken else own)
            renamed |= {ours: own} if is_taken else {}
            joined[ours] = Joined(join.name, table.columns[own], table, rows)
        joins[join.name] = join.model_copy(update={"renamed": renamed})
        matched.append(join.name)
    columns = {
        name: replace(one.values, name=name, codes=np.append(one.values.codes, -1)[one.rows])
        for name, one in joined.items()
    }
    config = config.model_copy(update={"joins": tuple(joins.values())})
    return replace(sample, columns=sample.columns | columns), config, joined


def _name(source: Source, taken: Sequence[str]) -> str:
    stem = re.sub(r".*/|\..*", "", source.name) if isinstance(source, File) else "table"
    return next(
        name
        for n in range(len(taken) + 1)
        if (name := f"{stem}_{n + 1}" if n else stem) not in taken
    )


def _key(log: Sample, table: Sample, shared: dict[str, str]) -> str:
    """The shared column that tells the table's rows apart."""
    if not shared:
        raise NormDNNError(
            f"{table.where} shares no column with the log. Give its key the log's name for it. "
            + names.listing(list(table.columns))
        )
    ours, own = max(
        shared.items(),
        key=lambda one: (len(table.columns[one[1]].tokens), table.columns[one[1]].is_named("id")),
    )
    if table.columns[own].counts.max(initial=0) > 1:
        raise _repeated(table, table.columns[own])
    return ours


def _repeated(table: Sample, key: Values) -> NormDNNError:
    value = key.tokens[int(key.counts.argmax())].as_py()
    return side_tables.repeated_key(table.where, key.name, value, int(key.counts.max()))


def _rows(ours: Values, theirs: Values) -> np.ndarray:
    row_of = np.full(len(theirs.tokens) + 1, -1)
    row_of[theirs.codes[theirs.codes >= 0]] = np.flatnonzero(theirs.codes >= 0)
    token = np.asarray(pc.index_in(ours.tokens, theirs.tokens).fill_null(-1))
    return row_of[np.append(token, -1)[ours.codes]]


def with_histories(sample: Sample, config: DataConfig, events: Sequence[Source]) -> DataConfig:
    """Names each history, and lists its column."""
    histories, columns = list[History](), {column.name: column for column in config.columns}
    if events and not config.histories:
        raise NormDNNError("--events needs --history USER:ITEM, which names two of their columns.")
    if config.histories and config.time is None:
        raise NormDNNError(
            "--history needs the time of each event, and a split by time. Name the column with "
            "--set data.time=COL."
        )
    dropped = {column.name for column in config.columns if column.role == "drop"}
    for history in (one for one in config.histories if one.name not in dropped):
        taken = {*sample.columns, *(one.name for one in histories)}
        name = history.name or f"{history.item}_history"
        name = f"{history.user}_{name}" if name in taken else name
        has_events = any([events_config(source, history, config) for source in events])  # noqa: C419 (checks each)
        if history.from_events and not has_events:
            raise NormDNNError(
                f"The history {name!r} is built from a file of events. Give it as --events."
            )
        items = sample.columns.get(history.item, sample.columns[history.user]).tokens
        separator = next(s for s in "|;^\x1f" if not pc.any(pc.match_substring(items, s)).as_py())
        new = Column(
            name=name, role="sequence", separator=separator, candidate=history.item, source=name
        )
        reason = f"each {history.user}'s latest {'events' if has_events else 'clicks'}"
        columns[name] = columns.get(name, new).model_copy(
            update={"length": history.length, "reason": reason}
        )
        histories.append(history.model_copy(update={"name": name, "from_events": has_events}))
    config = config.model_copy(
        update={"histories": tuple(histories), "columns": tuple(columns.values())}
    )
    check_events(events, config)
    return config


def check_events(events: Sequence[Source], data: DataConfig) -> None:
    for source in events:
        if not any(one.from_events and events_config(source, one, data) for one in data.histories):
            pairs = " or ".join(
                f"{h.user!r} and {h.item!r}" for h in data.histories if h.from_events
            )
            raise NormDNNError(
                f"{source.name} has the events of no history"
                + (
                    f": it needs the columns {pairs}."
                    if pairs
                    else " that is built from events. They need its user and item columns."
                )
            )


def events_config(source: Source, history: History, data: DataConfig) -> DataConfig | None:
    """How to read a history's events from a source, if it has them."""
    sample = take_sample([source], side_tables.plain(data), _EVENT_ROWS)
    bound = names.bind([history.user, history.item, str(data.time)], list(sample.columns))
    if not {history.user, history.item} <= bound.keys():
        return None
    others = [name for name in sample.columns if name not in bound.values()]
    dated = (
        [bound[str(data.time)]]
        if data.time in bound
        else [n for n in others if times.find_format(sample.columns[n])]
    )
    spelling = times.find_format(sample.columns[dated[0]], stated=True) if len(dated) == 1 else None
    if spelling is None:
        raise NormDNNError(
            f"{source.name} needs the time of each event, in a column called {data.time!r}."
        )
    formats = {column.name: column.format for column in data.columns}
    ids = (
        Column(name=n, role="category", format=formats.get(n)) for n in (history.user, history.item)
    )
    rest = (Column(name=n, role="drop") for n in others if n != dated[0])
    columns = (*ids, Column(name=dated[0], role="drop", format=spelling), *rest)
    return side_tables.plain(data, time=dated[0], columns=columns)

"""Keeping a run's side tables, and checking them against its log."""

import logging
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from normdnn_keras.config import DataConfig
from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines import lookup
from normdnn_keras.pipelines.dataset import DataFolder, tasks_of
from normdnn_keras.pipelines.jobs.parts import StagedBlock, StagedLog
from normdnn_keras.pipelines.side_tables import SideData, SideTable, columns_of, path_of
from normdnn_keras.storage.paths import Location

logger = logging.getLogger(__name__)

_FEWEST_KEYS, _MOST_ROWS = 30, 5_000_000
_TOO_LITTLE_NOISE = 0.6


def keep_tables(
    side: SideData, data: DataConfig, folder: Location, earlier: DataFolder | None, *, adding: bool
) -> None:
    """Writes each table and its asset. One that is not given is the `earlier` one.

    Args:
        adding: Whether a given table adds to the earlier one, or takes its place.
    """
    given = side.by_name(data)
    folder.mkdir(exist_ok=True)
    for join in data.joins:
        older = earlier.latest(path_of(earlier.tables, join.name)) if earlier else None
        wanted = {column.name for column in columns_of(join.name, data)}
        if join.name in given:
            table = SideTable.read(given[join.name], join, data, older if adding else None)
        elif older and older.exists() and wanted <= (old := SideTable.load(older)).cells.keys():
            table = SideTable(old.keys, {n: x for n, x in old.cells.items() if n in wanted})
        else:
            raise NormDNNError(f"The side table {join.name} is needed. Give it with --join.")
        table.save(path_of(folder, join.name))
        lookup.write_asset(table, join.name, data, folder)


def check_tables(log: StagedLog, folder: Location) -> dict[str, int]:
    """Refuses a table that fits no row or gives labels away. Returns each one's unknown rows."""
    data, unknown = log.config, {}
    tasks = tasks_of(data, "log")
    for join in data.joins:
        table = SideTable.load(path_of(folder, join.name))
        sums = np.zeros((len(tasks), 3, len(table.keys)))
        job = _Sums(data, join.key, path_of(folder, join.name), -(-log.rows_to_split // _MOST_ROWS))
        for rows, own in log.survey("Check table", job, cells=True):
            sums[:, :, rows] += own
        unknown[join.name] = count = int(sums[0, 0, -1])
        if count == log.rows_to_split:
            raise NormDNNError(
                f"No {join.key!r} of the log is in {join.name}. Are they spelled alike?"
            )
        if count:
            logger.warning(
                "%s rows (%.1f%%) have a %r that %s lacks, and get missing values",
                *(f"{count:,}", 100 * count / log.rows_to_split, join.key, join.name),
            )
        for column in columns_of(join.name, data):
            if column.role != "number" or column.name in data.allow_leak:
                continue
            figures = table.cells[column.name].dictionary_decode().to_numpy().astype(np.float64)
            for own, task in zip(sums, tasks, strict=True):
                if knows_the_noise(figures, *own):
                    raise NormDNNError(
                        f"Column {column.name!r} of {join.name} gives away {task.label!r}: it "
                        f"follows each {join.key!r}'s labels more closely than chance allows, so "
                        "it was computed from them. Either leave it out with "
                        f"--drop {column.name!r}, or confirm it in data.allow_leak."
                    )
    return unknown


@dataclass(frozen=True)
class _Sums:
    """The count, sum and squares of each label, for every `step`th key and for the unknown one."""

    data: DataConfig
    key: str
    path: Location
    step: int

    @cached_property
    def _table(self) -> SideTable:
        return SideTable.load(self.path)

    def __call__(self, block: StagedBlock) -> tuple[np.ndarray, np.ndarray]:
        rows, outcomes = (
            self._table.rows(block.cells[self.key]),
            block.more | {"label": block.label},
        )
        chosen = (len(self._table.keys) - 1 - rows) % self.step == 0
        distinct, row = np.unique(rows[chosen], return_inverse=True)
        sums = []
        for task in tasks_of(self.data, "log"):
            known = np.isfinite(label := outcomes[task.key("label")][chosen].astype(np.float64))
            sums.append(
                [np.bincount(row[known], label[known] ** n, len(distinct)) for n in range(3)]
            )
        return distinct, np.array(sums)


def knows_the_noise(
    figures: np.ndarray, count: np.ndarray, total: np.ndarray, squares: np.ndarray
) -> bool:
    """Whether a figure of each key explains the sampling error of the key's mean label.

    Even the true rate cannot. A count or a rate of these same labels does, however it is smoothed.
    """
    usable = (count > 1) & np.isfinite(figures)
    if usable.sum() < _FEWEST_KEYS:
        return False
    # The keys with few rows have the most noise beside their true differences.
    for chosen in (usable, usable & (count <= np.median(count[usable]))):
        n, x, mean = count[chosen], figures[chosen], total[chosen] / count[chosen]
        noise = (squares[chosen] - n * mean**2) / (n - 1)
        if (keys := np.count_nonzero(noise > 1e-9)) < _FEWEST_KEYS or not x.std():
            continue
        x = (x - x.mean()) / x.std()
        inputs, target = (
            np.stack([np.ones(len(n)), 1 / n, x, x / n], 1) * n[:, None] ** 0.5,
            mean * n**0.5,
        )
        without, given = (
            np.sum((own @ np.linalg.lstsq(own, target)[0] - target) ** 2) / noise.sum()
            for own in (inputs[:, :2], inputs)
        )
        if given < min(1, without) * min(_TOO_LITTLE_NOISE, np.exp(-5 * (2 / keys) ** 0.5)):
            return True
    return False

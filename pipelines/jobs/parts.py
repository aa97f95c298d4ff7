"""A log as the reading job leaves it: parts of dictionary-encoded Arrow columns.

The later jobs work on each part's distinct cells, and they run in parallel even where the log is
one compressed file. Knowing each part's length also gives every row its number in the log.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

import numpy as np
import pyarrow as pa

from normdnn_keras.config.data import DataConfig
from normdnn_keras.pipelines.features import cells as cell_arrays
from normdnn_keras.pipelines.history import Clock
from normdnn_keras.pipelines.jobs import repeats
from normdnn_keras.pipelines.jobs.runner import Runner
from normdnn_keras.pipelines.side_tables import name_of
from normdnn_keras.pipelines.splits import SKIPPED, SPLITS, Split, Splitter
from normdnn_keras.storage.arrays import Arrays, read_arrays, select
from normdnn_keras.storage.paths import Location

T = TypeVar("T")

_UNSPLIT = Splitter((1, 1))


@dataclass(frozen=True)
class StagedBlock:
    """A part's rows. `row` numbers them within the log, and `split` indexes `SPLITS`.

    Repeated rows share their `key`, which decides the split and the fold. `more` holds the further
    labels and the position.
    """

    cells: dict[str, pa.DictionaryArray]
    row: np.ndarray
    key: np.ndarray
    split: np.ndarray
    label: np.ndarray
    content: np.ndarray
    rarity: np.ndarray
    weight: np.ndarray | None = None
    time: np.ndarray | None = None
    group: pa.DictionaryArray | None = None
    more: Arrays = field(default_factory=dict)

    def between(self, start: int, stop: int) -> "StagedBlock":
        if stop - start >= len(self.row):
            return self
        rows = np.arange(start, min(stop, len(self.row)))
        own = {n: x.take(rows) for n, x in vars(self).items() if hasattr(x, "take")}
        cells = {name: cell_arrays.taken(x, rows) for name, x in self.cells.items()}
        return StagedBlock(cells, more=select(self.more, rows), **own)


@dataclass(frozen=True)
class Part:
    """Staged rows. They all belong to `split`, or else `splitter` deals them out.

    Attributes:
        path: The file of all but their cells.
        repeats_among: If the log repeats rows, its size.
        latest: A time past this is a mistake, and counts as missing.
        skipped: A bit for each row, which is set if an earlier run has counted it.
    """

    path: Location
    first_row: int
    split: Split | None
    splitter: Splitter = _UNSPLIT
    repeats_among: int = 0
    latest: float = math.inf
    skipped: bytes = b""

    def load(self, config: DataConfig, cells: bool = True) -> StagedBlock:
        arrays = read_arrays(self.path)
        more = {n: arrays.pop(n) for n in list(arrays) if n == "position" or "/" in n}
        rows = self.first_row + np.arange(len(arrays["label"]))
        keys = np.where(self.once(arrays["rarity"]), arrays["content"], rows)
        if "time" in arrays:
            arrays["time"] = np.where(arrays["time"] <= self.latest, arrays["time"], np.nan)
        if self.split is None:
            split = self.splitter(keys, arrays["label"], arrays.get("time"))
        else:
            split = np.full(len(rows), SPLITS.index(self.split), np.int8)
        if self.skipped:
            split[np.unpackbits(np.frombuffer(self.skipped, np.uint8))[: len(rows)] > 0] = SKIPPED
        own = self._cells(config) if cells else {}
        return StagedBlock(own, rows, keys, split, more=more, **arrays)

    def _cells(self, config: DataConfig) -> dict[str, pa.DictionaryArray]:
        arrays, cells = read_arrays(self.path.with_suffix(".cells")), {}
        for i, column in enumerate(config.features):
            if str(i) in arrays:
                cells[column.name] = arrays[str(i)]
            elif self.added(column.name).is_file():
                cells[column.name] = read_arrays(self.added(column.name))["cells"]
        return cells

    def added(self, column: str) -> Location:
        """The file of a column that a later job makes."""
        return self.path.with_suffix(f".{name_of(column)}")

    def once(self, rarity: np.ndarray) -> np.ndarray:
        """Whether each row's twins are repeats of it."""
        return repeats.is_rare(rarity, self.repeats_among) & bool(self.repeats_among)


@dataclass(frozen=True)
class SplitSize:
    rows: int
    mean_label: float
    mean_weight: float
    first_part: int
    negative_rate: float = 1.0


@dataclass(frozen=True)
class StagedLog:
    """Every accepted row of the input, in order.

    Attributes:
        digests: A key of each source's rows, whatever its name and format.
        repeated: The share of the rows to split that repeat another.
        clock: For a log with event times, its periods.
        end: With it, the time of the last event.
    """

    config: DataConfig
    runner: Runner
    parts: list[Part]
    rows_to_split: int
    digests: list[tuple[Split, str, str]]
    repeated: float
    clock: Clock | None = None
    end: float = math.inf
    splits: dict[Split, SplitSize] = field(default_factory=dict)

    def without_parts(self) -> "StagedLog":
        """What every worker needs."""
        return replace(self, parts=[], digests=[])

    @property
    def own_parts(self) -> list[Part]:
        """The parts that were not given as a held-out split."""
        return [part for part in self.parts if part.split is None]

    def survey(
        self,
        name: str,
        function: Callable[[StagedBlock], T],
        *,
        cells: bool = False,
        parts: Sequence[Part] | None = None,
    ) -> list[T]:
        """A small result for each of the `own_parts`, from its rows and, if asked, their cells."""
        job = partial(_on_block, function, self.config, cells)
        return self.runner.survey(name, job, self.own_parts if parts is None else parts)


def _on_block(
    function: Callable[[StagedBlock], T], config: DataConfig, cells: bool, part: Part
) -> T:
    return function(part.load(config, cells))

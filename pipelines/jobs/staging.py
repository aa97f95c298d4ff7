"""The reading job: every file is parsed once, into parts of dictionary-encoded Arrow columns.

The later jobs work on each part's distinct cells, and they run in parallel even where the log is
one compressed file. Knowing each part's length also gives every row its number in the log.
"""

import math
import pickle
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from normdnn_keras.config.data import DataConfig
from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines import readers
from normdnn_keras.pipelines.features import cells as cell_arrays
from normdnn_keras.pipelines.history import Clock
from normdnn_keras.pipelines.jobs import repeats
from normdnn_keras.pipelines.jobs.rejects import Rejects
from normdnn_keras.pipelines.jobs.runner import Runner
from normdnn_keras.pipelines.side_tables import SideTable, path_of
from normdnn_keras.pipelines.splits import (
    SKIPPED,
    SPLITS,
    Split,
    Splitter,
)
from normdnn_keras.storage.arrays import Arrays, read_arrays, select, write_arrays

_UNSPLIT = Splitter((1, 1))
_FEWEST_ROWS = 20
"""Smaller files may be alike by chance."""
_MOST_EVENTS = 2**23
"""What the built histories of one part may hold."""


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
    """A staged file. Its rows all belong to `split`, or else `splitter` deals them out.

    Attributes:
        repeats_among: If the log repeats rows, its size.
        latest: A time past this is a mistake, and counts as missing.
    """

    path: Path
    first_row: int
    split: Split | None
    splitter: Splitter = _UNSPLIT
    repeats_among: int = 0
    latest: float = math.inf

    def load(self, config: DataConfig) -> StagedBlock:
        arrays = read_arrays(self.path)
        cells = {}
        for i, column in enumerate(config.features):
            if str(i) in arrays:
                cells[column.name] = arrays.pop(str(i))
            elif self.added(column.name).exists():
                cells[column.name] = read_arrays(self.added(column.name))["cells"]
        more = {n: arrays.pop(n) for n in list(arrays) if n == "position" or "/" in n}
        rows = self.first_row + np.arange(len(arrays["label"]))
        keys = np.where(self.once(arrays["rarity"]), arrays["content"], rows)
        if "time" in arrays:
            arrays["time"] = np.where(arrays["time"] <= self.latest, arrays["time"], np.nan)
        if self.split is None:
            split = self.splitter(keys, arrays["label"], arrays.get("time"))
        else:
            split = np.full(len(rows), SPLITS.index(self.split), np.int8)
        if (skipped := self.path.with_suffix(".skipped.npy")).exists():
            split[np.load(skipped)] = SKIPPED
        return StagedBlock(cells, rows, keys, split, more=more, **arrays)

    def added(self, column: str) -> Path:
        """The file of a column that a later job makes."""
        return self.path.with_suffix(f".{path_of(Path(), column).stem}")

    def once(self, rarity: np.ndarray) -> np.ndarray:
        """Whether each row's twins are repeats of it."""
        return repeats.is_rare(rarity, self.repeats_among) & bool(self.repeats_among)


@dataclass(frozen=True)
class SplitSize:
    rows: int
    mean_label: float
    mean_weight: float
    negative_rate: float = 1.0


@dataclass(frozen=True)
class StagedLog:
    """Every accepted row of the input, in order.

    Attributes:
        digests: A key of each source's rows, whatever its name and format.
        repeated: The share of the rows to split that repeat another.
        clock: For a log with event times, its periods.
    """

    config: DataConfig
    parts: list[Part]
    rows_to_split: int
    digests: list[tuple[Split, str, str]]
    repeated: float
    clock: Clock | None = None
    splits: dict[Split, SplitSize] = field(default_factory=dict)

    def without_parts(self) -> "StagedLog":
        """What every worker needs."""
        return replace(self, parts=[], digests=[])

    def blocks(self) -> Iterator[tuple[Part, StagedBlock]]:
        """The parts that were not given as a held-out split."""
        return ((part, part.load(self.config)) for part in self.parts if part.split is None)


def read(
    sources: Mapping[Split, Sequence[readers.Source]],
    data: DataConfig,
    runner: Runner,
    rejects: Rejects,
    tables: Path,
) -> StagedLog:
    """Reads the sources, and joins the `tables`. Those under `train` are still to be split."""
    plans = [
        (split, source, readers.plan(source, data))
        for split in sources
        for source in sources[split]
    ]
    pieces = [piece for _, _, planned in plans for piece in planned]
    tasks = [(runner.scratch / f"{number:06d}", piece) for number, piece in enumerate(pieces)]
    results = iter(runner.map("Read", partial(_stage_piece, config=data, tables=tables), tasks))

    parts, digests, rows = [], [], dict.fromkeys(sources, 0)
    for split, source, planned in plans:
        line, digest, before = 0, 0, rows[split]
        for piece in planned:
            line += piece.skipped_lines
            for path, accepted, lines, own in next(results):
                rejects.add(
                    source.name, line, accepted, pickle.loads(path.with_suffix(".bad").read_bytes())
                )
                if accepted:
                    parts.append(Part(path, rows[split], None if split == "train" else split))
                rows[split] += accepted
                line, digest = line + lines, (digest + own) % 2**64
        if rows[split] - before >= _FEWEST_ROWS:
            digests.append((split, source.name, f"{digest:016x}"))
    rejects.check(data.max_bad_share)
    for split in sources:
        if not rows[split]:
            raise NormDNNError(
                f"{', '.join(source.name for source in sources[split])} holds no rows."
            )
    own_parts = (read_arrays(part.path) for part in parts if part.split is None)
    if repeated := repeats.repeated_share(own_parts, rows["train"]):
        parts = [replace(part, repeats_among=rows["train"]) for part in parts]
    return StagedLog(data, parts, rows["train"], digests, repeated)


def _stage_piece(
    task: tuple[Path, readers.Piece], config: DataConfig, tables: Path
) -> list[tuple[Path, int, int, int]]:
    """Each block's file, accepted rows, lines and digest."""
    stem, piece = task
    staged, places = [], {column.name: str(i) for i, column in enumerate(config.features)}
    events = sum(history.length for history in config.histories)
    piece = replace(piece, block_rows=min(piece.block_rows, _MOST_EVENTS // max(events, 1)))
    for number, block in enumerate(readers.read(piece, config)):
        path = stem.with_name(f"{stem.name}-{number:06d}.arrow")
        cells = {
            name: block.features[name].dictionary_encode() for name in block.features.column_names
        }
        arrays = repeats.identify(cells, block.time) | block.more
        for join in config.joins:
            cells |= SideTable.load(path_of(tables, join.name)).joined(cells[join.key])
        arrays |= {places[name]: x for name, x in cells.items()}
        for name in ("label", "weight", "time", "group"):
            if (array := getattr(block, name)) is not None:
                arrays[name] = array
        write_arrays(path, arrays)
        path.with_suffix(".bad").write_bytes(pickle.dumps(block.rejected))
        digest = repeats.mixed(arrays["content"], arrays["label"].astype(np.float64)).sum()
        staged.append((path, block.features.num_rows, block.lines, int(digest)))
    return staged

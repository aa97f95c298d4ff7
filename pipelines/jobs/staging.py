"""The reading job: every file is parsed once, into parts of dictionary-encoded Arrow columns.

The later jobs work on each part's distinct cells, and they run in parallel even where the log is
one compressed file. Knowing each part's length also gives every row its number in the log.
"""

import logging
import math
import pickle
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from normdnn_keras.config.data import DataConfig
from normdnn_keras.config.preprocess import PreprocessConfig
from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines import readers
from normdnn_keras.pipelines.jobs.rejects import Rejects
from normdnn_keras.pipelines.jobs.runner import Runner
from normdnn_keras.pipelines.splits import (
    SAMPLED_OUT,
    SPLITS,
    Split,
    Splitter,
    in_sample,
    split_bounds,
)
from normdnn_keras.storage.arrays import read_arrays, write_arrays

logger = logging.getLogger(__name__)

_UNSPLIT = Splitter((1, 1))


@dataclass(frozen=True)
class StagedBlock:
    """A part's rows. `row` numbers them within the log, and `split` indexes `SPLITS`."""

    cells: dict[str, pa.DictionaryArray]
    row: np.ndarray
    split: np.ndarray
    label: np.ndarray
    weight: np.ndarray | None = None
    time: np.ndarray | None = None
    group: pa.DictionaryArray | None = None


@dataclass(frozen=True)
class Part:
    """A staged file. Its rows all belong to `split`, or else `splitter` deals them out."""

    path: Path
    first_row: int
    split: Split | None
    splitter: Splitter = _UNSPLIT

    def load(self, config: DataConfig) -> StagedBlock:
        arrays = read_arrays(self.path)
        cells = {column.name: arrays.pop(str(i)) for i, column in enumerate(config.features)}
        rows = self.first_row + np.arange(len(arrays["label"]))
        if self.split is None:
            split = self.splitter(rows, arrays["label"], arrays.get("time"))
        else:
            split = np.full(len(rows), SPLITS.index(self.split), np.int8)
        return StagedBlock(cells, rows, split, **arrays)


@dataclass(frozen=True)
class SplitSize:
    rows: int
    mean_label: float
    mean_weight: float
    negative_rate: float = 1.0


@dataclass(frozen=True)
class StagedLog:
    """Every accepted row of the input, in order."""

    config: DataConfig
    parts: list[Part]
    rows_to_split: int
    splits: dict[Split, SplitSize]


def stage(
    sources: Mapping[Split, Sequence[readers.Source]],
    data: DataConfig,
    config: PreprocessConfig,
    runner: Runner,
    rejects: Rejects,
) -> StagedLog:
    """Reads the sources. Those under `train` also supply the splits that have none."""
    plans = [
        (split, source, readers.plan(source, data))
        for split in sources
        for source in sources[split]
    ]
    pieces = [piece for _, _, planned in plans for piece in planned]
    tasks = [(runner.scratch / f"{number:06d}", piece) for number, piece in enumerate(pieces)]
    results = iter(runner.map("Read", partial(_stage_piece, config=data), tasks))

    parts, rows = [], dict.fromkeys(sources, 0)
    for split, source, planned in plans:
        line = 0
        for piece in planned:
            line += piece.skipped_lines
            for path, accepted, lines in next(results):
                rejects.add(
                    source.name, line, accepted, pickle.loads(path.with_suffix(".bad").read_bytes())
                )
                if accepted:
                    parts.append(Part(path, rows[split], None if split == "train" else split))
                rows[split] += accepted
                line += lines
    rejects.check(data.max_bad_share)
    for split in sources:
        if not rows[split]:
            raise NormDNNError(
                f"{', '.join(source.name for source in sources[split])} holds no rows."
            )

    shares = [
        0 if "valid" in sources else config.valid_share,
        0 if "test" in sources else config.test_share,
    ]
    times = _sample_times(parts, data, rows["train"]) if data.time is not None else None
    bounds = split_bounds(shares[0], shares[1], times)
    cut = Splitter(bounds, config.split_seed, times is not None, config.keep_negatives)
    parts = [replace(part, splitter=cut) for part in parts]
    sizes = _sizes(parts, data)
    for split, size in sizes.items():
        if split == "train":
            rate = data.negative_rate * config.keep_negatives
        elif split in sources:
            rate = _held_out_rate(split, size, sizes["train"], data)
        else:
            rate = data.negative_rate
        sizes[split] = replace(size, negative_rate=rate)
    return StagedLog(data, parts, rows["train"], sizes)


def _held_out_rate(split: Split, size: SplitSize, training: SplitSize, data: DataConfig) -> float:
    """The share of its negatives that a held-out file kept: all, or as many as the log did."""
    if data.held_out_negative_rate is not None or data.negative_rate == 1:
        return data.held_out_negative_rate or 1.0
    true_odds = training.mean_label / (1 - training.mean_label) * training.negative_rate
    between = true_odds / math.sqrt(data.negative_rate)
    rate = data.negative_rate if size.mean_label > between / (1 + between) else 1.0
    logger.info("By its click rate, the --%s file kept %g of its negatives", split, rate)
    return rate


def _stage_piece(
    task: tuple[Path, readers.Piece], config: DataConfig
) -> list[tuple[Path, int, int]]:
    """Each block's file, accepted rows and lines."""
    stem, piece = task
    staged = []
    for number, block in enumerate(readers.read(piece, config)):
        path = stem.with_name(f"{stem.name}-{number:06d}.arrow")
        arrays = {
            str(i): cells.dictionary_encode() for i, cells in enumerate(block.features.columns)
        }
        others = {
            "label": block.label,
            "weight": block.weight,
            "time": block.time,
            "group": block.group,
        }
        write_arrays(
            path, arrays | {name: array for name, array in others.items() if array is not None}
        )
        path.with_suffix(".bad").write_bytes(pickle.dumps(block.rejected))
        staged.append((path, block.features.num_rows, block.lines))
    return staged


def _sample_times(parts: list[Part], config: DataConfig, total: int) -> np.ndarray:
    blocks = (part.load(config) for part in parts if part.split is None)
    times = np.concatenate([b.time[in_sample(b.row, total)] for b in blocks if b.time is not None])
    if np.isnan(times).all():
        raise NormDNNError(f"The column {config.time!r} holds no times to split by.")
    return times


def _sizes(parts: list[Part], config: DataConfig) -> dict[Split, SplitSize]:
    """Counts each split, and refuses one that cannot train or validate a model."""
    rows, sums, weights = np.zeros((3, SAMPLED_OUT + 1))
    for part in parts:
        block = part.load(config)
        rows += np.bincount(block.split, minlength=len(rows))
        sums += np.bincount(block.split, block.label, len(rows))
        weights += np.bincount(block.split, block.weight, len(rows))
    means, mean_weights = (total / np.maximum(rows, 1) for total in (sums, weights))
    if ((rows > 0) & (weights == 0))[:SAMPLED_OUT].any():
        raise NormDNNError(f"In one of the splits, every weight in {config.weight!r} is 0.")
    for name, count, mean in zip(("training", "validation"), rows, means, strict=False):
        if not count:
            cause = (
                "has too few rows"
                if config.time is None
                else f"has too few times in {config.time!r}"
            )
            raise NormDNNError(
                f"There are no {name} rows: the log {cause} to split. Give more, or --valid."
            )
        if config.labels != "real" and mean in (0, 1):
            raise NormDNNError(
                f"All {count:,.0f} {name} rows are {'clicks' if mean else 'without a click'}, and "
                f"both classes are needed. Check the label column {config.label!r} and "
                "data.positive, or give more rows."
            )
    return {
        split: SplitSize(int(rows[i]), float(means[i]), float(mean_weights[i]))
        for i, split in enumerate(SPLITS)
    }

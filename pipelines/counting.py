"""The analysis jobs: count each part's tokens, then sum and prune them by partition of the keys.

No worker holds all the distinct tokens, and the cost does not grow by an analyzer for each column.
The result is exact, so it does not depend on how the log was cut into parts.
"""

import logging
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from normdnn_keras.config.data import Column, DataConfig
from normdnn_keras.config.preprocess import PreprocessConfig
from normdnn_keras.pipelines import quantiles, tokens
from normdnn_keras.pipelines.analysis import Analysis
from normdnn_keras.pipelines.arrow_files import (
    concatenate,
    read_arrays,
    select,
    write_arrays,
)
from normdnn_keras.pipelines.cells import MAX_LIST_LENGTH
from normdnn_keras.pipelines.dataset import EncodedData
from normdnn_keras.pipelines.layout import (
    Pair,
    encoded_columns,
    field_names,
    is_list,
    kind,
    token_fields,
)
from normdnn_keras.pipelines.merging import ENTRY, Earlier, Merge, partition_of
from normdnn_keras.pipelines.runner import Runner
from normdnn_keras.pipelines.splits import FOLDS, folds, in_sample
from normdnn_keras.pipelines.staging import Part, StagedLog
from normdnn_keras.pipelines.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

_PARTS_PER_PARTITION = 2
_USUAL_SHARE, _NEVER_CUT = 0.999, 128


@dataclass
class _Counted:
    """One part's counts. `bounds` says where each partition starts in the file at `path`."""

    path: Path
    bounds: np.ndarray = field(default_factory=lambda: np.zeros(1, int))
    samples: dict[str, np.ndarray] = field(default_factory=dict)
    lengths: dict[str, np.ndarray] = field(default_factory=dict)


def analyze(
    log: StagedLog, config: PreprocessConfig, runner: Runner, earlier: EncodedData | None
) -> Analysis:
    """Fits vocabularies and quantiles on the training rows, or adds them to an earlier run's."""
    data, training = log.config, log.splits["train"]
    parts = [part for part in log.parts if part.split is None]
    partitions = -(-len(parts) // _PARTS_PER_PARTITION)
    count = partial(_count, data=data, total=log.rows_to_split, partitions=partitions)
    counted = runner.map("Count", count, parts)

    lengths = {
        name: _slots(name, np.sum([one.lengths[name] for one in counted], axis=0))
        for name in counted[0].lengths
    }
    clicks, others = training.rows * training.mean_label, training.rows * (1 - training.mean_label)
    if earlier is None:
        history = None
        samples = {
            name: np.concatenate([one.samples[name] for one in counted])
            for name in counted[0].samples
        }
        knots = {name: quantiles.knots(sample, config.buckets) for name, sample in samples.items()}
    else:
        before, weight = earlier.summary, config.history_weight
        resampling = training.negative_rate / before.splits["train"].negative_rate
        history = Earlier(earlier.vocabulary.absolute(), weight, weight * resampling)
        clicks += history.click_weight * before.counted_rows * before.click_rate
        others += history.other_weight * before.counted_rows * (1 - before.click_rate)
        knots = before.knots
        lengths = {
            f.name: max(f.length, lengths[f.name]) for f in before.fields if f.name in lengths
        }

    [missing] = tokens.fixed_keys([b""], token_fields(data))
    rate = clicks / (clicks + others)
    merge = Merge(
        [(one.path, one.bounds) for one in counted], partitions, missing, rate, config, history
    )
    merged = concatenate(
        [read_arrays(path) for path in runner.map("Merge", merge, range(partitions))]
    )
    for one in counted:
        one.path.unlink()
    vocabulary = Vocabulary.of(merged, missing, config)
    return Analysis(data, config, vocabulary, knots, lengths, clicks + others, rate)


def _count(part: Part, data: DataConfig, total: int, partitions: int) -> _Counted:
    block = part.load(data)
    training = np.flatnonzero(block.split == 0)
    rows = block.row[training]
    sample = training[in_sample(rows, total)]
    # Counting codes of a distinct cell, a fold and a label takes one pass for each column.
    fold_and_label = 2 * folds(rows) + (block.label[training] > 0)

    counted = _Counted(part.path.with_suffix(".counts"))
    numbers = {name: number for number, name in enumerate(token_fields(data))}
    pieces = [{name: np.zeros(0, dtype) for name, dtype in ENTRY.items()}]
    for column in encoded_columns(data):
        if isinstance(column, Pair):
            first, second = (tokens.row_keys(block.cells[name], name) for name in column.members)
            cells = pa.array(
                tokens.pair_keys(first, second, column.name).numpy()
            ).dictionary_encode()
        else:
            cells = block.cells[column.name]
        indices = cells.indices.to_numpy()
        if column.role == "number":
            counted.samples[column.name] = cells.dictionary.to_numpy()[indices[sample]]
            continue
        token, size, outcome = indices[training], len(cells.dictionary), fold_and_label
        if is_list(column):
            keys, token, lengths = _list_tokens(cells.dictionary, token, column, data)
            size, outcome, aliases = len(keys), outcome.repeat(lengths), np.zeros(len(keys), int)
            counted.lengths[column.name] = np.bincount(lengths, minlength=MAX_LIST_LENGTH + 1)
        else:
            keys, aliases = _keys(cells.dictionary, column, data)
        tally = np.bincount(token * (2 * FOLDS) + outcome, minlength=size * 2 * FOLDS)
        tally = tally.reshape(-1, 2)
        tally[:, 0] += tally[:, 1]
        filled = np.flatnonzero(tally[:, 0] != 0)
        token, fold = np.divmod(filled, FOLDS)
        count, clicks = tally[filled].T
        for name, field_keys in zip(field_names(column), keys.T, strict=True):
            values = (
                np.full(len(token), numbers[name]),
                field_keys[token],
                aliases[token],
                fold,
                count,
                clicks,
            )
            pieces.append(
                {n: v.astype(ENTRY[n], copy=False) for n, v in zip(ENTRY, values, strict=True)}
            )

    entries = concatenate(pieces)
    partition = partition_of(entries["key"], partitions)
    write_arrays(counted.path, select(entries, np.argsort(partition, kind="stable")))
    counted.bounds = np.append(0, np.bincount(partition, minlength=partitions).cumsum())
    return counted


def _list_tokens(
    cells: pa.Array, rows: np.ndarray, column: Column, data: DataConfig
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct keys, each of the rows' entries as a place among them, and the rows' lengths."""
    listed = tokens.list_entries(tokens.to_tensor(cells), column, data)
    encoded = pa.array(listed.keys.numpy()).dictionary_encode()
    lengths = np.bincount(listed.places.numpy()[:, 0], minlength=len(cells))
    lists = pa.LargeListArray.from_arrays(np.append(0, lengths.cumsum()), encoded.indices)
    entries = lists.take(rows).flatten().to_numpy().astype(np.intp)
    return encoded.dictionary.to_numpy()[:, None], entries, lengths[rows]


def _slots(name: str, rows_by_length: np.ndarray) -> int:
    """A list's slots. Every row is padded to them, so a few runaway lists must not set them."""
    lengths = np.flatnonzero(rows_by_length)
    usual = np.searchsorted(rows_by_length.cumsum(), _USUAL_SHARE * rows_by_length.sum())
    longest = int(lengths[lengths <= max(_NEVER_CUT, 4 * usual)].max(initial=1))
    slots = longest + longest // 4 + 1
    if cut := rows_by_length[slots + 1 :].sum():
        logger.warning(
            "%r has %s training rows with far longer lists than the rest. The model reads their "
            "first %d entries.",
            name,
            f"{cut:,}",
            slots,
        )
    return slots


def _keys(cells: pa.Array, column: Column, data: DataConfig) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's keys, and for the token "12" the key of "12.0", as a request may spell it."""
    aliases = np.zeros(len(cells), np.int64)
    if isinstance(column, Pair):
        return cells.to_numpy()[:, None], aliases
    text = tokens.to_tensor(cells)
    if kind(column) == "category":
        whole = pc.ascii_is_decimal(pc.ascii_ltrim(cells.view(pa.string()), "-"))
        chosen = pc.indices_nonzero(whole).to_numpy().astype(np.int64)
        aliases[chosen] = tokens.text_keys(tf.gather(text, chosen) + ".0", [column.name]).numpy()
    return tokens.cell_keys(text, column, data).numpy(), aliases

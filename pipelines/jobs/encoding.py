"""The encoding job: each part through the transform graph, into a shard for each split."""

from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from pathlib import Path
from threading import Lock
from typing import Any
from uuid import UUID, uuid4

import numpy as np
import pyarrow as pa
import tensorflow as tf

from normdnn_keras.config import PreprocessConfig
from normdnn_keras.config.data import DataConfig
from normdnn_keras.fields import Field, Schema
from normdnn_keras.pipelines.dataset import RECENT
from normdnn_keras.pipelines.encoder import Encoder
from normdnn_keras.pipelines.features import groups, token_fields, tokens
from normdnn_keras.pipelines.jobs.analysis import Analysis
from normdnn_keras.pipelines.jobs.runner import Runner
from normdnn_keras.pipelines.jobs.staging import Part, StagedBlock, StagedLog
from normdnn_keras.pipelines.jobs.timeline import Timeline
from normdnn_keras.pipelines.ragged import packed
from normdnn_keras.pipelines.splits import FOLDS, SPLITS, draw, folds
from normdnn_keras.pipelines.vocabulary import MISSING_ID, STATISTICS, UNSEEN_ID, click_statistics
from normdnn_keras.storage.arrays import read_arrays, select, write_arrays

_loading = Lock()
_MOST_CELLS = 2**25
"""The slots that pass through the graph at once."""


@dataclass(frozen=True)
class _Job:
    data: DataConfig
    fields: dict[str, list[Field]]
    value_type: type[np.floating]
    transform: Path
    side: Path | None
    starts: dict[str, int]
    shards: Path
    id: UUID
    config: PreprocessConfig
    timeline: Timeline | None
    least: Any

    @cached_property
    def schema(self) -> Schema:
        return Schema(
            f for own in groups(self.data).values() for one in own for f in self.fields[one.name]
        )

    @cached_property
    def joins_columns(self) -> bool:
        return any(len(one.sources) > 1 for own in groups(self.data).values() for one in own)


def encode(
    log: StagedLog, analysis: Analysis, transform: Path, shards: Path, runner: Runner
) -> np.ndarray:
    """Writes the shards, and counts the missing and the unseen ids `[split, 2, id slot]`."""
    side, starts = runner.scratch / "tokens.arrow", {}
    if analysis.timeline is not None:
        starts = _write_shown(analysis, side)
    elif analysis.config.click_statistics:
        starts = _write_out_of_fold(analysis, side)
    job = _Job(
        log.config,
        analysis.fields(),
        analysis.value_type,
        transform,
        side if starts else None,
        starts,
        shards,
        uuid4(),
        analysis.config,
        analysis.timeline,
        analysis.least,
    )
    for split in (*SPLITS, RECENT):
        (shards / split).mkdir(parents=True)
    try:
        return np.sum(
            runner.map("Encode", partial(_encode, job=job), list(enumerate(log.parts))), 0
        )
    finally:
        _load.cache_clear()


def _write_shown(analysis: Analysis, path: Path) -> dict[str, int]:
    """Writes the time from which each id is shown, and returns where each field's ids start."""
    vocabulary = analysis.vocabulary
    bounds = np.append(0, np.cumsum(vocabulary.sizes()))
    shown, own = np.full(bounds[-1], -np.inf), vocabulary.id > UNSEEN_ID
    shown[(bounds[vocabulary.field] + vocabulary.id)[own]] = vocabulary.shown[own]
    write_arrays(path, {"table": shown})
    return dict(zip(token_fields(analysis.data), bounds[:-1].tolist(), strict=True))


def _write_out_of_fold(analysis: Analysis, path: Path) -> dict[str, int]:
    """Writes the statistics of each place and fold, from the other folds' rows.

    Returns:
        Where each field's places start.
    """
    vocabulary = analysis.vocabulary
    bounds = np.append(0, np.cumsum(np.bincount(vocabulary.field) + 1))
    table = np.zeros((bounds[-1], FOLDS, STATISTICS), np.float16)
    rows = bounds[vocabulary.field] + vocabulary.place
    count, clicks = vocabulary.count.sum(axis=1), vocabulary.clicks.sum(axis=1)
    for fold in range(FOLDS):
        others = count - vocabulary.count[:, fold], clicks - vocabulary.clicks[:, fold]
        table[rows, fold] = click_statistics(*others, analysis.click_rate, analysis.config)
    write_arrays(path, {"table": table.reshape(-1, STATISTICS)})
    return dict(zip(token_fields(analysis.data), bounds[:-1].tolist(), strict=True))


@lru_cache(maxsize=1)
def _load(transform: Path, side: Path | None, job: UUID) -> tuple[Encoder, np.ndarray | None]:
    """A worker may outlive a job, and the next one may write another graph at the same path."""
    return Encoder(transform), read_arrays(side)["table"] if side else None


def _encode(task: tuple[int, Part], job: _Job) -> np.ndarray:
    number, part = task
    block, step = part.load(job.data), max(1, _MOST_CELLS // sum(job.schema.widths.values()))
    timeline = job.timeline if part.split is None else None
    known = timeline.statistics(part, job.config, job.least) if timeline else None
    counts = [
        _encode_rows(
            block.between(start, start + step),
            f"{number:06d}-{start:09d}",
            part,
            known and (known[0], select(known[1], slice(start, None))),
            job,
        )
        for start in range(0, len(block.row), step)
    ]
    return np.sum(counts, axis=0)


def _encode_rows(block: StagedBlock, name: str, part: Part, known: Any, job: _Job) -> np.ndarray:
    """`known` holds the rows' point-in-time statistics, as `Timeline.statistics` gives them."""
    with _loading:
        encoder, side = _load(job.transform, job.side, job.id)
    distinct: dict[str, tf.Tensor] = {}
    for columns in groups(job.data).values():
        cells = {name: block.cells[name] for c in columns for name in c.sources}
        if job.joins_columns:
            distinct |= {
                name: tf.gather(_padded(x.dictionary, 0), x.indices.to_numpy())
                for name, x in cells.items()
            }
        else:
            # The graph then treats each cell alone, and only needs to see the distinct ones.
            longest = max(len(x.dictionary) for x in cells.values())
            distinct |= {
                name: _padded(x.dictionary, longest - len(x.dictionary))
                for name, x in cells.items()
            }
    encoded = {
        prefix: {
            name: tensor.numpy().astype(np.float32 if name == "values" else np.int32, copy=False)
            for name, tensor in outputs.items()
        }
        for prefix, outputs in encoder(distinct).items()
    }

    slots = sum(field.id_slots for fields in job.fields.values() for field in fields)
    special = np.zeros((len(SPLITS), 2, slots), np.int64)
    outcomes = _outcomes(block)
    for index, split in enumerate(SPLITS):
        chosen = np.flatnonzero(block.split == index)
        if not len(chosen):
            continue
        if split == "train":
            chosen = chosen[np.argsort(draw(block.row[chosen], "order"))]
        out_of_fold = side if split == "train" and job.timeline is None else None
        ids, values = _expand(block, chosen, encoded, job, out_of_fold)
        if known and side is not None:
            _as_of_their_time(
                ids, values, chosen, outcomes["time"][chosen], known[0], known[1], side, job
            )
        special[index] = [np.count_nonzero(ids == id_, axis=1) for id_ in (MISSING_ID, UNSEEN_ID)]
        shard = {"ids": ids.T, "values": values.T} if len(values) else {"ids": ids.T}
        shard |= {name: column[chosen] for name, column in outcomes.items()}
        # A range of `order` is one slice of each shard for training, and a fair sample of the log.
        order = {"order": draw(shard["row"], "order")}
        own = shard | order if split == "train" else shard
        write_arrays(job.shards / split / f"{name}.arrow", packed(own, job.schema))
        if known and split != "train":
            kept = np.flatnonzero(~part.splitter.is_surplus(block.key[chosen], shard["label"]))
            recent = select(shard | order, kept[np.argsort(order["order"][kept])])
            write_arrays(job.shards / RECENT / f"{name}-{split}.arrow", packed(recent, job.schema))
    return special


def _as_of_their_time(
    ids: np.ndarray,
    values: np.ndarray,
    rows: np.ndarray,
    times: np.ndarray,
    statistics: np.ndarray,
    entries: dict[str, np.ndarray],
    shown: np.ndarray,
    job: _Job,
) -> None:
    """Replaces what the graph knows at the log's end by what serving knew at each row's time."""
    fields = job.schema
    times = np.nan_to_num(times, nan=0)
    for field in fields:
        slots = fields.slots[field.name]
        for own in ids[slots["ids"]] if field.name in job.starts else ():
            own[(own > UNSEEN_ID) & (times < shown[job.starts[field.name] + own])] = UNSEEN_ID
        if field.statistics:
            values[slots["values"]] = statistics[entries[field.name][rows]].T


def _padded(cells: pa.Array, padding: int) -> tf.Tensor:
    return tokens.from_cells(pa.concat_arrays([cells, cells.take(np.zeros(padding, int))]))


def _outcomes(block: StagedBlock) -> dict[str, np.ndarray]:
    """The columns of a shard that are not the model's inputs."""
    columns = {"label": block.label, "row": block.row, "weight": block.weight, "time": block.time}
    if block.group is not None:
        columns["group"] = tokens.row_keys(block.group, "group")
    return {name: column for name, column in columns.items() if column is not None} | block.more


def _expand(
    block: StagedBlock,
    chosen: np.ndarray,
    encoded: dict[str, dict[str, np.ndarray]],
    job: _Job,
    out_of_fold: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]:
    """The chosen rows' ids and values, a row for each slot, from those of the distinct cells."""
    fields = [field for column_fields in job.fields.values() for field in column_fields]
    ids = np.empty((sum(field.id_slots for field in fields), len(chosen)), np.int32)
    values = np.empty((sum(field.value_slots for field in fields), len(chosen)), job.value_type)
    id_rows, value_rows = iter(ids), iter(values)
    fold = folds(block.key[chosen])
    for prefix, columns in groups(job.data).items():
        outputs = {name: iter(matrix.T) for name, matrix in encoded[prefix].items()}
        for column in columns:
            indices, size = chosen, len(block.row)
            if not job.joins_columns:
                cells = block.cells[column.name]
                indices, size = (
                    cells.indices.to_numpy()[chosen].astype(np.intp),
                    len(cells.dictionary),
                )
            for field in job.fields[column.name]:
                for _ in range(field.id_slots):
                    next(outputs["ids"])[:size].take(indices, out=next(id_rows), mode="clip")
                slots = [
                    (next(outputs["values"]), next(value_rows)) for _ in range(field.value_slots)
                ]
                if field.statistics and out_of_fold is not None:
                    token = (next(outputs["places"])[:size] + job.starts[field.name]).take(indices)
                    statistics = out_of_fold.take(token * FOLDS + fold, axis=0)
                    for (_, row), statistic in zip(slots, statistics.T, strict=True):
                        row[:] = statistic
                else:
                    for source, row in slots:
                        source[:size].astype(row.dtype).take(indices, out=row, mode="clip")
    return ids, values

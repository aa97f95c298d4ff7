"""The encoding job: each part through the transform graph, into a shard for each split."""

from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from pathlib import Path
from threading import Lock
from uuid import UUID, uuid4

import numpy as np
import pyarrow as pa
import tensorflow as tf

from normdnn_keras.config.data import DataConfig
from normdnn_keras.fields import Field
from normdnn_keras.pipelines.encoder import Encoder
from normdnn_keras.pipelines.features import groups, token_fields, tokens
from normdnn_keras.pipelines.jobs.analysis import Analysis
from normdnn_keras.pipelines.jobs.runner import Runner
from normdnn_keras.pipelines.jobs.staging import Part, StagedBlock, StagedLog
from normdnn_keras.pipelines.splits import FOLDS, SPLITS, draw, folds
from normdnn_keras.pipelines.vocabulary import MISSING_ID, STATISTICS, UNSEEN_ID, click_statistics
from normdnn_keras.storage.arrays import read_arrays, write_arrays

_loading = Lock()


@dataclass(frozen=True)
class _Job:
    data: DataConfig
    fields: dict[str, list[Field]]
    value_type: type[np.floating]
    transform: Path
    out_of_fold: Path | None
    starts: dict[str, int]
    shards: Path
    id: UUID

    @cached_property
    def joins_columns(self) -> bool:
        return any(len(one.sources) > 1 for own in groups(self.data).values() for one in own)


def encode(
    log: StagedLog, analysis: Analysis, transform: Path, shards: Path, runner: Runner
) -> np.ndarray:
    """Writes the shards, and counts the missing and the unseen ids `[split, 2, id slot]`."""
    out_of_fold = runner.scratch / "out_of_fold.arrow" if analysis.config.click_statistics else None
    starts = _write_out_of_fold(analysis, out_of_fold) if out_of_fold else {}
    job = _Job(
        log.config,
        analysis.fields(),
        analysis.value_type,
        transform,
        out_of_fold,
        starts,
        shards,
        uuid4(),
    )
    for split in SPLITS:
        (shards / split).mkdir(parents=True)
    try:
        return np.sum(
            runner.map("Encode", partial(_encode, job=job), list(enumerate(log.parts))), 0
        )
    finally:
        _load.cache_clear()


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
    write_arrays(path, {"statistics": table.reshape(-1, STATISTICS)})
    return dict(zip(token_fields(analysis.data), bounds[:-1].tolist(), strict=True))


@lru_cache(maxsize=1)
def _load(
    transform: Path, out_of_fold: Path | None, job: UUID
) -> tuple[Encoder, np.ndarray | None]:
    """A worker may outlive a job, and the next one may write another graph at the same path."""
    return Encoder(transform), read_arrays(out_of_fold)["statistics"] if out_of_fold else None


def _encode(task: tuple[int, Part], job: _Job) -> np.ndarray:
    number, part = task
    block = part.load(job.data)
    with _loading:
        encoder, out_of_fold = _load(job.transform, job.out_of_fold, job.id)
    distinct: dict[str, tf.Tensor] = {}
    for columns in groups(job.data).values():
        cells = {c.name: block.cells[c.name] for c in columns if c.name in block.cells}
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
    for index, split in enumerate(SPLITS):
        chosen = np.flatnonzero(block.split == index)
        if not len(chosen):
            continue
        if split == "train":
            # A range of `order` is then one slice of each shard, and a fair sample of the log.
            chosen = chosen[np.argsort(draw(block.row[chosen], "order"))]
        ids, values = _expand(
            block, chosen, encoded, job, out_of_fold if split == "train" else None
        )
        special[index] = [np.count_nonzero(ids == id_, axis=1) for id_ in (MISSING_ID, UNSEEN_ID)]
        shard = {"ids": ids.T, "values": values.T} if len(values) else {"ids": ids.T}
        shard |= {name: column[chosen] for name, column in _outcomes(block).items()}
        if split == "train":
            shard["order"] = draw(shard["row"], "order")
        write_arrays(job.shards / split / f"{number:06d}.arrow", shard)
    return special


def _padded(cells: pa.Array, padding: int) -> tf.Tensor:
    if pa.types.is_floating(cells.type):
        return tf.constant(np.pad(cells.to_numpy(), (0, padding)))
    return tokens.to_tensor(pa.concat_arrays([cells, pa.repeat(b"", padding)]))


def _outcomes(block: StagedBlock) -> dict[str, np.ndarray]:
    """The columns of a shard that are not the model's inputs."""
    columns = {"label": block.label, "row": block.row, "weight": block.weight, "time": block.time}
    if block.group is not None:
        columns["group"] = tokens.row_keys(block.group, "group")
    return {name: column for name, column in columns.items() if column is not None}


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
    fold = folds(block.row[chosen])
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

"""The encoding job: each part through the transform graph, into a shard for each split."""

from dataclasses import dataclass
from functools import cached_property, partial
from threading import Lock
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from normdnn_keras.config.data import DataConfig
from normdnn_keras.fields import Field, Schema
from normdnn_keras.pipelines.encoder import Encoder
from normdnn_keras.pipelines.features import groups, token_fields, tokens
from normdnn_keras.pipelines.jobs.analysis import Analysis
from normdnn_keras.pipelines.jobs.exchange import Slices
from normdnn_keras.pipelines.jobs.parts import Part, StagedBlock, StagedLog
from normdnn_keras.pipelines.jobs.timeline import known_to
from normdnn_keras.pipelines.ragged import packed
from normdnn_keras.pipelines.shards import RECENT, Index
from normdnn_keras.pipelines.splits import FOLDS, SPLITS, draw, folds
from normdnn_keras.pipelines.vocabulary import MISSING_ID, STATISTICS, UNSEEN_ID, click_statistics
from normdnn_keras.storage.arrays import Arrays, read_arrays, select, write_arrays
from normdnn_keras.storage.mirror import on_disk
from normdnn_keras.storage.paths import Location

_loading = Lock()
_MOST_CELLS = 2**25
"""The slots that pass through the graph at once."""


@dataclass(frozen=True)
class _Job:
    data: DataConfig
    fields: dict[str, list[Field]]
    value_type: type[np.floating]
    transform: Location
    side: Location | None
    starts: dict[str, int]
    shards: Location
    least: Any

    @cached_property
    def loaded(self) -> tuple[Encoder, np.ndarray | None]:
        with on_disk(self.transform) as folder:
            return Encoder(folder), read_arrays(self.side)["table"] if self.side else None

    @cached_property
    def schema(self) -> Schema:
        return Schema(
            f for own in groups(self.data).values() for one in own for f in self.fields[one.name]
        )

    @cached_property
    def joins_columns(self) -> bool:
        return any(len(one.sources) > 1 for own in groups(self.data).values() for one in own)


def encode(
    log: StagedLog, analysis: Analysis, transform: Location, shards: Location
) -> tuple[Index, np.ndarray]:
    """Writes the shards, and counts the missing and the unseen ids `[split, 2, id slot]`."""
    side, starts = log.runner.scratch / "tokens.arrow", {}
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
        analysis.least,
    )
    for split in (*SPLITS, RECENT):
        (shards / split).mkdir(parents=True)
    known = analysis.timeline.parts if analysis.timeline else {}
    tasks = [(number, part, known.get(part.path)) for number, part in enumerate(log.parts)]
    written = [
        one for own in log.runner.map("Encode", partial(_encode, job=job), tasks) for one in own
    ]
    index = {name: rows for own, _ in written for name, rows in own.items()}
    return index, np.sum([special for _, special in written], axis=0)


def _write_shown(analysis: Analysis, path: Location) -> dict[str, int]:
    """Writes the time from which each id is shown, and returns where each field's ids start."""
    vocabulary = analysis.vocabulary
    bounds = np.append(0, np.cumsum(vocabulary.sizes()))
    shown, own = np.full(bounds[-1], -np.inf), vocabulary.id > UNSEEN_ID
    shown[(bounds[vocabulary.field] + vocabulary.id)[own]] = vocabulary.shown[own]
    write_arrays(path, {"table": shown})
    return dict(zip(token_fields(analysis.data), bounds[:-1].tolist(), strict=True))


def _write_out_of_fold(analysis: Analysis, path: Location) -> dict[str, int]:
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


def _encode(task: tuple[int, Part, Slices | None], job: _Job) -> list[tuple[Index, np.ndarray]]:
    number, part, slices = task
    block, step = part.load(job.data), max(1, _MOST_CELLS // sum(job.schema.widths.values()))
    known = known_to(part, slices, job.least) if slices else None
    return [
        _encode_rows(
            block.between(start, start + step),
            f"{number:06d}-{start:09d}",
            part,
            known and (known[0], select(known[1], slice(start, None))),
            job,
        )
        for start in range(0, len(block.row), step)
    ]


def _encode_rows(
    block: StagedBlock, name: str, part: Part, known: Any, job: _Job
) -> tuple[Index, np.ndarray]:
    """`known` holds the rows' point-in-time statistics, as `known_to` gives them."""
    with _loading:
        encoder, side = job.loaded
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
    outcomes, written = _outcomes(block), {}

    def write(name: str, rows: Arrays) -> None:
        # A task that has outlived its command must leave the next one's shards alone.
        if part.path.is_file():
            write_arrays(job.shards / name, packed(rows, job.schema))
        written[name] = len(rows["label"])

    for index, split in enumerate(SPLITS):
        chosen = np.flatnonzero(block.split == index)
        if not len(chosen):
            continue
        if split == "train":
            chosen = chosen[np.argsort(draw(block.row[chosen], "order"))]
        out_of_fold = side if split == "train" and job.least is None else None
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
        write(f"{split}/{name}.arrow", own)
        if known and split != "train":
            kept = np.flatnonzero(~part.splitter.is_surplus(block.key[chosen], shard["label"]))
            recent = select(shard | order, kept[np.argsort(order["order"][kept])])
            write(f"{RECENT}/{name}-{split}.arrow", recent)
    return written, special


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

"""The encoding job: each part through the transform graph, into a shard for each split."""

from dataclasses import dataclass
from functools import cached_property, partial
from threading import Lock
from typing import Any

import numpy as np

from normdnn_keras.config.data import DataConfig
from normdnn_keras.fields import Field, Schema
from normdnn_keras.pipelines.encoder import Encoder
from normdnn_keras.pipelines.features import groups, token_fields, tokens
from normdnn_keras.pipelines.jobs.analysis import Analysis
from normdnn_keras.pipelines.jobs.block_encoder import BlockEncoder
from normdnn_keras.pipelines.jobs.exchange import Slices
from normdnn_keras.pipelines.jobs.parts import Part, StagedBlock, StagedLog
from normdnn_keras.pipelines.jobs.timeline import known_to
from normdnn_keras.pipelines.ragged import packed
from normdnn_keras.pipelines.shards import RECENT, Index
from normdnn_keras.pipelines.splits import FOLDS, SPLITS, draw, folds
from normdnn_keras.pipelines.vocabulary import MISSING_ID, STATISTICS, UNSEEN_ID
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
    def loaded(self) -> tuple[BlockEncoder, np.ndarray | None]:
        with on_disk(self.transform) as folder:
            encoder = BlockEncoder(Encoder(folder), self.data, self.fields, self.value_type)
        return encoder, read_arrays(self.side)["table"] if self.side else None

    @cached_property
    def schema(self) -> Schema:
        return Schema(
            f for own in groups(self.data).values() for one in own for f in self.fields[one.name]
        )


def encode(
    log: StagedLog, analysis: Analysis, transform: Location, shards: Location
) -> tuple[Index, np.ndarray]:
    """Writes the shards, and counts the missing and the unseen ids `[split, 2, field]`."""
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
    for fold, statistics in enumerate(analysis.out_of_fold()):
        table[rows, fold] = statistics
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
    training, *held_out = (np.flatnonzero(block.split == n) for n in range(len(SPLITS)))
    by_split = training[np.argsort(draw(block.row[training], "order"))], *held_out
    special = np.zeros((len(SPLITS), 2, len(job.schema)), np.int64)
    starts = [job.schema.slots[field.name]["ids"].start for field in job.schema]
    outcomes, written = _outcomes(block), {}

    def write(name: str, rows: Arrays) -> None:
        # A task that has outlived its command must leave the next one's shards alone.
        if part.path.is_file():
            write_arrays(job.shards / name, packed(rows, job.schema))
        written[name] = len(rows["label"])

    for index, shard in enumerate(encoder(block.cells, by_split)):
        if not len(chosen := by_split[index]):
            continue
        split, places = SPLITS[index], shard.pop("places", None)
        if known and side is not None:
            _as_of_their_time(shard, chosen, outcomes["time"][chosen], known, side, job)
        elif side is not None and split == "train":
            _out_of_fold(shard, places, folds(block.key[chosen]), side, job)
        for counts, id_ in zip(special[index], (MISSING_ID, UNSEEN_ID), strict=True):
            counts[:] = np.add.reduceat((shard["ids"] == id_).sum(axis=0, dtype=np.int32), starts)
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
    shard: Arrays,
    rows: np.ndarray,
    times: np.ndarray,
    known: tuple[np.ndarray, Arrays],
    shown: np.ndarray,
    job: _Job,
) -> None:
    """Replaces what the graph knows at the log's end by what serving knew at each row's time."""
    fields, (statistics, entries) = job.schema, known
    times = np.nan_to_num(times, nan=0)
    for field in fields:
        slots = fields.slots[field.name]
        if (start := job.starts.get(field.name)) is not None:
            ids = shard["ids"][:, slots["ids"]]
            # Ids are numbered in the order in which they are first shown.
            own = shown[start : start + field.size]
            low, high = np.searchsorted(own, [times.min(), times.max()], "right")
            count = low + np.searchsorted(own[low:high], times, "right")
            np.copyto(ids, UNSEEN_ID, where=ids >= count.astype(np.int32)[:, None])
        if field.statistics:
            shard["values"][:, slots["values"]] = statistics.take(entries[field.name][rows], axis=0)


def _outcomes(block: StagedBlock) -> dict[str, np.ndarray]:
    """The columns of a shard that are not the model's inputs."""
    columns = {"label": block.label, "row": block.row, "weight": block.weight, "time": block.time}
    if block.group is not None:
        columns["group"] = tokens.row_keys(block.group, "group")
    return {name: column for name, column in columns.items() if column is not None} | block.more


def _out_of_fold(
    shard: Arrays, places: Any, fold: np.ndarray, table: np.ndarray, job: _Job
) -> None:
    """Replaces the statistics of all training rows by those of the other folds."""
    for number, field in enumerate(field for field in job.schema if field.statistics):
        found = table.take((places[:, number] + job.starts[field.name]) * FOLDS + fold, axis=0)
        own = shard["values"][:, job.schema.slots[field.name]["values"]]
        for slot, statistic in zip(own.T, found.T, strict=True):
            slot[:] = statistic

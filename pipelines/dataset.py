"""What preprocessing leaves behind, and streams of its rows. Needs only Arrow and NumPy."""

import copy
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pydantic

from normdnn_keras.config.base import Settings
from normdnn_keras.config.data import DataConfig
from normdnn_keras.config.preprocess import PreprocessConfig
from normdnn_keras.fields import MATRICES, Field, Schema, Task
from normdnn_keras.pipelines.history import Clock
from normdnn_keras.pipelines.ragged import unpacked
from normdnn_keras.pipelines.shards import GROUP_SHARDS, RECENT, REPLAY, Shards
from normdnn_keras.pipelines.splits import Split, draw
from normdnn_keras.storage.arrays import Arrays, read_arrays, rebatch, select
from normdnn_keras.storage.files import numbered
from normdnn_keras.storage.mirror import Mirror
from normdnn_keras.storage.paths import Location, locate, within

FEWEST_REPEATED = 250_000
"""New rows are mixed with as many earlier ones, or with at least these, to not be overfitted."""

STATE_MANIFEST = "whole"

_SAMPLE_CELLS = 2**26


def tasks_of(data: DataConfig, loss: str) -> list[Task]:
    """Each label's task. `loss` is the first one's."""
    implies, scales = data.implies or {}, data.scales or {}
    first = Task(str(data.label), str(data.labels), loss)
    others = (
        Task(one.name, str(one.labels), "squared" if one.labels == "real" else "log", one.name)
        for one in data.other_labels
    )
    return [
        replace(task, implies=implies.get(task.label), scale=scales.get(task.label, 1.0))
        for task in (first, *others)
    ]


def fields_and_outcomes(rows: Arrays) -> Arrays:
    """The arrays that training and held-out rows both have."""
    return {n: x for n, x in rows.items() if n.partition("/")[0] in (*MATRICES, "label", "weight")}


class SplitSummary(Settings):
    """A split's size, and each field's missing cells and its rare or unseen ones."""

    rows: int
    mean_label: float
    mean_weight: float
    negative_rate: float
    missing: list[int]
    unseen: list[int]


class Summary(Settings):
    """`summary.json`. The first `context_fields` fields come from the context columns.

    Attributes:
        fitted: What each feature learnt beside its vocabulary, such as a number's bucket edges.
        clock: The periods, if the rows have point-in-time statistics.
        smoothing_shares: Otherwise, each field's share of the smoothing. It is 1 if absent.
        digests: A key of each source that this run or an earlier one trained on.
        repeated: The share of the log's rows that repeat another.
        replayed: How many of the earlier runs' rows are trained on again.
        unknown_keys: For each side table, the rows whose key it lacks.
    """

    normdnn_format: int = 1
    data: DataConfig
    preprocess: PreprocessConfig
    fields: tuple[Field, ...]
    context_fields: int
    fitted: dict[str, Any] = pydantic.Field(
        validation_alias=pydantic.AliasChoices("fitted", "knots")
    )
    counted_rows: float
    click_rate: float
    rejected: int
    sampled_out: int
    splits: dict[Split, SplitSummary]
    clock: Clock | None = None
    smoothing_shares: dict[str, float] = pydantic.Field(default_factory=dict)
    digests: list[str] = pydantic.Field(default_factory=list)
    repeated: float = 0.0
    replayed: int = 0
    unknown_keys: dict[str, int] = pydantic.Field(default_factory=dict)


class DataFolder:
    """The paths within `RUN/data`."""

    def __init__(self, folder: Location) -> None:
        self.folder = folder
        self.summary_path = folder / "summary.json"
        self.transform = folder / "transform"
        self.vocabulary = folder / "vocabulary.arrow"
        self.shards = folder / "shards"
        self.sample = folder / "sample.arrow"
        self.profile = folder / "profile.arrow"
        self.counted = folder / "counted.arrow"
        self.refreshed = folder / "refreshed"
        self.tables = folder / "tables"

    def last_refresh(self) -> Location | None:
        """The folder of the state that it left, with these same paths."""
        return next(iter(numbered(self.refreshed, STATE_MANIFEST).values()), None)

    def latest(self, path: Location) -> Location:
        """One of these paths as the last refresh left it."""
        own = (state := self.last_refresh()) and state / str(within(path, self.folder))
        return (own if own and own.exists() else path).absolute()


class EncodedData(DataFolder):
    """A preprocessed log.

    Rows come as dicts of arrays: `ids`, `label` and `row` (the row's number in the input), and
    where the log has them `values`, `weight`, `group`, `time`, `position` and further labels.

    Attributes:
        on_disk: Gives one of the paths on this machine, for as long as this object lasts.
    """

    def __init__(self, folder: Location | str) -> None:
        super().__init__(locate(folder))
        self.summary = Summary.model_validate_json(self.summary_path.read_bytes())
        self.fields = self.schema("squared" if self.summary.data.labels == "real" else "log")
        self._shares = {"train": 1.0, REPLAY: 1.0}
        self.on_disk = Mirror()
        self._shards = Shards(self.shards, self.fields, self.on_disk)

    def schema(self, loss: str) -> Schema:
        """The fields, with their tasks. `loss` is the first one's."""
        tasks = tasks_of(self.summary.data, loss)
        return Schema(self.summary.fields, tasks, self.summary.context_fields)

    def rows(self, split: Split) -> int:
        return self.summary.splits[split].rows

    @property
    def training_rows(self) -> int:
        """The rows that `shuffled` gives, or about as many where it samples."""
        return round(sum(share * self._size(name) for name, share in self._shares.items()))

    def is_recent(self, split: Split) -> bool:
        """Whether a held-out split is a period of the log, which the last pass trains on."""
        return any(name.endswith(f"{split}.arrow") for name in self._shards.of(RECENT))

    def covers_a_period(self, split: Split) -> bool:
        """Whether a split that is held out by time has seen served statistics age all the way."""
        times = (self._shards.read(name)["time"] for name in self._shards.of(split))
        span = np.ptp([(own.min(), own.max()) for own in times])
        return bool(span >= 0.8 * 3600 * self.summary.preprocess.refresh_hours)

    def last_pass(self) -> "EncodedData | None":
        """The data whose training rows are the held-out periods, and a sample of the others."""
        recent = self._size(RECENT)
        share = min(1, max(recent, FEWEST_REPEATED) / self.training_rows)
        return self._mixing({RECENT: 1, "train": share, REPLAY: share}) if recent else None

    def everything(self, most: int) -> "EncodedData":
        """The data whose training rows are about `most` of all that the model was trained on."""
        names = ("train", RECENT, REPLAY)
        return self._mixing(dict.fromkeys(names, min(1, most / sum(map(self._size, names)))))

    def batches(self, split: Split, size: int = 4096) -> Iterator[Arrays]:
        """A split's rows, `size` or fewer at a time. Held-out rows are in the input's order.

        A sampled negative weighs as much as all that it stands for.
        """
        return self._batches(split, self._shards.of(split), size)

    def _batches(self, split: Split, names: Iterable[str], size: int) -> Iterator[Arrays]:
        pieces = (
            unpacked(select(shard, slice(start, start + size)), self.fields)
            for shard in map(self._shards.read, names)
            for start in range(0, len(shard["label"]), size)
        )
        return (self._weighted(_widened(batch), split) for batch in rebatch(pieces, size))

    def held_out_sample(self, split: Split, most: int = 500_000) -> Iterator[Arrays]:
        """A fixed sample of about `most` of a held-out split's rows, or all of them."""
        shards = list(self._shards.of(split).items())
        step = min(len(shards) // GROUP_SHARDS, self.rows(split) // most)
        spread = dict(shards[:: max(1, step)])
        for batch in self._batches(split, spread, 2**15):
            yield select(batch, draw(batch["row"], "sample") * sum(spread.values()) < most)

    def training_sample(self, rows: int) -> Arrays:
        """At most so many training rows, drawn at random and weighted as `batches` are."""
        rows = min(rows, _SAMPLE_CELLS // sum(self.fields.widths.values()))
        return self._weighted(next(rebatch(self._mixing({"train": 1}).shuffled(0), rows)), "train")

    def shuffled(self, seed: int, worker: int = 0, workers: int = 1) -> Iterator[Arrays]:
        """The training rows, or one worker's, in a random order and in windows of bounded size."""
        return map(_widened, self._shards.shuffled(self._shares, seed, worker, workers))

    def raw_sample(self) -> pa.RecordBatch:
        """The raw cells of the first validation rows."""
        cells = read_arrays(self.sample)
        return pa.record_batch({name: column.dictionary_decode() for name, column in cells.items()})

    def _weighted(self, batch: Arrays, split: Split) -> Arrays:
        rate = self.summary.splits[split].negative_rate
        if rate == 1:
            return batch
        standing_for = np.where(batch["label"] > 0, 1, 1 / rate).astype(np.float32)
        return batch | {"weight": batch.get("weight", 1) * standing_for}

    def _mixing(self, shares: dict[str, float]) -> "EncodedData":
        other = copy.copy(self)
        other._shares = shares
        return other

    def _size(self, name: str) -> int:
        return sum(self._shards.of(name).values())


def _widened(rows: Arrays) -> Arrays:
    """A shard may hold its values as float16."""
    return rows | {"values": rows["values"].astype(np.float32)} if "values" in rows else rows

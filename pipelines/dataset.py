"""What preprocessing leaves behind, and streams of its rows. Needs only Arrow and NumPy."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pydantic

from normdnn_keras.config.base import Settings
from normdnn_keras.config.data import DataConfig
from normdnn_keras.config.preprocess import PreprocessConfig
from normdnn_keras.fields import Field, Schema, Task
from normdnn_keras.pipelines.splits import Split, draw
from normdnn_keras.storage.arrays import Arrays, concatenate, read_arrays, rebatch, select

_WINDOW_CELLS = 2**24
_SHARD_CELLS, _LEAST_SHARDS = 2**16, 64
"""A small window stays in the cache, but has to take enough from each shard to pay for a visit."""
_RANGES_PER_WINDOW = 4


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


class DataFolder:
    """The paths within `RUN/data`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.summary_path = folder / "summary.json"
        self.transform = folder / "transform"
        self.vocabulary = folder / "vocabulary.arrow"
        self.shards = folder / "shards"
        self.sample = folder / "sample.arrow"


class EncodedData(DataFolder):
    """A preprocessed log.

    Rows come as dicts of arrays: `ids`, `label` and `row` (the row's number in the input), and
    where the log has them `values`, `weight`, `group` and `time`.
    """

    def __init__(self, folder: Path | str) -> None:
        super().__init__(Path(folder))
        self.summary = Summary.model_validate_json(self.summary_path.read_bytes())
        self.fields = self.schema("squared" if self.summary.data.labels == "real" else "log")

    def schema(self, loss: str) -> Schema:
        """The fields, with their task under a loss."""
        data = self.summary.data
        task = Task(str(data.label), str(data.labels), loss)
        return Schema(self.summary.fields, [task], self.summary.context_fields)

    def rows(self, split: Split) -> int:
        return self.summary.splits[split].rows

    def batches(self, split: Split, size: int = 4096) -> Iterator[Arrays]:
        """A split's rows, `size` or fewer at a time. Held-out rows are in the input's order.

        A sampled negative weighs as much as all that it stands for.
        """
        return (
            self._weighted(_widened(batch), split)
            for batch in rebatch(map(read_arrays, self._files(split)), size)
        )

    def held_out_sample(self, split: Split, most: int = 500_000) -> Iterator[Arrays]:
        """A fixed sample of about `most` of a held-out split's rows, or all of them."""
        for batch in self.batches(split, 2**15):
            yield select(batch, draw(batch["row"], "sample") * self.rows(split) < most)

    def training_sample(self, rows: int) -> Arrays:
        """At most so many training rows, drawn at random and weighted as `batches` are."""
        return self._weighted(next(rebatch(self.shuffled(0), rows)), "train")

    def shuffled(self, seed: int) -> Iterator[Arrays]:
        """The training rows in a random order, a window of bounded size at a time.

        Each shard is sorted by a random key. A window takes a few ranges of that key from every
        shard, so it is a fair sample of the whole log even if the log was sorted.
        """
        cells = self.rows("train") * sum(self.fields.widths.values())
        files = self._files("train")
        windows = -(-cells // min(_WINDOW_CELLS, _SHARD_CELLS * max(_LEAST_SHARDS, len(files))))
        count = windows * _RANGES_PER_WINDOW
        for ranges in np.random.default_rng(seed).permutation(count).reshape(windows, -1):
            pieces = []
            for shard in map(read_arrays, files):
                bounds = np.searchsorted(
                    shard.pop("order"), np.stack([ranges, ranges + 1], 1) / count
                )
                pieces += [select(shard, slice(start, stop)) for start, stop in bounds]
            window = concatenate(pieces)
            yield _widened(select(window, np.argsort(draw(window["row"], "shuffle", seed))))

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

    def _files(self, split: Split) -> list[Path]:
        return sorted((self.shards / split).iterdir())


def _widened(rows: Arrays) -> Arrays:
    """A shard may hold its values as float16."""
    return rows | {"values": rows["values"].astype(np.float32)} if "values" in rows else rows

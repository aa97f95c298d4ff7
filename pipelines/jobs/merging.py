"""Summing one partition of the token counts, adding an earlier run's, and pruning them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from normdnn_keras.config.preprocess import PreprocessConfig
from normdnn_keras.pipelines.splits import FOLDS
from normdnn_keras.pipelines.vocabulary import UNSEEN_ID, click_statistics, commonest
from normdnn_keras.storage.arrays import (
    Arrays,
    concatenate,
    read_arrays,
    select,
    write_arrays,
)

ENTRY = {
    "field": np.int16,
    "key": np.int64,
    "alias": np.int64,
    "fold": np.int8,
    "count": np.float32,
    "clicks": np.float32,
}
"""The columns of a part's counts, which have a row for each token and fold."""

_NAMING = ("field", "key", "alias")


def partition_of(keys: np.ndarray, partitions: int) -> np.ndarray:
    return (((keys & 0xFFFFFFFF) * partitions) >> 32).astype(np.uint16)


def earlier_tokens(path: Path, partition: int, partitions: int) -> Arrays:
    tokens = read_arrays(path)
    return select(tokens, partition_of(tokens["key"], partitions) == partition)


@dataclass(frozen=True)
class Earlier:
    """An earlier run's vocabulary, and what each of its clicks and other rows counts for now."""

    path: Path
    click_weight: float
    other_weight: float


@dataclass(frozen=True)
class Merge:
    """The job. `files` holds each part's counts and where each partition starts in them."""

    files: list[tuple[Path, np.ndarray]]
    partitions: int
    missing: np.ndarray
    click_rate: float
    config: PreprocessConfig
    earlier: Earlier | None

    def __call__(self, partition: int) -> Path:
        """Writes the partition's tokens, as `Vocabulary.of` takes them."""
        config, entries, old = self.config, self._entries(partition), self._earlier(partition)
        names = concatenate([{name: one[name] for name in _NAMING} for one in (entries, *old)])
        encoded = pc.dictionary_encode(pa.array(names["key"]))
        size, numbers = len(encoded.dictionary), encoded.indices.to_numpy()
        token, old_token = np.split(numbers, [len(entries["key"])])

        total = np.bincount(token, entries["count"], size)
        age, embedded = np.zeros(size, np.int32), np.zeros(size, bool)
        for known in old:
            age[old_token] = np.where(total[old_token] > 0, 0, known["age"] + 1)
            embedded[old_token] = known["id"] != UNSEEN_ID
            total[old_token] += known["count"].sum(axis=1)
        is_missing = np.isin(encoded.dictionary.to_numpy(), self.missing)
        embedded |= is_missing | (total >= config.min_count)
        kept = embedded | (config.click_statistics & (total >= (config.statistics_min_count or 1)))
        kept[old_token] = True
        kept &= is_missing | (age < config.expire_after)

        example = np.zeros(size, np.intp)
        example[numbers] = np.arange(len(numbers))
        tokens = select(names, example[kept])
        tokens |= {"age": age[kept], "embedded": embedded[kept].view(np.uint8)}
        row, chosen = np.cumsum(kept) - 1, np.flatnonzero(kept[token])
        cell, old_rows = (
            row[token[chosen]] * FOLDS + entries["fold"][chosen],
            row[old_token[kept[old_token]]],
        )
        old = [select(known, kept[old_token]) for known in old]
        for name in ("count", "clicks"):
            sums = np.bincount(cell, entries[name][chosen], len(tokens["key"]) * FOLDS)
            tokens[name] = sums.reshape(-1, FOLDS).astype(np.float32)
            for known in old:
                tokens[name][old_rows] += known[name]
        count, clicks = tokens["count"].sum(axis=1), tokens["clicks"].sum(axis=1)
        tokens["statistics"] = click_statistics(count, clicks, self.click_rate, config)
        for known in old if config.freeze_statistics else ():
            tokens["statistics"][:] = 0
            tokens["statistics"][old_rows] = known["statistics"]

        path = self.files[0][0].with_name(f"{partition}.tokens")
        write_arrays(path, commonest(tokens, self.missing, config.max_vocabulary))
        return path

    def _entries(self, partition: int) -> Arrays:
        """The parts' counts, and each field's missing token whether or not training holds one."""
        own = np.flatnonzero(partition_of(self.missing, self.partitions) == partition)
        absent: Arrays = {name: np.zeros(len(own), dtype) for name, dtype in ENTRY.items()}
        absent |= {"field": own.astype(np.int16), "key": self.missing[own]}
        pieces = [
            select(read_arrays(path), slice(*ends[partition : partition + 2]))
            for path, ends in self.files
        ]
        return concatenate([*pieces, absent])

    def _earlier(self, partition: int) -> list[Arrays]:
        """The earlier run's tokens, if there is one, with their counts as they weigh now."""
        if self.earlier is None:
            return []
        tokens = earlier_tokens(self.earlier.path, partition, self.partitions)
        others = (tokens["count"] - tokens["clicks"]) * self.earlier.other_weight
        clicks = tokens["clicks"] * self.earlier.click_weight
        return [tokens | {"count": clicks + others, "clicks": clicks}]

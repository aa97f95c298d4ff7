"""Summing one partition of the token counts, adding an earlier run's, and pruning them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from normdnn_keras.config.preprocess import PreprocessConfig
from normdnn_keras.pipelines.jobs.exchange import Slices, partition_of, receive
from normdnn_keras.pipelines.splits import FOLDS
from normdnn_keras.pipelines.vocabulary import STATISTICS, UNSEEN_ID, commonest
from normdnn_keras.storage.arrays import (
    Arrays,
    concatenate,
    read_arrays,
    select,
    write_arrays,
)
from normdnn_keras.storage.paths import Location
from normdnn_keras.threads import read_ahead

ENTRY = {
    "field": np.int16,
    "key": np.int64,
    "alias": np.int64,
    "fold": np.int8,
    "count": np.float32,
    "clicks": np.float32,
}
"""The columns of a part's counts, which have a row for each token and fold."""

NAMING = ("field", "key", "alias")
PARTS_PER_PARTITION = 2

_MOST_HELD = 20_000_000


@dataclass(frozen=True)
class Merging:
    """What the merging jobs share. They write under `scratch`, and add a `known` vocabulary."""

    scratch: Location
    partitions: int
    missing: np.ndarray
    config: PreprocessConfig
    known: Location | None

    @cached_property
    def _known(self) -> list[tuple[Arrays, np.ndarray]]:
        tokens = [read_arrays(self.known)] if self.known else []
        return [(own, partition_of(own["key"], self.partitions)) for own in tokens]

    def known_tokens(self, partition: int) -> list[Arrays]:
        """The earlier run's tokens in the partition, if there is such a run."""
        return [select(tokens, own == partition) for tokens, own in self._known]

    def missing_fields(self, partition: int) -> np.ndarray:
        """The fields whose missing token is in the partition."""
        return np.flatnonzero(partition_of(self.missing, self.partitions) == partition)

    def write(self, partition: int, tokens: Arrays) -> Location:
        path = self.scratch / f"{partition}.tokens"
        if np.bincount(tokens["field"]).max(initial=0) > (most := self.config.max_vocabulary):
            tokens = commonest(tokens, self.missing, most)
        write_arrays(path, tokens)
        return path

    def gather(self, paths: Sequence[Location]) -> Arrays:
        """The partitions' tokens. Those that no vocabulary has room for go along the way."""
        held, room = list[Arrays](), 2 * len(self.missing) * self.config.max_vocabulary
        count, room = 0, (least := min(room, _MOST_HELD))
        for tokens in read_ahead(map(read_arrays, paths)):
            held.append(tokens)
            if (count := count + len(tokens["key"])) > room:
                held = [commonest(concatenate(held), self.missing, self.config.max_vocabulary)]
                room = max(least, 2 * (count := len(held[0]["key"])))
        return concatenate(held)


@dataclass(frozen=True)
class Merge(Merging):
    """The job without event times.

    Attributes:
        weights: What each click and each other row of the earlier run counts for now.
    """

    weights: tuple[float, float]

    def __call__(self, task: tuple[int, Slices]) -> Location:
        """Writes the partition's tokens for `Vocabulary.of`, with their earlier statistics."""
        partition, slices = task
        config, entries, old = (
            self.config,
            self._entries(partition, slices),
            self._earlier(partition),
        )
        names = concatenate([{name: one[name] for name in NAMING} for one in (entries, *old)])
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
        tokens["statistics"] = np.zeros((len(tokens["key"]), STATISTICS), np.float32)
        for known in old:
            tokens["statistics"][old_rows] = known["statistics"]
        return self.write(partition, tokens)

    def _entries(self, partition: int, slices: Slices) -> Arrays:
        """The parts' counts, and each field's missing token whether or not training holds one."""
        own = self.missing_fields(partition)
        absent: Arrays = {name: np.zeros(len(own), dtype) for name, dtype in ENTRY.items()}
        absent |= {"field": own.astype(np.int16), "key": self.missing[own]}
        return concatenate([receive(slices), absent])

    def _earlier(self, partition: int) -> list[Arrays]:
        """With their counts as they weigh now."""
        for tokens in (known := self.known_tokens(partition)):
            others = (tokens["count"] - tokens["clicks"]) * self.weights[1]
            tokens["clicks"] = tokens["clicks"] * self.weights[0]
            tokens["count"] = tokens["clicks"] + others
        return known

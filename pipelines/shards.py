"""The files of encoded rows, and the order in which training reads them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from normdnn_keras.fields import Schema
from normdnn_keras.pipelines.ragged import unpacked
from normdnn_keras.pipelines.splits import draw
from normdnn_keras.storage.arrays import Arrays, concatenate, read_arrays, select
from normdnn_keras.storage.files import files_in, write_text
from normdnn_keras.storage.mirror import Mirror
from normdnn_keras.storage.paths import Location, StorePath
from normdnn_keras.threads import overlapped

RECENT, REPLAY = "recent", "replay"
"""More shards to train on: the periods that were held out by time, and earlier runs' rows."""

Index = dict[str, int]
"""The rows of each shard, by its name, which is its split's and then its own."""

GROUP_SHARDS = 256

_INDEX = "index.json"
_GROUP_CELLS, _WINDOW_CELLS = 2**31, 2**24
_SHARD_CELLS, _LEAST_SHARDS = 2**16, 64
"""A small window stays in the cache, but has to take enough from each shard to pay for a visit."""
_RANGES_PER_WINDOW = 4


class _Span(NamedTuple):
    """The rows of a shard whose random `order` is from `low` up to `high`."""

    name: str
    shard_rows: int
    low: float
    high: float

    @property
    def rows(self) -> float:
        return self.shard_rows * (self.high - self.low)


def write_index(folder: Location, index: Index) -> None:
    write_text(folder / _INDEX, json.dumps(index, sort_keys=True, indent=0))


class Shards:
    """Those in a store are fetched when they are needed."""

    def __init__(self, folder: Location, fields: Schema, mirror: Mirror) -> None:
        self._folder, self._fields, self._mirror = folder, fields, mirror

    @cached_property
    def _index(self) -> Index:
        if (self._folder / _INDEX).is_file():
            return json.loads((self._folder / _INDEX).read_bytes())
        # Format 1 has no index.
        names = (name for name in files_in(self._folder) if name.endswith(".arrow"))
        return {name: len(self.read(name)["label"]) for name in names}

    def of(self, split: str) -> Index:
        return {name: rows for name, rows in self._index.items() if name.startswith(f"{split}/")}

    def read(self, name: str) -> dict[str, Any]:
        return read_arrays(self._mirror(self._folder / name))

    def shuffled(
        self, shares: Mapping[str, float], seed: int, worker: int, workers: int
    ) -> Iterator[Arrays]:
        """One worker's part of a share of each split, in a random order, a window at a time.

        Each shard is sorted by a random key. The shards are dealt into groups that each span the
        log, and a window takes a few ranges of that key from every shard of one group. So it is a
        fair sample even of a sorted log, and its cost does not grow with the number of shards.
        """
        spans = [_Span(*one, 0, share) for n, share in shares.items() for one in self.of(n).items()]
        spans = _dealt(spans, worker, workers) if workers > 1 else spans
        width, random = sum(self._fields.widths.values()), np.random.default_rng(seed)
        cells = width * sum(span.shard_rows for span in spans)
        count = max(-(-len(spans) // GROUP_SHARDS), -(-cells // _GROUP_CELLS))
        groups = [spans]
        if count > 1:
            rounds = np.tile(np.arange(count), (-(-len(spans) // count), 1))
            groups = [[] for _ in range(count)]
            for span, group in zip(spans, random.permuted(rounds, axis=1).flat, strict=False):
                groups[group].append(span)
        for own in filter(None, groups):
            if isinstance(self._folder, StorePath):
                overlapped(self._mirror, [self._folder / span.name for span in own])
            cells = max(1, round(sum(span.rows for span in own))) * width
            windows = -(-cells // min(_WINDOW_CELLS, _SHARD_CELLS * max(_LEAST_SHARDS, len(own))))
            for ranges in random.permutation(windows * _RANGES_PER_WINDOW).reshape(windows, -1):
                window = self._window(own, ranges, windows * _RANGES_PER_WINDOW)
                yield select(window, np.argsort(draw(window["row"], "shuffle", seed)))

    def _window(self, spans: Sequence[_Span], ranges: np.ndarray, count: int) -> Arrays:
        pieces = []
        for name, _, low, high in spans:
            shard = self.read(name)
            ends = low + np.stack([ranges, ranges + 1], 1) * ((high - low) / count)
            own = {n: x for n, x in shard.items() if n not in ("order", "time", "group")}
            slices = (slice(*x) for x in np.searchsorted(shard["order"], ends))
            pieces += [unpacked(select(own, x), self._fields) for x in slices]
        return concatenate(pieces)


def _dealt(spans: Sequence[_Span], worker: int, workers: int) -> list[_Span]:
    """About every so many shards. The two at the ends are shared, so that all get as many rows."""
    each, found = sum(span.rows for span in spans) / workers, []
    start = -worker * each
    for span in (span for first in range(workers) for span in spans[first::workers] if span.rows):
        if start < each and start + span.rows > 0:
            low, high = (span.low + rows / span.shard_rows for rows in (-start, each - start))
            found.append(span._replace(low=max(low, span.low), high=min(high, span.high)))
        start += span.rows
    return found

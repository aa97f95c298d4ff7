"""Scoring the pieces of a log, with the user's key columns beside the scores."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from normdnn_keras.config.data import Column, DataConfig
from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines import coverage, readers
from normdnn_keras.pipelines.features import cells
from normdnn_keras.pipelines.readers import names
from normdnn_keras.pipelines.readers.reading import read_rows
from normdnn_keras.pipelines.score_writers import as_text, outputs_of
from normdnn_keras.storage.paths import Location, StorePath, locate

Block = tuple[pa.RecordBatch, dict[str, pa.Array]]
"""Some rows' features, and their keys."""


class Model(Protocol):
    """A local model or a client."""

    def schema(self) -> DataConfig: ...

    def predict(self, data: Any, output: Any = None) -> np.ndarray: ...

    def ids(self, data: Any) -> np.ndarray: ...

    def known(self) -> dict[str, coverage.Known]: ...


@dataclass(frozen=True)
class Task:
    """A piece to score.

    Attributes:
        keys: The columns to carry, and the source's own names for them.
        typed: Those that every source declares alike, and so keep their type. Others are text.
    """

    piece: readers.Piece
    config: DataConfig
    keys: dict[str, str]
    typed: frozenset[str]

    def blocks(self) -> Iterator[Block]:
        """Every row, in order. A malformed one is an error."""
        chunks, held = self._key_chunks(), pa.table({})
        for block in readers.read(self.piece, self.config, labelled=False):
            count = block.features.num_rows
            while self.keys and held.num_rows < count:
                held = pa.concat_tables([held, next(chunks)]) if held else next(chunks)
            if count:
                yield block.features, {key: held[key][:count].combine_chunks() for key in self.keys}
                held = held.slice(count)

    def _key_chunks(self) -> Iterator[pa.Table]:
        """A reading of its own, because a key may also be a feature, whose cells are rewritten."""
        wanted = {name: Column(name=name, role="category") for name in self.keys.values()}
        for rows in read_rows(self.piece, wanted):
            yield pa.table({key: self._key(key, rows.table[n]) for key, n in self.keys.items()})

    def _key(self, key: str, values: pa.ChunkedArray) -> pa.Array:
        array = cells.to_arrow(values)
        if pa.types.is_nested(array.type):
            raise NormDNNError(
                f"The key column {key!r} holds values of type {array.type}, not keys."
            )
        if key not in self.typed:
            return as_text(array).view(pa.string())
        return array.dictionary_decode() if pa.types.is_dictionary(array.type) else array


def scored(block: Block, model: Model) -> pa.RecordBatch:
    """A block's keys, and then its scores."""
    features, keys = block
    names = outputs_of(model.schema())
    scores = model.predict(features, names if len(names) > 1 else None).reshape(-1, len(names))
    return pa.record_batch(keys | dict(zip(names, scores.T, strict=True)))


def plan(
    sources: Sequence[readers.Source],
    config: DataConfig,
    keys: Sequence[str],
    model: Model,
    accept: Collection[str],
) -> list[Task]:
    """Checks every source's columns, and cuts the log into tasks in input order."""
    known = {name: one for name, one in model.known().items() if name not in accept}
    config = config.model_copy(update={"optional": (*config.optional, *accept)})
    planned, types = [], {key: set[pa.DataType | None]() for key in keys}
    for source in sources:
        if not (pieces := readers.plan(source, config, labelled=False, accept=accept)):
            continue
        bound = names.bind(keys, pieces[0].names)
        if absent := [key for key in keys if key not in bound]:
            raise names.absent(source.name, "key column", absent[0], pieces[0].names)
        for key, name in bound.items():
            types[key].add(pieces[0].layout.types.get(name))
        if known:
            coverage.check(source.name, known, _samples(pieces, config, model))
        planned += [(piece, bound) for piece in pieces]
    typed = frozenset(key for key in keys if len(types[key]) == 1 and None not in types[key])
    return [Task(piece, config, bound, typed) for piece, bound in planned]


def _samples(
    pieces: Sequence[readers.Piece], config: DataConfig, model: Model
) -> Iterator[tuple[pa.RecordBatch, np.ndarray]]:
    """Some cells of each block, and their ids."""
    for piece in pieces:
        for block in readers.read(replace(piece, block_rows=4096), config, labelled=False):
            if (rows := block.features.num_rows) >= coverage.LEAST_ROWS:
                sample = block.features.take(np.arange(0, rows, -(-rows // coverage.JUDGED_ROWS)))
                yield sample, model.ids(sample)


def check_output(path: Location | str | None, sources: Sequence[readers.Source], what: str) -> None:
    """Refuses a file that cannot be written, or whose writing would destroy the input."""
    if path is None:
        return
    out = locate(path)
    if not (isinstance(out, StorePath) or out.parent.is_dir()):
        raise NormDNNError(f"There is no folder {out.parent} to write {what} in.")
    if out.exists() and not out.is_file():
        raise NormDNNError(f"{out} is not a regular file. Give a file's name for {what}.")
    if out.resolve() in {locate(source.name).resolve() for source in sources}:
        raise NormDNNError(f"{out} is one of the input files. Write {what} to another.")

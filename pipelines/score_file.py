"""Scoring the pieces of a log, and the CSV file of scores with the user's key columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from normdnn_keras.config.data import Column, DataConfig
from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines import readers
from normdnn_keras.pipelines.features import cells
from normdnn_keras.pipelines.readers import names
from normdnn_keras.pipelines.readers.delimited import Delimited
from normdnn_keras.pipelines.readers.reading import read_rows

SCORE = "ctr"

Block = tuple[pa.RecordBatch, list[pa.Array]]
"""Some rows' features, and their keys."""


class Model(Protocol):
    """A local model or a client."""

    def schema(self) -> DataConfig: ...

    def predict(self, data: Any) -> np.ndarray: ...


@dataclass(frozen=True)
class Task:
    """A piece to score. `keys` are the source's own names for the columns to carry."""

    piece: readers.Piece
    config: DataConfig
    keys: tuple[str, ...]

    def blocks(self) -> Iterator[Block]:
        """Every row, in order. A malformed one is an error."""
        chunks = self._key_chunks()
        held = pa.table({name: pa.array([], pa.binary()) for name in self.keys})
        for block in readers.read(self.piece, self.config, labelled=False):
            count = block.features.num_rows
            while self.keys and held.num_rows < count:
                held = pa.concat_tables([held, next(chunks)])
            if count:
                yield block.features, [key[:count].combine_chunks() for key in held.columns]
                held = held.slice(count)

    def _key_chunks(self) -> Iterator[pa.Table]:
        """A reading of its own, because a key may also be a feature, whose cells are rewritten."""
        piece = self.piece
        if isinstance(piece.layout, Delimited):
            piece = replace(piece, layout=replace(piece.layout, marks={}, respelled=frozenset()))
        for rows in read_rows(piece, {key: Column(name=key, role="category") for key in self.keys}):
            yield pa.table({key: _as_written(key, rows.table[key]) for key in self.keys})


def plan(sources: Sequence[readers.Source], config: DataConfig, keys: Sequence[str]) -> list[Task]:
    """Checks every source's columns, and cuts the log into tasks in input order."""
    tasks = []
    for source in sources:
        for piece in readers.plan(source, config, labelled=False):
            bound = names.bind(keys, piece.layout.names)
            if absent := [key for key in keys if key not in bound]:
                raise names.absent(source.name, "key column", absent[0], piece.layout.names)
            tasks.append(Task(piece, config, tuple(bound[key] for key in keys)))
    return tasks


def write_header(file: IO[bytes], keys: Sequence[str]) -> None:
    _write_lines(file, [cells.from_objects([name]) for name in (*keys, SCORE)])


def write_scores(file: IO[bytes], keys: Sequence[pa.Array], scores: np.ndarray) -> None:
    """A line for each score, in the fewest digits that give the same float32 back."""
    _write_lines(file, [*keys, pa.array(scores).cast(pa.string()).view(pa.binary())])


def check_output(path: Path | str | None, sources: Sequence[readers.Source], what: str) -> None:
    """Refuses a file that cannot be written, or whose writing would destroy the input."""
    if path is None:
        return
    out = Path(path)
    if not out.parent.is_dir():
        raise NormDNNError(f"There is no folder {out.parent} to write {what} in.")
    if out.exists() and not out.is_file():
        raise NormDNNError(f"{out} is not a regular file. Give a file's name for {what}.")
    if out.resolve() in {Path(source.name).resolve() for source in sources}:
        raise NormDNNError(f"{out} is one of the input files. Write {what} to another.")


def _as_written(name: str, values: pa.ChunkedArray) -> pa.Array:
    array = cells.to_arrow(values)
    if isinstance(array, pa.ExtensionArray):
        array = array.storage
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if pa.types.is_nested(array.type):
        raise NormDNNError(f"The key column {name!r} holds values of type {array.type}, not keys.")
    if pa.types.is_primitive(array.type) or pa.types.is_decimal(array.type):
        array = array.cast(pa.string())
    return array.cast(pa.binary()).fill_null(b"")


def _write_lines(file: IO[bytes], columns: Sequence[pa.Array]) -> None:
    """Arrow's CSV writer would quote all text, and refuse bytes that are not UTF-8."""
    *keys, last = columns
    last = pc.binary_join_element_wise(last, b"", b"\n")
    lines = pc.binary_join_element_wise(*map(_quoted, keys), last, b",")
    file.write(lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()])


def _quoted(text: pa.Array) -> pa.Array:
    special = cells.matches(text, r'[",\r\n]')
    if not special.any():
        return text
    quoted = pc.binary_join_element_wise(b'"', pc.replace_substring(text, '"', '""'), b'"', b"")
    return pc.if_else(special, quoted, text)

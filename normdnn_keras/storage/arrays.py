"""Tables of NumPy arrays, and Arrow files of them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from normdnn_keras.storage.files import read_range, writing
from normdnn_keras.storage.paths import Location

Arrays = dict[str, np.ndarray]
"""Named vectors and matrices with one number of rows."""


def select(arrays: Arrays, rows: np.ndarray | slice) -> Arrays:
    """The given rows of each array."""
    if isinstance(rows, slice):
        return {name: array[rows] for name, array in arrays.items()}
    positions = np.flatnonzero(rows) if rows.dtype == bool else rows
    return {name: array.take(positions, axis=0) for name, array in arrays.items()}


def concatenate(pieces: Sequence[Arrays]) -> Arrays:
    """The pieces' rows, one after another."""
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}


def rebatch(chunks: Iterable[Arrays], size: int) -> Iterator[Arrays]:
    """The same rows in batches of `size`, and then what is left."""
    held: list[Arrays] = []
    count = 0
    for chunk in chunks:
        start, rows = 0, len(next(iter(chunk.values())))
        while count + rows - start >= size:
            stop = start + size - count
            piece = select(chunk, slice(start, stop))
            yield concatenate([*held, piece]) if held else piece
            held, count, start = [], 0, stop
        if start < rows:
            held.append(select(chunk, slice(start, rows)))
            count += rows - start
    if held:
        yield concatenate(held)


def write_arrays(path: Location, arrays: Mapping[str, Any]) -> None:
    """Writes Arrow arrays, vectors and matrices of one length as one record batch."""
    batch = to_batch(arrays)
    with writing(path) as sink, pa.ipc.new_file(sink, batch.schema) as writer:
        writer.write_batch(batch)


def read_arrays(path: Location) -> dict[str, Any]:
    """What `write_arrays` wrote."""
    return from_batch(pa.ipc.open_file(read_range(path)).get_batch(0))


def to_batch(arrays: Mapping[str, Any]) -> pa.RecordBatch:
    return pa.record_batch({name: _to_arrow(array) for name, array in arrays.items()})


def from_batch(batch: pa.RecordBatch) -> dict[str, Any]:
    """Dictionaries, lists and text stay Arrow's, and the rest are views."""
    return {name: _from_arrow(x) for name, x in zip(batch.schema.names, batch.columns, strict=True)}


def _to_arrow(array: Any) -> pa.Array:
    if isinstance(array, pa.Array):
        return array
    if array.ndim == 2:
        return pa.FixedSizeListArray.from_arrays(array.ravel(), array.shape[1])
    return pa.array(array)


def _from_arrow(array: pa.Array) -> Any:
    if pa.types.is_fixed_size_list(array.type):
        return np.reshape(array.flatten().to_numpy(), (-1, array.type.list_size))
    return array.to_numpy() if pa.types.is_primitive(array.type) else array

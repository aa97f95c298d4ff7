"""Tables of NumPy arrays, and Arrow files of them that are read by mapping them into memory."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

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


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """Writes Arrow arrays, vectors and matrices of one length as one record batch."""
    batch = pa.record_batch({name: _to_arrow(array) for name, array in arrays.items()})
    with pa.ipc.new_file(str(path), batch.schema) as writer:
        writer.write_batch(batch)


def read_arrays(path: Path) -> dict[str, Any]:
    """What `write_arrays` wrote. Dictionaries and lists stay Arrow's, the rest are views."""
    with pa.memory_map(str(path)) as file:
        batch = pa.ipc.open_file(file).get_batch(0)
    return {name: _from_arrow(batch[name]) for name in batch.schema.names}


def _to_arrow(array: Any) -> pa.Array:
    if isinstance(array, pa.Array):
        return array
    if array.ndim == 2:
        return pa.FixedSizeListArray.from_arrays(array.ravel(), array.shape[1])
    return pa.array(array)


def _from_arrow(array: pa.Array) -> Any:
    if pa.types.is_dictionary(array.type) or pa.types.is_large_list(array.type):
        return array
    if pa.types.is_fixed_size_list(array.type):
        return np.reshape(array.values.to_numpy(), (-1, array.type.list_size))
    return array.to_numpy()

"""Side tables and histories in an export: an asset for each, and the ops that read it."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import tensorflow as tf

from normdnn_keras.config import DataConfig
from normdnn_keras.pipelines.features import Feature, cells, feature, tokens
from normdnn_keras.pipelines.side_tables import SideTable, columns_of, name_of, path_of
from normdnn_keras.storage.files import writing
from normdnn_keras.storage.paths import Location

ASSET = ".bin"

Readers = dict[str, Callable[[], tf.Tensor]]
"""Each reads a column's cells. A graph would run a lookup even if nothing used its result."""

_CPU = "/device:CPU:0"
_ROWS_AT_ONCE = 1024


def write_asset(table: SideTable, source: str, data: DataConfig, folder: Location) -> None:
    """Writes the count of rows, the keys, the numbers by row, the texts' bounds and the texts."""
    floats, texts = (
        [table.cells[one.name].dictionary_decode() for one in own] for own in _by_type(source, data)
    )
    matrices = [cells.to_matrix(x) if cells.are_vectors(x) else x.to_numpy() for x in floats]
    numbers = np.column_stack(matrices).astype("<f4") if matrices else np.zeros(0, "<f4")
    text = pa.concat_arrays(
        [pa.array([], pa.large_binary()), *(x.cast(pa.large_binary()) for x in texts)]
    )
    bounds = np.frombuffer(text.buffers()[1], "<i8", len(text) + 1)
    parts = [np.array([len(table.keys)], "<i8"), table.keys.astype("<i8"), numbers]
    parts += [bounds + sum(x.nbytes for x in parts) + bounds.nbytes, cells.data(text)[: bounds[-1]]]
    with writing(path_of(folder, source, ASSET)) as file:
        for part in parts:
            file.write(np.ravel(part))


class Lookup(tf.Module):
    """Adds the looked-up columns to a request's. A refresh only has to replace the assets."""

    def __init__(self, data: DataConfig, asset: Callable[[str], Path]) -> None:
        super().__init__()
        self.tables = {
            name_of(source): Table(source, data, asset(name_of(source) + ASSET).absolute())
            for source in data.keys
            if columns_of(source, data)
        }

    def rows(self, columns: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        """For each of the `tables`, the rows of a request's keys."""
        return {name: table.rows(columns) for name, table in self.tables.items()}

    def __call__(
        self, columns: Mapping[str, tf.Tensor], rows: Mapping[str, tf.Tensor]
    ) -> Callable[[str], tf.Tensor]:
        """Gives any column by its name. A history that was sent wins, unless it is empty."""
        readers = {n: x for own in rows for n, x in self.tables[own].readers(rows[own]).items()}

        def column(name: str) -> tf.Tensor:
            if name not in readers or name not in columns:
                return readers[name]() if name in readers else columns[name]
            both = tf.stack([columns[name], readers[name]()], name="columns_of_one_length")
            sent, stored = tf.unstack(both)
            return tf.where(tf.equal(sent, ""), stored, sent)

        return column


class _Contents(NamedTuple):
    """What an asset holds. The numbers have a row for each key, and the texts follow by column."""

    keys: tf.Tensor
    numbers: tf.Tensor
    text: tf.Tensor


class Table(tf.Module):
    """One asset. Its last row is that of unknown keys.

    Attributes:
        size: Its rows when it was exported.
    """

    def __init__(self, source: str, data: DataConfig, path: Path) -> None:
        super().__init__()
        floats, texts = _by_type(source, data)
        self._key = lambda: next(
            feature(c, data) for c in data.features if c.name == data.keys[source]
        )
        self._floats, self._texts = lambda: floats, lambda: texts
        self._asset = tf.saved_model.Asset(str(path))
        self.size = int(np.fromfile(path, "<i8", 1)[0])
        self._index = _Index(f"{path.stem}-keys", lambda: self._read().keys)
        self._numbers = Stored(f"{path.stem}-numbers", tf.float32, lambda: self._read().numbers)
        self._text = Stored(f"{path.stem}-text", tf.string, lambda: self._read().text)

    def rows(self, columns: Mapping[str, tf.Tensor]) -> tf.Tensor:
        key = self._key()
        text = tokens.canonical(tf.ensure_shape(columns[key.name], [None]), key.data)
        return self._index.find(tokens.fingerprints(tokens.unpadded(text, key.column)))

    def readers(self, rows: tf.Tensor) -> Readers:
        size = cache(lambda: self._index.last_row() + 1)
        return self._readers(rows, size, self._numbers.take, self._text.take)

    def map_rows(self, function: Callable[[Readers], tf.Tensor], dtype: str) -> Any:
        """A matrix with the function's result for each row's cells, straight from the asset."""
        keys, *parts = self._read()
        size, takes = tf.size(keys, tf.int64), [partial(tf.gather, part) for part in parts]
        rows = tf.minimum(tf.range(-(-size // _ROWS_AT_ONCE) * _ROWS_AT_ONCE), size - 1)
        found = tf.map_fn(
            lambda own: function(self._readers(own, lambda: size, *takes)),
            tf.reshape(rows, [-1, _ROWS_AT_ONCE]),
            fn_output_signature=dtype,
            parallel_iterations=2,
        )
        return tf.reshape(found, [-1, found.shape[-1]])

    def _readers(self, rows: tf.Tensor, size: Any, numbers: Any, text: Any) -> Readers:
        floats, widths = self._floats(), list(map(_width, self._floats()))
        parts = cache(lambda: tf.split(tf.reshape(numbers(rows), [-1, sum(widths)]), widths, 1))

        def of_text(place: int) -> tf.Tensor:
            return tf.reshape(text(rows + place * size()), [-1])

        def of_numbers(place: int) -> tf.Tensor:
            return tf.reshape(parts()[place], [-1, *floats[place].shape])

        kinds = (self._texts(), of_text), (floats, of_numbers)
        return {one.name: partial(read, i) for own, read in kinds for i, one in enumerate(own)}

    def _read(self) -> _Contents:
        blob, done = tf.io.read_file(self._asset), tf.constant(0, tf.int64)
        width = sum(map(_width, self._floats()))

        def take(count: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
            nonlocal done
            start, done = done, done + count * dtype.size
            return tf.io.decode_raw(tf.strings.substr(blob, start, done - start), dtype)

        rows = take(tf.constant(1, tf.int64), tf.int64)[0]
        keys = take(rows, tf.int64)
        numbers = tf.reshape(take(rows * width, tf.float32), [rows, width])
        bounds = take(rows * len(self._texts()) + 1, tf.int64)
        text = tf.strings.substr(blob, bounds[:-1], bounds[1:] - bounds[:-1])
        return _Contents(keys, numbers, text)


class Stored(tf.saved_model.experimental.TrackableResource):
    """A variable that is in no checkpoint: it gets a function's value when the export is loaded."""

    def __init__(self, name: str, dtype: Any, value: Callable[[], tf.Tensor]) -> None:
        super().__init__(device=_CPU)
        self._name, self._dtype, self._value = name, dtype, value

    def _create_resource(self) -> tf.Tensor:
        return tf.raw_ops.VarHandleOp(dtype=self._dtype, shape=None, shared_name=self._name)

    def _initialize(self) -> None:
        with tf.device(_CPU):
            tf.raw_ops.AssignVariableOp(resource=self.resource_handle, value=self._value())

    def take(self, rows: tf.Tensor) -> tf.Tensor:
        return tf.raw_ops.ResourceGather(
            resource=self.resource_handle, indices=rows, dtype=self._dtype
        )


class _Index(tf.saved_model.experimental.TrackableResource):
    """A hash table from each key to its row."""

    def __init__(self, name: str, keys: Callable[[], tf.Tensor]) -> None:
        super().__init__(device=_CPU)
        self._name, self._keys = name, keys

    def _create_resource(self) -> tf.Tensor:
        types = {"key_dtype": tf.int64, "value_dtype": tf.int64}
        return tf.raw_ops.HashTableV2(**types, shared_name=self._name)

    def _initialize(self) -> None:
        rows = tf.range(tf.size(keys := self._keys(), tf.int64))
        tf.raw_ops.LookupTableImportV2(table_handle=self.resource_handle, keys=keys, values=rows)

    def last_row(self) -> tf.Tensor:
        return tf.raw_ops.LookupTableSizeV2(table_handle=self.resource_handle) - 1

    def find(self, keys: tf.Tensor) -> tf.Tensor:
        rows = tf.raw_ops.LookupTableFindV2(
            table_handle=self.resource_handle, keys=keys, default_value=self.last_row()
        )
        return tf.reshape(rows, [-1])


def _by_type(source: str, data: DataConfig) -> tuple[Sequence[Feature], Sequence[Feature]]:
    own = [feature(column, data) for column in columns_of(source, data)]
    return [x for x in own if x.dtype != "string"], [x for x in own if x.dtype == "string"]


def _width(one: Feature) -> int:
    return int(np.prod(one.shape))

"""Side tables and histories in an export: an asset for each, and the ops that read it."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import tensorflow as tf

from normdnn_keras.config import DataConfig
from normdnn_keras.pipelines.features import Feature, cells, feature, tokens
from normdnn_keras.pipelines.side_tables import SideTable, columns_of, name_of, path_of
from normdnn_keras.storage.files import writing
from normdnn_keras.storage.paths import Location

ASSET = ".bin"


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
        self._tables = [
            _Table(source, data, asset(name_of(source) + ASSET).absolute())
            for source in data.keys
            if columns_of(source, data)
        ]

    def __call__(self, columns: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        """A history that was sent wins, unless it is empty."""
        found = {name: x for table in self._tables for name, x in table(columns).items()}
        for name in found.keys() & columns.keys():
            sent, stored = tf.unstack(
                tf.stack([columns[name], found[name]], name="columns_of_one_length")
            )
            found[name] = tf.where(tf.equal(sent, ""), stored, sent)
        return {**columns, **found}


class _Table(tf.Module):
    def __init__(self, source: str, data: DataConfig, path: Path) -> None:
        super().__init__()
        floats, texts = _by_type(source, data)
        self._key = lambda: next(
            feature(c, data) for c in data.features if c.name == data.keys[source]
        )
        self._floats, self._texts = lambda: floats, lambda: texts
        self._asset = asset = tf.saved_model.Asset(str(path))
        width = sum(map(_width, floats))
        self._keys, self._numbers, self._text = (
            _Stored(asset, f"{path.stem}-{dtype.name}", dtype, width, len(texts))
            for dtype in (tf.int64, tf.float32, tf.string)
        )

    def __call__(self, columns: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        key, floats, texts = self._key(), self._floats(), self._texts()
        text = tokens.canonical(tf.ensure_shape(columns[key.name], [None]), key.data)
        wanted = tokens.fingerprints(tokens.unpadded(text, key.column))
        keys = tf.raw_ops.ReadVariableOp(resource=self._keys.resource_handle, dtype=tf.int64)
        keys = tf.reshape(keys, [-1])
        rows, size = tf.searchsorted(keys, wanted, out_type=tf.int64), tf.size(keys, tf.int64)
        rows = tf.where(tf.equal(tf.gather(keys, rows), wanted), rows, size - 1)
        found = {
            one.name: tf.reshape(self._text.rows(rows + i * size), [-1])
            for i, one in enumerate(texts)
        }
        if widths := list(map(_width, floats)):
            parts = tf.split(tf.reshape(self._numbers.rows(rows), [-1, sum(widths)]), widths, 1)
            found |= {
                one.name: tf.reshape(x, [-1, *one.shape])
                for one, x in zip(floats, parts, strict=True)
            }
        return found


class _Stored(tf.saved_model.experimental.TrackableResource):
    """The part of an asset that has one type, as a variable that is filled at loading."""

    def __init__(
        self, asset: tf.saved_model.Asset, name: str, dtype: tf.DType, width: int, texts: int
    ) -> None:
        super().__init__(device="/device:CPU:0")
        self._asset, self._name, self._dtype, self._width, self._texts = (
            asset,
            name,
            dtype,
            width,
            texts,
        )

    def _create_resource(self) -> tf.Tensor:
        return tf.raw_ops.VarHandleOp(dtype=self._dtype, shape=None, shared_name=self._name)

    def _initialize(self) -> None:
        blob, done = tf.io.read_file(self._asset), tf.constant(0, tf.int64)

        def take(count: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
            nonlocal done
            start, done = done, done + count * dtype.size
            return tf.io.decode_raw(tf.strings.substr(blob, start, done - start), dtype)

        rows = take(tf.constant(1, tf.int64), tf.int64)[0]
        keys = take(rows, tf.int64)
        numbers = tf.reshape(take(rows * self._width, tf.float32), [rows, self._width])
        bounds = take(rows * self._texts + 1, tf.int64)
        text = tf.strings.substr(blob, bounds[:-1], bounds[1:] - bounds[:-1])
        value = next(x for x in (keys, numbers, text) if x.dtype == self._dtype)
        tf.raw_ops.AssignVariableOp(resource=self.resource_handle, value=value)

    def rows(self, numbers: tf.Tensor) -> tf.Tensor:
        return tf.raw_ops.ResourceGather(
            resource=self.resource_handle, indices=numbers, dtype=self._dtype
        )


def _by_type(source: str, data: DataConfig) -> tuple[Sequence[Feature], Sequence[Feature]]:
    own = [feature(column, data) for column in columns_of(source, data)]
    return [x for x in own if x.dtype != "string"], [x for x in own if x.dtype == "string"]


def _width(one: Feature) -> int:
    return int(np.prod(one.shape))

"""The one way in which a large table is read."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import keras
from keras import ops

from normdnn_keras.layers.base import Shape, Tensor, register
from normdnn_keras.layers.runs import FieldLayer

Reader = Callable[["TableLookup", Tensor], Tensor]

_reader: ContextVar[Reader | None] = ContextVar("reader", default=None)
_elsewhere: ContextVar["list[TableLookup] | None"] = ContextVar("elsewhere", default=None)


@contextmanager
def tables_elsewhere() -> Iterator[list["TableLookup"]]:
    """Lists the trainable lookups that are built meanwhile, which get one row in place of a table.

    That row answers every lookup, unless a reader does.
    """
    token = _elsewhere.set(built := list[TableLookup]())
    try:
        yield built
    finally:
        _elsewhere.reset(token)


@contextmanager
def reading(reader: Reader) -> Iterator[None]:
    """Has `reader(layer, rows)` answer every lookup, however deep in a model. None passes.

    That is how training gives a model only the batch's rows, and an export a smaller table.
    """
    token = _reader.set(reader)
    try:
        yield
    finally:
        _reader.reset(token)


@register
class TableRows(FieldLayer):
    """Turns ids, `[B, S]`, into row numbers. The models of format version 1 hold this layer."""

    def call(self, ids: Tensor) -> Tensor:
        return self.layout.rows(ids)

    def compute_output_spec(self, ids: Tensor) -> Tensor:
        return keras.KerasTensor(ids.shape, "int32")


@register
class TableLookup(keras.layers.Layer):
    """`table[rows]`: int32 `[B, n]` to float32 `[B, n, width]`. Its table trains sparsely.

    Args:
        std: The standard deviation of the table's first values.
    """

    def __init__(self, rows: int, width: int, std: float = 0.01, **kwargs: Any) -> None:
        # Under mixed precision Keras would otherwise cast the whole table at every step.
        super().__init__(**kwargs | {"dtype": "float32"})
        self.rows, self.width, self.std = rows, width, std

    def build(self, input_shape: Shape) -> None:
        if (elsewhere := _elsewhere.get() if self.trainable else None) is not None:
            elsewhere.append(self)
        self.table = self.add_weight(
            name="table",
            shape=(self.rows if elsewhere is None else 1, self.width),
            initializer=keras.initializers.RandomNormal(stddev=self.std) if self.std else "zeros",
        )

    def call(self, rows: Tensor) -> Tensor:
        reader = _reader.get()
        if (found := reader(self, rows) if reader else None) is not None:
            return found
        return ops.take(self.table, rows if self.table.shape[0] > 1 else 0 * rows, axis=0)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape, self.width)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"rows": self.rows, "width": self.width, "std": self.std}

"""Tables and matrix products in fewer bits."""

from typing import Any, Literal

import keras
import numpy as np
from keras import ops

from normdnn_keras import layers
from normdnn_keras.layers.base import Shape, Tensor
from normdnn_keras.models.inference.kernels import PORTABLE, Kernels, frozen

Precision = Literal["float32", "bfloat16", "float16"]
TableType = Literal["float32", "int8"]

_PRODUCTS = (
    keras.layers.Dense,
    layers.CompressedInteraction,
    layers.CrossNetwork,
    layers.FieldAttention,
)


class FrozenTable(keras.layers.Layer):
    """`TableLookup` on given values. In `int8`, each row is scaled to its own largest element."""

    def __init__(
        self, values: np.ndarray, table: TableType, kernels: Kernels = PORTABLE, **kwargs: Any
    ) -> None:
        super().__init__(dtype="float32", **kwargs)
        self._take, self.scales = kernels.take, None
        if table == "int8":
            scales = np.maximum(np.abs(values).max(axis=1, keepdims=True) / 127, 1e-30)
            self.scales = frozen(scales, "float32")
            values = np.rint(values / scales)
        self.table = frozen(values, table)

    def call(self, rows: Tensor) -> Tensor:
        found = self._take(self.table, rows)
        if self.scales is None:
            return found
        return ops.cast(found, "float32") * self._take(self.scales, rows)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape, self.table.shape[1])


def reduced(model: keras.Model, precision: Precision, table: TableType) -> keras.Model:
    """The model with its tables and its large products in these types. It shares the other layers.

    A table of single weights stays as it is, since a scale for each row would make it larger.
    """
    copies = []

    def convert(layer: keras.Layer) -> keras.Layer:
        if isinstance(layer, layers.TableLookup) and table != "float32" and layer.width > 1:
            return FrozenTable(layer.table.numpy(), table, name=layer.name)
        if isinstance(layer, _PRODUCTS) and precision != "float32" and layer.output.shape[-1] > 1:
            copies.append(
                (type(layer).from_config(layer.get_config() | {"dtype": precision}), layer)
            )
            return copies[-1][0]
        return layer

    twin = keras.models.clone_model(model, clone_function=convert)
    for copy, layer in copies:
        copy.set_weights(layer.get_weights())
    return twin

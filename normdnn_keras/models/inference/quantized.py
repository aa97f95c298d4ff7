"""Tables and matrix products in fewer bits."""

import keras
import numpy as np
from keras import ops

from normdnn_keras import layers
from normdnn_keras.errors import NormDNNError
from normdnn_keras.layers.base import Tensor
from normdnn_keras.models.inference.kernels import Kernels, frozen

_PRODUCTS = (
    keras.layers.Dense,
    layers.CompressedInteraction,
    layers.CrossNetwork,
    layers.FieldAttention,
)


class FrozenTable:
    """A lookup in given values. In `int8`, each row is scaled to its own largest element.

    A table of single weights stays in float32, since a scale for each row would make it larger.
    """

    def __init__(self, values: np.ndarray, dtype: str, kernels: Kernels) -> None:
        self._take, self.variables = kernels.take, []
        if dtype == "int8" and values.shape[1] > 1:
            scales = np.maximum(np.abs(values).max(axis=1, keepdims=True) / 127, 1e-30)
            self.variables = [frozen(np.rint(values / scales), dtype), frozen(scales, "float32")]
        else:
            self.variables = [frozen(values, "float32")]

    def __call__(self, rows: Tensor) -> Tensor:
        found, *scales = (self._take(variable, rows) for variable in self.variables)
        return ops.cast(found, "float32") * scales[0] if scales else found


def reduced(model: keras.Model, precision: str) -> keras.Model:
    """The model with its large products in this type. It shares the other layers."""
    if precision == "float32":
        return model
    copies = {}

    def convert(layer: keras.Layer) -> keras.Layer:
        if type(layer) in _PRODUCTS and getattr(layer, "units", None) != 1:
            copies[layer] = type(layer).from_config(layer.get_config() | {"dtype": precision})
        return copies.get(layer, layer)

    try:
        twin = keras.models.clone_model(model, clone_function=convert, call_function=_call)
    except ValueError as error:
        raise NormDNNError(f"{precision} needs a functional model: {error}") from None
    for layer, copy in copies.items():
        copy.set_weights(layer.get_weights())
    return twin


def _call(layer: keras.Layer, *args: Tensor, **kwargs: Tensor) -> Tensor:
    return layer(*args, **kwargs)

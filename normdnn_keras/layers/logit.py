"""The last layer of every model."""

from typing import Any

import keras
from keras import ops

from normdnn_keras.layers.base import Shape, Tensor, register


@register
class Logit(keras.layers.Layer):
    """A bias plus everything in a list of `[B, ...]` terms, as float32 `[B, 1]`.

    Args:
        scale: Multiplies the terms.
    """

    def __init__(self, scale: float = 1.0, **kwargs: object) -> None:
        super().__init__(**kwargs | {"dtype": "float32"})
        self.scale = scale

    def build(self, input_shape: list[Shape]) -> None:
        self.bias = self.add_weight(name="bias", shape=(1,), initializer="zeros")

    def call(self, terms: list[Tensor]) -> Tensor:
        total = self.bias
        for term in terms:
            if tuple(term.shape[1:]) != (1,):
                term = ops.expand_dims(ops.sum(term, axis=tuple(range(1, len(term.shape)))), -1)
            total = (term if self.scale == 1 else term * self.scale) + total
        return total

    def compute_output_shape(self, input_shape: list[Shape]) -> Shape:
        return (input_shape[0][0], 1)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"scale": self.scale}

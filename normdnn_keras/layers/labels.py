"""Layers of the models that have several labels."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from normdnn_keras.layers.base import Shape, Tensor, register
from normdnn_keras.layers.runs import split


@register
class Split(keras.layers.Layer):
    """`[B, sum(widths)]` to a list. One wide product and this are faster than several."""

    def __init__(self, widths: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.widths = list(widths)

    def call(self, x: Tensor) -> list[Tensor]:
        return split(x, self.widths)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"widths": self.widths}


@register
class Mixture(keras.layers.Layer):
    """A gate's logits `[B, E]` and `E` experts' outputs, to the mean that its softmax weighs."""

    def call(self, inputs: list[Tensor]) -> Tensor:
        weights = ops.softmax(inputs[0])
        return sum(x * weights[:, i : i + 1] for i, x in enumerate(inputs[1:]))

    def compute_output_shape(self, input_shape: list[Shape]) -> Shape:
        return input_shape[1]


@register
class Joint(keras.layers.Layer):
    """The logit of `sigmoid(a) sigmoid(b)`: of a click, and of a purchase given that click."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs | {"dtype": "float32"})

    def call(self, inputs: list[Tensor]) -> Tensor:
        a, b = inputs
        # This form is never above `a`, however it rounds.
        return a - ops.softplus(ops.softplus(a) - b)

    def compute_output_shape(self, input_shape: list[Shape]) -> Shape:
        return input_shape[0]

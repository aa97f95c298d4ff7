"""FinalMLP's gates, and the choice of the fields that they read."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from normdnn_keras.fields import Field
from normdnn_keras.layers.base import Inputs, Shape, Tensor, register
from normdnn_keras.layers.runs import FieldLayer, columns, join


@register
class Gate(keras.layers.Layer):
    """`2 sigmoid(g) * x` for the inputs `[x, g]`. For `[x]` alone, `g` is a learned vector."""

    def build(self, input_shape: list[Shape]) -> None:
        if len(input_shape) == 1:
            self.gate = self.add_weight(name="gate", shape=input_shape[0][1:], initializer="zeros")

    def call(self, inputs: list[Tensor]) -> Tensor:
        return 2.0 * ops.sigmoid(inputs[1] if len(inputs) > 1 else self.gate) * inputs[0]

    def compute_output_shape(self, input_shape: list[Shape]) -> Shape:
        return input_shape[0]


@register
class SelectFields(FieldLayer):
    """The model's inputs over the slots of the fields at the `chosen` positions."""

    def __init__(self, fields: Sequence[Field], chosen: Sequence[int], **kwargs: Any) -> None:
        super().__init__(fields, **kwargs)
        self.chosen = tuple(chosen)

    def call(self, inputs: Inputs) -> Inputs:
        slots = [self.fields.slots[self.fields[i].name] for i in self.chosen]
        parts = {m: [columns(x, own[m]) for own in slots if m in own] for m, x in inputs.items()}
        return {matrix: join(own) for matrix, own in parts.items() if own}

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"chosen": list(self.chosen)}

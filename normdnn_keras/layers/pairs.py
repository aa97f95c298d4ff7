"""Layers that visit every pair of a row's entries."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from normdnn_keras.errors import NormDNNError
from normdnn_keras.fields import Field
from normdnn_keras.layers.base import Inputs, Shape, Tensor, register
from normdnn_keras.layers.hashing import mix
from normdnn_keras.layers.runs import FieldLayer, columns, join

MAX_ENTRIES = 512
"""Past this, one batch's pairs take gigabytes."""


def check_entries(count: int) -> None:
    """Refuses a number of entries in a row that has no pairs, or too many."""
    if not 2 <= count <= MAX_ENTRIES:
        raise NormDNNError(
            f"This model visits every pair of a row's entries, and takes 2 to {MAX_ENTRIES} of "
            f"them, not {count:,}. Choose another model, such as fm."
        )


def _pairs(x: Tensor) -> tuple[Tensor, Tensor]:
    """The first and the second members of all pairs `i < j` along the second axis."""
    first, second = np.triu_indices(x.shape[1], 1)
    return ops.take(x, first.astype("int32"), axis=1), ops.take(x, second.astype("int32"), axis=1)


@register
class AttentionPooling(keras.layers.Layer):
    """AFM's pooling: the sum over `i < j` of `a_ij v_i * v_j`, from `[B, F, K]` to `[B, K]`.

    `a` is the softmax over the pairs of `h . relu(W (v_i * v_j) + b)`. A zero vector is padding,
    and its pairs take no attention.
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = units

    def build(self, input_shape: Shape) -> None:
        check_entries(input_shape[1])
        self.kernel = self.add_weight(name="kernel", shape=(input_shape[2], self.units))
        self.bias = self.add_weight(name="bias", shape=(self.units,), initializer="zeros")
        self.query = self.add_weight(name="query", shape=(self.units, 1))

    def call(self, vectors: Tensor) -> Tensor:
        first, second = _pairs(vectors)
        products = first * second
        hidden = ops.matmul(ops.reshape(products, (-1, vectors.shape[2])), self.kernel)
        scores = ops.matmul(ops.relu(ops.add(hidden, self.bias)), self.query)
        present = ops.sign(ops.stop_gradient(ops.max(ops.abs(vectors), axis=2)))
        absent = 1.0 - ops.multiply(*_pairs(present))
        attention = ops.softmax(ops.reshape(scores, (-1, products.shape[1])) - 1e4 * absent)
        return ops.sum(ops.expand_dims(attention, 2) * products, axis=1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], input_shape[2])

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"units": self.units}


@register
class HashedPairs(FieldLayer):
    """Poly2's crosses: each pair's table row, `[B, P]`, and its `x_i x_j`, `[B, P, 1]`.

    A number is crossed by its bucket, or by its value if it has none or `product` is set. The
    order of a pair does not change its row.
    """

    def __init__(
        self, fields: Sequence[Field], buckets: int, product: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(fields, **kwargs)
        self.buckets, self.product = buckets, product
        self.entries = sum(field.length for field in fields)
        check_entries(self.entries)

    def call(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        if "ids" in inputs:
            rows, present = self.layout.rows(inputs["ids"]), self.layout.present(inputs["ids"])
        keys, amounts = [], []
        for run in self.layout.runs:
            kind = run.field.kind
            if kind == "numeric" and (self.product or not run.field.size):
                x = columns(inputs["values"], run.values)
                # Negative keys cannot meet a table row.
                own = -1 - np.arange(run.values.start, run.values.stop, dtype="int32")
                keys.append(ops.zeros_like(x, "int32") + own)
            else:
                x = columns(present, run.ids)
                keys.append(columns(rows, run.ids))
            if kind == "sparse":
                x = x * columns(inputs["values"], run.values)
            elif kind == "multi":
                lists = ops.reshape(x, (-1, run.field.length))
                lists = lists / ops.maximum(ops.sum(lists, axis=1, keepdims=True), 1.0)
                x = ops.reshape(lists, (-1, x.shape[1]))
            amounts.append(x)
        a, b = _pairs(join(keys))
        hashed = ops.right_shift(mix(ops.minimum(a, b), ops.maximum(a, b)), 1)
        products = ops.multiply(*_pairs(join(amounts)))
        return ops.mod(hashed, self.buckets), ops.expand_dims(products, 2)

    def compute_output_spec(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        shape = (next(iter(inputs.values())).shape[0], self.entries * (self.entries - 1) // 2)
        return keras.KerasTensor(shape, "int32"), keras.KerasTensor((*shape, 1), "float32")

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"buckets": self.buckets, "product": self.product}

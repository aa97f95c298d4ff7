"""xDeepFM's compressed interaction network."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from normdnn_keras.layers.base import Shape, Tensor, register
from normdnn_keras.layers.runs import join


@register
class CompressedInteraction(keras.layers.Layer):
    """`X^l_h = sum_ij W^l_ijh X^(l-1)_i * X^0_j`, each summed over K: `[B, F, K]` to `[B, maps]`.

    Each layer is one matrix product. The first is symmetric, which halves it. The last feeds only
    its sum, so that is taken first, which makes its product K times smaller.

    Args:
        maps: The number of feature maps in each layer.
    """

    def __init__(self, maps: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.maps = tuple(maps)

    def build(self, input_shape: Shape) -> None:
        fields = input_shape[1]
        self.kernels = [
            self.add_weight(name=f"kernel_{depth}", shape=(before * fields, maps))
            for depth, (before, maps) in enumerate(
                zip((fields, *self.maps), self.maps, strict=False)
            )
        ]

    def call(self, vectors: Tensor) -> Tensor:
        fields, width = vectors.shape[1:]
        # With the rows last, every element-wise product runs along contiguous memory.
        x = first = ops.reshape(ops.transpose(vectors, (1, 0, 2)), (fields, -1))
        maps, pooled = vectors, []
        for depth, kernel in enumerate(self.kernels[:-1]):
            if depth == 0:
                products, kernel = _distinct_pairs(first, kernel)
            else:
                products = ops.expand_dims(x, 1) * ops.expand_dims(first, 0)
                products = ops.reshape(products, (kernel.shape[0], -1))
            x = ops.matmul(ops.transpose(kernel), products)
            maps = ops.transpose(ops.reshape(x, (kernel.shape[1], -1, width)), (1, 0, 2))
            pooled.append(ops.sum(maps, axis=2))
        kernel = self.kernels[-1]
        sums = ops.matmul(maps, ops.transpose(vectors, (0, 2, 1)))
        return join([*pooled, ops.matmul(ops.reshape(sums, (-1, kernel.shape[0])), kernel)])

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], sum(self.maps))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"maps": list(self.maps)}


def _distinct_pairs(x: Tensor, kernel: Tensor) -> tuple[Tensor, Tensor]:
    """The products of `x`'s rows up to half way round from each other, and their summed weights."""
    fields = x.shape[0]
    shifts = fields // 2 + 1
    # Without a product in between, XLA repeats the transposition that made `x` for every shift.
    x = ops.matmul(ops.eye(fields, dtype=x.dtype), x)
    twice = ops.concatenate([x, x])
    products = ops.concatenate([x * twice[shift : shift + fields] for shift in range(shifts)])
    shift, i = np.divmod(np.arange(shifts * fields, dtype="int32"), fields)
    j = (i + shift) % fields
    both = ops.take(kernel, i * fields + j, axis=0) + ops.take(kernel, j * fields + i, axis=0)
    # A square's weight was taken twice, and a pair exactly half way round comes twice.
    share = np.where(2 * shift % fields == 0, 0.5, 1.0)[:, None]
    return products, both * ops.cast(share, x.dtype)

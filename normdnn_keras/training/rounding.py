"""Training with the dense layers' products in bfloat16. Weights, sums and all else stay float32."""

from typing import Any

import keras
import tensorflow as tf


class RoundedDense(keras.layers.Layer):
    """Stands in for a dense layer, and shares its weights."""

    def __init__(self, dense: keras.layers.Dense) -> None:
        super().__init__(name=dense.name)
        self.dense = dense

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return _product(x, tf.convert_to_tensor(self.dense.kernel)) + self.dense.bias


def rounded(layer: keras.Layer) -> keras.Layer:
    """The layer that trains in this one's place. An output's product is too small to matter."""
    is_hidden = isinstance(layer, keras.layers.Dense) and layer.units > 1
    return RoundedDense(layer) if is_hidden else layer


@tf.custom_gradient
def _product(x: tf.Tensor, kernel: tf.Tensor) -> Any:
    x, kernel = _bits(x), _bits(kernel)

    def gradients(above: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        above = _bits(above)
        # The extra row keeps XLA from folding the transposition into the product.
        transposed = tf.pad(tf.transpose(x), [[0, 1], [0, 0]])
        return _multiply(above, kernel, transpose_b=True), _multiply(transposed, above)[:-1]

    return _multiply(x, kernel), gradients


def _bits(x: tf.Tensor) -> tf.Tensor:
    """The bits of the nearest bfloat16. XLA's own cast is slower on a CPU."""
    return tf.cast(tf.bitwise.right_shift(tf.bitcast(x, tf.uint32) + 0x8000, 16), tf.uint16)


@tf.function(jit_compile=True, autograph=False)
def _multiply(a: tf.Tensor, b: tf.Tensor, transpose_b: bool = False) -> tf.Tensor:
    """XLA uses a CPU's bfloat16 instructions only for a float32 result and an untransposed `a`."""
    a, b = tf.bitcast(a, tf.bfloat16), tf.bitcast(b, tf.bfloat16)
    return tf.linalg.matmul(a, b, transpose_b=transpose_b, output_type=tf.float32)

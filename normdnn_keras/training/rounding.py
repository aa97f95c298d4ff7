"""Training with the dense layers' products in bfloat16. Weights, sums and all else stay float32."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import keras
import tensorflow as tf

from normdnn_keras.models.contract import all_layers


@contextmanager
def in_bfloat16(model: keras.Model) -> Iterator[None]:
    """Rounds the hidden dense layers' products. An output's is too small to matter."""
    hidden = {x for x in all_layers(model) if type(x) is keras.layers.Dense and x.units > 1}
    for layer in hidden:
        vars(layer)["call"] = partial(_call, layer)
    try:
        yield
    finally:
        for layer in hidden:
            del vars(layer)["call"]


def _call(layer: keras.layers.Dense, x: tf.Tensor, training: bool | None = None) -> tf.Tensor:
    rows, kernel = tf.reshape(x, [-1, x.shape[-1]]), tf.convert_to_tensor(layer.kernel)
    product = _product(tf.cast(rows, tf.float32), tf.cast(kernel, tf.float32))
    y = tf.reshape(tf.cast(product, x.dtype), [*x.shape[:-1], layer.units])
    return layer.activation(y + layer.bias if layer.use_bias else y)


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

"""Copies of a model's weights: their exponential moving average (EMA), and the best so far."""

from collections.abc import Sequence

import tensorflow as tf


class Copy:
    """A second set of variables beside a model's."""

    def __init__(self, weights: Sequence[tf.Variable]) -> None:
        self._weights = weights
        self.variables = [tf.Variable(weight, trainable=False) for weight in weights]
        self._blend = tf.function(self._blending, jit_compile=True, autograph=False)

    def take(self) -> None:
        """Copies the model's weights."""
        _assign(self.variables, self._weights)

    def give(self) -> None:
        """Sets the model's weights."""
        _assign(self._weights, self.variables)

    def blend(self, share: float) -> None:
        """Moves that share of the way towards the model's weights."""
        if self.variables:
            self._blend(tf.constant(share, tf.float32))

    def _blending(self, share: tf.Tensor) -> None:
        for own, weight in zip(self.variables, self._weights, strict=True):
            if own.dtype.is_floating:
                own.assign_add(share * (weight - own))
            else:
                own.assign(weight)

    def swap(self) -> None:
        """Exchanges these weights and the model's."""
        for own, weight in zip(self.variables, self._weights, strict=True):
            _assign([own, weight], [tf.identity(weight), tf.identity(own)])


def _assign(variables: Sequence[tf.Variable], values: Sequence[tf.Tensor]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)

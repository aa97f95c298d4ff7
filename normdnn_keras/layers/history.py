"""Ways to pool a history into one vector, given the candidate.

Each takes the events `[B, L, K]`, newest first and zero where there is none, their mask `[B, L]`
and the candidate `[B, K]`. When ranking, the events and their mask have one row for all candidates.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import keras
import numpy as np
from keras import ops

from normdnn_keras.errors import NormDNNError
from normdnn_keras.layers.base import Shape, Tensor, register

_AGES = 24
_EPSILON = 1e-4


class _Pooling(keras.layers.Layer):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs | {"dtype": "float32"})

    def compute_output_shape(self, *shapes: Shape) -> Shape:
        return shapes[-1]

    def _matrix(self, name: str, *shape: int, first: Any = "glorot_uniform") -> keras.Variable:
        return self.add_weight(name=name, shape=shape, initializer=first)


@register
class TargetAttention(_Pooling):
    """Two weighted means: one by recency, and one by recency and likeness to the candidate.

    The output mixes them and their products with the candidate. An event costs a few products of
    vectors, and no hidden layer.
    """

    def build(self, events_shape: Shape) -> None:
        width = events_shape[2]
        self.query = self._matrix("query", width, width, first="identity")
        self.recency = self._matrix("recency", 2, _AGES, first="zeros")
        self.mix = self._matrix("mix", 4 * width, width)

    def call(self, events: Tensor, present: Tensor, candidate: Tensor) -> Tensor:
        unit = _unit(candidate)
        # These few weights have far to go, and a larger unit lets them get there.
        recency = ops.matmul(10.0 * self.recency, _ages(events.shape[1]).T)
        hidden = (present - 1.0) * 1e4
        likeness = _scores(events, ops.matmul(unit, self.query))
        recent = _mean(events, ops.softmax(recency[:1] + hidden)) + ops.zeros_like(unit)
        alike = _mean(events, ops.softmax(recency[1:] + hidden + likeness))
        return ops.matmul(
            ops.concatenate([recent, alike, recent * unit, alike * unit], 1), self.mix
        )


@register
class ActivationUnit(_Pooling):
    """DIN's: the sum of the events, each times an MLP of it, the candidate and their product.

    As in the paper, the weights pass through no softmax. The sum is over the root of their number.
    """

    def __init__(self, hidden: Sequence[int] = (80, 40), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.hidden = list(hidden)

    def build(self, events_shape: Shape) -> None:
        self.first = self._matrix("first", 3, events_shape[2], self.hidden[0])
        shapes = pairwise([*self.hidden, 1])
        self.kernels = [self._matrix(f"kernel_{i}", *shape) for i, shape in enumerate(shapes)]
        self.biases = [
            self._matrix(f"bias_{i}", width, first="zeros") for i, width in enumerate(self.hidden)
        ]

    def call(self, events: Tensor, present: Tensor, candidate: Tensor) -> Tensor:
        own, target = _unit(events), ops.expand_dims(_unit(candidate), 1)
        x: Tensor = sum(
            _product(part, self.first[i]) for i, part in enumerate((own, target, own * target))
        )
        for kernel, bias in zip(self.kernels, self.biases, strict=True):
            x = _product(ops.silu(x + bias), kernel)
        count = ops.maximum(ops.sum(present, 1, keepdims=True), 1.0)
        return _mean(events, x[:, :, 0] + 1.0) * ops.rsqrt(count)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"hidden": self.hidden}


@register
class BehaviourTransformer(_Pooling):
    """BST's: one Transformer block over the candidate and the newest `events`.

    The output mixes the candidate's row of the result with the mean of all its rows.
    """

    def __init__(self, heads: int = 2, events: int = 50, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.heads, self.events = heads, events

    def build(self, events_shape: Shape) -> None:
        if (width := events_shape[2]) % self.heads:
            raise NormDNNError(f"{self.heads} heads cannot share embeddings of {width} equally.")
        self.places = self._matrix("places", _AGES, width, first="random_normal")
        self.attention = self._matrix("attention", 4, width, width)
        self.widen = self._matrix("widen", width, 2 * width)
        self.narrow = self._matrix("narrow", 2 * width, width)
        self.mix = self._matrix("mix", 2 * width, width)

    def call(self, events: Tensor, present: Tensor, candidate: Tensor) -> Tensor:
        target = ops.expand_dims(candidate, 1)
        events = events[:, : self.events] + ops.zeros_like(target)
        ones = ops.ones_like(candidate[:, :1])
        present = ops.concatenate([ones, present[:, : self.events] * ones], 1)
        length, width = events.shape[1] + 1, events.shape[2]
        x = _unit(ops.concatenate([target, events], 1)) + ops.matmul(_ages(length), self.places)
        shape = (-1, length, self.heads, width // self.heads)
        query, key, value = (
            ops.transpose(ops.reshape(_product(x, self.attention[i]), shape), (0, 2, 1, 3))
            for i in range(3)
        )
        scores = ops.matmul(query, ops.swapaxes(key, 2, 3)) * shape[3] ** -0.5
        mixed = ops.matmul(ops.softmax(scores + (present[:, None, None] - 1.0) * 1e4), value)
        mixed = ops.reshape(ops.transpose(mixed, (0, 2, 1, 3)), (-1, length, width))
        x = _unit(x + _product(mixed, self.attention[3]))
        x = _unit(x + _product(ops.leaky_relu(_product(x, self.widen)), self.narrow))
        mean = _mean(x, present / ops.sum(present, 1, keepdims=True))
        return 0.1 * ops.matmul(ops.concatenate([x[:, 0], mean], 1), self.mix)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"heads": self.heads, "events": self.events}


def _ages(length: int) -> np.ndarray:
    """Each slot's age, one-hot and on a log scale, so that no weight depends on the length."""
    ages = np.minimum(np.ceil(2 * np.log2(np.arange(length) + 1)), _AGES - 1)
    return np.eye(_AGES, dtype="float32")[ages.astype(int)]


def _unit(x: Tensor) -> Tensor:
    return x * ops.rsqrt(ops.mean(ops.square(x), -1, keepdims=True) + _EPSILON)


def _product(x: Tensor, kernel: Tensor) -> Tensor:
    """`[B, L, K] @ [K, H]` as one product of matrices."""
    flat = ops.matmul(ops.reshape(x, (-1, x.shape[2])), kernel)
    return ops.reshape(flat, (-1, x.shape[1], kernel.shape[1]))


def _scores(events: Tensor, query: Tensor) -> Tensor:
    if events.shape[0] == 1:
        return ops.matmul(query, ops.transpose(events[0]))
    return ops.sum(events * ops.expand_dims(query, 1), 2)


def _mean(events: Tensor, weights: Tensor) -> Tensor:
    if events.shape[0] == 1:
        return ops.matmul(weights, events[0])
    return ops.sum(events * ops.expand_dims(weights, 2), 1)

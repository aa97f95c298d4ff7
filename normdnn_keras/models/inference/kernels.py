"""The steps of inference that a backend can do in fewer passes than `keras.ops` does."""

from collections.abc import Callable
from dataclasses import dataclass

import keras
import numpy as np
from keras import ops

from normdnn_keras.layers.base import Tensor


def frozen(value: np.ndarray, dtype: str) -> keras.Variable:
    """A variable that holds a finished value."""
    return keras.Variable(ops.cast(value, dtype), dtype=dtype, trainable=False, autocast=False)


@dataclass(frozen=True)
class Kernels:
    """The defaults run on every backend.

    Attributes:
        take: A table's rows by their numbers, none of which is negative.
        hold: Keeps a weight in a type, for `ops.convert_to_tensor`.
        trusts_ids: Whether only a list's padding can be out of its field's range.
    """

    take: Callable[[Tensor, Tensor], Tensor] = lambda table, rows: ops.take(table, rows, axis=0)
    hold: Callable[[np.ndarray, str], Tensor] = frozen
    trusts_ids: bool = False


PORTABLE = Kernels()

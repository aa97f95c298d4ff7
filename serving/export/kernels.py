"""TensorFlow's own operations for inference."""

from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from normdnn_keras.models.inference.kernels import Kernels


class _Constant:
    """A weight in the graph, which oneDNN lays out for its products once and not at each request.

    It is a function, so that the signatures share one stored copy.
    """

    def __init__(self, value: np.ndarray, dtype: str) -> None:
        self.dtype, rounded = dtype, value.astype(tf.as_dtype(dtype).as_numpy_dtype)
        self._read = tf.function(partial(tf.constant, rounded), autograph=False)

    def __tf_tensor__(self, *_: Any, **__: Any) -> tf.Tensor:
        return self._read()


KERNELS = Kernels(
    take=lambda table, rows: tf.gather(table.value, rows), hold=_Constant, trusts_ids=True
)

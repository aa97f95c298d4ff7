"""Whether two columns of the same ids agree, as the article shown and the one being read may."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from normdnn_keras.config import PreprocessConfig
from normdnn_keras.pipelines.dataset import Summary
from normdnn_keras.pipelines.features import tokens
from normdnn_keras.pipelines.features.base import Cells, Graph, OfTwo, stack
from normdnn_keras.pipelines.features.lazy import tf
from normdnn_keras.pipelines.features.number import Number
from normdnn_keras.pipelines.features.tokens import Tensor


class Match(OfTwo, Number):
    """1 or 0, and missing if either cell is. Unlike a pair, it holds for ids never seen before."""

    pattern, role = "[{} = {}]", "number"

    def observe(self, block: Cells, rows: np.ndarray, sample: np.ndarray) -> tuple[None, None]:
        return None, None

    def fit(self, observed: list[Any], config: PreprocessConfig, earlier: Summary | None) -> Any:
        return [0.0, 1.0, 1.0], [0.5, 1.0, 1.0]

    @classmethod
    def numbers(cls, features: Sequence[Self], graph: Graph) -> Tensor:
        return stack([one._agree(graph) for one in features], axis=0)

    def _agree(self, graph: Graph) -> Tensor:
        first, second = (
            tokens.canonical(tf.ensure_shape(graph.inputs[name], [None]), self.data)
            for name in self.sources
        )
        is_missing = tf.equal(first, "") | tf.equal(second, "")
        return tf.where(is_missing, np.nan, tf.cast(tf.equal(first, second), tf.float32))

"""Normalization of embeddings, field by field."""

from collections.abc import Sequence
from typing import Any

from keras import ops

from normdnn_keras.fields import Field
from normdnn_keras.layers.base import Shape, Tensor, register
from normdnn_keras.layers.normalization import make_norm
from normdnn_keras.layers.runs import FieldLayer, join, split


@register
class FieldNorm(FieldLayer):
    """`concat(N(e_1), ..., N(e_F))` on `[B, F, K]`, with one choice of `N` for each kind of field.

    Args:
        numeric: `none`, `batch`, `group`, `layer`, `simple` or `variance_only`.
        categorical: The same, for all fields that are not numbers.
    """

    def __init__(
        self,
        fields: Sequence[Field],
        numeric: str = "variance_only",
        categorical: str = "batch",
        epsilon: float = 1e-5,
        groups: int = 2,
        **kwargs: Any,
    ) -> None:
        super().__init__(fields, **kwargs)
        self.numeric, self.categorical = numeric, categorical
        self.epsilon, self.groups = epsilon, groups
        self.norms = {
            str(run.index): make_norm(
                kind, epsilon, groups, dtype=self.dtype_policy, name=f"run_{run.index}"
            )
            for run in self.layout.runs
            if (kind := numeric if run.field.kind == "numeric" else categorical) != "none"
        }

    def build(self, input_shape: Shape) -> None:
        for index, norm in self.norms.items():
            norm.build((input_shape[0], self.layout.runs[int(index)].count, input_shape[2]))

    def call(self, vectors: Tensor, training: bool = False) -> Tensor:
        counts = [run.count for run in self.layout.runs]
        parts = split(ops.cast(vectors, self.compute_dtype), counts)
        for index, norm in self.norms.items():
            parts[int(index)] = norm(parts[int(index)], training=training)
        return join(parts)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "numeric": self.numeric,
            "categorical": self.categorical,
            "epsilon": self.epsilon,
            "groups": self.groups,
        }

"""The parts that the built-in models put together."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import keras

from normdnn_keras import layers
from normdnn_keras.errors import NormDNNError
from normdnn_keras.fields import Field, Task
from normdnn_keras.layers.base import Inputs, Tensor
from normdnn_keras.layers.normalization import make_norm
from normdnn_keras.models import contract
from normdnn_keras.models.options import embedding_width

_TOWER = 64


def numbered(name: str, number: int) -> str:
    return f"{name}_{number}" if number else name


class Network:
    """A functional model under construction. Each method adds layers and returns their output."""

    def __init__(self, name: str, fields: Sequence[Field], options: Any) -> None:
        self.name, self.fields, self.config = name, tuple(fields), options
        self.tasks: Sequence[Task] = getattr(fields, "tasks", (Task(),))
        self.inputs = contract.inputs(fields)

    @property
    def width(self) -> int:
        return embedding_width(self.config.embedding_dim, len(self.fields))

    def embed(
        self, name: str = "embeddings", width: int | None = None, pooling: keras.Layer | None = None
    ) -> Tensor:
        """The fields' vectors from a new table, `[B, vectors, K]`."""
        width, std = width or self.width, self.config.embedding_std
        return self._vectors(name, self.fields, self.inputs, width, std, pooling=pooling)

    def embed_some(self, chosen: Sequence[int | str], name: str) -> Tensor:
        """The fields with these names or positions, from a table of their own, concatenated."""
        places: dict[int | str, int] = {field.name: i for i, field in enumerate(self.fields)}
        places |= {i: i for i in range(len(self.fields))}
        for key in chosen:
            if key not in places:
                raise NormDNNError(
                    f"There is no field {key!r}. Give a position below {len(self.fields)} or one "
                    f"of {', '.join(field.name for field in self.fields)}."
                )
        positions = sorted({places[key] for key in chosen})
        fields = [self.fields[i] for i in positions]
        inputs = layers.SelectFields(self.fields, positions, name=f"{name}_inputs")(self.inputs)
        vectors = self._vectors(name, fields, inputs, self.width, self.config.embedding_std, False)
        return self.flat(vectors, f"{name}_flat")

    def linear(self) -> Tensor:
        """The terms `w_i x_i`, `[B, vectors, 1]`."""
        return self._vectors("linear", self.fields, self.inputs, 1, 0.0)

    def _vectors(
        self,
        name: str,
        fields: Sequence[Field],
        inputs: Inputs,
        width: int,
        std: float,
        entries: bool = True,
        pooling: keras.Layer | None = None,
    ) -> Tensor:
        product = self.config.numeric_embedding == "product"
        return layers.FieldEmbedding(
            fields, width, std, product, pooling, entries=entries, name=name
        )(inputs)

    def summed(self, vectors: Tensor) -> Tensor:
        """One vector for each field, `[B, F, K]`."""
        if vectors.shape[1] == len(self.fields):
            return vectors
        return layers.SumEntries(self.fields, name="sum_entries")(vectors)

    def per_field(self, vectors: Tensor) -> Tensor:
        """One normalized vector for each field, `[B, F, K]`."""
        return self._field_norm(self.summed(vectors), "field_norm")

    def per_entry(self, vectors: Tensor, name: str = "field_norm") -> Tensor:
        """The normalized vectors, for a model that pairs them whatever their order."""
        c = self.config
        if vectors.shape[1] < 2:
            raise NormDNNError(
                f"{self.name} models pairs of fields, and there is only one. Use lr."
            )
        if vectors.shape[1] > len(self.fields) and {c.numeric_norm, c.categorical_norm} != {"none"}:
            raise NormDNNError(
                f"{self.name} pairs a sparse field's entries one by one, and normalizing them "
                "would erase their values. Set numeric_norm and categorical_norm to none."
            )
        return self._field_norm(vectors, name)

    def bi_interaction(self, vectors: Tensor) -> Tensor:
        """The pooled pairs, `[B, K]`, after their normalization and dropout."""
        x = layers.BiInteraction(name="pooling")(self.per_entry(vectors))
        x = self.norm(x, getattr(self.config, "pooling_norm", "none"), "pooling_norm")
        return self.dropout(x, self.config.pooling_dropout, "pooling_dropout")

    def _field_norm(self, vectors: Tensor, name: str) -> Tensor:
        c = self.config
        if c.numeric_norm == c.categorical_norm == "none":
            return vectors
        return layers.FieldNorm(
            self.fields, c.numeric_norm, c.categorical_norm, c.epsilon, c.norm_groups, name=name
        )(vectors)

    def flat(self, vectors: Tensor, name: str = "flat") -> Tensor:
        """`[B, F, K]` to `[B, F K]`."""
        return keras.layers.Flatten(name=name)(vectors)

    def norm(self, x: Tensor, kind: str, name: str) -> Tensor:
        if kind == "none":
            return x
        return make_norm(kind, self.config.epsilon, self.config.norm_groups, name=name)(x)

    def dropout(self, x: Tensor, rate: float, name: str) -> Tensor:
        return layers.HashedDropout(rate, name=name)(x) if rate else x

    def activate(self, x: Tensor, name: str) -> Tensor:
        """The activation with its normalization before or after it, and then dropout."""
        c = self.config
        if c.norm_position == "before":
            x = self.norm(x, c.mlp_norm, f"{name}_norm")
        x = keras.layers.Activation(c.activation, name=f"{name}_activation")(x)
        if c.norm_position == "after":
            x = self.norm(x, c.mlp_norm, f"{name}_norm")
        return self.dropout(x, c.dropout, f"{name}_dropout")

    def mlp(self, x: Tensor, hidden: Sequence[int] | None = None, name: str = "mlp") -> Tensor:
        for depth, width in enumerate(self.config.hidden if hidden is None else hidden):
            x = keras.layers.Dense(width, name=f"{name}_{depth}")(x)
            x = self.activate(x, f"{name}_{depth}")
        return x

    def deep(self, vectors: Tensor) -> Tensor:
        """The plain DNN's term: the MLP on the fields' normalized vectors, `[B, 1]`."""
        return self.project(self.mlp(self.flat(self.per_field(vectors))))

    def branches(self, x: Tensor, widths: Sequence[int], name: str) -> list[Tensor]:
        """Several dense layers on one input, as one product."""
        x = keras.layers.Dense(sum(widths), name=name)(x)
        return layers.Split(widths, name=f"{name}_split")(x)

    def shared_bottom(self, vectors: Tensor) -> dict[str, list[Tensor]]:
        """Each label's term, from one MLP. Several labels each have a narrow layer on top of it."""
        x = self.mlp(self.flat(self.per_field(vectors)))
        return self.towers([x] * len(self.tasks), (_TOWER,) * (len(self.tasks) > 1))

    def towers(self, inputs: Sequence[Tensor], hidden: Sequence[int]) -> dict[str, list[Tensor]]:
        """Each label's term, from an MLP of its own."""
        return {
            task.label: [self.project(self.mlp(x, hidden, f"tower_{i}"), numbered("output", i))]
            for i, (task, x) in enumerate(zip(self.tasks, inputs, strict=True))
        }

    def output(self, terms: list[Tensor] | dict[str, list[Tensor]]) -> Any:
        """The logit, or a dict of them. A label that implies another gets the product of both."""
        if not isinstance(terms, dict):
            if len(self.tasks) > 1:
                raise NormDNNError(
                    f"{self.name} predicts one label. For several, choose normdnn, dnn, din, bst, "
                    "mmoe, ple or esmm."
                )
            terms = {self.tasks[0].label: terms}
        own = {
            task.label: layers.Logit(task.scale, name=numbered("logit", i))(terms[task.label])
            for i, task in enumerate(self.tasks)
        }
        implies = {task.label: task.implies for task in self.tasks}

        @cache
        def joint(label: str) -> Tensor:
            implied = implies[label]
            return own[label] if implied is None else layers.Joint()([joint(implied), own[label]])

        return joint(*own) if len(own) == 1 else {label: joint(label) for label in own}

    def project(self, x: Tensor, name: str = "output", **kwargs: Any) -> Tensor:
        """`[B, H]` to one term, `[B, 1]`."""
        return keras.layers.Dense(1, use_bias=False, dtype="float32", name=name, **kwargs)(x)

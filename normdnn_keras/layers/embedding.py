"""From ids and values to the fields' vectors."""

import json
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from normdnn_keras.fields import Field
from normdnn_keras.layers.base import Inputs, Shape, Tensor, register
from normdnn_keras.layers.history import TargetAttention
from normdnn_keras.layers.runs import FieldLayer, Run, columns, join, split
from normdnn_keras.layers.table_lookup import TableLookup


@register
class FieldVectors(FieldLayer):
    """Makes each field's vectors, `[B, vectors, width]`, as `Field` describes them.

    The input is the model's, with the table's output under `found`. An id outside its field's
    range counts as a zero vector. The vectors that multiply numbers are this layer's weights,
    since every batch reads them all.

    Args:
        std: The standard deviation of those weights' first values.
        product: Embed a number as `x e` in place of `x e + b`.
        pooling: A layer like `TargetAttention`, the default. Each sequence gets a copy of it.
    """

    def __init__(
        self,
        fields: Sequence[Field],
        width: int,
        std: float = 0.01,
        product: bool = False,
        pooling: keras.Layer | dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(fields, **kwargs)
        self.width, self.std, self.product = width, std, product
        is_layer = isinstance(pooling, keras.Layer)
        # As text, so that Keras does not take it for a layer of this one.
        self._pooling = json.dumps(keras.layers.serialize(pooling) if is_layer else pooling)
        names = {field.name for field in self.fields if field.kind == "categorical"}
        self.poolings = {
            str(run.index): self._new_pooling(f"pooling_{run.index}")
            for run in self.layout.runs
            if run.field.candidate in names and width > 1
        }

    def _new_pooling(self, name: str) -> keras.Layer:
        if (stored := json.loads(self._pooling)) is None:
            return TargetAttention(name=name)
        return keras.layers.deserialize(stored | {"config": stored["config"] | {"name": name}})

    def build(self, input_shape: dict[str, Shape]) -> None:
        numeric = [run for run in self.layout.runs if run.field.kind == "numeric"]
        self.slopes = {str(run.index): self._add_vectors("slope", run) for run in numeric}
        self.statistics = {
            str(run.index): self._add_vectors("statistics", run, run.field.value_slots)
            for run in self.layout.runs
            if run.field.statistics or run.field.kind == "vector"
        }
        for index, pooling in self.poolings.items():
            pooling.build((None, self.layout.runs[int(index)].field.length, self.width))
        self.intercepts = {
            str(run.index): self._add_vectors("intercept", run)
            for run in numeric
            if not (self.product or run.field.size)
        }

    def _add_vectors(self, name: str, run: Run, *each: int) -> keras.Variable:
        return self.add_weight(
            name=f"{name}_{run.index}",
            shape=(run.count, *each, self.width),
            initializer=keras.initializers.RandomNormal(stddev=self.std),
            autocast=False,
        )

    def weights_of(self, run: Run) -> dict[str, keras.Variable]:
        """The weights of the whole run, by their kind."""
        kinds = {"slope": self.slopes, "intercept": self.intercepts, "statistics": self.statistics}
        key = str(run.index)
        return {kind: weights[key] for kind, weights in kinds.items() if key in weights}

    def reads_table(self, run: Run) -> bool:
        return bool(run.field.size) and not (self.product and run.field.kind == "numeric")

    def attends(self, run: Run) -> bool:
        """Whether the run is a sequence that needs its candidate. Any other is pooled as a list."""
        return str(run.index) in self.poolings

    def call(self, inputs: Inputs) -> Tensor:
        if "found" in inputs:
            present = self.layout.present(inputs["ids"])
            found = inputs["found"] * ops.expand_dims(present, -1)
        parts = [
            self.of_run(
                run,
                columns(found, run.ids) if self.reads_table(run) else None,
                columns(inputs["values"], run.values) if run.field.value_slots else None,
                columns(present, run.ids) if run.field.kind in ("multi", "sequence") else None,
                found[:, self.layout.slot(run.field.candidate)] if self.attends(run) else None,
            )
            for run in self.layout.runs
        ]
        return ops.cast(join(parts), self.compute_dtype)

    def of_run(
        self, run: Run, found: Tensor, values: Tensor, present: Tensor, candidate: Tensor = None
    ) -> Tensor:
        """One run's vectors, from its masked table rows, its values and its lists' mask."""
        if self.attends(run):
            return ops.expand_dims(self.poolings[str(run.index)](found, present, candidate), 1)
        weights = {kind: run.own(weight) for kind, weight in self.weights_of(run).items()}
        if run.field.kind == "vector":
            each = zip(split(values, [run.field.length] * run.count), range(run.count), strict=True)
            return found + ops.stack([ops.matmul(x, weights["statistics"][i]) for x, i in each], 1)
        if run.field.kind in ("multi", "sequence"):
            count = run.sum_slots(ops.expand_dims(present, -1))
            return run.sum_slots(found) / ops.maximum(count, 1.0)
        if run.field.kind == "categorical":
            if run.field.statistics:
                x = ops.reshape(values, (-1, run.count, run.field.statistics))
                for j in range(run.field.statistics):
                    found = found + x[:, :, j : j + 1] * weights["statistics"][:, j]
            return found
        x = ops.expand_dims(values, -1)
        if run.field.kind == "sparse":
            return x * found
        scaled = x * weights["slope"]
        return scaled if self.product else scaled + weights.get("intercept", found)

    def compute_output_shape(self, input_shape: dict[str, Shape]) -> Shape:
        rows = next(iter(input_shape.values()))[0]
        return (rows, sum(field.vectors for field in self.fields), self.width)

    def get_config(self) -> dict[str, Any]:
        own = {"width": self.width, "std": self.std, "product": self.product}
        return super().get_config() | own | {"pooling": json.loads(self._pooling)}


@register
class FieldEmbedding(FieldVectors):
    """A model's inputs to one vector for each field, `[B, F, width]`, from a table of its own.

    Args:
        entries: Keep a sparse field's entries apart, in place of their sum.
    """

    def __init__(self, *args: Any, entries: bool = False, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.entries, self.lookup = entries, None
        if any(map(self.reads_table, self.layout.runs)):
            self.lookup = TableLookup(self.fields.table_rows, self.width, self.std, name="lookup")

    @property
    def table(self) -> keras.Variable | None:
        return self.lookup and self.lookup.table

    def build(self, input_shape: dict[str, Shape]) -> None:
        if self.lookup:
            self.lookup.build(input_shape["ids"])
        super().build(input_shape)

    def call(self, inputs: Inputs) -> Tensor:
        found = {"found": self.lookup(self.layout.rows(inputs["ids"]))} if self.lookup else {}
        vectors = super().call({**inputs, **found})
        return vectors if self.entries else _sum_entries(vectors, self.layout.runs)

    def compute_output_shape(self, input_shape: dict[str, Shape]) -> Shape:
        rows, vectors, width = super().compute_output_shape(input_shape)
        return (rows, vectors if self.entries else len(self.fields), width)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"entries": self.entries}


@register
class SumEntries(FieldLayer):
    """Adds up each sparse field's vectors, leaving `[B, F, K]`.

    A model with weights for each position needs this, because the entries' order means nothing.
    """

    def call(self, vectors: Tensor) -> Tensor:
        return _sum_entries(vectors, self.layout.runs)

    @staticmethod
    def of_run(vectors: Tensor, run: Run) -> Tensor:
        return run.sum_slots(vectors) if run.field.vectors > 1 else vectors

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], len(self.fields), input_shape[2])


def _sum_entries(vectors: Tensor, runs: list[Run]) -> Tensor:
    if all(run.field.vectors == 1 for run in runs):
        return vectors
    parts = split(vectors, [run.count * run.field.vectors for run in runs])
    return join([SumEntries.of_run(part, run) for part, run in zip(parts, runs, strict=True)])

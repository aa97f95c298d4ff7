"""Any trained model, made ready to score whole rows, or many candidates for one context."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import keras
import numpy as np
from keras import ops

from normdnn_keras.config import ExportConfig
from normdnn_keras.errors import NormDNNError
from normdnn_keras.fields import MATRICES, Field, Schema
from normdnn_keras.layers import TableLookup
from normdnn_keras.layers.base import Inputs, Tensor
from normdnn_keras.layers.runs import FieldLayer, join
from normdnn_keras.layers.table_lookup import reading
from normdnn_keras.models.contract import agree, all_layers, logits
from normdnn_keras.models.inference.folded import FoldedFront, find_front
from normdnn_keras.models.inference.kernels import PORTABLE, Kernels
from normdnn_keras.models.inference.quantized import FrozenTable, reduced

_LARGEST_HELD = 2**22


class Ranker:
    """A trained float32 model for inference. Make a new one after further training.

    If the embeddings feed only one dense layer, they are folded into it, and the context passes
    through them once. Otherwise the context is repeated for each candidate.

    Args:
        context_fields: How many of the model's first fields are the context.
        precision: The type of the large matrix products and their weights.
        table: The type of the embedding tables.
        kernels: A backend's own operations.
        fields: The model's fields, if none of its layers holds them all.
        joined_fields: How many of the fields after the context depend on the candidate alone.

    Attributes:
        variables: Every variable that it reads, once. An export stores these and not the model's.
        id_type: The type in which it computes with ids. TensorFlow does int32 arithmetic on the
            host, so int64 ids cross to a GPU once.
        share_width: That of a `share`, or 0 if the model has none.
    """

    def __init__(
        self,
        model: keras.Model,
        context_fields: int,
        precision: str = "float32",
        table: str = "float32",
        kernels: Kernels = PORTABLE,
        fields: Sequence[Field] = (),
        joined_fields: int = 0,
    ) -> None:
        known = (layer.fields for layer in all_layers(model) if isinstance(layer, FieldLayer))
        fields = fields or max(known, key=len, default=())
        self._fields = fields if isinstance(fields, Schema) else Schema(fields)
        if not 0 <= context_fields < len(fields) - joined_fields:
            raise NormDNNError(
                f"{context_fields} of the model's {len(fields)} fields cannot be the context. "
                "Leave at least one for the candidates."
            )
        self._context, self._candidates = (
            Schema(fields[:context_fields]),
            Schema(fields[context_fields:]),
        )
        stop = context_fields + joined_fields
        self._joined, self._others = Schema(fields[context_fields:stop]), Schema(fields[stop:])
        self._types = ExportConfig.checked({"precision": precision, "table": table})
        self._kernels, sample = kernels, self._fields.random_inputs(16)
        if (front := find_front(model)) and front.embedding.fields == self._fields:
            folded = FoldedFront(front, context_fields, joined_fields, precision, table, kernels)
            own = [w for layer in (front.embedding, front.norm) if layer for w in layer.weights]
            self._prepare(front.rest, folded, [w for w in own if w is not front.embedding.table])
            expected = logits(model(sample, training=False), self._fields.tasks)
            if agree(self.score(sample), expected, 1e-4 if self._types.is_exact else 0.1):
                self.share_width = front.dense.units * bool(context_fields and joined_fields)
                return
        self._prepare(model, None, [])
        self.share_width = 0

    def _prepare(
        self, model: keras.Model, front: FoldedFront | None, weights: list[keras.Variable]
    ) -> None:
        self._model, self._front = reduced(model, self._types.precision), front
        self._tables: dict[TableLookup, FrozenTable] = {}
        self.id_type = "int64" if front else MATRICES["ids"]

        def freeze(layer: TableLookup, rows: Tensor) -> None:
            self._tables[layer] = FrozenTable(layer.table.numpy(), self._types.table, self._kernels)

        with reading(freeze):
            sample = self._fields.random_inputs(1)
            self._model(
                front({}, self._checked(sample, self._fields)) if front else sample, training=False
            )
        looked_up = {id(layer.table) for layer in self._tables}
        weights = [w for w in (*weights, *self._model.weights) if id(w) not in looked_up]
        large = [w for w in weights if np.prod(w.shape) > _LARGEST_HELD]
        small = [w for w in weights if np.prod(w.shape) <= _LARGEST_HELD]
        self._held = [(w, self._kernels.hold(w.numpy(), w.dtype)) for w in small]
        held = [value for _, value in self._held] + (front.weights if front else [])
        tables = [*self._tables.values(), *([front.table] if front and front.table else [])]
        self.variables = large + [x for x in held if isinstance(x, keras.Variable)]
        self.variables += [variable for table in tables for variable in table.variables]

    def __call__(self, context: Inputs, candidates: Inputs) -> Tensor:
        """The logits, `[N, tasks]`.

        Args:
            context: The model's inputs over the context's slots, with 1 row or N.
            candidates: The same over the other slots, with N rows.
        """
        return self._run(
            self._checked(context, self._context), self._checked(candidates, self._candidates)
        )

    def with_share(self, context: Inputs, others: Inputs, share: Tensor) -> Tensor:
        """The same logits, from the candidates' `share` and their inputs without joined fields."""
        return self._run(
            self._checked(context, self._context), self._checked(others, self._others), share
        )

    def share(self, joined: Inputs) -> Tensor:
        """What the joined fields add to the first layer, `[N, share_width]`, in any context."""
        assert self._front is not None
        with self._frozen():
            return self._front.share(self._checked(joined, self._joined))

    def score(self, inputs: Inputs) -> Tensor:
        """The logits of whole rows, as the model takes them."""
        return self._run({}, self._checked(inputs, self._fields))

    def _run(self, context: Inputs, rows: Inputs, share: Tensor = None) -> Tensor:
        with self._frozen():
            x = self._front(context, rows, share) if self._front else _repeated(context, rows)
            return logits(self._model(x, training=False), self._fields.tasks)

    @contextmanager
    def _frozen(self) -> Iterator[None]:
        held = [(weight, ops.convert_to_tensor(value)) for weight, value in self._held]
        with keras.StatelessScope(held), reading(lambda layer, own: self._tables[layer](own)):
            yield

    def _checked(self, inputs: Inputs, fields: Schema) -> Inputs:
        """The inputs that have slots, as tensors. A wrong width could otherwise be broadcast."""
        for key, count in fields.widths.items():
            if key not in inputs or tuple(inputs[key].shape[1:]) != (count,):
                raise NormDNNError(f"These fields need the input {key!r} with {count} columns.")
        types = MATRICES | {"ids": self.id_type}
        return {key: ops.cast(inputs[key], types[key]) for key in fields.widths}


def _repeated(context: Inputs, candidates: Inputs) -> Inputs:
    inputs, rows = dict(candidates), ops.shape(next(iter(candidates.values())))[0]
    for key, x in context.items():
        x = ops.broadcast_to(x, (rows, x.shape[1]))
        inputs[key] = join([x, candidates[key]]) if key in candidates else x
    return inputs

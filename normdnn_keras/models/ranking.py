"""Scoring many candidates for one context."""

from collections.abc import Sequence
from typing import get_args

import keras
from keras import ops

from normdnn_keras.errors import NormDNNError
from normdnn_keras.fields import Field
from normdnn_keras.layers.base import Inputs, Tensor
from normdnn_keras.layers.layout import FieldLayer, join
from normdnn_keras.models.inference.folded import FoldedDNN
from normdnn_keras.models.inference.kernels import PORTABLE, Kernels
from normdnn_keras.models.inference.quantized import Precision, TableType, reduced
from normdnn_keras.models.network import slot_counts

_PLAIN = ("normdnn", "dnn", "fnn")
"""Models that see the fields only through their first dense layer."""


class Ranker:
    """A trained float32 model for inference, on whole rows or on a context and N candidates.

    A plain DNN's context is embedded, normalized and multiplied by the first layer once. For the
    other models it is repeated for each candidate. Make a new one after further training.

    Args:
        context_fields: How many of the model's first fields are the context.
        precision: The type of the large matrix products and their weights.
        table: The type of the embedding tables.
        kernels: A backend's own operations, for a plain DNN.

    Attributes:
        variables: Every variable that it reads, once. An export stores these and not the model's.
    """

    def __init__(
        self,
        model: keras.Model,
        context_fields: int,
        precision: Precision = "float32",
        table: TableType = "float32",
        kernels: Kernels = PORTABLE,
    ) -> None:
        fields: Sequence[Field] = max(
            (layer.fields for layer in model.layers if isinstance(layer, FieldLayer)), key=len
        )
        if not 0 <= context_fields < len(fields):
            raise NormDNNError(
                f"{context_fields} of the model's {len(fields)} fields cannot be the context. "
                "Leave at least one for the candidates."
            )
        for given, known in ((precision, get_args(Precision)), (table, get_args(TableType))):
            if given not in known:
                raise NormDNNError(f"{given!r} is not one of {', '.join(known)}.")
        self._slots = slot_counts(fields)
        self._context_slots = slot_counts(fields[:context_fields])
        self._candidate_slots = slot_counts(fields[context_fields:])
        self._network: FoldedDNN | _Repeating = (
            FoldedDNN(model, context_fields, precision, table, kernels)
            if model.name in _PLAIN
            else _Repeating(reduced(model, precision, table))
        )
        self.variables = list({id(v): v for v in self._network.variables}.values())

    def __call__(self, context: Inputs, candidates: Inputs) -> Tensor:
        """The logits, `[N, 1]`.

        Args:
            context: The model's inputs over the context's slots, with 1 row or N.
            candidates: The same over the other slots, with N rows.
        """
        if not self._context_slots:
            return self.score(candidates)
        context = _checked(context, self._context_slots)
        return self._network.rank(context, _checked(candidates, self._candidate_slots))

    def score(self, inputs: Inputs) -> Tensor:
        """The logits of whole rows, as the model takes them."""
        return self._network.score(_checked(inputs, self._slots))


class _Repeating:
    """Any model, with the context put in every row."""

    def __init__(self, model: keras.Model) -> None:
        self._model, self.variables = model, model.weights

    def score(self, inputs: Inputs) -> Tensor:
        return self._model(inputs, training=False)

    def rank(self, context: Inputs, candidates: Inputs) -> Tensor:
        inputs, rows = dict(candidates), ops.shape(next(iter(candidates.values())))[0]
        for key, x in context.items():
            x = ops.broadcast_to(x, (rows, x.shape[1]))
            inputs[key] = join([x, candidates[key]]) if key in candidates else x
        return self.score(inputs)


def _checked(inputs: Inputs, slots: dict[str, int]) -> Inputs:
    """The inputs that have slots, as tensors. A wrong width could otherwise be broadcast."""
    for key, count in slots.items():
        if key not in inputs or tuple(inputs[key].shape[1:]) != (count,):
            raise NormDNNError(f"These fields need the input {key!r} with {count} columns.")
    return {key: ops.cast(inputs[key], "int32" if key == "ids" else "float32") for key in slots}

"""Finding a model's weights by what they do."""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from typing import Any

import keras
import numpy as np

from normdnn_keras.errors import NormDNNError
from normdnn_keras.fields import Schema
from normdnn_keras.layers import FieldEmbedding
from normdnn_keras.models.contract import all_layers, logits


def output_bias(model: keras.Model, fields: Schema, number: int = 0) -> keras.Variable | None:
    """A weight that is added to a task's logit, or to its logit given the label that it implies."""
    rows, labels = fields.random_inputs(8), [task.label for task in fields.tasks]

    def own_logits() -> np.ndarray:
        found = np.array(logits(model(rows, training=False), fields.tasks), np.float64)
        if (implied := fields.tasks[number].implies) is None:
            return found[:, number]
        whole = found[:, labels.index(implied)]
        with np.errstate(all="ignore"):
            return np.logaddexp(0, whole) - np.log(np.expm1(whole - found[:, number]))

    before = own_logits()
    for weight in reversed(model.trainable_weights):
        if np.prod(weight.shape) == 1:
            with keras.StatelessScope([(weight, weight + 3.0)]):
                if np.allclose(own_logits() - before, 3.0, 0.01):
                    return weight
    return None


def copy_embeddings(source: keras.Model, target: keras.Model) -> None:
    """Starts `target` from a trained FM's embeddings and, if it has one, its linear term."""

    def embeddings(model: keras.Model) -> dict[Any, FieldEmbedding]:
        found = [layer for layer in all_layers(model) if isinstance(layer, FieldEmbedding)]
        return {(layer.fields, layer.width, layer.product): layer for layer in reversed(found)}

    trained, own = embeddings(source), embeddings(target)
    if max(trained, key=lambda key: key[1]) not in own:
        raise NormDNNError(
            f"{target.name} has no embeddings of the FM's width. Turn FM pre-training off."
        )
    for key in trained.keys() & own.keys():
        own[key].set_weights(trained[key].get_weights())


def matched(variables: Sequence[Any], arrays: Iterable[np.ndarray]) -> list[np.ndarray] | None:
    """Each variable's array, or None if they do not fit. Only the order within a shape counts."""
    by_shape = defaultdict[tuple[int, ...], deque[np.ndarray]](deque)
    for array in arrays:
        by_shape[array.shape].append(array)
    found = [own.popleft() for v in variables if (own := by_shape[tuple(v.shape)])]
    return found if len(found) == len(variables) and not any(by_shape.values()) else None

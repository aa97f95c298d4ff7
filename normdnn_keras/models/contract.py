"""What holds for every model, ours or a user's: it takes the fields' slots and gives logits."""

from collections.abc import Iterator, Mapping, Sequence

import keras
import numpy as np
from keras import ops

from normdnn_keras.errors import NormDNNError
from normdnn_keras.fields import MATRICES, Field, Schema, Task
from normdnn_keras.layers.base import Inputs, Tensor


def inputs(fields: Sequence[Field]) -> Inputs:
    """The symbolic inputs of a model of these fields."""
    if not fields:
        raise NormDNNError("A model needs at least one field.")
    widths = Schema(fields).widths
    return {name: keras.Input((n,), dtype=MATRICES[name], name=name) for name, n in widths.items()}


def logits(output: Tensor, task: Task) -> Tensor:
    """A task's float32 `[B, 1]`, from a model's output."""
    if isinstance(output, Mapping):
        if output.keys() != {task.label}:
            raise NormDNNError(
                f"The model returns {list(output)}, and the label is {task.label!r}. "
                "Return one tensor, or a dict with the label as its key."
            )
        output = output[task.label]
    shape = getattr(output, "shape", None)
    if shape is None or not len(shape) or tuple(shape[1:]) not in ((), (1,)):
        raise NormDNNError(f"A model has to return one logit for each row, not {shape or output}.")
    return ops.cast(output if len(shape) == 2 else ops.expand_dims(output, 1), "float32")


def scores(output: Tensor, task: Task) -> Tensor:
    """What is served for such logits: a click rate from 0 to 1, or a real label's estimate."""
    if task.loss == "log":
        return ops.sigmoid(output)
    if not task.is_binary:
        return output
    return ops.clip((output + 1) / 2 if task.labels == "-1/1" else output, 0.0, 1.0)


def agree(first: Tensor, second: Tensor, tolerance: float = 1e-4) -> bool:
    """Whether two forms of a model gave the same logits."""
    first, second = (ops.convert_to_numpy(x).ravel() for x in (first, second))
    return bool(np.abs(first - second).max() <= tolerance * max(1, np.abs(second).max()))


def all_layers(model: keras.Layer) -> Iterator[keras.Layer]:
    """The model, its layers, and those of the models within it."""
    yield model
    for layer in model.layers if isinstance(model, keras.Model) else ():
        yield from all_layers(layer)

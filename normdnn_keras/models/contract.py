"""What holds for every model, ours or a user's: it takes the fields' slots and gives logits."""

from collections.abc import Iterator, Mapping, Sequence

import keras
import numpy as np
from keras import ops

from normdnn_keras.errors import NormDNNError
from normdnn_keras.fields import MATRICES, Field, Schema, Task
from normdnn_keras.layers.base import Inputs, Tensor
from normdnn_keras.layers.runs import join, split


def inputs(fields: Sequence[Field]) -> Inputs:
    """The symbolic inputs of a model of these fields."""
    if not fields:
        raise NormDNNError("A model needs at least one field.")
    widths = Schema(fields).widths
    return {name: keras.Input((n,), dtype=MATRICES[name], name=name) for name, n in widths.items()}


def logits(output: Tensor, tasks: Sequence[Task]) -> Tensor:
    """Float32 `[B, tasks]`, from a model's output."""
    labels = [task.label for task in tasks]
    if isinstance(output, Mapping):
        if output.keys() != set(labels):
            raise NormDNNError(
                f"The model returns {list(output)}, and the labels are {labels}. "
                "Return a dict with each label as a key or, for one label, a tensor."
            )
        return join([logits(output[task.label], [task]) for task in tasks])
    shape, allowed = getattr(output, "shape", None), [(len(tasks),), *[()] * (len(tasks) == 1)]
    if shape is None or not len(shape) or tuple(shape[1:]) not in allowed:
        each = f" and each of {labels}, as a dict by label" * (len(tasks) > 1)
        raise NormDNNError(
            f"A model has to return one logit for each row{each}, not {shape or output}."
        )
    return ops.cast(output if len(shape) == 2 else ops.expand_dims(output, 1), "float32")


def score(output: Tensor, task: Task) -> Tensor:
    """What is served for a task's logits: a click rate from 0 to 1, or a real label's estimate."""
    if task.loss == "log":
        return ops.sigmoid(output)
    if not task.is_binary:
        return output
    return ops.clip((output + 1) / 2 if task.labels == "-1/1" else output, 0.0, 1.0)


def by_task(output: Tensor, tasks: Sequence[Task]) -> Iterator[tuple[Task, Tensor]]:
    """Each task, and its `[B]` among the `logits`."""
    parts = split(output, [1] * len(tasks))
    return zip(tasks, (ops.reshape(part, (-1,)) for part in parts), strict=True)


def agree(first: Tensor, second: Tensor, tolerance: float = 1e-4) -> bool:
    """Whether two forms of a model gave the same logits."""
    first, second = (ops.convert_to_numpy(x).ravel() for x in (first, second))
    return bool(np.abs(first - second).max() <= tolerance * max(1, np.abs(second).max()))


def all_layers(model: keras.Layer) -> Iterator[keras.Layer]:
    """The model, its layers, and those of the models within it."""
    yield model
    for layer in model.layers if isinstance(model, keras.Model) else ():
        yield from all_layers(layer)

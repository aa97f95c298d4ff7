"""What a model computes, read from its TensorFlow graph, whatever layers it is made of."""

import hashlib
from collections.abc import Callable, Mapping
from typing import Any

import keras
import tensorflow as tf

from normdnn_keras.errors import NormDNNError
from normdnn_keras.fields import MATRICES, Schema
from normdnn_keras.layers import TableLookup
from normdnn_keras.layers.table_lookup import reading
from normdnn_keras.models.contract import logits

Rows = Callable[[Mapping[str, Any]], list[tf.Tensor]]
"""From a batch to the row numbers that it reads of some weights, a flat tensor for each."""


class Trace:
    """A model's graph on so many rows, with its losses. It changes nothing in the model.

    Args:
        training: Trace a training step, in which `TableLookup`s read no table.
    """

    def __init__(
        self, model: keras.Model, fields: Schema, rows: int, training: bool = True
    ) -> None:
        self._fields, self._lookups = fields, dict[TableLookup, list[tf.Tensor]]()

        def look_up(layer: TableLookup, numbers: tf.Tensor) -> tf.Tensor | None:
            if not (training and layer.trainable):
                return None
            self._lookups.setdefault(layer, []).append(numbers)
            return tf.random.normal([*tf.unstack(tf.shape(numbers)), layer.width])

        def call(*matrices: tf.Tensor) -> list[tf.Tensor]:
            self._values = {id(w): tf.convert_to_tensor(w) for w in model.weights}
            weights = [(w, self._values[id(w)]) for w in model.weights]
            with keras.StatelessScope(weights, collect_losses=True), reading(look_up):
                inputs = dict(zip(fields.widths, matrices, strict=True))
                self._output = logits(model(inputs, training=training), fields.tasks)
                return [self._output, *model.losses]

        specs = [tf.TensorSpec([rows, n], MATRICES[name]) for name, n in fields.widths.items()]
        self._function = tf.compat.v1.wrap_function(call, specs)
        joined = self._output.op.inputs[:-1] if self._output.op.type == "ConcatV2" else ()
        outputs = joined if len(joined) == len(fields.tasks) else [self._output]
        for task, output in zip(fields.tasks, outputs, strict=False):
            last = output.op
            while last.type in ("Identity", "Cast", "ExpandDims", "Reshape", "Squeeze"):
                last = last.inputs[0].op
            if last.type == "Sigmoid" and task.loss == "log":
                raise NormDNNError("The model has to return logits. Take out its last sigmoid.")

    def outline(self) -> str:
        """A digest of the operations, their shapes and their constants."""
        digest = hashlib.sha256()
        for op in self._function.graph.get_operations():
            digest.update(f"{op.type} {[x.shape for x in op.outputs]}".encode())
            digest.update(op.get_attr("value").SerializeToString() if op.type == "Const" else b"")
        return digest.hexdigest()

    def sparse_tables(self) -> tuple[list[TableLookup], Rows]:
        """The tables that only lookups read, at rows that follow from the inputs alone."""
        found = {
            layer: calls
            for layer, calls in self._lookups.items()
            if not self._values[id(layer.table)].consumers() and self._are_fixed(calls)
        }
        return list(found), self._rows(list(found.values()))

    def gathers(self) -> tuple[list[int], Rows]:
        """The positions of the weights of which the inputs choose rows, as of any embedding."""
        found = {}
        for number, value in enumerate(self._values.values()):
            calls = [op.inputs[1] for op in value.consumers() if op.type == "GatherV2"]
            if calls and self._are_fixed(calls):
                found[number] = calls
        return list(found), self._rows(list(found.values()))

    def _are_fixed(self, tensors: list[tf.Tensor]) -> bool:
        return not any(op.op_def.is_stateful for op in self._pruned(tensors).graph.get_operations())

    def _pruned(self, fetches: Any) -> Any:
        return self._function.prune(self._function.inputs[: len(self._fields.widths)], fetches)

    def _rows(self, calls: list[list[tf.Tensor]]) -> Rows:
        with self._function.graph.as_default():
            flat = [
                tf.concat([tf.reshape(tf.cast(x, tf.int32), [-1]) for x in own], 0) for own in calls
            ]
        pruned: Any = self._pruned(flat) if flat else lambda *_: []
        return lambda batch: pruned(*map(tf.convert_to_tensor, self._fields.inputs(batch).values()))

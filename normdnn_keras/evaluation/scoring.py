"""Any network's scores on encoded rows."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from normdnn_keras.evaluation.labels import Tallies
from normdnn_keras.evaluation.tally import Metrics
from normdnn_keras.fields import MATRICES, Schema
from normdnn_keras.layers import FieldAttention
from normdnn_keras.models.contract import all_layers, by_task, logits, score
from normdnn_keras.storage.arrays import Arrays, concatenate, rebatch, select

_BATCH_ROWS = 1024
_WORTH_COMPILING = 3000
"""Fewer rows at a time are those of a log too small to repay XLA's half a second."""


def suits_xla(model: keras.Model) -> bool:
    """On a CPU, XLA's many small products make attention slower than TensorFlow's own ops."""
    attends = any(isinstance(layer, FieldAttention) for layer in all_layers(model))
    return bool(tf.config.list_logical_devices("GPU")) or not attends


def input_specs(fields: Schema) -> dict[str, tf.TensorSpec]:
    return {
        name: tf.TensorSpec([None, n], MATRICES[name], name) for name, n in fields.widths.items()
    }


class Scorer:
    """Scores with a model's current weights, or with any function of its inputs.

    Args:
        position: Gives the term of each row's position. A request has none.
    """

    def __init__(
        self,
        network: Callable[..., Any],
        fields: Schema,
        position: Callable[..., Any] | None = None,
    ) -> None:
        call = partial(network, training=False) if isinstance(network, keras.Layer) else network

        def both(rows: Arrays) -> dict[str, tf.Tensor]:
            output = logits(call(fields.inputs(rows)), fields.tasks)
            output = output + position(rows["position"]) if position else output
            return {
                task.key(name): x
                for task, own in by_task(output, fields.tasks)
                for name, x in (("logit", own), ("score", score(own, task)))
            }

        self._fields, self._specs = fields, input_specs(fields)
        self._specs |= {"position": tf.TensorSpec([None], tf.int32)} if position else {}
        self._plain, self._compiled = (
            tf.function(both, input_signature=[self._specs], jit_compile=xla, autograph=False)
            for xla in (False, True)
        )
        self._compiles = isinstance(network, keras.Model) and suits_xla(network)

    def __call__(self, rows: Arrays) -> Arrays:
        """The rows with each task's `logit` and `score`."""
        inputs, count = {name: rows[name] for name in self._specs}, len(rows[min(self._specs)])
        if self._compiles and count >= _WORTH_COMPILING:
            # Each shape would be compiled anew, so the last batch is filled up.
            filling = select(inputs, np.arange(-count % _BATCH_ROWS))
            try:
                return rows | select(_mapped(self._compiled, [inputs, filling]), slice(count))
            except tf.errors.OpError:
                # A user's model may have ops that XLA lacks. Any other fault comes again below.
                self._compiles = False
        return rows | _mapped(self._plain, [inputs])

    def outcomes(self, batches: Iterable[Arrays]) -> Iterator[Arrays]:
        """The scored batches, without the model's inputs."""
        for batch in rebatch(batches, 32 * _BATCH_ROWS):
            yield {name: x for name, x in self(batch).items() if name not in MATRICES}

    def summary(self, batches: Iterable[Arrays]) -> Metrics:
        """What `metrics.json` holds for these rows."""
        return Tallies(self._fields.tasks, self.outcomes(batches)).summary()


def _mapped(function: Callable[[Arrays], dict[str, tf.Tensor]], pieces: list[Arrays]) -> Arrays:
    parts = map(function, rebatch(pieces, _BATCH_ROWS))
    return concatenate([{name: x.numpy() for name, x in part.items()} for part in parts])

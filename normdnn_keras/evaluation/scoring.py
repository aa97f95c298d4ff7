"""Any network's scores on encoded rows."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import keras
import tensorflow as tf

from normdnn_keras.evaluation.labels import Tallies
from normdnn_keras.evaluation.tally import Metrics
from normdnn_keras.fields import MATRICES, Schema
from normdnn_keras.models.contract import by_task, logits, score
from normdnn_keras.storage.arrays import Arrays, concatenate, rebatch

_BATCH_ROWS = 2048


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
        self._both = tf.function(both, input_signature=[self._specs], autograph=False)

    def __call__(self, rows: Arrays) -> Arrays:
        """The rows with each task's `logit` and `score`."""
        parts = map(self._both, rebatch([{name: rows[name] for name in self._specs}], _BATCH_ROWS))
        return rows | concatenate([{name: x.numpy() for name, x in part.items()} for part in parts])

    def outcomes(self, batches: Iterable[Arrays]) -> Iterator[Arrays]:
        """The scored batches, without the model's inputs."""
        for batch in rebatch(batches, 16 * _BATCH_ROWS):
            yield {name: x for name, x in self(batch).items() if name not in MATRICES}

    def summary(self, batches: Iterable[Arrays]) -> Metrics:
        """What `metrics.json` holds for these rows."""
        return Tallies(self._fields.tasks, self.outcomes(batches)).summary()

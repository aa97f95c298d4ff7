"""Any network's scores on encoded rows."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import keras
import tensorflow as tf

from normdnn_keras.evaluation.tally import Metrics, Tally
from normdnn_keras.fields import MATRICES, Schema
from normdnn_keras.models.contract import logits, scores
from normdnn_keras.storage.arrays import Arrays, concatenate, rebatch

_BATCH_ROWS = 2048


def input_specs(fields: Schema) -> dict[str, tf.TensorSpec]:
    return {
        name: tf.TensorSpec([None, n], MATRICES[name], name) for name, n in fields.widths.items()
    }


class Scorer:
    """Scores with a model's current weights, or with any function of its inputs."""

    def __init__(self, network: Callable[..., Any], fields: Schema) -> None:
        call = partial(network, training=False) if isinstance(network, keras.Layer) else network

        def both(inputs: Arrays) -> dict[str, tf.Tensor]:
            output = logits(call(inputs), fields.tasks[0])[:, 0]
            return {"logit": output, "score": scores(output, fields.tasks[0])}

        self._fields = fields
        self._both = tf.function(both, input_signature=[input_specs(fields)], autograph=False)

    def __call__(self, rows: Arrays) -> Arrays:
        """The rows with their `logit` and `score`."""
        parts = map(self._both, rebatch([self._fields.inputs(rows)], _BATCH_ROWS))
        return rows | concatenate([{name: x.numpy() for name, x in part.items()} for part in parts])

    def outcomes(self, batches: Iterable[Arrays]) -> Iterator[Arrays]:
        """The scored batches, without the model's inputs."""
        for batch in rebatch(batches, 16 * _BATCH_ROWS):
            yield {name: x for name, x in self(batch).items() if name not in MATRICES}

    def summary(self, batches: Iterable[Arrays]) -> Metrics:
        """What `metrics.json` holds for these rows."""
        return Tally.of(self.outcomes(batches), self._fields.tasks[0]).summary()

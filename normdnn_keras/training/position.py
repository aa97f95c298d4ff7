"""The term of a row's position, which training adds to any model's logits and serving lacks."""

import keras
import numpy as np
import tensorflow as tf

from normdnn_keras.fields import Schema
from normdnn_keras.pipelines.features.position import PLACES, place_name
from normdnn_keras.storage.arrays import Arrays

_UNIT = 10.0
"""The term has to settle before the embeddings learn what is the position's."""
_PRIOR_ROWS, _SHOWN_ROWS = 20, 50


class PositionTerm:
    """One logit for each place and task, whose mean over the log's rows is 0.

    Args:
        rows: A sample of the training rows, whose rates by position are the first values.
    """

    def __init__(self, fields: Schema, rows: Arrays) -> None:
        places, weight = rows["position"], rows.get("weight", np.ones(len(rows["position"])))
        self._rows = np.bincount(places, minlength=PLACES)
        self._shares = (np.bincount(places, weight, PLACES) / weight.sum()).astype(np.float32)
        self._units = np.array([_UNIT * task.scale for task in fields.tasks], np.float32)
        first = np.zeros((PLACES, len(fields.tasks)))
        for own, task in zip(first.T, fields.tasks, strict=True):
            label = rows[task.key("label")]
            known = np.isfinite(label) * weight / weight.mean()
            count, total = (
                np.bincount(places, x, PLACES) for x in (known, known * np.nan_to_num(label))
            )
            means = (total + _PRIOR_ROWS * (total.sum() + 0.5) / (count.sum() + 1)) / (
                count + _PRIOR_ROWS
            )
            own[:] = [task.constant(mean) for mean in means]
        self.weight = keras.Variable(first / self._units, dtype="float32", name="position")

    def __call__(self, places: tf.Tensor) -> tf.Tensor:
        values = tf.convert_to_tensor(self.weight.value) * self._units
        return tf.one_hot(places, PLACES) @ (values - self._shares[None] @ values)

    def curve(self) -> dict[str, float]:
        """The first task's term at each common position."""
        terms = self(tf.range(PLACES)).numpy()[:, 0]
        common = np.flatnonzero(self._rows >= _SHOWN_ROWS)
        return {place_name(place): float(terms[place]) for place in common.tolist()}

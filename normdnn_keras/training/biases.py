"""Setting the weight that each label's logit has added to it."""

from collections.abc import Iterable

import keras
import numpy as np

from normdnn_keras.evaluation.calibration import bias_shift
from normdnn_keras.evaluation.labels import for_task
from normdnn_keras.evaluation.scoring import Scorer
from normdnn_keras.fields import Schema
from normdnn_keras.models.weights import output_bias
from normdnn_keras.pipelines.dataset import EncodedData
from normdnn_keras.storage.arrays import Arrays, concatenate


class Biases:
    """Those that a model has."""

    def __init__(self, model: keras.Model, fields: Schema) -> None:
        self._tasks = fields.tasks
        found = {task: output_bias(model, fields, n) for n, task in enumerate(fields.tasks)}
        self._weights = {task: weight for task, weight in found.items() if weight is not None}

    def start(self, data: EncodedData) -> None:
        """Makes the model's first scores the labels' means."""
        (first, *others), training = self._tasks, data.summary.splits["train"]
        constants = {first: first.constant(training.mean_label, training.negative_rate)}
        if others:
            rows = data.training_sample(50_000)
            means = {task.label: _mean(for_task(rows, task)) for task in self._tasks}
            constants = {
                task: task.constant(min(0.99, share) if task.is_binary else share)
                for task in self._tasks
                for share in [means[task.label] / means.get(task.implies or "", 1)]
            }
        for task, weight in self._weights.items():
            weight.assign(0 * weight + constants[task])

    def refit(self, scorer: Scorer, batches: Iterable[Arrays], usual: float) -> None:
        """Takes out the offset that dropout, the EMA and a position's term leave in the mean score.

        Args:
            usual: The usual size of the shift.
        """
        rows = concatenate(list(scorer.outcomes(batches)))
        shifts = {
            task.label: bias_shift(own["score"], own["label"], own.get("weight"), usual)
            for task in self._weights
            if task.loss == "log" and len((own := for_task(rows, task))["label"])
        }
        for task, weight in self._weights.items():
            # The shift of an implied label moves this one's scores already.
            own_shift = shifts.get(task.label, 0.0)
            weight.assign(weight + own_shift - shifts.get(task.implies or "", 0.0))


def _mean(rows: Arrays) -> float:
    """Never quite 0 or 1."""
    weight = rows.get("weight", np.ones(len(rows["label"])))
    weight = weight * len(weight) / max(weight.sum(), 1e-30)
    return float((weight @ rows["label"] + 0.5) / (len(weight) + 1))

"""A model's compiled loss and metrics, and what each of them is given."""

import inspect
import math
from collections.abc import Iterable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from normdnn_keras.fields import Task
from normdnn_keras.layers.runs import columns
from normdnn_keras.models.contract import by_task, score
from normdnn_keras.storage.arrays import Arrays
from normdnn_keras.training.custom import Custom


class Objective:
    """Compiles a model. What the user gave wins over what its builder compiled it with.

    A loss gets logits and a metric gets scores, unless its `from_logits` says otherwise. Both are
    for the first label. Each further label adds its own loss, on the rows that have it.

    Args:
        negative_rate: The share of the negatives among the training rows. Only the loss shifts the
            logit by it, so the model itself gives true odds and nothing later corrects them.
        scale: Multiplies the loss.
    """

    def __init__(
        self,
        model: keras.Model,
        optimizer: keras.Optimizer,
        tasks: Sequence[Task],
        custom: Custom,
        negative_rate: float,
        scale: float,
    ) -> None:
        self._model, self._task, self._shift = model, (task := tasks[0]), -math.log(negative_rate)
        self._tasks, self._scale, self._negative_rate = tasks, scale, negative_rate
        given = custom.loss or getattr(model, "loss", None)
        self._given = given and keras.losses.get(given)
        loss = self._given or keras.losses.BinaryCrossentropy(from_logits=True)
        if not given and task.loss == "squared":
            loss, scale = keras.losses.MeanSquaredError(), scale / 2 / task.scale**2
        metrics = list(custom.metrics) or self._compiled_metrics() or None
        model.compile(
            optimizer,
            loss,
            scale,
            weighted_metrics=metrics,
            jit_compile=True,
            auto_scale_loss=False,
        )
        self._metrics = self._compiled_metrics()
        [self._mean_loss] = (metric for metric in model.metrics if metric.name == "loss")
        self.is_custom = bool(given)

    def _compiled_metrics(self) -> list[keras.Metric]:
        """Keras makes its metrics from names and functions when it first computes them."""
        if not self._model.compiled:
            return []
        self._model.compute_metrics(None, tf.ones((1, 1)), tf.ones((1, 1)))
        self._model.reset_metrics()
        return [one for group in self._model.metrics for one in getattr(group, "metrics", ())]

    def loss(self, inputs: Any, batch: dict[str, tf.Tensor], logits: tf.Tensor) -> tf.Tensor:
        """With the model's regularizers and added losses."""
        output = self._output(self._given, columns(logits, slice(0, 1)) + self._shift, True)
        loss = self._model.compute_loss(inputs, self._target(batch), output, batch.get("weight"))
        if len(self._tasks) == 1:
            return loss
        # The negatives were sampled by the first label, so the others need weights, not a shift.
        weight = tf.where(batch["label"] > 0, self._negative_rate, 1.0) * batch.get("weight", 1.0)
        for task, own in list(by_task(logits, self._tasks))[1:]:
            label = batch[task.key("label")]
            known = tf.math.is_finite(label)
            label = tf.where(known, label, 0.0)
            if task.loss == "log":
                losses = tf.nn.sigmoid_cross_entropy_with_logits(label, own)
            else:
                losses = tf.square((own - label) / task.scale) / 2
            loss += self._scale * tf.reduce_mean(tf.where(known, losses * weight, 0.0))
        return loss

    def track(self, batch: dict[str, tf.Tensor], logits: tf.Tensor, loss: tf.Tensor) -> None:
        self._mean_loss.update_state(loss)
        self._update(batch, columns(logits, slice(0, 1)) + self._shift)

    def measure(self, scored: Iterable[Arrays]) -> dict[str, float]:
        """The user's own loss and metrics, by name. Training's running values are left alone."""
        sums = np.zeros(2)
        with keras.StatelessScope():
            self._model.reset_metrics()
            for rows in scored if self._metrics or self._given else ():
                logits, weight = (
                    tf.constant(rows["logit"][:, None]),
                    rows.get("weight", np.ones(len(rows["logit"]))),
                )
                self._update(rows, logits)
                if self._given:
                    output, given = self._output(self._given, logits, True), self._given
                    losses = given.call if isinstance(given, keras.Loss) else given
                    found = np.reshape(losses(self._target(rows), output), -1)
                    sums += [np.sum(found * weight), weight.sum()]
            results = {metric.name: metric.result() for metric in self._metrics}
        results |= {"loss": sums[0] / sums[1]} if sums[1] else {}
        return {name: float(x) for name, x in results.items() if np.ndim(x) == 0}

    def _update(self, batch: Any, logits: tf.Tensor) -> None:
        weight = batch["weight"][:, None] if "weight" in batch else None
        for metric in self._metrics:
            metric.update_state(self._target(batch), self._output(metric, logits, False), weight)

    def _target(self, batch: Any) -> tf.Tensor:
        return tf.convert_to_tensor(self._task.target(batch["label"])[:, None])

    def _output(self, taker: Any, logits: tf.Tensor, usual: bool) -> tf.Tensor:
        if inspect.isfunction(taker) and (
            own := inspect.signature(taker).parameters.get("from_logits")
        ):
            usual = own.default
        elif hasattr(taker, "get_config"):
            usual = taker.get_config().get("from_logits", usual)
        return logits if usual else self._task.target(score(logits, self._task))

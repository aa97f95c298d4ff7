"""A Keras optimizer for the dense weights, and a sparse one for the tables."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras.optimizers.schedules import LearningRateSchedule

from normdnn_keras.config import TrainConfig
from normdnn_keras.config.train import USUAL_RATE
from normdnn_keras.errors import NormDNNError
from normdnn_keras.training.custom import known_classes
from normdnn_keras.training.sparse import EPSILON, FIRST_SUM, SparseOptimizer, Tensors, Touched


class Optimizer:
    """The tables' learning rate follows every change of the dense weights' in proportion.

    Args:
        given: The user's optimizer, which is copied and left as it is.
        steps: The most that training will take.
    """

    def __init__(
        self,
        dense: list[keras.Variable],
        tables: list[tf.Variable],
        config: TrainConfig,
        given: Any = None,
        steps: int = 1,
    ) -> None:
        self._dense, self._config, self._is_given = dense, config, given is not None
        rate = config.learning_rate or USUAL_RATE
        self.keras = (
            _default(config, rate) if given is None else _copied(keras.optimizers.get(given))
        )
        self.keras.build(dense)
        self._step, *self._own = (variable.value for variable in self.keras.variables)
        self._scale = rate / self._highest_rate(steps)
        self.sparse = SparseOptimizer(
            tables, config, lambda: self.keras.learning_rate * self._scale
        )

    def _highest_rate(self, steps: int) -> float:
        rates = []
        for step in np.unique(np.geomspace(1, steps + 1, 200 if self._is_given else 1, dtype=int))[
            ::-1
        ]:
            self._step.assign(step - 1)
            rates.append(float(self.keras.learning_rate))
        return max(rates) or 1.0

    def apply(self, dense: Tensors, touched: list[Touched]) -> None:
        """One step. It has to run under XLA, whose scatters skip the numbers out of range."""
        touched = self.sparse.with_l2(touched)
        scale, limit = 1.0, self._config.clip_norm
        if limit is not None:
            norm = tf.linalg.global_norm(dense + [rows.gradient for rows in touched])
            scale = limit / tf.maximum(norm, limit)
        self.sparse.apply([rows._replace(gradient=rows.gradient * scale) for rows in touched])
        if dense:
            self.keras.apply([self.keras.scale_loss(x * scale) for x in dense], self._dense)
        else:
            self._step.assign_add(1)

    def lower_rate(self, factor: float) -> None:
        try:
            self.keras.learning_rate = self.keras.learning_rate * factor
        except TypeError:
            raise NormDNNError(
                "train.plateau_factor cannot change a learning-rate schedule."
            ) from None

    def slots(self) -> list[tuple[tf.Variable, tf.Variable]]:
        """The weights and slots that outlast a run. A user's optimizer and schedule start anew."""
        own = [] if self._is_given else self._own[1:]
        each = len(own) // max(1, len(self._dense))
        dense = [
            (weight.value, slot)
            for number, weight in enumerate(self._dense)
            for slot in own[number * each : (number + 1) * each][::-1]
        ]
        return dense + self.sparse.slots

    @property
    def variables(self) -> list[tf.Variable]:
        """What a checkpoint holds. Call `restored` after setting them."""
        own = [self._step, *self._own] if self._is_given else self._own[:1]
        return [self.sparse.step, *own, *(slot for _, slot in self.slots())]

    def restored(self) -> None:
        if not self._is_given:
            self._step.assign(self.sparse.step)

    def save(self, path: Path) -> None:
        np.savez(path, *(slot for _, slot in self.slots()), step=self.sparse.step)

    def load(self, path: Path, carry: Callable[[tf.Variable, np.ndarray], np.ndarray]) -> None:
        """`carry` turns a weight's saved slot into the slot for this model."""
        slots = self.slots()
        with np.load(path) as saved:
            self.sparse.step.assign(saved["step"])
            count = len(saved) - 1
            for (weight, slot), number in zip(slots[::-1], reversed(range(count)), strict=False):
                slot.assign(carry(weight, saved[f"arr_{number}"]))
        if count == len(slots):
            self.restored()


def _default(config: TrainConfig, rate: float) -> keras.Optimizer:
    if config.optimizer == "adam":
        return keras.optimizers.Adam(rate, epsilon=EPSILON)
    return keras.optimizers.Adagrad(rate, FIRST_SUM, epsilon=0)


def _copied(optimizer: keras.Optimizer) -> keras.Optimizer:
    if optimizer.use_ema:
        raise NormDNNError("use_ema would leave out the tables. Set train.average_epochs instead.")
    return type(optimizer).from_config(optimizer.get_config(), known_classes(LearningRateSchedule))

"""Adam and Adagrad at a cost that follows the batch.

Keras's optimizers pass over every row of a table at every step.
"""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from normdnn_keras.config.train import TrainConfig

Tensors = list[tf.Tensor]

WHOLE_TABLES = 2**20
"""Penalized tables of up to this many numbers are updated whole."""

_BETA_1, _BETA_2, _EPSILON, _FIRST_SUM = 0.9, 0.999, 1e-8, 1e-8


class Touched(NamedTuple):
    """A table's distinct rows in one batch. Those whose number is past its end are ignored."""

    numbers: tf.Tensor
    values: tf.Tensor
    gradient: tf.Tensor


class Optimizer:
    """Updates dense weights whole, and tables in one of three ways.

    - Without a penalty, only the batch's rows and their slots change.
    - Small penalized tables are updated whole, exactly as the optimizer is defined.
    - For large ones the penalty is deferred. A step moves the batch's rows by their gradient, at
      once instead of through momentum, and `catch_up` applies to all rows what the penalty would
      have done over the steps since.
    """

    def __init__(
        self, dense: list[tf.Variable], tables: list[tf.Variable], config: TrainConfig
    ) -> None:
        self._dense, self._tables, self._config = dense, tables, config
        self._penalty = 2 * (config.table_l2 or 0)
        self._adam = config.optimizer == "adam"
        small = sum(table.shape.num_elements() for table in tables) <= WHOLE_TABLES
        self._whole = dense + tables if self._penalty and small else dense
        self._deferred = bool(self._penalty) and not small
        first_values = (0.0, 0.0) if self._adam else (_FIRST_SUM,)
        self._slots = {
            weight.ref(): [
                tf.Variable(tf.fill(weight.shape, x), trainable=False) for x in first_values
            ]
            for weight in dense + tables
        }
        self._step = tf.Variable(0, dtype=tf.int64, trainable=False)
        self.learning_rate = tf.Variable(config.learning_rate, dtype=tf.float32, trainable=False)
        # Compiled as one function, these two would copy the tables.
        self._catching_up = [
            tf.function(part, jit_compile=True, autograph=False)
            for part in (self._add_pull, self._shrink)
        ]

    @property
    def variables(self) -> list[tf.Variable]:
        return [
            self._step,
            self.learning_rate,
            *(s for slots in self._slots.values() for s in slots),
        ]

    def save(self, path: Path) -> None:
        """Writes the step and the slots."""
        np.savez(path, *self.variables[2:], step=self._step)

    def load(self, path: Path, carry: Callable[[tf.Variable, np.ndarray], np.ndarray]) -> None:
        """Reads them back. `carry` turns a weight's saved slot into the slot for this model."""
        pairs = [(weight.deref(), slot) for weight, slots in self._slots.items() for slot in slots]
        with np.load(path) as saved:
            self._step.assign(saved["step"])
            for number, (weight, slot) in enumerate(pairs):
                slot.assign(carry(weight, saved[f"arr_{number}"]))

    def apply(self, dense: Tensors, touched: list[Touched]) -> None:
        """One step. It has to run under XLA, whose scatters skip the numbers out of range."""
        step = tf.cast(self._step.assign_add(1), tf.float32)
        tables = list(zip(self._tables, touched, strict=True))
        if len(self._whole) > len(self._dense):
            spread = [tf.scatter_nd(x.numbers[:, None], x.gradient, t.shape) for t, x in tables]
            dense = dense + [
                g + self._penalty * t for g, t in zip(spread, self._tables, strict=True)
            ]
            tables = []
        scale, limit = 1.0, self._config.clip_norm
        if limit is not None:
            norm = tf.linalg.global_norm(dense + [rows.gradient for _, rows in tables])
            scale = limit / tf.maximum(norm, limit)
        for weight, gradient in zip(self._whole, dense, strict=True):
            self._update_whole(weight, gradient * scale, step)
        for table, rows in tables:
            self._update_rows(table, rows._replace(gradient=rows.gradient * scale), step)

    def catch_up(self, steps: int) -> None:
        """Applies a deferred penalty for the last steps. This passes over the whole tables."""
        for part in self._catching_up if self._deferred else ():
            part(tf.constant(steps, tf.float32))

    def _pace(self, square: tf.Tensor, step: tf.Tensor) -> tf.Tensor:
        """How far a weight moves for each unit of gradient."""
        if not self._adam:
            return self.learning_rate * tf.math.rsqrt(square)
        return self.learning_rate / (tf.sqrt(square * (1 / (1 - _BETA_2**step))) + _EPSILON)

    def _rule(
        self, gradient: tf.Tensor, slots: Tensors, step: tf.Tensor
    ) -> tuple[tf.Tensor, Tensors]:
        """What to take from a weight, and its new slots."""
        if not self._adam:
            square = slots[0] + tf.square(gradient)
            return gradient * self._pace(square, step), [square]
        square = _BETA_2 * slots[0] + (1 - _BETA_2) * tf.square(gradient)
        mean = _BETA_1 * slots[1] + (1 - _BETA_1) * gradient
        return mean * (1 / (1 - _BETA_1**step)) * self._pace(square, step), [square, mean]

    def _update_whole(self, weight: tf.Variable, gradient: tf.Tensor, step: tf.Tensor) -> None:
        slots = self._slots[weight.ref()]
        change, values = self._rule(gradient, slots, step)
        weight.assign_sub(change)
        for slot, value in zip(slots, values, strict=True):
            slot.assign(value)

    def _update_rows(self, table: tf.Variable, rows: Touched, step: tf.Tensor) -> None:
        slots = self._slots[table.ref()]
        if self._deferred and self._adam:
            slots = slots[:1]
            values = [tf.gather(slots[0], rows.numbers) + (1 - _BETA_2) * tf.square(rows.gradient)]
            change = rows.gradient * self._pace(values[0], step)
        else:
            before = [tf.gather(slot, rows.numbers) for slot in slots]
            change, values = self._rule(rows.gradient, before, step)
        for variable, value in zip([table, *slots], [rows.values - change, *values], strict=True):
            variable.scatter_nd_update(rows.numbers[:, None], value)

    def _add_pull(self, steps: tf.Tensor) -> None:
        for table in self._tables:
            slot, pull = self._slots[table.ref()][0], tf.square(self._penalty * table)
            kept = _BETA_2**steps
            slot.assign(kept * slot + (1 - kept) * pull if self._adam else slot + steps * pull)

    def _shrink(self, steps: tf.Tensor) -> None:
        for table in self._tables:
            pace = self._pace(self._slots[table.ref()][0], tf.cast(self._step, tf.float32))
            table.assign(table * tf.exp(-steps * self._penalty * pace))

"""Adam and Adagrad for tables, at a cost that follows the batch.

Keras's optimizers pass over every row of a table at every step.
"""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from normdnn_keras.config import TrainConfig

Tensors = list[tf.Tensor]

WHOLE_TABLES = 2**20
"""Tables of up to this many numbers are updated whole if they have L2."""

EPSILON, FIRST_SUM = 1e-8, 1e-8
_BETA_1, _BETA_2 = 0.9, 0.999


class Touched(NamedTuple):
    """A table's distinct rows in one batch. Those whose number is past its end are ignored."""

    numbers: tf.Tensor
    values: tf.Tensor
    gradient: tf.Tensor


class SparseOptimizer:
    """Updates tables in one of three ways.

    - Without L2, only the batch's rows and their slots change.
    - Small tables with L2 are updated whole, exactly as the optimizer is defined.
    - For large ones L2 is deferred. A step moves the batch's rows by their gradient, at once
      instead of through momentum, and `catch_up` applies to all rows what L2 would have done over
      the steps since.
    """

    def __init__(
        self, tables: list[tf.Variable], config: TrainConfig, rate: Callable[[], tf.Tensor]
    ) -> None:
        self._rate, self._decay = rate, 2 * (config.table_l2 or 0)
        self._adam = config.optimizer == "adam"
        small = sum(table.shape.num_elements() for table in tables) <= WHOLE_TABLES
        self._whole, self._deferred = self._decay and small, self._decay and not small
        firsts = (0.0, 0.0) if self._adam else (FIRST_SUM,)
        self._tables = [
            (table, [tf.Variable(tf.fill(table.shape, x), trainable=False) for x in firsts])
            for table in tables
        ]
        self.slots = [(table, slot) for table, slots in self._tables for slot in slots]
        self.step = tf.Variable(0, dtype=tf.int64, trainable=False)
        # Compiled as one function, these two would copy the tables.
        self._catching_up = [
            tf.function(part, jit_compile=True, autograph=False)
            for part in (self._add_squares, self._shrink)
        ]

    def with_l2(self, touched: list[Touched]) -> list[Touched]:
        """For tables that are updated whole, the gradients of all their rows."""
        if not self._whole:
            return touched
        return [
            x._replace(
                gradient=tf.scatter_nd(x.numbers[:, None], x.gradient, t.shape) + self._decay * t
            )
            for (t, _), x in zip(self._tables, touched, strict=True)
        ]

    def apply(self, touched: list[Touched]) -> None:
        """One step, on what `with_l2` gave."""
        step = tf.cast(self.step.assign_add(1), tf.float32)
        for (table, slots), (numbers, read, gradient) in zip(self._tables, touched, strict=True):
            if self._whole:
                change, values = self._rule(gradient, slots, step)
                for variable, value in zip([table, *slots], [table - change, *values], strict=True):
                    variable.assign(value)
                continue
            if self._deferred and self._adam:
                values = [tf.gather(slots[0], numbers) + (1 - _BETA_2) * tf.square(gradient)]
                change = gradient * self._pace(values[0], step)
            else:
                change, values = self._rule(gradient, [tf.gather(s, numbers) for s in slots], step)
            for variable, value in zip([table, *slots], [read - change, *values], strict=False):
                variable.scatter_nd_update(numbers[:, None], value)

    def catch_up(self, steps: int) -> None:
        """Applies deferred L2 for the last steps. This passes over the whole tables."""
        for part in self._catching_up if self._deferred else ():
            part(tf.constant(steps, tf.float32))

    def _pace(self, square: tf.Tensor, step: tf.Tensor) -> tf.Tensor:
        """How far a weight moves for each unit of gradient."""
        if not self._adam:
            return self._rate() * tf.math.rsqrt(square)
        return self._rate() / (tf.sqrt(square * (1 / (1 - _BETA_2**step))) + EPSILON)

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

    def _add_squares(self, steps: tf.Tensor) -> None:
        for table, (slot, *_) in self._tables:
            square, kept = tf.square(self._decay * table), _BETA_2**steps
            slot.assign(kept * slot + (1 - kept) * square if self._adam else slot + steps * square)

    def _shrink(self, steps: tf.Tensor) -> None:
        for table, (slot, *_) in self._tables:
            pace = self._pace(slot, tf.cast(self.step, tf.float32))
            table.assign(table * tf.exp(-steps * self._decay * pace))

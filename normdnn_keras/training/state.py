"""What training keeps beside the weights, and what it does to them between steps."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from normdnn_keras.storage.paths import Location
from normdnn_keras.training import checkpoint
from normdnn_keras.training.optimizer import Optimizer
from normdnn_keras.training.weights import Copy


class State:
    """Some weights with their optimizer, their EMA if they have one, and their best values so far.

    Args:
        variables: All that a checkpoint holds of the model.
    """

    file = "state.npz"

    def __init__(
        self,
        weights: Sequence[tf.Variable],
        variables: Sequence[tf.Variable],
        optimizer: Optimizer,
        averaged: bool,
    ) -> None:
        self._optimizer, self.best = optimizer, Copy(weights)
        self._ema = Copy(weights if averaged else [])
        self._saved = [*variables, *optimizer.variables, *self.best.variables, *self._ema.variables]

    def pass_over_tables(self, steps: int, share: float) -> None:
        """Catches up with L2 for so many steps, and moves the EMA that share of the way."""
        self._optimizer.sparse.catch_up(steps)
        self._ema.blend(share)

    def swap(self) -> None:
        """Exchanges the weights and their EMA."""
        self._ema.swap()

    def use_average(self) -> None:
        self._ema.give()

    def keep_best(self) -> None:
        self.best.take()

    def use_best(self) -> None:
        self.best.give()

    def lower_rate(self, factor: float) -> None:
        self._optimizer.lower_rate(factor)

    def save(self, path: Location, progress: dict[str, Any]) -> None:
        checkpoint.write(path, self._saved, progress)

    def restore(self, path: Location) -> dict[str, Any]:
        progress = checkpoint.read(path, self._saved)
        self._optimizer.restored()
        return progress

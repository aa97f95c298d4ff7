"""The training step, whose cost follows the batch and not the size of the tables."""

from typing import Any

import keras
import tensorflow as tf

from normdnn_keras.config.train import TrainConfig
from normdnn_keras.layers import FieldAttention
from normdnn_keras.training.cutting import cut_at_lookups
from normdnn_keras.training.feeding import Feed, Feeder, Rows
from normdnn_keras.training.objective import Objective
from normdnn_keras.training.optimizer import Optimizer, Tensors, Touched
from normdnn_keras.training.rounding import rounded


def default_strategy() -> tf.distribute.Strategy | None:
    """Shares each batch among the GPUs if there are several. One is used without a strategy."""
    gpus = tf.config.list_logical_devices("GPU")
    return tf.distribute.MirroredStrategy(gpus) if len(gpus) > 1 else None


class Learner:
    """Trains an ordinary functional model, cut in two at its table lookups.

    The network above the cut gets the batch's rows of each table as inputs, so that no gradient
    has a table's size. The weights live on one device; a strategy's replicas each get a share of
    the batch, and return gradients. Without a strategy, XLA compiles the whole loop of steps.
    """

    def __init__(
        self,
        model: keras.Model,
        config: TrainConfig,
        objective: Objective,
        strategy: tf.distribute.Strategy | None = None,
    ) -> None:
        self._config, self._objective, self._strategy = config, objective, strategy
        rows, lookups, self._network = cut_at_lookups(
            model, rounded if config.precision == "bfloat16" else lambda layer: layer
        )
        self.feeder = Feeder(rows, [layer.rows for layer in lookups])
        self._tables = [layer.table.value for layer in lookups]
        self._dense = [weight.value for weight in self._network.trainable_variables]
        self._state = [weight.value for weight in self._network.non_trainable_variables]
        self.optimizer = Optimizer(self._dense, self._tables, config)
        # On a CPU, XLA's many small products make attention slower than TensorFlow's own ops.
        attends = any(isinstance(layer, FieldAttention) for layer in model.layers)
        compiled = bool(tf.config.list_logical_devices("GPU")) or not attends
        self._look_up, self._update, self._gradients, self._steps = (
            tf.function(function, jit_compile=compiles, autograph=False)
            for function, compiles in (
                (self._read_tables, True),
                (self._apply, True),
                (self._compute_gradients, compiled),
                (self._run_steps, compiled and strategy is None),
            )
        )

    def train(self, feed: Feed) -> float:
        """Takes a step on each batch of what `feeder` made, and returns the mean loss."""
        return float(self._steps(tf.constant(feed.steps), feed.batches, feed.rows)) / feed.steps

    def _run_steps(self, count: tf.Tensor, *stacked: Any) -> tf.Tensor:
        def step(i: tf.Tensor, total: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            return i + 1, total + self._take_step(*tf.nest.map_structure(lambda x: x[i], stacked))

        return tf.while_loop(lambda i, _: i < count, step, (0, 0.0), parallel_iterations=1)[1]

    def _take_step(self, batch: dict[str, tf.Tensor], rows: list[Rows]) -> tf.Tensor:
        read, found = self._look_up(rows)
        loss, dense, by_cell, state = self._shared_gradients(batch, found)
        for variable, value in zip(self._state, state, strict=True):
            variable.assign(value)
        self._update(dense, rows, read, by_cell)
        return loss

    def _read_tables(self, rows: list[Rows]) -> tuple[Tensors, Tensors]:
        """Each table's distinct rows, and its row for each cell."""
        read = [tf.gather(t, own.distinct) for t, own in zip(self._tables, rows, strict=True)]
        return read, [tf.gather(x, own.places) for x, own in zip(read, rows, strict=True)]

    def _apply(self, dense: Tensors, rows: list[Rows], read: Tensors, by_cell: Tensors) -> None:
        touched = [
            Touched(own.distinct, x, tf.math.unsorted_segment_sum(cells, own.places, x.shape[0]))
            for own, x, cells in zip(rows, read, by_cell, strict=True)
        ]
        self.optimizer.apply(dense, touched)

    def _shared_gradients(self, batch: dict[str, tf.Tensor], found: Tensors) -> Any:
        """The loss, the dense weights' and the rows' gradients, and the layers' new state."""
        size = batch["label"].shape[0]
        weights = (
            [tf.convert_to_tensor(v) for v in self._dense],
            [tf.convert_to_tensor(v) for v in self._state],
        )
        strategy = self._strategy
        if strategy is None or size < strategy.num_replicas_in_sync:
            return self._gradients(batch, found, *weights, size)

        def share(context: tf.distribute.experimental.ValueContext) -> Any:
            replica, replicas = context.replica_id_in_sync_group, context.num_replicas_in_sync
            start, stop = size * replica // replicas, size * (replica + 1) // replicas
            return tf.nest.map_structure(lambda x: x[start:stop], (batch, found))

        shares = strategy.experimental_distribute_values_from_function(share)
        results = strategy.run(lambda own: self._gradients(*own, *weights, size), args=(shares,))
        losses, dense, by_cell, states = zip(
            *strategy.experimental_local_results(results), strict=True
        )
        return (
            tf.add_n(losses),
            [tf.add_n(parts) for parts in zip(*dense, strict=True)],
            [tf.concat(parts, 0) for parts in zip(*by_cell, strict=True)],
            states[0],
        )

    def _compute_gradients(
        self, batch: dict[str, tf.Tensor], found: Tensors, dense: Tensors, state: Tensors, size: int
    ) -> Any:
        given = batch | {f"found_{i}": rows for i, rows in enumerate(found)}
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch([dense, found])
            inputs = {name: given[name] for name in self._network.input}
            output, state = self._network.stateless_call(dense, state, inputs, training=True)
            losses = self._objective.losses(batch["label"], output[:, 0])
            total = tf.reduce_sum(losses * batch["weight"] if "weight" in batch else losses)
            reduced = total / size if self._config.reduction == "mean" else total
        gradients = tape.gradient(reduced, [dense, found], unconnected_gradients="zero")
        return total / size, *tf.nest.map_structure(tf.convert_to_tensor, gradients), list(state)

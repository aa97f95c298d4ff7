"""The training step, whose cost follows the batch and not the size of the tables."""

import logging
from collections.abc import Callable, Generator
from contextlib import nullcontext
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from normdnn_keras.config import TrainConfig
from normdnn_keras.evaluation.scoring import suits_xla
from normdnn_keras.fields import Schema
from normdnn_keras.layers import TableLookup
from normdnn_keras.layers.table_lookup import reading
from normdnn_keras.models.contract import logits
from normdnn_keras.training.custom import Custom
from normdnn_keras.training.feeding import Feeder, Rows
from normdnn_keras.training.objective import Objective
from normdnn_keras.training.optimizer import Optimizer
from normdnn_keras.training.position import PositionTerm
from normdnn_keras.training.rounding import in_bfloat16
from normdnn_keras.training.sparse import Tensors, Touched
from normdnn_keras.training.state import State
from normdnn_keras.training.stream import Stream
from normdnn_keras.training.tracing import Trace

logger = logging.getLogger(__name__)

Batch = dict[str, tf.Tensor]


def default_strategy() -> tf.distribute.Strategy | None:
    """Shares each batch among the GPUs if there are several. One is used without a strategy."""
    gpus = tf.config.list_logical_devices("GPU")
    return tf.distribute.MirroredStrategy(gpus) if len(gpus) > 1 else None


def reseeded(variable: keras.Variable, value: tf.Tensor, offset: Any) -> tf.Tensor:
    """A variable's value, moved on if it is a generator's seed, so that dropout masks differ."""
    if variable.name != "seed_generator_state":
        return value
    return value + tf.cast(tf.stack([offset, 0]), value.dtype)


class Learner:
    """Compiles any model, and takes its steps.

    The model's lookups are answered with the batch's rows, so that no gradient has a table's size.
    The weights live on one device; a strategy's replicas each get a share of the batch, and return
    gradients. Without a strategy, XLA compiles a whole loop of steps.

    Args:
        config: With its batch size.
        steps: The most that training will take.
        workers: How many processes share each batch.

    Attributes:
        own_weights: What it trains beside the model's weights.
        dense: Those and the model's, but for the tables of its `lookups`.
        network: Scores with the current weights.
    """

    def __init__(
        self,
        model: keras.Model,
        fields: Schema,
        config: TrainConfig,
        custom: Custom = Custom(),  # noqa: B008
        *,
        negative_rate: float = 1.0,
        steps: int = 1,
        strategy: tf.distribute.Strategy | None = None,
        position: PositionTerm | None = None,
        workers: int = 1,
    ) -> None:
        self.position, self.own_weights = position, [position.weight] if position else []
        self.model, self._fields, self._config = model, fields, config
        self.workers = workers
        self._size = size = (config.batch_size or 1) // workers
        self._strategy = strategy if strategy and size >= strategy.num_replicas_in_sync else None
        self.lookups, rows = Trace(model, fields, size).sparse_tables()
        self.feeder = Feeder(rows, [layer.rows for layer in self.lookups])
        self._tables = [layer.table.value for layer in self.lookups]
        sparse = {id(layer.table) for layer in self.lookups}
        self.dense = self.own_weights + [
            w for w in model.trainable_variables if id(w) not in sparse
        ]
        given = custom.optimizer or getattr(model, "optimizer", None)
        self.new_optimizer = partial(Optimizer, given=given, steps=steps)
        self.optimizer = self.new_optimizer(self.dense, self._tables, config)
        self.network: Callable[..., Any] = model
        self._scale = float(size * workers if config.reduction == "sum" else 1)
        self.objective = Objective(
            model, self.optimizer.keras, fields.tasks, custom, negative_rate, self._scale
        )
        self._state = [*model.non_trainable_variables, *model.metrics_variables]
        self._compile(model.jit_compile and suits_xla(model))

    @property
    def weight_count(self) -> int:
        tables = sum(x.rows * x.width - x.table.shape[0] * x.width for x in self.lookups)
        return self.model.count_params() + tables

    def new_state(self) -> State:
        """Starts the EMA and the best weights from the present ones."""
        return State(*self._variables(), self.optimizer, bool(self._config.average_epochs))

    def _variables(self) -> tuple[list[tf.Variable], list[tf.Variable]]:
        lists = self.model.weights, self.model.variables
        weights, variables = ([x.value for x in (*own, *self.own_weights)] for own in lists)
        return weights, variables

    def feeds(self, stream: Stream, epoch: int, done: int, room: int) -> Generator[Any]:
        """What `train` takes, for the rest of an epoch, with at most `room` steps in each."""
        batches = stream.epoch(epoch, done)
        while own := list(islice(batches, room - done % room)):
            yield self.feeder(own, room)
            done += len(own)

    def with_best_model(self, function: Callable[[keras.Model], None]) -> None:
        """Has the function called with the model as it is now, with its best tables."""
        function(self.model)

    def finish(self) -> keras.Model:
        """The trained model."""
        return self.model

    def save_optimizer(self, path: Path) -> None:
        self.optimizer.save(path)

    def _compile(self, with_xla: bool) -> None:
        self._with_xla = with_xla
        self._look_up, self._update, self._gradients, self._steps = (
            tf.function(function, jit_compile=compiles, autograph=False)
            for function, compiles in (
                (self._read_tables, True),
                (self._apply, True),
                (self.gradients, with_xla),
                (self._run_steps, with_xla and self._strategy is None),
            )
        )

    def train(self, feed: Any) -> tuple[float, dict[str, Any]]:
        """Takes a step on each of a feed's batches. Returns their mean loss, and Keras's logs."""
        loss, logs = self._call_steps(tf.constant(feed.steps), feed.batches, feed.rows)
        return float(loss) / feed.steps, logs

    def _call_steps(self, *arguments: Any) -> Any:
        try:
            return self._steps(*arguments)
        except tf.errors.InvalidArgumentError as error:
            if not (self._with_xla and "XLA" in error.message):
                raise
            logger.warning("XLA cannot compile this model, which makes its training slower")
            self._compile(False)
            return self._steps(*arguments)

    def _run_steps(self, count: tf.Tensor, *stacked: Any) -> Any:
        def step(i: tf.Tensor, total: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            return i + 1, total + self._take_step(*tf.nest.map_structure(lambda x: x[i], stacked))

        _, loss = tf.while_loop(lambda i, _: i < count, step, (0, 0.0), parallel_iterations=1)
        return loss, self.model.get_metrics_result()

    def _take_step(self, batch: Batch, rows: list[Rows]) -> tf.Tensor:
        read, found = self._look_up(rows)
        loss, dense, by_cell = self._differentiate(batch, found)
        self._update(dense, rows, read, by_cell)
        return loss

    def _differentiate(self, batch: Batch, found: Tensors) -> tuple[tf.Tensor, Tensors, Tensors]:
        """The loss, and the dense weights' and the cells' gradients. It moves the model's state."""
        loss, output, dense, by_cell, state = self._shared_gradients(batch, found)
        for number, value in state.items():
            self._state[number].assign(value)
        self.objective.track(batch, output, loss / self._scale)
        return loss / self._scale, dense, by_cell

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

    def _shared_gradients(self, batch: Batch, found: Tensors) -> Any:
        weights = [[tf.convert_to_tensor(v) for v in own] for own in (self.dense, self._state)]
        if (strategy := self._strategy) is None:
            return self._gradients(batch, found, *weights, 0)

        def share(context: tf.distribute.experimental.ValueContext) -> Any:
            replica, replicas = context.replica_id_in_sync_group, context.num_replicas_in_sync
            start, stop = self._size * replica // replicas, self._size * (replica + 1) // replicas
            return {name: x[start:stop] for name, x in batch.items()}, tf.constant(start)

        shares = strategy.experimental_distribute_values_from_function(share)

        def replica(own: Batch, start: tf.Tensor) -> Any:
            state = [reseeded(*pair, start) for pair in zip(self._state, weights[1], strict=True)]
            return self._gradients(own, found, weights[0], state, start)

        results = strategy.run(replica, shares)
        losses, outputs, *gradients, states = zip(
            *strategy.experimental_local_results(results), strict=True
        )
        summed = ([tf.add_n(parts) for parts in zip(*own, strict=True)] for own in gradients)
        return tf.add_n(losses), tf.concat(outputs, 0), *summed, states[0]

    def gradients(
        self, batch: Batch, found: Tensors, dense: Tensors, state: Tensors, start: Any
    ) -> Any:
        """The loss, the logits, the dense weights' and the cells' gradients, and the new state.

        Args:
            found: Each table's cells for the whole batch, of which these rows begin at `start`.
        """
        cells, rows = dict(zip(self.lookups, found, strict=True)), batch["label"].shape[0]
        taken, whole = dict.fromkeys(cells, 0), {}

        def look_up(layer: TableLookup, numbers: tf.Tensor) -> tf.Tensor | None:
            if layer not in cells:
                whole[layer] = layer.table
                return None
            each = numbers.shape.num_elements() // rows
            first, taken[layer] = taken[layer], taken[layer] + each * self._size
            own = tf.slice(cells[layer], [first + each * start, 0], [each * rows, -1])
            return tf.reshape(own, [*numbers.shape, layer.width])

        values = [*zip(self.dense, dense, strict=True), *zip(self._state, state, strict=True)]
        with (
            tf.GradientTape(watch_accessed_variables=False) as tape,
            keras.StatelessScope(values, collect_losses=True) as scope,
            reading(look_up),
            in_bfloat16(self.model) if self._config.precision == "bfloat16" else nullcontext(),
        ):
            tape.watch([dense, found])
            inputs = self._fields.inputs(batch)
            output = logits(self.model(inputs, training=True), self._fields.tasks)
            if self.position:
                output += self.position(batch["position"])
            loss = self.objective.loss(inputs, batch, output)
            for table in whole.values():
                loss += (self._config.table_l2 or 0) * tf.reduce_sum(tf.square(table))
            loss *= rows / self._size
        gradients = tape.gradient(loss, [dense, found], unconnected_gradients="zero")
        after = enumerate(map(scope.get_current_value, self._state))
        changed = {number: value for number, value in after if value is not state[number]}
        return loss, output, *tf.nest.map_structure(tf.convert_to_tensor, gradients), changed

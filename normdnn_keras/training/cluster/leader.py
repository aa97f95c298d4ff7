"""The worker that runs the training loop. Between rounds its own dense weights are the model's."""

import logging
from collections.abc import Callable, Generator
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import keras
import numpy as np
import tensorflow as tf

from normdnn_keras.layers import TableLookup
from normdnn_keras.layers.table_lookup import reading
from normdnn_keras.storage.files import entries
from normdnn_keras.storage.paths import Location
from normdnn_keras.training.cluster.servers import Restarted, Servers
from normdnn_keras.training.cluster.spec import Cluster
from normdnn_keras.training.cluster.worker import Round, Worker
from normdnn_keras.training.learner import Learner
from normdnn_keras.training.setup import Job
from normdnn_keras.training.state import State
from normdnn_keras.training.stream import Stream

logger = logging.getLogger(__name__)


class Leader(Worker):
    """It holds a whole table only to start from earlier weights, and once training is over."""

    _described: dict[str, Any]
    _pending: tuple[Callable[[keras.Model], None], list[np.ndarray]] | None = None

    @classmethod
    def start(cls, job: Job, cluster: Cluster) -> "Leader":
        """Has the servers set up new weights."""
        servers = Servers(cluster)
        servers.term = uuid4().hex
        self: Leader = cls.of(job, cluster, servers)
        self._described, self.network = job.described(), self._scores
        servers.each("start", job=self._described)
        return self

    def take_over(self, other: Learner) -> None:
        """Goes on from the weights and the optimizer of a learner on this machine."""
        tables = {id(layer.table) for layer in self.lookups}
        pairs = zip(self.model.weights, other.model.weights, strict=True)
        for own, weight in (*pairs, *zip(self.own_weights, other.own_weights, strict=True)):
            if id(own) not in tables:
                own.assign(weight)
        for number, layer in enumerate(other.lookups):
            self._servers.write_table(number, "own", layer.table.numpy())
            for place, slot in enumerate(_slots_of(other, layer.table)):
                self._servers.write_table(number, place, slot.numpy())
        count, step = self._servers.count, other.optimizer.sparse.step.numpy()
        slots = [
            [x.numpy() for w in other.dense[n::count] for x in _slots_of(other, w)]
            for n in range(count)
        ]
        is_whole = bool(other.optimizer.keras.iterations.numpy())
        self._servers.each("set_slots", [[step, *own] for own in slots], is_whole=is_whole)

    def new_state(self) -> State:
        return _SharedState(
            self._servers, *self._variables(), self.optimizer, bool(self._config.average_epochs)
        )

    def feeds(self, stream: Stream, epoch: int, done: int, room: int) -> Generator[Round]:
        while steps := min(room - done % room, stream.steps - done):
            yield Round(stream.data is not self._job.data, epoch, done, steps)
            done += steps

    def train(self, feed: Round) -> tuple[float, dict[str, Any]]:
        servers = self._servers
        servers.put_dense([weight.numpy() for weight in self.dense])
        servers.call(0, "post", name=(servers.term, servers.step), job=self._described, round=feed)
        loss, logs = self.take_steps(feed)
        self.pull({})
        return loss / feed.steps, logs

    def _scores(self, inputs: Any) -> Any:
        def look_up(layer: TableLookup, rows: tf.Tensor) -> tf.Tensor | None:
            if layer not in self.lookups:
                return None
            distinct, places = tf.unique(tf.reshape(rows, [-1]))
            pull = partial(self._rows_of, self.lookups.index(layer), layer.width)
            found = tf.ensure_shape(
                tf.numpy_function(pull, [distinct], tf.float32), [None, layer.width]
            )
            found = tf.gather(found, tf.reshape(places, tf.shape(rows)))
            return tf.ensure_shape(found, [*rows.shape, layer.width])

        with reading(look_up):
            return self.model(inputs, training=False)

    def _rows_of(self, table: int, width: int, rows: np.ndarray) -> np.ndarray:
        """An error would not get through the graph. The next request outside it meets it again."""
        try:
            return self._servers.pull({table: rows}, dense=False)[0][0]
        except Restarted:
            return np.zeros((len(rows), width), np.float32)

    def with_best_model(self, function: Callable[[keras.Model], None]) -> None:
        self._pending = function, self.model.get_weights()

    def finish(self) -> keras.Model:
        logger.info("Joining the tables")
        job, tables = self._job, [layer.table for layer in self.lookups]
        whole = job.custom.build(job.data.schema(job.train.loss), job.model, job.train.seed)

        def fill(copy: str, arrays: list[np.ndarray]) -> keras.Model:
            for own, weight, values in zip(self.model.weights, whole.weights, arrays, strict=True):
                number = next((n for n, table in enumerate(tables) if table is own), None)
                is_dense = number is None
                weight.assign(
                    values
                    if is_dense
                    else self._servers.read_table(number or 0, copy, weight.shape)
                )
            return whole

        if self._pending:
            self._pending[0](fill("best", self._pending[1]))
        return fill("own", self.model.get_weights())

    def save_optimizer(self, path: Path) -> None:
        """As `Optimizer.save` does, with one table's slot in memory at a time."""
        answers = [iter(answer.arrays) for answer in self._servers.each("get_slots")]
        step, *_ = map(next, answers)
        slots: list[Any] = [
            next(answers[number % len(answers)])
            for number, weight in enumerate(self.dense)
            for _ in _slots_of(self, weight)
        ]
        slots += [
            _Later(partial(self._servers.read_table, number, place, (layer.rows, layer.width)))
            for number, layer in enumerate(self.lookups)
            for place, _ in enumerate(_slots_of(self, layer.table))
        ]
        np.savez(path, *slots, step=step)


class _Later:
    def __init__(self, read: Callable[[], np.ndarray]) -> None:
        self._read = read

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        return self._read()


def _slots_of(learner: Learner, weight: keras.Variable) -> list[tf.Variable]:
    return [slot for own, slot in learner.optimizer.slots() if own is weight.value]


def _everywhere(action: str) -> Callable[..., None]:
    def act(self: "_SharedState", *numbers: float) -> None:
        getattr(State, action)(self, *numbers)
        self.servers.each("between_steps", action=action, numbers=numbers)

    return act


class _SharedState(State):
    """The leader's state, and each server's. The leader's file is a checkpoint's manifest."""

    pass_over_tables, swap = _everywhere("pass_over_tables"), _everywhere("swap")
    use_average, lower_rate = _everywhere("use_average"), _everywhere("lower_rate")
    keep_best, use_best = _everywhere("keep_best"), _everywhere("use_best")

    def __init__(self, servers: Servers, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.servers, self.file = servers, f"leader-of-{servers.count}-servers.npz"
        servers.each("new_state")

    def save(self, path: Location, progress: dict[str, Any]) -> None:
        self.servers.each("checkpoint", key=path.parent.name, step=progress["step"], save=True)
        super().save(path, progress)
        for old in entries(path.parent):
            if old != path and not old.name.endswith(f"-{progress['step']}.npz"):
                old.unlink(missing_ok=True)

    def restore(self, path: Location) -> dict[str, Any]:
        progress = super().restore(path)
        self.servers.each("checkpoint", key=path.parent.name, step=progress["step"], save=False)
        return progress

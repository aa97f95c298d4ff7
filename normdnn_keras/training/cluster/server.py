"""A parameter server: its share of the weights, with their optimizer and their checkpoints."""

import gc
import logging
import math
import re
import time
from collections.abc import Sequence
from contextlib import closing
from functools import reduce
from typing import Any

import numpy as np
import tensorflow as tf

from normdnn_keras.errors import NormDNNError
from normdnn_keras.storage.run_folder import RunFolder
from normdnn_keras.training.cluster.servers import Servers
from normdnn_keras.training.cluster.spec import Cluster
from normdnn_keras.training.cluster.transport import Listener, Message
from normdnn_keras.training.cluster.worker import Worker
from normdnn_keras.training.custom import Custom
from normdnn_keras.training.setup import Job
from normdnn_keras.training.sparse import Tensors, Touched
from normdnn_keras.training.state import State

logger = logging.getLogger(__name__)

Arrays = Sequence[np.ndarray]

BETWEEN_STEPS = ("pass_over_tables", "swap", "use_average", "keep_best", "use_best", "lower_rate")

_FAREWELL_SECONDS = 60, 3
"""How long the first server stays to tell the workers of the end, and how long the others do."""


def serve(cluster: Cluster, folder: RunFolder, custom: Custom) -> str:
    """Answers until the leader stops. Returns its error, if it had one."""
    assert cluster.server is not None
    server, address = _Server(cluster, folder, custom), cluster.servers[cluster.server]
    logger.info("Parameter server %d listens on %s", cluster.server, address)
    while True:
        with closing(Listener(address, cluster.workers, server.answer)) as listener:
            while server.board.outcome is None and server.wanted is None:
                listener.poll()
            if (outcome := server.board.outcome) is not None:
                end = time.monotonic() + _FAREWELL_SECONDS[cluster.server > 0]
                while len(server.board.told) < cluster.workers and time.monotonic() < end:
                    listener.poll()
                return outcome
        server.build()


class _Server:
    """`wanted` is the job whose model has to be built before the next request."""

    def __init__(self, cluster: Cluster, folder: RunFolder, custom: Custom) -> None:
        self._cluster, self._folder, self._custom = cluster, folder, custom
        self.board, self._term, self._error = _Board(), "", ""
        self.wanted: dict[str, Any] | None = None
        self._share: _Share | None = None

    def answer(self, worker: int, request: Message) -> Message | None:
        method, term, given = (request.data[name] for name in ("method", "term", "with"))
        if method in _Board.METHODS:
            return getattr(self.board, method)(worker, **given)
        if method == "start":
            if term != self._term:
                self._term, self._share, self._error, self.wanted = term, None, "", given["job"]
            return Message()
        if term != self._term or method not in _Share.METHODS or self.board.outcome is not None:
            return Message({"lost": True})
        if self._share is None:
            return Message({"error": self._error})
        if method == "pull" and given.pop("step") > self._share.steps:
            return None
        try:
            arrays = getattr(self._share, method)(request.arrays, **given)
            return Message({"done": True}, arrays or ())
        except (NormDNNError, OSError) as error:
            return Message({"error": str(error)})

    def build(self) -> None:
        described, self.wanted = self.wanted or {}, None
        gc.collect()
        try:
            job = Job.of(described, self._folder, self._custom)
            self._share = _Share(job, self._cluster, self._folder)
        except (NormDNNError, OSError) as error:
            self._error = str(error)


class _Board:
    """The leader's latest order, and at last its `outcome`."""

    METHODS = ("post", "next_order", "stop")

    def __init__(self) -> None:
        self._order, self.told = dict[str, Any](), {0}
        self.outcome: str | None = None

    def post(self, _: int, **order: Any) -> Message:
        self._order = order
        return Message()

    def next_order(self, worker: int, done: Any) -> Message | None:
        if self.outcome is not None:
            self.told.add(worker)
            return Message({"stop": self.outcome})
        return Message(self._order) if self._order.get("name", done) != done else None

    def stop(self, _: int, error: str) -> Message:
        self.outcome = error
        return Message()


class _Share:
    """Each method takes a request's arrays and data, and gives the answer's arrays."""

    METHODS = (
        *("pull", "push", "put_dense", "read", "write", "get_slots", "set_slots"),
        *("new_state", "between_steps", "checkpoint"),
    )

    def __init__(self, job: Job, cluster: Cluster, folder: RunFolder) -> None:
        number, count = cluster.server or 0, len(cluster.servers)
        learner = Worker.of(job, cluster, Servers(cluster))
        self._name, self._folder, self._config = f"server-{number}", folder, job.train
        self._dense = learner.dense[number::count]
        self._tables = [
            tf.Variable(
                tf.random.stateless_normal(
                    [math.ceil(x.rows / count), x.width],
                    [job.train.seed, i * count + number],
                    0,
                    x.std,
                )
            )
            for i, x in enumerate(learner.lookups)
        ]
        # A worker clips its gradients, since only it has them all.
        unclipped = job.train.model_copy(update={"clip_norm": None})
        self._optimizer = learner.new_optimizer(self._dense, self._tables, unclipped)
        self.steps, self._workers, self._sent = 0, cluster.workers, dict[int, Arrays]()
        self._room = [0] * len(self._tables)
        self._step = tf.function(self._apply, jit_compile=True, autograph=False)
        self._scatter = tf.function(_scatter, jit_compile=True, autograph=False)
        rows = [sum(x.shape[0] for x in self._tables), sum(x.rows for x in learner.lookups)]
        logger.info("Holding %s of the tables' %s rows", *(f"{n:,}" for n in rows))

    def pull(self, rows: Arrays, tables: list[int], dense: bool) -> Arrays:
        found = [_view(self._tables[n]).take(own, 0) for n, own in zip(tables, rows, strict=True)]
        return found + [weight.numpy() for weight in self._dense if dense]

    def push(self, arrays: Arrays, step: int, worker: int) -> None:
        """A restarted worker sends again what was applied before, which counts for nothing."""
        if step == self.steps:
            self._sent[worker] = arrays
        if len(self._sent) < self._workers:
            return
        sent, count = [self._sent.pop(n) for n in range(self._workers)], len(self._tables)
        dense = [reduce(np.add, own) for own in zip(*(x[2 * count :] for x in sent), strict=True)]
        sums = [self._summed(i, [(x[i], x[count + i]) for x in sent]) for i in range(count)]
        self._step(*tf.nest.map_structure(tf.constant, (dense, sums)))
        self.steps += 1

    def _summed(self, number: int, sent: list[tuple[np.ndarray, np.ndarray]]) -> Arrays:
        """A table's rows and their gradients. Each new shape is compiled, so it only grows."""
        table, distinct = self._tables[number], np.unique(np.concatenate([own for own, _ in sent]))
        if (size := len(distinct)) >= self._room[number]:
            self._room[number] = size + size // 8 + 64
        total = np.zeros((self._room[number], table.shape[1]), np.float32)
        for rows, gradients in sent:
            total[np.searchsorted(distinct, rows)] += gradients
        return np.pad(distinct, (0, len(total) - size), constant_values=table.shape[0]), total

    def _apply(self, dense: Tensors, sums: list[Tensors]) -> None:
        touched = [
            Touched(rows, tf.gather(table, rows), total / self._workers)
            for table, (rows, total) in zip(self._tables, sums, strict=True)
        ]
        self._optimizer.apply([total / self._workers for total in dense], touched)

    def put_dense(self, arrays: Arrays) -> None:
        for weight, values in zip(self._dense, arrays, strict=True):
            weight.value.assign(values)

    def read(self, _: Arrays, table: int, copy: str | int, rows: list[int]) -> Arrays:
        return [_view(self._copy(table, copy))[slice(*rows)].copy()]

    def write(self, arrays: Arrays, table: int, copy: str | int, start: int) -> None:
        self._scatter(self._copy(table, copy), tf.constant(start), tf.constant(arrays[0]))

    def get_slots(self, _: Arrays) -> Arrays:
        """The optimizer's step, and its slots of the dense weights."""
        return [variable.numpy() for variable in self._dense_slots()]

    def set_slots(self, arrays: Arrays, is_whole: bool) -> None:
        for variable, values in zip(self._dense_slots(), arrays, strict=True):
            variable.assign(values)
        if is_whole:
            self._optimizer.restored()

    def new_state(self, _: Arrays) -> None:
        averaged = bool(self._config.average_epochs)
        self._state = State(self._tables, self._tables, self._optimizer, averaged)

    def between_steps(self, _: Arrays, action: str, numbers: list[float]) -> None:
        getattr(self._state, BETWEEN_STEPS[BETWEEN_STEPS.index(action)])(*numbers)

    def checkpoint(self, _: Arrays, key: str, step: int, save: bool) -> None:
        if not re.fullmatch("[0-9a-f]+", key):
            raise NormDNNError(f"{key!r} is no model's key.")
        path = self._folder.checkpoints / key / f"{self._name}-{int(step)}.npz"
        if save:
            self._state.save(path, {})
        else:
            self._state.restore(path)

    def _dense_slots(self) -> list[tf.Variable]:
        slots = [slot for _, slot in self._optimizer.slots()]
        return [
            self._optimizer.sparse.step,
            *slots[: len(slots) - len(self._optimizer.sparse.slots)],
        ]

    def _copy(self, table: int, copy: str | int) -> tf.Variable:
        if isinstance(copy, int):
            return [x for own, x in self._optimizer.sparse.slots if own is self._tables[table]][
                copy
            ]
        return self._state.best.variables[table] if copy == "best" else self._tables[table]


def _view(variable: tf.Variable) -> np.ndarray:
    """TensorFlow's own gather would have every later read copy the variable."""
    return np.asarray(memoryview(variable.value()))


def _scatter(variable: tf.Variable, start: tf.Tensor, rows: tf.Tensor) -> None:
    variable.scatter_nd_update(start + tf.range(rows.shape[0])[:, None], rows)

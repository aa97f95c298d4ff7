"""A worker: it takes steps on its own rows, with the weights that it reads from the servers."""

import logging
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from normdnn_keras.errors import NormDNNError
from normdnn_keras.layers.table_lookup import tables_elsewhere
from normdnn_keras.storage.run_folder import RunFolder
from normdnn_keras.threads import read_ahead
from normdnn_keras.training.cluster.servers import Restarted, Servers
from normdnn_keras.training.cluster.spec import Cluster
from normdnn_keras.training.custom import Custom
from normdnn_keras.training.learner import Batch, Learner, reseeded
from normdnn_keras.training.setup import Job, learner_for
from normdnn_keras.training.sparse import Tensors
from normdnn_keras.training.stream import Stream

logger = logging.getLogger(__name__)


class Round(NamedTuple):
    """So many `steps` of an epoch from its step `first`."""

    is_last_pass: bool
    epoch: int
    first: int
    steps: int


class Worker(Learner):
    """Its model has no tables."""

    _job: Job
    _number: int
    _servers: Servers
    _place: tuple[bool, int, int] | None = None
    _feeds: Any = None
    steps_taken = 0

    @classmethod
    def of(cls, job: Job, cluster: Cluster, servers: Servers) -> Any:
        with tables_elsewhere() as tables:
            model = job.custom.build(job.data.schema(job.train.loss), job.model, job.train.seed)
        self = learner_for(model, job, cls, workers=cluster.workers)
        if whole := [layer.path for layer in tables if layer not in self.lookups]:
            raise NormDNNError(
                f"The table {whole[0]} is frozen, or is not read by the batch's ids alone, so it "
                "cannot be split over parameter servers. Train this model on one machine."
            )
        self._job, self._servers = job, servers
        self._number = cluster.worker or 0
        for variable in model.non_trainable_variables:
            variable.assign(reseeded(variable, variable.value, self._number << 20))
        return self

    def take_steps(self, order: Round) -> tuple[float, dict[str, Any]]:
        """Takes this worker's share of a round. Returns the sum of the losses, and Keras's logs."""
        place, self._place = self._place, None
        if place != order[:3]:
            if self._feeds is not None:
                self._feeds.close()
            data = self._job.data.last_pass() if order.is_last_pass else self._job.data
            stream = Stream(data or self._job.data, self._config)
            batches = stream.epoch(order.epoch, order.first, self._number, self.workers)
            self._feeds = read_ahead(self.feeder([batch], 1) for batch in batches)
        stop = order.first + order.steps
        total, logs = 0.0, dict[str, Any]()
        for feed in islice(self._feeds, order.steps):
            loss, logs = self._step(feed)
            total, self.steps_taken = total + loss, self.steps_taken + 1
        self._place = order.is_last_pass, order.epoch, stop
        return total, logs

    def pull(self, rows: dict[int, np.ndarray]) -> list[np.ndarray]:
        """Those rows of the tables. The dense weights are brought up to date too."""
        found, dense = self._servers.pull(rows, dense=True)
        for weight, values in zip(self.dense, dense, strict=True):
            weight.value.assign(values)
        return found

    def _step(self, feed: Any) -> tuple[float, dict[str, Any]]:
        padded = [own.distinct.numpy()[0] for own in feed.rows]
        rows = [own[own < layer.rows] for own, layer in zip(padded, self.lookups, strict=True)]
        found = self.pull(dict(enumerate(rows)))
        read = [
            np.pad(x, [(0, len(own) - len(x)), (0, 0)])
            for x, own in zip(found, padded, strict=True)
        ]
        places = [own.places for own in feed.rows]
        loss, logs, dense, by_row = self._call_steps(
            feed.batches, places, list(map(tf.constant, read))
        )
        self._servers.push(rows, list(map(np.asarray, by_row)), list(map(np.asarray, dense)))
        return float(loss), logs

    def _run_steps(self, batches: Batch, places: Tensors, read: Tensors) -> Any:
        """One step's gradients, which are not applied here."""
        pairs = [(x, own[0]) for x, own in zip(read, places, strict=True)]
        batch = {name: x[0] for name, x in batches.items()}
        loss, dense, by_cell = self._differentiate(batch, [tf.gather(*pair) for pair in pairs])
        by_row = [
            tf.math.unsorted_segment_sum(cells, own, x.shape[0])
            for cells, (x, own) in zip(by_cell, pairs, strict=True)
        ]
        if self._config.clip_norm is not None:
            both, _ = tf.clip_by_global_norm(dense + by_row, self._config.clip_norm)
            dense, by_row = both[: len(dense)], both[len(dense) :]
        return loss, self.model.get_metrics_result(), dense, by_row


def work(cluster: Cluster, folder: RunFolder, custom: Custom) -> str:
    """Follows the leader's orders until it stops. Returns its error, if it had one."""
    servers, worker, described = Servers(cluster), None, None
    done = None
    while True:
        order = servers.call(0, "next_order", done=done).data
        if "stop" in order:
            steps = worker.steps_taken if worker else 0
            moved = sum(channel.moved for channel in servers.channels)
            logger.info("Took %s steps, and moved %.1f MB", f"{steps:,}", moved / 1e6)
            return order["stop"]
        if not order:
            continue
        if worker is None or order["job"] != described:
            worker = Worker.of(Job.of(described := order["job"], folder, custom), cluster, servers)
            logger.info("Training as worker %d of %d", cluster.worker, cluster.workers)
        done = servers.term, servers.step = order["name"]
        with suppress(Restarted):
            worker.take_steps(Round(*order["round"]))

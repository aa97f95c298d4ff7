"""This process's place in the cluster that `TF_CONFIG` describes."""

from dataclasses import dataclass
from typing import Self

import tensorflow as tf

from normdnn_keras.errors import NormDNNError

_WORKING = ("chief", "master", "worker")


@dataclass(frozen=True)
class Cluster:
    """The servers' addresses, and how many workers there are. A chief counts as the first worker.

    Attributes:
        worker: This process's number among them, if it is one.
        server: The same among the servers.
    """

    servers: tuple[str, ...]
    workers: int
    worker: int | None = None
    server: int | None = None

    @property
    def leads(self) -> bool:
        return self.worker == 0

    @classmethod
    def from_environment(cls) -> Self | None:
        """None if there is only this process."""
        try:
            resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
            jobs, own = resolver.cluster_spec().as_dict(), (resolver.task_type, resolver.task_id)
        except (ValueError, TypeError, AttributeError) as error:
            raise NormDNNError(f"TF_CONFIG does not describe a cluster: {error}") from None
        workers = [(job, n) for job in _WORKING for n in range(len(jobs.get(job, ())))]
        servers = [("ps", n) for n in range(len(jobs.get("ps", ())))]
        if len(workers) <= 1 and not servers and own[0] in (None, *_WORKING):
            return None
        if not (workers and servers):
            raise NormDNNError(
                'TF_CONFIG needs at least one "worker", and one "ps" for the tables.'
            )
        if own not in workers + servers:
            raise NormDNNError(
                f"TF_CONFIG's task, {own[0]} {own[1]}, is no chief, worker or ps of its cluster."
            )
        worker, server = (one.index(own) if own in one else None for one in (workers, servers))
        return cls(tuple(jobs["ps"]), len(workers), worker, server)

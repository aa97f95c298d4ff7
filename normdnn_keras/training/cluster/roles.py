"""What each process of a cluster does with the one command that they are all given."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import tensorflow as tf

from normdnn_keras import gpus
from normdnn_keras.errors import NormDNNError
from normdnn_keras.storage.faults import is_passing
from normdnn_keras.storage.run_folder import RunFolder
from normdnn_keras.threads import overlapped
from normdnn_keras.training.cluster.server import serve
from normdnn_keras.training.cluster.spec import Cluster
from normdnn_keras.training.cluster.transport import Channel, Message
from normdnn_keras.training.cluster.worker import work
from normdnn_keras.training.custom import Custom

logger = logging.getLogger(__name__)

_START_SECONDS = 60


def follow(cluster: Cluster, folder: RunFolder, custom: Custom) -> None:
    """Works or serves until the leader has its model, and fails if the leader does."""
    if cluster.server is None:
        gpus.report(len(tf.config.list_logical_devices("GPU")))
        error = work(cluster, folder, custom)
    else:
        with suppress(RuntimeError):
            tf.config.set_visible_devices([], "GPU")
        error = serve(cluster, folder, custom)
    if error:
        raise NormDNNError(f"The leader stopped: {error}")


@contextmanager
def leading(cluster: Cluster) -> Iterator[None]:
    """Lets the others go at the end. After an interrupt or a passing fault they wait."""
    try:
        yield
    except NormDNNError as error:
        if not is_passing(error):
            _stop(cluster, str(error))
        raise
    _stop(cluster, "")


def _stop(cluster: Cluster, error: str) -> None:
    def tell(address: str) -> None:
        request = Message({"method": "stop", "term": "", "with": {"error": error}})
        with suppress(NormDNNError):
            Channel(address, 0).call(request, _START_SECONDS)

    overlapped(tell, cluster.servers)

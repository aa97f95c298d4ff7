"""Runs a server for an export: TF Serving's image, its binary, or the embedded server."""

import logging
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

from normdnn_keras.errors import NormDNNError
from normdnn_keras.serving import external
from normdnn_keras.serving.configs import check_name
from normdnn_keras.serving.endpoint import Endpoint
from normdnn_keras.serving.ports import free_ports
from normdnn_keras.serving.registry.following import following
from normdnn_keras.serving.registry.versions import require_versions
from normdnn_keras.storage.paths import Location, locate

if TYPE_CHECKING:
    from normdnn_keras.serving.embedded import EmbeddedServer

__all__ = ["EmbeddedServer", "Engine", "serve"]

logger = logging.getLogger(__name__)

Engine = Literal["docker", "binary", "embedded"]


def serve(
    export: Location | str,
    *,
    name: str = "ctr",
    port: int = 8500,
    rest_port: int = 8501,
    host: str = "127.0.0.1",
    engine: Engine | None = None,
    gpu: bool = False,
) -> None:
    """Serves the newest version in `export`, and each later one, until SIGINT or SIGTERM.

    Args:
        engine: By default `docker` where an engine can run the image, and otherwise `embedded`.
            `binary` is never the default, because it listens on every interface.
    """
    if engine not in (None, *get_args(Engine)):
        raise NormDNNError(f"The engine is docker, binary or embedded, not {engine!r}.")
    check_name(name)
    require_versions(export := locate(export))
    port, rest_port = free_ports(host, port, rest_port)
    if engine in (None, "docker"):
        obstacle = external.docker_obstacle()
        if obstacle and engine:
            raise NormDNNError(f"{obstacle}. Use the embedded engine, which needs no Docker.")
        engine = "embedded" if obstacle else "docker"
    grpc, rest = Endpoint("grpc", host, port), Endpoint("http", host, rest_port)
    if engine == "binary" or not rest.is_loopback:
        why = "tensorflow_model_server listens on every interface" if engine == "binary" else host
        logger.warning("%s: whoever reaches these ports can use the server unauthenticated.", why)

    def start(folder: Path) -> AbstractContextManager[Any]:
        if engine == "docker":
            logger.info("Starting TF Serving in Docker (%s)", external.image(gpu))
            return external.container(folder, name, grpc, rest, gpu=gpu)
        if engine == "binary":
            logger.info("Starting TF Serving (%s)", external.find_binary())
            return external.binary(folder, name, grpc, rest, gpu=gpu)
        from normdnn_keras.serving.embedded import EmbeddedServer

        logger.info("Starting the embedded server, a stand-in for TF Serving")
        return EmbeddedServer(folder, name=name, port=port, rest_port=rest_port, host=host, gpu=gpu)

    try:
        with _interruptible(), following(export) as folder, start(folder) as running:
            logger.info("gRPC  %s", grpc)
            logger.info("REST  %s/v1/models/%s", rest, name)
            logger.info("Ready. Stop with Ctrl-C.")
            if isinstance(running, external.ServerProcess):
                running.wait()
            while True:
                time.sleep(0.2)  # A signal that another thread received waits for this to end.
    except KeyboardInterrupt:
        logger.info("Stopped.")


@contextmanager
def _interruptible() -> Iterator[None]:
    """Makes the signals that end a server unwind the stack, so that no child outlives it."""
    numbers = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    if threading.current_thread() is not threading.main_thread():
        numbers = []
    previous = {number: signal.signal(number, signal.default_int_handler) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def __getattr__(name: str) -> Any:
    # Only the embedded server needs TensorFlow.
    if name == "EmbeddedServer":
        from normdnn_keras.serving.embedded import EmbeddedServer

        return EmbeddedServer
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

"""TF Serving itself, as a child process or a container."""

import csv
import io
import logging
import os
import shutil
import socket
import subprocess
import tempfile
import threading
import time
import uuid
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

import httpx

from normdnn_keras.errors import NormDNNError
from normdnn_keras.serving.configs import write_configs
from normdnn_keras.serving.endpoint import Endpoint

logger = logging.getLogger(__name__)

BINARY = "tensorflow_model_server"
SERVER_VERSION, GPU_VERSION = "2.20.0", "2.19.1-gpu"

# Versions appear by rename, so a broken one stays broken. The default retries for five minutes.
_RETRY_FLAGS = ("--max_num_load_retries=2", "--load_retry_interval_micros=1000000")
# The network runs on one GPU, and TensorFlow would take all the memory of each that it sees.
_ONE_GPU = ("--gpus", "1", "--env", "TF_FORCE_GPU_ALLOW_GROWTH=true")


def image(gpu: bool) -> str:
    """The official image."""
    return f"tensorflow/serving:{GPU_VERSION if gpu else SERVER_VERSION}"


class ServerProcess:
    """Runs a command for the length of a `with` block, which starts once the model is served."""

    def __init__(
        self,
        command: Sequence[str],
        name: str,
        rest: Endpoint,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self._command, self._environment = command, os.environ | dict(environment or {})
        reachable = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(rest.host, rest.host)
        self._status_url = f"{replace(rest, host=reachable)}/v1/models/{name}"
        self._last_lines: deque[str] = deque(maxlen=5)

    def __enter__(self) -> Self:
        self._process = subprocess.Popen(
            self._command,
            env=self._environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        self._reader = threading.Thread(target=self._relay, daemon=True)
        self._reader.start()
        try:
            with httpx.Client(trust_env=False) as http:
                while not self._is_ready(http):
                    self._check_alive()
                    time.sleep(0.1)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self._process.terminate()
        try:
            self._process.wait(10)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def wait(self) -> None:
        """Blocks while the server runs, and then raises `NormDNNError` with its last words."""
        while True:
            self._check_alive()
            time.sleep(0.2)

    def _is_ready(self, http: httpx.Client) -> bool:
        try:
            return '"AVAILABLE"' in http.get(self._status_url).text
        except httpx.TransportError:
            return False

    def _check_alive(self) -> None:
        if (status := self._process.poll()) is not None:
            self._reader.join(2)
            lines = "\n".join(self._last_lines)
            raise NormDNNError(
                f"TF Serving ended with status {status}. It said:\n{lines}\n"
                "If it cannot run on this machine, use the embedded engine."
            )

    def _relay(self) -> None:
        """Passes on what a user needs from the server's log: downloads, swaps and failed loads."""
        with self._process.stdout or io.StringIO() as lines:
            for line in map(str.rstrip, lines):
                self._last_lines.append(line)
                message = line.rpartition("] ")[2]
                if message.startswith("Loading servable") and "failed" in message:
                    logger.warning("%s", message)
                elif message.startswith(("Successfully loaded servable", "Unable to find image")):
                    logger.info("%s", message)
                else:
                    logger.debug("%s", line)


def find_binary() -> str:
    """The path of `tensorflow_model_server`."""
    if path := shutil.which(BINARY):
        return path
    raise NormDNNError(f"{BINARY} is not on PATH. Install it, or use another engine.")


@contextmanager
def binary(
    export: Path, name: str, grpc: Endpoint, rest: Endpoint, *, gpu: bool
) -> Iterator[ServerProcess]:
    """Runs the binary on PATH. It has no flag for a host, and listens on every interface."""
    with tempfile.TemporaryDirectory(prefix="normdnn-serve-") as configs:
        command = [
            find_binary(),
            f"--port={grpc.port}",
            f"--rest_api_port={rest.port}",
            *write_configs(configs, export, name),
            *_RETRY_FLAGS,
        ]
        environment = {"TF_CPP_MIN_LOG_LEVEL": "0"} | (
            {"TF_FORCE_GPU_ALLOW_GROWTH": "true"} if gpu else {"CUDA_VISIBLE_DEVICES": "-1"}
        )
        with ServerProcess(command, name, rest, environment) as process:
            yield process


def docker_obstacle() -> str | None:
    """Why Docker cannot run the image on a folder of this machine, or None if it can."""
    if not shutil.which("docker"):
        return "Docker is not installed"
    address = _ask_docker("context", "inspect", "--format", "{{.Endpoints.docker.Host}}")
    if address and not address.startswith(("unix:", "npipe:")):
        return "The Docker engine is on another machine, which cannot see the export"
    architecture = _ask_docker("version", "--format", "{{.Server.Arch}}")
    if not architecture:
        return "No Docker engine answers"
    if architecture != "amd64":
        return f"TF Serving's image is for amd64, and the Docker engine is {architecture}"
    return None


@contextmanager
def container(
    export: Path, name: str, grpc: Endpoint, rest: Endpoint, *, gpu: bool
) -> Iterator[ServerProcess]:
    """Runs the official image, with its ports published on the endpoints' host alone."""
    label = f"normdnn-{name}-{uuid.uuid4().hex[:8]}"
    # Docker takes addresses, not names.
    host = rest.host if ":" in rest.host else socket.gethostbyname(rest.host)
    with tempfile.TemporaryDirectory(prefix="normdnn-serve-") as configs:
        command = [
            *("docker", "run", "--rm", "--init", "--name", label),
            *("--publish", f"{replace(grpc, host=host).address}:8500"),
            *("--publish", f"{replace(rest, host=host).address}:8501"),
            *("--mount", _read_only_mount(export, f"/models/{name}")),
            *("--mount", _read_only_mount(Path(configs), "/config")),
            *("--security-opt", "no-new-privileges"),
            *(_ONE_GPU if gpu else ()),
            # The image's own entry point is a shell that does not pass signals on.
            *("--entrypoint", BINARY, image(gpu), "--port=8500", "--rest_api_port=8501"),
            *write_configs(configs, f"/models/{name}", name, mounted_at="/config"),
            *_RETRY_FLAGS,
        ]
        try:
            with ServerProcess(command, name, rest) as process:
                yield process
        finally:
            _ask_docker("rm", "--force", label)


def _read_only_mount(source: Path, target: str) -> str:
    """Docker reads the option as a CSV record, so a path may hold commas and quotes."""
    record = io.StringIO()
    csv.writer(record).writerow(["type=bind", f"source={source}", f"target={target}", "readonly"])
    return record.getvalue().rstrip()


def _ask_docker(*arguments: str) -> str:
    """A command's output, or nothing if it fails."""
    with suppress(OSError, subprocess.SubprocessError):
        command = ["docker", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, timeout=15, check=True)
        return done.stdout.strip()
    return ""

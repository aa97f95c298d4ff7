"""A job service whose workers have the installed wheel, and not the checkout."""

import os
import shlex
import signal
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.wheels import borrowing_environment, with_the_wheel


@dataclass(frozen=True)
class Cluster:
    environment: Path
    pid: int
    port: int

    def arguments(self, python=None):
        """Beam's options. `python` starts a worker."""
        python = python or self.environment / "bin/python"
        worker = [str(python), "-m", "apache_beam.runners.worker.sdk_worker_main"]
        return [
            "--runner=PortableRunner",
            f"--job_endpoint=localhost:{self.port}",
            "--environment_type=beam:env:harness_subprocess_python:v1",
            f"--environment_config={shlex.join(worker)}",
        ]


@pytest.fixture(scope="session")
def python_without_the_wheel(tmp_path_factory):
    return borrowing_environment(tmp_path_factory.mktemp("bare"))


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    python = with_the_wheel(environment := tmp_path_factory.mktemp("workers"))
    with subprocess.Popen(
        [python, "-P", Path(__file__).with_name("job_service.py")],
        cwd=environment,
        env={name: value for name, value in os.environ.items() if name != "PYTHONPATH"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as service:
        try:
            yield Cluster(environment, service.pid, int(service.stdout.readline()))
        finally:
            with suppress(ProcessLookupError):
                os.killpg(service.pid, signal.SIGKILL)

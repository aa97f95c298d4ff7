"""An S3 server, a Dask cluster and a training cluster, each on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from pyarrow import fs

HOST, BUCKET = "127.0.0.1", "ctr"
WEED = Path(__file__).parents[2] / "build/seaweedfs/bin/weed"


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [one.getsockname()[1] for one in held]


def wait_for(condition: Callable[[], Any], seconds: float = 300) -> None:
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        with suppress(OSError):
            if condition():
                return
        time.sleep(0.1)
    raise TimeoutError(condition)


@contextmanager
def process(
    command: Sequence[Any], folder: Path, environment: Mapping[str, str] | None = None
) -> Iterator[subprocess.Popen]:
    """Runs in `folder`, which also takes its temporary files and its output, as `log`."""
    folder.mkdir(parents=True, exist_ok=True)
    own = {name: x for name, x in os.environ.items() if name != "PYTHONPATH"}
    own |= {"TMPDIR": str(folder), **(environment or {})}
    with (folder / "log").open("ab") as log:
        child = subprocess.Popen(
            list(map(str, command)),
            cwd=folder,
            env=own,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        yield child
    finally:
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()


@contextmanager
def s3(folder: Path) -> Iterator[subprocess.Popen]:
    """SeaweedFS with one bucket. This process and its children get the settings to reach it."""
    parts = ("master", "volume", "filer", "s3")
    names = [f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    os.environ.update(
        AWS_ENDPOINT_URL=f"http://{HOST}:{ports['s3.port']}",
        AWS_ACCESS_KEY_ID="made-up",
        AWS_SECRET_ACCESS_KEY="made-up-too",
        AWS_REGION="us-east-1",
        AWS_EC2_METADATA_DISABLED="true",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    )
    for name in ("AWS_ENDPOINT_URL_S3", "AWS_PROFILE", "AWS_SESSION_TOKEN"):
        os.environ.pop(name, None)
    command = [WEED, "server", "-s3", "-dir=.", f"-ip={HOST}", f"-ip.bind={HOST}"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    command += ["-master.telemetry=false", "-s3.port.iceberg=0", "-master.electionTimeout=1s"]
    command += ["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock", "-volume.max=200"]
    command += ["-master.volumeSizeLimitMB=1000"]

    def takes_objects() -> bool:
        store, _ = fs.FileSystem.from_uri(f"s3://{BUCKET}?allow_bucket_creation=true")
        store.create_dir(BUCKET)
        with store.open_output_stream(f"{BUCKET}/ready") as file:
            return bool(file.write(bytes(10_000)))

    with process(command, folder) as server:
        wait_for(takes_objects)
        yield server


@contextmanager
def dask(
    folder: Path, python: Any = sys.executable, prefix: Sequence[Any] = ()
) -> Iterator[tuple[str, list[subprocess.Popen]]]:
    """The scheduler's address, and it and two workers, whose commands start with `prefix`."""
    port, *others = free_ports(4)
    address, command = f"tcp://{HOST}:{port}", [python, "-P", "-m", "dask"]
    each = ([f"--host={HOST}", "--no-dashboard", f"--dashboard-address={HOST}:{n}"] for n in others)
    with ExitStack() as stack:
        scheduler = [*command, "scheduler", f"--port={port}", *next(each)]
        started = [stack.enter_context(process(scheduler, folder / "scheduler"))]
        for number, options in enumerate(each):
            worker = [*prefix, *command, "worker", address, "--nthreads=1", "--no-nanny", *options]
            started.append(stack.enter_context(process(worker, folder / f"worker-{number}")))
        logs = [folder / f"worker-{number}/log" for number in range(2)]
        wait_for(lambda: all("Registered to" in log.read_text() for log in logs))
        yield address, started


def tf_configs(workers: int, servers: int) -> dict[str, dict[str, str]]:
    """Each process's environment, by a name such as `worker-0`."""
    addresses = [f"{HOST}:{port}" for port in free_ports(workers + servers)]
    jobs = {"worker": addresses[:workers], "ps": addresses[workers:]}
    return {
        f"{job}-{n}": {
            "TF_CONFIG": json.dumps({"cluster": jobs, "task": {"type": job, "index": n}})
        }
        for job, own in jobs.items()
        for n in range(len(own))
    }

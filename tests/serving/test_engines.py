"""`serve`, with stand-ins for Docker and the binary as the only programs on PATH."""

import csv
import json
import signal
import subprocess
import sys

import pytest

from normdnn_keras.errors import NormDNNError
from normdnn_keras.serving import external
from normdnn_keras.serving.client import Client
from normdnn_keras.serving.engines import serve
from tests.serving.servers import free_endpoints

FAKE_DOCKER = """
import http.server, json, os, sys
arguments = sys.argv[1:]
with open(sys.argv[0] + ".calls", "a") as calls:
    print(json.dumps(arguments), file=calls)
if arguments[0] == "context":
    print(os.environ.get("FAKE_ADDRESS", "unix:///fake"))
if arguments[0] == "version":
    print(os.environ.get("FAKE_ARCH", "amd64"))
if arguments[0] == "run":
    class Status(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"state": "AVAILABLE"}')
    port = next(int(a.split(":")[1]) for a in arguments if a.endswith(":8501"))
    http.server.HTTPServer(("127.0.0.1", port), Status).serve_forever()
"""


@pytest.fixture(autouse=True)
def install(tmp_path, monkeypatch):
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", str(folder))

    def install(name, source):
        (folder / name).write_text(f"#!{sys.executable}\n{source}")
        (folder / name).chmod(0o755)
        return folder / name

    return install


@pytest.fixture
def export(tmp_path):
    folder = tmp_path / 'an "export", readonly=false'
    (folder / "1").mkdir(parents=True)
    return folder


def serve_until_ready(export, check, stop, **options):
    """Runs `serve` in a process, and returns its log."""
    grpc, rest = free_endpoints()
    script = f"""
import logging, sys
from normdnn_keras.serving.engines import serve
logging.getLogger("normdnn_keras").addHandler(logging.StreamHandler(sys.stdout))
logging.getLogger("normdnn_keras").setLevel("INFO")
serve({str(export)!r}, port={grpc.port}, rest_port={rest.port}, **{options})
"""
    with subprocess.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, text=True
    ) as process:
        log = ""
        try:
            while "Ready" not in log:
                log += next(process.stdout)
            check(grpc, rest)
        finally:
            process.send_signal(stop)
        log += process.stdout.read()
    assert process.returncode == 0
    assert f"{grpc}\n" in log and f"{rest}/v1/models/ctr\n" in log and log.endswith("Stopped.\n")
    return log


def test_without_docker_it_is_the_embedded_server(install, generic_model):
    install(external.BINARY, "raise SystemExit('never the default')")

    def check(grpc, rest):
        with Client(str(grpc)) as client:
            assert client.predict([{"site": "abc", "ad": 8, "bid": 1.5}]) == 1

    assert "the embedded server" in serve_until_ready(generic_model.parent, check, signal.SIGINT)


def test_with_docker_it_is_the_image_on_loopback(install, export):
    record = install("docker", FAKE_DOCKER).with_suffix(".calls")
    published = []

    def check(grpc, rest):
        published.extend([f"127.0.0.1:{grpc.port}:8500", f"127.0.0.1:{rest.port}:8501"])

    assert external.image(gpu=True) in serve_until_ready(export, check, signal.SIGTERM, gpu=True)
    *_, run, remove = map(json.loads, record.read_text().splitlines())

    def values(flag):
        return [run[i + 1] for i, argument in enumerate(run) if argument == flag]

    assert (values("--publish"), values("--gpus")) == (published, ["1"])
    assert values("--env") == ["TF_FORCE_GPU_ALLOW_GROWTH=true"]
    mount = next(csv.reader(values("--mount")))
    assert mount == ["type=bind", f"source={export}", "target=/models/ctr", "readonly"]
    assert remove == ["rm", "--force", *values("--name")]


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("FAKE_ARCH", "", "No Docker engine answers"),
        ("FAKE_ARCH", "arm64", "is for amd64"),
        ("FAKE_ADDRESS", "ssh://elsewhere", "on another machine"),
    ],
)
def test_docker_that_cannot_run_the_image(install, export, monkeypatch, variable, value, message):
    install("docker", FAKE_DOCKER)
    monkeypatch.setenv(variable, value)
    with pytest.raises(NormDNNError, match=message):
        serve(export, port=0, rest_port=0, engine="docker")


def test_a_binary_that_fails_says_why(install, export, caplog):
    install(external.BINARY, "raise SystemExit('cannot load the model')")
    with pytest.raises(NormDNNError, match=r"status 1. It said:\ncannot load the model"):
        serve(export, port=0, rest_port=0, engine="binary")
    assert "every interface" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"engine": "docker"}, "Docker is not installed"),
        ({"engine": "binary"}, "not on PATH"),
        ({"engine": "podman"}, "docker, binary or embedded"),
        ({"name": "a b"}, "letters and digits"),
        ({"port": 70000}, "between 0 and 65535"),
        ({"port": 9000, "rest_port": 9000}, "a port each"),
        ({"host": ""}, "host is empty"),
    ],
    ids=str,
)
def test_mistakes(export, options, message):
    with pytest.raises(NormDNNError, match=message):
        serve(export, **{"port": 0, "rest_port": 0} | options)


def test_gpu_is_never_quietly_the_cpu(export, monkeypatch):
    monkeypatch.setattr("tensorflow.config.list_physical_devices", lambda kind: [])
    with pytest.raises(NormDNNError, match="no GPU"):
        serve(export, port=0, rest_port=0, gpu=True)


def test_a_run_folder_is_not_an_export(tmp_path):
    (tmp_path / "export" / "1").mkdir(parents=True)
    with pytest.raises(NormDNNError, match=r"Give .*export"):
        serve(tmp_path)

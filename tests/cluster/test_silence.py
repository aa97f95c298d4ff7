"""A store that takes a request and never answers."""

import socket

import pytest

from benchmarks.cluster import services
from normdnn_keras.storage import faults, paths


def test_a_silent_server_is_a_fault_and_no_endless_wait(bucket, monkeypatch):
    monkeypatch.setattr(paths, "SILENT_SECONDS", 1)
    monkeypatch.setattr(faults, "PAUSES", ())
    with socket.create_server((services.HOST, 0)) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", "http://{}:{}".format(*server.getsockname()))
        with pytest.raises(faults.StoreFault, match=r"Cannot reach s3://silent/x.*Timeout"):
            paths.locate("s3://silent/x").write_bytes(b"rows")

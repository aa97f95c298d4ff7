import gc
import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import pytest
from pyarrow import fs

import normdnn_keras
from normdnn_keras.storage import faults, paths
from normdnn_keras.workflow.generated import click_log
from tests.stores import Objects
from tests.support import CONTEXT, SMALL

# The collector would walk all the graphs that earlier tests traced, again and again.
gc.set_threshold(200_000, 20, 100)


@pytest.fixture
def store(monkeypatch):
    """Every URL leads to this store."""
    system = fs.PyFileSystem(objects := Objects())
    monkeypatch.setattr(paths, "_store", lambda root: (system, root.partition("://")[2]))
    monkeypatch.setattr(faults, "PAUSES", (0, 0, 0))
    return objects


@pytest.fixture(scope="session")
def log_file(tmp_path_factory):
    """A generated log with every role of column but sparse."""
    path = tmp_path_factory.mktemp("log") / "clicks.csv"
    click_log(12_000).to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def trained_run(tmp_path_factory, log_file):
    """A small finished run with context columns, split at random. Copy it before changing it."""
    folder = tmp_path_factory.mktemp("trained") / "run"
    normdnn_keras.run(
        log_file, folder, label="click", context=CONTEXT, settings=SMALL, split="random"
    )
    return folder


@pytest.fixture(scope="session")
def timed_run(tmp_path_factory, log_file):
    """The same by default settings: split by time, with point-in-time statistics."""
    folder = tmp_path_factory.mktemp("timed") / "run"
    normdnn_keras.run(log_file, folder, label="click", context=CONTEXT, settings=SMALL)
    return folder

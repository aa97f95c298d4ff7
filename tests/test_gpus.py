import logging

import pytest

from normdnn_keras import gpus


@pytest.mark.parametrize(
    ("used", "present", "visible", "said"),
    [
        (2, True, None, "on 2 GPUs"),
        (0, True, None, "THE GPU IS NOT USED"),
        (0, True, "-1", "on the CPU"),
        (0, False, None, "on the CPU"),
    ],
)
def test_training_says_what_it_runs_on(used, present, visible, said, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(gpus, "_DEVICES", tmp_path)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible or "0")
    (tmp_path / ("nvidia0" if present else "nvidiactl")).touch()
    with caplog.at_level(logging.INFO, "normdnn_keras"):
        gpus.report(used)
    [record] = caplog.records
    assert said in record.message
    assert (record.levelno == logging.WARNING) == said.isupper()


def test_cusolver_is_loaded_from_its_wheel(tmp_path, monkeypatch):
    (library := tmp_path / "nvidia/cusolver/lib/libcusolver.so.11").parent.mkdir(parents=True)
    library.touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(gpus.ctypes, "CDLL", (loaded := []).append)
    gpus.load_cuda.__wrapped__()
    assert str(library) in loaded

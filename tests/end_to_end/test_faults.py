"""A run that is killed, or finds the disk full, ends as an undisturbed one does."""

import errno
import json
import signal
import subprocess
import sys

import numpy as np
import pytest

import normdnn_keras
from normdnn_keras.cli import main
from normdnn_keras.pipelines.jobs import encoding
from tests.end_to_end.test_commands import run_words
from tests.support import model_of

KILLER = """
import importlib, os, signal, sys
from normdnn_keras.cli import main
module, path, calls, *words = sys.argv[1:]
owner = importlib.import_module("normdnn_keras." + module)
*parents, name = path.split(".")
for parent in parents:
    owner = getattr(owner, parent)
function, left = getattr(owner, name), iter(range(int(calls) - 1))
def fatal(*args, **kwargs):
    result = function(*args, **kwargs)
    if next(left, None) is None:
        os.kill(os.getpid(), signal.SIGKILL)
    return result
setattr(owner, name, fatal)
main(words)
"""


def assert_same_result(run, expected):
    ours, theirs = (model_of(folder).get_weights() for folder in (run, expected))
    np.testing.assert_equal(ours, theirs)
    ours, theirs = (json.loads((folder / "metrics.json").read_text()) for folder in (run, expected))
    assert (ours["valid"], ours["test"]) == (theirs["valid"], theirs["test"])
    assert len(list((run / "export").iterdir())) == 1
    assert not list(run.rglob(".partial*"))


def test_killing_each_stage_changes_nothing(trained_run, log_file, tmp_path, capsys):
    run = tmp_path / "run"
    for *place, unfinished in (
        ("pipelines.jobs.encoding", "write_arrays", "2", "data"),
        ("training.learner", "Learner.train", "9", "model"),
        ("training.loop", "Training._check", "1", "model"),
        ("evaluation.scoring", "Scorer.summary", "1", "metrics.json"),
        ("serving.export.publishing", "write_extras", "1", "export/[0-9]*"),
    ):
        killed = subprocess.run(
            [sys.executable, "-c", KILLER, *place, *run_words(log_file, run)],
            capture_output=True,
            text=True,
            check=False,
        )
        assert killed.returncode == -signal.SIGKILL, killed.stderr
        assert not list(run.glob(unfinished))
        assert ("Resuming from step" in killed.stderr) == (
            place[1] in ("Training._check", "Scorer.summary")
        )
    assert main(run_words(log_file, run)) == 0
    assert_same_result(run, trained_run)


def test_a_full_disk_is_a_plain_error_and_the_run_resumes(trained_run, log_file, tmp_path, capsys):
    def full(path, *_, **__):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    run = tmp_path / "run"
    for owner, name in ((encoding, "write_arrays"), (np, "savez")):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(owner, name, full)
            assert main(run_words(log_file, run)) == 1
        assert "No space left on device" in capsys.readouterr().err
    assert main(run_words(log_file, run)) == 0
    assert_same_result(run, trained_run)


def test_a_diverged_model_is_never_exported(log_file, tmp_path):
    settings = {"train.learning_rate": 1e30, "model.hidden": [8, 8]}
    with pytest.raises(normdnn_keras.NormDNNError, match="diverged"):
        normdnn_keras.run(log_file, tmp_path, model="dnn", settings=settings)
    assert not (tmp_path / "model").exists()
    assert not (tmp_path / "export").exists()


def test_a_folder_that_tensorflow_could_not_load_from_is_refused_at_once(log_file, tmp_path):
    with pytest.raises(normdnn_keras.NormDNNError, match="brackets"):
        normdnn_keras.run(log_file, tmp_path / "run[2]", label="click")
    assert not list(tmp_path.iterdir())

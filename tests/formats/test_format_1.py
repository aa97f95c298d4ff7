"""What release 0.1.0 stored still opens.

The archive was made by that release from a generated log. It holds a finished `run`, the same run
`interrupted` after six checks, a `serving` folder, the next day's log and its scores.
"""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

import normdnn_keras
from normdnn_keras.workflow.generated import click_log
from tests.support import history_of


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("format-1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def assert_scores_as_before(export, tolerance=1e-5):
    scores = normdnn_keras.predict("tuesday.csv", export=export)
    np.testing.assert_allclose(scores, np.load("scores.npy"), atol=tolerance)


def test_the_run_evaluates_and_exports_and_needs_no_training():
    before, model = json.loads(Path("run/metrics.json").read_text()), Path("run/model/model.keras")
    weights = model.read_bytes()
    normdnn_keras.train("run")
    normdnn_keras.train("run", config="run/config.yaml")
    assert model.read_bytes() == weights
    after = normdnn_keras.evaluate("run")
    for split in ("valid", "test"):
        assert after[split] == pytest.approx(before[split], abs=1e-4)
    assert_scores_as_before("run/export")
    assert_scores_as_before(normdnn_keras.export("run"))
    assert len(list(Path("run/export").iterdir())) == 2


def test_the_checkpoint_resumes():
    normdnn_keras.train("interrupted")
    resumed, whole = history_of(Path("interrupted")), history_of(Path("run"))
    assert resumed.checks[:6] == whole.checks[:6]
    assert len(resumed.checks) == len(whole.checks)
    # It goes on from the same state. Later checks part, because the random draws differ.
    assert resumed.checks[6]["logloss"] == pytest.approx(whole.checks[6]["logloss"], abs=3e-4)


def test_it_warm_starts_with_its_weights_and_optimizer_state():
    normdnn_keras.run("tuesday.csv", "next", warm_start="run", epochs=0)
    assert_scores_as_before("next/export")
    with np.load("run/model/optimizer.npz") as old, np.load("next/model/optimizer.npz") as new:
        assert old.keys() == new.keys()
        for name in list(old)[:-2]:
            if old[name].shape == new[name].shape:
                np.testing.assert_array_equal(old[name], new[name])


def test_its_export_is_promoted_and_rolled_back_to():
    limits = {"max_miscalibration": 1, "max_auc_drop": 1, "max_loss_rise": 1}
    assert normdnn_keras.promote("run", "tuesday.csv", to="other", **limits)["published"]
    assert_scores_as_before("other")
    normdnn_keras.run(click_log(3000, seed=2).assign(page="1p"), "next", warm_start="run")
    assert normdnn_keras.promote("next", "tuesday.csv", to="serving", **limits)["published"]
    assert_scores_as_before(normdnn_keras.rollback("serving"))


def test_it_keeps_the_defaults_of_its_release():
    record = json.loads((path := Path("interrupted/run.json")).read_text())
    del record["settings"]["model"]["hidden"], record["settings"]["train"]["learning_rate"]
    path.write_text(json.dumps(record))
    normdnn_keras.train("interrupted", epochs=1)
    config = json.loads(path.read_text())["stages"]["model"]["config"]
    assert (config["model"]["hidden"], config["train"]["learning_rate"]) == ([400] * 3, 0.001)

"""The search for better settings."""

import json
import shutil

import pytest
import yaml

import normdnn_keras
from normdnn_keras.training import loop
from normdnn_keras.workflow import tuning
from normdnn_keras.workflow.generated import click_log
from tests.support import history_of


class Clock:
    """Each trial takes a minute."""

    now = 0.0

    def monotonic(self):
        return self.now


def test_tuning_keeps_the_best_trial_and_a_warm_start_goes_on_from_it(
    trained_run, tmp_path, monkeypatch
):
    clock, fit = Clock(), tuning.fit

    def slow_fit(*args, **keywords):
        clock.now += 60
        return fit(*args, **keywords)

    monkeypatch.setattr(tuning, "fit", slow_fit)
    monkeypatch.setattr(tuning, "time", clock)
    monkeypatch.setattr(clock, "perf_counter", loop.time.perf_counter, raising=False)
    monkeypatch.setattr(loop, "time", clock)
    run = shutil.copytree(trained_run, tmp_path / "run")
    normdnn_keras.train(run, tune=3.5, overwrite=True)

    trials = json.loads((run / "model/trials.json").read_text())
    untuned, history = history_of(trained_run), history_of(run)
    best = max(trials, key=lambda trial: trial["merit"])
    assert len({json.dumps(trial["settings"]) for trial in trials}) == len(trials) == 3
    assert trials[0]["merit"] == pytest.approx(-untuned.checks[untuned.best]["logloss"])
    assert best["merit"] == -history.checks[history.best]["logloss"]

    normdnn_keras.preprocess(click_log(2000, seed=1), tmp_path / "next", warm_start=run)
    for folder in (run, tmp_path / "next"):
        config = yaml.safe_load((folder / "config.yaml").read_text())
        assert config["model"]["embedding_dim"] == best["settings"]["model.embedding_dim"]
        assert config["train"]["learning_rate"] == best["settings"]["train.learning_rate"]
        assert config["train"]["tune"] == 0

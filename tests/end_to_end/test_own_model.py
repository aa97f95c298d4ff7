"""A user's own model and Keras objects, starting with docs/own-model.md as it is written."""

import itertools
import json
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest

import normdnn_keras
from normdnn_keras import NormDNNError, layers, models
from normdnn_keras.study import study
from normdnn_keras.workflow.generated import click_log
from tests.support import CONTEXT, history_of, model_of, normdnn

PAGE = (Path(__file__).parents[2] / "docs/own-model.md").read_text("utf-8")

KILL_IN_THE_THIRD_EPOCH = """
import os, runpy, signal, keras
def begin(self, epoch, logs=None):
    if epoch == 2:
        os.kill(os.getpid(), signal.SIGKILL)
keras.callbacks.CSVLogger.on_epoch_begin = begin
runpy.run_path("train.py")
"""


def python(folder, *words):
    command = [sys.executable, *words]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


@pytest.fixture
def page(tmp_path, log_file):
    for code, name in re.findall(r"```python\n(# (\S+)\n.*?)```", PAGE, re.DOTALL):
        (tmp_path / name).write_text(code)
    shutil.copy(log_file, tmp_path / "monday.csv")
    click_log(6000, seed=1).to_csv(tmp_path / "tuesday.csv", index=False)
    return tmp_path


def test_the_page_trains_resumes_warm_starts_and_serves_without_its_code(page):
    killed = python(page, "-c", KILL_IN_THE_THIRD_EPOCH)
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    assert list(page.glob("runs/monday/checkpoints/*/state.npz"))
    finished = python(page, "train.py")
    assert finished.returncode == 0, finished.stderr
    assert 0.2 < float(finished.stdout) < 1
    epochs = pd.read_csv(page / "epochs.csv")
    assert {"loss", "pr_auc", "val_loss", "val_pr_auc"} <= set(epochs)
    assert [c["epoch"] for c in history_of(page / "runs/monday").checks][3::4] == [1, 2, 3, 4]

    (page / "my_model.py").write_text("raise SystemExit('imported')")
    run = page / "runs/tuesday"
    before = json.loads((run / "metrics.json").read_text())
    assert before["test"]["auc"] > 0.65
    scores = normdnn_keras.predict(page / "monday.csv", export=run / "export")
    shutil.rmtree(run / "export")
    for command in ("evaluate", "export"):
        result = normdnn(command, run, cwd=page)
        assert result.returncode == 0, result.stderr
    assert json.loads((run / "metrics.json").read_text())["test"] == pytest.approx(before["test"])
    again = normdnn_keras.predict(page / "monday.csv", export=run / "export")
    np.testing.assert_allclose(again, scores, atol=1e-5)
    for words in (["train", run], ["run", "monday.csv", "--out", "next", "--warm-start", run]):
        assert "never imported" in normdnn(*words, cwd=page).stderr


def test_the_command_takes_a_builder_and_its_options(page):
    [command] = re.findall(r"```console\nnormdnn (.*)\n", PAGE)
    result = normdnn(*shlex.split(command), "--epochs", 1, "--context", ",".join(CONTEXT), cwd=page)
    assert result.returncode == 0, result.stderr
    assert (64, 1) in [w.shape for w in model_of(page / "runs/plain").get_weights()]
    reduced = ["export", "runs/plain", "--set", "export.table=int8"]
    assert "Name its code again" in normdnn(*reduced, cwd=page).stderr
    assert normdnn(*reduced, "--set", "model.name=my_model:build", cwd=page).returncode == 0


def test_the_classifier_example_beats_chance(page):
    result = python(page, "folds.py")
    assert min(map(float, result.stdout.split())) > 0.6, result.stderr


def per_field(fields, scale=1.0):
    """No layer of ours, and one that Keras cannot load."""
    inputs = models.inputs(fields)
    terms = [
        keras.layers.Embedding(field.size, 1)(inputs["ids"][:, fields.slots[field.name]["ids"]])
        for field in fields
        if field.kind == "categorical"
    ]
    total = keras.layers.Lambda(lambda x: scale * keras.ops.sum(x, axis=1))
    return keras.Model(inputs, total(keras.layers.Concatenate(1)(terms)))


def test_keras_embeddings_are_carried_by_token(log_file, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    normdnn_keras.run(log_file, first, label="click", model=per_field, epochs=1)
    log = click_log(12_000, seed=1).assign(user_id=lambda f: 700_000 + (f["user_id"] + 25) % 5000)
    normdnn_keras.run(log, second, warm_start=first, model=per_field, epochs=0)
    before, after = (normdnn_keras.predict(log, export=run / "export") for run in (first, second))
    assert before.std() > 0.005
    np.testing.assert_allclose(after, before, atol=1e-6)

    normdnn_keras.train(first, model=per_field)
    with pytest.raises(NormDNNError, match="other settings or code"):
        normdnn_keras.train(first, model=per_field, optimizer="sgd")
    per_field.__defaults__ = (2.0,)
    try:
        with pytest.raises(NormDNNError, match="other settings or code"):
            normdnn_keras.train(first, model=per_field)
    finally:
        per_field.__defaults__ = (1.0,)


@pytest.fixture
def run(trained_run, tmp_path):
    return shutil.copytree(trained_run, tmp_path / "run")


def test_callbacks_steer_the_learning_rate_of_every_weight_and_stop_training(run):
    tables, logs = [], []

    class Watch(keras.callbacks.Callback):
        def on_epoch_end(self, epoch, own):
            tables.append(self.model.get_layer("embeddings").table.numpy())
            logs.append(dict(own))
            self.model.stop_training = epoch == 2

    freeze = keras.callbacks.LearningRateScheduler(lambda epoch: 0.01 * (epoch < 2))
    settings = {"train.average_epochs": 0, "train.patience": 99}
    given = {"callbacks": [freeze, Watch()], "metrics": ["accuracy", "auc"], "epochs": 9}
    normdnn_keras.train(run, settings=settings, overwrite=True, **given)
    assert [np.array_equal(a, b) for a, b in itertools.pairwise(tables)] == [False, True]
    last = history_of(run).checks[-1]
    assert (last["epoch"], last["logloss"]) == (3, logs[-1]["val_loss"])
    assert logs[-1]["val_auc"] == pytest.approx(last["auc"], abs=0.005)
    assert logs[-1]["accuracy"] > 0.75


def test_a_builder_may_compile_its_model(run):
    def build(fields):
        model = models.dnn(fields, hidden=[8])
        loss = keras.losses.BinaryCrossentropy(label_smoothing=0.9)
        model.compile(keras.optimizers.RMSprop(0.02), loss, metrics=[keras.metrics.Recall(0.3)])
        return model

    normdnn_keras.train(run, model=build, overwrite=True)
    test = normdnn_keras.evaluate(run)["test"]
    assert test["mean_score"] == pytest.approx(0.45 + 0.1 * test["mean_label"], abs=0.02)
    assert next(value for name, value in test.items() if name.startswith("recall")) == 1


def test_a_replaced_model_file_is_exported_anew(run, log_file):
    old, model = normdnn_keras.export(run), model_of(run)
    shifted = keras.Model(model.input, model.output + 1.0, name=model.name)
    shifted.save(run / "model/model.keras")
    with pytest.raises(NormDNNError, match="no export of its current model"):
        normdnn_keras.promote(run, to=run.parent / "serving")
    exports = old, normdnn_keras.export(run)
    before, after = (normdnn_keras.predict(log_file, export=one) for one in exports)
    np.testing.assert_allclose(after / (1 - after), np.e * before / (1 - before), rtol=1e-3)


def test_a_study_varies_a_builders_options(log_file, tmp_path):
    def build(fields, width):
        inputs = models.inputs(fields)
        flat = keras.layers.Flatten()(layers.FieldEmbedding(fields, width)(inputs))
        return keras.Model(inputs, keras.layers.Dense(1)(flat))

    (tmp_path / "grid.yaml").write_text("axes: {model.width: [2, 4]}")
    given = {"label": "click", "model": build, "epochs": 1, "seeds": 1}
    small, large = study(tmp_path / "grid.yaml", log_file, tmp_path / "out", **given)["parameters"]
    assert large - 1 == 2 * (small - 1)

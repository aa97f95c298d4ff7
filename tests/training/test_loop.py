"""Training from shards: what it learns, when it stops, and what it keeps."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

from normdnn_keras import NormDNNError
from normdnn_keras.config import ModelConfig, TrainConfig
from normdnn_keras.evaluation.calibration import fit_platt
from normdnn_keras.pipelines.dataset import EncodedData
from normdnn_keras.pipelines.vocabulary import MISSING_ID, UNSEEN_ID
from normdnn_keras.training import fit
from normdnn_keras.training.stream import Stream
from normdnn_keras.workflow.generated import click_log
from normdnn_keras.workflow.settings import resolve
from tests.support import all_rows, encoded, model_of, score, slots

MODEL = ModelConfig(hidden=(32,))


@pytest.fixture(scope="module")
def data(trained_run):
    return EncodedData(trained_run / "data")


def test_metrics_are_exact(trained_run, data):
    model, rows = model_of(trained_run), all_rows(data, "test")
    scores = 1 / (1 + np.exp(-model(data.fields.inputs(rows)).numpy()[:, 0]))
    measured = score(model, data, "test")
    assert measured["auc"] == pytest.approx(roc_auc_score(rows["label"], scores), abs=1e-5)
    assert measured["logloss"] == pytest.approx(log_loss(rows["label"], scores), abs=1e-5)
    assert measured["auc"] > 0.6


def test_training_stops_early_and_keeps_the_best_weights(data):
    config = TrainConfig(epochs=200, learning_rate=0.02, patience=3, table_l2=0, refit_bias=False)
    model, history = fit(data, MODEL, config)
    losses = [check["logloss"] for check in history.checks]
    assert history.best == np.argmin(losses) == len(losses) - 4
    assert score(model, data, "valid")["logloss"] == pytest.approx(min(losses), abs=1e-6)
    assert history.rows_per_second > 0


def test_pretraining_starts_from_the_embeddings_of_an_fm(data):
    fm, _ = fit(
        data, ModelConfig(name="fm"), TrainConfig(epochs=1, learning_rate=0.01, stand_in_rate=0)
    )
    frozen = TrainConfig(
        epochs=1,
        learning_rate=1e-12,
        pretrain_fm=True,
        pretrain_learning_rate=0.01,
        stand_in_rate=0,
    )
    model, _ = fit(data, ModelConfig(name="autoint", attention_layers=1), frozen)
    tables = [one.get_layer("embeddings").table.numpy() for one in (model, fm)]
    np.testing.assert_allclose(*tables, atol=1e-6)


def test_divergence_stops_training(data):
    config = TrainConfig(learning_rate=1e30)
    with pytest.raises(NormDNNError, match="diverged"):
        fit(data, ModelConfig(name="dnn", hidden=(8, 8)), config)


def test_stand_ins_train_the_rows_that_the_log_never_reads(data):
    slot = slots(data, "site")[0]
    assert all_rows(data, "train")["ids"][:, slot].min() > UNSEEN_ID
    ids = np.concatenate([batch["ids"][:, slot] for batch in Stream(data, TrainConfig()).epoch(0)])
    assert 5 < (ids == UNSEEN_ID).sum() < 60
    assert 5 < (ids == MISSING_ID).sum() < 60


def test_shuffled_labels_and_unique_ids_teach_nothing(tmp_path):
    random, rows = np.random.default_rng(0), 20_000
    log = pd.DataFrame({"label": random.integers(2, size=rows), "unique": np.arange(rows)})
    log = log.assign(pairs=log["unique"] // 2, few=log["unique"] // 6, device=log["unique"] % 3)
    columns = [{"name": name, "role": "category"} for name in log.columns[1:]]
    data = encoded(log, tmp_path, settings={"data.columns": columns})
    model, history = fit(data, MODEL, TrainConfig())
    # The validation score is the best of some forty checks.
    for split, noise in (("train", 0.02), ("valid", 0.06), ("test", 0.04)):
        assert score(model, data, split)["auc"] == pytest.approx(0.5, abs=noise)
    assert min(check["train_loss"] for check in history.checks) > np.log(2) - 0.003


@pytest.mark.parametrize(("logged", "kept"), [(0.25, 1), (0.5, 0.5)])
def test_sampled_negatives_are_corrected_for_once(tmp_path, logged, kept):
    log, test = click_log(30_000), click_log(10_000, seed=1)
    log = log[(log["click"] == 1) | (np.random.default_rng(0).random(len(log)) < logged)]
    data = encoded(
        log, tmp_path, test=test, negative_rate=logged, settings={"preprocess.keep_negatives": kept}
    )
    assert [split.negative_rate for split in data.summary.splits.values()] == [0.25, logged, 1]
    assert data.rows("train") + data.rows("valid") + data.summary.sampled_out == len(log)
    model, _ = fit(data, MODEL, TrainConfig(epochs=4))
    for split in ("valid", "test"):
        measured = score(model, data, split)
        assert measured["mean_score"] == pytest.approx(test["click"].mean(), rel=0.1)
        assert measured["mean_label"] == pytest.approx(test["click"].mean(), rel=0.1)


@pytest.mark.parametrize(
    ("rows", "kept_clicks"), [(5000, 1), (400_000, 0.0095)], ids=["small", "rare clicks"]
)
def test_the_defaults_train_sensibly_on_little_evidence(tmp_path, rows, kept_clicks):
    def thinned(rows, seed):
        log = click_log(rows, seed)
        return log[(log["click"] == 0) | (np.random.default_rng(seed).random(rows) < kept_clicks)]

    data = encoded(thinned(rows, 0), tmp_path, test=thinned(max(rows, 10_000), 1))
    config = resolve({"model.hidden": [64, 64]})
    measured = score(fit(data, config.model, config.train)[0], data, "test")
    rate = measured["mean_label"]
    assert measured["auc"] > 0.58
    assert measured["logloss"] < -rate * np.log(rate) - (1 - rate) * np.log(1 - rate)
    assert measured["mean_score"] == pytest.approx(rate, rel=0.2)


def test_platt_scaling_recovers_a_known_distortion():
    random = np.random.default_rng(0)
    true = random.normal(-2, 1.5, 100_000)
    labels = (random.random(len(true)) < 1 / (1 + np.exp(-true))).astype("f")
    np.testing.assert_allclose(fit_platt(4 * true + 6, labels, None), (0.25, -1.5), atol=0.03)
    with pytest.raises(NormDNNError, match="no better than chance"):
        fit_platt(-true, labels, None)

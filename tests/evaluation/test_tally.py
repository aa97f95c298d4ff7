import json

import numpy as np
import pytest
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error

from normdnn_keras import NormDNNError, metrics
from normdnn_keras.evaluation import tally as tally_module
from normdnn_keras.evaluation.tally import Tally
from normdnn_keras.fields import Task
from normdnn_keras.storage.arrays import concatenate, rebatch, select
from tests.evaluation.scored import measured, scored_rows


def group_auc(*rows):
    areas, sizes = metrics.group_areas(*rows)
    return np.average(areas, weights=sizes)


@pytest.mark.parametrize("spread", [0.05, 1, 4])
def test_the_auc_of_a_large_log_is_near_the_exact_one(monkeypatch, spread):
    rows = scored_rows(50_000, spread=spread)
    del rows["group"]
    exact = measured(rows)["auc"]
    monkeypatch.setattr(tally_module, "EXACT_ROWS", 15_000)
    assert 0 < abs(measured(rows)["auc"] - exact) < 2e-5


@pytest.mark.parametrize(("mean", "spread"), [(-2, 1), (-6, 1), (0, 4), (-2, 0.05)])
def test_batches_give_the_exact_metrics(mean, spread):
    rows = scored_rows(50_000, mean=mean, spread=spread)
    label, score, weight = rows["label"], rows["score"], rows["weight"]
    tally = Tally(Task())
    for batch in rebatch([rows], 7001):
        tally.add(batch)
    result = tally.metrics()

    rate = np.average(label, weights=weight)
    loss = log_loss(label, score.astype(float), sample_weight=weight)
    constant = log_loss(label, np.full(len(label), rate), sample_weight=weight)
    assert (result["rows"], result["clicks"]) == (50_000, label.sum())
    assert result["auc"] == pytest.approx(
        roc_auc_score(label, score, sample_weight=weight), abs=1e-9
    )
    assert result["group_auc"] == pytest.approx(group_auc(label, score, rows["group"], weight))
    assert result["logloss"] == pytest.approx(loss)
    assert result["normalized_entropy"] == pytest.approx(loss / constant)
    assert result["predicted_over_observed"] == pytest.approx((weight @ score) / (weight @ label))


def test_intervals_hold_the_truth_95_times_in_100():
    truth = measured(scored_rows(600_000, seed=1000))
    draws = [measured(scored_rows(2000, seed)) for seed in range(300)]
    for name in ("auc", "group_auc", "logloss", "normalized_entropy", "predicted_over_observed"):
        low, high = np.array([draw[f"{name}_interval"] for draw in draws]).T
        assert 0.9 < np.mean((low <= truth[name]) & (truth[name] <= high)) < 0.985, name


def test_group_auc_of_a_large_log_is_that_of_whole_groups(monkeypatch):
    monkeypatch.setattr(tally_module, "EXACT_ROWS", 15_000)
    rows = scored_rows(100_000)
    rows = select(rows, np.random.default_rng(0).permutation(100_000))
    tally = Tally(Task())
    for batch in rebatch([rows], 9000):
        tally.add(batch)

    _, sizes = np.unique(concatenate(tally._kept)["group"], return_counts=True)
    assert set(sizes) == {40}
    assert 5000 < sizes.sum() <= 15_000
    low, high = tally.metrics()["group_auc_interval"]
    assert low < group_auc(*(rows[n] for n in ("label", "score", "group", "weight"))) < high


def test_real_labels_have_an_rmse():
    random = np.random.default_rng(0)
    label = random.normal(3, 2, 5000)
    rows = {"label": label, "score": label + random.normal(0, 0.5, 5000)}
    result = measured(rows, binary=False)
    assert result["rmse"] == pytest.approx(root_mean_squared_error(label, rows["score"]))
    assert result["rmse_interval"][0] < 0.5 < result["rmse_interval"][1]
    assert result["label_deviation"] == pytest.approx(label.std())
    assert "auc" not in result


@pytest.mark.parametrize("change", ["label", "weight"])
def test_what_is_undefined_is_none(change):
    result = measured(scored_rows(100) | {change: np.zeros(100)})
    assert result["auc"] is result["group_auc"] is result["predicted_over_observed"] is None
    assert result["normalized_entropy"] is None
    json.dumps(result, allow_nan=False)


def test_scores_that_are_not_finite_are_refused():
    with pytest.raises(NormDNNError, match="not finite"):
        measured(scored_rows(10) | {"score": np.full(10, np.nan)})


def test_the_curves_agree_with_the_metrics():
    tally = Tally(Task())
    tally.add(scored_rows(100_000))
    false, true = np.array(tally.roc()).T
    assert np.trapezoid(true, false) == pytest.approx(tally.metrics()["auc"], abs=1e-3)
    tenths = tally.calibration()
    assert len(tenths) == 10
    for tenth in tenths:
        assert tenth["mean_label"] == pytest.approx(tenth["mean_score"], abs=0.015)

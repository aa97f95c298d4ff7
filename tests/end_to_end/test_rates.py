"""Aggregated rows train and measure as the impressions that they stand for."""

import numpy as np
import pandas as pd
import pytest

import normdnn_keras
from normdnn_keras import NormDNNError
from normdnn_keras.config import DataConfig
from normdnn_keras.evaluation.tally import Tally
from normdnn_keras.fields import Task
from normdnn_keras.metrics import auc
from normdnn_keras.pipelines.detection import infer
from normdnn_keras.pipelines.readers import resolve
from tests.pipelines.readers.helpers import load
from tests.support import SMALL

RATES = {"a": 0.02, "b": 0.1, "c": 0.4}


@pytest.fixture(scope="module")
def report():
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"site": random.choice(list(RATES), 4000)})
    rows["impressions"] = random.integers(1, 60, len(rows))
    rows["clicks"] = random.binomial(rows.impressions, rows.site.map(RATES))
    return rows.assign(ctr=rows.clicks / rows.impressions)


@pytest.mark.parametrize("label", ["clicks", "ctr"])
def test_counts_and_rates_are_read_alike_and_neither_is_a_feature(report, label):
    read = load(report, infer(resolve(report), DataConfig(label=label))).columns
    assert read.keys() == {"site", "label", "weight"}
    assert read["label"] == pytest.approx(report.ctr.tolist())
    assert read["weight"] == report.impressions.tolist()


def test_rows_with_one_click_at_most_are_still_out_of_their_impressions(report):
    rows = report.drop(columns="ctr").assign(clicks=report.clicks.clip(0, 1))
    assert infer(resolve(rows), DataConfig(label="clicks")).impressions == "impressions"


def test_more_clicks_than_impressions_are_malformed():
    rows = {"x": list("abc"), "n": [0, 1, 4], "hits": [0, 2, 1]}
    read = load(rows, infer(resolve(rows), DataConfig(label="hits", impressions="n")))
    assert (read.columns["label"], [row.line for row in read.rejected]) == ([0, 0.25], [2])


def test_metrics_are_those_of_the_single_impressions(report):
    score = report.site.map(RATES).to_numpy()
    rates = {
        "label": report.ctr.to_numpy(),
        "weight": report.impressions.to_numpy(),
        "score": score,
    }
    counts = np.append(report.clicks, report.impressions - report.clicks)
    single = {"label": np.repeat([1, 0], len(score)), "score": np.tile(score, 2)}
    single = {name: array.repeat(counts) for name, array in single.items()}
    found = Tally.of([rates], Task(labels="rate")).metrics()
    expected = Tally.of([single], Task()).metrics()
    for name in ("auc", "logloss", "mean_label", "clicks", "normalized_entropy"):
        assert found[name] == pytest.approx(expected[name])
    draws = np.random.default_rng(0).integers(len(score), size=(200, len(score)))
    areas = [auc(*(rates[name][rows] for name in ("label", "score", "weight"))) for rows in draws]
    assert np.ptp(found["auc_interval"]) == pytest.approx(2 * 1.96 * np.std(areas), rel=0.15)


def test_the_export_gives_the_rate_of_an_impression(report, tmp_path):
    settings = SMALL | {"train.epochs": 12, "train.learning_rate": 0.01}
    metrics = normdnn_keras.run(report, tmp_path, label="clicks", settings=settings)
    assert "logloss" in metrics["test"]
    scores = normdnn_keras.predict({"site": list(RATES)}, export=tmp_path / "export")
    assert scores == pytest.approx(list(RATES.values()), rel=0.2)
    with pytest.raises(NormDNNError, match="need all their negatives"):
        normdnn_keras.run(report, tmp_path / "other", label="clicks", negative_rate=0.5)

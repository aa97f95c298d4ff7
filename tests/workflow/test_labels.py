"""Several labels, and the term of a position."""

import keras
import numpy as np
import pandas as pd
import pytest
import yaml

import normdnn_keras
from normdnn_keras import LocalModel, NormDNNError, layers, models
from normdnn_keras.metrics import auc
from tests import shop

SMALL = {"model.hidden": [32], "train.epochs": 6}
LABELS = ["click", "purchase"]


def joined(rows, seed=0):
    return (
        shop.log(rows, seed=seed).merge(shop.items()).drop(columns=["time", "position", "minutes"])
    )


def described(log, **options):
    return yaml.safe_load(normdnn_keras.init(log, **options))["data"]


def test_scales_and_implications_are_found_in_any_order():
    log = joined(4000).assign(liked=lambda x: x.index % 3 == 0)
    log["purchase"] = log["purchase"].fillna(0)
    log["gift"] = np.where((log["purchase"] == 1) & (log.index % 2 == 0), "yes", "no")
    log["amount"] = np.where(log.index % 100 == 0, log["price"], 0)
    data = described(log, label=["purchase", "click", "gift", "liked", "amount"])
    assert data["implies"] == {"purchase": "click", "gift": "purchase"}
    assert [one["labels"] for one in data["other_labels"]] == ["0/1", "0/1", "0/1", "real"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": ["click", "click"]}, "given 2 times"),
        ({"label": ["click", "brand"]}, "positive: VALUE"),
        ({"label": ["click", "sale"]}, "no label column 'sale'"),
        ({"label": ["click", "bought"], "drop": "purchase"}, "either positive or blank"),
        ({"label": LABELS, "drop": "bought", "model": "deepfm"}, "predicts one label"),
        (
            {
                "label": LABELS,
                "settings": {"data.implies": {"click": "purchase", "purchase": "click"}},
            },
            "circle",
        ),
    ],
)
def test_labels_that_cannot_be_learnt_say_why(options, message, tmp_path):
    log = joined(1000).assign(bought=lambda x: x["purchase"].replace(0, np.nan))
    with pytest.raises(NormDNNError, match=message):
        normdnn_keras.run(log, tmp_path, **options)


def test_every_label_is_calibrated_when_negatives_are_sampled(tmp_path):
    log, test = (
        joined(20_000, seed).assign(liked=lambda x: (x["brand"] == "dyn") & (x.index % 2 == 0))
        for seed in (0, 1)
    )
    settings = SMALL | {"preprocess.keep_negatives": 0.25, "train.refit_bias": False}
    found = normdnn_keras.run(log, tmp_path, test=test, label=[*LABELS, "liked"], settings=settings)
    for own in (found["test"], *found["test"]["labels"].values()):
        assert own["mean_score"] == pytest.approx(own["mean_label"], 0.1)


def test_a_users_model_returns_a_logit_for_each_label_and_each_is_calibrated_in_the_export(
    tmp_path,
):
    def build(fields):
        inputs = models.inputs(fields)
        x = keras.layers.Flatten()(layers.FieldEmbedding(fields, 4)(inputs))
        return keras.Model(inputs, {task.label: keras.layers.Dense(1)(x) for task in fields.tasks})

    settings = {"export.calibrate": True, "export.batching": True, "train.epochs": 10}
    normdnn_keras.run(joined(6000), tmp_path, label=LABELS, model=build, settings=settings)
    test = joined(4000, 1)
    click, purchase = LocalModel(tmp_path / "export").predict(test, output=LABELS).T
    assert auc(test["purchase"].fillna(0).to_numpy(), purchase) > 0.7
    assert (purchase <= click).all()


def biased_log(rows, seed):
    """An old ranker favoured half of the items, whatever their relevance."""
    world, random = np.random.default_rng(0), np.random.default_rng(seed)
    relevance, favoured = world.uniform(0.1, 0.7, 100), world.permutation(100) < 50
    item = random.integers(100, size=rows)
    position = np.clip(np.where(favoured[item], 3, 8) + random.integers(-3, 4, rows), 1, 10)
    click = random.random(rows) < relevance[item] / position**0.7
    log = pd.DataFrame({"item": [f"i{n}" for n in item], "slot": position, "click": click})
    return log, relevance[item]


def test_a_position_term_ranks_closer_to_the_truth_than_dropping_it_and_stays_calibrated(tmp_path):
    (log, _), (test, truth) = biased_log(30_000, 1), biased_log(5000, 2)
    closeness = {}
    for use in ("position", "drop"):
        found = normdnn_keras.run(log, tmp_path / use, settings=SMALL, **{use: "slot"})
        scores = LocalModel(tmp_path / use / "export").predict(test[["item"]])
        closeness[use] = pd.Series(scores).corr(pd.Series(truth), method="spearman")
        assert scores.mean() == pytest.approx(log["click"].mean(), 0.05)
        assert ("position" in found) == (use == "position")
    assert closeness["position"] > max(0.85, closeness["drop"] + 0.1)

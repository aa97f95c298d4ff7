import numpy as np
import pytest

from normdnn_keras.storage.arrays import select
from normdnn_keras.workflow.gate import (
    Limits,
    changed_inputs,
    objections,
    paired_errors,
    sudden_fall,
)
from tests.evaluation.scored import measured, scored_rows

ROWS = scored_rows(30_000)
TRUE = ROWS["score"]
NOISE = np.random.default_rng(1).normal(0, 1, len(TRUE))


def judged(score, live=None, rows=ROWS, binary=True, **limits):
    candidate = measured(rows | {"score": score}, binary)
    before = None if live is None else measured(rows | {"score": live}, binary)
    both = {"weight": np.ones(len(score)), "candidate": score, "live": live} | rows
    errors = {} if live is None else paired_errors(both, binary)
    return " ".join(objections(candidate, before, errors, np.ptp(score), Limits(**limits)))


def blurred(amount):
    return 1 / (1 + (1 / TRUE - 1) * np.exp(amount * NOISE))


def test_a_better_or_equal_model_passes():
    assert judged(TRUE) == judged(TRUE, TRUE) == judged(TRUE, blurred(0.4)) == ""


def test_a_worse_model_is_refused_unless_the_limits_allow_it():
    reasons = judged(blurred(0.3), TRUE)
    assert "worse than the live version: AUC" in reasons
    assert "worse than the live version: log loss" in reasons
    assert judged(blurred(0.3), TRUE, max_auc_drop=0.05, max_loss_rise=0.05) == ""


def test_a_loss_within_the_noise_of_few_rows_is_no_reason():
    few, worse = select(ROWS, slice(600)), blurred(0.3)[:600]
    assert measured(few | {"score": worse})["auc"] < measured(few)["auc"] - 0.002
    assert judged(worse, few["score"], rows=few) == ""


@pytest.mark.parametrize("factor", [0.8, 1.2])
def test_a_miscalibrated_model_is_refused_even_as_the_first(factor):
    assert "miscalibrated" in judged(TRUE * factor)
    assert judged(TRUE * factor, max_miscalibration=0.3) == ""


def test_a_miss_within_the_noise_of_few_rows_is_no_miscalibration():
    few = select(ROWS, slice(400))
    score = few["score"] * 1.15 / measured(few)["predicted_over_observed"]
    assert "miscalibrated" not in judged(score, rows=few)


def test_models_that_know_nothing_are_refused():
    assert "is constant" in judged(np.full(len(TRUE), TRUE.mean()))
    assert "no better than a constant" in judged(TRUE.mean() + NOISE / 1000)
    assert "worse than a constant" in judged(np.where(np.quantile(TRUE, 0.85) < TRUE, 0.999, 1e-3))


def test_too_few_clicks_prove_nothing():
    few = select(ROWS, slice(100))
    assert "too few to judge" in judged(few["score"], rows=few)
    assert "nothing to judge" in judged(TRUE, rows=ROWS | {"weight": 0 * TRUE})


def test_real_labels_are_judged_by_rmse():
    real = {"rows": {"label": NOISE}, "binary": False}
    assert judged(NOISE * 0.9, NOISE * 0.5, **real) == ""
    assert "worse than the live version: RMSE" in judged(NOISE * 0.5, NOISE * 0.9, **real)
    assert "no better than a constant" in judged(NOISE[::-1], **real)


@pytest.mark.parametrize(("rows", "is_a_fault"), [(1, False), (100, False), (30_000, True)])
def test_no_clicks_are_a_fault_only_where_many_were_expected(rows, is_a_fault):
    before = measured(ROWS) | {"mean_label": 0.01}
    now = measured(select(ROWS | {"label": 0 * TRUE, "score": 0.01 + 0 * TRUE}, slice(rows)))
    assert bool(list(sudden_fall(before, now))) == is_a_fault


def test_each_changed_input_is_named():
    assert not list(changed_inputs({"a": "text"}, {"a": "text"}))
    [reason] = changed_inputs({"a": "text", "c": "text"}, {"a": "a number", "b": "text"})
    assert "'a' was a number and is text; 'b' was text and is no input; 'c' was no input" in reason

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from normdnn_keras import metrics

ROWS = st.lists(
    st.tuples(st.integers(0, 1), st.integers(1, 6), st.integers(0, 3), st.integers(1, 4)),
    min_size=1,
    max_size=30,
)


def by_pairs(labels, scores, weights):
    pairs = np.outer(weights * labels, weights * (1 - labels))
    wins = (np.sign(scores[:, None] - scores) + 1) / 2
    return (pairs * wins).sum() / pairs.sum() if pairs.any() else None


@settings(derandomize=True, deadline=None, database=None)
@given(ROWS)
def test_the_aucs_count_pairs_with_ties_as_half(rows):
    labels, scores, groups, weights = np.array(rows).T
    assert metrics.auc(labels, scores, weights) == pytest.approx(by_pairs(labels, scores, weights))

    areas, sizes = [], []
    for within in (groups == group for group in np.unique(groups)):
        if (area := by_pairs(labels[within], scores[within], weights[within])) is not None:
            areas.append(area)
            sizes.append(weights[within].sum())
    np.testing.assert_allclose(metrics.group_areas(labels, scores, groups, weights), [areas, sizes])


def test_a_certain_and_wrong_score_has_a_finite_loss():
    loss = metrics.log_losses(np.array([1, 0]), np.array([0, 1], np.float32)).mean()
    assert loss == pytest.approx(-np.log(1e-7))


def test_no_rows_have_no_auc():
    assert metrics.auc(np.empty(0), np.empty(0)) is None

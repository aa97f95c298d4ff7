"""Corrections of the logit, fitted on held-out rows, which leave the ranking as it is."""

import numpy as np

from normdnn_keras.errors import NormDNNError


def bias_shift(
    scores: np.ndarray, labels: np.ndarray, weights: np.ndarray | None, usual: float
) -> float:
    """What to add to the logits for the mean score to meet the click rate.

    A prior that expects a shift of about the `usual` size keeps a small sample's noise out.
    """
    weight = np.ones(len(scores)) if weights is None else weights / weights.mean(dtype=np.float64)
    shift, scores = 0.0, scores.astype(np.float64)
    for _ in range(6):
        moved = scores / (scores + (1 - scores) * np.exp(-shift))
        slope = weight @ (labels - moved) - shift * usual**-2
        shift += float(np.clip(slope / (weight @ (moved * (1 - moved)) + usual**-2), -1, 1))
    return shift


def fit_platt(
    logits: np.ndarray, labels: np.ndarray, weights: np.ndarray | None
) -> tuple[float, float]:
    """The slope and intercept of least log loss, by Newton's method.

    A prior worth one row keeps them near 1 and 0 where the rows are few or separable.
    """
    inputs = np.stack([logits, np.ones(len(logits))], axis=1, dtype=np.float64)
    weight = np.ones(len(logits)) if weights is None else weights / weights.mean()
    neutral = np.array([1.0, 0.0])

    def loss(fit: np.ndarray) -> float:
        return (
            weight @ (np.logaddexp(0, inputs @ fit) - labels * (inputs @ fit))
            + np.sum((fit - neutral) ** 2) / 2
        )

    fit = neutral
    for _ in range(100):
        scores = np.exp(-np.logaddexp(0, -inputs @ fit))
        gradient = inputs.T @ (weight * (scores - labels)) + fit - neutral
        step = np.linalg.solve(
            (inputs.T * (weight * scores * (1 - scores))) @ inputs + np.eye(2), gradient
        )
        while loss(fit - step) > loss(fit):
            step /= 2
        fit = fit - step
        if np.abs(step).max() < 1e-7:
            break
    if fit[0] <= 0:
        raise NormDNNError(
            "The model ranks the validation rows no better than chance, so it cannot be calibrated."
        )
    return float(fit[0]), float(fit[1])

"""Exact metrics of scores, in NumPy."""

import numpy as np

SMALLEST = 1e-7
"""How near to 0 and 1 a score can count as being."""


def auc(labels: np.ndarray, scores: np.ndarray, weights: np.ndarray | None = None) -> float | None:
    """The area under the ROC curve, a tie counting half. None without both classes."""
    areas, _ = group_areas(labels, scores, None, weights)
    return float(areas[0]) if len(areas) else None


def group_areas(
    labels: np.ndarray, scores: np.ndarray, groups: np.ndarray | None, weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """The AUC and the size of each group that has both classes."""
    if not len(labels):
        return np.empty(0), np.empty(0)
    order = np.argsort(scores) if groups is None else np.lexsort((scores, groups))
    weight = np.ones(len(order)) if weights is None else weights[order].astype(np.float64)
    new_group = _changes(np.zeros(len(order), bool) if groups is None else groups[order])
    ties = np.flatnonzero(new_group | _changes(scores[order]))
    positives = np.add.reduceat(weight * labels[order], ties)
    negatives = np.add.reduceat(weight * (1 - labels[order]), ties)

    starts = np.flatnonzero(new_group[ties])
    beaten = weight_below(negatives)
    beaten -= (beaten - negatives / 2)[starts][np.cumsum(new_group[ties]) - 1]
    wins = np.add.reduceat(positives * beaten, starts)
    positives, negatives = np.add.reduceat(positives, starts), np.add.reduceat(negatives, starts)
    both = (positives > 0) & (negatives > 0)
    return wins[both] / (positives * negatives)[both], (positives + negatives)[both]


def weight_below(weights: np.ndarray) -> np.ndarray:
    """For weights in order of score, the weight under each score, a tie counting half."""
    return np.cumsum(weights) - weights / 2


def log_losses(labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Each row's negative log-likelihood, with scores kept 1e-7 away from 0 and 1."""
    scores = scores.astype(np.float64).clip(SMALLEST, 1 - SMALLEST)
    return -(labels * np.log(scores) + (1 - labels) * np.log(1 - scores))


def squared_errors(targets: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Each row's squared error."""
    return (targets.astype(np.float64) - scores) ** 2


def _changes(values: np.ndarray) -> np.ndarray:
    return np.append(True, values[1:] != values[:-1])

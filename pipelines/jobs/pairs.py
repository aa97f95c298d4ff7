"""Choosing the pairs of columns whose joint click rate says more than their own.

An address and a phone model together identify a person, say. A network learns that only for the
pairs that it sees often, but their statistics show it from the second row on.
"""

from itertools import combinations

import numpy as np
import pyarrow as pa

from normdnn_keras.config.preprocess import PreprocessConfig
from normdnn_keras.pipelines.features import tokens
from normdnn_keras.pipelines.history import HOUR
from normdnn_keras.pipelines.jobs.parts import StagedBlock, StagedLog
from normdnn_keras.pipelines.splits import FOLDS, draw, folds
from normdnn_keras.pipelines.vocabulary import click_statistics
from normdnn_keras.storage.arrays import Arrays, concatenate

_SAMPLE_CELLS, _SAMPLE_ROWS = 4_000_000, 100_000
_TIMED_ROWS = 300_000
_CANDIDATE_COLUMNS, _MOST_PAIRS = 10, 6
_LEAST_GAIN = 3e-4
"""The log loss that a pair has to save on each row, and on all together."""
_LEAST_TOTAL_GAIN = 10


def choose_pairs(log: StagedLog, config: PreprocessConfig) -> tuple[tuple[str, str], ...]:
    """Adds pairs greedily to a logistic regression on the single columns' click statistics."""
    codes, labels, fold = _sample(log)
    if len(codes) < 2 or not 0 < labels.mean() < 1:
        return ()

    def described(token: np.ndarray) -> list[np.ndarray]:
        """The log-odds and, in time, the log count: an item that was shown before is less news."""
        count, clicks = (_before if log.clock else _out_of_fold)(token, fold, labels)
        log_count, log_odds = click_statistics(count, clicks, labels.mean(), config).T
        return [log_odds, 4 * log_count] if log.clock else [log_odds]

    richest = sorted(codes, key=lambda name: -codes[name].max())[:_CANDIDATE_COLUMNS]
    pairs = list(combinations([name for name in codes if name in richest], 2))
    singles = np.vstack([np.ones(len(labels), np.float32), *map(described, codes.values())])
    joint = np.vstack([described(_numbered(codes[a] << 32 | codes[b])) for a, b in pairs])
    each = len(joint) // len(pairs)
    scores = _logistic_scores(singles, labels)

    # A score test: each step sweeps one input out of the curvature and the gradient.
    inputs = np.vstack([singles, joint])
    scaled = inputs * np.sqrt(scores * (1 - scores))
    curvature = scaled @ scaled.T + np.eye(len(inputs))
    gradient = (inputs @ (labels - scores)).astype(np.float64)
    chosen: list[tuple[str, str]] = []
    least = max(_LEAST_TOTAL_GAIN, _LEAST_GAIN * len(labels) / (10 if log.clock else 1))
    # A higher click rate has to mean more clicks. A count may mean either.
    is_count = (np.arange(len(inputs)) - len(singles)) % each > 0
    for step in range(len(inputs)):
        index = step
        if step >= len(singles):
            slopes = np.where(is_count, gradient, np.maximum(gradient, 0))
            gains = slopes**2 / (2 * np.maximum(curvature.diagonal(), 1))
            index = len(singles) + int(gains[len(singles) :].argmax())
            if gains[index] < least or len(set(chosen)) == _MOST_PAIRS:
                break
            chosen.append(pairs[(index - len(singles)) // each])
        direction = curvature[index] / curvature[index, index]
        gradient = gradient - direction * gradient[index]
        curvature = curvature - np.outer(direction, curvature[index])
    if log.clock and log.clock.interval < config.refresh_hours * HOUR:
        odds = dict(zip(codes, singles[1::each], strict=True))
        likely = _likely_columns(richest, odds, labels)
        chosen += [pair for pair in pairs if likely.issuperset(pair)]
    return tuple(dict.fromkeys(chosen))[:_MOST_PAIRS]


def _likely_columns(
    richest: list[str], odds: dict[str, np.ndarray], labels: np.ndarray
) -> set[str]:
    """The two columns with the most tokens, and the most telling of the others.

    A short log cannot show what their pairs will be worth, and warm starts cannot add any.
    """

    def correlation(name: str) -> float:
        return float(odds[name] @ (labels - labels.mean()) / (np.linalg.norm(odds[name]) + 1))

    return {*richest[:2], *sorted(richest[2:], key=correlation)[-1:]}


def _out_of_fold(token: np.ndarray, fold: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
    """Each row's token's count and clicks in the other folds."""
    cell, size = token * FOLDS + fold, (token.max() + 1) * FOLDS
    sums = (np.bincount(cell, weights, size).reshape(-1, FOLDS) for weights in (None, labels))
    return [by_fold.sum(axis=1)[token] - by_fold[token, fold] for by_fold in sums]


def _before(token: np.ndarray, period: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
    """The same in the earlier periods."""
    periods = period.max() + 1
    cells, cell = np.unique(token * periods + period, return_inverse=True)
    first = np.searchsorted(cells, cells // periods * periods)
    sums = (np.append(0, np.bincount(cell, weights).cumsum()) for weights in (None, labels))
    return [(running[:-1] - running[first])[cell] for running in sums]


def _sample(log: StagedLog) -> tuple[dict[str, np.ndarray], np.ndarray, np.ndarray]:
    """For a sample of the training rows: each plain category's token numbers, labels, and folds
    or periods.
    """
    columns = [c.name for c in log.config.features if c.role == "category" or log.clock]
    columns = [name for name in columns if name in log.config.pairable]
    share = (
        min(_TIMED_ROWS if log.clock else _SAMPLE_ROWS, _SAMPLE_CELLS // max(1, len(columns)))
        / log.splits["train"].rows
    )
    clock = log.clock

    def sampled(block: StagedBlock) -> Arrays:
        chosen = np.flatnonzero((block.split == 0) & (draw(block.row, "sample") < share))
        if clock and block.time is not None:
            group = clock.period(np.nan_to_num(block.time[chosen], nan=clock.origin))
        else:
            group = folds(block.key[chosen])
        keys = {f"/{name}": tokens.row_keys(block.cells[name], name)[chosen] for name in columns}
        return keys | {"label": block.label[chosen], "group": group}

    rows = concatenate(log.survey("Sample pairs", sampled, cells=True))
    return {name: _numbered(rows[f"/{name}"]) for name in columns}, rows["label"], rows["group"]


def _numbered(keys: np.ndarray) -> np.ndarray:
    return pa.array(keys).dictionary_encode().indices.to_numpy().astype(np.int64)


def _logistic_scores(inputs: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The scores of a ridge logistic regression, by damped Newton steps from the mean label."""
    weights = np.zeros(len(inputs), np.float32)
    weights[0] = np.log(labels.mean() / (1 - labels.mean()))
    for _ in range(6):
        scores = np.exp(-np.logaddexp(0, -weights @ inputs))
        scaled = inputs * np.sqrt(scores * (1 - scores))
        step = np.linalg.solve(
            scaled @ scaled.T + np.eye(len(inputs)), inputs @ (labels - scores) - weights
        )
        weights += (step / max(1, np.abs(step).max())).astype(np.float32)
    return scores

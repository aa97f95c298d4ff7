"""Made-up scored rows."""

import numpy as np

from normdnn_keras.evaluation.tally import Tally
from normdnn_keras.fields import Task


def scored_rows(count, seed=0, mean=-2.0, spread=1.0):
    """Rows whose scores are the true click rates."""
    random = np.random.default_rng(seed)
    score = 1 / (1 + np.exp(-random.normal(mean, spread, count)))
    return {
        "label": (random.random(count) < score).astype(np.float32),
        "score": score.astype(np.float32),
        "weight": random.choice([1.0, 3.0], count),
        "group": random.integers(-(2**62), 2**62, count // 40 + 1)[np.arange(count) // 40],
    }


def measured(rows, binary=True):
    tally = Tally(Task() if binary else Task(labels="real", loss="squared"))
    tally.add(rows)
    return tally.metrics()

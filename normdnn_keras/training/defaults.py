"""The training settings that follow the size of the data."""

from collections.abc import Sequence

import numpy as np

from normdnn_keras.config.train import USUAL_RATE, TrainConfig
from normdnn_keras.pipelines.dataset import Summary

_USUAL_BATCH, _USUAL_STEPS = 1000, 1000
_LEAST_RATE = 1e-4
"""The NormDNN paper's, on 36M rows."""
_LEAST_GAIN = 5e-5 / 1_000_000
"""The share of the validation score that each row of training has to add."""


def is_stalled(config: TrainConfig, data: Summary, merits: Sequence[float]) -> bool:
    """Whether training should stop, after checks with these scores."""
    if not merits:
        return False
    if config.patience:
        return len(merits) - 1 - int(np.argmax(merits)) >= config.patience
    # A large log would go on for hours, for gains in the fifth digit.
    price = _LEAST_GAIN * abs(max(merits)) * data.splits["train"].rows / config.checks_per_epoch
    last_gain = int(np.argmax(merits - price * np.arange(len(merits))))
    return len(merits) - 1 - last_gain >= _usual_patience(config, data, len(merits))


def _usual_patience(config: TrainConfig, data: Summary, checks: int) -> int:
    """Long runs improve slowly, and on a small log the scores are noisy and waiting is cheap.

    A warm start begins near its best, and does not wait.
    """
    rows = data.splits["train"].rows
    is_warm = data.counted_rows > sum(split.rows for split in data.splits.values()) + 1
    epochs = 0 if is_warm else min(8, 200_000 / rows)
    return max(4, checks // 4, round(epochs * config.checks_per_epoch))


def fitted_to(config: TrainConfig, data: Summary, workers: int = 1) -> TrainConfig:
    """With the batch size, the learning rate and L2 filled in.

    A small log needs small batches for enough steps. On a large one the noise of Adam's steps
    would hide what the rows can tell, so its rate falls with the steps in an epoch.
    """
    rows, l2 = data.splits["train"].rows + data.replayed, config.table_prior / data.counted_rows
    batch = min(config.batch_size or min(_USUAL_BATCH * workers, max(64, rows // 100)), rows)
    steps = data.counted_rows / max(batch, _USUAL_BATCH) if config.optimizer == "adam" else 0
    rate = max(_LEAST_RATE, USUAL_RATE / max(1, steps / _USUAL_STEPS))
    update = {
        "learning_rate": config.learning_rate or rate,
        "batch_size": max(1, batch // workers) * workers,
        "table_l2": l2 if config.table_l2 is None else config.table_l2,
    }
    return config.model_copy(update=update)

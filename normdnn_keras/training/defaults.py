"""The training settings that follow the size of the data."""

from normdnn_keras.config.train import TrainConfig
from normdnn_keras.pipelines.dataset import Summary


def usual_patience(config: TrainConfig, data: Summary, checks: int) -> int:
    """Long runs improve slowly, and on a small log the scores are noisy and waiting is cheap.

    A warm start begins near its best, and does not wait.
    """
    rows = data.splits["train"].rows
    is_warm = data.counted_rows > sum(split.rows for split in data.splits.values()) + 1
    epochs = 0 if is_warm else min(8, 200_000 / rows)
    return max(4, checks // 4, round(epochs * config.checks_per_epoch))


def fitted_to(config: TrainConfig, data: Summary, workers: int = 1) -> TrainConfig:
    """With the batch size and L2 filled in. A small log needs small batches for enough steps."""
    rows, l2 = data.splits["train"].rows + data.replayed, config.table_prior / data.counted_rows
    batch = min(config.batch_size or min(1000 * workers, max(64, rows // 100)), rows)
    update = {
        "batch_size": max(1, batch // workers) * workers,
        "table_l2": l2 if config.table_l2 is None else config.table_l2,
    }
    return config.model_copy(update=update)

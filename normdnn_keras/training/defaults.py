"""The training settings that follow the size of the data."""

from normdnn_keras.config.train import TrainConfig
from normdnn_keras.pipelines.dataset import Summary

_LEAST_AUC_GAIN, _LEAST_LOSS_GAIN = 2e-4, 0.02


def usual_patience(config: TrainConfig, data: Summary, checks: int) -> int:
    """Long runs improve slowly, and on a small log the scores are noisy and waiting is cheap.

    A warm start begins near its best, and does not wait.
    """
    rows = data.splits["train"].rows
    is_warm = data.counted_rows > sum(split.rows for split in data.splits.values()) + 1
    epochs = 0 if is_warm else min(8, 200_000 / rows)
    return max(4, checks // 4, round(epochs * config.checks_per_epoch))


def has_levelled_off(areas: list[float | None], losses: list[float], window: int) -> bool:
    """Whether the `window` last checks have gained next to nothing on the others' AUC and loss."""
    known = [area for area in areas if area]
    if len(known) < len(losses) or len(losses) <= window:
        return False
    area_gain = max(known) - max(known[:-window])
    loss_gain = min(losses[:-window]) - min(losses)
    return area_gain < _LEAST_AUC_GAIN and loss_gain < _LEAST_LOSS_GAIN * min(losses)


def fitted_to(config: TrainConfig, data: Summary, workers: int = 1) -> TrainConfig:
    """With the batch size and L2 filled in. A small log needs small batches for enough steps."""
    rows, l2 = data.splits["train"].rows + data.replayed, config.table_prior / data.counted_rows
    batch = min(config.batch_size or min(1000 * workers, max(64, rows // 100)), rows)
    update = {
        "batch_size": max(1, batch // workers) * workers,
        "table_l2": l2 if config.table_l2 is None else config.table_l2,
    }
    return config.model_copy(update=update)

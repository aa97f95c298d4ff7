"""The settings that follow the size of the log."""

import numpy as np
import pytest

from normdnn_keras.config import TrainConfig
from normdnn_keras.pipelines.dataset import EncodedData
from normdnn_keras.training.defaults import fitted_to, is_stalled


@pytest.fixture(scope="module")
def log_of(trained_run):
    summary = EncodedData(trained_run / "data").summary

    def sized(rows, counted=None):
        splits = summary.splits | {
            "train": summary.splits["train"].model_copy(update={"rows": rows})
        }
        return summary.model_copy(update={"splits": splits, "counted_rows": counted or rows})

    return sized


@pytest.mark.parametrize(
    ("rows", "counted", "given", "rate"),
    [
        (5000, None, {}, 1e-3),
        (1_000_000, None, {"batch_size": 64}, 1e-3),
        (2_000_000, None, {}, 5e-4),
        (25_000_000, None, {}, 1e-4),
        (20_000_000, None, {"batch_size": 4000}, 2e-4),
        (5000, 25_000_000, {}, 1e-4),
        (25_000_000, None, {"learning_rate": 0.003}, 0.003),
        (25_000_000, None, {"optimizer": "adagrad"}, 1e-3),
    ],
)
def test_the_learning_rate_falls_with_the_rows_behind_the_model(log_of, rows, counted, given, rate):
    fitted = fitted_to(TrainConfig(**given), log_of(rows, counted))
    assert fitted.learning_rate == pytest.approx(rate)
    assert fitted_to(fitted, log_of(rows, counted)) == fitted


def test_a_slight_gain_is_worth_a_small_logs_epoch_and_not_a_large_ones(log_of):
    slight, clear = (list(-0.5 + gain * np.arange(12)) for gain in (1e-5, 1e-3))
    assert not is_stalled(TrainConfig(), log_of(200_000), slight)
    assert is_stalled(TrainConfig(), log_of(10_000_000), slight)
    assert not is_stalled(TrainConfig(), log_of(10_000_000), clear)
    assert not is_stalled(TrainConfig(patience=4), log_of(10_000_000), slight)

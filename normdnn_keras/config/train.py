"""How a model is trained."""

from typing import Literal

from pydantic import Field

from normdnn_keras.config.base import Settings

USUAL_RATE = 1e-3


class TrainConfig(Settings):
    """The settings of `normdnn train`.

    Attributes:
        epochs: The most passes over the training rows.
        batch_size: By default a hundredth of the training rows, from 64 to 1,000.
        loss: `squared` is half the squared error, on the labels' own scale.
        reduction: Whether a batch's losses are averaged or summed.
        learning_rate: By default `USUAL_RATE`, and less for Adam on a large log.
        precision: The type in which the hidden dense layers multiply. The model stays float32.
        table_l2: Adds this times the sum of the embedding tables' squares to the loss. By default
            it is `table_prior` over the number of training rows, so that it fades as data grows.
        clip_norm: Limits the norm of all gradients together.
        checks_per_epoch: How often the model is validated.
        patience: Stop after this many checks without a better validation score. By default it
            follows the size of the log and the length of the run, and a gain has to be worth
            the rows that it took.
        plateau_factor: Multiplies the learning rate at each check that brings no better score.
        average_epochs: Validate and keep a moving average of the weights over about this many
            epochs. 0 keeps the weights themselves.
        stand_in_rate: The share of a field's cells that are shown as missing, or as unseen, where
            the training rows hold next to none. It trains the rows that such values get.
        refit_bias: After training, move the output's bias so that the mean score fits.
        pretrain_fm: Train a factorization machine first, and start from its embeddings.
        pretrain_learning_rate: That machine's. By default it is `learning_rate`.
        tune: The minutes to spend searching around these settings.
    """

    seed: int = Field(0, ge=0, lt=2**31)
    epochs: int = Field(50, ge=0)
    batch_size: int | None = Field(None, ge=1)
    loss: Literal["log", "squared"] = "log"
    reduction: Literal["mean", "sum"] = "mean"
    optimizer: Literal["adam", "adagrad"] = "adam"
    learning_rate: float | None = Field(None, gt=0)
    precision: Literal["float32", "bfloat16"] = "float32"
    table_l2: float | None = Field(None, ge=0)
    table_prior: float = Field(0.0, ge=0)
    clip_norm: float | None = Field(None, gt=0)
    monitor: Literal["auc", "loss"] = "loss"
    checks_per_epoch: int = Field(4, ge=1)
    patience: int | None = Field(None, ge=1)
    plateau_factor: float = Field(1.0, gt=0, le=1)
    average_epochs: float = Field(2.0, ge=0)
    stand_in_rate: float = Field(0.002, ge=0, le=0.1)
    refit_bias: bool = True
    pretrain_fm: bool = False
    pretrain_learning_rate: float | None = Field(None, gt=0)
    tune: float = Field(0.0, ge=0)

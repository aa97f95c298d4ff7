"""What is to be trained, and its learner, which are the same in every process that trains."""

from typing import Any, NamedTuple, TypeVar

import keras
import tensorflow as tf

from normdnn_keras.config import ModelConfig, TrainConfig
from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines.dataset import EncodedData
from normdnn_keras.storage.run_folder import RunFolder, fingerprint
from normdnn_keras.training.custom import Custom
from normdnn_keras.training.learner import Learner, default_strategy
from normdnn_keras.training.position import PositionTerm
from normdnn_keras.training.stream import Stream

L = TypeVar("L", bound=Learner)


class Job(NamedTuple):
    """What every process builds its model from."""

    data: EncodedData
    model: ModelConfig
    train: TrainConfig
    custom: Custom

    def described(self) -> dict[str, Any]:
        own = {"model": self.model, "train": self.train}
        sections = {name: one.model_dump(mode="json") for name, one in own.items()}
        return sections | {"data": fingerprint(self.data.summary.model_dump(mode="json"))}

    @classmethod
    def of(cls, described: dict[str, Any], folder: RunFolder, custom: Custom) -> "Job":
        if not (folder.data / "summary.json").exists():
            raise NormDNNError(
                f"{folder.path} holds no data here. Every process has to reach the run."
            )
        model, train = (
            ModelConfig.checked(described["model"]),
            TrainConfig.checked(described["train"]),
        )
        job = cls(EncodedData(folder.data), model, train, custom)
        if job.described() != described:
            raise NormDNNError(f"{folder.path} is not the leader's run. Give all the same command.")
        return job


def learner_for(
    model: keras.Model,
    job: Job,
    kind: type[L],
    strategy: tf.distribute.Strategy | None = None,
    workers: int = 1,
) -> L:
    data, _, train, custom = job
    fields, has_position = data.schema(train.loss), data.summary.data.position is not None
    return kind(
        model,
        fields,
        train,
        custom,
        negative_rate=data.summary.splits["train"].negative_rate,
        steps=train.epochs * Stream(data, train).steps,
        strategy=strategy or default_strategy(),
        position=PositionTerm(fields, data.training_sample(200_000)) if has_position else None,
        workers=workers,
    )

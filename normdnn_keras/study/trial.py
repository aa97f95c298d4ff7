"""Training and measuring one variant with one seed."""

import timeit
from functools import partial

import keras
import numpy as np

from normdnn_keras.config import Config
from normdnn_keras.evaluation.scoring import Scorer
from normdnn_keras.pipelines.dataset import EncodedData
from normdnn_keras.pipelines.splits import SPLITS
from normdnn_keras.serving.export import write_export
from normdnn_keras.serving.local import LocalModel
from normdnn_keras.storage.paths import Location
from normdnn_keras.study.activations import distributions
from normdnn_keras.study.results import Trial
from normdnn_keras.training import Custom, fit

_REQUEST_ROWS = (1, 500)
_REQUESTS = 31


def run_trial(
    data: EncodedData, config: Config, custom: Custom, scratch: Location, time_serving: bool
) -> Trial:
    """Trains, resuming from any checkpoint in `scratch`. The model itself is not kept."""
    keras.backend.clear_session()
    model, history = fit(data, config.model, config.train, custom=custom, checkpoints=scratch)
    scorer = Scorer(model, data.schema(config.train.loss))
    return Trial(
        settings=config.model_dump(mode="json", include={"model", "train", "export"}),
        metrics={split: scorer.summary(data.batches(split)) for split in SPLITS[1:]},
        parameters=sum(int(np.prod(weight.shape)) for weight in model.trainable_weights),
        epochs=history.checks[history.best]["epoch"],
        rows_per_second=history.rows_per_second,
        latency_ms=_latency(model, data, config, scratch / "export") if time_serving else {},
        checks=history.checks,
        distributions=distributions(model, data),
    )


def _latency(
    model: keras.Model, data: EncodedData, config: Config, base: Location
) -> dict[int, float]:
    """The export's median time on raw rows, in this process."""
    export = write_export(model, data, base, loss=config.train.loss, config=config.export)
    served, sample, medians = LocalModel(export), data.raw_sample(), {}
    for rows in _REQUEST_ROWS:
        request = partial(served.predict, sample.take(np.arange(rows) % sample.num_rows))
        medians[rows] = 1000 * float(np.median(timeit.repeat(request, repeat=_REQUESTS, number=1)))
    return medians

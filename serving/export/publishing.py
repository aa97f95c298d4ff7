"""Writing an export, checking it against the trained model, and moving it into place."""

import functools
import json
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from normdnn_keras.config import ExportConfig
from normdnn_keras.errors import NormDNNError
from normdnn_keras.evaluation.calibration import fit_platt
from normdnn_keras.evaluation.labels import for_task
from normdnn_keras.evaluation.scoring import Scorer
from normdnn_keras.fields import Task
from normdnn_keras.models.contract import logits
from normdnn_keras.pipelines.dataset import EncodedData
from normdnn_keras.serving.export import checks
from normdnn_keras.serving.export.extras import write_extras
from normdnn_keras.serving.export.names import rename_inputs
from normdnn_keras.serving.export.signatures import Signatures, calibrated
from normdnn_keras.serving.registry.versions import add_version
from normdnn_keras.storage.arrays import Arrays, concatenate
from normdnn_keras.storage.files import staging
from normdnn_keras.storage.paths import Location
from normdnn_keras.storage.run_folder import FORMAT_VERSION
from normdnn_keras.training.saving import Traced

_RECORD = Path("assets.extra", "export.json")
_TOLERANCE = 1e-4
_ROUNDED_TOLERANCE = 2e-2
"""Two runs of a 16-bit graph round differently where their ops are fused differently."""


def write_export(
    model: keras.Model,
    data: EncodedData,
    base: Location,
    *,
    loss: str = "log",
    config: ExportConfig | None = None,
    origin: dict[str, str] | None = None,
) -> Location:
    """Adds a version under `base`, and returns its folder.

    A server that watches `base` never sees an unfinished or unchecked one.

    Args:
        origin: What it was made from, for its record.
    """
    config = config or ExportConfig()
    if isinstance(model, Traced) and not config.is_exact:
        raise NormDNNError(
            "Reduced types need the model's layers. Name its code again, with "
            "--set model.name=package.module:function, and see that Keras can save and load it."
        )
    fields, calibration, cost = data.schema(loss), [], None
    scorer = Scorer(model, fields)
    if config.calibrate:
        rows = concatenate(list(scorer.outcomes(data.batches("valid"))))
        calibration = [_fitted(for_task(rows, task), task) for task in fields.tasks]
    with staging(base / ".partial") as partial:
        signatures = Signatures(model, data, fields, config, calibration)
        network: Callable[..., Any] = functools.partial(model, training=False)
        if not config.is_exact:
            network = signatures.ranker.score
            cost = checks.cost(scorer, Scorer(network, fields), data, config.max_cost)
        if calibration or not config.is_exact:
            scorer = Scorer(
                lambda x: calibrated(logits(network(x), fields.tasks), fields.tasks, calibration),
                fields,
            )
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        functions = {name: signatures.concrete(name) for name in signatures.names}
        tf.saved_model.save(signatures.module, str(partial), functions, options)
        rename_inputs(partial, {safe: name for name, safe in signatures.placeholders.items()})
        write_extras(partial / _RECORD.parent, data.summary.data)
        record = {"normdnn_format": FORMAT_VERSION, "key": "", "model": model.name, "loss": loss}
        record |= origin or {}
        record |= {"tensorflow": tf.__version__, "settings": config.model_dump(mode="json")}
        record |= {
            "calibration": [x for fit in calibration for x in fit] or None,
            "fields": [asdict(f) for f in data.fields],
        }
        tolerance = _TOLERANCE if config.precision == "float32" else _ROUNDED_TOLERANCE
        difference = checks.largest_difference(
            partial, scorer, data, signatures.module.encoder.model_inputs, tolerance
        )
        record |= {"cost": cost, "largest_difference": difference}
        (partial / _RECORD).write_text(json.dumps(record, indent=1))
        return add_version(partial, base)


def _fitted(rows: Arrays, task: Task) -> tuple[float, float]:
    if task.loss != "log" or not len(rows["label"]):
        return 1.0, 0.0
    return fit_platt(rows["logit"], rows["label"], rows.get("weight"))

"""A trained model's files. Loading them never imports a user's code, and does not need it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from normdnn_keras.errors import NormDNNError
from normdnn_keras.evaluation.scoring import input_specs
from normdnn_keras.fields import Schema
from normdnn_keras.models.contract import agree, logits
from normdnn_keras.storage.mirror import Mirror, on_disk
from normdnn_keras.storage.paths import Location
from normdnn_keras.storage.run_folder import (
    EVALUATED_FOLDER,
    MODEL_FILE,
    TRACED_FOLDER,
    model_digest,
)
from normdnn_keras.training.custom import known_classes

logger = logging.getLogger(__name__)

_UNLOADABLE = (TypeError, ValueError, NotImplementedError, RuntimeError, AttributeError, KeyError)


class Traced(keras.Model):
    """A user's model as the TensorFlow graph that it computed, which needs none of its code."""

    def __init__(self, folder: Location) -> None:
        super().__init__()
        # Its assets have to last until it is exported.
        self._on_disk = Mirror()
        self.saved = tf.saved_model.load(str(self._on_disk(folder)))

    def call(self, inputs: Any) -> tf.Tensor:
        return self.saved.logits(inputs)

    def get_weights(self) -> list[np.ndarray]:
        return [variable.numpy() for variable in self.saved.own_weights]


@contextmanager
def _uncompiled(model: keras.Model) -> Iterator[None]:
    before = getattr(model, "optimizer", None), model.compiled
    model.optimizer, model.compiled = None, False
    try:
        yield
    finally:
        model.optimizer, model.compiled = before


def save_model(model: keras.Model, fields: Schema, folder: Path, *, traced: bool) -> None:
    """Writes `model.keras` without its optimizer and loss and, if asked, the model's graph."""
    try:
        with _uncompiled(model):
            model.save(folder / MODEL_FILE)
    except _UNLOADABLE as error:
        if not traced:
            raise
        logger.warning("Keras cannot write %s, so only its graph is kept: %s", MODEL_FILE, error)
        (folder / MODEL_FILE).unlink(missing_ok=True)
    if traced:
        archive = keras.export.ExportArchive()
        archive.track(model)
        archive.add_endpoint(
            "logits",
            lambda inputs: logits(model(inputs, training=False), fields.tasks),
            [input_specs(fields)],
        )
        archive.add_variable_collection("own_weights", [weight.value for weight in model.weights])
        archive.write_out(str(folder / TRACED_FOLDER), verbose=False)
        (folder / TRACED_FOLDER / "digest").write_text(model_digest(folder))


def held_out_model(folder: Location) -> Location:
    """The folder of the model as it was before it trained on the held-out periods, if it did."""
    successor = folder / EVALUATED_FOLDER / "successor"
    is_own = successor.exists() and successor.read_text() == model_digest(folder)
    return successor.parent if is_own else folder


def load_model(folder: Location, fields: Schema) -> keras.Model:
    """The Keras model if Keras can load it as it was trained, and otherwise its graph."""
    record, traced = folder / TRACED_FOLDER / "digest", None
    if record.exists() and record.read_text() == model_digest(folder):
        traced = Traced(record.parent)
    sample = fields.random_inputs(16)
    try:
        with on_disk(folder / MODEL_FILE) as path:
            model = keras.saving.load_model(path, known_classes(keras.Layer), compile=False)
        output = logits(model(sample, training=False), fields.tasks)
    except (*_UNLOADABLE, FileNotFoundError) as error:
        if traced is None:
            cause = str(error).partition("Full object config")[0]
            raise NormDNNError(f"{folder / MODEL_FILE} is no model of this run: {cause}") from None
        return traced
    return model if traced is None or agree(output, traced(sample)) else traced

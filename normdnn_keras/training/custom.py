"""The user's own code: a builder, and Keras objects to train with."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from normdnn_keras import models
from normdnn_keras.config import ModelConfig
from normdnn_keras.errors import NormDNNError
from normdnn_keras.fields import Schema
from normdnn_keras.storage.run_folder import fingerprint
from normdnn_keras.training.tracing import Trace

_PLAIN = str | int | float | None


@dataclass(frozen=True)
class Custom:
    """Each part is optional. The optimizer is for the dense weights."""

    builder: models.Builder | None = None
    optimizer: Any = None
    loss: Any = None
    metrics: Sequence[Any] = ()
    callbacks: Sequence[keras.callbacks.Callback] = ()

    def check(self, config: ModelConfig) -> None:
        """Refuses a user's model whose code was not given, or that lacks one of the options."""
        if config.is_built_in:
            return
        if self.builder is None:
            raise NormDNNError(
                f"The run's model is {config.name}, and code is never imported because a run "
                f"folder names it. Give it again, with --model {config.name} or in Python as model."
            )
        try:
            inspect.signature(self.builder).bind("fields", **config.options)
        except TypeError as error:
            raise NormDNNError(
                f"{config.name} has to take the fields, and each model option by name: {error}."
            ) from None

    def build(self, fields: Schema, config: ModelConfig, seed: int) -> keras.Model:
        """The model with its first weights."""
        self.check(config)
        keras.utils.set_random_seed(seed)
        if config.is_built_in or self.builder is None:
            return models.build_model(fields, config)
        model = self.builder(fields, **config.options)
        if not isinstance(model, keras.Model):
            raise NormDNNError(f"{config.name} has to return a keras.Model, not {model!r}.")
        if type(model).train_step is not keras.Model.train_step:
            raise NormDNNError(
                f"{config.name} overrides train_step, which is where the tables are updated. "
                "Override compute_loss, or call add_loss."
            )
        model(fields.random_inputs(2), training=False)
        return model

    def keys(self, fields: Schema, config: ModelConfig, seed: int) -> dict[str, str]:
        """`code` changes with what a step computes, and `callbacks` with what runs beside it."""
        code, beside = [self.optimizer, self.loss], [*self.metrics, *self.callbacks]
        if not config.is_built_in:
            model = self.build(fields, config, seed)
            code += [Trace(model, fields, 2).outline()]
            code += [
                np.ravel(w.value[:1] if w.ndim else w)[:8].round(4).tolist() for w in model.weights
            ]
            code += [getattr(model, "optimizer", None), getattr(model, "loss", None)]
        parts = {"code": code, "callbacks": beside}
        return {name: fingerprint(_describe(own)) for name, own in parts.items() if any(own)}


def known_classes(base: type) -> dict[str, type]:
    """The subclasses that the user has already imported, by name, for Keras to load."""
    found: dict[str, type] = {}
    own: type
    for own in type.__subclasses__(base):
        is_library = own.__module__.partition(".")[0] in ("keras", "normdnn_keras")
        found |= known_classes(own) | ({} if is_library else {own.__name__: own})
    return found


def _describe(x: Any) -> Any:
    """Plain data that is the same in every process. Keras numbers the names that it gives."""
    if isinstance(x, _PLAIN):
        return x
    if isinstance(x, Mapping):
        return {str(key): _describe(value) for key, value in x.items() if key != "name"}
    if isinstance(x, list | tuple):
        return list(map(_describe, x))
    if inspect.isfunction(x):
        constants = [c for c in x.__code__.co_consts if isinstance(c, _PLAIN)]
        return [x.__qualname__, x.__code__.co_code.hex(), constants]
    if hasattr(x, "get_config"):
        return [type(x).__name__, _describe(x.get_config())]
    given = (getattr(x, name, None) for name in inspect.signature(type(x).__init__).parameters)
    kept = [value for value in given if isinstance(value, _PLAIN) or inspect.isfunction(value)]
    return [type(x).__name__, _describe(kept)]

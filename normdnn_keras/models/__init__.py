"""Builders of Keras models of logits. Each built-in one is here under its name."""

import pkgutil
from importlib import import_module

from normdnn_keras.config import ModelConfig
from normdnn_keras.fields import Field
from normdnn_keras.models import builtin
from normdnn_keras.models.contract import inputs
from normdnn_keras.models.inference.ranking import Ranker
from normdnn_keras.models.registry import MODELS, Builder, build_model

for _module in pkgutil.iter_modules(builtin.__path__, f"{builtin.__name__}."):
    import_module(_module.name)

__all__ = ["Field", "ModelConfig", "Ranker", "build_model", "inputs"]
__all__ += MODELS


def __getattr__(name: str) -> Builder:
    if name not in MODELS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return MODELS[name].build

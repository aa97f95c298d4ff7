"""From what a user stated to every setting of a run, and to the code that it names."""

import os
import pkgutil
import sys
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from normdnn_keras.config import Config, ModelConfig, Stated, merge
from normdnn_keras.errors import NormDNNError

if TYPE_CHECKING:
    from normdnn_keras.training import Custom

KERAS_OPTIONS = ("optimizer", "loss", "metrics", "callbacks")


def resolve(stated: Mapping[str, Any]) -> Config:
    """Validates the settings, and fills in the rest from their model's recipe."""
    stated = merge(stated)
    given = Config.checked(stated)
    from normdnn_keras.models import registry

    base = registry.recipe(given.model, given.recipe)
    if given.train.epochs == 0:
        base = merge(base, {"preprocess.freeze_statistics": True})
    config = Config.checked(merge(base, stated))
    is_real, is_log = config.data.labels == "real", config.train.loss == "log"
    is_sampled = config.data.negative_rate * config.preprocess.keep_negatives < 1
    conflicts = {
        "zero epochs only make sense with --warm-start": not (
            config.train.epochs or config.warm_start
        ),
        "sampled negatives can only be corrected for under log loss": is_sampled
        and (is_real or not is_log),
        "export.calibrate needs log loss": config.export.calibrate and not is_log,
        "the labels are real numbers, so they need --set train.loss=squared": is_real and is_log,
    }
    if reason := next(filter(conflicts.get, conflicts), None):
        raise NormDNNError(f"The settings conflict: {reason}.")
    return config.model_copy(update={"model": registry.completed(config.model)})


def split_options(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """A function's options that are settings, and those that are Python objects."""
    objects = {name: options[name] for name in KERAS_OPTIONS if options.get(name) is not None}
    plain = {name: value for name, value in options.items() if name not in KERAS_OPTIONS}
    if callable(builder := plain.get("model")):
        named = getattr(builder, "func", builder)
        if not hasattr(named, "__qualname__"):
            raise NormDNNError("model must be a function that takes the fields and builds a model.")
        objects["builder"], plain["model"] = builder, f"{named.__module__}:{named.__qualname__}"
    return plain, objects


def custom(given: Stated, objects: Mapping[str, Any]) -> "Custom":
    """The user's own code. `given` is what this call stated, and never what a run folder holds."""
    from normdnn_keras.training import Custom

    model = ModelConfig.checked(given.get("model", {}), "model")
    if model.is_built_in or "builder" in objects:
        return Custom(**objects)
    return Custom(**objects, builder=_import(model.name))


def _import(name: str) -> Callable[..., Any]:
    sys.path.insert(0, folder := os.getcwd())  # noqa: PTH109
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise NormDNNError(
            f"The model {name} cannot be imported: {error}. Give package.module:function, from the "
            "current folder or an installed package."
        ) from error
    finally:
        sys.path.remove(folder)

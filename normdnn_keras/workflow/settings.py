"""From what a user stated to every setting of a run, and to the code that it names."""

import os
import pkgutil
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from normdnn_keras.config import Config, ModelConfig, Stated, merge
from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines.detection import infer
from normdnn_keras.pipelines.readers import Source
from normdnn_keras.pipelines.side_tables import SideData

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
    if given.data.labels == "real":
        base = merge(base, {"train.loss": "squared"})
    config = Config.checked(merge(base, stated))
    is_real, is_log = config.data.labels == "real", config.train.loss == "log"
    is_sampled = config.data.negative_rate * config.preprocess.keep_negatives < 1
    conflicts = {
        "zero epochs only make sense with --warm-start": not (
            config.train.epochs or config.warm_start
        ),
        "sampled negatives can only be corrected for under log loss": is_sampled
        and (is_real or not is_log),
        "rates and clicks out of impressions need all their negatives": is_sampled
        and config.data.labels == "rate",
        "a label that implies another needs log loss": config.data.implies
        and not (is_log or is_real),
        "export.calibrate needs log loss": config.export.calibrate and not is_log,
        "log loss needs clicks or rates, and data.labels says real": is_real and is_log,
    }
    if reason := next(filter(conflicts.get, conflicts), None):
        raise NormDNNError(f"The settings conflict: {reason}.")
    return config.model_copy(update={"model": registry.completed(config.model)})


def describe(
    sources: Sequence[Source], stated: Stated, side: SideData, *, check_leaks: bool = True
) -> Stated:
    """The settings with the log's description completed, and the split that follows."""
    given = Config.checked(stated)
    split = given.preprocess.split or (None if given.recipe == "default" else "random")
    is_open = split != "random" and given.warm_start is None
    data = infer(sources, given.data, check_leaks=check_leaks, find_time=is_open, side=side)
    if split == "time" and data.time is None:
        raise NormDNNError(
            "No column is clearly the time of the event. Name it with --set data.time=COL."
        )
    stated = stated | {"data": data.model_dump(mode="json", exclude_defaults=True)}
    # Plain numbers order the rows, and say nothing of hours and days.
    holds_times = any(
        c.name == data.time and (c.role == "timestamp" or c.format) for c in data.columns
    )
    if data.histories and not (holds_times and split != "random"):
        raise NormDNNError(
            "--history needs a split by time, on a column that holds dates or times."
        )
    if not (is_open and data.time):
        return stated
    return merge(stated, {"preprocess.split": "time" if holds_times else None})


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

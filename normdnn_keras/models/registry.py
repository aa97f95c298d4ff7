"""The built-in models by name, each with its options and recipes."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import keras

from normdnn_keras.config import ModelConfig
from normdnn_keras.config.base import Settings
from normdnn_keras.errors import NormDNNError
from normdnn_keras.fields import Field
from normdnn_keras.models.network import Network
from normdnn_keras.models.recipes import PLAIN_MODEL, PLAIN_PREPROCESS, PLAIN_TRAIN, Recipe

Builder = Callable[..., keras.Model]
Terms = list[Any] | dict[str, list[Any]]
"""A logit is a bias plus everything in a list of tensors. A dict has a list for each label."""


@dataclass(frozen=True)
class Entry:
    build: Builder
    options: type[Settings]
    recipes: dict[str, Recipe]


MODELS: dict[str, Entry] = {}


def built_in(options: type[Settings], **recipes: Recipe) -> Callable[..., Builder]:
    """Registers a function from a `Network` to its terms, and makes it a builder."""

    def register(define: Callable[[Network], Terms]) -> Builder:
        def build(fields: Sequence[Field], **given: Any) -> keras.Model:
            net = Network(name, fields, _options(name, given))
            return keras.Model(net.inputs, net.output(define(net)), name=name)

        name, build.__doc__ = define.__name__, define.__doc__
        build.__name__ = build.__qualname__ = name
        build.__module__ = define.__module__
        MODELS[name] = Entry(build, options, {"default": ({}, {})} | recipes)
        return build

    return register


def entry(name: str) -> Entry:
    if name not in MODELS:
        raise NormDNNError(
            f"There is no model {name!r}. Choose one of {', '.join(MODELS)}, "
            "or give your own as package.module:function."
        )
    return MODELS[name]


def build_model(fields: Sequence[Field], config: ModelConfig) -> keras.Model:
    """The built-in model that `config` names, with its options."""
    return entry(config.name).build(fields, **config.options)


def completed(config: ModelConfig) -> ModelConfig:
    """With a built-in model's options checked, and all of them stated."""
    if not config.is_built_in:
        return config
    options = _options(config.name, config.options).model_dump(mode="json")
    return ModelConfig(name=config.name, **options)


def recipe(model: ModelConfig, name: str) -> dict[str, dict[str, Any]]:
    """A recipe's settings, under the keys `model`, `train` and `preprocess`."""
    known = entry(model.name).recipes if model.is_built_in else {"default": ({}, {})}
    if name not in known:
        raise NormDNNError(
            f"There is no recipe {name!r} for {model.name}. Choose {' or '.join(known)}."
        )
    options, train = known[name]
    settings = {"model": options, "train": train}
    if name != "default":
        plain = {
            k: v for k, v in PLAIN_MODEL.items() if k in entry(model.name).options.model_fields
        }
        settings = {"model": plain | options, "train": PLAIN_TRAIN | train}
        settings["preprocess"] = PLAIN_PREPROCESS
    return copy.deepcopy(settings)


def _options(name: str, given: dict[str, Any]) -> Settings:
    options = entry(name).options
    if ignored := sorted(given.keys() - options.model_fields.keys()):
        raise NormDNNError(
            f"There is no setting model.{ignored[0]}: {name} does not use {', '.join(ignored)}. "
            f"Its options are {', '.join(options.model_fields)}."
        )
    return options.checked(given, "model")

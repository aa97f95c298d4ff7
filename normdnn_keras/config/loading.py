"""All of a run's settings: a file's, under those given directly."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from normdnn_keras.config.base import Settings
from normdnn_keras.config.data import DataConfig
from normdnn_keras.config.export import ExportConfig
from normdnn_keras.config.model import ModelConfig
from normdnn_keras.config.preprocess import PreprocessConfig
from normdnn_keras.config.train import TrainConfig
from normdnn_keras.errors import NormDNNError

Stated = dict[str, Any]
"""The settings that a user gave, nested by section."""

OPTIONS = {
    "label": "data.label",
    "drop": "data.drop",
    "context": "data.context",
    "history": "data.histories",
    "position": "data.position",
    "preset": "data.preset",
    "negative_rate": "data.negative_rate",
    "split": "preprocess.split",
    "warm_start": "warm_start",
    "model": "model.name",
    "recipe": "recipe",
    "epochs": "train.epochs",
    "seed": "train.seed",
    "tune": "train.tune",
}
"""The settings that have a short name, as a command's option and as a keyword in Python."""


class Config(Settings):
    """Every setting of a run."""

    recipe: str = "default"
    warm_start: str | None = None
    data: DataConfig = DataConfig()
    preprocess: PreprocessConfig = PreprocessConfig()
    model: ModelConfig = ModelConfig()
    train: TrainConfig = TrainConfig()
    export: ExportConfig = ExportConfig()


def merge(*layers: Mapping[str, Any]) -> Stated:
    """Nested settings in which later layers win. A key such as `train.epochs` is a path."""
    merged: Stated = {}
    for layer in layers:
        for path, value in layer.items():
            key, dot, rest = str(path).partition(".")
            value = {rest: value} if dot else value
            if isinstance(value, Mapping):
                below = merged.get(key)
                value = merge(below if isinstance(below, Mapping) else {}, value)
            merged[key] = value
    return merged


def read_settings(file: Path | str | None) -> Stated:
    """The settings in a YAML file."""
    if file is None:
        return {}
    try:
        with Path(file).open("rb") as stream:
            stated = yaml.safe_load(stream)
    except yaml.YAMLError as error:
        raise NormDNNError(f"The config file is not valid YAML: {error}") from None
    if not isinstance(stated, dict | None):
        raise NormDNNError(f"{file} must hold sections such as data: and train:.")
    return merge(stated or {})


def state(
    file: Path | str | None, settings: Mapping[str, Any] | None, options: Mapping[str, Any]
) -> Stated:
    """A file's settings, under `settings`, under the options that have short names."""
    stated = merge(read_settings(file), settings or {})
    for name, value in options.items():
        if name not in OPTIONS:
            raise TypeError(f"There is no option {name!r}. The options are {', '.join(OPTIONS)}.")
        if value is None:
            continue
        if name in ("drop", "context", "history"):
            value = [value] if isinstance(value, str) else list(value)
        if name == "warm_start":
            value = str(value)
        if name == "drop" and isinstance(stated.get("data"), dict):
            value = list(dict.fromkeys([*stated["data"].get("drop", ()), *value]))
        stated = merge(stated, {OPTIONS[name]: value})
    return stated


def to_yaml(settings: Stated) -> str:
    """Settings as a file that `read_settings` reads back."""
    return yaml.safe_dump(settings, sort_keys=False, allow_unicode=True, width=100)

"""Typed, frozen settings."""

from normdnn_keras.config.data import Column, DataConfig
from normdnn_keras.config.export import ExportConfig
from normdnn_keras.config.loading import Config, Stated, merge, state, to_yaml
from normdnn_keras.config.model import ModelConfig
from normdnn_keras.config.parts import History, Join, Label
from normdnn_keras.config.preprocess import PreprocessConfig
from normdnn_keras.config.train import TrainConfig

__all__ = [
    "Column",
    "Config",
    "DataConfig",
    "ExportConfig",
    "History",
    "Join",
    "Label",
    "ModelConfig",
    "PreprocessConfig",
    "Stated",
    "TrainConfig",
    "merge",
    "state",
    "to_yaml",
]

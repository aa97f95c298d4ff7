"""Completes a data configuration from a sample of the rows."""

from normdnn_keras.pipelines.detection.describe import infer
from normdnn_keras.pipelines.detection.summary import overview

__all__ = ["infer", "overview"]

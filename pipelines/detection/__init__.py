"""Completes a data configuration from a sample of the rows."""

from normdnn_keras.pipelines.detection.describe import infer

__all__ = ["infer"]

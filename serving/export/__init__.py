"""The SavedModel that takes raw columns."""

from normdnn_keras.serving.export.publishing import write_export

__all__ = ["write_export"]

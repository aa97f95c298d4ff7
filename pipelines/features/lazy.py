"""TensorFlow, loaded at its first use. The client needs only a feature's Arrow side."""

from importlib import import_module
from typing import Any


class _TensorFlow:
    def __getattr__(self, name: str) -> Any:
        return getattr(import_module("tensorflow"), name)


tf: Any = _TensorFlow()

"""From a raw click log to click-through-rate scores.

Each name is imported when it is first used, so that importing the package is quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from normdnn_keras.errors import NormDNNError

if TYPE_CHECKING:
    from normdnn_keras.fields import Field
    from normdnn_keras.serving.client import AsyncClient, Client
    from normdnn_keras.serving.engines import serve
    from normdnn_keras.serving.local import LocalModel
    from normdnn_keras.serving.registry.serving_folder import rollback, versions
    from normdnn_keras.serving.scoring import predict
    from normdnn_keras.workflow.classifier import NormDNNClassifier as NormDNNClassifier
    from normdnn_keras.workflow.commands import (
        evaluate,
        export,
        init,
        preprocess,
        refresh,
        run,
        train,
    )
    from normdnn_keras.workflow.demo import demo
    from normdnn_keras.workflow.drift import drift
    from normdnn_keras.workflow.promotion import Refused, promote

__all__ = [
    "AsyncClient",
    "Client",
    "Field",
    "LocalModel",
    "NormDNNError",
    "Refused",
    "demo",
    "drift",
    "evaluate",
    "export",
    "init",
    "predict",
    "preprocess",
    "promote",
    "refresh",
    "rollback",
    "run",
    "serve",
    "train",
    "versions",
]

_MODULES = {
    "AsyncClient": "serving.client",
    "Client": "serving.client",
    "Field": "fields",
    "LocalModel": "serving.local",
    "NormDNNClassifier": "workflow.classifier",
    "Refused": "workflow.promotion",
    "demo": "workflow.demo",
    "drift": "workflow.drift",
    "predict": "serving.scoring",
    "promote": "workflow.promotion",
    "rollback": "serving.registry.serving_folder",
    "serve": "serving.engines",
    "versions": "serving.registry.serving_folder",
}


def __getattr__(name: str) -> Any:
    if name not in (*__all__, *_MODULES):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES.get(name, 'workflow.commands')}"), name)

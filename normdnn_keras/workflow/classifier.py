"""The whole flow as a scikit-learn classifier."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, column_or_1d

from normdnn_keras.errors import NormDNNError
from normdnn_keras.serving.local import LocalModel
from normdnn_keras.storage.files import files_in
from normdnn_keras.workflow import commands

_LABEL, _WEIGHT = "[label]", "[weight]"


class NormDNNClassifier(ClassifierMixin, BaseEstimator):
    """Fits two classes on raw columns. A tenth of the rows decides when training stops.

    Args:
        model: A built-in model's name, or a builder.
        settings: As for `normdnn_keras.run`.

    Attributes:
        export_: The files of the SavedModel that scores, by their paths.
    """

    def __init__(
        self,
        model: Any = "normdnn",
        settings: Mapping[str, Any] | None = None,
        random_state: int = 0,
    ) -> None:
        self.model, self.settings, self.random_state = model, settings, random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        classes, labels = np.unique(column_or_1d(y), return_inverse=True)
        if len(classes) != 2:
            raise NormDNNError(f"The classifier takes two classes, and y has {len(classes)}.")
        log, settings = _frame(X).assign(**{_LABEL: labels}), {"preprocess.test_share": 0.0}
        if sample_weight is not None:
            log[_WEIGHT] = np.asarray(sample_weight)
        stated = {
            "data.weight": _WEIGHT if _WEIGHT in log else None,
            **settings,
            **(self.settings or {}),
        }
        with TemporaryDirectory() as run:
            commands.preprocess(log, run, label=_LABEL, model=self.model, settings=stated)
            commands.train(run, model=self.model, seed=self.random_state)
            version = commands.export(run)
            self.export_ = {name: (version / name).read_bytes() for name in files_in(version)}
        self.classes_, self.n_features_in_ = classes, _frame(X).shape[1]
        self._loaded: LocalModel | None = None
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        if self._loaded is None:
            with TemporaryDirectory() as folder:
                for name, contents in self.export_.items():
                    Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                    Path(folder, name).write_bytes(contents)
                self._loaded = LocalModel(folder)
        rows = _frame(X)
        if absent := [c.name for c in self._loaded.schema().inputs if c.name not in rows]:
            raise NormDNNError(f"X lacks the column {absent[0]!r}, which the model was fitted on.")
        scores = self._loaded.predict(rows).astype(np.float64)
        return np.stack([1 - scores, scores], axis=1)

    def predict(self, X: Any) -> np.ndarray:
        scores = self.predict_proba(X)
        return self.classes_[scores.argmax(axis=1)]

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_loaded": None}


def _frame(X: Any) -> pd.DataFrame:
    """An earlier step of a pipeline may give an array, and a fold has gaps in its index."""
    return pd.DataFrame(X).infer_objects().rename(columns=str).reset_index(drop=True)

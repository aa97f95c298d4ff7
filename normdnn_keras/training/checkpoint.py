"""Everything that training needs to go on after it was stopped, in one file."""

import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from normdnn_keras.errors import NormDNNError
from normdnn_keras.models.weights import matched
from normdnn_keras.storage.files import replacing

_REST = 30
"""After a save, training goes on for at least this many times as long before the next."""


class Checkpoint:
    """The values of some variables, with a record of the progress."""

    def __init__(self, path: Path | None, variables: Sequence[tf.Variable]) -> None:
        self._path, self._variables = path, variables
        self._due = 0.0

    def restore(self) -> dict[str, Any] | None:
        """Sets the variables and returns the record, if there is a checkpoint."""
        if self._path is None or not self._path.exists():
            return None
        with np.load(self._path) as saved:
            arrays = matched(self._variables, (saved[f"arr_{n}"] for n in range(len(saved) - 1)))
            if arrays is None:
                raise NormDNNError(
                    f"{self._path} does not fit this model. Delete it to start anew."
                )
            for variable, values in zip(self._variables, arrays, strict=True):
                variable.assign(values)
            return json.loads(saved["progress"].item())

    def save_if_due(self, progress: dict[str, Any]) -> None:
        start = time.monotonic()
        if self._path is None or start < self._due:
            return
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(self._path) as partial:
            np.savez(partial, *self._variables, progress=json.dumps(progress))
        self._due = start + (1 + _REST) * (time.monotonic() - start)

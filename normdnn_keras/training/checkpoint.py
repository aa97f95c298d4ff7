"""Everything that training needs to go on after it was stopped, in one file."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from normdnn_keras.errors import NormDNNError
from normdnn_keras.models.weights import matched
from normdnn_keras.storage.files import replacing
from normdnn_keras.storage.mirror import on_disk
from normdnn_keras.storage.paths import Location


def write(path: Location, variables: Sequence[tf.Variable], progress: dict[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        np.savez(partial, *variables, progress=json.dumps(progress))


def read(path: Location, variables: Sequence[tf.Variable]) -> dict[str, Any]:
    """Sets the variables, and returns the record of the progress."""
    with on_disk(path) as local, np.load(local) as saved:
        arrays = matched(variables, (saved[f"arr_{n}"] for n in range(len(saved) - 1)))
        if arrays is None:
            raise NormDNNError(f"{path} does not fit this model. Delete it to start anew.")
        for variable, values in zip(variables, arrays, strict=True):
            variable.assign(values)
        return json.loads(saved["progress"].item())

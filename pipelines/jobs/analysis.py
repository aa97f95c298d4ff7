"""What was learnt from the training rows, from which the transform graph is built."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from normdnn_keras.config import DataConfig, PreprocessConfig
from normdnn_keras.fields import Field
from normdnn_keras.pipelines import features
from normdnn_keras.pipelines.vocabulary import Vocabulary


@dataclass(frozen=True)
class Analysis:
    """The training rows' statistics.

    Attributes:
        fitted: What each feature's `fit` returned.
        counted_rows: The rows behind the vocabulary's counts, with an earlier run's.
        click_rate: Their mean label.
    """

    data: DataConfig
    config: PreprocessConfig
    vocabulary: Vocabulary
    fitted: dict[str, Any]
    counted_rows: float
    click_rate: float

    @property
    def value_type(self) -> type[np.floating]:
        """The type that the graph rounds `values` to, and that the shards hold them in."""
        exact = any(one.exact_values for one in features.encoded(self.data))
        return np.float16 if self.config.scaling == "rank" and not exact else np.float32

    def fields(self) -> dict[str, list[Field]]:
        """The fields of each feature."""
        names = features.token_fields(self.data)
        sizes = dict(zip(names, self.vocabulary.sizes().tolist(), strict=True))
        return {
            one.name: one.fields(sizes, self.fitted[one.name], self.config)
            for one in features.encoded(self.data)
        }

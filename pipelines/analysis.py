"""What was learnt from the training rows, from which the transform graph is built."""

from dataclasses import dataclass

import numpy as np

from normdnn_keras.config.data import Column, DataConfig
from normdnn_keras.config.preprocess import PreprocessConfig
from normdnn_keras.fields import Field
from normdnn_keras.pipelines.layout import encoded_columns, field_names, token_fields
from normdnn_keras.pipelines.vocabulary import STATISTICS, Vocabulary


@dataclass(frozen=True)
class Analysis:
    """The training rows' statistics.

    Attributes:
        knots: Each number's `quantiles.knots`.
        lengths: The slots of each list column.
        counted_rows: The rows behind the vocabulary's counts, with an earlier run's.
        click_rate: Their mean label.
    """

    data: DataConfig
    config: PreprocessConfig
    vocabulary: Vocabulary
    knots: dict[str, tuple[list[float], list[float]]]
    lengths: dict[str, int]
    counted_rows: float
    click_rate: float

    @property
    def value_type(self) -> type[np.floating]:
        """The type that the graph rounds `values` to, and that the shards hold them in.

        Ranks and click statistics are small numbers. A sparse column's, or other scales, need more.
        """
        is_sparse = any(column.role == "sparse" for column in self.data.features)
        return np.float16 if self.config.scaling == "rank" and not is_sparse else np.float32

    def fields(self) -> dict[str, list[Field]]:
        """The fields of each column."""
        sizes = dict(zip(token_fields(self.data), self.vocabulary.sizes().tolist(), strict=True))
        return {column.name: self._fields(column, sizes) for column in encoded_columns(self.data)}

    def _fields(self, column: Column, sizes: dict[str, int]) -> list[Field]:
        name = column.name
        if column.role == "number":
            return [Field(name, "numeric", len(self.knots[name][0]))]
        if column.role == "multi" or column.role == "sparse":
            return [Field(name, column.role, sizes[name], self.lengths[name])]
        statistics = STATISTICS if self.config.click_statistics else 0
        return [
            Field(part, size=sizes[part], statistics=statistics) for part in field_names(column)
        ]

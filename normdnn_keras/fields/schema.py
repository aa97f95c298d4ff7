"""The fields together, and how they are packed into a model's inputs and its table."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from normdnn_keras.errors import NormDNNError
from normdnn_keras.fields.field import Field
from normdnn_keras.fields.task import Task

MATRICES = {"ids": "int32", "values": "float32"}
"""A model's inputs, `[B, slots]`. An id counts from 0 within its field, and -1 pads a list."""

_MAX_ROWS = 2**31 - 1
"""Table rows are numbered in int32."""


class Schema(tuple[Field, ...]):
    """The fields in order. In each matrix, a field's slots follow those of the field before it.

    Attributes:
        tasks: What the model predicts.
        context: How many of the first fields a ranking request sends once.
        slots: For each field's name, its columns in each matrix where it has any.
        widths: The columns of each matrix. One with none is left out.
        first_rows: Where each field's ids start, when all tables are stacked.
        table_rows: The rows of that stack.
    """

    def __new__(cls, fields: Iterable[Field], *_: Any, **__: Any) -> Self:
        return super().__new__(cls, fields)

    def __init__(
        self, fields: Iterable[Field], tasks: Sequence[Task] = (Task(),), context: int = 0
    ) -> None:
        self.tasks, self.context = tuple(tasks), context
        for name, count in Counter(field.name for field in self).items():
            if count > 1:
                raise NormDNNError(f"{count} fields are called {name!r}. Give each its own name.")
        self.slots: dict[str, dict[str, slice]] = {field.name: {} for field in self}
        self.widths: dict[str, int] = {}
        self.first_rows: list[int] = []
        self.table_rows = 0
        tables: dict[str, tuple[int, int]] = {}
        for field in self:
            for matrix, count in zip(MATRICES, (field.id_slots, field.value_slots), strict=True):
                if count:
                    start = self.widths.get(matrix, 0)
                    self.slots[field.name][matrix] = slice(start, start + count)
                    self.widths[matrix] = start + count
            own = (self.table_rows, field.size)
            first, size = tables.setdefault(field.table, own) if field.table else own
            if size != field.size:
                raise NormDNNError(f"The fields of the table {field.table!r} need one size.")
            self.first_rows.append(first)
            self.table_rows = max(self.table_rows, first + size)
        if self.table_rows > _MAX_ROWS:
            raise NormDNNError(
                f"The fields have {self.table_rows:,} ids together, and a table holds at most "
                f"{_MAX_ROWS:,}. Hash or prune the largest."
            )

    def inputs(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        """The part of a batch that a model takes."""
        return {matrix: batch[matrix] for matrix in self.widths}

    def random_inputs(self, rows: int, seed: int = 0) -> dict[str, np.ndarray]:
        """Made-up inputs, on which two forms of a model can be compared."""
        random = np.random.default_rng(seed)
        sizes = np.array([field.size for field in self for _ in range(field.id_slots)], int)
        ids = random.integers(sizes, size=(rows, len(sizes)), dtype=np.int32)
        values = random.uniform(-1, 1, (rows, self.widths.get("values", 0))).astype(np.float32)
        return self.inputs({"ids": ids, "values": values})

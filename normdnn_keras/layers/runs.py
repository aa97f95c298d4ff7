"""Where fields stand in the inputs and in the table, as runs that plain slices can reach."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import groupby
from typing import Any

import keras
import numpy as np
from keras import ops

from normdnn_keras.fields import Field, Schema
from normdnn_keras.layers.base import Tensor


@dataclass(frozen=True)
class Run:
    """Neighbouring fields with the same kind and slots, which are computed together.

    Attributes:
        index: The run's number among all the model's runs.
        field: The first of its fields.
        part: Which of the whole run's fields these are, if not all.
        ids: Its columns in `ids`.
        values: Its columns in `values`.
    """

    index: int
    field: Field
    count: int
    part: slice | None
    ids: slice
    values: slice

    def own(self, weight: Tensor) -> Tensor:
        """These fields' rows of a weight that has one for each field of the whole run."""
        return weight if self.part is None else weight[self.part]

    def sum_slots(self, vectors: Tensor) -> Tensor:
        """`[B, fields * length, K]` to `[B, fields, K]`."""
        shape = (-1, self.count, self.field.length, vectors.shape[-1])
        return ops.sum(ops.reshape(vectors, shape), axis=2)


class Layout:
    """The fields from `start` to `stop`, for inputs that hold only their slots."""

    def __init__(self, fields: Sequence[Field], start: int = 0, stop: int | None = None) -> None:
        stop = len(fields) if stop is None else stop
        slots = [field.id_slots for field in fields[start:stop]]
        self.first_rows = np.repeat(Schema(fields).first_rows[start:stop], slots).astype("int32")
        self.last_ids = np.repeat([f.size - 1 for f in fields[start:stop]], slots).astype("int32")
        names = (field.name for field in fields[start:stop])
        self._slots = dict(zip(names, np.cumsum([0, *slots]).tolist(), strict=False))
        self.runs: list[Run] = []
        begin = ids = values = 0
        for index, ((_, id_slots, value_slots), members) in enumerate(groupby(fields, _likeness)):
            end = begin + len(list(members))
            low, high = max(begin, start), min(end, stop)
            if low < high:
                count = high - low
                part = None if count == end - begin else slice(low - begin, high - begin)
                id_span = slice(ids, ids + count * id_slots)
                value_span = slice(values, values + count * value_slots)
                self.runs.append(Run(index, fields[low], count, part, id_span, value_span))
                ids, values = id_span.stop, value_span.stop
            begin = end

    def slot(self, name: str | None) -> int | None:
        """The first column in `ids` of a field, if it is among these."""
        return self._slots.get(name or "")

    def clip(self, ids: Tensor) -> Tensor:
        """Moves each id into its own field's range."""
        return ops.minimum(ops.maximum(ids, 0), self.last_ids)

    def rows(self, ids: Tensor) -> Tensor:
        """The table row of each id. One that is out of range gets a row of its own field."""
        return self.clip(ids) + self.first_rows

    def present(self, ids: Tensor) -> Tensor:
        """1.0 for each id within its field's range, and 0.0 for the others."""
        return ops.cast(ops.equal(self.clip(ids), ids), "float32")


def _likeness(field: Field) -> tuple[object, int, int]:
    """A sequence is pooled by weights of its own, and so is a run by itself."""
    return field if field.kind == "sequence" else field.kind, field.id_slots, field.value_slots


def columns(x: Tensor, span: slice) -> Tensor:
    """`x[:, span]`, with no operation where that is all of it."""
    return x if span.stop - span.start == x.shape[1] else x[:, span]


def join(parts: Sequence[Tensor]) -> Tensor:
    """Concatenates along the second axis, with no operation for one part."""
    return parts[0] if len(parts) == 1 else ops.concatenate(list(parts), axis=1)


def split(x: Tensor, counts: Sequence[int]) -> list[Tensor]:
    """Undoes `join`."""
    ends = np.cumsum(counts).tolist()
    return [columns(x, slice(end - count, end)) for count, end in zip(counts, ends, strict=True)]


class FieldLayer(keras.layers.Layer):
    """A layer that knows the model's fields. Its inputs keep their precision."""

    fields: Schema
    layout: Layout

    def __init__(self, fields: Sequence[Field], **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        # Past Keras's and TensorFlow's attribute tracking, which would wrap every field.
        object.__setattr__(self, "layout", Layout(fields))
        object.__setattr__(self, "fields", Schema(fields))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"fields": [asdict(field) for field in self.fields]}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "FieldLayer":
        return cls(**config | {"fields": [Field(**field) for field in config["fields"]]})

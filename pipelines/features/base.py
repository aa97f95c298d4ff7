"""What each kind of feature provides."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pyarrow as pa

from normdnn_keras.config import Column, DataConfig, PreprocessConfig
from normdnn_keras.config.data import Role
from normdnn_keras.errors import NormDNNError
from normdnn_keras.fields import Field
from normdnn_keras.pipelines.dataset import Summary
from normdnn_keras.pipelines.features import cells
from normdnn_keras.pipelines.features.lazy import tf
from normdnn_keras.pipelines.features.tokens import Tensor

Cells = Mapping[str, pa.DictionaryArray]
Converted = tuple[pa.Array, np.ndarray]


class Tokens(NamedTuple):
    """The tokens in some rows.

    Attributes:
        keys: The distinct ones, `[token, field]`.
        found: Each occurrence's place among them, row by row.
        lengths: The occurrences in each row.
        aliases: For each token, the key of another spelling, or 0.
    """

    keys: np.ndarray
    found: np.ndarray
    lengths: np.ndarray | int = 1
    aliases: np.ndarray | None = None


class Encoded(NamedTuple):
    """Some fields' slots, `[B, slots]`. The vocabulary turns `keys` into ids.

    Attributes:
        spread: For a list, whose keys are flat: deals their ids out to the slots.
    """

    keys: Tensor = None
    ids: Tensor = None
    values: Tensor = None
    spread: Any = None


class Events(NamedTuple):
    """A sequence's distinct cells.

    Attributes:
        keys: Those of all their events.
        cell: The cell of each event, or -1 for a missing value.
        age: How many events follow it there.
        count: The events in each cell.
        stale: Whether each cell may lack its latest events.
        rows: The cell of each row.
    """

    keys: Tensor
    cell: Tensor
    age: Tensor
    count: Tensor
    stale: Tensor
    rows: Tensor


@dataclass(frozen=True)
class Graph:
    """The transform graph under construction.

    Attributes:
        fitted: What each feature's `fit` returned.
        canonical: Turns the keys of tokens' other spellings into their own.
        members: The keys of the categories that pairs need.
    """

    inputs: Mapping[str, Tensor]
    config: PreprocessConfig
    fitted: Mapping[str, Any]
    canonical: Callable[[Tensor], Tensor]
    members: dict[str, Tensor] = field(default_factory=dict)
    sequences: dict[str, Events] = field(default_factory=dict)


class Feature:
    """A column's way from a request or a file to a model's inputs.

    Files and the client bring values to cells with `convert`, in Arrow. The graph's `encode` gives
    a raw value the same slots as its cell, so that requests written by hand mean the same.

    Attributes:
        dtype: The type of a request's input.
        example: A made-up value of it.
        verbatim: Whether the client can send text as it is, without `convert`.
        exact_values: Whether its values need more than float16.
    """

    dtype: ClassVar[str] = "string"
    example: Any = "example"
    verbatim: ClassVar[bool] = False
    exact_values: ClassVar[bool] = False

    def __init__(self, column: Column, data: DataConfig) -> None:
        self.column, self.data, self.name = column, data, column.name

    @property
    def shape(self) -> tuple[int, ...]:
        """That of one row's input."""
        return ()

    @property
    def sources(self) -> tuple[str, ...]:
        """The raw columns that it reads."""
        return (self.name,)

    @property
    def token_fields(self) -> tuple[str, ...]:
        """Its fields that have a vocabulary."""
        return (self.name,)

    @property
    def field_names(self) -> tuple[str, ...]:
        return self.token_fields or (self.name,)

    # The Arrow side

    def convert(self, array: pa.Array) -> Converted:
        """The cells, without nulls, and the positions of the values that cannot be read."""
        raise NotImplementedError

    def explain(self, value: str) -> str:
        """Why `convert` could not read a value."""
        raise NotImplementedError

    def explain_row(self, array: pa.Array, row: int) -> str:
        return self.explain(cells.show(cells.spell(array[row : row + 1], self.column)[0].as_py()))

    def to_cells(self, values: Any) -> pa.Array:
        """Converts an Arrow array, a pandas series, a NumPy array or a list, or says why not."""
        array = cells.to_arrow(values)
        result, unreadable = self.convert(array)
        if len(unreadable):
            raise NormDNNError(f"Column {self.name!r}: {self.explain_row(array, unreadable[0])}")
        return result

    # The analysis

    def observe(
        self, block: Cells, rows: np.ndarray, sample: np.ndarray
    ) -> tuple[Tokens | None, Any]:
        """The tokens in a part's training `rows`, and what `fit` needs of them or their sample."""
        raise NotImplementedError

    def fit(self, observed: list[Any], config: PreprocessConfig, earlier: Summary | None) -> Any:
        """Plain data for `fields` and `encode`, from all parts and a warm start's earlier run."""
        return None

    def fields(self, sizes: Mapping[str, int], fitted: Any, statistics: int) -> list[Field]:
        """Its place in a batch. `sizes` holds each vocabulary's number of ids."""
        return [
            Field(name, size=sizes[name], statistics=statistics, table=self.column.table)
            for name in self.token_fields
        ]

    # The graph side

    def ambiguous_markers(self) -> list[Any]:
        """The missing values that the graph would otherwise take for real ones."""
        return []

    def blank_markers(self, x: Tensor) -> Tensor:
        """A request's values, with those made missing."""
        if not (markers := self.ambiguous_markers()):
            return x
        bare, blank = (tf.strings.strip(x), "") if self.dtype == "string" else (x, np.nan)
        return tf.where(tf.reduce_any(tf.equal(bare[..., None], markers), -1), blank, x)

    def encode(self, x: Tensor, graph: Graph) -> Encoded:
        """The slots of a column `[B]`."""
        raise NotImplementedError

    @classmethod
    def encode_all(cls, features: Sequence[Self], graph: Graph) -> list[Encoded]:
        """A kind overrides this in place of `encode` if its columns are faster together."""
        return [
            one.encode(
                one.blank_markers(tf.ensure_shape(graph.inputs[one.name], [None, *one.shape])),
                graph,
            )
            for one in features
        ]


class OfTwo(Feature):
    """A field that is made of two columns. It is no input."""

    pattern: ClassVar[str]
    role: ClassVar[Role]

    def __init__(self, members: tuple[str, str], data: DataConfig) -> None:
        super().__init__(Column(name=self.pattern.format(*members), role=self.role), data)
        self._members = members

    @property
    def sources(self) -> tuple[str, ...]:
        return self._members


def stack(columns: list[Tensor], axis: int) -> Tensor:
    """Columns side by side. TF Serving does not check shapes, so the graph has to."""
    stacked = tf.stack(columns, axis, name="columns_of_one_length")
    return tf.ensure_shape(stacked, stacked.shape, name="columns_of_rank_one")

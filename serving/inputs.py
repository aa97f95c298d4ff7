"""A user's rows to a model's inputs, for the client and the local model alike."""

import json
import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import ValidationError

from normdnn_keras.config.data import Column, DataConfig
from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines.coverage import Known
from normdnn_keras.pipelines.features import Feature, histories, requested
from normdnn_keras.pipelines.features.cells import to_arrow
from normdnn_keras.pipelines.readers.names import bind
from normdnn_keras.serving import tensors

logger = logging.getLogger(__name__)

DEFAULT, RANK, SCHEMA, KNOWN = "serving_default", "rank", "schema", "known"
WITH_HISTORY = {DEFAULT: "with_history", RANK: "rank_with_history"}
"""The signatures that also take the built histories."""
SCHEMA_INPUTS = {"inputs": pa.array([b""])}
"""What the `schema` and `known` signatures are called with."""

_SINGLE = (str, bytes, pa.Scalar)

Data = Any
"""A DataFrame, an Arrow table or record batch, a dict of columns, or a list of dicts."""

Output = str | Sequence[str] | None
"""A label, or several. The default is the first, which is also called `ctr`."""


@dataclass(frozen=True)
class Request:
    """The inputs of one signature. Those in `shared` have length one, and the others `rows`."""

    signature: str
    output: str | tuple[str, ...]
    rows: int
    columns: dict[str, pa.Array]
    shared: dict[str, pa.Array] = field(default_factory=dict)

    def split(self, max_rows: int) -> Iterator[dict[str, pa.Array]]:
        """The inputs of each part, in order. No rows make no part."""
        if 0 < self.rows <= max_rows:
            yield self.shared | self.columns
            return
        for start in range(0, self.rows, max_rows):
            yield self.shared | {
                name: cells.slice(start, max_rows) for name, cells in self.columns.items()
            }

    def join(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        """The scores of its parts as one array."""
        none = tensors.chosen(self.output, lambda _: np.empty(0, np.float32))
        return np.concatenate(parts) if parts else none


def read_known(answer: bytes) -> dict[str, Known]:
    return {name: Known(*values) for name, values in json.loads(answer).items()}


class ModelInputs:
    """What a model takes, and how users' values become that.

    Args:
        signatures: The model's SignatureDefs by name.
        schema: The answer of its `schema` signature, if it has one.
    """

    def __init__(self, signatures: Mapping[str, Any], schema: bytes | None) -> None:
        if DEFAULT not in signatures:
            raise NormDNNError(f"The model has no {DEFAULT} signature. Is it a normdnn export?")
        default = signatures[DEFAULT]
        self._dtypes = {name: info.dtype for name, info in sorted(default.inputs.items())}
        for name, dtype in self._dtypes.items():
            if dtype not in tensors.ARROW_TYPES:
                raise NormDNNError(f"The model's input {name!r} is neither text nor a number.")
        outputs = sorted(default.outputs)
        if "ctr" not in outputs and len(outputs) != 1:
            raise NormDNNError(f"The model has the outputs {outputs}, and none is called 'ctr'.")
        self._outputs = outputs
        self._output = "ctr" if "ctr" in outputs else outputs[0]
        self._schema, self.tells_known = schema, KNOWN in signatures
        self._ranks = schema is not None and RANK in signatures
        self._reported: set[str] = set()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ModelInputs) and self._identity() == other._identity()

    def _identity(self) -> tuple[Any, ...]:
        return self._dtypes, self._output, self._schema, self._ranks

    @cached_property
    def config(self) -> DataConfig:
        """The model's schema, or else what its signature tells."""
        if self._schema is None:
            columns = tuple(
                Column(name=name, role="category" if dtype == tensors.DT_STRING else "number")
                for name, dtype in self._dtypes.items()
            )
            return DataConfig(columns=columns, missing_values=())
        try:
            return DataConfig.model_validate_json(self._schema)
        except ValidationError as error:
            raise NormDNNError(
                "The model's schema is not one that this version of normdnn-keras reads. "
                f"Install the version that exported it. ({error.errors()[0]['msg']})"
            ) from None

    @cached_property
    def _columns(self) -> dict[str, Feature]:
        return {one.name: one for one in (*requested(self.config), *histories(self.config))}

    @cached_property
    def _shared(self) -> set[str]:
        return self.config.shared

    def _signature(self, name: str, given: Mapping[str, Any]) -> tuple[str, list[str]]:
        """The signature for these columns, and its inputs."""
        if given.keys() <= self._dtypes.keys():
            return name, [own for own in self._columns if own in self._dtypes]
        return WITH_HISTORY[name], list(self._columns)

    def _chosen(self, output: Output) -> str | tuple[str, ...]:
        if output is not None and not isinstance(output, str) and len(output):
            return tuple(str(self._chosen(name)) for name in output)
        if output is None or output == self.config.label:
            return self._output
        if output not in self._outputs:
            raise NormDNNError(f"The model has no output {output!r}, only {_some(self._outputs)}.")
        return str(output)

    def predict(self, data: Data, output: Output = None) -> Request:
        """The request that scores each row."""
        values, rows = self._pick(data)
        self._check_absent(values, data, rows=rows)
        signature, names = self._signature(DEFAULT, values)
        return Request(signature, self._chosen(output), rows, self._cells(values, names, rows))

    def ids(self, data: Data) -> Request:
        """The request for each row's ids, as the network gets them."""
        request = self.predict(data)
        columns = {name: x for name, x in request.columns.items() if name in self._dtypes}
        return replace(request, signature="encode", output="ids", columns=columns)

    def rank(self, context: Data, candidates: Data, output: Output = None) -> Request:
        """The request that scores candidates in one context. A candidate's own column wins."""
        values, rows = self._pick(candidates)
        once, context_rows = self._pick(_one_row(context))
        if context_rows != 1:
            raise NormDNNError(f"A context is one row, but this one has {context_rows}.")
        self._check_absent(once | values, candidates, context, rows=rows)

        _, names = self._signature(RANK, once | values)
        context_names = self._shared.intersection(names)
        ranks = self._ranks and bool(context_names) and context_names.isdisjoint(values)
        shared_names = context_names if ranks else set()
        single = [
            name for name in names if name in shared_names or (name in once and name not in values)
        ]
        shared = self._cells(once, single, 1)
        columns = self._cells(values, [name for name in names if name not in shared], rows)
        if not columns and shared_names:
            # No input would tell the graph how many candidates there are.
            ranks, shared_names = False, set()
        for name in shared.keys() - shared_names:
            columns[name] = shared.pop(name).take(np.zeros(rows, np.int32))
        signature, _ = self._signature(RANK if ranks else DEFAULT, once | values)
        return Request(signature, self._chosen(output), rows, columns, shared)

    def _pick(self, data: Data) -> tuple[dict[str, Any], int]:
        """The model's columns among the data's, and the number of rows."""
        if getattr(data, "ndim", None) == 1 and hasattr(data, "items"):
            data = [dict(data.items())]  # A pandas series is one row.
        names = _names(data)
        known = self._bind(names)
        if len(set(names)) < len(names):
            for twice in (name for name in known.values() if names.count(name) > 1):
                raise NormDNNError(
                    f"The data has two columns called {twice!r}. Rename or drop one."
                )
        if isinstance(data, list | tuple):
            # Each row may spell the names in its own way.
            if self._bind(list(set(names) - self._columns.keys())):
                bind_row = cache(self._bind)
                data = [{n: row[own] for n, own in bind_row(tuple(row)).items()} for row in data]
            return {name: [row.get(name) for row in data] for name in known}, len(data)
        if not isinstance(data, Mapping):
            return {name: _bare(data[own]) for name, own in known.items()}, len(data)
        lengths = {name: _length(data[name]) for name in known.values() or names}
        if set(lengths.values()) == {None}:
            return {name: [data[own]] for name, own in known.items()}, 1
        if len(set(lengths.values())) > 1:
            examples = {length: name for name, length in lengths.items()}
            found = ", ".join(
                f"{name!r} has {'a single value' if length is None else length}"
                for length, name in examples.items()
            )
            raise NormDNNError(
                f"The columns differ in length: {found}. Give each a value for every row, "
                "or pass a list of dicts."
            )
        rows = next(iter(lengths.values()), 0) or 0
        return {name: data[own] for name, own in known.items()}, rows

    def _bind(self, names: Sequence[Any]) -> dict[str, str]:
        """The data's name for each of the model's columns that it has, found as in a file."""
        found = {name: name for name in names if name in self._columns}
        if len(found) in (len(names), len(self._columns)):
            return found
        text = [name for name in names if isinstance(name, str)]
        return bind(self._columns, text, [column.name for column in self.config.columns])

    def _check_absent(self, found: Mapping[str, Any], *sources: Data, rows: int) -> None:
        """An absent column is missing in every row, unless it looks like a mistake."""
        if found.keys() >= self._dtypes.keys() or not rows:
            return
        absent = [name for name in self._columns if name in self._dtypes and name not in found]
        if not found and any(map(_names, sources)):
            raise NormDNNError(f"The data has none of the model's columns: {_some(absent)}.")
        if not self._reported.issuperset(absent):
            self._reported.update(absent)
            logger.warning("Absent columns are scored as missing: %s", _some(absent))

    def _cells(self, values: Mapping[str, Any], names: Any, rows: int) -> dict[str, pa.Array]:
        cells, few = {}, rows <= 4096
        alike: defaultdict[tuple[Any, ...], dict[str, pa.Array]] = defaultdict(dict)
        for name in names:
            feature = self._columns[name]
            role = feature.column.role
            array = to_arrow(values[name]) if name in values else pa.nulls(rows)
            kind = array.type
            if feature.verbatim and tensors.is_text(kind):
                # The graph rewrites text as `to_cells` would.
                cells[name] = array
            elif self._dtypes.get(name, tensors.DT_STRING) not in (
                tensors.DT_STRING,
                tensors.DT_FLOAT,
            ):
                cells[name] = self._exact(name, array)
            elif few and role in ("category", "number") and pa.types.is_primitive(kind):
                alike[role, feature.column.format, kind][name] = array
            else:
                cells[name] = feature.to_cells(array)
        for arrays in alike.values():
            cells |= self._convert_together(arrays, rows)
        return cells

    def _convert_together(self, arrays: dict[str, pa.Array], rows: int) -> dict[str, pa.Array]:
        """Converts columns of one role and type at once: a call costs more than 500 rows do."""
        feature = self._columns[next(iter(arrays))]
        try:
            cells = feature.to_cells(pa.concat_arrays(list(arrays.values())))
        except NormDNNError:
            # One by one, the error names the right column.
            return {name: self._columns[name].to_cells(array) for name, array in arrays.items()}
        return {name: cells.slice(i * rows, rows) for i, name in enumerate(arrays)}

    def _exact(self, name: str, array: pa.Array) -> pa.Array:
        """An integer or float64 input, which only a model from elsewhere has."""
        kind = tensors.ARROW_TYPES[self._dtypes[name]]
        try:
            array = array.cast(kind)
        except pa.ArrowException as error:
            raise NormDNNError(f"Column {name!r} must hold {kind} values: {error}") from None
        if pa.types.is_floating(kind):
            return array.fill_null(np.nan)
        if array.null_count:
            raise NormDNNError(f"Column {name!r} is an integer input, which cannot be missing.")
        return array


def _names(data: Data) -> list[Any]:
    if isinstance(data, pa.Table | pa.RecordBatch):
        return data.column_names
    if isinstance(data, list | tuple) and all(isinstance(row, Mapping) for row in data):
        return list({name: None for row in data for name in row})
    if hasattr(data, "keys"):
        return list(data.keys())
    raise NormDNNError(
        f"Cannot read rows from this {type(data).__name__}. Pass a DataFrame, an Arrow table, "
        "a dict of columns or a list of dicts."
    )


def _bare(column: Any) -> Any:
    """Arrow converts a series' values faster than the series. Times keep theirs, for the zone."""
    dtype = getattr(column, "dtype", None)
    return column if dtype is None or dtype.kind == "M" else column.values


def _length(values: Any) -> int | None:
    """A column's length, or None for a single value."""
    if isinstance(values, _SINGLE) or getattr(values, "ndim", 1) == 0:
        return None
    return len(values) if hasattr(values, "__len__") else None


def _one_row(context: Data) -> Data:
    """A dict or a pandas series holds values, each of which may be wrapped in a list of one."""
    if not isinstance(context, Mapping) and getattr(context, "ndim", None) != 1:
        return context
    return [
        {
            name: next(iter(value)) if _length(value) == 1 else value
            for name, value in context.items()
        }
    ]


def _some(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:8])) + f" and {len(names) - 8} more" * (len(names) > 8)

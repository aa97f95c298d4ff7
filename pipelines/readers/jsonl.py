"""JSON Lines. Members of nested objects are columns named `object.member`."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from normdnn_keras.pipelines.features import cells
from normdnn_keras.pipelines.readers.base import Rejected, Rows, Wanted, flatten
from normdnn_keras.pipelines.readers.lines import MAX_LINE_BYTES, Text
from normdnn_keras.pipelines.readers.text import TextFile, TextLayout


def is_json_lines(head: bytes) -> bool:
    """Whether the first line starts an object, or most of those after it are one."""
    first = head.splitlines()[:20]
    objects = sum(re.fullmatch(rb'\s*\{\s*".*:.*\}\s*', line) is not None for line in first)
    return re.match(rb'\s*\{\s*["}]', head) is not None or 2 * objects > len(first)


@dataclass(frozen=True)
class JsonLines(TextLayout):
    """A file with one object on each line.

    Attributes:
        schema: The types of the keys on the first lines, where they have one type each.
        lists_keys: Whether to parse the keys that are not wanted too, to learn their names.
    """

    schema: pa.Schema
    lists_keys: bool
    keyed = True

    @classmethod
    def sniff(cls, file: TextFile, head: bytes, lists_keys: bool) -> "JsonLines":
        objects, _, _ = _load(Text(head))
        types = {key: _type_of([row.get(key) for row in objects]) for key in _keys(objects)}
        schema = pa.schema({key: kind for key, kind in types.items() if kind is not None})
        return cls(tuple(_keys([dict(_leaves(row)) for row in objects])), file, schema, lists_keys)

    def parse(self, text: Text, wanted: Wanted | None) -> Rows:
        attempts = ("infer", "ignore")[not self.lists_keys :] if wanted else ("error",)
        for others in attempts:
            if (found := self._typed(text, wanted, others)) is not None:
                return found
        objects, records, rejected = _load(text)
        rows = [dict(_leaves(row)) for row in objects]
        keys = _keys(rows)
        table = pa.table({key: _exact([row.get(key) for row in rows]) for key in wanted or keys})
        return Rows(table, len(text.line_ends), lambda n: text.locate(records[n]), rejected, keys)

    def _typed(self, text: Text, wanted: Wanted | None, others: str) -> Rows | None:
        """Arrow's fast parse, unless a line is malformed or its types differ from the first."""
        if (text.bytes[text.record_starts[text.filled]] != ord("{")).any():
            return None
        names = list(wanted or self.names)
        numbers = {name for name, column in (wanted or {}).items() if column.role == "number"}
        roots = {name.partition(".")[0] for name in names} | set(names)
        fields = [
            field.with_type(pa.float64())
            if field.type == pa.int64() and field.name in numbers
            else field
            for field in self.schema
            if field.name in roots
        ]
        # Left to infer a wanted key's type, Arrow would respell text that looks like times.
        if not set(names) <= set(flatten(pa.schema(fields).empty_table()).column_names):
            return None
        try:
            table = pyarrow.json.read_json(
                pa.BufferReader(text.data),
                pyarrow.json.ReadOptions(use_threads=False, block_size=2 * MAX_LINE_BYTES),
                pyarrow.json.ParseOptions(
                    explicit_schema=pa.schema(fields), unexpected_field_behavior=others
                ),
            )
        except pa.ArrowException:
            return None
        table = flatten(table)
        keys = [key for key in table.column_names if table[key].null_count < len(table)]
        if self.lists_keys and others == "ignore":
            # Some unwanted key has several types, so only a few hundred lines are looked at.
            some = text.filled[:: -(len(text.filled) // 256 + 1)]
            objects, _, _ = _load(Text(b"\n".join(map(text.record, some))))
            keys = _keys([dict(_leaves(row)) for row in objects])
        table = table.select(names)
        ids = (table[name] for name in names if name not in numbers)
        if table.num_rows != len(text.filled) or any(np.any(cells.lost_digits(c)) for c in ids):
            return None
        return Rows(table, len(text.line_ends), lambda row: text.locate(text.filled[row]), [], keys)


def _load(text: Text) -> tuple[list[dict[str, Any]], list[int], list[Rejected]]:
    """The objects, their records, and the lines that are none.

    The standard parser keeps integers of any size, and NaN.
    """
    objects, records, rejected = [], [], []
    for index, record in enumerate(text.data.splitlines()):
        if not record.strip():
            continue
        try:
            row = json.loads(record.decode())
            if not isinstance(row, dict):
                raise ValueError(f"it is a {type(row).__name__}")
        except (ValueError, RecursionError) as error:
            line, shown = text.locate(index)
            cause = getattr(error, "msg", error)
            rejected.append(
                Rejected(line, None, f"the line is not a JSON object ({cause}).", shown)
            )
        else:
            objects.append(row)
            records.append(index)
    return objects, records, rejected


def _leaves(row: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in row.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _keys(rows: list[dict[str, Any]]) -> list[str]:
    """Every key that can name a column, in order of appearance."""
    keys = dict.fromkeys(key for row in rows for key in row)
    # An object that is null in some rows is no column beside its members.
    parents = {key[:end] for key in keys for end in range(len(key)) if key[end] == "."}
    hollow = {key for key in parents if key in keys and all(row.get(key) is None for row in rows)}
    return [
        key for key in keys if key not in hollow and key.encode(errors="replace").decode() == key
    ]


def _exact(values: list[Any]) -> pa.Array:
    """One column. Numbers that a float would round become text."""
    array = cells.to_arrow(values)
    return cells.from_objects(values) if np.any(cells.lost_digits(array)) else array


def _type_of(values: list[Any]) -> pa.DataType | None:
    for kind in (None, pa.uint64()):
        try:
            found = pa.array(values, kind).type
        except (pa.ArrowException, OverflowError, UnicodeError, TypeError):
            continue
        return pa.string() if found == pa.null() else found
    return None

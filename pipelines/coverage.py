"""Stops the scoring of a file in which a column that the model knew well has lost its meaning.

Such a file is well formed, and its scores look like any others.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines.dataset import EncodedData
from normdnn_keras.pipelines.features import cells, requested
from normdnn_keras.pipelines.vocabulary import FIRST_TOKEN_ID, MISSING_ID, UNSEEN_ID

LEAST_ROWS = 100
JUDGED_ROWS = 500

_NEXT_TO_ALL = 0.95
_MANY_VALUES, _MANY_IDS = 100, 10
_CLASSES = {"0": rb"[0-9]", "a": rb"[a-z]", "A": rb"[A-Z]", "é": rb"[\x80-\xff]"}


class Known(NamedTuple):
    """What an export records of a column that most rows have. None of it is a cell.

    Attributes:
        slot: Its first place among a row's ids.
        kinds: The kinds of character in its values, if they are tokens.
        turns_over: Whether its values are ids, of which any day may bring all new ones.
    """

    slot: int
    kinds: str | None
    turns_over: bool


def describe(data: EncodedData) -> dict[str, Known]:
    """The columns that the model knew well, by its validation rows."""
    raw, known = data.raw_sample(), {}
    ids = next(data.batches("valid", raw.num_rows))["ids"]
    fields = {field.name: field for field in data.fields}
    for one in requested(data.summary.data):
        column, field = one.column, fields[one.field_names[0]]
        slot = data.fields.slots[field.name]["ids"].start
        if np.mean(ids[:, slot] > MISSING_ID) < 0.5:
            continue
        kinds = None
        if column.role in ("category", "multi", "sequence"):
            separator = column.separator.encode() * (column.role != "category")
            kinds = _kinds(separator + b"".join(raw[column.name].to_pylist()))
        many = _MANY_IDS if "0" in (kinds or "") else _MANY_VALUES
        turns_over = field.size > many or bool(np.mean(ids[:, slot] >= FIRST_TOKEN_ID) < 0.5)
        known[column.name] = Known(slot, kinds, turns_over)
    return known


def check(
    where: str, known: Mapping[str, Known], samples: Iterable[tuple[pa.RecordBatch, np.ndarray]]
) -> None:
    """Takes samples of a file's cells and ids, until each column has looked right in one."""
    faults: dict[str, str] = {}
    for sample, ids in samples:
        found = {
            name: _fault(sample[name], ids[:, known[name].slot], known[name])
            for name in faults or known
        }
        if not (faults := {name: fault for name, fault in found.items() if fault}):
            return
    if faults:
        flags = " ".join(f"--accept {name!r}" for name in faults)
        said = " ".join(f"The column {name!r} {fault}" for name, fault in faults.items())
        raise NormDNNError(f"{where}: {said} To score the file as it is, give {flags}.")


def _fault(column: pa.Array, ids: np.ndarray, known: Known) -> str | None:
    if np.mean(ids == MISSING_ID) >= 0.99:
        return "is missing in next to all rows, but most training rows had it. Was it renamed?"
    if known.kinds is None:
        return None
    unseen: Sequence[bytes] = column.filter(ids == UNSEEN_ID).to_pylist()
    present = np.sum(ids != MISSING_ID)
    strange = [value for value in unseen if not set(_kinds(value)) <= set(known.kinds)]
    if len(strange) > present / 2:
        return f"has values such as {cells.show(strange[0])}, spelled unlike any in training."
    if len(unseen) >= _NEXT_TO_ALL * present and len(set(unseen)) > 1 and not known.turns_over:
        return f"has next to no value that training saw, but such as {cells.show(unseen[0])}."
    return None


def _kinds(text: bytes) -> str:
    """One character for each class that the text has, and each other character as it is."""
    found = [kind for kind, pattern in _CLASSES.items() if re.search(pattern, text)]
    return "".join(found + sorted(set(re.sub(b"|".join(_CLASSES.values()), b"", text).decode())))

"""Values of any type as canonical text or as numbers, for the features to make cells of.

A cell is a float32 (NaN is missing) for a number, several for a vector, and bytes (empty is
missing) for every other role. Files, data frames and the client's requests all pass through here,
so a value means the same wherever it came from.

Text is rewritten in three ways only, which the graph repeats for requests
written by hand: it is trimmed, `aliases` are replaced, and `WHOLE_NUMBER` loses its `.0`.
"""

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from normdnn_keras.config.data import Column, DataConfig
from normdnn_keras.errors import NormDNNError

CELLS = pa.dictionary(pa.int32(), pa.binary())

WHOLE_NUMBER = r"^(-?[0-9]+)\.0$"
"""An id that became a float. It is replaced by its first group."""

TRAILING_ZEROS = r"^(-?[0-9]+)(?:\.0+|(\.[0-9]*[1-9])0+)$"
"""What a decimal type pads a number with. It is replaced by its two groups."""

DECIMAL = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
NUMBER = rf"(?i)^(?:{DECIMAL}|[+-]?(?:inf|infinity|nan))$"

PLACEHOLDER = r"(?i)^(?:-*|[?.]|n[./]?a\.?|nat|null|none|nil|missing|unknown|0000-00-00.*)$"
"""Missing too, where a number or a time belongs. In a category it could be a real value."""

IF_MISSING = "If it means a missing value, add it to data.missing_values."
EMPTY = pa.scalar(b"")


def aliases(missing_values: Sequence[str]) -> dict[bytes, bytes]:
    """Whole tokens that stand for another. Booleans are 1 and 0, as TFRecord has to spell them."""
    booleans = dict.fromkeys((b"true", b"True", b"TRUE"), b"1")
    booleans |= dict.fromkeys((b"false", b"False", b"FALSE"), b"0")
    missing = dict.fromkeys(markers(missing_values), b"")
    return {text: missing.get(digit, digit) for text, digit in booleans.items()} | missing


def markers(missing_values: Sequence[str]) -> list[bytes]:
    """Every spelling of the missing values."""
    whole = [f"{value}.0" for value in missing_values if re.match(WHOLE_NUMBER, f"{value}.0")]
    return [value.encode() for value in (*missing_values, *whole) if value]


def show(value: bytes) -> str:
    """A value for a message: quoted, short, and without control characters."""
    return repr(value[:80].decode(errors="replace")) + "..." * (len(value) > 80)


def durations(name: str) -> NormDNNError:
    return NormDNNError(
        f"Column {name!r} holds durations, which each format stores in another unit. Save them as "
        f"numbers, such as seconds, or leave the column out with --drop {name!r}."
    )


def to_arrow(values: Any) -> pa.Array:
    """One Arrow array. Python objects of mixed types become text."""
    if isinstance(values, np.ndarray) and values.ndim == 2 and values.shape[1] > 1:
        return pa.FixedSizeListArray.from_arrays(to_arrow(values.ravel()), values.shape[1])
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        try:
            values = pa.array(values, from_pandas=True)
        except (pa.ArrowException, OverflowError, UnicodeError, TypeError):
            values = from_objects(list(values))
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def from_matrix(matrix: np.ndarray) -> pa.Array:
    """The cells of float32 vectors."""
    buffers = [None, pa.py_buffer(np.ascontiguousarray(matrix).ravel())]
    return pa.Array.from_buffers(pa.binary(4 * matrix.shape[1]), len(matrix), buffers)


def to_matrix(vectors: pa.Array) -> np.ndarray:
    """Undoes `from_matrix`."""
    width = vectors.type.byte_width // 4
    flat = np.frombuffer(
        vectors.buffers()[1] or b"", np.float32, len(vectors) * width, 4 * width * vectors.offset
    )
    return flat.reshape(-1, width)


def are_vectors(own: pa.Array) -> bool:
    return isinstance(own.type, pa.FixedSizeBinaryType)


def are_missing(own: pa.Array) -> np.ndarray:
    """Whether each cell, of any role, is missing."""
    if are_vectors(own):
        return np.isnan(to_matrix(own)).all(axis=1)
    return np.isnan(own.to_numpy()) if pa.types.is_floating(own.type) else ~is_present(own)


def taken(own: pa.DictionaryArray, rows: np.ndarray) -> pa.DictionaryArray:
    """Some rows' cells, with a dictionary of only theirs."""
    used = own.indices.take(rows).dictionary_encode()
    return pa.DictionaryArray.from_arrays(used.indices, own.dictionary.take(used.dictionary))


def to_numbers(
    array: pa.Array, column: Column, config: DataConfig
) -> tuple[np.ndarray, np.ndarray]:
    """Floats with NaN for missing values, and the positions of the values that are no numbers."""
    kind = array.type
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        numbers = array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        unreadable = np.empty(0, np.intp)
    else:
        cells = to_tokens(array, column, config)
        numbers, marked = parse_numbers(cells.dictionary)
        numbers, unreadable = numbers[np.asarray(cells.indices)], rows_with(cells, marked)
    if absent := numeric_markers(config.missing_values):
        numbers = np.where(np.isin(numbers, absent), np.nan, numbers)
    return numbers, unreadable


def parse_numbers(tokens: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The float64 of each token, and whether it is neither a number nor missing."""
    readable = matches(tokens, NUMBER)
    numbers = np.full(len(tokens), np.nan)
    numbers[readable] = tokens.filter(readable).view(pa.string()).cast(pa.float64())
    return numbers, ~readable if readable.all() else ~readable & ~matches(tokens, PLACEHOLDER)


def to_tokens(array: pa.Array, column: Column, config: DataConfig) -> pa.DictionaryArray:
    """Each value's canonical text, worked out once for each distinct value."""
    if not pa.types.is_dictionary(array.type):
        kind = array.type
        if not (pa.types.is_integer(kind) or kind in (pa.float32(), pa.float64())):
            array = spell(array, column, config.missing_values)
        array = array.dictionary_encode()
    tokens = _canonical(
        spell(array.dictionary, column, config.missing_values), config.missing_values
    )
    if column.format == "decimal":
        tokens = pc.replace_substring_regex(tokens, TRAILING_ZEROS, r"\1\2")
    indices = array.indices.cast(pa.int32())
    if indices.null_count:
        indices = indices.fill_null(len(tokens))
        tokens = pa.concat_arrays([tokens, pa.array([b""])])
    return pa.DictionaryArray.from_arrays(indices, tokens, safe=False)


def matches(tokens: pa.Array, pattern: str) -> np.ndarray:
    """Whether a regular expression is found in each token."""
    return np.asarray(pc.match_substring_regex(tokens, pattern))


def is_present(tokens: pa.Array) -> np.ndarray:
    """Whether each token is not missing."""
    return np.asarray(pc.binary_length(tokens)) > 0


def rows_with(cells: pa.DictionaryArray, marked: np.ndarray) -> np.ndarray:
    """The positions of the cells whose dictionary entry is marked."""
    return np.flatnonzero(marked[np.asarray(cells.indices)] if marked.any() else ())


def is_list(kind: pa.DataType) -> bool:
    """Whether a type is one of Arrow's lists."""
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def data(text: pa.Array) -> np.ndarray:
    """All the tokens' bytes."""
    return np.frombuffer(text.buffers()[2] or b"", np.uint8)


def _canonical(text: pa.Array, missing_values: tuple[str, ...]) -> pa.Array:
    # One look at the bytes spares most columns the slower passes.
    raw = data(text)
    if len(raw) and raw.min() <= ord(" "):
        text = pc.ascii_trim_whitespace(text.view(pa.string())).view(pa.binary())
    if (raw == ord(".")).any():
        text = pc.replace_substring_regex(text, WHOLE_NUMBER, r"\1")
    spellings, meanings = _alias_arrays(missing_values)
    found = pc.index_in(text, spellings)
    return text if found.null_count == len(text) else pc.coalesce(meanings.take(found), text)


@lru_cache(maxsize=16)
def _alias_arrays(missing_values: tuple[str, ...]) -> tuple[pa.Array, pa.Array]:
    table = aliases(missing_values)
    return pa.array(list(table)), pa.array(list(table.values()))


@lru_cache(maxsize=16)
def numeric_markers(missing_values: tuple[str, ...]) -> list[float]:
    """The missing values, such as -999, that are numbers themselves."""
    numbers, _ = parse_numbers(pa.array(missing_values, pa.binary()))
    return [number for number in numbers.tolist() if not math.isnan(number)]


def separator(column: Column) -> str:
    """What stands between the entries of a list in the column's cells."""
    return " " if column.role == "sparse" else column.separator


def unwrap(array: pa.Array) -> pa.Array:
    """Values without their dictionary or extension type, and a UUID as its usual text."""
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if array.type != pa.uuid():
        return array.storage if isinstance(array, pa.ExtensionArray) else array
    raw = b"".join(array.storage.fill_null(bytes(16)).to_pylist())
    digits = np.frombuffer(raw.hex().encode(), np.uint8).reshape(-1, 32)
    text = np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1).view("S36").ravel()
    return pa.array(text, pa.binary(), mask=np.asarray(array.is_null()))


def spell(array: pa.Array, column: Column, missing_values: tuple[str, ...] = ()) -> pa.Array:
    """Values as binary without nulls."""
    array = unwrap(array)
    kind = array.type
    if is_list(kind):
        return _join(array, column, missing_values)
    if pa.types.is_floating(kind):
        array = _spell_floats(array)
    elif pa.types.is_timestamp(kind):
        # Dropping the zone leaves UTC. Whole seconds are spelled alike whatever the unit.
        array = array.cast(pa.timestamp(kind.unit)).cast(pa.string())
        array = pc.replace_substring_regex(array, r"\.0+$", "")
    elif pa.types.is_decimal(kind):
        text = pc.replace_substring_regex(array.cast(pa.string()), r"^0E-\d+$", "0")
        array = pc.replace_substring_regex(text, TRAILING_ZEROS, r"\1\2")
    elif pa.types.is_duration(kind):
        raise durations(column.name)
    elif pa.types.is_boolean(kind):
        array = array.cast(pa.int8())
    try:
        if pa.types.is_primitive(array.type):
            array = array.cast(pa.string())
        array = array.cast(pa.binary())
    except pa.ArrowNotImplementedError:
        raise NormDNNError(
            f"Column {column.name!r} holds values of type {kind}. Flatten it, or drop it."
        ) from None
    return array.fill_null(EMPTY) if array.null_count else array


def _spell_floats(array: pa.Array) -> pa.Array:
    numbers = array.cast(pa.float64()).to_numpy(zero_copy_only=False)
    whole = (numbers == np.floor(numbers)) & (np.abs(numbers) < 2**63)
    digits = pa.array(np.where(whole, numbers, 0).astype(np.int64), mask=np.isnan(numbers))
    return pc.if_else(whole | np.isnan(numbers), digits.cast(pa.string()), array.cast(pa.string()))


def lost_digits(array: pa.Array) -> Any:
    """Whether each value is a float too large to tell neighbouring integers apart."""
    if not pa.types.is_floating(array.type):
        return ()
    numbers = array.to_numpy(zero_copy_only=False)
    return np.isfinite(numbers) & (np.abs(numbers) > 2.0 ** (np.finfo(numbers.dtype).nmant + 1))


def _join(lists: pa.Array, column: Column, missing_values: tuple[str, ...]) -> pa.Array:
    items = _canonical(spell(lists.flatten(), column, missing_values), missing_values)
    lengths = np.asarray(pc.list_value_length(lists).fill_null(0))
    offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    return pc.binary_join(pa.ListArray.from_arrays(offsets, items), separator(column).encode())


def from_objects(values: list[Any]) -> pa.Array:
    """Python objects as bytes, or as lists of bytes if any is a list."""

    def text(value: Any) -> bytes | None:
        if value is None or isinstance(value, bytes):
            return value
        if isinstance(value, str):
            try:
                return value.encode(errors="surrogateescape")
            except UnicodeError:
                return value.encode(errors="surrogatepass")
        if isinstance(value, float) and value.is_integer():
            return b"%d" % value
        # NaN, NaT and pandas' NA.
        return None if str(value) in ("nan", "NaT", "<NA>") else str(value).encode()

    sequences = (list, tuple, set, np.ndarray)
    if not any(isinstance(value, sequences) for value in values):
        return pa.array([text(value) for value in values], pa.binary())
    lists = (value if isinstance(value, sequences) else [value] for value in values)
    return pa.array([[text(item) for item in items] for items in lists], pa.list_(pa.binary()))

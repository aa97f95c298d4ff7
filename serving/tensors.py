"""Arrow arrays to TensorProtos and back, with no Python object for a cell."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines.features.cells import are_vectors, to_matrix
from normdnn_keras.serving import protos

DT_FLOAT, DT_DOUBLE, DT_INT32, DT_STRING, DT_INT64, DT_BOOL = (
    protos.DataType.values_by_name[f"DT_{name}"].number
    for name in ("FLOAT", "DOUBLE", "INT32", "STRING", "INT64", "BOOL")
)

ARROW_TYPES = {
    DT_FLOAT: pa.float32(),
    DT_DOUBLE: pa.float64(),
    DT_INT32: pa.int32(),
    DT_INT64: pa.int64(),
    DT_STRING: pa.large_binary(),
}
"""The types of input that a request can hold."""

VALUE_FIELDS = {
    DT_FLOAT: "float_val",
    DT_DOUBLE: "double_val",
    DT_INT32: "int_val",
    DT_INT64: "int64_val",
    DT_STRING: "string_val",
    DT_BOOL: "bool_val",
}
"""Where a TensorProto holds its values when it does not use `tensor_content`."""

_NUMBER_DTYPES = {kind.id: dtype for dtype, kind in ARROW_TYPES.items() if dtype != DT_STRING}
_OFFSET_TYPES: dict[int, np.dtype] = {
    pa.binary().id: np.dtype(np.int32),
    pa.string().id: np.dtype(np.int32),
    pa.large_binary().id: np.dtype(np.int64),
    pa.large_string().id: np.dtype(np.int64),
}


def is_text(kind: pa.DataType) -> bool:
    """Whether `write` takes an array of this type as strings."""
    return (kind.value_type if isinstance(kind, pa.DictionaryType) else kind).id in _OFFSET_TYPES


def plain(array: pa.Array) -> pa.Array:
    """An array that `write` takes, without its dictionary and with empty strings for nulls."""
    if isinstance(array, pa.DictionaryArray):
        array = array.dictionary_decode()
    return array.fill_null("") if array.null_count else array


def write(tensor: Any, array: pa.Array) -> Any:
    """Fills an empty TensorProto with a vector of text, of numbers without nulls, or of vectors."""
    array = plain(array)
    kind, start, length = array.type, array.offset, len(array)
    tensor.tensor_shape.dim.add(size=length)
    if are_vectors(array):
        tensor.tensor_shape.dim.add(size=kind.byte_width // 4)
        tensor.dtype, tensor.tensor_content = DT_FLOAT, to_matrix(array).tobytes()
        return tensor
    tensor.dtype = _NUMBER_DTYPES.get(kind.id, DT_STRING)
    if not length:
        return tensor
    if kind.id in _NUMBER_DTYPES:
        tensor.tensor_content = array.to_numpy().tobytes()
        return tensor
    # TensorFlow packs strings as all the lengths and then all the bytes, much as Arrow does.
    _, offset_buffer, data = array.buffers()
    offset_type = _OFFSET_TYPES[kind.id]
    offsets = np.frombuffer(offset_buffer, offset_type, length + 1, start * offset_type.itemsize)
    text = memoryview(data or b"")[offsets[0] : offsets[-1]]
    tensor.tensor_content = _varints(offsets[1:] - offsets[:-1]) + text
    return tensor


def read(tensor: Any) -> np.ndarray:
    """The values of a reply's TensorProto: bytes for strings, and otherwise numbers."""
    shape = [dim.size for dim in tensor.tensor_shape.dim]
    if tensor.dtype not in ARROW_TYPES:
        raise NormDNNError("The model's output is not a float32, float64, integer or string.")
    content = tensor.tensor_content
    if tensor.dtype == DT_STRING:
        if content:
            # The one string that a client asks for, after its length.
            start = next(i for i, byte in enumerate(content) if byte < 128) + 1
            return np.array([content[start:]], object).reshape(shape)
        return np.array(list(tensor.string_val), object).reshape(shape)
    dtype = ARROW_TYPES[tensor.dtype].to_pandas_dtype()
    if content:
        return np.frombuffer(content, dtype).reshape(shape).copy()
    return np.array(getattr(tensor, VALUE_FIELDS[tensor.dtype])[:], dtype).reshape(shape)


def chosen(output: str | tuple[str, ...], get: Callable[[str], np.ndarray]) -> np.ndarray:
    """One output, or several as the columns of a matrix."""
    return get(output) if isinstance(output, str) else np.stack(list(map(get, output)), axis=1)


def names_in(output: str | tuple[str, ...]) -> list[str]:
    return [output] if isinstance(output, str) else list(dict.fromkeys(output))


def _varints(numbers: np.ndarray) -> bytes:
    """Protobuf's encoding: seven bits a byte, with the eighth set on all but the last."""
    if numbers.max() < 128:
        return numbers.astype(np.uint8).tobytes()
    rest = numbers[:, None] >> np.arange(0, 35, 7)
    used = rest > 0
    used[:, 0] = True
    return np.where(rest > 127, rest & 127 | 128, rest).astype(np.uint8)[used].tobytes()

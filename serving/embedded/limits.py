"""How much one request may ask of the embedded server."""

import math
from collections.abc import Iterable
from typing import Any

from normdnn_keras.serving.status import ServingError
from normdnn_keras.serving.tensors import DT_FLOAT

MAX_BYTES = 64 * 2**20
"""A request's size, after decompression."""

MAX_ROWS = 100_000
"""The values of one input, or the examples of one request."""

MAX_DEPTH = 16
"""The dimensions of one input."""


def check_rows(name: str, rows: int) -> None:
    """Refuses an input with too many values."""
    if rows > MAX_ROWS:
        raise ServingError(f"{name} has {rows:,} values, past the limit of {MAX_ROWS:,}. Split it.")


def check_bytes(size: int) -> None:
    """Refuses a request that grows too large when it is expanded."""
    if size > MAX_BYTES:
        raise ServingError(f"The request is larger than {MAX_BYTES // 2**20} MiB. Split it.")


def _each(tensor: Any) -> int:
    """A vector of floats counts as one value."""
    shape = tensor.tensor_shape.dim
    return max(shape[1].size, 1) if len(shape) == 2 and tensor.dtype == DT_FLOAT else 1


def check_tensors(tensors: Iterable[tuple[str, Any]]) -> None:
    """Checks what TensorProtos would expand to: a short one repeats its last value."""
    repeated = 0
    for name, tensor in tensors:
        shape = tensor.tensor_shape.dim
        if len(shape) > MAX_DEPTH:
            raise ServingError(f"Input {name!r} has more than {MAX_DEPTH} dimensions.")
        size = math.prod(max(dim.size, 1) for dim in shape)
        check_rows(f"Input {name!r}", size // _each(tensor))
        check_bytes(4 * size)
        if strings := tensor.string_val:
            repeated += max(size - len(strings), 0) * len(strings[-1])
    check_bytes(repeated)

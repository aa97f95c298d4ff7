"""TF Serving's JSON for tensors and examples."""

import base64
import json
from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
from tensorflow.core.framework.tensor_pb2 import TensorProto

from normdnn_keras.serving import tensors
from normdnn_keras.serving.embedded import limits
from normdnn_keras.serving.status import ServingError

_TOKENS: dict[int, tuple[set[type], str]] = {
    tensors.DT_FLOAT: ({int, float}, "numbers (NaN if missing)"),
    tensors.DT_DOUBLE: ({int, float}, "numbers (NaN if missing)"),
    tensors.DT_INT32: ({int}, "integers"),
    tensors.DT_INT64: ({int}, "integers"),
    tensors.DT_BOOL: ({bool}, "booleans"),
    tensors.DT_STRING: ({str, dict}, 'strings ("" if missing)'),
}


def parse(body: bytes) -> dict[str, Any]:
    """A request's object. The standard library reads it, because it may hold a bare NaN."""
    try:
        request = json.loads(body.decode())
    except RecursionError:
        raise ServingError("The JSON is nested too deeply.") from None
    except ValueError as error:
        raise ServingError(f"The body is not JSON: {error}") from None
    if not isinstance(request, dict):
        raise ServingError("The body must be a JSON object.")
    name = request.setdefault("signature_name", "")
    if not isinstance(name, str) or not name.isprintable():
        raise ServingError("signature_name must be a string.")
    return request


def read_inputs(request: dict[str, Any], inputs: Mapping[str, Any]) -> dict[str, Any]:
    """A TensorProto for each input of a signature, from `instances` or `inputs`."""
    if ("instances" in request) == ("inputs" in request):
        raise ServingError("The body needs exactly one of 'instances' and 'inputs'.")
    if "inputs" in request:
        columns = _named(request["inputs"], inputs)
        if missing := sorted(set(inputs) - set(columns)):
            raise ServingError(f"Missing inputs: {missing}.")
    else:
        rows = [_named(row, inputs) for row in _list(request, "instances")]
        names = set(inputs)
        for position, row in enumerate(rows):
            if row.keys() != names:
                raise ServingError(
                    f"Instance {position}: missing inputs {sorted(names - row.keys())}, "
                    f"unknown inputs {sorted(row.keys() - names)}."
                )
        columns = {name: [row[name] for row in rows] for name in names}
    return {name: _tensor(name, columns[name], info.dtype) for name, info in inputs.items()}


def write_outputs(outputs: dict[str, np.ndarray], *, by_row: bool) -> dict[str, Any]:
    """A predict reply. A single output loses its name."""
    values = {name: to_json(array, name.endswith("_bytes")) for name, array in outputs.items()}
    if by_row:
        lengths = {array.shape[:1] for array in outputs.values()}
        if len(lengths) > 1 or () in lengths:
            raise ServingError("The outputs do not form rows. Send 'inputs', not 'instances'.")
    if len(values) == 1:
        return {"predictions" if by_row else "outputs": next(iter(values.values()))}
    if not by_row:
        return {"outputs": values}
    rows = zip(*values.values(), strict=True)
    return {"predictions": [dict(zip(values, row, strict=True)) for row in rows]}


def to_json(array: np.ndarray, as_bytes: bool = False) -> Any:
    """Nested lists. A float32 gets the fewest digits that identify it."""

    def text(cell: bytes) -> Any:
        return (
            {"b64": base64.b64encode(cell).decode()} if as_bytes else cell.decode(errors="replace")
        )

    if array.dtype == object:
        return np.vectorize(text, [object])(array).tolist()
    return (array.astype(str).astype(float) if array.dtype == np.float32 else array).tolist()


def read_examples(request: dict[str, Any], target: Any) -> None:
    """Fills an Input message from `context` and `examples`."""
    with_context = target.example_list_with_context
    _fill_example(with_context.context, request.get("context", {}))
    for example in _list(request, "examples"):
        _fill_example(with_context.examples.add(), example)


def _fill_example(example: Any, features: Any) -> None:
    """The token picks a feature's type: `3` and `true` are int64, and `3.0` a float."""
    if not isinstance(features, dict):
        raise ServingError("A context or an example must be an object of features.")
    for name, value in features.items():
        values = value if isinstance(value, list) else [value]
        kinds = set(map(type, values))
        try:
            feature = example.features.feature[name]
            if kinds and kinds <= {int, bool}:
                feature.int64_list.value.extend(map(int, values))
            elif kinds == {float}:
                feature.float_list.value.extend(values)
            elif kinds <= {str, dict}:
                feature.bytes_list.value.extend(map(_bytes, values))
            else:
                raise ValueError("it must hold only integers, only floats or only strings")
        except ValueError as error:
            raise ServingError(f"Feature {name!r}: {error}.") from None


def _list(request: dict[str, Any], key: str) -> list[Any]:
    rows = request.get(key)
    if not isinstance(rows, list) or not rows:
        raise ServingError(f"{key!r} must be a list that is not empty.")
    limits.check_rows(repr(key), len(rows))
    return rows


def _named(value: Any, inputs: Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(value, dict) and not _is_b64(value):
        return value
    if len(inputs) != 1:
        raise ServingError(f"Expected an object with the inputs {sorted(inputs)}.")
    return dict.fromkeys(inputs, value)


def _tensor(name: str, value: Any, dtype: int) -> Any:
    if dtype not in _TOKENS:
        raise ServingError(f"The type of input {name!r} cannot be sent as JSON.")
    tensor = TensorProto(dtype=dtype)
    values, kinds = [value], {type(value)}
    while list in kinds:
        if len(tensor.tensor_shape.dim) == limits.MAX_DEPTH:
            raise ServingError(f"Input {name!r} is nested too deeply.")
        if len(kinds) > 1 or len(set(map(len, values))) > 1:
            raise ServingError(f"The lists of input {name!r} differ in shape.")
        limits.check_rows(f"Input {name!r}", len(values))
        tensor.tensor_shape.dim.add(size=len(values[0]))
        values = list(chain.from_iterable(values))
        kinds = set(map(type, values))
    allowed, description = _TOKENS[dtype]
    if not kinds <= allowed:
        raise ServingError(f"Input {name!r} must hold {description}.")
    try:
        field = getattr(tensor, tensors.VALUE_FIELDS[dtype])
        field.extend(list(map(_bytes, values)) if dtype == tensors.DT_STRING else values)
    except (ValueError, OverflowError) as error:
        raise ServingError(f"Input {name!r}: {error}.") from None
    return tensor


def _is_b64(value: dict[str, Any]) -> bool:
    return len(value) == 1 and isinstance(value.get("b64"), str)


def _bytes(value: str | dict[str, Any]) -> bytes:
    if isinstance(value, str):
        return value.encode()
    if not _is_b64(value):
        raise ValueError('an object in place of a string must be {"b64": "..."}')
    return base64.b64decode(value["b64"], validate=True)

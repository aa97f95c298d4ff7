"""Rows without their lists' padding, as shards hold them."""

from typing import Any

import numpy as np
import pyarrow as pa

from normdnn_keras.fields import Schema
from normdnn_keras.storage.arrays import Arrays

_PADDING = {"ids": -1, "values": 0}


def packed(rows: Arrays, fields: Schema) -> dict[str, Any]:
    """Each matrix that has lists as one list a row, beside those lists' `lengths`."""
    if not (lists := [fields.slots[field.name] for field in fields if field.is_list]):
        return rows
    lengths = np.stack([(rows["ids"][:, x["ids"]] >= 0).sum(1, np.int16) for x in lists], 1)
    result: dict[str, Any] = rows | {"lengths": lengths}
    for matrix, used in _used(result["lengths"], fields).items():
        offsets = np.append(0, used.sum(1, np.int32).cumsum(dtype=np.int64))
        result[matrix] = pa.LargeListArray.from_arrays(offsets, rows[matrix][used])
    return result


def unpacked(rows: dict[str, Any], fields: Schema) -> Arrays:
    if "lengths" not in rows:
        return rows
    result = dict(rows)
    for matrix, used in _used(result.pop("lengths"), fields).items():
        flat = rows[matrix].flatten().to_numpy()
        result[matrix] = np.full(used.shape, _PADDING[matrix], flat.dtype)
        result[matrix][used] = flat
    return result


def _used(lengths: np.ndarray, fields: Schema) -> Arrays:
    masks: Arrays = {}
    for field, own in zip((f for f in fields if f.is_list), lengths.T, strict=True):
        for matrix, slots in fields.slots[field.name].items():
            if matrix not in masks:
                masks[matrix] = np.ones((len(lengths), fields.widths[matrix]), bool)
            masks[matrix][:, slots] = np.arange(field.length, dtype=np.int16) < own[:, None]
    return masks

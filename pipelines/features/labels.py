"""The many spellings of a label."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from normdnn_keras.config.data import Column, DataConfig
from normdnn_keras.pipelines.features import cells
from normdnn_keras.pipelines.features.number import Number

_YES = pa.array(["true", "t", "yes", "y"])
_NO = pa.array(["false", "f", "no", "n"])
_TEXT = Column(name="label", role="category")


def to_labels(array: pa.Array, config: DataConfig) -> np.ndarray:
    """float32 labels, binary ones as 0 and 1, with NaN for those that cannot be read."""
    if config.labels == "real":
        return np.asarray(Number(Column(name="label", role="number"), config).convert(array)[0])
    text = cells.to_tokens(array, _TEXT, config)
    return read_binary(text.dictionary, config)[np.asarray(text.indices)]


def read_binary(tokens: pa.Array, config: DataConfig) -> np.ndarray:
    """As `to_labels`, for canonical tokens on a binary scale."""
    lower = _lower(tokens)
    if config.positive is not None:
        wanted = cells.to_tokens(pa.array([config.positive, config.label]), _TEXT, config)
        positive, header = _lower(wanted.dictionary_decode())
        yes = np.asarray(pc.equal(lower, positive))
        # A header repeated among the rows is no negative.
        no = cells.is_present(tokens) & np.asarray(pc.not_equal(lower, header))
    else:
        numbers, _ = cells.parse_numbers(tokens)
        yes = (numbers == 1) | np.asarray(pc.is_in(lower, _YES))
        no = (numbers == (-1 if config.labels == "-1/1" else 0)) | np.asarray(pc.is_in(lower, _NO))
    return np.select([yes, no], [1, 0], np.nan).astype(np.float32)


def expectation(config: DataConfig) -> str:
    """What a label should have been, to end a sentence."""
    if config.labels == "real":
        return "a finite number."
    if config.positive is not None:
        return "a value, but the column's name."
    negative = "-1" if config.labels == "-1/1" else "0"
    return f"{negative} or 1, false or true, no or yes. See data.labels and data.positive."


def _lower(tokens: pa.Array) -> pa.Array:
    return pc.ascii_lower(tokens.view(pa.string()))

"""The many spellings of a label."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from normdnn_keras.config.data import Column, DataConfig
from normdnn_keras.pipelines.features import cells

_YES = pa.array(["true", "t", "yes", "y"])
_NO = pa.array(["false", "f", "no", "n"])
_TEXT = Column(name="label", role="category")
_NUMBER = Column(name="label", role="number")

IF_BLANK = "If a blank label means no click, give --set data.blank_is_negative=true."


def to_labels(array: pa.Array, config: DataConfig) -> np.ndarray:
    """float32 labels, binary ones as 0 and 1, with NaN for those that cannot be read.

    Clicks out of impressions are still counts here.
    """
    if config.labels != "real":
        config = with_classes(config)
    if config.labels in ("real", "rate") or config.threshold is not None:
        numbers, unreadable = cells.to_numbers(array, _NUMBER, config)
        is_blank = np.isnan(numbers)
        is_blank[unreadable] = False
        labels = _from_numbers(numbers, config)
    else:
        text = cells.to_tokens(array, _TEXT, config)
        codes = np.asarray(text.indices)
        labels = read_binary(text.dictionary, config)[codes]
        is_blank = ~cells.is_present(text.dictionary)[codes]
    return np.where(is_blank, np.float32(0), labels) if config.blank_is_negative else labels


def with_classes(config: DataConfig) -> DataConfig:
    """A 0 or a -1 that stands for a missing feature is still a label."""
    kept = tuple(value for value in config.missing_values if value not in ("0", "1", "-1"))
    return config.model_copy(update={"missing_values": kept})


def _from_numbers(numbers: np.ndarray, config: DataConfig) -> np.ndarray:
    with np.errstate(over="ignore"):
        labels = numbers.astype(np.float32)
    if config.threshold is not None:
        return np.where(np.isfinite(labels), labels >= np.float32(config.threshold), labels)
    if config.labels == "rate":
        labels[(labels < 0) | (labels > (np.inf if config.impressions else 1))] = np.nan
    return labels


def with_implied(found: dict[str, np.ndarray], config: DataConfig) -> dict[str, np.ndarray]:
    """Without a click there was no purchase, whether or not the log says so."""
    found, implies = dict(found), config.implies or {}
    for label, implied in [*implies.items()] * len(implies):
        if label != config.label and {label, implied} <= found.keys():
            is_ruled_out = np.isnan(found[label]) & (found[implied] == 0)
            found[label] = np.where(is_ruled_out, np.float32(0), found[label])
    return found


def to_rates(clicks: np.ndarray, impressions: np.ndarray) -> np.ndarray:
    """NaN where there are more clicks than impressions."""
    rates = clicks / np.where(impressions > 0, impressions, 1)
    return np.where(clicks <= impressions, rates, np.nan).astype(np.float32)


def read_binary(tokens: pa.Array, config: DataConfig) -> np.ndarray:
    """As `to_labels`, for canonical tokens on a binary scale."""
    lower = _lower(tokens)
    if config.positive is not None:
        wanted = cells.to_tokens(pa.array([config.positive]), _TEXT, config)
        yes = np.asarray(pc.equal(lower, _lower(wanted.dictionary_decode())[0]))
        no = cells.is_present(tokens)
    else:
        numbers, _ = cells.parse_numbers(tokens)
        yes = (numbers == 1) | np.asarray(pc.is_in(lower, _YES))
        if config.labels == "count":
            yes |= (numbers > 1) & (numbers == np.floor(numbers)) & np.isfinite(numbers)
        no = (numbers == (-1 if config.labels == "-1/1" else 0)) | np.asarray(pc.is_in(lower, _NO))
    return np.select([yes, no], [1, 0], np.nan).astype(np.float32)


def expectation(config: DataConfig) -> str:
    """What a label should have been, to end a sentence."""
    if config.labels == "real" or config.threshold is not None:
        return "a finite number."
    if config.impressions:
        return f"a number of clicks from 0 to the row's {config.impressions!r}."
    if config.labels in ("rate", "count"):
        return "a rate from 0 to 1." if config.labels == "rate" else "a count of clicks."
    negative = "-1" if config.labels == "-1/1" else "0"
    return (
        f"{negative} or 1, false or true, no or yes. For counts of clicks, set data.labels: count."
    )


def _lower(tokens: pa.Array) -> pa.Array:
    return pc.ascii_lower(tokens.view(pa.string()))

"""Tells lists from single values, and finds how they are written."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from normdnn_keras.config.data import MAX_VECTOR
from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines.detection.sample import Values
from normdnn_keras.pipelines.features import cells
from normdnn_keras.pipelines.features.vector import split_text
from normdnn_keras.pipelines.readers.delimited import SPELLINGS

LOCAL_NUMBER = "|".join(SPELLINGS.values())

_ENTRY = rf"[^\s:|;,^]+:{cells.DECIMAL}"


def is_vector(values: Values) -> bool:
    """Whether the cells are lists of fractions, as an embedding is."""
    if values.kind is not None:
        is_float = pa.types.is_floating(getattr(values.kind, "value_type", pa.null()))
        return is_float and values.matching(r"\.") > 0.5
    head = values.tokens[:200]
    numbers = cells.matches(
        head, rf"^[\[{{]? *{cells.DECIMAL}(?:[|;,\s]+{cells.DECIMAL}){{2,}} *[\]}}]?$"
    )
    return bool((numbers & cells.matches(head, r"\.\d*[1-9].*\.\d*[1-9]")).sum() > len(head) / 2)


def vector_length(values: Values) -> int | None:
    """The numbers in a cell, if next to all have as many."""
    lengths = np.asarray(pc.list_value_length(split_text(values.tokens[:1000])).drop_null())
    usual = int(np.bincount(lengths, minlength=1).argmax())
    if usual > MAX_VECTOR:
        raise NormDNNError(
            f"Column {values.name!r} has vectors of {usual:,} numbers. The limit is {MAX_VECTOR:,}."
        )
    return usual if usual and np.mean(lengths == usual) >= 0.9 else None


def printed(values: Values) -> np.ndarray:
    """The cells that show a column to hold lists as Python or PostgreSQL prints them."""
    marked = cells.matches(values.tokens, r"^(?:\[.*[, ].*\]|\{.*,.*\}|\(['\"].*,.*\))$")
    whole = r"(?s)^(?:\[[^{}]*\]|\{[^{}:]*\}|\(.*\))$"
    return marked & (marked.any() and values.matching(whole) > 0.9)


def are_weighted(values: Values) -> bool:
    """Whether the cells are `token:value` entries between spaces. Other separators are an error."""
    head = values.tokens[:200]
    entries = cells.matches(head, rf"^{_ENTRY}(?:[|;,^\s]+{_ENTRY})*$")
    if entries.mean() < 0.95 or cells.matches(head, r":-?\d*\.\d").mean() < 0.5:
        return False
    if (marked := cells.matches(values.tokens, "[|;,^]")).any():
        raise NormDNNError(
            f"Column {values.name!r} holds a list of tokens with weights, such as "
            f"{values.examples(marked)}. Put spaces between the entries. To keep each entry as a "
            f"token, set data.columns: [{{name: {values.name!r}, role: multi}}] and its separator."
        )
    return True


def find_separator(values: Values) -> str | None:
    if values.matching(r"^[\[{(].*[\]})]$") > 0.9:
        return None
    for separator in "|;,^ ":
        has_it = np.asarray(pc.match_substring(values.tokens, separator))
        if values.share(has_it) < 0.01:
            continue
        lists = pc.split_pattern(values.tokens, separator)
        lengths = np.unique(pc.list_value_length(lists))
        tokens = pc.ascii_trim_whitespace(lists.flatten().view(pa.string())).unique()
        # Words that recombine are a list, and so are ids in varying numbers. Prose is neither.
        recombine = len(tokens) < len(values.tokens)
        are_ids = cells.matches(tokens, r"^[\w.:-]*\d[\w.:-]*$").mean() > 0.95
        if separator == "|":
            is_list = len(lengths) > 1 or recombine
        elif separator == " ":
            is_list = (are_ids or 3 * len(tokens) < len(values.tokens)) and len(lengths) > 2
        else:
            is_list = (recombine and len(lengths) > 1) or (are_ids and len(lengths) > 2)
        # Lists that were padded or cut to one length.
        is_list |= lengths[0] > 2 and (are_ids or 3 * len(tokens) < len(values.tokens))
        if is_list and (len(lengths) > 4 or values.matching(LOCAL_NUMBER) < 0.95):
            return separator
    return None

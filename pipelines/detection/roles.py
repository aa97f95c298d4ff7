"""A column's role, from its values and its name."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from normdnn_keras.config.data import Column, Role
from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines.detection import integers, lists, times
from normdnn_keras.pipelines.detection.sample import Sample, Values
from normdnn_keras.pipelines.features import cells

# In fewer rows, any column may have all its values alike or all different.
_FEW_ROWS = 20
_ROW_WORDS = "row index idx unnamed impression imp request req event uuid guid"
_ENTITY_WORDS = "user uid customer device item ad product session visitor cookie ip query"
_DURATION = r"^(?:-?\d+ days?,? \+?\d+:\d\d:\d\d|-?P\d+DT\d+H\d+M)"
_WITH_UNIT = (
    r"^(?:(?:\$|€|£|¥|[A-Z]{3} ) ?-?[\d.,]+|-?[\d.,]+ ?(?:%|\$|€|£|¥)|-?[\d.,]+ \S{1,8}"
    r"|-?\d+\.\d+[a-zA-Z]{1,3})$"
)


def choose(values: Values, sample: Sample, label: np.ndarray, keep: bool) -> Column:
    """The column with its role and the reason for it. With `keep`, even if it seems useless."""

    def column(role: Role, reason: str) -> Column:
        return Column(name=values.name, role=role, reason=reason)

    is_duration = values.kind is not None and pa.types.is_duration(values.kind)
    if (
        is_duration
        or cells.matches(values.tokens[:20], _DURATION).sum() > len(values.tokens[:20]) / 2
    ):
        raise cells.durations(values.name)
    if not keep and _is_index(values):
        return column("drop", "a data frame's index")
    if values.kind is not None and not len(values.tokens):
        return column("drop", f"values of type {values.kind} are not supported")
    if lists.is_vector(values):
        if length := lists.vector_length(values):
            return Column(name=values.name, role="vector", reason="lists of floats", length=length)
        return column("drop", "lists of floats that differ in length")
    if values.kind is not None:
        return column("multi", "lists")
    if not len(values.tokens):
        if sample.complete and not keep:
            return column("drop", "always missing")
        role: Role = "number" if values.is_named(integers.QUANTITY_WORDS) else "category"
        return column(role, "always missing in the sample, but later rows may have values")
    if (
        len(values.tokens) == 1
        and values.present == sample.rows > 1
        and sample.complete
        and not keep
    ):
        return column("drop", "constant")
    if spelling := times.find_format(values):
        reason = f"times such as {values.examples()}"
        return Column(name=values.name, role="timestamp", reason=reason, format=spelling)
    is_numeric = _is_numeric(values)
    if not is_numeric and lists.are_weighted(values):
        return column("sparse", "token:value entries")
    if not is_numeric and (separator := lists.find_separator(values)):
        reason = f"tokens joined by {separator!r}"
        return Column(name=values.name, role="multi", reason=reason, separator=separator)
    if not is_numeric:
        _refuse_disguises(values)
    if not keep and _is_row_id(values, sample, is_numeric):
        return column("drop", "row id: its values do not repeat")
    if is_numeric:
        return column(*integers.id_or_number(values, label))
    return column("category", f"text, {len(values.tokens):,} distinct in the sample")


def with_decimals(column: Column, values: Values) -> Column:
    """Notes that a category's numbers are padded to one scale, which other formats do not keep."""
    if column.role != "category" or column.hash_buckets:
        return column
    is_padded = False
    if values.declared is not None and pa.types.is_decimal(values.declared):
        is_padded = values.declared.scale > 0
    elif point := re.fullmatch(rb"-?\d+\.(\d\d+)", b"".join(values.tokens[:1].to_pylist())):
        is_padded = values.matching(rf"^-?\d+\.\d{{{len(point[1])}}}$") == 1
    return column.model_copy(update={"format": "decimal"}) if is_padded else column


def _is_index(values: Values) -> bool:
    """Whether pandas wrote the column by itself. After `concat` or `sample` it may well repeat."""
    if re.fullmatch(r"__index_level_\d+__", values.name):
        return True
    if not re.fullmatch(r"unnamed_1|Unnamed: 0(?:\.\d+)?|index|level_0", values.name):
        return False
    counts_on = np.mean(np.diff(values.per_row(values.numbers), prepend=0) == 1) > 0.5
    return values.matching(r"^\d+$") == 1 and (values.name != "index" or bool(counts_on))


def _is_numeric(values: Values) -> bool:
    """Whether the values are numbers, but for placeholders and a few broken cells."""
    # Most columns of text show it in their first values, which spares parsing the rest.
    if len(values.tokens) > 1000 and cells.matches(values.tokens[:1000], cells.NUMBER).mean() < 0.5:
        return False
    is_number = ~np.isnan(values.numbers)
    is_other = ~is_number & ~cells.matches(values.tokens, cells.PLACEHOLDER)
    numbers, others = int(is_number.sum()), int(is_other.sum())
    if not others:
        return numbers > 0
    has_fractions = not integers.are_whole(values)
    if others <= 2 and (numbers > integers.FEW_VALUES or (has_fractions and numbers > 2 * others)):
        return True
    return others <= numbers // 10 and values.share(is_other) <= 0.05


def _refuse_disguises(values: Values) -> None:
    """Stops at numbers and lists that would pass for categories, and so lose their meaning."""
    name = values.name
    keep = f"To keep it as text, set data.columns: [{{name: {name!r}, role: category}}]."
    if (marked := lists.printed(values)).any():
        raise NormDNNError(
            f"Column {name!r} holds printed lists such as {values.examples(marked)}. Join the "
            f"tokens with '|', or save the data as Parquet or JSON Lines. {keep}"
        )
    if len(values.tokens) <= integers.FEW_VALUES and not values.is_named(integers.QUANTITY_WORDS):
        return
    marked = np.isnan(values.numbers)
    if values.is_named(integers.ID_WORDS) or values.matching(r"^\d+\.\d+\.\d\d?(?:\.|$)"):
        return
    if values.matching(lists.LOCAL_NUMBER) >= 0.95:
        raise NormDNNError(
            f"Column {name!r} holds numbers such as {values.examples(marked)}, whose decimal mark "
            f"is unclear. Set data.decimal to ',' or '.'. {keep}"
        )
    units = pc.replace_substring_regex(values.tokens[:1000], r"[-\d., ]", "").unique()
    if (
        len(units) <= 3
        and len(values.tokens) > integers.FEW_VALUES
        and values.matching(_WITH_UNIT) >= 0.5
    ):
        raise NormDNNError(
            f"Column {name!r} holds numbers with a unit, such as {values.examples(marked)}. "
            f"Remove the unit. {keep}"
        )


def _is_row_id(values: Values, sample: Sample, is_numeric: bool) -> bool:
    distinct = len(values.tokens) / sample.rows
    if sample.rows < _FEW_ROWS or distinct < 0.95:
        return False
    if values.name.lower() == "id" or values.is_named(_ROW_WORDS):
        return not is_numeric or integers.are_whole(values)
    # Among many millions of users, a sample may not meet any twice.
    if distinct < 1 or (not sample.complete and values.is_named(_ENTITY_WORDS)):
        return False
    if not is_numeric:
        return True
    if not integers.are_whole(values) or values.is_named(integers.QUANTITY_WORDS):
        return False
    counts_rows = np.median(np.abs(np.diff(np.sort(values.numbers)))) == 1
    return counts_rows or values.is_named(integers.ID_WORDS) or integers.are_long(values)

"""Untyped rows to typed blocks, with the rows that cannot be read set aside."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from normdnn_keras.config.data import Column, DataConfig
from normdnn_keras.pipelines.dataset import tasks_of
from normdnn_keras.pipelines.features import cells, feature, labels, timestamps
from normdnn_keras.pipelines.features.position import to_places
from normdnn_keras.pipelines.readers.base import Rejected, Rows
from normdnn_keras.storage.arrays import Arrays, select


@dataclass(frozen=True)
class Block:
    """Consecutive rows. Each row of the input is either in `features` or in `rejected`.

    Attributes:
        features: `DataConfig.inputs` in order, as `Feature.convert` gives them.
        label: float32, with binary labels as 0 and 1. This and the next three are None when
            reading without labels, or when the configuration names no such column.
        weight: float32, times the impressions if the label is out of those.
        group: The cells of the group column.
        time: float64 seconds since 1970, or the column's own numbers if it holds no times.
        more: The further labels, with NaN where one is missing, and each row's `position`.
        lines: The lines or records consumed, blank and rejected ones included.
    """

    features: pa.RecordBatch
    label: np.ndarray | None
    weight: np.ndarray | None
    group: pa.DictionaryArray | None
    time: np.ndarray | None
    rejected: list[Rejected]
    lines: int
    more: Arrays


def needed(config: DataConfig, labelled: bool) -> list[Column]:
    """The columns to read, each with a role that keeps all that its uses need."""
    columns = {column.name: column for column in config.features}
    if labelled:
        if config.label:
            role = "category" if config.positive is not None else "number"
            columns[config.label] = Column(name=config.label, role=role)
        for one in config.other_labels:
            columns[one.name] = (_number if one.positive is None else _text)(one.name)
        for name in filter(
            None, (config.position, config.weight, config.label and config.impressions)
        ):
            columns.setdefault(name, _number(name))
        if config.time:
            columns.setdefault(config.time, _time_column(config, config.time))
        if config.group:
            columns[config.group] = Column(name=config.group, role="category")
    return list(columns.values())


def to_block(rows: Rows, bound: Mapping[str, str], config: DataConfig, labelled: bool) -> Block:
    """Types the rows. `bound` maps the configuration's names to the source's."""
    faults: dict[int, tuple[str, str]] = {}

    def values(name: str) -> pa.Array:
        return cells.to_arrow(rows.table[bound[name]])

    def blame(positions: np.ndarray, name: str, reason: Callable[[int], str]) -> None:
        for position in positions.tolist():
            if position not in faults:
                faults[position] = name, reason(position)

    def typed(column: Column) -> pa.Array:
        array, own = values(column.name), feature(column, config)
        result, unreadable = own.convert(array)
        blame(unreadable, column.name, lambda row: own.explain_row(array, row))
        return result

    def required(name: str, numbers: np.ndarray, what: str, rule: str) -> np.ndarray:
        def reason(row: int) -> str:
            value = rows.table[bound[name]].slice(row, 1)
            token = cells.to_tokens(cells.to_arrow(value), _text(name), config)[0].as_py()
            absent = f"no label. {labels.IF_BLANK}" if what == "label" else f"no {what}."
            return f"the {what} {cells.show(token)} is not {rule}" if token else absent

        blame(np.flatnonzero(~np.isfinite(numbers)), name, reason)
        return numbers

    def amounts(name: str, what: str) -> np.ndarray:
        numbers = np.asarray(feature(_number(name), config).convert(values(name))[0])
        numbers = np.where(numbers >= 0, numbers, np.float32("nan"))
        return required(name, numbers, what, "a number from 0 up.")

    label = weight = group = time = None
    if labelled and (name := config.label):
        numbers = labels.to_labels(values(name), config)
        if config.impressions:
            weight = amounts(config.impressions, "count of impressions")
            numbers = labels.to_rates(numbers, weight)
        label = required(name, numbers, "label", labels.expectation(config))
    if labelled and (name := config.weight) and (weight is None or name != config.impressions):
        weight = amounts(name, "weight") * (1 if weight is None else weight)
    if labelled and (name := config.time):
        column = _time_column(config, name)
        time, unreadable = _seconds(values(name), column, config)
        blame(
            unreadable,
            name,
            lambda row: feature(column, config).explain_row(values(column.name), row),
        )
    if labelled and (name := config.group):
        group = typed(_text(name))
    more: Arrays = {}
    if labelled and label is not None:
        found = {str(config.label): label}
        for one in config.other_labels:
            own = config.for_label(one)
            found[one.name] = numbers = labels.to_labels(values(one.name), own)
            text = cells.to_tokens(values(one.name), _text(one.name), config)
            is_given = ~cells.matches(text.dictionary, cells.PLACEHOLDER)[np.asarray(text.indices)]
            required(one.name, np.where(is_given, numbers, 0), "label", labels.expectation(own))
        found = labels.with_implied(found, config)
        more = {task.key("label"): found[task.label] for task in tasks_of(config, "log")[1:]}
    if labelled and (name := config.position):
        numbers = np.asarray(typed(_number(name)))
        required(name, np.where(numbers < 0, np.nan, 0), "position", "a number from 0 up.")
        more["position"] = to_places(numbers)
    features = pa.record_batch({column.name: typed(column) for column in config.features})

    parts = [features, label, weight, group, time]
    rejected = list(rows.rejected)
    if faults:
        kept = np.delete(np.arange(rows.table.num_rows), list(faults))
        parts = [None if part is None else part.take(kept) for part in parts]
        more = select(more, kept)
        for position, (name, reason) in faults.items():
            line, text = rows.locate(position)
            rejected.append(Rejected(line, name, reason, text))
    features, label, weight, group, time = parts
    return Block(features, label, weight, group, time, sorted(rejected), rows.lines, more)


def _text(name: str) -> Column:
    return Column(name=name, role="category")


def _number(name: str) -> Column:
    return Column(name=name, role="number")


def _time_column(config: DataConfig, name: str) -> Column:
    for column in config.columns:
        if column.name == name and (column.role == "timestamp" or column.format):
            return column.model_copy(update={"role": "timestamp"})
    return _number(name)


def _seconds(array: pa.Array, column: Column, config: DataConfig) -> tuple[np.ndarray, np.ndarray]:
    """NaN for a missing time, and the positions of those that cannot be read."""
    if column.role == "number":
        seconds, unreadable = cells.to_numbers(array, column, config)
        return np.where(np.isfinite(seconds), seconds, np.nan), unreadable
    text, unreadable = feature(column, config).convert(array)
    return timestamps.to_seconds(text.dictionary, column.format)[
        np.asarray(text.indices)
    ], unreadable

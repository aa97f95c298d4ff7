"""Finds the time of the event among a log's timestamps. The other dates then become ages."""

import numpy as np

from normdnn_keras.config import Column, DataConfig
from normdnn_keras.pipelines.detection.matches import find_matches
from normdnn_keras.pipelines.detection.sample import Sample, Values
from normdnn_keras.pipelines.features import timestamps
from normdnn_keras.pipelines.features.age import serial_pace

_OTHER_DATES = """release released birth birthday dob born signup signed
register registered registration join joined publish published publication upload uploaded launch
launched install installed expire expires expiry expiration
since first last until end opened founded"""
_EVENTS = "event impression shown served request view log"
_OF_ONE_MOMENT = (
    "impression imp request req session event page search query auction day date hour week"
)
_FEWEST_TIMES = 5


def with_event_time(sample: Sample, config: DataConfig, stated: set[str]) -> DataConfig:
    """Sets `time` if it is open and a column fits. Columns whose role is `stated` keep it."""
    times = {
        c.name: seconds
        for c in config.columns
        if c.role == "timestamp" and c.name in sample.columns and c.format not in timestamps.CLOCKS
        for values in [sample.columns[c.name]]
        for seconds in [values.per_row(timestamps.to_seconds(values.tokens, c.format))]
    }
    own = {column.name for column in config.inputs}
    fitting = [
        name
        for name in times
        if name in own and _may_be_event_time(sample.columns[name], sample, config)
    ]

    def merit(name: str) -> tuple[bool, float, int]:
        """An event comes after the dates that describe its user and its item."""
        values = sample.columns[name]
        return values.is_named(_EVENTS), np.nanmedian(times[name]) // 86_400, len(values.tokens)

    if (event := config.time or max(fitting, key=merit, default=None)) is None:
        return config

    def described(column: Column) -> Column:
        if column.name not in times or column.name in stated:
            return column
        if column.name == event:
            return column.model_copy(update={"reason": f"the event time: {column.reason}"})
        return column.model_copy(update={"role": "age", "reason": f"other {column.reason}"})

    def counts_up(column: Column) -> bool:
        values = sample.columns.get(column.name)
        if column.role != "category" or values is None or values.matching(r"^\d+$") < 0.9:
            return False
        return serial_pace(values.per_row(values.numbers), times[event] // 3600) > 0

    serial = config.serial_ids
    if serial is None and event in times:
        serial = tuple(column.name for column in config.features if counts_up(column)) or None
    if config.matches is None:
        config = config.model_copy(update={"matches": find_matches(sample, config) or None})
    columns = tuple(map(described, config.columns))
    return config.model_copy(update={"time": event, "columns": columns, "serial_ids": serial})


def _may_be_event_time(values: Values, sample: Sample, config: DataConfig) -> bool:
    if len(values.tokens) < _FEWEST_TIMES or values.present < sample.rows / 2:
        return False
    if values.is_named(_OTHER_DATES):
        return False
    others = [
        sample.columns[c.name]
        for c in config.features
        if c.role == "category" and c.name in sample.columns
    ]
    return values.is_named(_EVENTS) or not any(
        _determines(other, values) for other in others if not other.is_named(_OF_ONE_MOMENT)
    )


def _determines(entity: Values, date: Values) -> bool:
    """Whether the date is an attribute of the entity, as a sign-up is of a user."""
    known = (entity.codes >= 0) & (date.codes >= 0)
    owner, dates = entity.codes[known], date.codes[known]
    one_of_them = np.zeros(len(entity.tokens), dates.dtype)
    one_of_them[owner] = dates
    again = len(owner) - len(np.unique(owner))
    return again >= len(owner) / 5 and int((one_of_them[owner] != dates).sum()) <= 0.02 * again

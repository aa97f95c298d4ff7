"""Gives every column a role, and checks the names in a configuration."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from normdnn_keras.config import presets
from normdnn_keras.config.data import Column, DataConfig
from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines.detection import markers, roles, times
from normdnn_keras.pipelines.detection.event_time import with_event_time
from normdnn_keras.pipelines.detection.leaks import find_leak
from normdnn_keras.pipelines.detection.sample import SAMPLE_ROWS, Sample, take_sample
from normdnn_keras.pipelines.detection.target import find_label, label_rows, restates_label
from normdnn_keras.pipelines.readers import Source, libfm, names
from normdnn_keras.threads import on_all_cores

_PRESET_ROWS = 5000
_LEAK_NOTE = "; all but gives away the label"


def infer(
    sources: Sequence[Source],
    config: DataConfig,
    *,
    check_leaks: bool = True,
    find_time: bool = False,
) -> DataConfig:
    """Completes a configuration. What it states already is checked and kept.

    Args:
        check_leaks: If false, a column that gives away the label is no error, and its `reason`
            says so.
        find_time: Look for the event time.
    """
    config = presets.apply(config)
    sample = take_sample(sources, config, _PRESET_ROWS if config.preset else SAMPLE_ROWS)
    if isinstance(sample.layout, libfm.LibFM) and libfm.ENTRIES in sample.columns:
        config = _libfm_columns(sample, config)
        if libfm.ENTRIES not in (column.name for column in config.columns):
            sample = take_sample(sources, config)
    sample, config = markers.settle(sample, config)
    config = find_label(sample, _check_names(sample, config))
    assert config.label is not None
    label = label_rows(sample, config)

    listed = {column.name: column for column in config.columns}
    is_full_list = config.label in listed
    order = [*listed, *sample.columns] if is_full_list else [*sample.columns, *listed]

    def describe(name: str) -> Column:
        if reason := _why_no_feature(name, config):
            column = listed.get(name, Column(name=name, role="drop"))
            column = column.model_copy(update={"role": "drop", "reason": reason})
        elif name in listed:
            column = listed[name].model_copy(update={"reason": listed[name].reason or "stated"})
        elif restates_label(sample.columns[name], sample, config, label):
            column = Column(name=name, role="drop", reason="follows from the label")
        elif not is_full_list:
            column = roles.choose(sample.columns[name], sample, label, keep=name in config.context)
        elif name not in (config.group, config.time):
            column = Column(name=name, role="drop", reason="not among the listed columns")
        else:
            column = Column(name=name, role="drop", reason="the group or the time")
        if name in sample.columns:
            column = _with_format(column, sample, config)
            if not is_full_list:
                column = roles.with_decimals(column, sample.columns[name])
            column = _with_leak(column, sample, config, label, check_leaks)
        return column

    update: dict[str, Any] = {"columns": tuple(on_all_cores(describe, dict.fromkeys(order)))}
    if sample.layout.keyed:
        gaps = [name for name, values in sample.columns.items() if values.present < sample.rows]
        gaps = [name for name in gaps if name != config.label]
        update["optional"] = tuple(dict.fromkeys([*config.optional, *gaps]))
    config = config.model_copy(update=update)
    return _check_features(with_event_time(sample, config, set(listed)) if find_time else config)


def _libfm_columns(sample: Sample, config: DataConfig) -> DataConfig:
    listed = {column.name: column for column in config.columns}
    if libfm.ENTRIES in listed:
        return config
    values = sample.columns[libfm.ENTRIES]
    if values.present == sample.rows and (count := libfm.count_fields(values.tokens)):
        reason = f"every libFM row has {count} one-hot entries"
        columns = [Column(name=n, role="category", reason=reason) for n in libfm.field_names(count)]
    else:
        reason = "libFM rows with real values or differing lengths"
        columns = [Column(name=libfm.ENTRIES, role="sparse", reason=reason)]
    label = Column(name=sample.layout.names[0], role="drop")
    merged = {column.name: column for column in (label, *columns)} | listed
    return config.model_copy(update={"label": label.name, "columns": tuple(merged.values())})


def _check_names(sample: Sample, config: DataConfig) -> DataConfig:
    """Spells each name in the settings as its column is spelled, or says that there is none."""
    present = list(sample.columns)
    listed = [column.name for column in config.columns]

    def spell(name: str, what: str, known: list[str]) -> str:
        if not (bound := names.bind([name], known)):
            raise names.absent(sample.where, what, name, present)
        return bound[name]

    update: dict[str, Any] = {}
    for setting in ("label", "weight", "impressions", "group", "time"):
        if (name := getattr(config, setting)) is not None:
            update[setting] = spell(name, f"{setting} column", present)
    known = list(dict.fromkeys([*present, *listed]))
    for setting, what in (
        ("drop", "column to drop"),
        ("context", "context column"),
        ("allow_leak", "allow_leak column"),
    ):
        update[setting] = tuple(
            dict.fromkeys(spell(n, what, known) for n in getattr(config, setting))
        )
    for column in config.features:
        if column.name not in (*update["drop"], *config.optional):
            spell(column.name, "column", present)
    return config.model_copy(update=update)


def _why_no_feature(name: str, config: DataConfig) -> str | None:
    if name == config.label:
        return "the label"
    if name == config.weight:
        return "the weight"
    if name == config.impressions:
        return "the impressions that the label's clicks are out of"
    return "dropped on request" if name in config.drop else None


def _with_format(column: Column, sample: Sample, config: DataConfig) -> Column:
    """Finds the format of a stated timestamp, and of a time column that is no feature."""
    values = sample.columns[column.name]
    is_time = column.name == config.time
    if column.format or not values.present or not (is_time or column.role in ("timestamp", "age")):
        return column
    if spelling := times.find_format(values, stated=True):
        return column.model_copy(update={"format": spelling})
    if column.role in ("timestamp", "age") or values.share(np.isfinite(values.numbers)) < 0.5:
        raise times.unknown_format(values)
    return column


def _with_leak(
    column: Column, sample: Sample, config: DataConfig, label: np.ndarray, strict: bool
) -> Column:
    column = column.model_copy(update={"reason": column.reason.partition(_LEAK_NOTE)[0]})
    if column.role == "drop" or column.name in config.allow_leak:
        return column
    score = find_leak(column, sample.columns[column.name], label, config.labels != "real")
    if score is None:
        return column
    remedy = f"leave it out with --drop {column.name!r}, or confirm it in data.allow_leak"
    if strict:
        raise NormDNNError(
            f"Column {column.name!r} all but gives away the label {config.label!r}: "
            f"{score}. Is it known before the click? Either {remedy}."
        )
    return column.model_copy(update={"reason": f"{column.reason}{_LEAK_NOTE} ({score}): {remedy}"})


def _check_features(config: DataConfig) -> DataConfig:
    reasons = {column.name: column.reason for column in config.columns if column.role == "drop"}
    for name in config.context:
        if name in reasons:
            raise NormDNNError(
                f"The context column {name!r} is no feature ({reasons[name]}). "
                "Remove it from --context."
            )
    plain = set(config.pairable)
    for pair in config.pairs or ():
        if len(plain & set(pair)) < 2 or (config.pairs or ()).count(pair) > 1:
            raise NormDNNError(
                f"data.pairs lists {list(pair)}. Name two unhashed categories or lists, once."
            )
    matchable = {c.name for c in config.columns if c.role in ("category", "drop")}
    for pair in config.matches or ():
        if len(matchable & set(pair)) < 2 or (config.matches or ()).count(pair) > 1:
            raise NormDNNError(f"data.matches lists {list(pair)}. Name two categories, once.")
    if config.label in (config.weight, config.impressions, config.group, config.time):
        raise NormDNNError(f"The label {config.label!r} cannot also be the weight, group or time.")
    if not config.features:
        why = "; ".join(f"{name!r}: {reason}" for name, reason in list(reasons.items())[:10])
        raise NormDNNError(f"No column is left to learn from ({why}).")
    return config

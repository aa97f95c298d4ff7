"""Gives every column a role, and checks the names in a configuration."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from normdnn_keras.config import presets
from normdnn_keras.config.data import Column, DataConfig
from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines.detection import lists, markers, roles, side_data, times
from normdnn_keras.pipelines.detection.event_time import with_event_time
from normdnn_keras.pipelines.detection.leaks import find_leak, history_leak
from normdnn_keras.pipelines.detection.other_labels import with_other_labels
from normdnn_keras.pipelines.detection.sample import SAMPLE_ROWS, Sample, take_sample
from normdnn_keras.pipelines.detection.sequences import with_sequences
from normdnn_keras.pipelines.detection.target import find_label, restates_label
from normdnn_keras.pipelines.readers import Source, libfm, names
from normdnn_keras.pipelines.side_tables import SideData
from normdnn_keras.threads import on_all_cores

_PRESET_ROWS = 5000
_LEAK_NOTE = "; all but gives away the label"


def infer(
    sources: Sequence[Source],
    config: DataConfig,
    *,
    check_leaks: bool = True,
    find_time: bool = False,
    side: SideData = SideData(),  # noqa: B008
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
    sample, config, joined = side_data.attach(sample, config, side.tables)
    sample, config = markers.settle(sample, config)
    config = find_label(sample, _check_names(sample, config))
    assert config.label is not None
    config, labels = with_other_labels(sample, config)
    label = labels[str(config.label)]
    keys = {*config.keys.values(), *(n for one in config.histories for n in (one.user, one.item))}

    listed = {column.name: column for column in config.columns}
    is_full_list = config.label in listed
    order = [*listed, *sample.columns] if is_full_list else [*sample.columns, *listed]

    def describe(name: str) -> Column:
        if reason := _why_no_feature(name, config):
            column = listed.get(name, Column(name=name, role="drop"))
            column = column.model_copy(update={"role": "drop", "reason": reason})
        elif name in listed:
            column = listed[name].model_copy(update={"reason": listed[name].reason or "stated"})
        elif name in keys:
            column = Column(name=name, role="category", reason="what a table or a history goes by")
        elif name in joined and not any(
            c.source == joined[name].source for c in listed.values() if is_full_list
        ):
            column = joined[name].choose(name, label)
        elif restates_label(sample.columns[name], sample, config, label):
            column = Column(name=name, role="drop", reason="follows from the label")
        elif not is_full_list:
            column = roles.choose(sample.columns[name], sample, label, keep=name in config.context)
        elif name not in (config.group, config.time):
            column = Column(name=name, role="drop", reason="not among the listed columns")
        else:
            column = Column(name=name, role="drop", reason="the group or the time")
        if name in joined:
            column = column.model_copy(update={"source": joined[name].source})
        if name in sample.columns:
            column = _with_length(column, sample)
            column = _with_format(column, sample, config)
            if not is_full_list:
                column = roles.with_decimals(column, sample.columns[name])
            column = _with_leak(column, sample, config, labels, check_leaks)
        return column

    update: dict[str, Any] = {"columns": tuple(on_all_cores(describe, dict.fromkeys(order)))}
    if sample.layout.keyed:
        gaps = [name for name, values in sample.columns.items() if values.present < sample.rows]
        gaps = [name for name in gaps if name != config.label and name not in joined]
        update["optional"] = tuple(dict.fromkeys([*config.optional, *gaps]))
    config = config.model_copy(update=update)
    config = with_event_time(sample, config, set(listed)) if find_time else config
    config = with_sequences(sample, side_data.with_histories(sample, config, side.events), listed)
    columns = (
        _with_leak(c, sample, config, labels, check_leaks)
        if c.role == "sequence" and c.name in sample.columns
        else c
        for c in config.columns
    )
    config = config.model_copy(update={"columns": tuple(columns)})
    return _check_features(_with_context(config, is_full_list))


def _with_context(config: DataConfig, is_settled: bool) -> DataConfig:
    """A history is sent or looked up once. What is looked up goes with its key."""
    context = config.context
    if not (context or is_settled):
        context = tuple(config.key_of(c) or c.name for c in config.features if c.role == "sequence")
    keys = {c.name: config.key_of(c) for c in config.features if c.source}
    for name in (name for name in context if name in keys and keys[name] not in context):
        raise NormDNNError(
            f"{name!r} is looked up by {keys[name]!r}. Put that in --context instead."
        )
    return config.model_copy(
        update={"context": tuple(dict.fromkeys(n for n in context if n not in keys))}
    )


def _with_length(column: Column, sample: Sample) -> Column:
    if column.role != "vector" or column.length:
        return column
    if (length := lists.vector_length(sample.columns[column.name])) is None:
        raise NormDNNError(f"The vector {column.name!r} needs as many numbers in every row.")
    return column.model_copy(update={"length": length})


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
    for setting in ("label", "weight", "impressions", "group", "time", "position"):
        if (name := getattr(config, setting)) is not None:
            update[setting] = spell(name, f"{setting} column", present)
    update["other_labels"] = tuple(
        one.model_copy(update={"name": spell(one.name, "label column", present)})
        for one in config.other_labels
    )
    update["histories"] = tuple(
        one.model_copy(
            update={
                use: spell(getattr(one, use), f"{use} column", [*present, *listed])
                for use in ("user", "item")
            }
        )
        for one in config.histories
    )
    known = list(dict.fromkeys([*present, *listed]))
    for setting, what in (
        ("drop", "column to drop"),
        ("context", "context column"),
        ("allow_leak", "allow_leak column"),
    ):
        update[setting] = tuple(
            dict.fromkeys(spell(n, what, known) for n in getattr(config, setting))
        )
    for column in config.inputs:
        if column.name not in (*update["drop"], *config.optional):
            spell(column.name, "column", present)
    return config.model_copy(update=update)


def _why_no_feature(name: str, config: DataConfig) -> str | None:
    if name in config.label_names:
        return "the label"
    if name == config.position:
        return "the position"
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
    column: Column, sample: Sample, config: DataConfig, labels: dict[str, np.ndarray], strict: bool
) -> Column:
    column = column.model_copy(update={"reason": column.reason.partition(_LEAK_NOTE)[0]})
    if column.role == "drop" or column.name in config.allow_leak:
        return column
    scales = [config.labels, *(one.labels for one in config.other_labels)]
    values, candidate = sample.columns[column.name], sample.columns.get(column.candidate or "")

    def leak(label: np.ndarray, is_binary: bool) -> str | None:
        held = candidate and is_binary and history_leak(values, column.separator, candidate, label)
        return held or find_leak(column, values, label, is_binary)

    found = (
        (name, leak(label, scale != "real"))
        for (name, label), scale in zip(labels.items(), scales, strict=True)
    )
    name, score = next((one for one in found if one[1]), (None, None))
    if score is None:
        return column
    remedy = f"leave it out with --drop {column.name!r}, or confirm it in data.allow_leak"
    if strict:
        raise NormDNNError(
            f"Column {column.name!r} all but gives away the label {name!r}: "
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
    ids = {c.name: c for c in config.features if c.role == "category" and not c.hash_buckets}
    for source, key in config.keys.items():
        if key not in ids or ids[key].source:
            raise NormDNNError(
                f"{source} is looked up by {key!r}, which has to be a plain category of the log."
            )
    if lost := [c.name for c in config.features if c.source and c.source not in config.keys]:
        raise NormDNNError(
            f"The source of {lost[0]!r} is in neither data.joins nor data.histories."
        )
    if config.position and config.position in (*config.label_names, config.time, config.weight):
        raise NormDNNError(
            f"The position {config.position!r} cannot also be a label, the time or the weight."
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

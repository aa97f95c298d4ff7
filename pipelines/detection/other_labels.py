"""The scales of the labels beside the first, and which label implies which."""

import numpy as np

from normdnn_keras.config import DataConfig, Label
from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines.detection.sample import Sample, Values
from normdnn_keras.pipelines.detection.target import label_rows
from normdnn_keras.pipelines.features import cells, labels

_BY_CHANCE = 1e-3


def with_other_labels(
    sample: Sample, config: DataConfig
) -> tuple[DataConfig, dict[str, np.ndarray]]:
    """The configuration with their scales and implications, and every label's sampled rows."""
    others = tuple(_scaled(sample.columns[one.name], one, config) for one in config.other_labels)
    each = [config, *map(config.for_label, others)]
    rows = {str(own.label): label_rows(sample, own) for own in each}
    if not others:
        return config, rows
    binary = [str(own.label) for own in each if own.labels not in ("real", "rate")]
    real = (str(own.label) for own in each if own.labels == "real")
    scales = {name: float(f"{np.nanstd(rows[name]):.3g}") or 1.0 for name in real}
    implies = (
        _implied({name: rows[name] for name in binary})
        if config.implies is None
        else config.implies
    )
    for label, implied in implies.items():
        chain = [label]
        while chain[-1] in implies and len(chain) <= len(each):
            chain.append(implies[chain[-1]])
        if not {label, implied} <= set(binary) or chain.count(label) > 1:
            raise NormDNNError(
                f"data.implies has {label}: {implied}. Name two binary labels, without a circle."
            )
    update = {
        "other_labels": others,
        "implies": implies,
        "scales": scales | (config.scales or {}) or None,
    }
    config = config.model_copy(update=update)
    rows = labels.with_implied(rows, config)
    for name in binary[1:]:
        if not (rows[name] == 0).any() or (
            name in implies and _is_never_zero(sample.columns[name], config, name)
        ):
            raise NormDNNError(f"The label {name!r} is either positive or blank. {labels.IF_BLANK}")
    return config, rows


def _is_never_zero(values: Values, config: DataConfig, name: str) -> bool:
    [own] = (config.for_label(one) for one in config.other_labels if one.name == name)
    return not (config.blank_is_negative or (labels.to_labels(values.tokens, own) == 0).any())


def _scaled(values: Values, label: Label, config: DataConfig) -> Label:
    if label.labels or label.positive is not None or label.threshold is not None:
        return label.model_copy(update={"labels": label.labels or "0/1"})
    if not values.present:
        raise NormDNNError(f"The label {label.name!r} is always missing. Leave it out.")
    is_given = ~cells.matches(values.tokens, cells.PLACEHOLDER)
    for scale in ("0/1", "-1/1"):
        own = label.model_copy(update={"labels": scale})
        is_other = np.isnan(labels.read_binary(values.tokens, config.for_label(own))) & is_given
        # One stray value among 0 and 1 is dirt. A few amounts among many zeros are a real label.
        if not is_other.any() or (
            is_other.sum() == 1 and len(is_other) > 2 and values.share(is_other) < 0.001
        ):
            return own
    if values.share(np.isfinite(values.numbers) | ~is_given) >= 0.95:
        return label.model_copy(update={"labels": "real"})
    raise NormDNNError(
        f"The label {label.name!r} has values such as {values.examples(count=5)}, which are not "
        f"binary or numbers. Set data.other_labels: [{{name: {label.name!r}, positive: VALUE}}]."
    )


def _implied(rows: dict[str, np.ndarray]) -> dict[str, str]:
    """For each label, the rarest of those that next to none of its positives lack."""
    order = sorted(rows, key=lambda name: -np.sum(rows[name] == 1))
    found = {}
    for number, label in enumerate(order):
        for implied in order[:number]:
            other = rows[implied][rows[label] == 1]
            count, strays = np.sum(other == 1), np.sum(other != 1)
            rate = np.mean(rows[implied] == 1)
            if strays <= count / 200 and rate ** (count - strays) < _BY_CHANCE:
                found[label] = implied
    return found

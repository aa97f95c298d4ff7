"""Finds the label column, and its scale."""

import re
from typing import Any

import numpy as np
import pyarrow as pa

from normdnn_keras.config.data import DataConfig
from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines.detection.sample import LABEL_NAMES, Sample, Values
from normdnn_keras.pipelines.features import labels
from normdnn_keras.pipelines.readers import names
from normdnn_keras.pipelines.readers.libfm import LibFM

_CLICK_WORDS = "click clicks clk clicked conversions purchases installs"
_IMPRESSIONS = r"(?:n|num|total|ad)?(?:impression|impr|imp|exposure|show|view)(?:s|count|cnt)"


def find_label(sample: Sample, config: DataConfig) -> DataConfig:
    """Sets `label`, `labels` and what goes with them."""
    values = sample.columns[config.label or _obvious_name(sample)]
    config = config.model_copy(update={"label": values.name})
    where = f"The label {values.name!r} in {sample.where}"
    if not values.present:
        raise NormDNNError(f"{where} is always missing. Training needs labelled rows.")
    config = config.model_copy(update=_scale(values, sample, config, where))
    label = label_rows(sample, config)
    if config.labels != "real" and not (label < 1).any() and values.present < 0.9 * sample.rows:
        raise NormDNNError(f"{where} is either a click or blank. {labels.IF_BLANK}")
    if config.threshold is not None and sample.complete and len(set(label[label >= 0])) < 2:
        raise NormDNNError(
            f"{where} has values such as {values.examples(count=5)}, all on one side of "
            f"data.threshold ({config.threshold:g})."
        )
    return config


def _scale(values: Values, sample: Sample, config: DataConfig, where: str) -> dict[str, Any]:
    if config.positive is not None:
        _check_positive(values, sample, config, where)
    if config.positive is not None or config.threshold is not None:
        return {"labels": "0/1"}
    if config.impressions or config.labels:
        return {"labels": config.labels or "rate"}

    numbers = values.numbers
    shown = _impressions(sample, values, config)
    is_count, is_named = _are_counts(values), values.is_named(_CLICK_WORDS)
    if shown is not None and _are_out_of(values, sample.columns[shown]):
        return {"labels": "rate", "impressions": shown}
    if is_count and (values.share(numbers > 1) < 0.05 or (is_named and (numbers == 0).any())):
        return {"labels": "count"}
    is_share = (numbers >= 0) & (numbers <= 1)
    is_libfm = isinstance(sample.layout, LibFM)
    fractions = is_share & (numbers % 1 > 0)
    # One stray fraction among clicks is dirt.
    is_rate = fractions.sum() > 2 or values.share(fractions) >= 0.05
    if is_rate and values.share(is_share) >= 0.99 and not is_libfm:
        return {"labels": "rate", "weight": config.weight or shown}
    scale = {
        "labels": "-1/1" if values.share(numbers == -1) > values.share(numbers == 0) else "0/1"
    }
    readable = np.isfinite(labels.read_binary(values.tokens, config.model_copy(update=scale)))
    # A few other values are dirt, and are set aside with their rows.
    if values.share(readable) >= 0.8 and values.share(~readable & np.isfinite(numbers)) < 0.05:
        return scale
    if is_libfm and len(values.tokens) > 2:
        return {"labels": "real"}
    advice = "Set data.positive to the value that means a click."
    if len(values.tokens) > 2 and values.share(np.isfinite(numbers)) > 0.8:
        advice = (
            "Set data.threshold to the least value that counts as a click, data.impressions to the "
            "column that these clicks are out of, or data.labels to 'real' to predict the number."
        )
    raise NormDNNError(
        f"{where} has values such as {values.examples(count=5)}, not 0/1, -1/1, true/false or "
        f"yes/no. {advice}"
    )


def _check_positive(values: Values, sample: Sample, config: DataConfig, where: str) -> None:
    if sample.complete and not (labels.read_binary(values.tokens, config) == 1).any():
        raise NormDNNError(
            f"{where} is never {config.positive!r}. Its values are "
            f"{values.examples(count=5)}. Correct data.positive."
        )
    if config.positive == "1" and _are_counts(values) and values.is_named(_CLICK_WORDS):
        raise NormDNNError(
            f"{where} counts clicks, and data.positive would make a row with several a negative. "
            "Remove that setting."
        )


def _are_counts(values: Values) -> bool:
    """Whether the values are 0, 1, 2 and so on."""
    numbers = values.numbers
    whole = np.isfinite(numbers) & (numbers >= 0) & (numbers == np.floor(numbers))
    several = whole & (numbers > 1)
    # A lone 9 or 99 stands for an unknown label, and 1 and 2 alone are two classes.
    return bool(
        values.share(whole) >= 0.99
        and ((numbers == 2).any() or several.sum() > 2)
        and (whole.sum() > 2 or values.present < len(values.codes))
    )


def _are_out_of(clicks: Values, shown: Values) -> bool:
    """Whether each row stands for several impressions. At a low rate, none may have two clicks."""
    if _are_counts(clicks):
        return clicks.is_named(_CLICK_WORDS) or clicks.share(clicks.numbers == 0) > 0.5
    is_whole = clicks.share(np.isin(clicks.numbers, (0, 1))) == 1
    return is_whole and clicks.is_named("clicks") and "imp" in shown.name.lower()


def _impressions(sample: Sample, label: Values, config: DataConfig) -> str | None:
    """The column that is named for impressions, if next to no row has more clicks."""
    for name, values in sample.columns.items():
        is_free = name != label.name and name not in [c.name for c in config.features]
        if is_free and re.fullmatch(_IMPRESSIONS, names.fold(name)):
            shown, clicks = values.per_row(values.numbers), label.per_row(label.numbers)
            if np.mean(shown >= np.nan_to_num(clicks)) >= 0.99:
                return name
    return None


def label_rows(sample: Sample, config: DataConfig) -> np.ndarray:
    """Each sampled row's label, or NaN."""
    values = sample.columns[str(config.label)]
    label = labels.to_labels(pa.concat_arrays([values.tokens, pa.array([b""])]), config)
    if not config.impressions:
        return label[values.codes]
    shown = sample.columns[config.impressions]
    return labels.to_rates(label[values.codes], shown.per_row(shown.numbers))


def restates_label(values: Values, sample: Sample, config: DataConfig, label: np.ndarray) -> bool:
    """Whether a column holds a rate's clicks, or the rate of the clicks, as reports have both."""
    if config.labels != "rate" or not (name := config.impressions or config.weight):
        return False
    shown, own = (x.per_row(x.numbers) for x in (sample.columns[name], values))
    clicked = label > 0
    return bool(clicked.any()) and any(
        np.isclose(own, label * factor, rtol=0.05, atol=1e-3)[clicked].mean() > 0.9
        for factor in (1, 100, shown)
    )


def _obvious_name(sample: Sample) -> str:
    for spellings in LABEL_NAMES:
        found = [name for name in sample.columns if names.fold(name) in spellings]
        if len(found) == 1:
            return found[0]
    raise NormDNNError(
        f"Name the label column of {sample.where} with --label. "
        f"{names.listing(list(sample.columns))}"
    )

"""Finds the label column, and its scale."""

import numpy as np

from normdnn_keras.config.data import DataConfig
from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines.detection.sample import Sample, Values
from normdnn_keras.pipelines.features import labels
from normdnn_keras.pipelines.readers import names
from normdnn_keras.pipelines.readers.libfm import LibFM

_OBVIOUS = (("label",), ("click", "clicked", "isclick", "isclicked", "clk"), ("target",))


def find_label(sample: Sample, config: DataConfig) -> DataConfig:
    """Sets `label` and `labels`."""
    values = sample.columns[config.label or _obvious_name(sample)]
    config = config.model_copy(update={"label": values.name})
    where = f"The label {values.name!r} in {sample.where}"
    if not values.present:
        raise NormDNNError(f"{where} is always missing. Training needs labelled rows.")
    if config.positive is not None:
        if sample.complete and not (labels.read_binary(values.tokens, config) == 1).any():
            raise NormDNNError(
                f"{where} is never {config.positive!r}. Its values are "
                f"{values.examples(count=5)}. Correct data.positive."
            )
        return config.model_copy(update={"labels": "0/1"})
    if config.labels is not None:
        return config

    signed = values.share(values.numbers == -1) > values.share(values.numbers == 0)
    config = config.model_copy(update={"labels": "-1/1" if signed else "0/1"})
    readable = np.isfinite(labels.read_binary(values.tokens, config))
    # A few other values are dirt, and are set aside with their rows.
    if (
        values.share(readable) >= 0.8
        and values.share(~readable & np.isfinite(values.numbers)) < 0.05
    ):
        return config
    if isinstance(sample.layout, LibFM) and len(values.tokens) > 2:
        return config.model_copy(update={"labels": "real"})
    raise NormDNNError(
        f"{where} has values such as {values.examples(count=5)}, not 0/1, -1/1, true/false or "
        "yes/no. Set data.positive to the value that means a click, or data.labels to 'real' to "
        "predict a number."
    )


def label_rows(values: Values, config: DataConfig) -> np.ndarray:
    """Each sampled row's label, or NaN."""
    return values.per_row(labels.to_labels(values.tokens, config))


def _obvious_name(sample: Sample) -> str:
    for spellings in _OBVIOUS:
        found = [name for name in sample.columns if names.fold(name) in spellings]
        if len(found) == 1:
            return found[0]
    raise NormDNNError(
        f"Name the label column of {sample.where} with --label. "
        f"{names.listing(list(sample.columns))}"
    )

"""Decides whether `NA` and `None` mean a missing value in a log, or Namibia and no discount."""

from dataclasses import replace

import numpy as np

from normdnn_keras.config.data import DataConfig
from normdnn_keras.pipelines.detection.sample import DOUBTFUL, Sample, Values
from normdnn_keras.pipelines.features import cells


def settle(sample: Sample, config: DataConfig) -> tuple[Sample, DataConfig]:
    """Takes the real ones out of `missing_values`, and the others out of the sample."""
    if "missing_values" in config.model_fields_set:
        return sample, config
    real = [word for word in DOUBTFUL if _is_real(word, list(sample.columns.values()))]
    missing = "|".join(word for word in DOUBTFUL if word not in real)

    def settled(values: Values) -> Values:
        # In numbers and times they are placeholders either way.
        words = missing if _is_text(values) else "|".join(DOUBTFUL)
        marked = cells.matches(values.tokens, f"^(?:{words})$")
        return values.without(marked) if marked.any() else values

    kept = tuple(value for value in config.missing_values if value not in real)
    columns = {name: settled(values) for name, values in sample.columns.items()}
    return replace(sample, columns=columns), config.model_copy(update={"missing_values": kept})


def _is_real(word: str, columns: list[Values]) -> bool:
    """It stands beside empty cells, or among codes like it and nowhere else in the log."""
    having = [values for values in columns if cells.matches(values.tokens, f"^{word}$").any()]
    text = [values for values in having if _is_text(values)]
    if any(values.present < len(values.codes) for values in text):
        return True
    coded = [one for one in text if cells.matches(one.tokens, "^[A-Z]{2,5}$").mean() > 0.9]
    return word.isupper() and 0 < len(coded) == len(having)


def _is_text(values: Values) -> bool:
    head = values.tokens[:200]
    words = ~cells.matches(head, rf"^[+-]?[.\d]|{cells.PLACEHOLDER}")
    return bool(np.sum(words) > len(head) / 4)

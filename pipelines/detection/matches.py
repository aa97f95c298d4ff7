"""Finds the columns that hold the same ids, such as the item shown and the one on the page."""

from itertools import combinations

import numpy as np
import pyarrow.compute as pc

from normdnn_keras.config import DataConfig
from normdnn_keras.pipelines.detection.sample import Sample, Values

_FEWEST_IDS = _FEWEST_ROWS = 30
_CANDIDATE_COLUMNS, _MOST_MATCHES = 10, 4


def find_matches(sample: Sample, config: DataConfig) -> tuple[tuple[str, str], ...]:
    """Pairs of categories that are equal on many rows beyond chance, but not on nearly all."""
    names = (c.name for c in config.features if c.role == "category" and c.name in sample.columns)
    columns = [own for name in names if len((own := sample.columns[name]).tokens) >= _FEWEST_IDS]
    richest = sorted(columns, key=lambda own: -len(own.tokens))[:_CANDIDATE_COLUMNS]
    pairs = combinations([own for own in columns if own in richest], 2)
    return tuple((a.name, b.name) for a, b in pairs if _often_equal(a, b))[:_MOST_MATCHES]


def _often_equal(first: Values, second: Values) -> bool:
    place = pc.index_in(first.tokens, second.tokens).fill_null(-1).to_numpy()
    both = (first.codes >= 0) & (second.codes >= 0)
    own, other = place[first.codes[both]], second.codes[both]
    equal, by_chance = np.sum(own == other), np.sum(second.counts[own[own >= 0]]) / second.present
    return bool(_FEWEST_ROWS + 2 * by_chance <= equal <= 0.9 * len(own))

"""Every field's tokens in one table, with their counts and clicks."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from normdnn_keras.config.preprocess import PreprocessConfig
from normdnn_keras.storage.arrays import (
    Arrays,
    concatenate,
    read_arrays,
    select,
    write_arrays,
)
from normdnn_keras.storage.paths import Location

MISSING_ID, UNSEEN_ID, FIRST_TOKEN_ID = 0, 1, 2
STATISTICS = 2
"""How many values describe a token: its count and its click rate."""

_LEAST_SHARE, _FEW_TOKENS = 0.25, 20


def commonest(tokens: Arrays, missing: np.ndarray, most: int) -> Arrays:
    """Orders the tokens as a vocabulary, keeping each field's `missing` key and `most` others."""
    is_token = tokens["key"] != missing[tokens["field"]]
    group = tokens["field"].astype(np.int32) * 4 + is_token * 2 + (tokens["embedded"] == 0)
    order = np.lexsort((tokens["key"], -_total(tokens), group))
    return select(tokens, order[_places(tokens["field"][order]) <= most])


def _total(tokens: Arrays) -> np.ndarray:
    return tokens["count"][:, 0] if "shown" in tokens else tokens["count"].sum(axis=1)


def _shared(
    tokens: Arrays, members: list[int], missing: np.ndarray, config: PreprocessConfig
) -> Arrays:
    """Gives some fields all of each other's tokens, in one order. Each keeps its own counts."""
    is_member = np.isin(tokens["field"], members)
    own, parts = select(tokens, is_member), [select(tokens, ~is_member)]
    # Keys are salted by field. Relative to its field's missing key, a token is the same in all.
    salt = missing[own["field"]]
    keys, token = np.unique(own["key"] ^ salt, return_inverse=True)
    total = np.bincount(token, _total(own))
    embedded, shown = np.bincount(token, own["embedded"]) > 0, np.full(len(keys), np.inf)
    if "shown" in own:
        np.minimum.at(shown, token, own["shown"])
    else:
        embedded |= total >= config.min_count
    alias, age = np.zeros_like(keys), np.full(len(keys), config.expire_after, np.int32)
    alias[token[own["alias"] != 0]] = (own["alias"] ^ salt)[own["alias"] != 0]
    np.minimum.at(age, token, own["age"])
    order = np.lexsort((keys, -total, shown, ~embedded, keys != 0))[: config.max_vocabulary + 1]
    for field in members:
        part = {name: np.zeros((len(keys), *x.shape[1:]), x.dtype) for name, x in own.items()}
        for name, x in select(own, own["field"] == field).items():
            part[name][token[own["field"] == field]] = x
        part["field"][:], part["embedded"][:], part["age"] = field, embedded, age
        part |= {"key": keys ^ missing[field], "alias": (alias ^ missing[field]) * (alias != 0)}
        if "shown" in part:
            part["shown"] = shown
            part["first"][part["count"][:, 0] == 0], part["last"][part["count"][:, 0] == 0] = (
                np.inf,
                -np.inf,
            )
        parts.append(select(part, order))
    tokens = concatenate(parts)
    return select(tokens, np.argsort(tokens["field"], kind="stable"))


def _places(fields: np.ndarray) -> np.ndarray:
    """Each entry's position within its run of equal, sorted field numbers."""
    sizes = np.bincount(fields)
    return np.arange(len(fields)) - np.repeat(np.cumsum(sizes) - sizes, sizes)


@dataclass(frozen=True)
class Vocabulary:
    """One row for each known token.

    A field's missing token comes first, then those with embeddings and then the rest, each by
    falling count. With event times, those with embeddings are in the order of their first use.

    Attributes:
        field: The token's index in `features.token_fields`.
        alias: The key of its other spelling, as a float or with accents apart, or else 0.
        place: Its number within the field. `UNSEEN_ID` is no token's.
        id: Its place or, if it is too rare for an embedding, `UNSEEN_ID`.
        count: Its training rows in each fold or, with event times, as a `history` holds them.
        clicks: The positive ones among them.
        statistics: Its `click_statistics`, as they are served.
        age: How many warm starts in a row did not see it.
        shown: With event times, the time from which training rows show its id.
    """

    field: np.ndarray
    key: np.ndarray
    alias: np.ndarray
    place: np.ndarray
    id: np.ndarray
    count: np.ndarray
    clicks: np.ndarray
    statistics: np.ndarray
    age: np.ndarray
    first: Any = None
    last: Any = None
    shown: Any = None

    @classmethod
    def of(
        cls,
        tokens: Arrays,
        missing: np.ndarray,
        config: PreprocessConfig,
        tables: Iterable[list[int]] = (),
    ) -> "Vocabulary":
        """Numbers the counted tokens, among which is each field's `missing` key.

        Args:
            tables: The fields of each shared table.
        """
        tokens = commonest(tokens, missing, config.max_vocabulary)
        if "shown" in tokens:
            tokens = select(tokens, np.lexsort((tokens["shown"], tokens["field"])))
        for members in tables:
            tokens = _shared(tokens, members, missing, config)
        place = _places(tokens["field"]).astype(np.int32)
        place[place > MISSING_ID] += 1
        return cls(place=place, id=np.where(tokens.pop("embedded"), place, UNSEEN_ID), **tokens)

    @classmethod
    def load(cls, path: Location) -> "Vocabulary":
        return cls(**read_arrays(path))

    def save(self, path: Location) -> None:
        write_arrays(path, {name: x for name, x in vars(self).items() if x is not None})

    def ids_in(self, other: "Vocabulary") -> list[np.ndarray]:
        """For each field, what each of its ids is in another vocabulary."""
        own = np.flatnonzero(self.id >= FIRST_TOKEN_ID)
        found = pc.index_in(pa.array(self.key[own]), pa.array(other.key))
        ids = pa.array(other.id).take(found).fill_null(UNSEEN_ID).to_numpy()
        ends = np.searchsorted(self.field[own], np.arange(self.field.max(initial=0)) + 1)
        return [np.append(np.arange(FIRST_TOKEN_ID), part) for part in np.split(ids, ends)]

    def sizes(self) -> np.ndarray:
        """The number of ids of each field."""
        return np.bincount(self.field, self.id >= FIRST_TOKEN_ID).astype(int) + FIRST_TOKEN_ID


def smoothing_shares(tokens: Vocabulary, rate: float, config: PreprocessConfig) -> np.ndarray:
    """The share of the smoothing that each field gets: less where one row foretells the next.

    It is the strength of a beta prior, from the correlation of a token's labels across the folds.
    """

    def across_folds(x: np.ndarray) -> np.ndarray:
        return x.sum(axis=1, dtype=float) ** 2 - np.einsum("ij,ij->i", x, x, dtype=float)

    pairs, products = map(across_folds, (tokens.count, tokens.clicks - rate * tokens.count))
    each = np.divide(products, pairs, np.zeros_like(pairs), where=pairs > 0.5)
    known = np.bincount(tokens.field, pairs > 0.5)
    correlation = np.bincount(tokens.field, each) / (known + _FEW_TOKENS) / (rate * (1 - rate))
    prior = 1 / np.maximum(correlation, 1e-9) - 1
    return np.clip(prior * min(rate, 1 - rate) / config.smoothing, _LEAST_SHARE, 1).round(2)


def click_statistics(
    count: np.ndarray, clicks: np.ndarray, rate: float, config: PreprocessConfig, share: Any = 1
) -> np.ndarray:
    """A token's log count, and the log-odds of its smoothed click rate over the overall `rate`.

    Both are 0 for a token that is too rare to describe, as they are for an unseen one.
    """
    if not config.click_statistics:
        return np.zeros((*count.shape, STATISTICS), np.float32)
    prior = share * config.smoothing / min(rate, 1 - rate)
    odds = (1 + clicks / (prior * rate)) / (1 + (count - clicks) / (prior * (1 - rate)))
    both = np.stack([np.log1p(count) / 8, np.log(odds)], axis=-1, dtype=np.float32)
    return both * (count >= (config.statistics_min_count or 0))[..., None]

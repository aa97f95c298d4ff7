"""The kinds of feature, one class each, and the order in which they become a model's fields."""

from normdnn_keras.config import Column, DataConfig, Join
from normdnn_keras.pipelines.features.age import Age, SerialAge
from normdnn_keras.pipelines.features.base import Feature
from normdnn_keras.pipelines.features.category import Category, Hashed, Pair
from normdnn_keras.pipelines.features.lists import Multi, Sparse
from normdnn_keras.pipelines.features.match import Match
from normdnn_keras.pipelines.features.number import Number
from normdnn_keras.pipelines.features.sequence import Length, Membership, Sequence
from normdnn_keras.pipelines.features.timestamp import Timestamp
from normdnn_keras.pipelines.features.vector import Vector

GROUPS = CONTEXT, JOINED, CANDIDATE = "context_", "joined_", ""
"""The groups of features in their order, as prefixes of the transform graph's outputs."""

KINDS: dict[str, type[Feature]] = {
    "category": Category,
    "hashed": Hashed,
    "timestamp": Timestamp,
    "pair": Pair,
    "multi": Multi,
    "sequence": Sequence,
    "sparse": Sparse,
    "number": Number,
    "age": Age,
    "serial_age": SerialAge,
    "match": Match,
    "membership": Membership,
    "length": Length,
    "vector": Vector,
}
"""In the order of their fields: those with statistics, then others with a vocabulary, then all."""


def feature(column: Column, data: DataConfig) -> Feature:
    is_hashed = column.role == "category" and column.hash_buckets
    return KINDS["hashed" if is_hashed else column.role](column, data)


def requested(data: DataConfig) -> list[Feature]:
    """The features that are a request's inputs."""
    return [feature(column, data) for column in data.inputs]


def histories(data: DataConfig) -> list[Feature]:
    """The built histories, which a request may send."""
    names = {one.name for one in data.histories}
    return [feature(column, data) for column in data.features if column.name in names]


def encoded(data: DataConfig) -> list[Feature]:
    """Every column's feature, and then the ones that are made from them."""
    roles = {column.name: column.role for column in data.features}
    serial = [
        name
        for name in data.serial_ids or ()
        if name in roles and roles.get(str(data.time)) == "timestamp"
    ]
    pairs = (Pair(members, data) for members in data.pairs or ())
    matches = (Match(own, data) for own in data.matches or () if roles.keys() >= set(own))
    sequences = (column for column in data.features if column.role == "sequence")
    return [
        *(feature(column, data) for column in data.features),
        *pairs,
        *(SerialAge(name, data) for name in serial),
        *matches,
        *(kind(column, data) for column in sequences for kind in (Membership, Length)),
    ]


def catalog(data: DataConfig) -> Join | None:
    """The widest side table that a ranking request's candidates are looked up in."""
    joins = (one for one in data.joins if data.context and one.key not in data.context)
    return max(
        joins, key=lambda one: sum(c.source == one.name for c in data.features), default=None
    )


def groups(data: DataConfig) -> dict[str, list[Feature]]:
    """The context's features, those that the `catalog` alone decides, and the others.

    Each group is ordered by kind, and an empty one is left out. The graph encodes them apart, so
    that a ranking request encodes its context once, and can do without the catalog's columns.
    """
    found: dict[str, list[Feature]] = {prefix: [] for prefix in GROUPS}
    shared, table = data.shared, catalog(data)
    joined = {c.name for c in data.features if table and c.source == table.name}
    # A history and its candidate meet in the network.
    joined -= {n for c in data.features if c.role == "sequence" for n in (c.name, c.candidate)}
    for one in sorted(encoded(data), key=lambda one: list(KINDS.values()).index(type(one))):
        own = set(one.sources)
        found[CONTEXT if own <= shared else JOINED if own <= joined else CANDIDATE].append(one)
    return {prefix: features for prefix, features in found.items() if features}


def token_fields(data: DataConfig) -> list[str]:
    """The fields that have a vocabulary, in its order."""
    return [name for one in encoded(data) for name in one.token_fields]

"""The kinds of feature, one class each, and the order in which they become a model's fields."""

from normdnn_keras.config import Column, DataConfig
from normdnn_keras.pipelines.features.age import Age, SerialAge
from normdnn_keras.pipelines.features.base import Feature
from normdnn_keras.pipelines.features.category import Category, Hashed, Pair
from normdnn_keras.pipelines.features.lists import Multi, Sparse
from normdnn_keras.pipelines.features.match import Match
from normdnn_keras.pipelines.features.number import Number
from normdnn_keras.pipelines.features.sequence import Length, Membership, Sequence
from normdnn_keras.pipelines.features.timestamp import Timestamp
from normdnn_keras.pipelines.features.vector import Vector

CONTEXT, CANDIDATE = "context_", ""
"""The two groups of features, as prefixes of the transform graph's outputs."""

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


def groups(data: DataConfig) -> dict[str, list[Feature]]:
    """The context's features and the others, each ordered by kind. An empty group is left out.

    The graph encodes each group apart, so that a ranking request's context is looked up once.
    """
    both: dict[str, list[Feature]] = {CONTEXT: [], CANDIDATE: []}
    shared = data.shared
    for one in sorted(encoded(data), key=lambda one: list(KINDS.values()).index(type(one))):
        both[CONTEXT if set(one.sources) <= shared else CANDIDATE].append(one)
    return {prefix: features for prefix, features in both.items() if features}


def token_fields(data: DataConfig) -> list[str]:
    """The fields that have a vocabulary, in its order."""
    return [name for one in encoded(data) for name in one.token_fields]

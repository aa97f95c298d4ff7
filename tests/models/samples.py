"""Tiny models, and inputs for them."""

import numpy as np
from hypothesis import strategies as st

from normdnn_keras.config import ModelConfig
from normdnn_keras.fields import Field, Schema
from normdnn_keras.models import build_model
from normdnn_keras.models.registry import MODELS

OPTIONS = {name: tuple(entry.options.model_fields) for name, entry in MODELS.items()}
NAMES = list(OPTIONS)
MIXED = [
    Field("user", size=5, statistics=2),
    Field("city", size=4, statistics=2),
    Field("age", "numeric", 4),
    Field("price", "numeric", 3),
    Field("score", "numeric"),
    Field("tags", "multi", 6, 3),
    Field("words", "sparse", 7, 2),
    Field("item", size=3, table="items"),
    Field("seen", "sequence", 3, 4, table="items", candidate="item"),
    Field("text", "vector", 3, 5),
]
_TINY = {
    "embedding_dim": 4,
    "hidden": (16, 8),
    "second_hidden": (8,),
    "cin": (4, 3),
    "attention_dim": 8,
    "attention_layers": 2,
    "cross_layers": 2,
    "pair_buckets": 997,
    "gate_hidden": (4,),
    "gate_fields": ((0,), ()),
}


def tiny(name, fields=MIXED, **options):
    small = {key: value for key, value in _TINY.items() if key in OPTIONS[name]}
    return build_model(fields, ModelConfig(name=name, **small | options))


def sample(fields, rows, seed=0):
    """Random inputs, with padding and ids past their field's range among them."""
    rng = np.random.default_rng(seed)
    sizes = np.array([field.size for field in fields for _ in range(field.id_slots)], int)
    inputs = {
        "ids": rng.integers(-1, sizes + 1, (rows, len(sizes))).astype("int32"),
        "values": rng.normal(size=(rows, sum(f.value_slots for f in fields))).astype("float32"),
    }
    return {key: inputs[key] for key in Schema(fields).widths}


def field_lists():
    kinds = [
        ("categorical", 4, 1),
        ("categorical", 4, 1, 2),
        ("numeric", 0, 1),
        ("numeric", 3, 1),
        ("multi", 5, 1),
        ("multi", 5, 3),
        ("sparse", 6, 2),
        ("vector", 3, 4),
        ("sequence", 4, 3, 0, None, "f0"),
        ("sequence", 4, 2, 0, None, "f2"),
    ]
    return st.lists(st.sampled_from(kinds), min_size=1, max_size=6).map(
        lambda chosen: [Field(f"f{i}", *kind) for i, kind in enumerate(chosen)]
    )

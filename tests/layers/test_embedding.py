"""From ids and values to the fields' vectors."""

from functools import partial

import keras
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from normdnn_keras import layers, models
from normdnn_keras.errors import NormDNNError
from normdnn_keras.fields import Field, Schema
from tests.layers.naive import close, normal, randomize
from tests.models.samples import field_lists, sample


def naive(fields, inputs, row, table, layer, product):
    """One row's vectors, field by field."""
    ids, values = (list(inputs[key][row]) if key in inputs else [] for key in ("ids", "values"))
    slopes = [v for w in layer.slopes.values() for v in w.numpy()]
    intercepts = [v for w in layer.intercepts.values() for v in w.numpy()]
    described = [v for w in layer.statistics.values() for v in w.numpy()]
    vectors, start, zero = [], 0, np.zeros(table.shape[1])
    first, poolings = {}, list(layer.poolings.values())

    def pooled(pooling, events, mask, candidate):
        return pooling(events, mask, np.array(first[candidate], "f")).numpy()[0]

    for field in fields:
        own = [ids.pop(0) for _ in range(field.id_slots)]
        x = [values.pop(0) for _ in range(field.value_slots)]
        found = [table[start + i] if 0 <= i < field.size else zero for i in own]
        start, first[field.name] = start + field.size, found[:1]
        if field.kind in ("categorical", "vector"):
            vectors.append(found[0] + (x @ described.pop(0) if x else 0))
        elif field.candidate in [f.name for f in fields if f.kind == "categorical"]:
            mask = np.array([[0 <= i < field.size for i in own]], "f")
            pooling = poolings.pop(0)
            vectors.append(partial(pooled, pooling, np.array([found], "f"), mask, field.candidate))
        elif field.kind in ("multi", "sequence"):
            vectors.append(sum(found) / max(1, sum(0 <= i < field.size for i in own)))
        elif field.kind == "sparse":
            vectors += [value * vector for value, vector in zip(x, found, strict=True)]
        else:
            b = zero if product else found[0] if field.size else intercepts.pop(0)
            vectors.append(x[0] * slopes.pop(0) + b)
    return [x() if callable(x) else x for x in vectors]


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(field_lists(), st.booleans(), st.sampled_from([1, 6]))
def test_vectors_equal_the_formula_for_any_mix_of_fields(fields, product, rows):
    layer, given = (
        layers.FieldEmbedding(fields, 3, product=product, entries=True),
        models.inputs(fields),
    )
    model = keras.Model(given, layer(given))
    randomize(model)
    table = layer.table.numpy() if layer.lookup else np.zeros((sum(f.size for f in fields), 3))
    inputs = sample(fields, rows)
    close(model(inputs), [naive(fields, inputs, row, table, layer, product) for row in range(rows)])


def test_a_wild_id_stays_within_its_own_field():
    rows = layers.TableRows([Field("a", size=3), Field("b", size=2)])
    ids = np.array([[2, 1], [3, -1], [2**31 - 1, -(2**31)]], "int32")
    np.testing.assert_array_equal(rows(ids), [[2, 4], [2, 3], [2, 3]])


def test_fields_of_one_table_read_the_same_rows():
    fields = [
        Field("a", size=3, table="t"),
        Field("b", size=2),
        Field("c", "multi", 3, 2, table="t"),
    ]
    layer = layers.FieldEmbedding(fields, 4)
    vectors = layer({"ids": np.array([[2, 1, 2, -1]], "int32")})
    assert layer.table.shape == (5, 4)
    close(vectors, [layer.table.numpy()[[2, 4, 2]]])


def test_sparse_entries_are_summed_by_field():
    fields = [Field("s", "sparse", 9, 2), Field("t", "sparse", 9, 2), Field("a", size=3)]
    x = normal(4, 5, 3)
    expected = np.stack([x[:, 0] + x[:, 1], x[:, 2] + x[:, 3], x[:, 4]], 1)
    close(layers.SumEntries(fields)(x), expected)


def test_selected_fields_keep_their_slots():
    fields = [Field("m", "multi", 9, 2), Field("n", "numeric"), Field("s", "sparse", 9, 2)]
    inputs = sample(fields, 3)
    selected = layers.SelectFields(fields, [2])(inputs)
    close(selected["ids"], inputs["ids"][:, 2:])
    close(selected["values"], inputs["values"][:, 1:])
    assert list(layers.SelectFields(fields, [1])(inputs)) == ["values"]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Field("a", "text", 3), "Choose one of"),
        (lambda: Schema([Field(n, size=len(n), table="t") for n in ("a", "bb")]), "one size"),
        (lambda: Field("a"), "at least 1"),
        (lambda: Field("a", size=2.5), "whole number"),
        (lambda: Field("a", "numeric", -1), "at least 0"),
        (lambda: Field("a", "multi", 3, 0), "length"),
        (lambda: Field("a", size=3, length=2), "one slot"),
        (lambda: Field("a", "multi", 3, statistics=2), "Only a categorical"),
        (lambda: models.inputs([]), "at least one field"),
        (lambda: Schema([Field("a", size=1)] * 2), "own name"),
        (lambda: Schema([Field("a", size=2**31)]), "Hash or prune"),
    ],
)
def test_refuses_impossible_fields(make, message):
    with pytest.raises(NormDNNError, match=message):
        make()


def test_numpy_sizes_become_plain_integers():
    assert type(Field("a", size=np.int64(3)).size) is int

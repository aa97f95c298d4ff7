"""A ranking request scores as its flattened rows do."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from normdnn_keras import layers, models
from normdnn_keras.errors import NormDNNError
from normdnn_keras.models import Ranker
from tests.layers.naive import randomize
from tests.models.samples import MIXED, NAMES, OPTIONS, field_lists, sample, tiny

NORMS = st.sampled_from(["none", "batch", "group", "layer", "simple", "variance_only"])


def flattened(context, candidates):
    rows = len(next(iter(candidates.values())))
    context = {key: np.broadcast_to(x, (rows, x.shape[1])) for key, x in context.items()}
    return {
        key: np.hstack([group[key] for group in (context, candidates) if key in group])
        for key in context | candidates
    }


def specs(inputs):
    return {key: tf.TensorSpec([None, x.shape[1]], x.dtype) for key, x in inputs.items()}


@pytest.mark.parametrize("name", NAMES)
def test_one_trace_serves_any_number_of_candidates(name):
    model = tiny(name)
    randomize(model, 0.3)
    signature = [specs(sample(MIXED[:3], 1)), specs(sample(MIXED[3:], 1))]
    ranker = Ranker(model, 3)
    rank = tf.function(ranker.__call__).get_concrete_function(*signature)
    for context_rows, rows in [(1, 7), (7, 7), (1, 1)]:
        context, candidates = sample(MIXED[:3], context_rows), sample(MIXED[3:], rows, seed=1)
        expected = model(flattened(context, candidates))
        np.testing.assert_allclose(rank(context, candidates), expected, 1e-6, 1e-6)
    for context_rows in (0, 1):
        assert rank(sample(MIXED[:3], context_rows), sample(MIXED[3:], 0)).shape == (0, 1)
    assert {id(v) for v in rank.variables} <= {id(own.value) for own in ranker.variables}


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(field_lists(), NORMS, NORMS, st.sampled_from(["affine", "product"]))
def test_the_context_can_end_at_any_field(fields, numeric, categorical, embedding):
    options = {"numeric_norm": numeric, "categorical_norm": categorical}
    model = tiny("normdnn", fields, numeric_embedding=embedding, **options)
    randomize(model, 0.3)
    for count in range(len(fields)):
        context, candidates = sample(fields[:count], 1), sample(fields[count:], 5, seed=1)
        expected = model(flattened(context, candidates))
        ranker = Ranker(model, count)
        np.testing.assert_allclose(ranker(context, candidates), expected, 1e-6, 1e-6)
        whole = ranker.score(flattened(context, candidates))
        np.testing.assert_allclose(whole, expected, 1e-6, 1e-6)


@pytest.mark.parametrize(("context", "stop"), [(1, 2), (1, 7), (2, 5), (3, 4), (5, 7)])
def test_a_share_takes_the_place_of_the_joined_fields(context, stop):
    model = tiny("normdnn")
    randomize(model, 0.3)
    shared, joined = sample(MIXED[:context], 1), sample(MIXED[context:stop], 5, seed=1)
    others = sample(MIXED[stop:], 5, seed=2)
    ranker = Ranker(model, context, joined_fields=stop - context)
    expected = model(flattened(shared, flattened(joined, others)))
    found = ranker.with_share(shared, others, ranker.share(joined))
    np.testing.assert_allclose(found, expected, 1e-5, 1e-5)


@pytest.mark.parametrize("norm", ["batch", "group", "simple", "variance_only"])
@pytest.mark.parametrize("position", ["before", "after"])
@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_folding_keeps_the_scores_and_lists_what_it_reads(norm, position, activation):
    options = {"mlp_norm": norm, "categorical_norm": norm, "numeric_norm": norm}
    model = tiny("dnn", norm_position=position, activation=activation, **options)
    randomize(model, 0.3)
    ranker, inputs = Ranker(model, 3), sample(MIXED, 9)
    score = tf.function(ranker.score).get_concrete_function(specs(inputs))
    np.testing.assert_allclose(score(inputs), model(inputs), 1e-5, 1e-5)
    assert set(map(id, score.variables)) <= {id(own.value) for own in ranker.variables}


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("precision", "table"), [("bfloat16", "int8"), ("float16", "float32")])
def test_fewer_bits_score_nearly_alike(name, precision, table):
    model = tiny(name)
    randomize(model, 0.3)
    ranker, context, candidates = (
        Ranker(model, 3, precision, table),
        sample(MIXED[:3], 1),
        sample(MIXED[3:], 50),
    )
    expected, actual = model(flattened(context, candidates)).numpy(), ranker(context, candidates)
    assert actual.dtype == tf.float32
    assert np.abs(actual - expected).max() < 0.03 * np.abs(expected).max()
    types = {variable.dtype for variable in ranker.variables}
    assert (precision in types) == ("hidden" in OPTIONS[name])
    assert table in types or "embedding_dim" not in OPTIONS[name]


@pytest.mark.parametrize("name", ["normdnn", "deepfm"])
def test_the_model_can_still_be_saved(name, tmp_path):
    model, inputs = tiny(name), sample(MIXED, 4)
    Ranker(model, 3, "bfloat16", "int8")
    model.save(tmp_path / "model.keras")
    reloaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_array_equal(reloaded(inputs), model(inputs))


def test_the_context_is_multiplied_once():
    context, candidates = sample(MIXED[:3], 1), sample(MIXED[3:8], 7)
    rank = tf.function(Ranker(tiny("normdnn", MIXED[:8]), 3).__call__)
    graph = rank.get_concrete_function(context, candidates).graph
    products = [op.inputs[0].shape for op in graph.get_operations() if op.type == "MatMul"]
    assert products[:2] == [(1, 3 * 4 + 2 * 2), (7, 5 * 4)]


def test_folding_follows_the_structure_and_not_a_name():
    def first_product_rows(model):
        context, candidates = sample(MIXED[:3], 1), sample(MIXED[3:8], 7)
        randomize(model, 0.3)
        rank = tf.function(Ranker(model, 3).__call__).get_concrete_function(context, candidates)
        expected = model(flattened(context, candidates))
        np.testing.assert_allclose(rank(context, candidates), expected, 1e-5, 1e-5)
        products = (op for op in rank.graph.get_operations() if op.type == "MatMul")
        return next(products).inputs[0].shape[0]

    dnn, inputs = tiny("dnn", MIXED[:8]), models.inputs(MIXED[:8])
    added = dnn.output + keras.layers.Dense(1)(dnn.input["values"])
    assert first_product_rows(keras.Model(dnn.input, added, name="dnn")) == 7

    def own(given):
        flat = keras.layers.Flatten()(layers.FieldEmbedding(MIXED[:8], 4)(given))
        hidden = keras.layers.Dense(5, "tanh", use_bias=False)(flat)
        return keras.Model(inputs, keras.layers.Dense(1)(hidden))

    assert first_product_rows(own(inputs)) == 1
    assert first_product_rows(own(inputs | {"values": 2 * inputs["values"]})) == 7


def test_refuses_a_wrong_split():
    model = tiny("dnn")
    with pytest.raises(NormDNNError, match="at least one"):
        Ranker(model, len(MIXED))
    with pytest.raises(NormDNNError, match="'ids' with 2 columns"):
        Ranker(model, 2)(sample(MIXED[:1], 1), sample(MIXED[2:], 3))

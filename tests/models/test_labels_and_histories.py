"""The models that take several labels, and the ways to pool a history."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from normdnn_keras import layers
from normdnn_keras.fields import Schema, Task
from normdnn_keras.models import Ranker
from normdnn_keras.models.weights import output_bias
from tests.layers.naive import close, randomize
from tests.models.samples import MIXED, sample, tiny

TASKS = [
    Task("purchase", implies="click"),
    Task("click", output="click"),
    Task("minutes", "real", "squared", "minutes", scale=30.0),
]
HISTORY = next(field for field in MIXED if field.kind == "sequence")
FIELDS = Schema([HISTORY, *(field for field in MIXED if field is not HISTORY)], TASKS)


@pytest.mark.parametrize("name", ["normdnn", "dnn", "din", "bst", "mmoe", "ple", "esmm"])
def test_each_label_has_a_logit_and_a_bias_and_rank_reads_the_history_once(name, tmp_path):
    model, rows = tiny(name, FIELDS), sample(FIELDS, 9)
    randomize(model, 0.3)
    rows["ids"][:, : HISTORY.length] = [2, 0, 1, -1]
    model.save(tmp_path / "model.keras")
    found = keras.saving.load_model(tmp_path / "model.keras")(rows)
    assert (found["purchase"] < found["click"]).numpy().all()
    assert len({id(output_bias(model, FIELDS, number)) for number in range(3)} - {id(None)}) == 3

    ranker = Ranker(model, 1, fields=FIELDS)
    context = {"ids": rows["ids"][:1, : HISTORY.length]}
    candidates = rows | {"ids": rows["ids"][:, HISTORY.length :]}
    rank = tf.function(ranker.__call__).get_concrete_function(
        *tf.nest.map_structure(tf.constant, (context, candidates))
    )
    expected = np.hstack([found[task.label] for task in TASKS])
    np.testing.assert_allclose(rank(context, candidates), expected, 1e-4, 1e-4)
    gathers = [op for op in rank.graph.get_operations() if "Gather" in op.type]
    looked_up = sum(op.inputs[1].shape.num_elements() for op in gathers)
    assert looked_up == context["ids"].size + candidates["ids"].size


def test_a_joint_logit_is_the_product_of_both_rates_at_any_size():
    a, b = np.meshgrid(*[np.array([-60, -3, 0, 2, 60], "f")] * 2)
    joint = layers.Joint()([a, b]).numpy().astype(float)
    np.testing.assert_allclose(
        np.logaddexp(0, -joint), np.logaddexp(0, -a) + np.logaddexp(0, -b), 1e-5, 1e-6
    )


@pytest.mark.parametrize(
    "kind", [layers.TargetAttention, layers.ActivationUnit, layers.BehaviourTransformer]
)
def test_a_pooling_goes_by_order_and_candidate_and_not_by_padding(kind):
    random, layer = np.random.default_rng(0), kind()
    events, candidates = (
        random.normal(size=(1, 3, 4)).astype("f"),
        random.normal(size=(5, 4)).astype("f"),
    )
    layer.build(events.shape)
    randomize(layer, 0.2)
    found = layer(events, np.ones((1, 3), "f"), candidates).numpy()
    padded, mask = np.pad(events, [(0, 0), (0, 4), (0, 0)]), np.array([[1, 1, 1, 0, 0, 0, 0]], "f")
    close(layer(padded, mask, candidates), found)
    close(layer(padded.repeat(5, 0), mask.repeat(5, 0), candidates), found)
    assert not np.allclose(found[0], found[1])
    in_reverse = layer(events[:, ::-1], np.ones((1, 3), "f"), candidates)
    assert np.allclose(in_reverse, found, atol=1e-5) == (kind is layers.ActivationUnit)
    assert np.isfinite(layer(0 * padded, 0 * mask, candidates)).all()

"""The training step against Keras's own, and on several devices."""

import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

from normdnn_keras import Field, models
from normdnn_keras.config import TrainConfig
from normdnn_keras.training.learner import Learner
from normdnn_keras.training.objective import Objective

FIELDS = [Field("a", size=50), Field("b", size=3), Field("x", "numeric")]


def network():
    keras.utils.set_random_seed(0)
    return models.deepfm(FIELDS, hidden=(8,), dropout=0, embedding_std=0.3)


def batches(steps=3, same_ids=False):
    random = np.random.default_rng(0)
    ids = random.integers(0, (20, 3), (steps, 17, 2), dtype=np.int32)
    return {
        "ids": np.repeat(ids[:1], steps, axis=0) if same_ids else ids,
        "values": random.normal(size=(steps, 17, 1)).astype("f"),
        "label": random.integers(2, size=(steps, 17)).astype("f"),
        "weight": random.uniform(0.5, 2, (steps, 17)).astype("f"),
    }


def train(learner, given):
    """The feed has room to spare, as the last one before a check does."""
    steps = [{name: x[i] for name, x in given.items()} for i in range(len(given["label"]))]
    return learner.train(learner.feeder(steps, 9))


def trained(given, strategy=None, **settings):
    model = network()
    train(Learner(model, TrainConfig(**settings), Objective("log", "0/1"), strategy), given)
    return model


def assert_same_weights(one, other):
    for first, second in zip(one.weights, other.weights, strict=True):
        np.testing.assert_allclose(first, second, atol=2e-4, err_msg=first.path)


@pytest.mark.parametrize(
    ("optimizer", "table_l2", "same_ids"),
    [("adam", 0.05, False), ("adam", 0, True), ("adagrad", 0, False)],
    ids=["whole table", "sparse adam", "sparse adagrad"],
)
def test_steps_equal_those_of_keras(optimizer, table_l2, same_ids):
    given, model = batches(same_ids=same_ids), network()
    if optimizer == "adam":
        reference = keras.optimizers.Adam(0.01, epsilon=1e-12, global_clipnorm=0.5)
    else:
        reference = keras.optimizers.Adagrad(0.01, 1e-8, epsilon=0, global_clipnorm=0.5)
    for step in range(3):
        with tf.GradientTape() as tape:
            logits = model({name: given[name][step] for name in ("ids", "values")})[:, 0]
            losses = tf.nn.sigmoid_cross_entropy_with_logits(given["label"][step], logits)
            loss = tf.reduce_mean(losses * given["weight"][step])
            loss += table_l2 * sum(tf.reduce_sum(w**2) for w in model.weights if w.name == "table")
        gradients = tape.gradient(loss, model.trainable_weights)
        reference.apply(list(map(tf.convert_to_tensor, gradients)), model.trainable_weights)
    settings = {
        "optimizer": optimizer,
        "table_l2": table_l2,
        "learning_rate": 0.01,
        "clip_norm": 0.5,
    }
    assert_same_weights(trained(given, **settings), model)


def test_a_step_leaves_the_rows_outside_its_batch_alone():
    given = batches()
    before, after = (
        m.get_layer("embeddings").table.numpy() for m in (network(), trained(given, table_l2=0))
    )
    changed = np.flatnonzero((before != after).any(axis=1))
    assert changed.tolist() == np.unique(given["ids"] + [0, 50]).tolist()


def test_later_batches_may_hold_more_distinct_rows_than_the_first():
    fields, random = [Field("a", size=5000)], np.random.default_rng(0)
    model = models.lr(fields)
    learner = Learner(model, TrainConfig(), Objective("log", "0/1"))
    ids = np.stack([np.full(500, 7), random.permutation(5000)[:500]]).astype(np.int32)
    for own in ids:
        train(learner, {"ids": own.reshape(1, -1, 1), "label": np.ones((1, 500), "f")})
    assert set(np.flatnonzero(model.get_layer("linear").table.numpy())) == set(ids.ravel())


def test_bfloat16_steps_differ_from_float32_ones_by_rounding_only():
    start = network()
    exact, rough = (
        trained(batches(steps=8), precision=precision, optimizer="adagrad", learning_rate=0.01)
        for precision in ("float32", "bfloat16")
    )
    for name in ("mlp_0", "embeddings"):
        first, one, other = (m.get_layer(name).weights[0].numpy() for m in (start, exact, rough))
        assert other.dtype == np.float32
        assert 0 < np.linalg.norm(one - other) < 0.1 * np.linalg.norm(one - first)


def test_bfloat16_also_trains_a_model_that_xla_does_not_compile():
    model = models.autoint(FIELDS, hidden=(8,))
    learner = Learner(model, TrainConfig(precision="bfloat16"), Objective("log", "0/1"))
    first, *_, last = (train(learner, batches()) for _ in range(5))
    assert last < first


def test_two_devices_take_the_same_steps_as_one():
    script = """
import tensorflow as tf
[cpu] = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
from tests.training.test_learner import *
strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
assert_same_weights(trained(batches(), strategy), trained(batches()))

model = models.normdnn(FIELDS, hidden=(8,))
train(Learner(model, TrainConfig(), Objective("log", "0/1"), strategy), batches())
print("batches", *{float(w) for w in model.weights if w.name == "batches"})
"""
    result = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=False
    )
    assert result.stdout.strip() == "batches 3.0", result.stderr


def test_a_deferred_penalty_pulls_absent_rows_in_as_the_exact_one_does(monkeypatch):
    def absent_norm():
        model, given = network(), batches(steps=8)
        learner = Learner(
            model, TrainConfig(table_l2=0.01, learning_rate=0.004), Objective("log", "0/1")
        )
        for _ in range(5):
            train(learner, given)
            learner.optimizer.catch_up(8)
        return np.linalg.norm(model.get_layer("embeddings").table[20:50])

    first, exact = np.linalg.norm(network().get_layer("embeddings").table[20:50]), absent_norm()
    monkeypatch.setattr("normdnn_keras.training.optimizer.WHOLE_TABLES", 0)
    assert exact < 0.75 * first
    assert absent_norm() == pytest.approx(exact, rel=0.1)

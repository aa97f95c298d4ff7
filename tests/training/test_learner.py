"""The training step against Keras's own, and on several devices."""

import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

from normdnn_keras import Field, NormDNNError, layers, models
from normdnn_keras.config import TrainConfig
from normdnn_keras.fields import Schema
from normdnn_keras.training import Custom
from normdnn_keras.training.learner import Learner
from tests.layers.naive import randomize
from tests.models.samples import MIXED, NAMES, OPTIONS, sample, tiny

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
    return learner.train(learner.feeder(steps, 9))[0]


def learner_of(model, fields=FIELDS, custom=None, strategy=None, batch_size=17, **settings):
    config = TrainConfig(batch_size=batch_size, **settings)
    return Learner(model, Schema(fields), config, custom or Custom(), steps=9, strategy=strategy)


def trained(given, strategy=None, **settings):
    model = network()
    train(learner_of(model, strategy=strategy, **settings), given)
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
        reference = keras.optimizers.Adam(0.01, epsilon=1e-8, global_clipnorm=0.5)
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
    learner = learner_of(model, fields, batch_size=500)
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


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", NAMES)
def test_the_training_graph_gives_the_models_logits(name, precision):
    model = tiny(name, **{"dropout": 0} if "dropout" in OPTIONS[name] else {})
    randomize(model, 0.3)
    inputs = sample(MIXED, 17)
    with keras.StatelessScope():
        expected = model(inputs, training=True).numpy()
    seen = keras.metrics.MeanMetricWrapper(lambda _, scores: scores, "seen")
    logits = tf.Variable(np.zeros_like(expected))

    def keep(_, scores, sample_weight=None):
        logits.assign(tf.broadcast_to(scores, logits.shape))

    seen.update_state, seen.get_config = keep, lambda: {"from_logits": True}
    learner = learner_of(model, MIXED, Custom(metrics=[seen]), precision=precision)
    learner.train(learner.feeder([inputs | {"label": np.ones(17, "f")}], 1))
    tolerance = (1e-4 if precision == "float32" else 0.02) * np.abs(expected).max()
    np.testing.assert_allclose(logits, expected, atol=tolerance)


class Shrinking(keras.layers.Layer):
    def call(self, x):
        self.add_loss(0.1 * keras.ops.mean(keras.ops.square(x)))
        return x


class Subclassed(keras.Model):
    """One table is read twice, one also as a whole, one is frozen, and one is Keras's."""

    def __init__(self):
        super().__init__()
        self.twice, self.tied, self.frozen = (layers.FieldEmbedding(FIELDS, 2, 0.3) for _ in "abc")
        self.frozen.trainable = False
        self.plain, self.shrinking = keras.layers.Embedding(50, 2), Shrinking()
        self.last = keras.layers.Dense(1, kernel_regularizer="l2", kernel_constraint="non_neg")

    def call(self, x):
        other = x | {"ids": keras.ops.roll(x["ids"], 1, 0)}
        vectors = self.twice(x) * self.twice(other) + self.tied(x) + self.frozen(x)
        pooled = keras.ops.sum(vectors, 1) + self.plain(x["ids"][:, 0]) + self.tied.table[3]
        return {"label": self.last(self.shrinking(pooled))}


def test_any_model_takes_the_steps_of_plain_keras():
    def build():
        keras.utils.set_random_seed(0)
        model = Subclassed()
        model(Schema(FIELDS).random_inputs(2))
        return model

    def optimizer():
        schedule = keras.optimizers.schedules.PolynomialDecay(0.05, 3, 0.01)
        return keras.optimizers.Adagrad(schedule, 1e-8, epsilon=0)

    given, ours, theirs = batches(), build(), build()
    loss = keras.losses.BinaryFocalCrossentropy(from_logits=True)
    custom = Custom(optimizer=optimizer(), loss=loss)
    learner = learner_of(ours, custom=custom, optimizer="adagrad", learning_rate=0.05)
    train(learner, given)
    assert len(learner.optimizer.sparse.slots) == 1
    reference = optimizer()
    for step in range(3):
        with tf.GradientTape() as tape:
            logits = theirs({name: given[name][step] for name in ("ids", "values")})["label"]
            total = loss(given["label"][step, :, None], logits, given["weight"][step])
            total += sum(theirs.losses)
        gradients = tape.gradient(total, theirs.trainable_weights)
        reference.apply(list(map(tf.convert_to_tensor, gradients)), theirs.trainable_weights)
    assert_same_weights(ours, theirs)


def test_ids_that_a_model_draws_at_random_are_the_ones_that_train():
    class Drawing(keras.layers.Layer):
        def call(self, ids):
            return tf.random.uniform(tf.shape(ids), 30, 50, tf.int32) * [1, 0]

    inputs, embedding = models.inputs(FIELDS), layers.FieldEmbedding(FIELDS, 1, 0.0)
    vectors = embedding(inputs | {"ids": Drawing()(inputs["ids"])})
    train(learner_of(keras.Model(inputs, keras.ops.sum(vectors, 1))), batches())
    assert np.flatnonzero(embedding.table.numpy()).min() >= 30


def test_a_model_that_xla_cannot_compile_still_trains():
    class Textual(keras.layers.Layer):
        def call(self, x):
            return x + 0 * tf.strings.to_number(tf.strings.as_string(tf.stop_gradient(x)))

    model = network()
    learner = learner_of(keras.Model(model.input, Textual()(model.output)), learning_rate=0.01)
    assert train(learner, batches()) > train(learner, batches())


def test_a_model_of_probabilities_is_refused():
    model = network()
    with pytest.raises(NormDNNError, match="return logits"):
        learner_of(keras.Model(model.input, keras.layers.Dense(1, "sigmoid")(model.output)))


def test_bfloat16_also_trains_a_model_that_xla_does_not_compile():
    model = models.autoint(FIELDS, hidden=(8,))
    learner = learner_of(model, precision="bfloat16")
    first, *_, last = (train(learner, batches()) for _ in range(5))
    assert last < first


def test_two_devices_take_the_same_steps_as_one_and_drop_other_units():
    script = """
import tensorflow as tf
[cpu] = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
from tests.training.test_learner import *
from normdnn_keras import layers
strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
assert_same_weights(trained(batches(), strategy), trained(batches()))

model = models.normdnn(FIELDS, hidden=(8,))
train(learner_of(model, strategy=strategy), batches())

masks = []

class Watching(keras.layers.Layer):
    def call(self, x, training=False):
        if training and x.shape[0] is not None:
            tf.numpy_function(lambda kept: masks.append(kept != 0), [x], [])
        return x

inputs = models.inputs(FIELDS)
x = keras.layers.Dense(64)(keras.layers.Flatten()(layers.FieldEmbedding(FIELDS, 4)(inputs)))
dropping = keras.Model(inputs, keras.layers.Dense(1)(Watching()(layers.HashedDropout(0.5)(x))))
learner = learner_of(dropping, strategy=strategy)
learner._compile(False)
train(learner, batches())
assert len(masks) == 6 and len({mask.tobytes() for mask in masks}) == 6
print("batches", *{float(w) for w in model.weights if w.name == "batches"})
"""
    result = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=False
    )
    assert result.stdout.strip() == "batches 3.0", result.stderr


def test_deferred_l2_pulls_absent_rows_in_as_the_exact_one_does(monkeypatch):
    def absent_norm():
        model, given = network(), batches(steps=8)
        learner = learner_of(model, table_l2=0.01, learning_rate=0.004)
        for _ in range(5):
            train(learner, given)
            learner.optimizer.sparse.catch_up(8)
        return np.linalg.norm(model.get_layer("embeddings").table[20:50])

    first, exact = np.linalg.norm(network().get_layer("embeddings").table[20:50]), absent_norm()
    monkeypatch.setattr("normdnn_keras.training.sparse.WHOLE_TABLES", 0)
    assert exact < 0.75 * first
    assert absent_norm() == pytest.approx(exact, rel=0.1)

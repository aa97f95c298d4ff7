"""What holds for all built-in models."""

import os
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

from normdnn_keras import models
from normdnn_keras.errors import NormDNNError
from normdnn_keras.fields import Field, Schema
from normdnn_keras.models.weights import copy_embeddings, output_bias
from tests.layers.naive import close, randomize
from tests.models.samples import MIXED, NAMES, OPTIONS, sample, tiny

PAIRWISE = {"fm", "hofm", "ffm", "afm", "nfm", "poly2", "autoint"}
ORDER_FREE = {"fm", "hofm", "afm", "nfm"}

RELOAD = """
import pathlib, sys
import keras, numpy as np
import normdnn_keras.layers
folder = pathlib.Path(sys.argv[1])
inputs = dict(np.load(folder / "inputs.npz"))
outputs = {path.stem: keras.saving.load_model(path).predict_on_batch(inputs)
           for path in folder.glob("*.keras")}
np.savez(folder / f"{keras.backend.backend()}.npz", **outputs)
"""


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A folder of all models with random weights, and their outputs."""
    folder = tmp_path_factory.mktemp("models")
    inputs, outputs = sample(MIXED, 16), {}
    np.savez(folder / "inputs.npz", **inputs)
    for name in NAMES:
        model = tiny(name)
        randomize(model, 0.5)
        model.save(folder / f"{name}.keras")
        outputs[name] = model(inputs).numpy()
    return folder, outputs


@pytest.mark.parametrize("backend", ["tensorflow", "jax"])
def test_reloads_in_a_new_process_with_equal_outputs(saved, backend):
    folder, outputs = saved
    environment = os.environ | {"KERAS_BACKEND": backend}
    subprocess.run([sys.executable, "-c", RELOAD, folder], env=environment, check=True)
    reloaded = np.load(folder / f"{backend}.npz")
    for name in NAMES:
        assert outputs[name].shape == (16, 1)
        assert outputs[name].std() > 0.01, name
        np.testing.assert_allclose(reloaded[name], outputs[name], 1e-5, 1e-5, err_msg=name)


@pytest.mark.parametrize("name", NAMES)
def test_learns_a_planted_interaction_unless_linear(name):
    """The label is the parity of two ids, so no single field says anything about it."""
    keras.utils.set_random_seed(0)
    fields = [Field("a", size=4), Field("b", size=4), Field("noise", "numeric")]
    rng = np.random.default_rng(0)
    ids = rng.integers(0, 4, (2000, 2)).astype("int32")
    values, labels = rng.normal(size=(2000, 1)).astype("float32"), ids.sum(1) % 2
    model = tiny(name, fields)
    loss = keras.losses.BinaryCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.02), loss, jit_compile=False)
    for _ in range(120):
        rows = rng.integers(0, 1500, 128)
        model.train_on_batch({"ids": ids[rows], "values": values[rows]}, labels[rows])
    logits = model({"ids": ids[1500:], "values": values[1500:]}).numpy()[:, 0]
    accuracy = np.mean((logits > 0) == labels[1500:])
    assert accuracy < 0.7 if name == "lr" else accuracy > 0.97


def test_plain_fit_under_xla_learns_a_numbers_size():
    keras.utils.set_random_seed(0)
    values = np.random.default_rng(0).uniform(0, 1, (2048, 1)).astype("float32")
    model = tiny("normdnn", [Field("x", "numeric")])
    loss = keras.losses.BinaryCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.003), loss, jit_compile=True)
    model.fit({"values": values}, values > 0.5, epochs=4, verbose=0)
    assert np.mean((model({"values": values}).numpy() > 0) == (values > 0.5)) > 0.93


@pytest.mark.parametrize("name", NAMES)
def test_every_weight_trains_under_mixed_precision(name):
    norms = {"numeric_norm": "layer", "categorical_norm": "batch", "mlp_norm": "group"}
    options = {key: value for key, value in norms.items() if key in OPTIONS[name]}
    fields = [field for field in MIXED if field.kind != "sparse" or name not in ORDER_FREE]
    exact = tiny(name, fields, **options)
    keras.config.set_dtype_policy("mixed_bfloat16")
    try:
        model = tiny(name, fields, **options)
    finally:
        keras.config.set_dtype_policy("float32")
    model.set_weights(randomize(exact, 0.5))
    inputs = sample(fields, 32)
    expected = exact(inputs).numpy()
    assert model(inputs).dtype == tf.float32
    assert np.abs(model(inputs) - expected).mean() < 0.03 * np.abs(expected).mean()
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(tf.square(model(inputs, training=True)))
    weights = model.trainable_weights
    for weight, gradient in zip(weights, tape.gradient(loss, weights), strict=True):
        assert np.isfinite(tf.convert_to_tensor(gradient)).all(), weight.path


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "fields",
    [
        [Field("a", size=3)],
        [Field("x", "numeric"), Field("y", "numeric")],
        [Field("s", "sparse", 9, 3)],
    ],
    ids=["one field", "only numbers", "only sparse"],
)
def test_few_fields_work_or_are_refused(name, fields):
    needs_more = PAIRWISE if fields[0].kind == "categorical" else {"ffm", "autoint"}
    if len(fields) == 1 and name in needs_more:
        with pytest.raises(NormDNNError, match="pair"):
            tiny(name, fields)
        return
    model = tiny(name, fields)
    randomize(model, 0.5)
    inputs = sample(fields, 20)
    logits = model(inputs).numpy()
    assert logits.std() > 0
    close(model({key: x[:1] for key, x in inputs.items()}), logits[:1])
    if fields[0].kind == "sparse":
        close(model({key: x[:, ::-1] for key, x in inputs.items()}), logits)


def test_fm_on_real_values_is_rendles_formula():
    model = models.fm([Field("s", "sparse", 6, 3)], embedding_dim=4)
    randomize(model)
    output_bias(model, Schema([Field("s", "sparse", 6, 3)])).assign([0.25])
    v, w = (model.get_layer(name).table.numpy() for name in ("embeddings", "linear"))
    inputs = {"ids": np.array([[4, 1, -1]]), "values": np.array([[0.5, -3.0, 7.0]])}
    close(model(inputs), [0.25 + 0.5 * w[4] - 3 * w[1] - 1.5 * v[4] @ v[1]])


@pytest.mark.parametrize("position", ["before", "after"])
def test_normdnn_is_the_papers_formula(position):
    fields = [Field("x", "numeric"), Field("a", size=3)]
    options = {"numeric_embedding": "product", "norm_position": position, "hidden": [6]}
    model = models.normdnn(fields, **options)
    randomize(model)
    (slope, table), norm, dense, output, logit = (
        model.get_layer(name).get_weights()
        for name in ("embeddings", "field_norm", "mlp_0", "output", "logit")
    )

    def variance_only(x):
        return x / np.sqrt(x.var() + 1e-5)

    gain, bias, mean, variance, _ = norm
    category = (table[2] - mean) / np.sqrt(variance + 1e-5) * gain + bias
    z = np.append(variance_only(-0.7 * slope), category) @ dense[0] + dense[1]
    h = np.maximum(variance_only(z), 0) if position == "before" else variance_only(np.maximum(z, 0))
    close(model({"ids": np.array([[2]]), "values": np.array([[-0.7]])}), [h @ output[0] + logit[0]])


def test_deepfm_pools_the_embeddings_from_before_normalization():
    fields = MIXED[:5]
    fm, deepfm = tiny("fm", fields), tiny("deepfm", fields, categorical_norm="layer")
    randomize(fm)
    copy_embeddings(fm, deepfm)
    output_bias(fm, Schema(fields)).assign([0.0])
    deepfm.get_layer("output").set_weights([np.zeros((8, 1))])
    inputs = sample(fields, 9)
    close(deepfm(inputs), fm(inputs))


@pytest.mark.parametrize("name", ["lr", "ffm"])
def test_pretraining_refuses_a_model_that_it_does_not_fit(name):
    with pytest.raises(NormDNNError, match="pre-training off"):
        copy_embeddings(tiny("fm"), tiny(name))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("nfm", {"hidden": ()}),
        ("autoint", {"hidden": ()}),
        ("dcn_v2", {"structure": "stacked"}),
        ("masknet", {"structure": "parallel"}),
        ("masknet", {"structure": "parallel", "hidden": (4,)}),
        ("final_mlp", {"gate_fields": (("score", "words"), ("item", 0))}),
        ("dnn", {"activation": "tanh"}),
    ],
)
def test_variants_differ_and_keep_their_config(name, options):
    usual, variant = tiny(name), tiny(name, **options)
    rebuilt = keras.Model.from_config(variant.get_config())
    randomize(usual, 0.5)
    rebuilt.set_weights(randomize(variant, 0.5))
    inputs = sample(MIXED, 8)
    close(rebuilt(inputs), variant(inputs))
    assert not np.allclose(variant(inputs), usual(inputs))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("fm", {"hidden": [4]}, "fm does not use hidden"),
        ("dnn", {"dropout": 1}, "dropout"),
        ("fm", {"categorical_norm": "layer"}, "erase their values"),
        ("autoint", {"heads": 3}, "equally"),
        ("final_mlp", {"heads": 3}, "equally"),
        ("final_mlp", {"gate_fields": [["nobody"], []]}, "no field 'nobody'"),
    ],
)
def test_builders_refuse_wrong_options(name, options, message):
    with pytest.raises(NormDNNError, match=message):
        getattr(models, name)(MIXED, **options)

"""The SavedModel: its signatures, its contents, and where its ops can run."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow.python.framework import kernels

import normdnn_keras
from normdnn_keras import LocalModel, NormDNNError, models
from normdnn_keras.config import ExportConfig, ModelConfig
from normdnn_keras.pipelines.dataset import EncodedData
from normdnn_keras.serving.export import publishing, write_export
from normdnn_keras.serving.export.signatures import Signatures
from normdnn_keras.serving.session import ModelSession
from tests.models.samples import OPTIONS
from tests.support import CONTEXT, SMALL, model_of


@pytest.fixture(scope="module")
def data(trained_run):
    return EncodedData(trained_run / "data")


@pytest.fixture(scope="module")
def version(trained_run):
    [folder] = (trained_run / "export").iterdir()
    return folder


@pytest.fixture(scope="module")
def session(version):
    return ModelSession(version)


def columns(data, rows):
    return data.raw_sample().slice(0, rows).to_pydict()


def call(session, signature, given, output="ctr"):
    feeds = {
        name: tf.make_tensor_proto(values, tf.float32 if name == "bid" else tf.string)
        for name, values in given.items()
    }
    return session.run(signature, feeds, [output])[output]


def untrained(name, data):
    options = {
        "hidden": (6, 6),
        "second_hidden": (4,),
        "cin": (3,),
        "embedding_std": 0.3,
        "pair_buckets": 64,
    }
    config = ModelConfig(
        name=name, **{key: value for key, value in options.items() if key in OPTIONS[name]}
    )
    model = models.build_model(data.fields, config)
    random = np.random.default_rng(0)
    for weight in model.trainable_weights:
        weight.assign_add(random.normal(0, 0.05, weight.shape).astype("f"))
    return model


def sigmoid(model, data, rows):
    return tf.sigmoid(model(data.fields.inputs(next(data.batches("valid", rows))))[:, 0]).numpy()


def test_python_loads_it_and_scores_as_the_model_does(trained_run, data, version):
    signature = tf.saved_model.load(str(version)).signatures["serving_default"]
    scores = signature(**{name: tf.constant(values) for name, values in columns(data, 50).items()})
    assert scores.keys() == {"ctr"}
    np.testing.assert_allclose(scores["ctr"], sigmoid(model_of(trained_run), data, 50), atol=1e-6)


def test_examples_may_lack_features_and_hold_lists(session):
    example = tf.train.Example()
    example.features.feature["site"].bytes_list.value.append(b"site-1")
    example.features.feature["topics"].bytes_list.value.extend([b"news", b"food"])
    given = dict.fromkeys(("time", "user_id", "device", "ad_id"), ("", ""))
    given |= {"site": ["site-1", ""], "topics": ["news|food", ""], "bid": [np.nan] * 2}
    expected, examples = (
        call(session, "serving_default", given),
        {"inputs": [example.SerializeToString(), b""]},
    )
    np.testing.assert_allclose(call(session, "examples", examples), expected, atol=1e-6)
    np.testing.assert_allclose(call(session, "regress", examples, "outputs"), expected, atol=1e-6)
    classes = call(session, "classify", examples, "scores")
    np.testing.assert_allclose(classes, np.stack([1 - expected, expected], 1), atol=1e-6)


def test_zero_rows_give_zero_scores(session, data):
    none = {name: np.zeros(0, object) for name in columns(data, 1)} | {"bid": np.zeros(0, "f")}
    assert call(session, "serving_default", none).shape == (0,)
    assert call(session, "rank", none | {name: [""] for name in CONTEXT}).shape == (0,)
    assert call(session, "examples", {"inputs": np.zeros(0, object)}).shape == (0,)
    assert call(session, "rank_examples", {"inputs": np.zeros(0, object)}, "outputs").shape == (0,)


@pytest.mark.parametrize("signature", ["serving_default", "rank"])
def test_a_wrong_shape_is_never_broadcast(session, data, signature):
    right = columns(data, 3)
    if signature == "rank":
        right |= {name: right[name][:1] for name in CONTEXT}
    assert call(session, signature, right).shape == (3,)
    wrong = [{name: [[cell] for cell in values] for name, values in right.items()}]
    wrong.append({name: values[0] for name, values in right.items()})
    wrong.append(right | {name: columns(data, 4 - len(right[name]))[name] for name in CONTEXT})
    for name, values in right.items():
        shapes = values[0], [[cell] for cell in values], values[:1] * (4 - len(values))
        wrong += [right | {name: other} for other in shapes]
    for given in wrong:
        with pytest.raises(tf.errors.InvalidArgumentError):
            call(session, signature, given)


def test_it_holds_each_weight_once_and_no_row_of_the_log(trained_run, data, version):
    widths = {(width,) for width in SMALL["model.hidden"]}
    stored = tf.train.list_variables(str(version / "variables/variables"))
    numbers = sum(int(np.prod(shape)) for _, shape in stored)
    [graph] = saved_model_pb2.SavedModel.FromString(
        (version / "saved_model.pb").read_bytes()
    ).meta_graphs
    nodes = (node for function in graph.graph_def.library.function for node in function.node_def)
    constants = (tf.make_ndarray(node.attr["value"].tensor) for node in nodes if node.op == "Const")
    numbers += sum(x.size for x in constants if x.dtype == np.float32 and x.shape[-1:] in widths)
    assert 0.9 < numbers / model_of(trained_run).count_params() < 1.1
    contents = b"".join(path.read_bytes() for path in version.rglob("*") if path.is_file())
    assert not any(token in contents for token in columns(data, 20)["site"])
    assert json.loads((version / "assets.extra/sample_request.json").read_text())["instances"]


def test_it_uses_only_core_ops_without_xla(version):
    [graph] = saved_model_pb2.SavedModel.FromString(
        (version / "saved_model.pb").read_bytes()
    ).meta_graphs
    ops = {op.name for op in graph.meta_info_def.stripped_op_list.op}
    assert "LookupTableFindV2" in ops
    assert not {
        op for op in ops if "PyFunc" in op or op.startswith("Xla") or not hasattr(tf.raw_ops, op)
    }
    assert not any(
        function.attr["_XlaMustCompile"].b for function in graph.graph_def.library.function
    )


def has_gpu_kernel(op):
    def fits(constraint):
        given = op.get_attr(constraint.name)
        allowed = constraint.allowed_values.list.type
        return all(
            kind.as_datatype_enum in allowed
            for kind in (given if isinstance(given, list) else [given])
        )

    registered = kernels.get_registered_kernels_for_op(op.type).kernel
    return any(
        k.device_type in ("GPU", "DEFAULT") and all(map(fits, k.constraint)) for k in registered
    )


@pytest.mark.parametrize("name", OPTIONS)
def test_every_model_ranks_and_can_run_on_a_gpu(data, name):
    model = untrained(name, data)
    signatures = Signatures(model, data, data.fields, ExportConfig())
    ranking = columns(data, 5) | {column: columns(data, 1)[column] for column in CONTEXT}
    flat = ranking | {column: ranking[column] * 5 for column in CONTEXT}
    scores = []
    for signature, given in (("serving_default", flat), ("rank", ranking)):
        function = signatures.concrete(signature)
        scores.append(
            function(**{signatures.placeholders[n]: tf.constant(x) for n, x in given.items()})[
                "ctr"
            ]
        )
        inputs = ("Placeholder", "NoOp", "Const")
        on_device = [
            op for op in function.graph.get_operations() if not op.device and op.type not in inputs
        ]
        crossing = {x.name for op in on_device for x in op.inputs if x.op.device}
        assert 1 <= len(crossing) <= 3
        if name == "normdnn":
            # A GPU's kernels for int32 work in the host's memory. Those here only handle shapes.
            made = [x for op in on_device for x in (*op.inputs, *op.outputs) if x.dtype == tf.int32]
            assert all(x.shape.rank <= 1 or x.op.type == "Const" for x in made)
        assert not any(x.dtype == tf.string for op in on_device for x in op.inputs)
        assert {op.type for op in on_device if not has_gpu_kernel(op)} == set()
    np.testing.assert_allclose(*scores, atol=1e-5)
    np.testing.assert_allclose(scores[0][0], sigmoid(model, data, 1), atol=1e-5)


@pytest.mark.parametrize("name", OPTIONS)
def test_every_model_exports_with_equal_scores(data, name, tmp_path):
    model = untrained(name, data)
    served = LocalModel(write_export(model, data, tmp_path)).predict(
        data.raw_sample().slice(0, 100)
    )
    np.testing.assert_allclose(served, sigmoid(model, data, 100), atol=1e-5)


def test_an_export_that_disagrees_is_not_published(trained_run, data, tmp_path, monkeypatch):
    monkeypatch.setattr(
        publishing.Scorer, "__call__", lambda _, rows: {"score": np.zeros(len(rows["ids"]))}
    )
    with pytest.raises(NormDNNError, match="not published"):
        write_export(model_of(trained_run), data, tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_calibrated_export_is_a_new_version_that_fits_the_click_rate(
    trained_run, data, log_file, tmp_path
):
    run = shutil.copytree(trained_run, tmp_path / "run")
    plain, calibrated = (
        normdnn_keras.export(run),
        normdnn_keras.export(run, settings={"export.calibrate": True}),
    )
    assert int(calibrated.name) > int(plain.name)
    rows = pd.read_csv(log_file).iloc[
        np.concatenate([batch["row"] for batch in data.batches("valid")])
    ]
    before, after = (LocalModel(folder).predict(rows) for folder in (plain, calibrated))
    assert after.mean() == pytest.approx(rows["click"].mean(), abs=1e-3)
    assert np.diff(after[np.argsort(before)]).min() > -1e-6


@pytest.mark.parametrize("reserved", [[], ["class", "self", "page_url"]])
def test_any_column_name_reaches_the_signature(tmp_path, reserved):
    names = ["I1", "i1", "page url", "geo.city", "名前", "1st", "a:b/c", "_x", "ids", *reserved]
    random = np.random.default_rng(0)
    log = pd.DataFrame({name: random.choice(list("xyz"), 600) for name in names})
    normdnn_keras.run(
        log.assign(label=random.integers(2, size=600)), tmp_path, settings=SMALL, context="名前"
    )
    [version] = (tmp_path / "export").iterdir()
    session = ModelSession(version)
    assert set(session.signatures["rank"].inputs) == set(names)
    given = {name: log[name].tolist() for name in names}
    ids = call(session, "encode", given, "ids")
    for slot, field in enumerate(EncodedData(tmp_path / "data").fields):
        assert len(set(zip(ids[:, slot], given[field.name], strict=True))) == 3
    python = tf.saved_model.load(str(version)).signatures["encode"]
    keywords = [f"column_{i:05d}" for i in range(len(names))] if reserved else sorted(names)
    arguments = {
        key: tf.constant(given[name]) for key, name in zip(keywords, sorted(names), strict=True)
    }
    np.testing.assert_array_equal(python(**arguments)["ids"], ids)


def test_reduced_types_are_smaller_and_their_cost_is_recorded(trained_run, data, version, tmp_path):
    model = model_of(trained_run)
    config = ExportConfig(precision="bfloat16", table="int8", max_cost=0.01)
    reduced = write_export(model, data, tmp_path, config=config)
    cost = json.loads((reduced / "assets.extra/export.json").read_text())["cost"]
    assert 0 < abs(cost["logloss"]) < 0.01
    scores = LocalModel(reduced).predict(data.raw_sample())
    np.testing.assert_allclose(scores, sigmoid(model, data, len(scores)), atol=0.02)
    small, full = (
        next(folder.glob("variables/*.data*")).stat().st_size for folder in (reduced, version)
    )
    assert small < 0.6 * full

    # One huge number in each row, which the network ignores, leaves the others no int8 steps.
    table, kernel = model.get_layer("embeddings").table, model.get_layer("mlp_0").kernel
    kernel.assign(kernel * (np.arange(kernel.shape[0]) % table.shape[1] > 0)[:, None])
    table.assign(table + 1e3 * (np.arange(table.shape[1]) == 0))
    with pytest.raises(NormDNNError, match=r"past export\.max_cost"):
        write_export(model, data, tmp_path, config=ExportConfig(table="int8"))
    assert list(tmp_path.iterdir()) == [reduced]

"""A trained model's export, through every signature of every server at hand.

NORMDNN_TEST_RUN names another run to test. NORMDNN_TEST_ENDPOINTS, as `GRPC_URL,REST_URL`, adds a
server that already serves that run's export as `ctr`.
"""

import base64
import json
import os
import re
import subprocess
from pathlib import Path

import grpc
import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from tensorflow_serving.apis import classification_pb2, prediction_service_pb2_grpc, regression_pb2

from normdnn_keras.pipelines.dataset import EncodedData
from normdnn_keras.serving.client import Client
from normdnn_keras.serving.local import LocalModel
from tests.serving.servers import ENGINES, Urls, http, running
from tests.support import to_cells

GIVEN = os.environ.get("NORMDNN_TEST_ENDPOINTS")
DOCS = Path(__file__).parents[2] / "docs"


def assert_same(scores, expected):
    np.testing.assert_allclose(scores, expected, atol=1e-5, rtol=0, strict=False)
    assert np.shape(scores) == np.shape(expected)


@pytest.fixture(scope="module")
def run(request):
    if other := os.environ.get("NORMDNN_TEST_RUN"):
        return Path(other).absolute()
    assert not GIVEN, "NORMDNN_TEST_ENDPOINTS needs NORMDNN_TEST_RUN"
    return request.getfixturevalue("trained_run")


@pytest.fixture(scope="module", params=[*ENGINES, *(["given"] if GIVEN else [])])
def server(request, run):
    if request.param == "given":
        yield Urls(*GIVEN.split(","))
        return
    with running(request.param, run / "export") as urls:
        yield urls


@pytest.fixture(params=["grpc", "rest"])
def client(request, server):
    with Client(getattr(server, request.param), max_rows=16) as client:
        yield client


@pytest.fixture(scope="module")
def local(run):
    return LocalModel(run / "export")


@pytest.fixture(scope="module")
def rows(run):
    """Held-out rows, then one with nothing and one with unseen categories."""
    data = EncodedData(run / "data")
    features = data.summary.data.features
    rows = data.raw_sample()[:40].select([column.name for column in features]).to_pylist()
    nothing = {column.name: np.nan if column.role == "number" else b"" for column in features}
    unseen = {column.name: b"unseen\xff" for column in features if column.role == "category"}
    return [*rows, nothing, rows[0] | unseen]


@pytest.fixture(scope="module")
def reference(local):
    """Scores from TensorFlow's own loader, which shares no code with ours."""
    loaded = tf.saved_model.load(str(local.folder))

    def score(rows):
        columns = {name: tf.constant([row[name] for row in rows]) for name in rows[0]}
        return loaded.signatures["serving_default"](**columns)["ctr"].numpy()

    return score


def post(server, verb, **body):
    text = json.dumps(body, default=lambda cell: {"b64": base64.b64encode(cell).decode()})
    return http.post(f"{server.rest}/v1/models/ctr:{verb}", content=text)


def present(row):
    return {name: value for name, value in row.items() if value == value and value != b""}


def to_example(row):
    features = {
        name: {"bytes_list" if isinstance(value, bytes) else "float_list": {"value": [value]}}
        for name, value in present(row).items()
    }
    return tf.train.Example(features={"feature": features})


def test_predict(client, local, rows, reference):
    expected = reference(rows)
    assert np.ptp(expected) > 1e-4
    assert_same(client.predict(rows), expected)
    assert_same(client.predict(list(map(present, rows))), expected)
    assert_same(local.predict(rows), expected)
    assert client.schema() == local.schema()


def test_rank_equals_the_flattened_request(client, local, rows, reference):
    context = {name: rows[0][name] for name in local.schema().context}
    candidates = [{name: row[name] for name in row if name not in context} for row in rows]
    expected = reference([row | context for row in rows])
    assert_same(client.rank(context, candidates), expected)
    assert_same(local.rank(context, candidates), expected)


def test_text_needs_no_rewriting_by_the_client(local, rows):
    config = local.schema()
    for column in (column for column in config.features if column.role in ("category", "multi")):
        cell = rows[0][column.name]
        cells = [
            b" %s\t" % cell,
            cell + b".0",
            b"true",
            b"False",
            *map(str.encode, config.missing_values),
        ]
        rewritten = to_cells(pa.array(cells), column, config).to_pylist()
        raw, clean = ([rows[0] | {column.name: c} for c in side] for side in (cells, rewritten))
        assert_same(local.predict(raw), local.predict(clean))


def test_handwritten_rest(server, local, rows, reference):
    assert_same(post(server, "predict", instances=rows).json()["predictions"], reference(rows))
    sample = json.loads((local.folder / "assets.extra" / "sample_request.json").read_bytes())
    assert_same(
        post(server, "predict", **sample).json()["predictions"], reference(sample["instances"])
    )


def test_examples_over_rest(server, rows, reference):
    expected, examples = reference(rows), list(map(present, rows))
    serialized = [to_example(row).SerializeToString() for row in rows]
    predicted = post(server, "predict", signature_name="examples", inputs=serialized)
    assert_same(predicted.json()["outputs"], expected)
    regressed = post(server, "regress", signature_name="regress", examples=examples)
    assert_same(regressed.json()["results"], expected)
    classified = post(server, "classify", signature_name="classify", examples=examples)
    assert_same([dict(classes)["1"] for classes in classified.json()["results"]], expected)


def test_examples_over_grpc(server, rows, reference):
    examples = {"example_list": {"examples": list(map(to_example, rows))}}
    address = server.grpc.removeprefix("grpc://")
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        stub = prediction_service_pb2_grpc.PredictionServiceStub(channel)
        spec = {"name": "ctr", "signature_name": "regress"}
        reply = stub.Regress(regression_pb2.RegressionRequest(model_spec=spec, input=examples))
        assert_same([row.value for row in reply.result.regressions], reference(rows))
        spec["signature_name"] = "classify"
        reply = stub.Classify(
            classification_pb2.ClassificationRequest(model_spec=spec, input=examples)
        )
        assert_same([row.classes[1].score for row in reply.result.classifications], reference(rows))


def test_shapes_are_checked_and_no_rows_work(server, local, rows):
    context = local.schema().context
    columns = {name: [value] * 3 for name, value in rows[0].items()}
    last = next(name for name in reversed(columns) if name not in context)
    for wrong in (columns[last][:1], [[value] for value in columns[last]], columns[last][0]):
        assert post(server, "predict", inputs=columns | {last: wrong}).status_code == 400
    if context:
        assert post(server, "predict", signature_name="rank", inputs=columns).status_code == 400

    empty = {name: [] for name in columns}
    assert post(server, "predict", inputs=empty).json() == {"outputs": []}
    alone = empty | {name: columns[name][:1] for name in context}
    assert post(server, "predict", signature_name="rank", inputs=alone).json() == {"outputs": []}


@pytest.mark.skipif("NORMDNN_TEST_RUN" in os.environ, reason="the docs use the demo's columns")
@pytest.mark.parametrize("page", ["serving.md", "client.md"])
def test_the_docs_examples(server, run, page, tmp_path, monkeypatch):
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs" / "ctr").symlink_to(run)
    monkeypatch.chdir(tmp_path)
    text = (DOCS / page).read_text(encoding="utf-8")
    text = text.replace("grpc://localhost:8500", server.grpc).replace(
        "http://localhost:8501", server.rest
    )
    blocks = re.findall(r"^```(python|sh)\n(.*?)^```", text, re.M | re.S)
    blocks = [(kind, code) for kind, code in blocks if kind == "python" or code.startswith("curl")]
    assert blocks
    names = {}
    for kind, code in blocks:
        assert set(re.findall(r"\w+://[\w.:]+", code)) <= set(server)
        if kind == "python":
            exec(code, names)
            continue
        script = f'curl() {{ command curl --noproxy "*" --silent --fail "$@"; }}\n{code}'
        assert subprocess.check_output(["bash", "-ec", script], timeout=60).startswith(b"{")

"""One table gets the same scores from every format of file and every kind of request."""

import json
import time
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import normdnn_keras
from normdnn_keras import LocalModel
from normdnn_keras.pipelines import score_file
from normdnn_keras.pipelines.readers import resolve
from normdnn_keras.serving.client import Client
from tests.pipelines.readers.helpers import example, save, tfrecord
from tests.serving.servers import http, running
from tests.support import SMALL

SECRET = "token-8f3a1c"
CONTEXT = ("user_id", "shown_at", "age")
SETTINGS = SMALL | {
    "data.time": "shown_at",
    "data.columns": [{"name": "released", "role": "age"}],
    "preprocess.split": "random",
}
VALUES = {
    "user_id": [7, -5, 2**53 + 1, 1001, 2**62],
    "shown_at": ["2026-03-02 09:30:00", "2026-03-08 23:00:00", "9999-12-31 05:00:00"],
    "age": [0, 32, 57, 16_777_217],
    "device": [UUID(int=3**n) for n in (5, 50, 80)],
    "country": ["NA", "DE", "FR"],
    "city": ["München", "广州", 'the "big", apple', "two\nlines", "1,001"],
    "tier_code": [Decimal("1.50"), Decimal("2.25"), Decimal("12.00"), Decimal("0.10")],
    "is_new": [True, False],
    "bid": [0.5, 2.0, 1e-3, 1234.5],
    "clock": ["03:47:12", "22:05:51", "12:00:00"],
    "released": ["2020-01-01", "2026-03-01"],
    "seen": [[3], [3, 40], [40, 500, 3]],
}


def table(seed, count):
    random = np.random.default_rng(seed)
    return [
        {name: [*own, None][random.integers(len(own) + 1)] for name, own in VALUES.items()}
        for _ in range(count)
    ]


def as_json(row):
    """As a Go or JavaScript service writes it: no nulls, and no point in a whole number."""
    plain = json.loads(json.dumps(row, default=lambda x: str(x) if type(x) is UUID else float(x)))
    return {
        name: int(x) if isinstance(x, float) and x.is_integer() else x
        for name, x in plain.items()
        if x is not None
    }


def as_text(row):
    return {
        name: "" if x is None else "|".join(map(str, x)) if isinstance(x, list) else str(x)
        for name, x in row.items()
    }


def files(rows, folder):
    typed, text = pa.Table.from_pylist(rows), pd.DataFrame(map(as_text, rows))
    times = typed["shown_at"].cast(pa.timestamp("us"))
    typed = typed.set_column(1, "shown_at", times)
    pq.write_table(typed, folder / "log.parquet", row_group_size=7)
    pq.write_table(typed, folder / "spark.parquet", use_deprecated_int96_timestamps=True)
    records = [
        as_json(row) | {n: float(row[n]) for n in ("bid", "tier_code") if row[n]} for row in rows
    ]
    lines = (json.dumps(dict.fromkeys(VALUES) | as_json(row)) + "\n" for row in rows)
    commas = text.assign(bid=text.bid.str.replace(".", ",")).to_csv(index=False, sep=";")
    return {
        "arrow": typed,
        "pandas": pd.DataFrame(rows, dtype=object),
        "parquet": folder / "log.parquet",
        "int96": folder / "spark.parquet",
        "csv": save(folder, text.to_csv(index=False)),
        "tsv": save(folder, text.to_csv(index=False, sep="\t").encode("utf-16"), "log.tsv"),
        "semicolons": save(folder, commas, "de.csv"),
        "jsonl": save(folder, "".join(lines), "log.jsonl"),
        "tfrecord": save(folder, tfrecord(list(map(example, records))), "log.tfrecord"),
    }


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("meaning")
    log = pd.DataFrame(map(as_text, table(0, 1500))).assign(api_key=SECRET, note=f"{SECRET}-2")
    log["click"] = np.random.default_rng(0).integers(2, size=len(log))
    log.loc[5, "click"] = -7
    log.to_csv(folder / "log.csv", index=False)
    options = {"context": CONTEXT, "drop": ["note"], "settings": SETTINGS}
    normdnn_keras.run(folder / "log.csv", folder / "run", **options)
    return folder / "run"


@pytest.fixture(scope="module")
def local(run):
    return LocalModel(run / "export")


@pytest.fixture(scope="module")
def server(engine, run):
    with running(engine, run / "export") as urls:
        yield urls


def post(server, verb, signature, **body):
    text = json.dumps({"signature_name": signature, **body}, allow_nan=verb == "predict")
    return http.post(f"{server.rest}/v1/models/ctr:{verb}", content=text).json()


def test_each_value_has_an_effect_of_its_own(local):
    for name, values in VALUES.items():
        scores = local.predict([{"shown_at": "2026-03-02"} | {name: x} for x in (*values, None)])
        assert len(set(scores)) == len(values) + 1, name


def test_an_accent_may_be_a_mark_of_its_own(local):
    composed, apart, unseen = local.predict({"city": ["München", "Mu\u0308nchen", "Munchen"]})
    assert composed == apart != unseen


@pytest.mark.parametrize("seed", [1, 2])
def test_every_format_scores_alike(run, local, tmp_path, seed):
    rows = table(seed, 60)
    for kind, source in files(rows, tmp_path).items():
        tasks = score_file.plan(resolve(source), local.schema(), [], local, ())
        scores = np.concatenate([local.predict(x) for task in tasks for x, _ in task.blocks()])
        np.testing.assert_allclose(scores, local.predict(rows), atol=1e-6, err_msg=kind)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_every_request_scores_alike(server, local, seed):
    rows = table(seed, 60)
    plain, text = list(map(as_json, rows)), list(map(as_text, rows))
    camel = [{n.title().replace("_", ""): x for n, x in row.items()} for row in plain]
    arrays = [
        {n: [] for n in VALUES} | {n: np.ravel(x).tolist() for n, x in r.items()} for r in plain
    ]
    more = [row | {"later": [1.5, 2.5], "api_key": 3, "UserID": 99} for row in text]
    found = {
        str(place): post(server, "regress", "regress", examples=examples)["results"]
        for place, examples in enumerate([plain, text, camel, arrays, more])
    }
    classes = post(server, "classify", "classify", examples=plain)["results"]
    found["classify"] = [dict(pairs)["1"] for pairs in classes]
    instances = [row | {n: float(row[n] or "nan") for n in ("age", "bid")} for row in text]
    found["predict"] = post(server, "predict", "", instances=instances)["predictions"]
    for url in server:
        with Client(url) as client:
            found[url] = client.predict(rows)
    for kind, scores in found.items():
        np.testing.assert_allclose(scores, local.predict(rows), atol=1e-5, err_msg=kind)

    context = {name: rows[seed][name] for name in CONTEXT}
    candidates = [{n: x for n, x in row.items() if n not in CONTEXT} for row in plain]
    expected = local.predict([row | context for row in rows])
    for signature in ("regress", "rank_examples"):
        reply = post(server, "regress", signature, context=as_json(context), examples=candidates)
        np.testing.assert_allclose(reply["results"], expected, atol=1e-5)


def test_an_example_overrides_its_context_but_not_in_ranking(server, local):
    body = {"context": {"age": 32}, "examples": [{"age": 57}, {}]}
    expected = local.predict({"age": [57, 32]})
    np.testing.assert_allclose(
        post(server, "regress", "regress", **body)["results"], expected, 1e-5
    )
    assert "column age" in post(server, "regress", "rank_examples", **body)["error"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("shown_at", "yesterday"),
        ("shown_at", "2026-02-30"),
        ("clock", 25),
        ("released", "soon"),
        ("bid", "cheap"),
        ("bid", [1, 2]),
        ("user_id", 123456789.0),
        ("seen", list(range(4097))),
        ("seen", "3|" * 3_000_000),
    ],
    ids=lambda value: str(value)[:12],
)
def test_what_cannot_be_read_is_an_error_that_names_the_column(server, name, value):
    start = time.monotonic()
    assert (
        f"column {name}]"
        in post(server, "regress", "regress", examples=[{}, {name: value}])["error"]
    )
    if isinstance(value, str) and name != "bid":
        row = dict.fromkeys(VALUES, "") | {"age": 1, "bid": 1, name: value}
        assert f"column {name}]" in post(server, "predict", "", instances=[row])["error"]
    assert time.monotonic() - start < 10


def test_no_cell_is_in_the_export_and_no_dropped_one_in_the_report(run):
    exported = b"".join(path.read_bytes() for path in (run / "export").rglob("*") if path.is_file())
    for name in ("shown_at", "device", "clock"):
        assert not any(str(value).encode() in exported for value in VALUES[name])
    assert "München".encode() not in exported
    assert SECRET.encode() not in exported + (run / "report.html").read_bytes()
    assert SECRET in (run / "rejected.jsonl").read_text()

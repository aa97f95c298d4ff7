import csv
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from normdnn_keras import LocalModel, NormDNNError, predict
from normdnn_keras.pipelines import score_file
from normdnn_keras.pipelines.readers import resolve, tables
from normdnn_keras.pipelines.score_writers import as_text
from normdnn_keras.workflow.generated import click_log
from tests.serving import servers

KEYS = ["007", "1.0", " a b ", "NA", "", "true", 'say "hi", ok', "two\nlines", "=1+1", "-5", "é"]


@pytest.fixture(scope="module")
def export(trained_run):
    return trained_run / "export"


@pytest.fixture(scope="module")
def model(export):
    return LocalModel(export)


@pytest.fixture
def rows():
    return click_log(len(KEYS), seed=4).drop(columns="click").assign(key=KEYS)


def read(path):
    with path.open(newline="", encoding="utf-8", errors="surrogateescape") as file:
        header, *lines = csv.reader(file)
    return dict(zip(header, map(list, zip(*lines, strict=True)), strict=True))


@pytest.mark.parametrize("kind", ["csv", "parquet", "jsonl"])
def test_keys_are_carried_as_written(export, model, rows, tmp_path, caplog, kind):
    path = tmp_path / f"rows.{kind}"
    rows["big"] = 2**62 + rows.index
    if kind == "jsonl":
        rows.to_json(path, orient="records", lines=True)
    else:
        getattr(rows, f"to_{kind}")(path, index=False)
    scores = predict(path, export=export, out=tmp_path / "out.csv", keys=["key", "big"])

    written = read(tmp_path / "out.csv")
    assert list(written) == ["key", "big", "ctr"]
    assert written["key"] == [key.replace("=", "'=") for key in KEYS]
    assert "1 keys got a ' in front" in caplog.text
    assert written["big"] == list(map(str, rows.big))
    np.testing.assert_array_equal(np.array(written["ctr"], np.float32), scores)
    np.testing.assert_allclose(scores, model.predict(rows), atol=1e-6)

    predict(path, export=export, out=tmp_path / "out.parquet", keys=["key", "big"])
    exact = pd.read_parquet(tmp_path / "out.parquet")
    assert exact.key.tolist() == KEYS
    assert exact.big.tolist() == list(rows.big if kind == "parquet" else map(str, rows.big))
    np.testing.assert_array_equal(exact.ctr, scores)


def test_a_key_that_is_a_feature_keeps_its_spelling_and_its_score(export, model, rows, tmp_path):
    rows["bid"] = 1.5
    text = rows.assign(bid="1,50", key="K").to_csv(sep=";", index=False).encode()
    (tmp_path / "rows.csv").write_bytes(text.replace(b";K", b";\xe9"))
    out = tmp_path / "out.csv"
    scores = predict(
        tmp_path / "rows.csv",
        export=export,
        out=out,
        keys=["bid", "key"],
        settings={"data.encoding": "cp1252"},
    )
    assert out.read_bytes().splitlines()[1].startswith('"1,50",é,0.'.encode())
    np.testing.assert_allclose(scores, model.predict(rows), atol=1e-6)


def test_keys_stay_beside_their_rows_when_the_blocks_differ(model, monkeypatch):
    monkeypatch.setattr(tables, "TABLE_BYTES", 5000)
    [task] = score_file.plan(resolve(click_log(3000)), model.schema(), ["user_id"], model, ())
    blocks = list(task.blocks())
    assert len(blocks) > 20
    assert sum(features.num_rows for features, _ in blocks) == 3000
    for features, keys in blocks:
        assert as_text(keys["user_id"]) == features["user_id"].dictionary_decode()


def test_an_endpoint_gives_the_same_file(export, rows, tmp_path):
    predict(rows, export=export, out=tmp_path / "local.csv", keys="key")
    with servers.running("embedded", export) as urls:
        predict(rows, endpoint=urls.grpc, out=tmp_path / "served.csv", keys="key")
    assert read(tmp_path / "served.csv") == read(tmp_path / "local.csv")


def test_a_failure_leaves_the_earlier_file(export, rows, tmp_path):
    out = tmp_path / "out.csv"
    out.write_text("earlier")
    for data, arguments, message in (
        (rows.assign(bid=["1", "2", "cheap"] + ["3"] * 8), {}, "row 3, column 'bid'"),
        (rows, {"keys": ["kye"]}, "no key column 'kye'"),
        (rows.assign(ctr=1), {"keys": ["ctr"]}, "Choose another key"),
        (pa.table(rows.assign(key=[[1]] * 11)), {"keys": ["key"]}, "not keys"),
        (out, {}, "one of the input files"),
    ):
        with pytest.raises(NormDNNError, match=message):
            predict(data, export=export, out=out, **arguments)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_the_command_does_not_import_beam(export, model, rows, tmp_path):
    rows.to_csv(tmp_path / "rows.csv", index=False)
    code = "import sys; from normdnn_keras.cli import main;"
    code += "sys.exit(main(sys.argv[1:]) or 'apache_beam' in sys.modules)"
    words = ["predict", "rows.csv", "--export", export, "--out", "scores.csv"]
    subprocess.run([sys.executable, "-c", code, *words], cwd=tmp_path, check=True)
    scores = pd.read_csv(tmp_path / "scores.csv")
    assert list(scores) == ["ctr"]
    np.testing.assert_allclose(scores.ctr, model.predict(rows), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("topics", lambda x: x.str.split("|").map(str), "spelled unlike"),
        ("site", lambda x: x.str.upper(), "spelled unlike"),
        ("device", lambda x: x + "s", "next to no value"),
        ("bid", lambda x: x * np.nan, "missing in next to all"),
        ("time", lambda x: None, "missing in next to all"),
    ],
)
def test_a_column_that_has_lost_its_meaning_stops_a_file(export, name, change, message):
    rows = click_log(400, seed=4)
    rows[name] = change(rows[name])
    with pytest.raises(NormDNNError, match=f"'{name}' .*{message}.*--accept '{name}'"):
        predict(rows, export=export)
    assert len(predict(rows, export=export, accept=[name])) == 400
    assert len(predict(rows[:50], export=export)) == 50


@pytest.mark.parametrize("kind", ["csv", "json"])
def test_an_absent_column_is_accepted_on_request(export, model, rows, tmp_path, kind):
    rows, options = rows.drop(columns="site"), {"orient": "records", "lines": True}
    getattr(rows, f"to_{kind}")(tmp_path / "rows", index=False, **options if kind == "json" else {})
    with pytest.raises(NormDNNError, match=r"no column 'site'.*--accept 'site'"):
        predict(tmp_path / "rows", export=export)
    scores = predict(tmp_path / "rows", export=export, accept="site")
    np.testing.assert_allclose(scores, model.predict(rows), atol=1e-6)


def test_new_ids_and_a_gap_at_the_start_of_a_file_pass(export):
    rows = click_log(6000, seed=4)
    rows["ad_id"] += 500_000
    rows.loc[:4500, "bid"] = np.nan
    assert len(predict(rows, export=export)) == 6000


def test_an_endpoint_is_checked_alike(export):
    with servers.running("embedded", export) as urls:
        for url in urls:
            with pytest.raises(NormDNNError, match="'site' is missing"):
                predict(click_log(200).assign(site=""), endpoint=url)

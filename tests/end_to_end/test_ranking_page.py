"""The worked example of docs/ranking.md, and then each command on the run that it makes."""

import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import normdnn_keras
from normdnn_keras import Client, LocalModel, NormDNNError, Refused
from normdnn_keras.serving.export import shares
from tests import shop
from tests.serving.servers import ENGINES, http, running
from tests.support import as_options, normdnn

PAGE = (Path(__file__).parents[2] / "docs/ranking.md").read_text("utf-8")
SMALL = {"model.hidden": [32, 16], "train.epochs": 8}
OUTPUTS = ["ctr", "purchase", "minutes"]
CONTEXT = {"user_id": "5007", "time": "2026-01-12 09:30:00"}
CANDIDATES = {"item_id": [f"i{n}" for n in range(60)] + ["new", ""]}


def block(language):
    return re.search(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


def same(first, second):
    np.testing.assert_allclose(first, second, rtol=2e-5, atol=1e-5)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    for name, table in {
        "log": shop.log(14_000),
        "users": shop.users(),
        "items": shop.items(),
    }.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    words = shlex.split(block("console").replace("\\\n", "").splitlines()[0])[1:]
    done = normdnn(*words, "--label", "minutes", *as_options(SMALL), cwd=folder)
    assert done.returncode == 0, done.stderr
    return folder


@pytest.fixture(scope="module")
def local(folder):
    return LocalModel(folder / "run/export")


@pytest.fixture(scope="module", params=ENGINES)
def server(request, folder):
    with running(request.param, folder / "run/export") as urls:
        yield urls


@pytest.fixture
def run(folder, tmp_path):
    return Path(shutil.copytree(folder / "run", tmp_path / "run"))


def test_each_label_is_learnt_and_calibrated_on_the_next_day(folder):
    found = normdnn_keras.evaluate(
        folder / "run", shop.log(6000, (7, 8), 1).drop(columns="position")
    )
    purchase, minutes = found["labels"].values()
    assert min(found["auc"], purchase["auc"]) > 0.72
    assert purchase["rows"] == 6000 > 1.8 * minutes["rows"]
    assert abs(found["predicted_over_observed"] - 1) < 0.07
    assert abs(purchase["predicted_over_observed"] - 1) < 0.15
    assert minutes["rmse"] < 0.6 * minutes["label_deviation"]


def test_the_metrics_and_the_report_show_each_part(folder):
    metrics = json.loads((folder / "run/metrics.json").read_text())
    assert list(metrics["test"]["labels"]) == OUTPUTS[1:]
    assert metrics["unknown_keys"] == {"users": 0, "items": 0}
    assert np.polyfit(range(8), list(metrics["position"].values()), 1)[0] == pytest.approx(
        -0.3, 0.2
    )
    [graph] = folder.glob("run/export/*/saved_model.pb")
    assert b"run/data" not in graph.read_bytes()
    page = (folder / "run/report.html").read_text()
    assert all(text in page for text in ("Further labels", "What a position adds", "Side table"))


def test_a_request_sends_ids_and_a_purchase_scores_under_its_click(local):
    assert [column.name for column in local.schema().inputs] == ["time", "user_id", "item_id"]
    ranked = local.rank(CONTEXT, CANDIDATES, output=OUTPUTS)
    rows = pd.DataFrame(CANDIDATES).assign(**CONTEXT)
    same(local.predict(rows, output=OUTPUTS), ranked)
    same(local.predict(rows, output="click"), ranked[:, 0])
    assert (ranked[:, 1] < ranked[:, 0]).all()
    assert local.predict(rows[:0], output=OUTPUTS).shape == (0, 3)
    with pytest.raises(NormDNNError, match="no output 'like'"):
        local.predict(rows, output="like")


def test_a_table_too_large_for_stored_shares_ranks_alike(run, local, monkeypatch):
    def has_shares(export):
        return b"shares" in (export / "saved_model.pb").read_bytes()

    assert has_shares(*run.glob("export/*"))
    monkeypatch.setattr(shares, "MOST_SHARES", 100)
    shutil.rmtree(run / "export")
    export = normdnn_keras.export(run)
    assert not has_shares(export)
    same(LocalModel(export).rank(CONTEXT, CANDIDATES), local.rank(CONTEXT, CANDIDATES))


def test_reduced_types_rank_nearly_alike_in_tensorflows_own_loader(run, local):
    settings = {"export.precision": "bfloat16", "export.table": "int8", "export.max_cost": 0.01}
    loaded = tf.saved_model.load(str(normdnn_keras.export(run, settings=settings)))
    columns = {name: [cell] for name, cell in CONTEXT.items()} | CANDIDATES
    found = loaded.signatures["rank"](**{n: tf.constant(x) for n, x in columns.items()})["ctr"]
    np.testing.assert_allclose(found, local.rank(CONTEXT, CANDIDATES), atol=0.02)


def test_a_sent_history_takes_the_place_of_the_stored_one(folder, local):
    log = pd.read_csv(folder / "log.csv").query("user_id == 5007 and click == 1")
    stored = local.rank(CONTEXT, CANDIDATES)
    for history in ("|".join(log["item_id"]) + "|", "", []):
        same(local.rank(CONTEXT | {"item_id_history": history}, CANDIDATES), stored)
    other = local.rank(CONTEXT | {"item_id_history": ["i1", "i2"]}, CANDIDATES)
    assert np.abs(other - stored).max() > 1e-3
    same(local.predict(pd.DataFrame(CANDIDATES).assign(**CONTEXT, item_id_history="i1|i2")), other)


@pytest.mark.parametrize("protocol", ["grpc", "rest"])
def test_a_server_gives_the_same_scores(server, local, protocol):
    with Client(getattr(server, protocol), max_rows=40) as client:
        for context in (CONTEXT, CONTEXT | {"item_id_history": ["i1", "i2"]}):
            expected = local.rank(context, CANDIDATES, output=OUTPUTS)
            same(client.rank(context, CANDIDATES, output=OUTPUTS), expected)
            same(client.predict([context | {"item_id": "i0"}], output="purchase"), expected[:1, 1])


def test_the_pages_requests_work_as_written(server, local):
    request, url = json.loads(block("json")), f"{server.rest}/v1/models/ctr"
    outputs = http.post(f"{url}:predict", json=request).json()["outputs"]
    context = {name: request["inputs"][name][0] for name in CONTEXT}
    items = request["inputs"]["item_id"]
    expected = local.rank(context, {"item_id": items}, output=OUTPUTS)
    same(np.transpose([outputs[name] for name in OUTPUTS]), expected)
    names = {}
    exec(block("python").replace("grpc://localhost:8500", server.grpc), names)
    same(names["scores"], expected[:, :2])
    for more in ({}, {"item_id_history": ["i1", "i2"]}):
        body = {"signature_name": "rank_examples", "context": context | more | {"user_id": 5007}}
        reply = http.post(
            f"{url}:regress", json=body | {"examples": [{"item_id": x} for x in items]}
        )
        same(reply.json()["results"], local.rank(context | more, {"item_id": items}))


def test_the_file_of_scores_has_a_column_for_each_label(folder, local, tmp_path):
    rows = shop.log(300, (7, 8))[["time", "user_id", "item_id"]]
    normdnn_keras.predict(
        rows, export=folder / "run/export", out=tmp_path / "s.csv", keys="item_id"
    )
    written = pd.read_csv(tmp_path / "s.csv")
    assert list(written) == ["item_id", *OUTPUTS]
    same(written[OUTPUTS], local.predict(rows, output=OUTPUTS))


def test_a_refresh_gives_a_new_item_its_attributes_and_keeps_the_others(run, local):
    def scores(**given):
        return LocalModel(normdnn_keras.refresh(run, **given)).rank(CONTEXT, CANDIDATES)

    before, new = local.rank(CONTEXT, CANDIDATES), shop.items()[:1].assign(item_id="new")
    good = scores(join=new.assign(brand="acme", text="2|0|0|0|0|0"))
    bad = scores(join=new.assign(brand="dyn", text="-2|0|0|0|0|0"))
    assert good[-2] > bad[-2] + 0.2
    same(np.delete(bad, -2), np.delete(before, -2))
    with pytest.raises(NormDNNError, match="2 rows whose 'item_id' is 'new'"):
        normdnn_keras.refresh(run, join=pd.concat([new, new]))
    with pytest.raises(NormDNNError, match="would blank 'price'"):
        normdnn_keras.refresh(run, join=shop.items().assign(price=None))
    with pytest.raises(NormDNNError, match="none of the run's side tables"):
        normdnn_keras.refresh(run, join=new.drop(columns="price"))


def test_a_refresh_adds_clicks_to_the_history_once(folder, run):
    day = shop.log(2000, (7, 8), 1)
    normdnn_keras.refresh(run, day)
    normdnn_keras.refresh(run, day, join=shop.users())
    model = LocalModel(run / "export")
    log = pd.concat([pd.read_csv(folder / "log.csv"), day]).query("user_id == 5007 and click == 1")
    sent = CONTEXT | {"item_id_history": "|".join(log["item_id"]) + "|"}
    same(model.rank(CONTEXT, CANDIDATES), model.rank(sent, CANDIDATES))


def test_a_warm_start_keeps_every_part_and_the_gate_judges_each_label(folder, tmp_path):
    serving, day = tmp_path / "serving", shop.log(6000, (7, 8), 1)
    normdnn_keras.promote(folder / "run", to=serving)
    lost = day.assign(purchase=day["purchase"] * (np.arange(len(day)) % 4 == 0))
    for name, log in (("lost", lost), ("healthy", day)):
        log.to_csv(tmp_path / f"{name}.csv", index=False)
        normdnn_keras.run(tmp_path / f"{name}.csv", tmp_path / name, warm_start=folder / "run")
    with pytest.raises(Refused, match="For 'purchase': Its click rate is"):
        normdnn_keras.promote(tmp_path / "lost", to=serving)
    result = normdnn_keras.promote(tmp_path / "healthy", to=serving)
    assert result["candidate"]["labels"]["purchase"]["auc"] > 0.7
    assert not normdnn_keras.drift(folder / "run", pd.concat([day, shop.log(6000, (7, 8), 2)]))[
        "alerts"
    ]

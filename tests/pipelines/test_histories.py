"""Sequence columns, and the histories that are built from a log or from events."""

import numpy as np
import pandas as pd
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import normdnn_keras
from normdnn_keras import NormDNNError
from normdnn_keras.config import DataConfig, PreprocessConfig
from normdnn_keras.pipelines import readers
from normdnn_keras.pipelines.detection import infer
from normdnn_keras.pipelines.jobs import exchange, splitting, staging
from normdnn_keras.pipelines.jobs.histories import build_histories
from normdnn_keras.pipelines.jobs.rejects import Rejects
from normdnn_keras.pipelines.jobs.runner import Runner
from normdnn_keras.pipelines.side_tables import SideData
from tests import shop
from tests.support import all_rows, encoded

LENGTH = 4


@pytest.fixture(autouse=True, scope="module")
def small_fan_out():
    """The answers take several rounds to reach their parts."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(exchange, "FAN_OUT", 2)
        yield


def built(log, folder, events=None):
    """Each row's history, and whether the row is one of those that see the latest events."""
    sources, side = (
        readers.resolve([log[i : i + 12] for i in range(0, len(log), 12)]),
        SideData.of(None, events),
    )
    columns = [{"name": "time", "role": "timestamp"}]
    stated = DataConfig(
        label="click",
        time="time",
        columns=columns,
        histories=[{"user": "user", "item": "item", "length": LENGTH}],
    )
    data, runner = infer(sources, stated, side=side, check_leaks=False), Runner((), folder)
    staged = staging.read({"train": sources}, data, runner, Rejects(folder / "rejected"), folder)
    staged = splitting.with_clock(staged, PreprocessConfig(), None)
    build_histories(staged, side.events, folder, None, 100)
    cells = [
        x.decode()
        for part in staged.parts
        for x in part.load(data).cells["item_history"].to_pylist()
    ]
    return [
        (x.strip("|").split("|") if x.strip("|") else [], x == "|" or x[-1:] not in "|")
        for x in cells
    ]


@settings(derandomize=True, deadline=None, max_examples=8, database=None)
@given(st.integers(0, 10**6), st.booleans())
def test_a_built_history_never_holds_its_own_row_or_a_later_one(
    tmp_path_factory, seed, from_events
):
    random = np.random.default_rng(seed)
    hours = np.append([0, 143], random.integers(0, 48, 70) * 3)
    log = pd.DataFrame(
        {
            "time": np.datetime_as_string(shop.START + hours * 3600),
            "user": random.choice(["ann", "bo", "cy", ""], 72),
            "item": [f"row{n}" for n in range(72)],
            "click": random.integers(2, size=72),
        }
    )
    events = log[log["click"] == 1]
    found = built(log, tmp_path_factory.mktemp("built"), events[::-1] if from_events else None)
    for row, (items, is_fresh) in enumerate(found):
        limit = hours[row] if is_fresh else hours[row] // 24 * 24
        own = events[(events["user"] == log["user"][row]) & (events["user"] != "")]
        earlier = sorted(hours[own.index][hours[own.index] < limit])
        rows = [int(item[3:]) for item in items]
        assert set(rows) <= set(own.index) and len(set(rows)) == len(rows)
        assert list(hours[rows]) == earlier[-LENGTH:]
    assert {is_fresh for items, is_fresh in found if items} == {True, False}


def in_history(rows, items=60, seed=0):
    random = np.random.default_rng(seed)
    histories = [random.choice(items, n, replace=False) for n in random.integers(3, 7, rows)]
    item = [
        random.choice(x) if random.random() < 0.4 else random.integers(items) for x in histories
    ]
    held = np.array([x in own for x, own in zip(item, histories, strict=True)])
    click = random.random(rows) < np.where(held, 0.8, 0.1)
    cells = ["|".join(map(str, own)) for own in histories]
    return pd.DataFrame({"item_id": item, "hist_item_id": cells, "click": click.astype(int)}), held


def described(log, **options):
    return yaml.safe_load(normdnn_keras.init(log, label="click", **options))["data"]


def test_a_list_of_another_columns_values_is_its_sequence_and_tags_are_not():
    log, _ = in_history(2000)
    log["tags"] = log["hist_item_id"].sample(frac=1, random_state=0).to_numpy()
    data = described(log)
    item, history, _, tags = data["columns"]
    assert (history["role"], history["candidate"], tags["role"]) == ("sequence", "item_id", "multi")
    assert (history["table"], data["context"]) == (item["table"], ["hist_item_id"])


@pytest.mark.parametrize("items", [60, 1_000_000])
def test_the_default_model_learns_membership_even_of_ids_that_never_repeat(items, tmp_path):
    (log, _), (test, held) = in_history(4000, items), in_history(3000, items, 1)
    roles = {"data.columns": [{"name": "item_id", "role": "category"}], "model.hidden": [32]}
    found = normdnn_keras.run(log, tmp_path, test=test, label="click", settings=roles, epochs=5)
    assert found["test"]["auc"] > normdnn_keras.metrics.auc(test["click"].to_numpy(), held) - 0.015


def test_a_long_sequence_keeps_its_newest_events_and_shards_do_not_pad(tmp_path):
    log, _ = in_history(2000)
    log.loc[::100, "hist_item_id"] = "|".join(["7"] * 5000 + ["8", "9"])
    log.loc[:2, "item_id"] = [9, 8, 7]
    data = encoded(log, tmp_path, label="click")
    rows = [all_rows(data, split) for split in ("train", "valid", "test")]
    ids = np.vstack([x["ids"] for x in rows])[np.argsort(np.hstack([x["row"] for x in rows]))]
    history, item = (ids[:, data.fields.slots[name]["ids"]] for name in ("hist_item_id", "item_id"))
    assert history[0].tolist() == [item[0, 0], item[1, 0], *[item[2, 0]] * 998]
    assert (history[1] >= 0).sum() == log["hist_item_id"][1].count("|") + 1
    assert sum(path.stat().st_size for path in data.shards.rglob("*.arrow")) < ids.nbytes / 20


def test_a_history_that_was_written_after_the_clicks_is_a_leak(tmp_path):
    log = shop.log(3000)[["user_id", "item_id", "click"]].drop_duplicates(["user_id", "item_id"])
    clicked = log[log["click"] == 1].groupby("user_id")["item_id"].agg("|".join)
    with pytest.raises(NormDNNError, match=r"'history' all but gives away.*it holds are clicks"):
        encoded(log, tmp_path, label="click", join=clicked.rename("history").reset_index())


def test_events_after_the_log_are_left_to_a_refresh(tmp_path):
    log = shop.log(2000)[["time", "user_id", "item_id", "click"]]
    events = pd.DataFrame(
        {"at": ["2026-01-06 10:00", "2026-02-01 10:00"], "user_id": 5001, "item_id": ["i3", "i4"]}
    )
    small = {"model.hidden": [8], "train.epochs": 1}
    normdnn_keras.run(
        log, tmp_path, label="click", history="user_id:item_id", events=events, settings=small
    )

    def matches():
        rows = {"user_id": [5001] * 2, "item_id": ["i3", "i4"], "time": ["2026-02-02"] * 2}
        slot = encoded(
            log, tmp_path, None, label="click", history="user_id:item_id", events=events
        ).fields.slots
        ids = normdnn_keras.LocalModel(tmp_path / "export").ids(rows)
        return (ids[:, slot["item_id_history[match]"]["ids"].start] > 1).tolist()

    assert matches() == [True, False]
    normdnn_keras.refresh(tmp_path, events=events)
    assert matches() == [True, True]
    with pytest.raises(NormDNNError, match="Give it as --events"):
        normdnn_keras.run(shop.log(500, (7, 8)), tmp_path / "next", warm_start=tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"history": "user_id"}, "not USER:ITEM"),
        ({"history": "user_id:film"}, "no item column 'film'"),
        ({"history": "user_id:item_id", "split": "random"}, "needs the time of each event"),
        ({"history": "user_id:item_id", "events": shop.users()}, "the events of no history"),
        ({"events": shop.users()}, "--events needs --history"),
    ],
)
def test_a_history_that_cannot_be_built_says_why(options, message):
    with pytest.raises(NormDNNError, match=message):
        described(shop.log(500), **options)

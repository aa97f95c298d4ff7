"""A training row sees what serving would have known at its time, and nothing else."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import normdnn_keras
from normdnn_keras import NormDNNError
from normdnn_keras.pipelines import features, history
from normdnn_keras.pipelines.dataset import EncodedData
from normdnn_keras.pipelines.encoder import Encoder
from normdnn_keras.pipelines.vocabulary import UNSEEN_ID
from normdnn_keras.storage.arrays import concatenate
from normdnn_keras.workflow.generated import click_log
from tests.support import SMALL, all_rows, encoded, on_day, slots

ROLES = {"time": "timestamp", "user_id": "category", "ad_id": "category", "topics": "multi"}
SETTINGS = {
    "data.columns": [{"name": "click", "role": "drop"}]
    + [{"name": n, "role": r} for n, r in ROLES.items()],
    "data.pairs": [["user_id", "ad_id"]],
    "preprocess.min_count": 3,
}


def timed(log, folder, **more):
    return encoded(log, folder, split=None, label="click", settings=SETTINGS | more)


def every_row(data):
    rows = concatenate([all_rows(data, split) for split in ("test", "valid", "train")])
    return {name: x[np.argsort(rows["row"])] for name, x in rows.items()}


@pytest.fixture(scope="module")
def log():
    return click_log(3000)[["click", *ROLES]]


@pytest.fixture(scope="module")
def data(log, tmp_path_factory):
    return timed(log, tmp_path_factory.mktemp("timed") / "run")


@settings(derandomize=True, deadline=None, max_examples=5, database=None)
@given(st.integers(1, 2990), st.integers(1, 99))
def test_neither_its_label_nor_a_later_row_changes_a_rows_features(
    log, data, tmp_path_factory, row, seed
):
    changed = log.copy()
    later = changed.index[log["time"] > log["time"][row]]
    others = ["click", "user_id", "ad_id", "topics"]
    changed.loc[later, others] = log.sample(len(later), random_state=seed)[others].to_numpy()
    changed.loc[row, "click"] ^= 1
    before, after = every_row(data), every_row(timed(changed, tmp_path_factory.mktemp("changed")))
    for matrix in ("ids", "values"):
        np.testing.assert_array_equal(after[matrix][: row + 1], before[matrix][: row + 1])
    assert not np.array_equal(after["values"], before["values"]) or row > 2500


def test_statistics_equal_their_definition_however_the_log_is_cut_and_ordered(log, tmp_path):
    mixed = log.sample(frac=1, random_state=0).reset_index(drop=True)
    data = timed([mixed[i : i + 600] for i in range(0, 3000, 600)], tmp_path)
    times = pd.to_datetime(mixed["time"]).astype("datetime64[s]").astype("int64")
    values = every_row(data)["values"][:, data.fields.slots["ad_id"]["values"]]
    for row in range(0, 3000, 50):
        now = times[row] // 86_400 * 86_400
        own = times[(times < now) & (mixed["ad_id"] == mixed["ad_id"][row])]
        counts = [np.sum(0.5 ** ((now - own) / life)) for life in history.HALF_LIVES]
        ages = np.log1p((now - np.array([own.min(), own.max()])) / 3600) if len(own) else [0, 0]
        expected = np.append(np.log1p(counts), ages) / 4
        np.testing.assert_allclose(values[row, [0, 1, 2, 7, 8]], expected, atol=2e-3)


def test_a_further_labels_statistics_are_of_its_own_earlier_rows(log, tmp_path):
    random = np.random.default_rng(0)
    like = pd.Series(random.random(len(log)) < np.where(log["ad_id"] % 2, 0.6, 0.1), dtype=float)
    log = log.assign(like=like.mask(log.index % 3 == 0))
    data = encoded(log, tmp_path, split=None, label=["click", "like"], settings=SETTINGS)
    values = every_row(data)["values"][:, data.fields.slots["ad_id"]["values"]]
    for row in range(500, 3000, 50):
        before = log[log["time"] < log["time"][row][:10]]
        rate = (before["like"].sum() + 0.5) / (before["like"].count() + 1)
        prior = data.summary.preprocess.smoothing / min(rate, 1 - rate)
        own = before["like"][before["ad_id"] == log["ad_id"][row]]
        smoothed = (own.sum() + prior * rate) / (own.count() + prior)
        expected = np.log(smoothed / (1 - smoothed) / (rate / (1 - rate)))
        assert values[row, 10] == pytest.approx(expected, abs=2e-3)


def test_the_last_days_rows_look_as_they_did_to_the_graph_of_the_day_before(log, data, tmp_path):
    is_last = log["time"] >= "2026-01-11"
    past = log[~is_last]
    past = pd.concat([past, past[-1:].assign(time="2026-01-10T23:59:59", user_id=1, ad_id=1)])
    earlier = timed(past, tmp_path)
    cells = {
        f.name: f.to_cells(log[is_last][f.name]).dictionary_decode()
        for f in features.requested(earlier.summary.data)
    }
    served = Encoder(earlier.transform).model_inputs(pa.record_batch(cells))
    trained = every_row(data)
    own = data.fields.slots["ad_id"]
    np.testing.assert_allclose(
        served["values"][:, own["values"]], trained["values"][is_last][:, own["values"]], atol=0.02
    )
    first_day = trained["ids"][log["time"] < "2026-01-06"][:, own["ids"]]
    assert set(first_day.ravel()) == {UNSEEN_ID}


def test_each_held_out_split_is_a_later_whole_period_and_rows_without_a_time_train(log, tmp_path):
    data = timed(log.assign(time=log["time"].mask(log.index % 50 == 0)), tmp_path)
    train, valid, test = (all_rows(data, split)["time"] for split in ("train", "valid", "test"))
    assert (np.isnan(train).sum(), data.summary.rejected) == (60, 0)
    assert np.nanmax(train) < valid.min() <= valid.max() < test.min()
    assert min(np.ptp(valid), np.ptp(test)) > 0.95 * 86_400


def test_a_time_in_the_far_future_does_not_age_all_statistics(log, data, tmp_path):
    stray = pd.concat([log, log[:1].assign(time="2099-01-01T00:00:00")])
    assert timed(stray, tmp_path).summary.clock.as_of == data.summary.clock.as_of


def with_dates(log):
    days = np.random.default_rng(0).integers(20_000, size=1_000_000).astype("timedelta64[D]")
    start = np.datetime64("1970-01-01")
    return log.assign(
        premiere=np.datetime_as_string(start + days[log["ad_id"]]),
        signup_date=np.datetime_as_string(start + days[log.index]),
    )


def test_the_event_time_is_told_from_other_dates():
    def described(log):
        data = yaml.safe_load(normdnn_keras.init(log, label="click"))["data"]
        return data.get("time"), [c["name"] for c in data["columns"] if c["role"] == "age"]

    log = with_dates(click_log(3000)).rename(columns={"time": "at"})
    assert described(log) == ("at", ["premiere", "signup_date"])
    assert described(log.drop(columns="at")) == (None, [])
    with pytest.raises(NormDNNError, match="time of the event"):
        normdnn_keras.init(log.drop(columns="at"), label="click", split="time")


def test_an_id_that_counts_up_tells_how_new_an_unseen_item_is(tmp_path):
    log = click_log(6000)
    hours = (pd.to_datetime(log["time"]) - pd.Timestamp("2026-01-05")) / pd.Timedelta(hours=1)
    age = np.random.default_rng(0).exponential(10, len(log))
    log["article_id"] = (9_000_000 + 3 * (hours - age)).astype(int)
    data = encoded(log, tmp_path, split=None, label="click")
    assert data.summary.data.serial_ids == ("article_id",)
    value = every_row(data)["values"][:, slots(data, "article_id[age]")[1]]
    assert pd.Series(value).corr(pd.Series(age), method="spearman") > 0.9


def test_a_warm_start_measures_the_pace_of_such_ids_from_day_to_day(tmp_path):
    def numbered(log, per_hour):
        hours = (pd.to_datetime(log["time"]) - pd.Timestamp("2026-01-12")) / pd.Timedelta(hours=1)
        return log.assign(article_id=(9000 + hours // 24 * 240 + hours % 24 * per_hour).astype(int))

    settings = SMALL | {"data.serial_ids": ["article_id"]}
    normdnn_keras.run(numbered(on_day(0), 5), tmp_path / "first", label="click", settings=settings)
    data = normdnn_keras.preprocess(
        numbered(on_day(1), 5), tmp_path / "next", warm_start=tmp_path / "first"
    )
    paces = [
        EncodedData(folder).summary.fitted["article_id[age]"][2]
        for folder in (tmp_path / "first/data", data)
    ]
    assert paces == pytest.approx([1 / 5, 1 / 10], rel=0.15)


def test_columns_of_the_same_ids_say_whether_they_agree(tmp_path):
    log, random = click_log(3000), np.random.default_rng(0)
    others = random.integers(100, size=(3, len(log)))
    page = np.where(random.random(len(log)) < 0.1, others[0], others[1]).astype(float)
    page[::3] = np.nan
    log = log.assign(item_id=others[0], page_id=page, unrelated_id=others[2])
    data = encoded(log, tmp_path, split=None, label="click", context=["time", "page_id"])
    assert data.summary.data.matches == (("item_id", "page_id"),)
    ids = every_row(data)["ids"][:, slots(data, "[item_id = page_id]")[0]]
    np.testing.assert_array_equal(ids, np.where(np.isnan(page), 0, 1 + (page == others[0])))
    with pytest.raises(NormDNNError, match="Name two categories"):
        normdnn_keras.init(log, label="click", settings={"data.matches": [["item_id", "time"]]})


def test_ids_wait_for_a_daily_training_and_weekdays_for_their_third_week(log, data, tmp_path):
    hourly = timed(log, tmp_path, **{"preprocess.refresh_hours": 1})
    unseen = [every_row(d)["ids"][:, slots(d, "ad_id")[0]] == UNSEEN_ID for d in (data, hourly)]
    assert unseen[1][unseen[0]].all()
    assert not unseen[1].all()
    assert set(every_row(data)["ids"][:, slots(data, "time[weekday]")[0]]) == {UNSEEN_ID}


def test_a_log_too_short_to_judge_pairs_gets_the_likely_ones(tmp_path):
    data = encoded(on_day(0, 2000), tmp_path, split=None, label="click")
    assert ("user_id", "ad_id") in data.summary.data.pairs


def test_another_date_becomes_its_age_at_the_event(tmp_path):
    log = with_dates(click_log(3000))
    data = encoded(log, tmp_path, split=None, label="click", context=["time", "signup_date"])
    age = (pd.to_datetime(log["time"]) - pd.to_datetime(log["premiere"])).rank()
    value = every_row(data)["values"][:, slots(data, "premiere")[1]]
    assert np.corrcoef(age, value)[0, 1] > 0.99

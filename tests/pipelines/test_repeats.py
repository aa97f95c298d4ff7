"""Nothing that gives away a row's label may flatter a figure."""

import numpy as np
import pandas as pd
import pytest

import normdnn_keras
from normdnn_keras import NormDNNError
from normdnn_keras.workflow.generated import click_log
from tests.support import all_rows, encoded, slots


def test_repeated_rows_share_their_split_and_their_fold(tmp_path):
    log = click_log(6000).drop(columns="time").assign(visit=lambda f: "v" + f.index.astype(str))
    log = pd.concat([log, log.sample(600, random_state=0)], ignore_index=True)
    data = encoded(
        log, tmp_path, settings={"data.columns": [{"name": "visit", "role": "category"}]}
    )
    assert data.summary.repeated == pytest.approx(600 / 6600, abs=0.01)
    train, valid, test = (set(log["visit"][all_rows(data, s)["row"]]) for s in data.summary.splits)
    assert not (train & valid or train & test or valid & test)
    assert not all_rows(data, "train")["values"][:, slots(data, "visit")[1]].any()


@pytest.mark.parametrize("columns", [["device", "site"], ["user_id", "ad_id", "topics"]])
def test_rows_that_are_alike_by_chance_are_split_one_by_one(tmp_path, columns):
    log = click_log(20_000)[["click", *columns]]
    data = encoded(log, tmp_path)
    assert log.duplicated().sum() > 1000
    assert data.summary.repeated == 0
    assert data.rows("test") == pytest.approx(2000, rel=0.1)


def test_the_same_rows_are_refused_under_any_name_and_format(log_file, timed_run, tmp_path):
    copy = tmp_path / "other.csv.gz"
    pd.read_csv(log_file).sample(frac=1).to_csv(copy, index=False)
    for data, options in (
        ([log_file, copy], {}),
        (log_file, {"test": copy}),
        (copy, {"warm_start": timed_run}),
    ):
        with pytest.raises(NormDNNError, match="holds the same rows as"):
            normdnn_keras.preprocess(data, tmp_path / "run", label="click", **options)


@pytest.mark.parametrize("usual", [0, np.nan])
def test_a_column_that_only_clicks_set_stops_the_run(tmp_path, usual):
    log = click_log(5000)
    bought = log["click"] & (log.index % 10 == 0)
    with pytest.raises(NormDNNError, match=r"'spent'.*rows with a click, and in none without"):
        encoded(log.assign(spent=np.where(bought, log.index / 7, usual)), tmp_path)

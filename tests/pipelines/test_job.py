"""Splits, counts and the account of rows."""

import json
from functools import partial

import numpy as np
import pandas as pd
import pytest

import normdnn_keras
from normdnn_keras import NormDNNError
from normdnn_keras.config import PreprocessConfig
from normdnn_keras.pipelines import readers, shards
from normdnn_keras.pipelines.dataset import EncodedData
from normdnn_keras.pipelines.features.number import bucket_edges
from normdnn_keras.pipelines.jobs import exchange
from normdnn_keras.pipelines.splits import SPLITS, folds
from normdnn_keras.pipelines.vocabulary import FIRST_TOKEN_ID, click_statistics
from normdnn_keras.storage.arrays import read_arrays, rebatch
from normdnn_keras.workflow.generated import click_log
from tests.support import CONTEXT, SMALL, all_rows, encoded, slots


@pytest.fixture(scope="module")
def data(trained_run):
    return EncodedData(trained_run / "data")


def test_every_row_is_in_one_split_of_about_8_1_1(data):
    rows = [all_rows(data, split)["row"] for split in SPLITS]
    np.testing.assert_array_equal(np.sort(np.concatenate(rows)), np.arange(12_000))
    np.testing.assert_allclose([len(part) / 12_000 for part in rows], [0.8, 0.1, 0.1], atol=0.01)


def test_workers_and_pieces_change_nothing(data, log_file, tmp_path, monkeypatch):
    monkeypatch.setattr(readers, "plan", partial(readers.plan, piece_bytes=100_000))
    monkeypatch.setattr(exchange, "FAN_OUT", 2)
    other = encoded(
        log_file, tmp_path, label="click", context=CONTEXT, beam_args=["--direct_num_workers=3"]
    )
    assert len(list((other.shards / "train").iterdir())) > 5
    assert other.summary == data.summary
    np.testing.assert_equal(list(other.shuffled(5)), list(data.shuffled(5)))
    np.testing.assert_equal(all_rows(other, "test"), all_rows(data, "test"))


def test_small_files_share_a_part_and_keep_their_line_numbers(data, log_file, tmp_path):
    head, *lines = log_file.read_text().splitlines()
    (tmp_path / "log").mkdir()
    for number in range(48):
        own = lines[250 * number : 250 * (number + 1)]
        own[7:7] = ["too,few"] * (number == 5)
        (tmp_path / f"log/{number}.csv").write_text("\n".join([head, *own]))
    other = encoded(tmp_path / "log", tmp_path / "run", label="click", context=CONTEXT)
    assert len(list((other.shards / "train").iterdir())) == 16
    assert len(set(other.summary.digests)) == 48
    for split in SPLITS:
        np.testing.assert_equal(all_rows(other, split), all_rows(data, split))
    row = json.loads((tmp_path / "run/rejected.jsonl").read_text())
    assert (row["file"], row["line"]) == (str(tmp_path / "log/5.csv"), 9)


def test_many_shards_are_shuffled_in_groups_and_dealt_out_to_workers(
    log_file, tmp_path, monkeypatch
):
    monkeypatch.setattr(readers, "plan", partial(readers.plan, piece_bytes=30_000))
    data, opened = encoded(log_file, tmp_path, label="click"), []
    expected, count = all_rows(data, "train")["row"], len(list((data.shards / "train").iterdir()))
    monkeypatch.setattr(shards, "GROUP_SHARDS", 8)
    monkeypatch.setattr(
        shards, "read_arrays", lambda path: opened.append(path) or read_arrays(path)
    )
    windows = [window["row"] for window in data.shuffled(0)]
    assert len(windows) > 2 and len(opened) == count
    np.testing.assert_array_equal(np.sort(np.concatenate(windows)), expected)
    assert all(abs(rows.mean() - 6000) < 1500 for rows in windows)

    opened.clear()
    dealt = [np.concatenate([x["row"] for x in data.shuffled(0, n, 3)]) for n in range(3)]
    np.testing.assert_array_equal(np.sort(np.concatenate(dealt)), expected)
    assert np.ptp(list(map(len, dealt))) < 100 and len(opened) <= count + 2


def test_statistics_are_out_of_fold_for_training_rows_only(data, log_file):
    log, train, valid = pd.read_csv(log_file), all_rows(data, "train"), all_rows(data, "valid")
    users, fold = log["user_id"].to_numpy(), folds(train["row"])
    start = slots(data, "user_id")[1]

    def expected(row, known):
        labels = train["label"][known & (users[train["row"]] == users[row])]
        count, clicks = np.array(len(labels)), np.array(labels.sum())
        config, share = data.summary.preprocess, data.summary.smoothing_shares["user_id"]
        return click_statistics(count, clicks, train["label"].mean(), config, share)

    for i in range(200):
        np.testing.assert_allclose(
            train["values"][i, start : start + 2],
            expected(train["row"][i], fold != fold[i]),
            atol=1e-3,
        )
        np.testing.assert_allclose(
            valid["values"][i, start : start + 2], expected(valid["row"][i], True), atol=1e-3
        )


def test_click_statistics_follow_their_formula():
    config = PreprocessConfig(smoothing=2, statistics_min_count=2)
    (count, odds), rare = click_statistics(np.array([30, 1]), np.array([12, 1]), 0.2, config)
    rate = (12 + 10 * 0.2) / (30 + 10)
    np.testing.assert_allclose(
        [count, odds], [np.log(31) / 8, np.log(rate / (1 - rate) / 0.25)], rtol=1e-6
    )
    assert rare.tolist() == [0, 0]


def test_a_column_that_foretells_the_label_is_smoothed_less_and_stays_so(tmp_path):
    random = np.random.default_rng(0)
    telling, idle = random.integers(500, size=(2, 6000))
    log = pd.DataFrame({"telling": telling, "idle": idle}).astype(str).radd("x")
    log["label"] = (random.random(6000) < np.where(telling % 4, 0.05, 0.9)).astype(int)
    settings = SMALL | {"data.pairs": [], "train.epochs": 1}
    normdnn_keras.train(normdnn_keras.preprocess(log, tmp_path / "a", settings=settings).parent)
    later = log.assign(label=random.permutation(log["label"]))
    normdnn_keras.preprocess(later, tmp_path / "b", warm_start=tmp_path / "a")
    for run in "ab":
        shares = EncodedData(tmp_path / run / "data").summary.smoothing_shares
        assert shares == {"telling": 0.25, "idle": 1}


def test_the_pair_that_matters_is_chosen_and_no_other(tmp_path):
    random = np.random.default_rng(0)
    a, b, c, d = random.integers(40, size=(4, 8000))
    logit = random.normal(size=(40, 40))[b, d] + random.normal(size=40)[a]
    log = pd.DataFrame({"a": a, "b": b, "c": c, "d": d}).astype(str).radd("x")
    log["label"] = (random.random(8000) < 1 / (1 + np.exp(-logit))).astype(int)
    assert encoded(log, tmp_path).summary.data.pairs == (("b", "d"),)


def test_vocabularies_keep_the_commonest_tokens(tmp_path):
    log = click_log(4000)[["click", "site", "ad_id"]]
    data = encoded(
        log, tmp_path, settings={"preprocess.min_count": 60, "preprocess.max_vocabulary": 12}
    )
    train = all_rows(data, "train")
    for name in ("site", "ad_id"):
        counts = log[name].iloc[train["row"]].value_counts().to_numpy()
        found = np.bincount(train["ids"][:, slots(data, name)[0]])[FIRST_TOKEN_ID:]
        assert found.tolist() == counts[counts >= 60][:12].tolist()


def test_a_split_by_time_holds_out_the_latest_rows(tmp_path):
    log = click_log(2000).sample(frac=1, random_state=0)
    data = encoded(log, tmp_path, split="time", settings={"preprocess.refresh_hours": 1})
    train, valid, test = (log["time"].iloc[all_rows(data, split)["row"]] for split in SPLITS)
    assert train.max() < valid.min() <= valid.max() < test.min()
    assert (len(valid), len(test)) == (200, 200)


def test_each_window_is_a_fair_sample_of_a_sorted_log(data, monkeypatch):
    monkeypatch.setattr(shards, "_WINDOW_CELLS", 30_000)
    windows = [window["row"] for window in data.shuffled(1)]
    assert len(windows) > 5
    np.testing.assert_array_equal(np.sort(np.concatenate(windows)), all_rows(data, "train")["row"])
    assert all(abs(rows[:300].mean() - 6000) < 800 for rows in windows)
    assert not np.array_equal(windows[0], next(data.shuffled(2))["row"])


@pytest.mark.parametrize("size", [1, 4, 7, 50])
def test_rebatching_keeps_the_rows_in_order(size):
    chunks = [{"label": part} for part in np.split(np.arange(23), [3, 3, 4, 20])]
    batches = [batch["label"] for batch in rebatch(chunks, size)]
    assert np.concatenate(batches).tolist() == list(range(23))
    assert all(len(batch) == size for batch in batches[:-1])


def test_a_common_value_gets_one_bucket_and_leaves_the_others_to_the_rest():
    values, _ = bucket_edges(np.array([0] * 9900 + list(range(1, 101)), np.float32), 12)
    assert values[:2] == [0, 1]
    assert np.diff(values[1:]).max() <= 11


def spoil(log_file, target, every):
    lines = log_file.read_text().splitlines()[:3001]
    for number in range(every, len(lines), every):
        lines[number] = lines[number].rpartition(",")[0] + ",=free"
    target.write_text("\n".join(lines) + "\n")
    return target


def test_malformed_rows_are_set_aside_with_their_place(log_file, tmp_path, monkeypatch):
    monkeypatch.setattr(readers, "plan", partial(readers.plan, piece_bytes=50_000))
    data = encoded(spoil(log_file, tmp_path / "log.csv", 700), tmp_path / "run")
    rejected = [
        json.loads(line) for line in (tmp_path / "run/rejected.jsonl").read_text().splitlines()
    ]
    assert [(row["line"], row["column"]) for row in rejected] == [
        (n, "bid") for n in (701, 1401, 2101, 2801)
    ]
    assert all("=free" in row["reason"] and row["file"].endswith("log.csv") for row in rejected)
    assert sum(map(data.rows, SPLITS)) + data.summary.rejected == 3000


def test_too_many_malformed_rows_fail_the_run(log_file, tmp_path):
    columns = [{"name": "bid", "role": "number"}]
    with pytest.raises(NormDNNError, match=r"60 of the 3,000 rows .* line 51, column 'bid'"):
        encoded(
            spoil(log_file, tmp_path / "log.csv", 50),
            tmp_path / "run",
            settings={"data.columns": columns},
        )
    assert not (tmp_path / "run/data").exists()


def test_held_out_rows_of_one_class_are_refused(tmp_path):
    log = click_log(1000)
    with pytest.raises(NormDNNError, match="validation rows are without a click"):
        normdnn_keras.preprocess(log, tmp_path, valid=log[log["click"] == 0])


def test_a_held_out_file_among_the_training_files_is_refused(log_file, tmp_path):
    with pytest.raises(NormDNNError, match="also among the training files"):
        normdnn_keras.preprocess(log_file.parent, tmp_path, test=log_file)


@pytest.mark.parametrize(("longest", "slots_taken"), [(100, 126), (4000, 6)])
def test_a_few_runaway_lists_do_not_widen_every_row(tmp_path, caplog, longest, slots_taken):
    log = pd.DataFrame({"click": np.arange(6000) % 2, "tags": ["a|b", "c|d|e|f", "b"] * 2000})
    log.loc[:3, "tags"] = "|".join(["a"] * longest)
    columns = [{"name": "tags", "role": "multi", "separator": "|"}]
    data = encoded(log, tmp_path, label="click", settings={"data.columns": columns})

    assert [field.length for field in data.fields] == [slots_taken]
    assert ("first 6 entries" in caplog.text) == (longest > slots_taken)
    rows = all_rows(data, "train")
    assert ((rows["ids"][rows["row"] < 4] >= 0).sum(axis=1) == min(longest, slots_taken)).all()

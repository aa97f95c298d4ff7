import shutil

import numpy as np
import pytest

import normdnn_keras
from normdnn_keras import NormDNNError
from normdnn_keras.cli import main
from normdnn_keras.evaluation.drift import Profile
from normdnn_keras.fields import Field
from normdnn_keras.workflow.generated import click_log


@pytest.fixture(scope="module")
def day():
    return click_log(10_000, seed=3)


def test_a_like_log_raises_no_alert_with_or_without_labels(trained_run, day):
    result = normdnn_keras.drift(trained_run, day.assign(time="2026-02-03T10:00:00"))
    assert result["alerts"] == []
    assert result["rows"] == [12_000, 10_000]
    assert result["mean_label"][1] == pytest.approx(day.click.mean())

    unlabelled = normdnn_keras.drift(trained_run, day.drop(columns="click"))
    assert unlabelled["alerts"] == []
    assert unlabelled["mean_label"][1] is None


def test_each_kind_of_change_is_found_in_its_own_column(trained_run, day, tmp_path, capsys):
    changed = day[:3000].assign(bid=day.bid * 100, ad_id=day.ad_id + 10**6)
    changed.loc[:1499, "device"], changed.loc[:899, "click"] = "", 1
    changed.to_csv(tmp_path / "day.csv", index=False)
    result = normdnn_keras.drift(trained_run, tmp_path / "day.csv", report=tmp_path / "day.html")

    starts = (
        "The volume went from 12,000 rows to 3,000",
        "The click rate went from",
        "'device': the missing share",
        "'ad_id': the rare or unseen share",
        "'bid': its values have shifted",
    )
    for alert, start in zip(result["alerts"], starts, strict=True):
        assert alert.startswith(start)
    device = next(field for field in result["fields"] if field["field"] == "device")
    assert device["missing"][1] == pytest.approx((changed.device == "").mean())
    assert "its values have shifted" in (tmp_path / "day.html").read_text()

    words = ["drift", str(trained_run), str(tmp_path / "day.csv")]
    assert (main(words), main([*words, "--check"])) == (0, 1)
    assert starts[0] in capsys.readouterr().out


def test_an_export_alone_has_no_training_data(trained_run, day, tmp_path):
    with pytest.raises(NormDNNError, match="no training data"):
        normdnn_keras.drift(shutil.copytree(trained_run / "export", tmp_path / "export"), day)


def profile(ids):
    return Profile([Field("id", size=5002)], [{"ids": 2 + ids[:, None]}])


def test_the_shift_is_the_population_stability_index():
    before, after = np.array([0.5, 0.3, 0.2]), np.array([0.2, 0.3, 0.5])
    first, second = (profile(np.repeat([0, 1, 2], (p * 1e5).astype(int))) for p in (before, after))
    expected = (after - before) @ np.log(after / before)
    assert first.shift(second, 0) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("rows", [100, 1000, 20_000])
def test_chance_is_no_shift_in_a_small_log_of_many_ids(rows):
    random = np.random.default_rng(0)
    first, second = (profile(random.zipf(1.3, count) % 5000) for count in (200_000, rows))
    assert first.shift(second, 0) < 0.06

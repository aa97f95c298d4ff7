"""A run that is split by time: its figures, its last pass, refreshes and the gate."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import normdnn_keras
from normdnn_keras import LocalModel, NormDNNError, Refused, promote
from normdnn_keras.cli import main
from normdnn_keras.pipelines.dataset import EncodedData
from normdnn_keras.serving.registry.versions import list_versions
from normdnn_keras.training import load_model
from tests.support import CONTEXT, SMALL, model_of, on_day, score

LENIENT = {"max_miscalibration": 1}


@pytest.fixture
def run(timed_run, tmp_path):
    return shutil.copytree(timed_run, tmp_path / "run")


def test_the_figures_come_from_a_model_that_never_saw_the_held_out_periods(timed_run):
    metrics, data = (
        json.loads((timed_run / "metrics.json").read_text()),
        EncodedData(timed_run / "data"),
    )
    assert metrics["split"] == {"by": "time", "time": "time", "files": []}
    assert "by time" in (timed_run / "report.html").read_text()
    before = load_model(timed_run / "model/evaluated", data.fields)
    assert metrics["test"] == pytest.approx(score(before, data, "test"))
    assert score(model_of(timed_run), data, "test")["logloss"] < metrics["test"]["logloss"]
    following = normdnn_keras.evaluate(timed_run, on_day(0, 20_000))
    assert following["auc"] == pytest.approx(metrics["test"]["auc"], abs=0.04)


def test_given_files_are_never_trained_on_or_counted(log_file, tmp_path):
    for seed in (1, 2):
        held_out = {"valid": on_day(0, 2000, seed=0), "test": on_day(1, 2000, seed=seed)}
        normdnn_keras.run(log_file, tmp_path / str(seed), label="click", settings=SMALL, **held_out)
    np.testing.assert_equal(*(model_of(tmp_path / seed).get_weights() for seed in "12"))
    assert EncodedData(tmp_path / "1/data").summary.clock.overall["count"][0][0] == 12_000


def test_a_blank_column_leaves_the_mean_score_alone(timed_run):
    model, rows = LocalModel(timed_run / "export"), on_day(0).drop(columns="click")
    usual = model.predict(rows).mean()
    for name in ("time", "user_id", "site", "ad_id"):
        assert model.predict(rows.assign(**{name: None})).mean() == pytest.approx(usual, rel=0.05)


def test_a_refresh_counts_each_row_once_and_is_published_without_a_comparison(
    run, log_file, tmp_path, capsys
):
    serving, day = tmp_path / "serving", on_day(0)
    day.loc[:599, ["ad_id", "click"]] = 1, 1
    request = day[:100].drop(columns="click")
    promote(run, to=serving, **LENIENT)
    before = LocalModel(run / "export").predict(request)

    other = shutil.copytree(run, tmp_path / "other")
    day.to_csv(tmp_path / "day.csv", index=False)
    assert main(["refresh", str(other), str(tmp_path / "day.csv")]) == 0
    once = LocalModel(capsys.readouterr().out.strip()).predict(request)
    assert once.mean() > 1.1 * before.mean()

    normdnn_keras.refresh(run, day[3000:])
    version = normdnn_keras.refresh(run, [day[:4000], day[2000:], log_file])
    assert normdnn_keras.refresh(run, day) == version == normdnn_keras.export(run)
    np.testing.assert_allclose(LocalModel(version).predict(request), once, atol=1e-3)
    assert promote(run, to=serving)["published"]
    assert not promote(run, to=serving)["published"]
    np.testing.assert_allclose(LocalModel(serving).predict(request), once, atol=1e-3)
    again = normdnn_keras.export(run, settings={"export.batching": True})
    np.testing.assert_allclose(LocalModel(again).predict(request), once, atol=1e-3)


def test_a_run_that_was_split_at_random_cannot_be_refreshed(trained_run):
    with pytest.raises(NormDNNError, match="no point-in-time statistics"):
        normdnn_keras.refresh(trained_run, on_day(0))


def test_a_warm_start_replays_earlier_rows_and_leaves_out_those_that_it_counted(
    timed_run, log_file, tmp_path
):
    overlapping = pd.concat([pd.read_csv(log_file)[-3000:], on_day(0)])
    data = EncodedData(normdnn_keras.preprocess(overlapping, tmp_path, warm_start=timed_run))
    assert sum(map(data.rows, data.summary.splits)) == 6000
    assert data.summary.clock.overall["count"][0][0] == 18_000
    assert data.summary.replayed == 12_000
    earlier = EncodedData(timed_run / "data").everything(12_000)
    old, new = (
        np.concatenate([w["values"][w["row"] < most] for w in d.shuffled(0)])
        for d, most in ((earlier, 12_000), (data, 0))
    )
    np.testing.assert_array_equal(np.sort(old, axis=0), np.sort(new, axis=0))


def test_a_warm_start_can_add_and_drop_a_column(timed_run, tmp_path):
    def with_hint(log):
        agrees = np.random.default_rng(len(log)).random(len(log)) < 0.8
        return log.assign(hint=np.where(agrees, log["click"], 1 - log["click"]) + 0.5).drop(
            columns="site"
        )

    settings = {"data.columns": [{"name": "hint", "role": "number"}], "train.epochs": 6}
    normdnn_keras.run(
        with_hint(on_day(0)), tmp_path, warm_start=timed_run, drop="site", settings=settings
    )
    names = [column.name for column in LocalModel(tmp_path / "export").schema().features]
    assert "hint" in names
    assert "site" not in names
    assert normdnn_keras.evaluate(tmp_path, with_hint(on_day(1, 5000)))["auc"] > 0.8


def shuffled(log, *names):
    return log.assign(
        **{name: log[name].sample(frac=1, random_state=0).to_numpy() for name in names}
    )


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda log: log, None),
        (lambda log: shuffled(log, "ad_id", "topics"), "'ad_id' no longer says anything"),
        (lambda log: log.assign(click=log["click"] * (log.index % 2)), "Its click rate is"),
        (lambda log: log.assign(click=1 - log["click"]), "AUC fell"),
        (
            lambda log: log.assign(user_id="u" + log["user_id"].astype(str)),
            "'user_id' .* spelled anew",
        ),
        (lambda log: log.assign(site=None), "'site' has gone blank"),
        (lambda log: pd.concat([log, log]), "delivered twice"),
    ],
    ids=["healthy", "join", "lost clicks", "inverted", "spelling", "blank", "twice"],
)
def test_the_gate_refuses_a_faulty_day_unless_the_change_is_accepted(live, tmp_path, spoil, reason):
    serving, run = shutil.copytree(live / "serving", tmp_path / "serving"), tmp_path / "run"
    spoil(on_day(1, 20_000)).to_csv(tmp_path / "day.csv", index=False)
    normdnn_keras.run(tmp_path / "day.csv", run, warm_start=live / "run", epochs=1)
    if reason:
        with pytest.raises(Refused, match=reason):
            promote(run, to=serving)
        assert len(list_versions(serving)) == 1
    if reason is None or "spelled" in reason:
        assert promote(run, to=serving, accept_change=bool(reason), max_auc_drop=1)["published"]


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    folder = tmp_path_factory.mktemp("live")
    on_day(0, 30_000).to_csv(folder / "day.csv", index=False)
    normdnn_keras.run(
        folder / "day.csv", folder / "run", label="click", context=CONTEXT, settings=SMALL
    )
    promote(folder / "run", to=folder / "serving")
    return folder

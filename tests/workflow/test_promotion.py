import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

import normdnn_keras
from normdnn_keras import NormDNNError, Refused, promote, rollback
from normdnn_keras.cli import main
from normdnn_keras.serving.registry.versions import list_versions
from normdnn_keras.workflow import promotion
from normdnn_keras.workflow.generated import click_log
from tests.support import CONTEXT, SMALL

LENIENT = {"max_auc_drop": 1, "max_loss_rise": 1, "max_miscalibration": 1}


@pytest.fixture(scope="module")
def day():
    return click_log(20_000, seed=9)


@pytest.fixture(scope="module")
def narrow_run(tmp_path_factory, log_file):
    """Trained on the shared log and one more file, without two good columns, on fewer negatives."""
    folder = tmp_path_factory.mktemp("narrow")
    click_log(8000, seed=2).to_csv(folder / "more.csv", index=False)
    with (folder / "more.csv").open("a") as file:
        file.write("a malformed row\n")
    normdnn_keras.run(
        [log_file, folder / "more.csv"],
        folder / "run",
        label="click",
        context=CONTEXT,
        drop=["ad_id", "topics"],
        settings=SMALL | {"train.epochs": 4, "preprocess.keep_negatives": 0.5},
    )
    return folder / "run"


def test_without_data_the_runs_own_test_rows_are_used(narrow_run, tmp_path):
    result = promote(narrow_run, to=tmp_path / "serving", **LENIENT)
    test = json.loads((narrow_run / "metrics.json").read_text())["test"]
    assert result["published"]
    assert result["candidate"]["rows"] == test["rows"]
    assert result["candidate"]["logloss"] == pytest.approx(test["logloss"], abs=1e-6)
    [version] = list_versions(tmp_path / "serving").values()
    assert (version / "assets.extra" / "run.txt").read_text() == f"{narrow_run.resolve()}\n"


def test_test_rows_that_the_live_version_may_know_are_left_out(trained_run, narrow_run, tmp_path):
    promote(trained_run, to=tmp_path, **LENIENT)
    result = promote(narrow_run, to=tmp_path, allow_changed_inputs=True, **LENIENT)
    assert (
        result["candidate"]["rows"] == result["live"]["rows"] == pytest.approx(8000 / 7, rel=0.15)
    )


def test_a_worse_model_with_other_inputs_is_refused(trained_run, narrow_run, day, tmp_path, capsys):
    day.to_csv(tmp_path / "day.csv", index=False)
    first = promote(trained_run, tmp_path / "day.csv", to=tmp_path / "serving", **LENIENT)
    words = ["promote", narrow_run, tmp_path / "day.csv", "--to", tmp_path / "serving", "--json"]
    assert main(list(map(str, words))) == 1

    printed = json.loads(capsys.readouterr().out)
    assert printed["live"] == first["candidate"]
    assert "'ad_id' was text and is no input" in printed["reasons"][0]
    assert "worse than the live version: AUC" in " ".join(printed["reasons"])
    assert list(list_versions(tmp_path / "serving")) == [first["version"]]


def test_twice_at_once_publishes_once(trained_run, day, tmp_path):
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda _: promote(trained_run, day, to=tmp_path, **LENIENT), "ab"))
    assert sorted(result["published"] for result in results) == [False, True]
    assert list(list_versions(tmp_path)) == [results[0]["version"]] == [results[1]["version"]]


def test_a_rolled_back_model_stays_out(trained_run, narrow_run, day, tmp_path):
    for run in (narrow_run, trained_run):
        promote(run, day, to=tmp_path, allow_changed_inputs=True, **LENIENT)
    rollback(tmp_path)
    with pytest.raises(Refused, match="was rolled back"):
        promote(trained_run, day, to=tmp_path, allow_changed_inputs=True)


def test_nothing_is_published_over_a_version_that_was_not_compared(
    trained_run, narrow_run, day, tmp_path, monkeypatch
):
    def overtaken(*_):
        shutil.copytree(narrow_run / "export", tmp_path, dirs_exist_ok=True)
        return {}

    monkeypatch.setattr(promotion, "_judge", overtaken)
    with pytest.raises(NormDNNError, match="changed during the comparison"):
        promote(trained_run, day, to=tmp_path)
    assert len(list_versions(tmp_path)) == 1


def test_mistakes_are_named_and_publish_nothing(trained_run, log_file, day, tmp_path):
    [version] = list_versions(trained_run / "export").values()
    alone = shutil.copytree(version, tmp_path / "alone")
    moved = shutil.copytree(trained_run, tmp_path / "moved")
    record = (moved / "run.json").read_text()
    (moved / "run.json").write_text(record.replace(str(log_file), str(version / "saved_model.pb")))
    for run, data, arguments, message in (
        (trained_run, log_file, {}, "no fair test"),
        (trained_run, day[:60], {}, "too few to judge"),
        (trained_run, day, {"keep": 1}, "--keep"),
        (trained_run, None, {"negative_rate": 0.5}, "describes DATA"),
        (trained_run, day, {"to": trained_run / "export"}, "belongs to a run"),
        (trained_run, day, {"to": alone}, "is one version"),
        (alone, None, {}, "has no test rows"),
        (moved, None, {}, "has changed since"),
    ):
        with pytest.raises(NormDNNError, match=message):
            promote(run, data, **{"to": tmp_path / "serving"} | arguments)
    assert not (tmp_path / "serving").exists()

import json
import shutil

import numpy as np
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import normdnn_keras
from normdnn_keras import NormDNNError
from normdnn_keras.cli import main
from normdnn_keras.workflow.generated import click_log


@pytest.fixture(scope="module")
def day():
    log = click_log(6000, seed=7)
    return log.assign(country=np.where(log.index % 3, "de", "fr"))


def test_any_export_is_measured_on_any_log(trained_run, day, tmp_path, capsys):
    copy = shutil.copytree(trained_run / "export", tmp_path / "elsewhere")
    day.to_csv(tmp_path / "day.csv", index=False)
    words = ["evaluate", copy, tmp_path / "day.csv", "--slice", "country", "--slice", "device"]
    assert main([*map(str, words), "--json", "--report", str(tmp_path / "day.html")]) == 0
    result = json.loads(capsys.readouterr().out)

    scores = normdnn_keras.predict(day, export=copy)
    assert result["auc"] == pytest.approx(roc_auc_score(day.click, scores), abs=1e-4)
    assert result["logloss"] == pytest.approx(log_loss(day.click, scores))
    slices = {(one["by"], one["value"]): one for one in result["slices"]}
    for key, chosen in {
        ("country", "fr"): day.country == "fr",
        ("device", "(missing)"): day.device == "",
        ("time (time)", "from 2026-01-05 00:00"): day.time < "2026-01-05T06",
    }.items():
        assert slices[key]["rows"] == chosen.sum()
        assert slices[key]["logloss"] == pytest.approx(log_loss(day.click[chosen], scores[chosen]))
    assert "<bdi>fr</bdi>" in (tmp_path / "day.html").read_text()

    assert main(list(map(str, words))) == 0
    assert f"{result['auc']:.4f} (" in capsys.readouterr().out


def test_rows_with_new_ids_are_a_slice(trained_run, day):
    log = day.assign(user_id=700_000, ad_id=90_000, site="site-0")
    log.loc[:999, "ad_id"], log.loc[:199, "site"] = 5, "new"
    result = normdnn_keras.evaluate(trained_run, log)
    sizes = {s["value"]: s["rows"] for s in result["slices"] if s["by"] == "rare or unseen ids"}
    assert sizes == {"none": 5000, "1": 800, "2": 200}


def test_a_sampled_log_is_weighted_back(trained_run, day):
    sampled = day[(day.click == 1) | (day.index % 4 == 0)]
    result = normdnn_keras.evaluate(trained_run, sampled, negative_rate=0.25)
    assert result["mean_label"] == pytest.approx(day.click.mean(), rel=0.05)
    with pytest.raises(NormDNNError, match="above 0"):
        normdnn_keras.evaluate(trained_run, sampled, negative_rate=0)


def test_a_model_of_a_sampled_log_has_to_be_told_this_logs_rate(trained_run, day, tmp_path):
    copy = shutil.copytree(trained_run / "export", tmp_path / "export")
    [schema] = copy.glob("*/assets.extra/schema.json")
    schema.write_text(json.dumps(json.loads(schema.read_text()) | {"negative_rate": 0.1}))
    with pytest.raises(NormDNNError, match=r"--negative-rate 0\.1 if .* --negative-rate 1 if"):
        normdnn_keras.evaluate(copy, day)


def test_a_few_malformed_rows_are_skipped_and_many_are_an_error(trained_run, day):
    log = day.astype({"click": str})
    log.loc[4:6, "click"] = "maybe"
    result = normdnn_keras.evaluate(trained_run, log)
    assert (result["rows"], result["rejected_rows"]) == (5997, 3)
    with pytest.raises(NormDNNError, match=r"3 of 100 rows are malformed.*row 5, column 'click'"):
        normdnn_keras.evaluate(trained_run, log[:100])


def test_training_rows_draw_a_warning(trained_run, log_file, caplog):
    normdnn_keras.evaluate(trained_run, log_file)
    assert "flatter" in caplog.text


def test_mistakes_are_named(trained_run, day, log_file):
    for data, arguments, message in (
        (day.drop(columns="click"), {}, "no label column 'click'"),
        (day.drop(columns="site"), {}, "no column 'site'"),
        (day, {"slices": ["contry"]}, "Did you mean 'country'"),
        (None, {"slices": ["site"]}, "need DATA"),
        (log_file, {"report": log_file}, "one of the input files"),
    ):
        with pytest.raises(NormDNNError, match=message):
            normdnn_keras.evaluate(trained_run, data, **arguments)


def test_an_export_of_an_earlier_model_does_not_stand_for_the_run(trained_run, day, tmp_path):
    run = shutil.copytree(trained_run, tmp_path / "run")
    record = json.loads((run / "run.json").read_text())
    record["stages"]["model"]["key"] = "another"
    (run / "run.json").write_text(json.dumps(record))
    with pytest.raises(NormDNNError, match="no export of its current model"):
        normdnn_keras.evaluate(run, day)

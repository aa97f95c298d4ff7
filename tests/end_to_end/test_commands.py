"""The commands, as a user types them."""

import json
import shutil
import subprocess
import sys
from urllib.request import urlopen

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
import yaml

from normdnn_keras import Client
from normdnn_keras.cli import main
from normdnn_keras.pipelines.dataset import EncodedData
from normdnn_keras.serving.engines import EmbeddedServer
from normdnn_keras.storage.run_folder import RunFolder
from tests.support import CONTEXT, SMALL, all_rows, as_options, model_of, normdnn


def run_words(log_file, out, *more):
    words = [
        "run",
        log_file,
        "--out",
        out,
        "--label",
        "click",
        "--split",
        "random",
        "--context",
        ",".join(CONTEXT),
    ]
    return [*map(str, words), *as_options(SMALL), *more]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def run(trained_run, tmp_path):
    return shutil.copytree(trained_run, tmp_path / "run")


def test_the_demo_ends_in_scores_and_prints_only_its_own_lines(tmp_path):
    for package in ("pipelines", "serving"):
        (tmp_path / package).mkdir()
        (tmp_path / package / "__init__.py").write_text("raise SystemExit('a user package')")
    result = normdnn("demo", "--rows", 3000, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    scores = np.array([line.split()[-2:] for line in result.stdout.splitlines()[1:]], float)
    assert scores.shape == (5, 2)
    np.testing.assert_allclose(scores[:, 0], scores[:, 1], atol=1e-5)
    assert "made-up" in result.stderr
    assert not any(
        word in result.stderr.lower() for word in ("warning", "absl", "cuda", ".py", "beam")
    )


def test_every_way_to_score_agrees_once_the_export_stands_alone(run, log_file, tmp_path):
    test = all_rows(EncodedData(run / "data"), "test")
    expected = tf.sigmoid(
        model_of(run)(EncodedData(run / "data").fields.inputs(test))[:, 0]
    ).numpy()
    export = shutil.move(run / "export", tmp_path / "elsewhere")
    shutil.rmtree(run)
    rows = (
        pd.read_csv(log_file, dtype=str, keep_default_na=False)
        .drop(columns="click")
        .iloc[test["row"]]
    )
    instances = [row | {"bid": float(row["bid"] or "nan")} for row in rows.to_dict("records")]
    assert (rows[["device", "bid"]] == "").any().all()

    with EmbeddedServer(export) as server, Client(server.grpc_url) as client:
        body = json.dumps({"instances": instances}).encode()
        with urlopen(f"{server.rest_url}/v1/models/ctr:predict", body) as reply:
            np.testing.assert_allclose(json.load(reply)["predictions"], expected, atol=1e-5)
        np.testing.assert_allclose(client.predict(rows), expected, atol=1e-5)
        for model in (["--export", str(export)], ["--endpoint", server.grpc_url]):
            assert (
                main(["predict", str(log_file), *model, "--out", str(tmp_path / "scores.csv")]) == 0
            )
            scores = pd.read_csv(tmp_path / "scores.csv")["ctr"]
            np.testing.assert_allclose(scores[test["row"]], expected, atol=1e-5)


def test_the_stages_one_by_one_from_inits_config_equal_run(trained_run, log_file, tmp_path, capsys):
    assert (
        main(
            [
                "init",
                str(log_file),
                "--label",
                "click",
                "--split",
                "random",
                "--context",
                ",".join(CONTEXT),
            ]
        )
        == 0
    )
    printed = capsys.readouterr().out
    assert all(column["reason"] for column in yaml.safe_load(printed)["data"]["columns"])
    (tmp_path / "config.yaml").write_text(printed)
    out = str(tmp_path / "run")
    assert (
        main(["preprocess", str(log_file), "--out", out, "--config", str(tmp_path / "config.yaml")])
        == 0
    )
    assert main(["export", out]) == 1
    assert "Run normdnn train first" in capsys.readouterr().err
    assert [
        main(["train", out, *as_options(SMALL)]),
        main(["evaluate", out]),
        main(["export", out]),
    ] == [0] * 3
    ours, theirs = (
        json.loads((folder / "metrics.json").read_text())
        for folder in (tmp_path / "run", trained_run)
    )
    assert ours["test"] == theirs["test"]
    assert ours["train"]["rows"] > 0 < ours["train"]["rows_per_second"]


def test_a_run_records_what_made_it(trained_run, log_file):
    record = json.loads((trained_run / "run.json").read_text())
    assert record["normdnn_format"] == 2
    assert record["stages"]["data"]["inputs"]["train"][0]["name"] == str(log_file)
    assert record["stages"]["model"]["packages"]["tensorflow"] == tf.__version__
    assert yaml.safe_load((trained_run / "config.yaml").read_text())["model"]["hidden"] == [32, 16]


def test_the_same_command_again_redoes_nothing(run, log_file, capsys):
    before = contents(run / "model") | contents(run / "export")
    assert main(run_words(log_file, run)) == 0
    assert capsys.readouterr().err.count("up to date") == 2
    assert contents(run / "model") | contents(run / "export") == before


def test_a_finished_run_is_replaced_only_on_request(run, log_file, tmp_path, capsys):
    changed = tmp_path / "clicks.csv"
    changed.write_text("".join(log_file.read_text().splitlines(keepends=True)[:3000]))
    before = contents(run)
    for words in (
        run_words(changed, run),
        run_words(log_file, run, "--seed", "1"),
        ["train", str(run), "--seed", "1"],
    ):
        assert main(words) == 1
        assert "--overwrite" in capsys.readouterr().err
    assert main(run_words(tmp_path / "absent.csv", run, "--overwrite")) == 1
    assert contents(run) == before
    assert main(run_words(changed, run, "--overwrite")) == 0
    assert json.loads((run / "metrics.json").read_text())["train"]["rows"] < 3000
    assert len(list((run / "export").iterdir())) == 2


def test_a_folder_that_is_not_ours_or_is_in_use_is_left_alone(run, log_file, tmp_path, capsys):
    assert main(run_words(log_file, tmp_path, "--overwrite")) == 1
    assert "not a run folder" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [run]
    with RunFolder(run).open():
        assert main(["evaluate", str(run)]) == 1
    assert "Another command" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--set", "train.epoch=3"], "no setting train.epoch"),
        (["--set", "train.learning_rate=fast"], "train.learning_rate cannot be 'fast'"),
        (["--model", "deepfn"], "no model 'deepfn'"),
        (["--epochs", "0"], "--warm-start"),
        (["--negative-rate", "2"], "data.negative_rate cannot be 2"),
        (["--config", "absent.yaml"], "absent.yaml"),
        (["--drop", "sight"], "'sight'"),
    ],
)
def test_a_mistake_gets_a_message_and_leaves_nothing(log_file, tmp_path, capsys, words, message):
    assert main(run_words(log_file, tmp_path / "run", *words)) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_help_loads_no_heavy_library():
    script = "import sys, normdnn_keras.cli as cli; cli._parser(); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert not {"tensorflow", "apache_beam", "keras", "numpy", "pydantic"} & set(
        loaded.stdout.split()
    )

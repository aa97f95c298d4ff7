from functools import partial

import numpy as np
import pandas as pd
import pytest

from normdnn_keras import LocalModel, NormDNNError, predict
from normdnn_keras.cli import main
from normdnn_keras.pipelines import readers
from normdnn_keras.serving import scoring
from normdnn_keras.workflow.generated import click_log


@pytest.fixture
def log(tmp_path, monkeypatch):
    """A plain file of several pieces, a compressed one, one of no rows, and a Parquet file."""
    monkeypatch.setattr(readers, "plan", partial(readers.plan, piece_bytes=50_000))
    rows = click_log(9000, seed=5).assign(request=lambda rows: rows.index.map("{:06d}".format))
    (tmp_path / "log").mkdir()
    rows[:6000].to_csv(tmp_path / "log" / "1.csv", index=False)
    rows[6000:7000].to_csv(tmp_path / "log" / "2.csv.gz", index=False)
    rows[:0].to_csv(tmp_path / "log" / "3.csv", index=False)
    rows[7000:].to_parquet(tmp_path / "log" / "10.parquet", index=False)
    return rows


def test_the_job_scores_every_row_in_order(trained_run, log, tmp_path):
    words = ["predict", tmp_path / "log", "--export", trained_run / "export", "--key", "request"]
    words += ["--out", tmp_path / "scores.csv", "--", "--direct_num_workers=3"]
    assert main(list(map(str, words))) == 0

    scores = pd.read_csv(tmp_path / "scores.csv", dtype={"request": str})
    assert scores.request.tolist() == log.request.tolist()
    expected = LocalModel(trained_run / "export").predict(log)
    np.testing.assert_allclose(scores.ctr, expected, atol=1e-6)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["log", "scores.csv"]


def test_a_large_log_becomes_a_job_by_itself(trained_run, log, tmp_path, monkeypatch, caplog):
    here = predict(tmp_path / "log", export=trained_run / "export")
    monkeypatch.setattr(scoring, "BEAM_BYTES", 1000)
    with caplog.at_level("INFO", "normdnn_keras"):
        scores = predict(tmp_path / "log", export=trained_run / "export")
    assert "Beam job" in caplog.text
    np.testing.assert_allclose(scores, here, atol=1e-6)


def test_a_malformed_row_is_named_and_nothing_is_left(trained_run, log, tmp_path):
    with (tmp_path / "log" / "1.csv").open("a") as file:
        file.write("too,few\n")
    with pytest.raises(NormDNNError, match=r"1\.csv, line 6002"):
        predict(
            tmp_path / "log",
            export=trained_run / "export",
            out=tmp_path / "scores.csv",
            beam_args=["--direct_num_workers=2"],
        )
    assert [path.name for path in tmp_path.iterdir()] == ["log"]


def test_a_job_needs_an_export(log):
    with pytest.raises(NormDNNError, match="Give it an export"):
        predict(log, endpoint="grpc://127.0.0.1:1", beam_args=["--direct_num_workers=2"])

"""Trains on one log with default settings, and scores the period that follows it.

With --refresh-hours, the rows are scored period by period, and each period is then refreshed in.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

import normdnn_keras
from normdnn_keras.metrics import auc, log_losses


def refreshed_scores(run: Path, rows: pd.DataFrame, hours: float) -> np.ndarray:
    cells = rows[yaml.safe_load((run / "config.yaml").read_text())["data"]["time"]]
    times = pd.to_datetime(cells, unit="ms" if cells.dtype.kind in "if" else None)
    scores, seconds = np.empty(len(rows)), []
    for _, period in rows.groupby(times.dt.floor(pd.Timedelta(hours=hours))):
        scores[period.index] = normdnn_keras.LocalModel(run / "export").predict(period)
        start = time.perf_counter()
        normdnn_keras.refresh(run, period)
        seconds.append(time.perf_counter() - start)
    print(f"The median refresh took {np.median(seconds):.1f} s")
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("past", type=Path)
    parser.add_argument("next", type=Path)
    parser.add_argument("--label", required=True, metavar="COL")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--refresh-hours", type=float)
    parser.add_argument("--settings", type=yaml.safe_load, default={}, metavar="YAML")
    given = parser.parse_args()
    rows, hours, results = pd.read_csv(given.next), given.refresh_hours, []
    labels = rows.pop(given.label).to_numpy()
    settings = given.settings | ({"preprocess.refresh_hours": hours} if hours else {})
    for seed in range(given.seeds):
        with tempfile.TemporaryDirectory() as name:
            run = Path(name, "run")
            own = normdnn_keras.run(
                given.past, run, label=given.label, seed=seed, settings=settings
            )
            if hours:
                scores = refreshed_scores(run, rows.assign(**{given.label: labels}), hours)
            else:
                scores = normdnn_keras.LocalModel(run / "export").predict(rows)
        result = {
            "reported AUC": own["test"]["auc"],
            "next AUC": auc(labels, scores),
            "next log loss": log_losses(labels, scores).mean(),
            "calibration": scores.mean() / labels.mean(),
        }
        results.append(result)
        print(f"Seed {seed}:", *(f"{k} {v:.4f}" for k, v in result.items()), flush=True)
    print(pd.DataFrame(results).agg(["mean", "std"]).round(4))


if __name__ == "__main__":
    main()

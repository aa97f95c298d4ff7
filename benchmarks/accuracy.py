"""`normdnn run` with no tuning beside CatBoost, LightGBM and DeepCTR's DeepFM, on the same rows.

DATA holds the folders criteo, frappe, avazu and ml-100k, as docs/accuracy.md describes them.
Finished runs are kept in --work, so the command resumes.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

import normdnn_keras
from normdnn_keras.config import DataConfig
from normdnn_keras.metrics import auc, log_losses
from normdnn_keras.pipelines import readers
from normdnn_keras.pipelines.dataset import EncodedData
from normdnn_keras.pipelines.features import timestamps
from normdnn_keras.pipelines.splits import SPLITS

PEERS = {"catboost": "CatBoost", "lightgbm": "LightGBM", "deepfm": "DeepCTR's DeepFM"}
SETS = {
    "criteo": ("criteo/{}.tsv.gz", ["--preset", "criteo"], ["catboost"]),
    "frappe": ("frappe/{}.libfm.gz", [], []),
    "avazu-first-hour": ("avazu/first_hour.csv.gz", ["--label", "click"], list(PEERS)),
    "avazu-ten-days": ("avazu/ten_days.csv.gz", ["--label", "click"], list(PEERS)),
    "ml-100k": ("ml-100k/ratings.csv.gz", ["--label", "label", "--drop", "rating"], list(PEERS)),
}
"""Each set's files, its description, and its peers."""

_RESAMPLES = 1000


def timed(command: list, record: Path) -> float:
    """A command's wall time. It runs unless that is on record."""
    if not record.exists():
        start = time.perf_counter()
        subprocess.run(list(map(str, command)), check=True, capture_output=True)
        record.write_text(json.dumps(time.perf_counter() - start))
    return json.loads(record.read_text())


def raw_rows(path: Path, config: DataConfig) -> pd.DataFrame:
    """A file's labels, and the columns that our model reads, as they are in the file."""
    pieces = readers.plan(readers.resolve(path)[0], config)
    blocks = [block for piece in pieces for block in readers.read(piece, config)]
    table = pa.Table.from_batches(block.features for block in blocks)
    columns = {
        c.name: table[c.name]
        if c.role == "number"
        else table[c.name].cast(pa.binary()).cast(pa.string())
        for c in config.features
    }
    return (
        pa.table(columns)
        .to_pandas()
        .assign(label=np.concatenate([block.label for block in blocks]))
    )


def write_splits(files: dict[str, Path], data: EncodedData, folder: Path) -> pd.DataFrame:
    """Writes our splits for the peers, and returns the raw test rows.

    Peers get a timestamp as its hour and weekday, as our model does, and also as a number.
    """
    config = data.summary.data
    for split in SPLITS:
        chosen = np.sort(np.concatenate([batch["row"] for batch in data.batches(split)]))
        rows = raw_rows(files[split], config).iloc[chosen]
        frame = rows.copy()
        for column in (column for column in config.features if column.role == "timestamp"):
            seconds = timestamps.to_seconds(pa.array(rows[column.name], pa.binary()), column.format)
            times = pd.to_datetime(seconds, unit="s")
            frame[column.name] = seconds
            frame[f"{column.name}_hour"] = times.hour.fillna(-1).astype(str)
            frame[f"{column.name}_weekday"] = times.day_of_week.fillna(-1).astype(str)
        frame.to_parquet(folder / f"{split}.parquet", index=False)
    return rows


def interval(labels: np.ndarray, ours: list[np.ndarray], theirs: list[np.ndarray]) -> str:
    """Our AUC less theirs, as means over seeds, with a paired bootstrap's 95% interval."""

    def lead(rows: np.ndarray) -> float:
        return np.mean(
            [
                auc(labels[rows], a[rows]) - auc(labels[rows], b[rows])
                for a, b in zip(ours, theirs, strict=True)
            ]
        )

    random = np.random.default_rng(0)
    leads = [lead(random.integers(len(labels), size=len(labels))) for _ in range(_RESAMPLES)]
    low, high = np.percentile(leads, [2.5, 97.5])
    return f"{lead(np.arange(len(labels))):+.4f} ({low:+.4f} to {high:+.4f})"


def compare(name: str, data: Path, work: Path, peers: str, seeds: int) -> list[str]:
    """One data set's rows of the table. The contenders take turns."""
    pattern, description, contenders = SETS[name]
    files = {split: data / pattern.format(split) for split in SPLITS}
    if "{}" in pattern:
        description = [*description, "--valid", files["valid"], "--test", files["test"]]
    folder = work / name
    folder.mkdir(parents=True, exist_ok=True)
    scores = {who: [] for who in ("ours", *contenders)}
    seconds = {who: [] for who in scores}
    for seed in range(seeds):
        run = folder / f"ours-{seed}"
        command = [sys.executable, "-m", "normdnn_keras", "run", files["train"], *description]
        command += ["--split", "random"]
        seconds["ours"].append(
            timed([*command, "--out", run, "--seed", seed], run.with_suffix(".json"))
        )
        if seed == 0:
            test = write_splits(files, EncodedData(run / "data"), folder)
        scores["ours"].append(normdnn_keras.LocalModel(run / "export").predict(test))
        for peer in contenders:
            out = folder / f"{peer}-{seed}.npy"
            command = [peers, "-m", "benchmarks.peers.accuracy", peer, folder, seed, out]
            seconds[peer].append(timed(command, out.with_suffix(".json")))
            scores[peer].append(np.load(out))

    labels, lines = test["label"].to_numpy(), []
    for who, runs in scores.items():
        aucs = [auc(labels, one) for one in runs]
        cells = [
            f"{name} ({len(labels):,})" if who == "ours" else "",
            PEERS.get(who, "**NormDNN**"),
            f"{np.mean(aucs):.4f} ± {np.std(aucs, ddof=int(seeds > 1)):.4f}",
            f"{np.mean([log_losses(labels, one).mean() for one in runs]):.4f}",
            f"{np.mean(runs) / labels.mean():.3f}"
            + f" ± {2 * labels.std() / labels.mean() / len(labels) ** 0.5:.3f}" * (who == "ours"),
            f"{np.mean(seconds[who]):.0f}",
            "" if who == "ours" else interval(labels, scores["ours"], runs),
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--peers", default=".venv-peers/bin/python", help="the peers' Python")
    parser.add_argument("--work", type=Path, default=Path("runs/accuracy"))
    arguments = vars(parser.parse_args())
    print("| Data (test rows) | Model | AUC | Log loss | Calibration | Seconds | Our lead in AUC |")
    print("|---|---|---|---|---|---:|---|")
    for name in arguments.pop("sets"):
        print("\n".join(compare(name, **arguments)), flush=True)


if __name__ == "__main__":
    main()

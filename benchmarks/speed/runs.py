"""The cases that time a whole run with default settings, and what it is worth."""

import json
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import normdnn_keras
from benchmarks.accuracy import write_splits
from benchmarks.speed import logs
from benchmarks.speed.bench import OURS, Bench, clone
from benchmarks.speed.processes import ROOT, ContenderError, run
from benchmarks.speed.results import Row
from normdnn_keras.metrics import auc
from normdnn_keras.pipelines.dataset import EncodedData
from normdnn_keras.pipelines.splits import SPLITS

_RELEASE, _COMMIT = "version 0.1.0", "5fb6673"
_SETS = {
    "Criteo": ("criteo/{}.tsv.gz", "--preset=criteo"),
    "Frappe": ("frappe/{}.libfm.gz",),
    "KuaiRand": ("kuairand/past.csv.gz", "--label=is_click"),
    "EB-NeRD": ("ebnerd/past.csv.gz", "--label=click"),
}


def release(bench: Bench) -> Iterator[Row]:
    """KuaiRand, Frappe and 10M generated rows, beside the last release."""
    source = bench.cached("release", _unpack)
    rows = bench.scaled(10_000_000)

    def timed(folder: Path, name: str) -> dict[str, float]:
        words = _words(bench, name) if name in _SETS else (bench.log(rows), "--preset=criteo")
        with bench.temporary() as out:
            command = ("env", "-C", folder, sys.executable, "-m", "normdnn_keras", "run")
            seconds = run(*command, *words, "--out", out).seconds
            if name != "KuaiRand":
                return {"s": seconds, "AUC": _test_auc(out)}
            # The two split it differently, and neither has seen the days that follow.
            following = pd.read_csv(bench.data / "kuairand/next.csv.gz")
            scores = normdnn_keras.LocalModel(out / "export").predict(following)
            return {"s": seconds, "AUC": auc(following["is_click"].to_numpy(), scores)}

    for name in filter(bench.wanted, ("KuaiRand", "Frappe", f"{rows:,} generated rows")):
        contenders = {OURS: partial(timed, ROOT, name), _RELEASE: partial(timed, source, name)}
        results = bench.alternate(contenders).values()
        yield from (Row(f"Run on {name}", x, *results, n) for x, n in (("s", 2), ("AUC", 1)))


def catboost(bench: Bench) -> Iterator[Row]:
    """Real logs of over 100,000 rows, beside CatBoost on the same splits."""
    for name in filter(bench.wanted, _SETS):
        with bench.temporary() as splits:
            contenders = {OURS: _ours, "CatBoost": _catboost}
            results = bench.alternate(
                {n: partial(f, bench, name, splits) for n, f in contenders.items()}
            )
        yield from (
            Row(f"Run on {name}", x, *results.values(), n) for x, n in (("s", 3), ("AUC", 1))
        )


def refresh(bench: Bench) -> Iterator[Row]:
    """An hour after a day of 10M rows, beside a warm start on that hour."""
    rows = bench.scaled(10_000_000)
    day = bench.cached(f"timed-{rows}-day.csv", partial(logs.write_timed, rows, 1))
    hour = bench.cached(
        f"timed-{rows}-hour.csv", partial(logs.write_timed, rows // 24, 1 / 24, first_day=1, seed=1)
    )
    trained = bench.scratch / "day"
    options = ("--label=click", "--epochs=1", "--set=preprocess.refresh_hours=1")
    bench.normdnn("run", day, "--out", trained, *options)

    def refreshed() -> dict[str, float]:
        with bench.temporary() as folder:
            return bench.normdnn("refresh", clone(trained, folder / "run"), hour).cost

    def warm() -> dict[str, float]:
        with bench.temporary() as folder:
            return bench.normdnn("run", hour, "--warm-start", trained, "--out", folder).cost

    results = bench.alternate({OURS: refreshed, "a warm start": warm})
    yield Row(f"Refresh with {rows // 24:,} rows", "s", *results.values(), ratio=3)


def demo(bench: Bench) -> Iterator[Row]:
    """`make demo` in a fresh clone and with empty caches, beside the last release."""

    def timed(commit: str) -> dict[str, float]:
        with bench.temporary() as folder:
            _unpack(folder / "clone", commit)
            caches = (f"{tool}_CACHE_DIR={folder / tool}" for tool in ("PIP", "UV"))
            return run("env", *caches, "make", "-C", folder / "clone", "demo").cost

    results = bench.alternate({OURS: partial(timed, "HEAD"), _RELEASE: partial(timed, _COMMIT)})
    yield Row("`make demo`", "s", *results.values(), ratio=2)


def _unpack(folder: Path, commit: str = _COMMIT) -> None:
    folder.mkdir()
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True, check=True)
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)


def _files(bench: Bench, name: str) -> dict[str, Path]:
    files = {split: bench.data / _SETS[name][0].format(split) for split in SPLITS}
    if not files["train"].exists():
        raise ContenderError(f"there is no {files['train']}. Give --data.")
    return files


def _words(bench: Bench, name: str) -> list[object]:
    (_, train), *others = _files(bench, name).items()
    return [train, *_SETS[name][1:], *(f"--{split}={x}" for split, x in others if x != train)]


def _test_auc(folder: Path) -> float:
    return json.loads((folder / "metrics.json").read_bytes())["test"]["auc"]


def _ours(bench: Bench, name: str, splits: Path) -> dict[str, float]:
    with bench.temporary() as out:
        seconds = bench.normdnn("run", *_words(bench, name), "--out", out).seconds
        write_splits(_files(bench, name), EncodedData(out / "data"), splits)
        return {"s": seconds, "AUC": _test_auc(out)}


def _catboost(bench: Bench, name: str, splits: Path) -> dict[str, float]:
    seconds = bench.peer("accuracy", "catboost", splits, 0, splits / "scores.npy").seconds
    labels = pd.read_parquet(splits / "test.parquet")["label"].to_numpy()
    return {"s": seconds, "AUC": auc(labels, np.load(splits / "scores.npy"))}

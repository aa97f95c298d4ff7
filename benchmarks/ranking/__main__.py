"""Histories, several labels, side tables and position: test AUCs beside DeepCTR's."""

import argparse
import json
import subprocess
import tempfile
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from typing import Any

import pandas as pd

import normdnn_keras
from benchmarks.ranking.cases import CASES, Case
from normdnn_keras.pipelines.dataset import EncodedData


def ours(case: Case, options: dict[str, Any], seeds: int, folder: Path) -> Iterator[dict]:
    normdnn_keras.preprocess(case.train, folder, valid=case.valid, **options)
    for seed in range(seeds):
        normdnn_keras.train(folder, seed=seed, overwrite=True)
        normdnn_keras.export(folder)
        found = normdnn_keras.evaluate(folder, case.test)
        history = json.loads((folder / "model/history.json").read_bytes())
        each = {EncodedData(folder / "data").summary.data.label: found} | found.get("labels", {})
        speed = history["timed_rows"] / history["timed_seconds"]
        yield {name: own["auc"] for name, own in each.items()} | {"rows/s": speed}


def peers(case: Case, python: str, seeds: int, folder: Path) -> Iterator[dict]:
    cut = len(case.train) * 8 // 9
    splits = (
        (case.train[:cut], case.train[cut:]) if case.valid is None else (case.train, case.valid)
    )
    for name, rows in zip(("train", "valid", "test"), (*splits, case.test), strict=True):
        rows = reduce(lambda x, y: x.merge(y, how="left"), case.joined_for_peer, rows)
        rows.to_parquet(folder / f"{name}.parquet", index=False)
    settings = json.dumps(case.peer | {"seeds": seeds})
    command = [python, "-m", "benchmarks.peers.deepctr_ranking", folder, settings]
    lines = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    return map(json.loads, (line for line in lines if line.startswith(b"{")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("case", choices=CASES)
    parser.add_argument("--only", action="append", metavar="VARIANT", help="or 'peer'")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--peers", default=".venv-peers/bin/python", metavar="PYTHON")
    given = parser.parse_args()
    case = CASES[given.case](given.data)
    print("Rows:", *(f"{len(x):,}" for x in (case.train, case.valid, case.test) if x is not None))
    for name in given.only or [*case.variants, "peer"]:
        with tempfile.TemporaryDirectory() as folder:
            if name == "peer":
                results = peers(case, given.peers, given.seeds, Path(folder))
            else:
                results = ours(case, case.variants[name], given.seeds, Path(folder))
            found = pd.DataFrame(results)
        shown = (f"{n} {x.mean():.4f} ± {x.std():.4f}" for n, x in found.items())
        print(f"{given.case}, {name}:", *shown, sep="  ", flush=True)


if __name__ == "__main__":
    main()

"""The case that times the daily job's other commands, and their Python functions."""

import json
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

import normdnn_keras
from benchmarks.speed import logs
from benchmarks.speed.bench import Bench, clone
from benchmarks.speed.processes import run
from benchmarks.speed.results import Row

_COMMANDS = ("init", "predict", "evaluate", "drift", "promote", "refresh")


def daily(bench: Bench) -> Iterator[Row]:
    """A small and a large day through six commands, and through Python on a DataFrame."""

    def log(rows: int, days: int, first_day: int) -> Path:
        write = partial(logs.write_timed, rows, days, first_day=first_day, seed=first_day)
        return bench.cached(f"timed-{rows}-from-{first_day}.csv", write)

    week, trained = log(bench.scaled(300_000), 7, 0), bench.scratch / "week"
    bench.normdnn("run", week, "--label=click", "--epochs=1", "--out", trained)

    def commands(day: Path) -> dict[str, float]:
        with bench.temporary() as folder:
            own = clone(trained, folder / "run")
            words = {
                "init": (day, "--label=click"),
                "predict": (day, "--export", own / "export", "--out", folder / "scores.csv"),
                "promote": (own, day, "--to", folder / "serving"),
            }
            return {n: bench.normdnn(n, *words.get(n, (own, day))).seconds for n in _COMMANDS}

    def functions(day: Path) -> dict[str, float]:
        return run(sys.executable, "-m", __name__, trained, day).answer

    for rows in map(bench.scaled, (10_000, 1_000_000)):
        day = log(rows, 1, 7)
        contenders = {"the command": partial(commands, day), "Python": partial(functions, day)}
        results = bench.alternate(contenders).values()
        yield from (Row(f"Seconds for {rows:,} rows", name, *results) for name in _COMMANDS)


def _time_functions(trained: Path, day: Path) -> dict[str, float]:
    """In a process that has scored before, and so has imported TensorFlow."""
    frame, seconds = pd.read_csv(day), {}
    normdnn_keras.LocalModel(trained / "export").predict(frame[:10])
    with TemporaryDirectory(dir=trained.parent) as folder:
        own = clone(trained, Path(folder, "run"))
        calls = {
            "init": partial(normdnn_keras.init, frame, label="click"),
            "predict": partial(normdnn_keras.predict, frame, export=own / "export"),
            "promote": partial(normdnn_keras.promote, own, frame, to=Path(folder, "serving")),
        }
        for name in _COMMANDS:
            start = time.perf_counter()
            calls.get(name, partial(getattr(normdnn_keras, name), own, frame))()
            seconds[name] = time.perf_counter() - start
    return seconds


if __name__ == "__main__":
    print(json.dumps(_time_functions(*map(Path, sys.argv[1:]))))

"""The cases that time whole commands without a peer."""

from collections.abc import Iterator
from functools import partial

from benchmarks.speed import exports, limits
from benchmarks.speed.bench import NORMDNN, OURS, PEERS_SIZE, Bench
from benchmarks.speed.processes import run
from benchmarks.speed.results import Row, Samples


def startup(bench: Bench) -> Iterator[Row]:
    """--help, and a mistyped option."""
    results = bench.alternate(
        {
            "--help": lambda: run(NORMDNN, "--help").cost,
            "run log --out run --lable click": lambda: (
                run(NORMDNN, "run", "log", "--out", "run", "--lable", "click", status=2).cost
            ),
        }
    )
    return (Row(f"`normdnn {words}`", "s", ours, most=0.5) for words, ours in results.items())


def predict(bench: Bench) -> Iterator[Row]:
    """Scoring a file of 2M rows, beside the matrix products alone."""
    rows = bench.scaled(2_000_000)
    command = ("predict", bench.log(rows), "--export", exports.ours(bench, model=PEERS_SIZE))

    def score() -> dict[str, float]:
        done = bench.normdnn(*command, "--out", bench.scratch / "scores.csv")
        return done.cost | {"rows/s": rows / done.seconds}

    ours = bench.alternate({OURS: score})[OURS]
    limit = limits.rows_per_second(bench, "predict")
    products = Samples("the matrix products alone", {"rows/s": [limit]}) if limit else None
    yield Row(f"Predict {rows:,} rows", "rows/s", ours, products, ratio=0.5, limit=limit)
    yield Row(f"Predict {rows:,} rows", "GB", ours)


def full(bench: Bench) -> Iterator[Row]:
    """Every stage on 45M rows, with one epoch. It has run with 59 GB of free disk."""
    rows = bench.scaled(45_000_000)
    log = bench.log(rows)

    def stage(*arguments: object) -> dict[str, float]:
        return bench.normdnn(*arguments).cost

    results: dict[str, Samples] = {}
    # A finished stage would not run again, so each round has a folder of its own.
    for _ in range(bench.runs):
        with bench.temporary() as folder:
            stages = {
                "preprocess": partial(stage, "preprocess", log, "--preset=criteo", "--out", folder),
                "train": partial(stage, "train", folder, "--epochs", 1),
                "evaluate": partial(stage, "evaluate", folder),
                "export": partial(stage, "export", folder),
            }
            bench.round(stages, results)
    for name, samples in results.items():
        yield Row(f"{rows:,} rows, {name}", "s", samples)
        yield Row(f"{rows:,} rows, {name}", "GB", samples, most=12)

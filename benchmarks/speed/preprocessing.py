"""The cases that read and preprocess logs."""

import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.speed import logs
from benchmarks.speed.bench import OURS, Bench
from benchmarks.speed.processes import run
from benchmarks.speed.results import Row, Samples
from normdnn_keras.config import DataConfig
from normdnn_keras.pipelines import readers
from normdnn_keras.pipelines.detection import infer

_PANDAS, _FUXICTR, _TRANSFORM = "pandas with LabelEncoder", "FuxiCTR", "per-column TF-Transform"
_POLARS = "Polars"
_FRAME = """import sys, time, pandas, normdnn_keras
frame = pandas.read_csv(sys.argv[1]) if sys.argv[3] == "frame" else sys.argv[1]
start = time.perf_counter()
normdnn_keras.preprocess(frame, sys.argv[2])
print(time.perf_counter() - start)"""
_CRITEO = ("--preset", "criteo")


def two_million(bench: Bench) -> Iterator[Row]:
    """2M rows, beside Polars, pandas and FuxiCTR."""
    return _beside_libraries(bench, 2_000_000, {_POLARS: None, _PANDAS: 1, _FUXICTR: None})


def ten_million(bench: Bench) -> Iterator[Row]:
    """10M rows, beside Polars, pandas and FuxiCTR."""
    return _beside_libraries(bench, 10_000_000, {_POLARS: 1.5, _PANDAS: 3, _FUXICTR: 5})


def timed(bench: Bench) -> Iterator[Row]:
    """10M rows over a week, with point-in-time statistics and a history, beside Polars."""
    rows = bench.scaled(10_000_000)
    log = bench.cached(f"timed-{rows}-week.csv", partial(logs.write_timed, rows, 7))
    options = ("--label=click", "--history=user_id:item_id", "--set=data.pairs=[]")
    results = bench.alternate(
        {
            OURS: partial(_preprocess, bench, log, *options),
            _POLARS: partial(_peer, bench, "polars_timed", log),
        }
    ).values()
    yield Row(f"Preprocess {rows:,} timed rows", "s", *results, ratio=1.5)
    yield Row(f"Preprocess {rows:,} timed rows", "GB", *results)


def forms(bench: Bench) -> Iterator[Row]:
    """One CSV file of 4M rows, beside a DataFrame, 400 files, and as many bytes in 300 columns."""
    rows = bench.scaled(4_000_000)
    log = bench.cached(f"criteo-{rows}.csv", partial(logs.write_criteo, rows))
    files = bench.cached(f"criteo-{rows}-files", partial(logs.cut_up, log, 400))
    few = log.stat().st_size // 1350
    wide = bench.cached(f"wide-{few}.csv", partial(logs.write, logs.wide, few))

    def from_python(kind: str) -> dict[str, float]:
        with bench.temporary() as folder:
            return {"s": run(sys.executable, "-c", _FRAME, log, folder, kind).answer}

    one, many, columns, path, frame = bench.alternate(
        {
            "one file": partial(_preprocess, bench, log),
            "400 files": partial(_preprocess, bench, files),
            "300 columns": partial(_preprocess, bench, wide),
            "one file, from Python": partial(from_python, "file"),
            "a DataFrame": partial(from_python, "frame"),
        }
    ).values()
    for ours, beside, most in ((frame, path, 1.2), (many, one, 1.5), (columns, one, 2)):
        yield Row(f"Preprocess {ours.name}", "s", ours, beside, ratio=round(1 / most, 2))


def transform(bench: Bench) -> Iterator[Row]:
    """1,000 rows, and the rate on a large log, beside per-column TF-Transform."""
    few, some, many = 1000, 1000 + bench.scaled(200_000), bench.scaled(10_000_000)
    small, medium, large = map(bench.log, (few, some, many))

    def ours() -> dict[str, float]:
        rate = many / _preprocess(bench, large, *_CRITEO)["s"]
        return _preprocess(bench, small, *_CRITEO) | {"rows/s": rate}

    def peer() -> dict[str, float]:
        # 10M rows would take it half an hour. Its rate beyond the fixed cost is an upper bound.
        fixed, longer = (
            _peer(bench, "tft_columns", log, own_environment=True) for log in (small, medium)
        )
        return fixed | {"rows/s": (some - few) / (longer["s"] - fixed["s"])}

    results = bench.alternate({OURS: ours, _TRANSFORM: peer}).values()
    yield Row(f"Preprocess {few:,} rows", "s", *results, ratio=3)
    work = f"Preprocess {many:,} rows; the peer {some:,} in one process, less its fixed cost"
    yield Row(work, "rows/s", *results, ratio=25)


def shapes(bench: Bench) -> Iterator[Row]:
    """3 columns, long strings, multi-valued fields and Parquet."""
    contenders = {}
    for title, shape, size, suffix in (
        ("3 columns", logs.narrow, 10_000_000, "csv"),
        ("5 columns of 200-byte strings", logs.long_strings, 500_000, "csv"),
        ("8 columns, 3 of them multi-valued", logs.multi_valued, 1_000_000, "csv"),
        ("Criteo-shaped Parquet", logs.chunk, 2_000_000, "parquet"),
    ):
        rows = bench.scaled(size)
        log = bench.cached(f"{shape.__name__}-{rows}.{suffix}", partial(logs.write, shape, rows))
        work = f"Preprocess {rows:,} rows, {title} ({log.stat().st_size / 1e6:,.0f} MB)"
        contenders[work] = partial(_preprocess, bench, log, "--label", "label")
    for work, samples in bench.alternate(contenders).items():
        yield from (Row(work, measure, samples) for measure in ("s", "GB"))


def formats(bench: Bench) -> Iterator[Row]:
    """Each reader alone, on the same Criteo-shaped rows."""
    rows = bench.scaled(300_000)
    contenders = {}
    for suffix in logs.FORMATS:
        log = bench.cached(f"criteo-{rows}.{suffix}", partial(logs.write_criteo, rows))
        [source] = readers.resolve(log)
        config = infer([source], DataConfig(preset=None if suffix == "libfm" else "criteo"))
        contenders[suffix] = partial(_read, source, config)
    for suffix, samples in bench.alternate(contenders).items():
        yield Row(f"Read {rows:,} rows of {suffix}, one worker", "rows/s", samples)


def _beside_libraries(bench: Bench, size: int, targets: dict[str, int | None]) -> Iterator[Row]:
    rows = bench.scaled(size)
    log = bench.log(rows)

    def fuxictr() -> dict[str, float]:
        splits = bench.cached(f"criteo-{rows}-split", partial(logs.split_with_headers, log))
        return _peer(bench, "fuxictr_dataset", splits)

    results: dict[str, Samples] = bench.alternate(
        {
            OURS: partial(_preprocess, bench, log, *_CRITEO),
            _POLARS: partial(_peer, bench, "polars_ids", log),
            _PANDAS: lambda: bench.peer("label_encoder", log).cost,
            _FUXICTR: fuxictr,
        }
    )
    work = f"Preprocess {rows:,} rows"
    for peer, ratio in targets.items():
        yield Row(work, "s", results[OURS], results[peer], ratio)
        yield Row(work, "GB", results[OURS], results[peer], most=4)


def _preprocess(bench: Bench, log: Path, *options: str) -> dict[str, float]:
    with bench.temporary() as folder:
        return bench.normdnn("preprocess", log, *options, "--out", folder).cost


def _peer(bench: Bench, module: str, log: Path, own_environment: bool = False) -> dict[str, float]:
    with bench.temporary() as folder:
        return bench.peer(module, log, folder, own_environment=own_environment).cost


def _read(source: readers.Source, config: DataConfig) -> dict[str, float]:
    start = time.perf_counter()
    pieces = readers.plan(source, config)
    rows = sum(block.features.num_rows for piece in pieces for block in readers.read(piece, config))
    return {"rows/s": rows / (time.perf_counter() - start)}

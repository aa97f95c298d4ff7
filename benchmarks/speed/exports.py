"""The exports that the scoring cases use, and rows to send them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from benchmarks.criteo_shaped import zipf
from benchmarks.peers.columns import CATEGORIES, NAMES, NUMBERS
from benchmarks.speed.bench import CONTEXT, NORMDNN, Bench, clone
from normdnn_keras.serving import external
from normdnn_keras.serving.endpoint import Endpoint
from normdnn_keras.serving.ports import free_ports

_LOG_ROWS = 200_000
_BRIEFLY = ("--epochs=1", "--set=train.checks_per_epoch=1")
_HOST = "127.0.0.1"


def ours(bench: Bench, setting: str | None = None, model: str | None = None) -> Path:
    """NormDNN's export after one epoch, with a setting such as `table=int8` and its layers."""
    name = "default" if model is None else "peers-size"
    trained = bench.scratch / f"trained-{name}"
    if not trained.exists():
        clone(bench.preprocessed(_log_rows(bench)), trained)
        bench.normdnn("train", trained, *filter(None, [model]), *_BRIEFLY)
    run = bench.scratch / f"export-{name}-{setting}"
    if not run.exists():
        options = ("--set", f"export.{setting}") if setting else ()
        bench.normdnn("export", clone(trained, run), *options)
    return run / "export"


def joined(bench: Bench) -> tuple[Path, pa.Table]:
    """An export whose candidates' columns come from a side table, and rows of requests for it.

    The table has one row for every four of the log, and its key is the first of those columns.
    """
    rows = raw_rows(bench)
    key, *others = (name for name in rows.column_names if name not in CONTEXT)
    random, count = np.random.default_rng(0), len(rows) // 4
    items = rows.select(others)[:count].append_column(key, [np.char.mod("%08x", np.arange(count))])
    log = rows.select(CONTEXT).append_column(key, items[key].take(zipf(random, count, len(rows))))
    with bench.temporary() as folder:
        pyarrow.parquet.write_table(items, folder / "items.parquet")
        labelled = log.append_column("label", [random.binomial(1, 0.25, len(log))])
        pyarrow.parquet.write_table(labelled, folder / "log.parquet")
        words = (folder / "log.parquet", "--join", folder / "items.parquet", "--set=data.pairs=[]")
        run = bench.scratch / "joined"
        bench.normdnn("run", *words, "--context", ",".join(CONTEXT), *_BRIEFLY, "--out", run)
    return run / "export", log.combine_chunks()


def with_history(bench: Bench, events: int) -> tuple[Path, pa.Table]:
    """An export of a user, an item and a history of so many items, and rows of requests for it."""
    random, count = np.random.default_rng(0), 20_000
    items = pa.array(np.char.mod("i%d", zipf(random, 100_000, count * (events + 1))))
    lists = pa.ListArray.from_arrays(np.arange(count + 1) * events, items[count:])
    users = np.char.mod("u%d", zipf(random, 100_000, count))
    log = pa.table({"user": users, "item": items[:count], "history": pc.binary_join(lists, "|")})
    role = "--set=data.columns=[{name: history, role: sequence, candidate: item}]"
    with bench.temporary() as folder:
        labelled = log.append_column("label", [random.binomial(1, 0.25, count)])
        pyarrow.parquet.write_table(labelled, folder / "log.parquet")
        words = (folder / "log.parquet", role, "--context=user,history", "--set=data.pairs=[]")
        bench.normdnn("run", *words, *_BRIEFLY, "--out", run := bench.scratch / "history")
    return run / "export", log


def usual(bench: Bench) -> Path:
    """The per-column export of a plain DNN, with the vocabularies of the same log."""
    rows = _log_rows(bench)

    def build(export: Path) -> None:
        with bench.temporary() as transform:
            bench.peer("tft_columns", bench.log(rows), transform, own_environment=True)
            bench.peer("usual_export", transform, export / "1", own_environment=True)

    return bench.cached(f"usual-export-{rows}", build)


def raw_rows(bench: Bench) -> pa.Table:
    """The log's features, with empty strings and null numbers where they are missing."""
    types = dict.fromkeys(CATEGORIES, pa.string()) | dict.fromkeys(NUMBERS, pa.float32())
    return pyarrow.csv.read_csv(
        bench.log(_log_rows(bench)),
        pyarrow.csv.ReadOptions(column_names=NAMES),
        pyarrow.csv.ParseOptions(delimiter="\t"),
        pyarrow.csv.ConvertOptions(column_types=types, include_columns=list(types)),
    ).combine_chunks()


@contextmanager
def served(export: Path, *, embedded: bool = False) -> Iterator[Endpoint]:
    """The gRPC endpoint of TF Serving's binary, or of the embedded server."""
    port, rest_port = free_ports(_HOST, 0, 0)
    grpc, rest = Endpoint("grpc", _HOST, port), Endpoint("http", _HOST, rest_port)
    options = ("--engine=embedded", f"--port={port}", f"--rest-port={rest_port}")
    with (
        external.ServerProcess([str(NORMDNN), "serve", str(export), *options], "ctr", rest)
        if embedded
        else external.binary(export, "ctr", grpc, rest, gpu=False)
    ):
        yield grpc


def _log_rows(bench: Bench) -> int:
    return max(20_000, bench.scaled(_LOG_ROWS))

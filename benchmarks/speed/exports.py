"""The exports that the scoring cases use, and rows to send them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from benchmarks.peers.columns import CATEGORIES, NAMES, NUMBERS
from benchmarks.speed.bench import NORMDNN, PEERS_SIZE, Bench, clone
from normdnn_keras.serving import external
from normdnn_keras.serving.endpoint import Endpoint
from normdnn_keras.serving.ports import free_ports

_LOG_ROWS = 200_000
_HOST = "127.0.0.1"


def ours(bench: Bench, setting: str | None = None) -> Path:
    """NormDNN's export after one epoch, with a setting such as `table=int8`."""
    trained = bench.scratch / "trained"
    if not trained.exists():
        clone(bench.preprocessed(_log_rows(bench)), trained)
        bench.normdnn("train", trained, PEERS_SIZE, "--epochs=1", "--set=train.checks_per_epoch=1")
    run = bench.scratch / f"export-{setting}"
    if not run.exists():
        options = ("--set", f"export.{setting}") if setting else ()
        bench.normdnn("export", clone(trained, run), *options)
    return run / "export"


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

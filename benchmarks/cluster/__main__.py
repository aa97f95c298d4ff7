"""What each role of a cluster moves and holds, and how preprocessing grows with the files."""

import argparse
import re
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.csv

import normdnn_keras
from benchmarks import criteo_shaped
from benchmarks.cluster import metering, services
from normdnn_keras.pipelines.dataset import EncodedData
from normdnn_keras.storage.files import copy
from normdnn_keras.storage.paths import locate

_ROWS_PER_FILE = 200
_BUCKET = locate(f"s3://{services.BUCKET}")


def files(work: Path, given: argparse.Namespace) -> dict[str, Any]:
    """The command on 100 to 10,000 files of 200 rows, and on the same rows in one."""
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")

    def seconds(log: Path) -> float:
        command = [sys.executable, "-m", "normdnn_keras", "preprocess", log, "--preset=criteo"]
        start = time.perf_counter()
        with services.process([*command, "--out=run"], work / f"{log.name}-run") as process:
            assert process.wait() == 0
        return time.perf_counter() - start

    found = {}
    for count in (100, 1000, 3000, 10_000):
        rows = criteo_shaped.chunk(np.random.default_rng(0), count * _ROWS_PER_FILE)
        (folder := work / str(count)).mkdir()
        for number, batch in enumerate(rows.to_batches(_ROWS_PER_FILE)):
            pyarrow.csv.write_csv(batch, folder / f"{number}.tsv", options)
        pyarrow.csv.write_csv(rows, whole := work / f"{count}.tsv", options)
        found[f"{count:,} files"] = {"seconds": seconds(folder), "as one file": seconds(whole)}
    return found


def preprocess(work: Path, given: argparse.Namespace) -> dict[str, Any]:
    """A Criteo-shaped log on S3, with two Dask workers."""
    from distributed import Client

    log = criteo_shaped.write(work / "log.tsv", given.rows)
    prefix = ["env", f"PYTHONPATH={Path(__file__).parents[2]}"]
    with services.s3(work / "s3"), services.dask(work, prefix=prefix) as (address, _):
        with services.process(
            [sys.executable, "-c", _UPLOAD, log, _BUCKET / "log.tsv"], work
        ) as upload:
            upload.wait()
        with Client(address) as client:
            client.run(metering.start)
            metering.start()
            start, beam = (
                time.perf_counter(),
                ["--runner=DaskRunner", f"--dask_client_address={address}"],
            )
            normdnn_keras.preprocess(
                _BUCKET / "log.tsv", _BUCKET / "run", preset="criteo", beam_args=beam
            )
            found = {"driver": metering.result() | {"seconds": time.perf_counter() - start}}
            found |= {f"worker {n}": x for n, x in enumerate(client.run(metering.result).values())}
        kept = sum(one.size or 0 for one in (_BUCKET / "run").listing(True).values())
    print(f"The log has {log.stat().st_size / 1e6:,.0f} MB, and the run {kept / 1e6:,.0f} MB")
    return found


_UPLOAD = """import sys
from normdnn_keras.storage import files, paths
files.copy(*map(paths.locate, sys.argv[1:]))"""


def train(work: Path, given: argparse.Namespace) -> dict[str, Any]:
    """A preprocessed RUN with two workers and two parameter servers, and on one machine."""
    configs, found = services.tf_configs(workers=2, servers=2), dict[str, Any]()
    command = [sys.executable, "-m", "normdnn_keras", "train", "--seed", given.seed]
    copy(given.run, alone := work / "alone")
    with services.s3(work / "s3"), ExitStack() as stack:
        copy(given.run, run := _BUCKET / "run")

        def start(name: str) -> Any:
            return stack.enter_context(
                services.process([*command, run], work / name, configs[name])
            )

        processes, to_kill = {name: start(name) for name in configs}, given.kill
        while (leader := processes["worker-0"]).poll() is None:
            said = (work / "worker-0/log").read_text()
            if to_kill and "Epoch" in said:
                processes[to_kill].kill()
                processes[to_kill].wait()
                processes[to_kill], to_kill = start(to_kill), None
            for name, process in processes.items():
                with suppress(OSError):
                    when = "GB at the end" if "Joining" in said else "GB in training"
                    if peak := metering.peak_gigabytes(process.pid):
                        found.setdefault(name, {})[when] = peak
            time.sleep(0.1)
        assert leader.returncode == 0 and processes["worker-1"].wait() == 0, said
        took = re.search(
            r"Took (\S+) steps, and moved (\S+) MB", (work / "worker-1/log").read_text()
        )
        assert took is not None
        found["worker-1"]["MB a step"] = float(took[2]) / int(took[1].replace(",", ""))
        found["worker-0"] |= _measured(run)
        normdnn_keras.export(run)
    with services.process([*command, alone], work / "one") as process:
        while process.poll() is None:
            with suppress(OSError):
                peak = metering.peak_gigabytes(process.pid) or peak
            time.sleep(0.1)
    print(f"The tables have {EncodedData(alone / 'data').fields.table_rows:,} rows")
    return found | {"one machine": _measured(alone) | {"GB at the end": peak}}


def _measured(run: Any) -> dict[str, float]:
    metrics = normdnn_keras.evaluate(run)
    return {"test AUC": metrics["test"]["auc"], "rows/s": metrics["train"]["rows_per_second"]}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cluster", description=__doc__)
    cases = parser.add_subparsers(required=True)
    own = {
        case: cases.add_parser(case.__name__, help=case.__doc__)
        for case in (files, preprocess, train)
    }
    for case, options in own.items():
        options.set_defaults(case=case)
    own[preprocess].add_argument("--rows", type=int, default=10_000_000)
    own[train].add_argument("run", type=Path, metavar="RUN")
    own[train].add_argument("--seed", default="0")
    own[train].add_argument("--kill", metavar="NAME", help="such as worker-1, after an epoch")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        print(pd.DataFrame(given.case(Path(work), given)).T.round(4).to_string(na_rep=""))


if __name__ == "__main__":
    main()

"""Times each stage beside its peers, and prints the medians of alternating runs."""

import argparse
import json
import logging
import os
import platform
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

from benchmarks.speed import client, commands, daily, preprocessing, runs, serving, training
from benchmarks.speed.bench import Bench
from benchmarks.speed.processes import ROOT, ContenderError
from benchmarks.speed.results import Row, markdown
from normdnn_keras.errors import NormDNNError

logger = logging.getLogger("benchmarks")

CASES = {
    "startup": commands.startup,
    "preprocess-2m": preprocessing.two_million,
    "preprocess-10m": preprocessing.ten_million,
    "timed": preprocessing.timed,
    "forms": preprocessing.forms,
    "transform": preprocessing.transform,
    "shapes": preprocessing.shapes,
    "readers": preprocessing.formats,
    "train": training.normdnn,
    "models": training.models,
    "serve": serving.tf_serving,
    "history": serving.history,
    "embedded": serving.embedded,
    "client": client.client,
    "predict": commands.predict,
    "release": runs.release,
    "catboost": runs.catboost,
    "refresh": runs.refresh,
    "daily": daily.daily,
    "demo": runs.demo,
    "full": commands.full,
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.speed",
        description=__doc__,
        epilog="cases:\n" + "\n".join(f"  {name:<16}{f.__doc__}" for name, f in CASES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE[:RUNS]", help="by default all but full")
    add("--runs", type=int, default=3, help="of each contender (default 3)")
    add("--scale", type=float, default=1, help="multiplies the sizes of the logs")
    add("--seconds", type=float, default=3, help="of steady state, where time ends a run")
    add("--skip", action="append", default=[], metavar="WORD", help="a contender, or limit")
    add("--peers", type=Path, default=ROOT / ".venv-peers/bin/python", metavar="PYTHON")
    add("--data", type=Path, default=ROOT / "data", help="the real logs, for release and catboost")
    add("--work", type=Path, default=ROOT / "build/benchmarks", help="for logs and results")
    return parser


def main() -> int:
    """Returns 1 if a case or one of our own contenders failed. A missed target is only shown."""
    parser = _parser()
    options = parser.parse_args()
    chosen = []
    for word in options.cases or [name for name in CASES if name != "full"]:
        name, _, count = word.partition(":")
        count = count or str(options.runs)
        if name not in CASES or not count.isdecimal() or not int(count):
            parser.error(f"{word!r} is not a case, with at least one run. See --help.")
        chosen.append((name, int(count)))
    logging.basicConfig(format="%(message)s")
    logger.setLevel(logging.INFO)
    work = options.work.absolute()
    (work / "results").mkdir(parents=True, exist_ok=True)
    shared = {"scale": options.scale, "seconds": options.seconds, "skip": tuple(options.skip)}
    table: list[Row] = []
    failed = False
    with tempfile.TemporaryDirectory(dir=work) as scratch:
        for name, count in chosen:
            logger.info("%s", name)
            start = time.perf_counter()
            try:
                bench = Bench(
                    work,
                    Path(scratch),
                    options.peers.absolute(),
                    options.data.absolute(),
                    count,
                    **shared,
                )
                rows = list(CASES[name](bench))
            except (ContenderError, NormDNNError, OSError) as error:
                logger.error("The case %s failed: %s", name, error)
                failed = True
                continue
            logger.info("%s\nTook %.0f s\n", markdown(rows), time.perf_counter() - start)
            _save(work / "results" / f"{name}-{time.strftime('%Y%m%d-%H%M%S')}.json", rows, shared)
            failed |= any(row.ours.failure not in (None, "skipped") for row in rows)
            table += rows
    print(markdown(table))
    return int(failed)


def _save(path: Path, rows: list[Row], settings: dict[str, object]) -> None:
    machine = {"cores": len(os.sched_getaffinity(0)), "platform": platform.platform()}
    path.write_text(json.dumps(settings | machine | {"rows": list(map(asdict, rows))}, indent=1))


if __name__ == "__main__":
    sys.exit(main())

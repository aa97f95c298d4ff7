"""What the cases share: alternating runs, both sides' commands, and the cached run folders."""

import hashlib
import logging
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from benchmarks import criteo_shaped
from benchmarks.speed.processes import ROOT, ContenderError, Finished, run
from benchmarks.speed.results import Samples

logger = logging.getLogger(__name__)

Contender = Callable[[], Mapping[str, float]]

NORMDNN = Path(sys.executable).with_name("normdnn")
OURS = "normdnn"
PEERS_SIZE = "--set=model.hidden=[400,400,400]"
"""The peers' networks and the limits have these layers."""

CONTEXT = [f"I{number}" for number in range(1, 14)] + [f"C{number}" for number in range(1, 8)]
"""The 20 of 39 columns that a ranking request sends once."""


@dataclass(frozen=True)
class Bench:
    """The settings of one case.

    Attributes:
        work: Keeps generated logs and preprocessed runs between calls.
        scratch: Holds what only this call needs.
        peers: The Python of the peers' environment.
        data: The real logs, as docs/accuracy.md lists them.
        scale: Multiplies the sizes of the logs.
        seconds: How long a steady state is timed.
        skip: Leaves out the contenders whose names hold one of these words.
    """

    work: Path
    scratch: Path
    peers: Path
    data: Path
    runs: int
    scale: float
    seconds: float
    skip: tuple[str, ...]

    def scaled(self, rows: int) -> int:
        return max(1000, round(rows * self.scale))

    def wanted(self, name: str) -> bool:
        return not any(word.lower() in name.lower() for word in self.skip)

    def alternate(self, contenders: Mapping[str, Contender]) -> dict[str, Samples]:
        """Runs the contenders in turn, in reverse every other round, so that drift hits all."""
        results: dict[str, Samples] = {}
        for number in range(self.runs):
            self.round(dict(list(contenders.items())[:: -1 if number % 2 else 1]), results)
        return results

    def round(self, contenders: Mapping[str, Contender], results: dict[str, Samples]) -> None:
        """Adds one run of each contender to the results. One that has failed is left alone."""
        for name, contender in contenders.items():
            fresh = Samples(name, failure=None if self.wanted(name) else "skipped")
            samples = results.setdefault(name, fresh)
            if samples.failure:
                continue
            try:
                values = contender()
            except ContenderError as error:
                logger.warning("%s: %s", name, error)
                samples.failure = str(error).splitlines()[0]
                continue
            logger.info("  %s: %s", name, ", ".join(f"{v:.5g} {k}" for k, v in values.items()))
            for measure, value in values.items():
                samples.values.setdefault(measure, []).append(value)

    def normdnn(self, *arguments: object) -> Finished:
        return run(NORMDNN, *arguments)

    def peer(self, module: str, *arguments: object, own_environment: bool = False) -> Finished:
        python = sys.executable if own_environment else self.peers
        return run(python, "-m", f"benchmarks.peers.{module}", *arguments)

    def log(self, rows: int) -> Path:
        """A Criteo-shaped log."""
        return criteo_shaped.write(self.work / f"criteo-{rows}.tsv", rows)

    def cached(self, name: str, build: Callable[[Path], object]) -> Path:
        """A file or folder in `work`, which `build` writes unless it is there."""
        path = self.work / name
        if not path.exists():
            logger.info("  Preparing %s", name)
            with self.temporary() as folder:
                build(folder / name)
                (folder / name).rename(path)
        return path

    def preprocessed(self, rows: int) -> Path:
        """A run folder of a Criteo-shaped log, made by the pipeline's present code."""
        options = ("--preset", "criteo", "--context", ",".join(CONTEXT), "--set=data.pairs=[]")
        return self.cached(
            f"run-{rows}-{_pipeline_digest()}",
            lambda path: self.normdnn("preprocess", self.log(rows), *options, "--out", path),
        )

    @contextmanager
    def temporary(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            yield Path(folder)


def clone(run_folder: Path, target: Path) -> Path:
    """A run folder that shares another's files. Stages replace files, and never change one."""
    return shutil.copytree(run_folder, target, copy_function=os.link)


@cache
def _pipeline_digest() -> str:
    sources = [*(ROOT / "pipelines").rglob("*.py"), ROOT / "normdnn_keras/config/preprocess.py"]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(sources))).hexdigest()[:8]

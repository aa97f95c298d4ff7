"""The scoring job: each piece of a log is read and scored by one worker.

Workers leave their parts in a folder that they share with the driver, which joins them in order.
"""

import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import IO
from uuid import uuid4

import numpy as np

from normdnn_keras.pipelines import score_file
from normdnn_keras.pipelines.jobs.runner import Runner

_loading = Lock()


def score_in_beam(
    tasks: Sequence[score_file.Task],
    load: Callable[[Path], score_file.Model],
    version: Path,
    file: IO[bytes] | None,
    beam_args: Sequence[str],
) -> Iterator[np.ndarray]:
    """Each task's scores, in order. Their lines are added to `file`, if there is one.

    Args:
        load: Loads `version`, once in each worker process.
    """
    shared = Path(file.name).parent if file else None
    with TemporaryDirectory(prefix=".normdnn-scores-", dir=shared) as scratch:
        job = _Job(load, version.absolute(), Path(scratch).absolute(), file is not None)
        try:
            runner = Runner(tuple(beam_args), job.scratch)
            stems = runner.map("Score", job.score, list(enumerate(tasks))) if tasks else []
        finally:
            _load.cache_clear()
        for stem in stems:
            if file:
                with stem.with_suffix(".csv").open("rb") as part:
                    shutil.copyfileobj(part, file)
            yield np.load(stem.with_suffix(".npy"))


@dataclass(frozen=True)
class _Job:
    load: Callable[[Path], score_file.Model]
    version: Path
    scratch: Path
    writes_lines: bool

    def model(self) -> score_file.Model:
        with _loading:
            return _load(self.load, self.version)

    def score(self, numbered: tuple[int, score_file.Task]) -> Path:
        """Writes a task's part, and returns its path less the suffix."""
        number, task = numbered
        # A runner may start a task twice, so each attempt has files of its own.
        stem = self.scratch / f"{number:06d}-{uuid4().hex}"
        parts = [np.zeros(0, np.float32)]
        with stem.with_suffix(".csv").open("wb") as file:
            for features, keys in task.blocks():
                parts.append(self.model().predict(features))
                if self.writes_lines:
                    score_file.write_scores(file, keys, parts[-1])
        np.save(stem.with_suffix(".npy"), np.concatenate(parts))
        return stem


@lru_cache(maxsize=1)
def _load(load: Callable[[Path], score_file.Model], version: Path) -> score_file.Model:
    return load(version)

"""The scoring job: each piece of a log is read and scored by one worker.

Workers leave their parts in a folder that they share with the driver, which joins them in order.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from uuid import uuid4

import pyarrow as pa

from normdnn_keras.pipelines import score_file
from normdnn_keras.pipelines.jobs.runner import Runner

_loading = Lock()


def score_in_beam(
    tasks: Sequence[score_file.Task],
    load: Callable[[Path], score_file.Model],
    version: Path,
    shared: Path | None,
    beam_args: Sequence[str],
) -> Iterator[pa.RecordBatch]:
    """The keys and scores of every block, in order.

    Args:
        load: Loads `version`, once in each worker process.
        shared: Where the parts are kept meanwhile.
    """
    with TemporaryDirectory(prefix=".normdnn-scores-", dir=shared) as scratch:
        job = _Job(load, version.absolute(), Path(scratch).absolute())
        try:
            runner = Runner(tuple(beam_args), job.scratch)
            parts = runner.map("Score", job.score, list(tasks)) if tasks else []
        finally:
            _load.cache_clear()
        for path in (path for part in parts for path in part):
            yield from pa.ipc.open_stream(path.read_bytes())


@dataclass(frozen=True)
class _Job:
    load: Callable[[Path], score_file.Model]
    version: Path
    scratch: Path

    def model(self) -> score_file.Model:
        with _loading:
            return _load(self.load, self.version)

    def score(self, task: score_file.Task) -> list[Path]:
        """Writes a file for each block, and returns their paths."""
        paths = []
        for block in task.blocks():
            batch = score_file.scored(block, self.model())
            # A runner may start a task twice, so each attempt has files of its own.
            paths.append(self.scratch / uuid4().hex)
            with pa.ipc.new_stream(paths[-1], batch.schema) as writer:
                writer.write_batch(batch)
        return paths


@lru_cache(maxsize=1)
def _load(load: Callable[[Path], score_file.Model], version: Path) -> score_file.Model:
    return load(version)

"""The scoring job: each piece of a log is read and scored by one worker.

Workers leave their parts in a folder that they share with the driver, which joins them in order.
"""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from threading import Lock
from uuid import uuid4

import pyarrow as pa

from normdnn_keras.pipelines import score_file
from normdnn_keras.pipelines.jobs.runner import Runner, discard
from normdnn_keras.storage.files import read_range, writing
from normdnn_keras.storage.paths import Location
from normdnn_keras.threads import read_ahead

_loading = Lock()


def score_in_beam(
    tasks: Sequence[score_file.Task],
    load: Callable[[Location], score_file.Model],
    version: Location,
    shared: Location | None,
    beam_args: Sequence[str],
) -> Iterator[pa.RecordBatch]:
    """The keys and scores of every block, in order.

    Args:
        load: Loads `version`, once in each worker process.
        shared: Where the parts are kept meanwhile.
    """
    scratch = (shared or Path(tempfile.gettempdir())) / f".normdnn-scores-{uuid4().hex}"
    try:
        job, runner = _Job(load, version.absolute(), scratch), Runner(tuple(beam_args), scratch)
        parts = runner.map("Score", job, list(enumerate(tasks))) if tasks else []
        for data in read_ahead(read_range(path) for part in parts for path in part):
            yield from pa.ipc.open_stream(data)
    finally:
        discard(scratch)


@dataclass(frozen=True)
class _Job:
    load: Callable[[Location], score_file.Model]
    version: Location
    scratch: Location

    @cached_property
    def _model(self) -> score_file.Model:
        return self.load(self.version)

    def __call__(self, numbered: tuple[int, score_file.Task]) -> list[Location]:
        """Writes a file for each block, and returns their paths."""
        (number, task), paths = numbered, list[Location]()
        with _loading:
            model = self._model
        for block in task.blocks():
            batch = score_file.scored(block, model)
            paths.append(self.scratch / f"{number}-{len(paths)}")
            with writing(paths[-1]) as sink, pa.ipc.new_stream(sink, batch.schema) as writer:
                writer.write_batch(batch)
        return paths

"""Running a Beam job and getting its small result back, on any runner."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any
from uuid import uuid4

import apache_beam as beam
import grpc
from apache_beam.options.pipeline_options import PipelineOptions, PortableOptions, StandardOptions

from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines.jobs.beam_options import LOCAL, pipeline_options


class Spread(beam.PTransform):
    """Deals a few large tasks out to the workers in turn."""

    def __init__(self, tasks: Iterable[Any]) -> None:
        super().__init__()
        self._tasks = list(enumerate(tasks))

    def expand(self, begin: Any) -> Any:
        return (
            begin
            | beam.Create(self._tasks, reshuffle=False)
            | beam.GroupByKey()
            | beam.FlatMapTuple(lambda _, tasks: tasks)
        )


@dataclass(frozen=True)
class Runner:
    """Runs jobs whose workers share `scratch`, a folder, and nothing else with the driver."""

    arguments: tuple[str, ...]
    scratch: Path

    def map(self, name: str, function: Callable[[Any], Any], tasks: Sequence[Any]) -> list[Any]:
        """The function's result for each task, in order.

        A fault in the user's data or disk is raised here as itself, where a runner would retry
        it and bury its message in a worker's traceback.
        """
        results = self.scratch / f"{uuid4().hex}.pickle"
        options = pipeline_options(self.arguments)
        with _explained(options), beam.Pipeline(options=options) as pipeline:
            _ = (
                pipeline
                | f"{name}/Spread" >> Spread(enumerate(tasks))
                | name >> beam.Map(_attempt, function, _version())
                | f"{name}/Gather" >> beam.combiners.ToDict()
                | f"{name}/Report" >> beam.Map(_dump, results)
            )
        if not results.exists():
            raise NormDNNError(
                f"The workers do not see {self.scratch}. Put the output on a file system "
                "that they share with this machine, at the same path."
            )
        outcomes = pickle.loads(results.read_bytes())
        ordered = [outcomes[index] for index in range(len(tasks))]
        for outcome in ordered:
            if isinstance(outcome, Exception):
                raise outcome
        return ordered


@contextmanager
def _explained(options: PipelineOptions) -> Iterator[None]:
    """Names the usual causes when a job server or its workers fail."""
    is_local = options.view_as(StandardOptions).runner == LOCAL
    try:
        yield
    except (grpc.FutureTimeoutError, grpc.RpcError) as error:
        if is_local:
            raise
        endpoint = options.view_as(PortableOptions).job_endpoint or "its address"
        raise NormDNNError(
            f"Beam's job server does not answer at {endpoint}. Is it running?"
        ) from error
    except RuntimeError as error:
        if is_local:
            raise
        cause = str(error).strip().rpartition("\n")[2]
        raise NormDNNError(
            f"The Beam job failed: {cause}\nEvery worker needs this version of normdnn-keras, "
            "and has to reach the input. --debug shows the runner's own report."
        ) from error


@cache
def _version() -> str:
    return version("normdnn-keras")


def _attempt(numbered: Any, function: Callable[[Any], Any], driver_version: str) -> Any:
    index, task = numbered
    try:
        if _version() != driver_version:
            raise NormDNNError(
                f"A worker has normdnn-keras {_version()}, and this machine {driver_version}. "
                "Install the same version on both."
            )
        return index, function(task)
    except (NormDNNError, OSError) as error:
        return index, error


def _dump(outcomes: dict[int, Any], path: Path) -> None:
    # A worker without the folder leaves no file, which tells the driver so.
    if path.parent.is_dir():
        path.write_bytes(pickle.dumps(outcomes))

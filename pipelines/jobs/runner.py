"""Running a function on tasks as a Beam job, whose workers share only a folder with the driver.

The function, the tasks and their results all pass through that folder. The pipeline's graph holds
only the tasks' numbers. A task may run twice, even at once, so it has to write each file whole and
with the same contents each time.
"""

import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from importlib.metadata import version
from threading import Lock
from typing import Any, TypeVar
from uuid import uuid4

import apache_beam as beam
import cloudpickle
import grpc
from apache_beam.options.pipeline_options import PipelineOptions, PortableOptions, StandardOptions

from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines.jobs.beam_options import DASK, LOCAL, pipeline_options
from normdnn_keras.storage.faults import retried
from normdnn_keras.storage.files import read_range, remove, replacing, write_bytes
from normdnn_keras.storage.paths import Location, locate
from normdnn_keras.threads import overlapped

T = TypeVar("T")
R = TypeVar("R")

_FEW_TASKS = 64
_loading = Lock()


@dataclass(frozen=True)
class Runner:
    """Runs jobs by Beam's `arguments`. The workers have to reach `scratch`."""

    arguments: tuple[str, ...]
    scratch: Location

    @cached_property
    def _kind(self) -> str:
        return pipeline_options(self.arguments).view_as(StandardOptions).runner

    def survey(self, name: str, function: Callable[[T], R], tasks: Sequence[T]) -> list[R]:
        """As `map`, for light work, which is only worth a job if a cluster has much of it."""
        if len(tasks) <= _FEW_TASKS or self._kind == LOCAL:
            return overlapped(function, tasks)
        return self.map(name, function, tasks)

    def map(self, name: str, function: Callable[[T], R], tasks: Sequence[T]) -> list[R]:
        """The function's result for each task, in order. A worker loads the function once.

        A fault in the user's data or disk is raised here as itself, where a runner would retry
        it and bury its message in a worker's traceback.
        """
        job = self.scratch / uuid4().hex
        job.mkdir(parents=True)
        try:
            write_bytes(job / "function", cloudpickle.dumps(function))
            spans = []
            with replacing(job / "tasks") as path, path.open("wb") as file:
                for number, task in enumerate(tasks):
                    start = file.tell()
                    pickle.dump(task, file, pickle.HIGHEST_PROTOCOL)
                    spans.append((number, (start, file.tell())))
            self._run(name, job, spans)
            return overlapped(lambda number: self._result(job / str(number)), range(len(tasks)))
        finally:
            _function.cache_clear()
            discard(job)

    def _run(self, name: str, job: Location, spans: list[tuple[int, tuple[int, int]]]) -> None:
        options = pipeline_options(self.arguments)
        pipeline = beam.Pipeline(options=options)
        tasks = pipeline | f"{name}/Tasks" >> beam.Create(spans, reshuffle=False)
        if self._kind != DASK:
            # Deals them out to the workers in turn. Dask takes each as a task of its own.
            tasks |= f"{name}/Spread" >> beam.GroupByKey()
            tasks |= f"{name}/Each" >> beam.MapTuple(lambda number, own: (number, next(iter(own))))
        _ = tasks | name >> beam.Map(_attempt, str(job), _version())
        with _explained(options):
            result = pipeline.run()
            # Beam waits on the event loop of Dask's current client. On that of a caller's own
            # client, it would be woken late or never.
            with result.client if self._kind == DASK else nullcontext():
                result.wait_until_finish()

    def _result(self, path: Location) -> Any:
        try:
            outcome = pickle.loads(read_range(path))
        except FileNotFoundError:
            raise NormDNNError(
                f"The workers do not see {self.scratch}. Put the output in an object store, or on "
                "a file system that they share with this machine, at the same path."
            ) from None
        if isinstance(outcome, Exception):
            raise outcome
        return outcome


def discard(folder: Location) -> None:
    """Deletes scratch files, among which a task's second attempt may still be writing."""
    for _ in range(3):
        with suppress(OSError):
            return remove(folder)
    return remove(folder)


@contextmanager
def _explained(options: PipelineOptions) -> Iterator[None]:
    """Names the usual causes when a job server or its workers fail."""
    try:
        yield
    except Exception as error:
        if options.view_as(StandardOptions).runner == LOCAL:
            raise
        if isinstance(error, grpc.FutureTimeoutError | grpc.RpcError):
            endpoint = options.view_as(PortableOptions).job_endpoint or "its address"
            raise NormDNNError(
                f"Beam's job server does not answer at {endpoint}. Is it running?"
            ) from error
        cause = str(error).strip().rpartition("\n")[2]
        raise NormDNNError(
            f"The Beam job failed: {cause}\nThe cluster has to be running. Every worker needs this "
            "version of normdnn-keras, and has to reach the input and the output. --debug shows "
            "the runner's own report."
        ) from error


@cache
def _version() -> str:
    return version("normdnn-keras")


@lru_cache(maxsize=2)
def _function(job: Location) -> Callable[[Any], Any]:
    return pickle.loads(read_range(job / "function"))


def _attempt(task: tuple[int, tuple[int, int]], folder: str, driver_version: str) -> int:
    """Leaves the task's result or error, unless an attempt already has or the job is over."""
    (number, span), job = task, locate(folder)

    def is_wanted() -> bool:
        return (job / "tasks").is_file() and not (job / str(number)).is_file()

    def run() -> Any:
        if _version() != driver_version:
            raise NormDNNError(
                f"A worker has normdnn-keras {_version()}, and this machine {driver_version}. "
                "Install the same version on both."
            )
        with _loading:
            function = _function(job)
        return function(pickle.loads(read_range(job / "tasks", *span)))

    if is_wanted():
        try:
            outcome = retried(run)
        except (NormDNNError, OSError) as error:
            outcome = error
        if is_wanted():
            write_bytes(job / str(number), pickle.dumps(outcome, pickle.HIGHEST_PROTOCOL))
    return number

"""Beam's options, with our defaults. One that Beam would drop with a warning is an error."""

import argparse
import difflib
import logging
import os
import re
from collections.abc import Callable, Sequence
from typing import Any

from apache_beam.options.pipeline_options import DirectOptions, PipelineOptions, StandardOptions
from apache_beam.runners import create_runner
from apache_beam.runners.direct.direct_runner import DirectRunner
from apache_beam.runners.portability.fn_api_runner import fn_runner
from apache_beam.runners.portability.portable_runner import PortableRunner

from normdnn_keras.errors import NormDNNError

LOCAL, DASK = "FnApiRunner", "apache_beam.runners.dask.dask_runner.DaskRunner"

_AddOptions = Callable[[argparse.ArgumentParser], None]

_RUNNER_OF = {
    "job_endpoint": "PortableRunner",
    "flink_master": "FlinkRunner",
    "spark_master_url": "SparkRunner",
    "region": "DataflowRunner",
}
"""Options that show that the job is not meant for this machine."""

# Beam warns that `in_memory` workers do not run in parallel, but each has a thread.
logging.getLogger(fn_runner.__name__).addFilter(
    lambda record: not str(record.msg).startswith("If direct_num_workers is not equal to 1")
)


def pipeline_options(arguments: Sequence[str]) -> PipelineOptions:
    """By default, a thread for each core of this machine.

    Arrow, NumPy and TensorFlow release the interpreter's lock, so threads fill the cores without
    a TensorFlow import for each. The `in_memory` mode runs its workers in threads too and, unlike
    `multi_threading`, opens no port. Beam's default runner would download Prism.
    """
    parser = _parser()
    given, _ = _parse(parser, arguments)
    if (given.runner or "").lower().rpartition(".")[2] in ("dask", "daskrunner"):
        return _dask_options(arguments)
    try:
        runner = create_runner(given.runner or LOCAL)
    except (ValueError, ImportError, AttributeError) as error:
        raise NormDNNError(f"Beam cannot use --runner={given.runner}. {error}") from None
    if isinstance(runner, PortableRunner):
        if type(runner) is PortableRunner and not given.job_endpoint:
            raise NormDNNError("--runner=PortableRunner needs --job_endpoint=HOST:PORT.")
        return _JobServerOptions(list(arguments))

    if stray := next((word for word in arguments if word.startswith("--dask_")), None):
        raise NormDNNError(f"{stray.partition('=')[0]} has no effect without --runner=DaskRunner.")
    _refuse_unknown(parser, arguments)
    options = PipelineOptions(list(arguments))
    if isinstance(runner, DirectRunner | fn_runner.FnApiRunner):
        for name, needed in _RUNNER_OF.items():
            if getattr(given, name) != parser.get_default(name):
                raise NormDNNError(f"--{name} has no effect without --runner={needed}.")
        if given.direct_num_workers < 0:
            raise NormDNNError("--direct_num_workers cannot be negative.")
        options.view_as(StandardOptions).runner = LOCAL
        if not any(argument.startswith("--direct_num_workers") for argument in arguments):
            options.view_as(DirectOptions).direct_num_workers = len(os.sched_getaffinity(0))
    return options


def _dask_options(arguments: Sequence[str]) -> PipelineOptions:
    """Its options exist once its module is imported. By default 128 tasks go to one worker."""
    try:
        from apache_beam.runners.dask.dask_runner import DaskOptions
    except ImportError:
        raise NormDNNError("--runner=DaskRunner needs Dask. Install normdnn-keras[dask].") from None
    _refuse_unknown(_parser(), arguments)
    options = PipelineOptions(list(arguments))
    own = options.view_as(DaskOptions)
    if not (own.address or own.scheduler_file):
        raise NormDNNError("--runner=DaskRunner needs --dask_client_address=tcp://HOST:PORT.")
    if not own.npartitions:
        own.partition_size = own.partition_size or 1
    options.view_as(StandardOptions).runner = DASK
    return options


class _JobServerOptions(PipelineOptions):
    """A job server has options of its own, so the check waits until it has described them."""

    def get_all_options(
        self, drop_default: bool = False, add_extra_args_fn: _AddOptions | None = None, **rest: Any
    ) -> dict[str, Any]:
        if add_extra_args_fn is not None:
            _refuse_unknown(_parser(add_extra_args_fn), self._flags)
        return super().get_all_options(drop_default, add_extra_args_fn, **rest)


def _parser(add_more: _AddOptions | None = None) -> argparse.ArgumentParser:
    """The parser of all Beam's options, which it shows only to a function that may add some."""
    parsers: list[argparse.ArgumentParser] = []
    PipelineOptions([]).get_all_options(add_extra_args_fn=parsers.append)
    [parser] = parsers
    parser.exit_on_error = False
    if add_more is not None:
        add_more(parser)
    return parser


def _parse(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> tuple[Any, list[str]]:
    if {"-h", "--help"} & set(arguments):
        raise NormDNNError("Put --help before --. What follows -- goes to Beam.")
    try:
        return parser.parse_known_args(arguments)
    except argparse.ArgumentError as error:
        raise NormDNNError(f"Beam's {error}.") from None


def _refuse_unknown(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> None:
    _, unknown = _parse(parser, arguments)
    if unknown:
        name = unknown[0].partition("=")[0]
        close = difflib.get_close_matches(name, re.findall(r"--\w+", parser.format_usage()), 1, 0.8)
        remedy = f"Did you mean {close[0]}?" if close else "Options of normdnn go before --."
        raise NormDNNError(f"Beam has no option {name}. {remedy}")

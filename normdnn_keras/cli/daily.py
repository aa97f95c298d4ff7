"""The commands of a daily job: evaluate, drift, refresh, promote, rollback and versions."""

import argparse
import json
import sys
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import normdnn_keras
from normdnn_keras.cli import options, runs
from normdnn_keras.errors import NormDNNError
from normdnn_keras.report.names import METRICS


def add_commands(commands: options.Commands) -> None:
    summary = "measure a run on its held-out rows, or any export on a labelled log"
    parser = options.add_command(commands, "evaluate", _evaluate, summary)
    parser.add_argument("run", metavar="RUN", help="a run or, with DATA, any export")
    _add_log(parser, "*", "a labelled log")
    parser.add_argument(
        "--slice",
        dest="slices",
        metavar="COL",
        action="append",
        default=[],
        help="also measure each value of a column of DATA (repeatable)",
    )
    parser.add_argument("--report", metavar="FILE", help="write the results on DATA as HTML")

    summary = "compare a new log with a run's training data"
    parser = options.add_command(commands, "drift", _drift, summary)
    parser.add_argument("run", metavar="RUN")
    _add_log(parser, "+", "a log, with or without labels")
    parser.add_argument("--report", metavar="FILE", help="write the results as HTML")
    parser.add_argument("--check", action="store_true", help="fail if there is an alert")

    summary = "update a run's statistics, histories and side tables, as a new export version"
    parser = options.add_command(commands, "refresh", _refresh, summary)
    parser.add_argument("run", metavar="RUN")
    _add_log(parser, "*", "a labelled log", json=False)
    options.add_side_data(parser)
    options.add_beam(parser)

    summary = "publish a run's export to a serving folder, unless it is unfit"
    parser = options.add_command(commands, "promote", _promote, summary)
    parser.add_argument("run", metavar="RUN", help="a run or, with DATA, any export")
    _add_log(parser, "*", "a labelled log that neither version saw (default: the run's test rows)")
    parser.add_argument("--to", metavar="DIR", required=True, help="the folder that is served")
    group = parser.add_argument_group("limits")
    for name, text in (
        ("auc-drop", "how far AUC may be under the live version's (0.002)"),
        ("loss-rise", "the share by which the loss may be over the live version's (0.002)"),
        ("miscalibration", "the share by which the mean score may miss the click rate (0.1)"),
    ):
        group.add_argument(f"--max-{name}", metavar="X", type=float, help=text)
    group.add_argument(
        "--allow-changed-inputs",
        action="store_true",
        help="accept a model whose requests differ from the live version's",
    )
    group.add_argument(
        "--accept-change",
        action="store_true",
        help="accept a log that differs from the live version's as a faulty one would",
    )
    group.add_argument("--keep", metavar="N", type=int, help="the models to keep (5)")

    summary = "go back to the version before the live one"
    parser = options.add_command(commands, "rollback", _rollback, summary)
    parser.add_argument("serving", metavar="DIR", help="the folder that is served")
    parser.add_argument("--to", metavar="VERSION", type=int, help="an older version to go back to")

    summary = "list the versions in a serving folder, live one first, each with its run"
    parser = options.add_command(commands, "versions", _versions, summary)
    parser.add_argument("serving", metavar="DIR", help="the folder that is served")


def _add_log(parser: argparse.ArgumentParser, count: str, text: str, json: bool = True) -> None:
    parser.add_argument("data", nargs=count, metavar="DATA", help=text)
    parser.add_argument(
        "--negative-rate", metavar="R", type=float, help="the share of its negatives that DATA kept"
    )
    if json:
        parser.add_argument("--json", dest="as_json", action="store_true", help="print JSON")


def _evaluate(data: list[str], as_json: bool, **arguments: Any) -> None:
    result = normdnn_keras.evaluate(data=data or None, **arguments)
    if as_json:
        print(json.dumps(result, indent=1))
    elif not data:
        runs.print_metrics(result)
    else:
        _print_measured({"value (95% interval)": result})
        shown = [name for name in METRICS if name in result and not name.startswith("mean")]
        for by, slices in groupby(result["slices"], lambda one: one["by"]):
            rows = [[s["value"], f"{s['rows']:,}", *(_margin(s, n) for n in shown)] for s in slices]
            print()
            _print_table([[by, "Rows", *(METRICS[name] for name in shown)], *rows])


def _drift(check: bool, as_json: bool, **arguments: Any) -> None:
    result = normdnn_keras.drift(**arguments)
    if as_json:
        print(json.dumps(result, indent=1))
    else:
        rows = ["Rows", *(f"{count:,}" for count in result["rows"])]
        labels = ["Mean label", *map(_number, result["mean_label"])]
        _print_table([["", "Training", "New"], rows, labels])
        fields = [
            [one["field"], _change(one["missing"]), _change(one["unseen"]), _number(one["shift"])]
            for one in result["fields"]
        ]
        print()
        _print_table([["Field", "Missing", "Rare or unseen", "Shift"], *fields])
        print("", *(result["alerts"] or ["No alerts."]), sep="\n")
    if check and result["alerts"]:
        raise NormDNNError("\n  ".join(["The log has drifted.", *result["alerts"]]))


def _promote(data: list[str], as_json: bool, **arguments: Any) -> None:
    def show(result: dict[str, Any]) -> None:
        measured = {name: result[name] for name in ("candidate", "live") if result.get(name)}
        if as_json:
            print(json.dumps(result, indent=1))
        elif measured:
            _print_measured(measured)
        sys.stdout.flush()

    try:
        show(normdnn_keras.promote(data=data or None, **arguments))
    except normdnn_keras.Refused as refusal:
        show({"published": False, "reasons": refusal.reasons} | refusal.comparison)
        raise


def _refresh(data: list[str], **arguments: Any) -> None:
    print(normdnn_keras.refresh(data=data or None, **arguments))


def _rollback(**arguments: Any) -> None:
    print(normdnn_keras.rollback(**arguments))


def _versions(**arguments: Any) -> None:
    for number, run in normdnn_keras.versions(**arguments).items():
        print(number, run, sep="\t")


def _print_measured(columns: dict[str, dict[str, Any]]) -> None:
    def estimate(metrics: dict[str, Any], name: str) -> str:
        interval = metrics[f"{name}_interval"]
        return _number(metrics[name]) + (
            " ({:.4f} to {:.4f})".format(*interval) if interval else ""
        )

    first = next(iter(columns.values()))
    rows = [
        [text, *(estimate(metrics, name) for metrics in columns.values())]
        for name, text in METRICS.items()
        if name in first
    ]
    _print_table([[f"{first['rows']:,} rows", *columns], *rows])
    for label in first.get("labels", {}):
        print(f"\nLabel {label!r}")
        _print_measured(
            {n: x["labels"][label] for n, x in columns.items() if label in x.get("labels", {})}
        )


def _print_table(rows: Sequence[Sequence[str]]) -> None:
    """The first column holds the user's text, whose control characters a terminal would obey."""
    rows = [[name if name.isprintable() else repr(name), *rest] for name, *rest in rows]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    for name, *rest in rows:
        print(name.ljust(min(first, 40)), *map(str.rjust, rest, widths), sep="  ")


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"


def _margin(metrics: dict[str, Any], name: str) -> str:
    interval = metrics[f"{name}_interval"]
    return _number(metrics[name]) + (f" ±{(interval[1] - interval[0]) / 2:.4f}" if interval else "")


def _change(pair: Sequence[float] | None) -> str:
    return "-" if pair is None else "{:.1%} to {:.1%}".format(*pair)

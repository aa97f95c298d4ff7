"""The options that several commands share."""

import argparse
from typing import Any

Commands = Any
"""What `ArgumentParser.add_subparsers` returns."""


def add_command(
    commands: Commands, name: str, action: Any, summary: str
) -> argparse.ArgumentParser:
    """A command whose options are passed to `action` as keywords."""
    parser = commands.add_parser(
        name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
    )
    parser.set_defaults(action=action)
    return parser


def add_data(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", nargs="+", metavar="DATA", help="files, globs or folders")
    group = parser.add_argument_group("data options")
    group.add_argument(
        "--label",
        metavar="COL",
        action="append",
        help="the column that says whether there was a click (repeat it for further labels)",
    )
    group.add_argument(
        "--drop", metavar="COL", action="append", help="leave a column out (repeatable)"
    )
    group.add_argument(
        "--context",
        metavar="COL,COL",
        type=lambda text: text.split(","),
        help="the columns that a ranking request sends once",
    )
    add_side_data(group)
    group.add_argument(
        "--history",
        metavar="USER:ITEM",
        action="append",
        help="give each row its user's earlier items (repeatable)",
    )
    group.add_argument(
        "--position", metavar="COL", help="where the item was shown, for training only"
    )
    group.add_argument("--preset", choices=("criteo", "avazu", "malware"), help="a known layout")
    group.add_argument(
        "--negative-rate",
        metavar="R",
        type=float,
        help="the share of its negatives that the log kept",
    )
    group.add_argument(
        "--split",
        choices=("time", "random"),
        help="by default by time, if the log has an event time",
    )
    for name, use in (("valid", "validation"), ("test", "test")):
        group.add_argument(
            f"--{name}",
            metavar="FILE",
            action="append",
            help=f"{use} rows, instead of a tenth of DATA",
        )


def add_side_data(parser: Any) -> None:
    parser.add_argument(
        "--join",
        metavar="FILE",
        action="append",
        help="a side table, joined by the column that it shares with the log (repeatable)",
    )
    parser.add_argument(
        "--events",
        metavar="FILE",
        action="append",
        help="timed events to build a history from, in place of the log's clicks",
    )


def add_training(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("training options")
    group.add_argument(
        "--model",
        metavar="NAME",
        help="normdnn (default), dnn, dcn_v2, ..., or your package.module:function",
    )
    group.add_argument("--recipe", metavar="NAME", help="default, paper or bars")
    group.add_argument("--epochs", metavar="N", type=int, help="the most passes over the data")
    group.add_argument("--warm-start", metavar="RUN", help="go on from an earlier run")
    group.add_argument(
        "--tune",
        metavar="MINUTES",
        type=float,
        nargs="?",
        const=10,
        help="search for better settings, for 10 minutes by default",
    )
    group.add_argument("--seed", metavar="N", type=int, help="for the weights and the shuffling")


def add_settings(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("settings")
    group.add_argument("--config", metavar="FILE", help="a YAML file, such as init prints")
    add_set(group, "one setting, such as train.batch_size=512 or model.hidden=[64,64]")


def add_set(parser: Any, what: str) -> None:
    parser.add_argument(
        "--set",
        dest="settings",
        metavar="KEY=VALUE",
        action=_SetAction,
        help=f"{what} (repeatable)",
    )


def add_overwrite(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--overwrite", action="store_true", help="replace a model trained on other data or settings"
    )


def add_beam(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(beam_args=())
    parser.epilog = "Options after -- go to Beam."


class _SetAction(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, text: Any, option_string: Any = None) -> None:
        import yaml

        key, equals, value = text.partition("=")
        if not equals:
            parser.error(f"--set needs KEY=VALUE, not {text!r}")
        try:
            namespace.settings = (namespace.settings or {}) | {key.strip(): yaml.safe_load(value)}
        except yaml.YAMLError:
            parser.error(
                f"--set {key}: {value!r} is not a YAML value. Quote it, as in {key}=\"'...'\""
            )

"""The commands that make a run: demo, init, run, preprocess, train and export."""

from typing import Any

import normdnn_keras
from normdnn_keras.cli import options
from normdnn_keras.report.names import split_text


def add_commands(commands: options.Commands) -> None:
    parser = options.add_command(commands, "demo", _demo, "run the whole flow on a generated log")
    parser.add_argument("--out", metavar="DIR", help="a new folder to keep the log and the run in")
    parser.add_argument("--rows", metavar="N", type=int, default=100_000, help="the log's size")

    parser = options.add_command(commands, "init", _init, "print the inferred configuration")
    options.add_data(parser)
    options.add_settings(parser)

    for name, action, summary in (
        ("run", _run, "preprocess, train, evaluate and export"),
        ("preprocess", _preprocess, "split and encode a log"),
    ):
        parser = options.add_command(commands, name, action, summary)
        parser.add_argument("--out", metavar="RUN", required=True, help="the run folder")
        options.add_overwrite(parser)
        options.add_data(parser)
        options.add_training(parser)
        options.add_settings(parser)
        options.add_beam(parser)

    parser = options.add_command(commands, "train", _train, "train on a preprocessed run")
    parser.add_argument("run", metavar="RUN")
    options.add_overwrite(parser)
    options.add_training(parser)
    options.add_settings(parser)

    parser = options.add_command(commands, "export", _export, "write a trained run's SavedModel")
    parser.add_argument("run", metavar="RUN")
    options.add_settings(parser)


def _demo(**arguments: Any) -> None:
    print(normdnn_keras.demo(**arguments).to_string(index=False))


def _init(valid: Any, test: Any, **arguments: Any) -> None:
    print(normdnn_keras.init(**arguments), end="")


def _run(**arguments: Any) -> None:
    if metrics := normdnn_keras.run(**arguments):
        print_metrics(metrics)


def _preprocess(**arguments: Any) -> None:
    normdnn_keras.preprocess(**arguments)


def _train(**arguments: Any) -> None:
    normdnn_keras.train(**arguments)


def _export(**arguments: Any) -> None:
    print(normdnn_keras.export(**arguments))


def print_metrics(metrics: dict[str, Any]) -> None:
    """Shows what `metrics.json` holds."""
    names = {"auc": "AUC", "group_auc": "group AUC", "logloss": "log loss", "rmse": "RMSE"}
    train = metrics["train"]
    print(f"train  {train['rows']:>11,} rows  {train['rows_per_second']:,.0f} rows/s")
    print(f"split  {split_text(metrics['split'])}")
    for split in ("valid", "test"):
        further = metrics[split].get("labels", {})
        for title, values in {
            split: metrics[split],
            **{f"  {n!r}": x for n, x in further.items()},
        }.items():
            shown = (
                f"  {text} {values[name]:.4f}"
                for name, text in names.items()
                if values.get(name) is not None
            )
            print(f"{title:<5}  {values['rows']:>11,} rows{''.join(shown)}")

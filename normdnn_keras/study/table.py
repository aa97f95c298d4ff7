"""A study's table, as a DataFrame, CSV and Markdown."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from normdnn_keras.storage.files import write_text
from normdnn_keras.study.results import METRICS, Outcome

_SPLITS = {"valid": "Validation", "test": "Test"}


def tabulate(outcomes: list[Outcome]) -> pd.DataFrame:
    """A row for each variant: means over its seeds, and each metric's sample standard deviation."""
    return pd.DataFrame(map(_row, outcomes)).dropna(axis="columns", how="all")


def _row(outcome: Outcome) -> dict[str, Any]:
    trials = outcome.trials
    row: dict[str, Any] = {"variant": outcome.variant.name, "seeds": len(trials)}
    for split in _SPLITS:
        for metric in METRICS:
            values = pd.Series(outcome.values(split, metric), dtype=float)
            row |= {f"{split}_{metric}": values.mean(), f"{split}_{metric}_std": values.std()}
    row |= {f"published_{name}": value for name, value in outcome.variant.published.items()}
    for name in ("parameters", "epochs", "rows_per_second"):
        row[name] = pd.Series([getattr(trial, name) for trial in trials], dtype=float).mean()
    latency = pd.DataFrame([trial.latency_ms for trial in trials]).median()
    row |= {f"ms_for_{rows}": time for rows, time in latency.items()}
    return row | {"failure": next(iter(outcome.failures), None)}


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """A text cell that a spreadsheet would run as a formula gets an apostrophe before it."""
    safe = table.replace(r"^([=+\-@\t\r])", r"'\1", regex=True)
    write_text(path, safe.to_csv(index=False, lineterminator="\n"))


def to_markdown(table: pd.DataFrame) -> str:
    """The table with each spread beside its mean."""
    columns = {"Variant": table["variant"].map(escape), "Seeds": _cells(table["seeds"], "{:.0f}")}
    for split, heading in _SPLITS.items():
        for metric, name in METRICS.items():
            if (key := f"{split}_{metric}") in table:
                cells = _cells(table[key], "{:.4f}")
                if f"{key}_std" in table:
                    cells += _cells(table[f"{key}_std"], " ± {:.4f}")
                columns[f"{heading} {name}"] = cells
    headings = {
        "published_": ("Published, {}", "{:.4f}"),
        "parameters": ("Parameters", "{:,.0f}"),
        "epochs": ("Best epoch", "{:.1f}"),
        "rows_per_second": ("Training rows/s", "{:,.0f}"),
        "ms_for_": ("ms, batch of {}", "{:.2f}"),
    }
    for start, (heading, form) in headings.items():
        for key in table.columns[table.columns.str.startswith(start)]:
            columns[heading.format(escape(key.removeprefix(start)))] = _cells(table[key], form)
    if "failure" in table:
        columns["Failure"] = table["failure"].fillna("").map(escape)
    rule = ["---", *["---:"] * (len(columns) - 1)]
    rows = [list(columns), rule, *zip(*columns.values(), strict=True)]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def _cells(values: pd.Series, form: str) -> pd.Series:
    return values.map(lambda value: "" if pd.isna(value) else form.format(value))


def escape(text: str) -> str:
    """Text that Markdown shows as it is, on one line."""
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", " ".join(text.split()))

"""`report.html` of a trained run, from samples of bounded size."""

import json
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from normdnn_keras.config import DataConfig
from normdnn_keras.evaluation.drift import Profile, Reference
from normdnn_keras.evaluation.importance import MOST_COLUMNS, importance
from normdnn_keras.evaluation.labels import Tallies
from normdnn_keras.evaluation.scoring import Scorer
from normdnn_keras.evaluation.slices import OTHERS, ByTime, ByUnseen, ByValue, Slices, time_column
from normdnn_keras.fields import Schema
from normdnn_keras.pipelines.dataset import EncodedData
from normdnn_keras.pipelines.splits import SPLITS, Split
from normdnn_keras.pipelines.vocabulary import FIRST_TOKEN_ID, UNSEEN_ID
from normdnn_keras.report.charts import Chart, Series
from normdnn_keras.report.names import METRICS, split_text
from normdnn_keras.report.page import write_page
from normdnn_keras.report.tensorboard import write_logs
from normdnn_keras.storage.arrays import Arrays, concatenate
from normdnn_keras.storage.mirror import on_disk
from normdnn_keras.storage.paths import Location
from normdnn_keras.storage.run_folder import RunFolder
from normdnn_keras.training import History

_ROWS, _CELLS = 100_000, 2**24
_SLICED_COLUMNS, _SLICED_IDS = 3, 14
_SHOWN_REJECTS, _COUNTED_REJECTS = 20, 10_000


def write_report(
    folder: RunFolder, scorer: Scorer, fields: Schema, history: History, metrics: dict[str, Any]
) -> None:
    """Writes the page and the TensorBoard logs. `metrics` is what `metrics.json` holds."""
    write_logs(history.checks, folder.tensorboard)
    data, settings = EncodedData(folder.data), folder.require("model")["config"]
    config = data.summary.data
    split: Split = "test" if data.rows("test") else "valid"
    most = min(_ROWS, _CELLS // sum(fields.widths.values()))
    rows = scorer(concatenate(list(data.held_out_sample(split, most))))
    tallies, ranked = Tallies(fields.tasks, [rows]), importance(data, rows, scorer)

    name = {"test": "test", "valid": "validation"}[split]
    measured = f"the {data.rows(split):,} {name} rows"
    if len(rows["label"]) < data.rows(split):
        measured = f"a sample of {len(rows['label']):,} of {measured}"
    facts = {
        "Model": settings["model"]["name"],
        "Label": ", ".join(config.label_names),
        "Data": _listing([one["name"] for one in folder.require("data")["inputs"]["train"]]),
        "Split": split_text(metrics["split"]),
        "Training": f"{data.rows('train'):,} rows at {history.rows_per_second:,.0f} rows/s",
    }
    for join in config.joins:
        unknown = data.summary.unknown_keys[join.name]
        facts[f"Side table {join.name}"] = f"by {join.key}, which it lacks for {unknown:,} rows"
    if history.checks:
        kept, last = history.checks[history.best]["epoch"], history.checks[-1]["epoch"]
        facts["Kept"] = f"the weights of epoch {kept:.2f} of {last:.2f}"
    write_page(
        folder.report,
        f"Run {folder.path.resolve().name}",
        facts,
        tally=tallies.first,
        labels=tallies.metrics().get("labels", {}),
        measured=measured,
        splits={"Validation": metrics["valid"], "Test": metrics["test"]},
        curves=[*_curves(history), *_position_curve(history)],
        slices=[
            one for cut in _slices(data, fields, rows, ranked["columns"]) for one in cut.results()
        ],
        importance=ranked | {"cut": len(config.features) > MOST_COLUMNS},
        coverage=list(_coverage(data)),
        left_out=[
            c for c in config.columns if c.role == "drop" and c.name not in config.label_names
        ],
        drift=Reference(data).compare(Profile(data.fields, [rows])),
        compared=f"{name.capitalize()} rows",
        rejected=_rejected(folder.rejected, data.summary.rejected, config),
    )


def _listing(names: list[str]) -> str:
    return ", ".join(names[:3]) + f" and {len(names) - 3:,} more" * (len(names) > 3)


def _curves(history: History) -> Iterator[Chart]:
    def line(name: str, key: str, style: str) -> list[Series]:
        points = [(c["epoch"], c[key]) for c in history.checks if c.get(key) is not None]
        kept = [point for point in points if point[0] == history.checks[history.best]["epoch"]]
        return [Series(name, points, style, len(points) < 40), Series("Kept", kept, "kept", True)]

    # The training loss is on the training rows' own scale, which sampling and penalties change.
    for key, text in {"train_loss": "Loss", **METRICS}.items():
        training = key == "train_loss"
        series = line("Training", key, "second") if training else line("Validation", key, "first")
        if key in ("train_loss", "auc", "logloss", "rmse") and series[0].points:
            title = "Training loss" if training else f"Validation {text.replace('Log', 'log')}"
            yield Chart(title, "Epoch", text, series)


def _position_curve(history: History) -> Iterator[Chart]:
    if points := [(int(name), term) for name, term in history.position.items() if name.isdigit()]:
        series = Series("Learnt term", points, dots=True)
        yield Chart("What a position adds", "Position", "Log-odds", [series])


def _slices(
    data: EncodedData, fields: Schema, rows: Arrays, ranked: list[dict[str, Any]]
) -> Iterator[Slices]:
    """By the most important columns of few values, by unseen ids, and by time."""
    config = data.summary.data
    task, slots = fields.tasks[0], fields.slots
    plain = {c.name for c in config.features if c.role == "category" and not c.hash_buckets}
    sizes = {f.name: f.size for f in data.fields if FIRST_TOKEN_ID + 1 < f.size <= _SLICED_IDS}
    chosen = [one["column"] for one in ranked if one["column"] in plain & sizes.keys()]
    # The vocabulary holds no text, so the raw sample has to say what each id stands for.
    raw = data.raw_sample()
    encoded = next(data.batches("valid", raw.num_rows))["ids"]
    for name in chosen[:_SLICED_COLUMNS]:
        slot, values = slots[name]["ids"].start, [b"", *[OTHERS.encode()] * (sizes[name] - 1)]
        for id_, row in zip(*np.unique(encoded[:, slot], return_index=True), strict=True):
            if id_ > UNSEEN_ID:
                values[id_] = raw[name][row].as_py()
        by_value = ByValue(name, task)
        ids = np.ascontiguousarray(rows["ids"][:, slot])
        by_value.add(rows, pa.DictionaryArray.from_arrays(ids, values))
        yield by_value
    by_unseen = ByUnseen(config, fields)
    by_unseen.add(rows, rows["ids"])
    yield by_unseen
    if "time" in rows and (when := time_column(config)):
        by_time = ByTime(when, task)
        by_time.add(rows, rows["time"])
        yield by_time


def _coverage(data: EncodedData) -> Iterator[dict[str, Any]]:
    splits = [data.summary.splits[split] for split in SPLITS]
    for number, field in enumerate(data.fields):
        numeric = field.kind == "numeric"
        yield {
            "field": field.name,
            "kind": field.kind,
            "ids": field.size - (1 if numeric else FIRST_TOKEN_ID),
            "missing": splits[0].missing[number] / splits[0].rows,
            "unseen": [
                None if numeric or not split.rows else split.unseen[number] / split.rows
                for split in splits
            ],
        }


def _rejected(path: Location, total: int, config: DataConfig) -> dict[str, Any]:
    rows = []
    if total and path.exists():
        with on_disk(path) as local, local.open(encoding="utf-8") as file:
            rows = [json.loads(line) for line in islice(file, _COUNTED_REJECTS)]
    # A reason quotes the value, which only a feature's may do here.
    left_out = {column.name for column in config.columns if column.role == "drop"} - {
        *config.label_names,
        config.position,
    }
    rows = [row | {"reason": "unreadable"} if row["column"] in left_out else row for row in rows]
    columns = Counter(row["column"] or "" for row in rows).most_common(_SHOWN_REJECTS)
    return {"total": total, "counted": len(rows), "columns": columns, "rows": rows[:_SHOWN_REJECTS]}

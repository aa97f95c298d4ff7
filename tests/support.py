"""What the tests of several packages share."""

import subprocess
import sys

import numpy as np

import normdnn_keras
from normdnn_keras.evaluation.scoring import Scorer
from normdnn_keras.pipelines.dataset import EncodedData
from normdnn_keras.pipelines.features import feature
from normdnn_keras.storage.arrays import concatenate
from normdnn_keras.training import History, load_model
from normdnn_keras.workflow.generated import click_log

CONTEXT = ("time", "user_id", "device", "site")
SMALL = {"model.hidden": [32, 16], "train.epochs": 2, "train.batch_size": 200}
COMMAND = [sys.executable, "-m", "normdnn_keras"]


def as_options(settings):
    return [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]


def normdnn(*words, **keywords):
    """Runs the command in a process of its own."""
    command = [*COMMAND, *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **keywords)


def encoded(data, folder, split="random", **arguments):
    return EncodedData(normdnn_keras.preprocess(data, folder, split=split, **arguments))


def on_day(day, rows=6000, seed=None):
    """One day of the generated world, after the week that `click_log` covers."""
    log = click_log(rows, seed=100 + day if seed is None else seed)
    seconds = np.sort(np.random.default_rng(day).integers(86_400, size=rows)) + day * 86_400
    return log.assign(time=np.datetime_as_string(np.datetime64("2026-01-12T00:00:00") + seconds))


def all_rows(data, split):
    """A split's arrays, in the input's order."""
    rows = concatenate(list(data.batches(split)))
    order = np.argsort(rows["row"])
    return {name: array[order] for name, array in rows.items()}


def slots(data, name):
    """Where a field's ids and values start."""
    own = data.fields.slots[name]
    return own["ids"].start, own.get("values", slice(None)).start


def to_cells(values, column, config):
    return feature(column, config).to_cells(values)


def model_of(run):
    return load_model(run / "model", EncodedData(run / "data").fields)


def history_of(run):
    return History.model_validate_json((run / "model/history.json").read_bytes())


def score(model, data, split):
    return Scorer(model, data.fields).summary(data.batches(split))

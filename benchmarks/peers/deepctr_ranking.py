"""DeepCTR's DIN, PLE or DNN on a folder's three Parquet files. Prints the test scores' AUCs.

Each model has DeepCTR's default sizes and embeddings of 16, and stops early on the validation loss.
"""

# ruff: noqa: E402

import json
import os
import sys
import time
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

os.environ["TF_USE_LEGACY_KERAS"] = "1"
# Importing DeepCTR calls this module's one function, which sends a web request.
sys.modules["deepctr.utils"] = mock.Mock()

import tensorflow as tf
from deepctr import models
from deepctr.feature_column import DenseFeat, SparseFeat, VarLenSparseFeat

_WIDTH, _BATCH, _FEW_VALUES = 16, 1000, 100


def encode(rows: pd.DataFrame, training: int, history: dict[str, str]) -> tuple[list, dict]:
    """Ids count from 1. Text with `|` is a list, and a number of many values a quantile."""
    columns, inputs, known = [], {}, {}
    for name, cells in sorted(rows.items(), key=lambda one: one[0] in history):
        if cells.dtype.kind in "if" and cells.nunique() > _FEW_VALUES and not name.endswith("_id"):
            columns.append(DenseFeat(name))
            inputs[name] = np.searchsorted(np.sort(cells[:training]), cells) / training
            continue
        table, text = history.get(name, name), cells.astype(str).fillna("")
        is_list = name in history or text.str.contains("|", regex=False).any()
        tokens = text.str.split("|").explode() if is_list else text
        known.setdefault(table, pd.Index(tokens[tokens.index < training].unique()))
        ids, name = (
            known[table].get_indexer(tokens) + 1,
            f"hist_{table}" if name in history else name,
        )
        column = SparseFeat(name, len(known[table]) + 1, _WIDTH, embedding_name=table)
        if not is_list:
            columns.append(column)
            inputs[name] = ids
            continue
        places = tokens.groupby(level=0).cumcount().to_numpy()
        inputs[name] = np.zeros((len(rows), places.max() + 1), np.int32)
        inputs[name][tokens.index, places] = ids
        columns.append(VarLenSparseFeat(column, places.max() + 1))
    return columns, inputs


def main(folder: str, settings: str) -> None:
    given = json.loads(settings)
    labels, history = given["labels"], given.get("history", {})
    splits = [pd.read_parquet(f"{folder}/{name}.parquet") for name in ("train", "valid", "test")]
    rows, ends = pd.concat(splits, ignore_index=True), np.cumsum([0, *map(len, splits)])
    if name := given.get("time"):
        times = pd.to_datetime(rows.pop(name), unit=given["unit"]).dt
        rows = rows.assign(hour=times.hour, weekday=times.day_of_week)
    columns, inputs = encode(rows.drop(columns=[*labels, *given.get("drop", [])]), ends[1], history)

    def split(number: int) -> Any:
        own = slice(*ends[number : number + 2])
        return {n: x[own] for n, x in inputs.items()}, [rows[n].to_numpy("f")[own] for n in labels]

    for seed in range(given["seeds"]):
        tf.keras.utils.set_random_seed(seed)
        if history:
            model = models.DIN(columns, list(history.values()), seed=seed)
        elif len(labels) > 1:
            model = models.PLE(
                columns, task_types=["binary"] * len(labels), task_names=labels, seed=seed
            )
        else:
            model = models.FNN([], columns, seed=seed)
        model.compile(
            tf.keras.optimizers.legacy.Adam(), "binary_crossentropy", steps_per_execution=16
        )
        seconds: list[float] = []
        clock = tf.keras.callbacks.LambdaCallback(
            on_epoch_begin=lambda *_, own=seconds: own.append(-time.perf_counter()),
            on_epoch_end=lambda *_, own=seconds: own.append(own.pop() + time.perf_counter()),
        )
        stop = tf.keras.callbacks.EarlyStopping(
            patience=given["patience"], restore_best_weights=True
        )
        model.fit(*split(0), _BATCH, 50, 0, [clock, stop], validation_data=split(1))
        test, outcomes = split(2)
        scores = np.reshape(model.predict(test, 8192, 0), (len(labels), -1))
        result = {n: roc_auc_score(y, x) for n, y, x in zip(labels, outcomes, scores, strict=True)}
        print(json.dumps(result | {"rows/s": float(ends[1] / min(seconds))}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

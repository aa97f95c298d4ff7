"""Permutation importance: how much worse a model scores when one column is shuffled."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from normdnn_keras import metrics
from normdnn_keras.evaluation.tally import Z
from normdnn_keras.pipelines.dataset import EncodedData
from normdnn_keras.pipelines.features import encoded
from normdnn_keras.storage.arrays import Arrays, select

MOST_COLUMNS = 400

_SCORED_ROWS = 200_000
"""Over all columns, so that a wide log takes no longer than a narrow one."""


def importance(
    data: EncodedData, rows: Arrays, score: Callable[[Arrays], Arrays]
) -> dict[str, Any]:
    """The rise in the mean loss, and the fall in AUC, for each column. The largest come first."""
    columns = list(column_slots(data))[:MOST_COLUMNS]
    random = np.random.default_rng(0)
    rows = select(rows, random.permutation(len(rows["label"]))[: _SCORED_ROWS // len(columns)])
    label, weight = rows["label"], rows.get("weight", np.ones(len(rows["label"])))
    if not weight.any():
        return {"rows": 0, "columns": []}
    binary, share = data.summary.data.labels != "real", weight / weight.sum(dtype=np.float64)
    losses = metrics.log_losses if binary else metrics.squared_errors
    area = metrics.auc(label, rows["score"], weight) if binary else None
    results = []
    for name, slots in columns:
        order, shuffled = random.permutation(len(label)), dict(rows)
        for matrix in slots:
            shuffled[matrix] = rows[matrix].copy()
            shuffled[matrix][:, slots[matrix]] = rows[matrix][order, slots[matrix]]
        scores = score(shuffled)["score"]
        rises = losses(label, scores) - losses(label, rows["score"])
        rise = float(share @ rises)
        margin = Z * float(np.linalg.norm(share * (rises - rise)))
        fall = None if area is None else area - (metrics.auc(label, scores, weight) or 0)
        results.append({"column": name, "rise": rise, "margin": margin, "auc_fall": fall})
    return {"rows": len(label), "columns": sorted(results, key=lambda one: -one["rise"])}


def column_slots(data: EncodedData) -> Iterator[tuple[str, dict[str, slice]]]:
    """Each feature, and where its fields stand in the model's inputs."""
    for one in encoded(data.summary.data):
        own = [data.fields.slots[name] for name in one.field_names]
        yield one.name, {m: slice(own[0][m].start, own[-1][m].stop) for m in own[0]}

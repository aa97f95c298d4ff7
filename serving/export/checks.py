"""What an export has to show before it is published."""

import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from normdnn_keras.errors import NormDNNError
from normdnn_keras.evaluation.labels import scores_of
from normdnn_keras.evaluation.scoring import Scorer
from normdnn_keras.pipelines.dataset import EncodedData
from normdnn_keras.pipelines.features import cells, histories, requested
from normdnn_keras.serving.inputs import DEFAULT, Request
from normdnn_keras.serving.local import LocalModel
from normdnn_keras.storage.arrays import Arrays

logger = logging.getLogger(__name__)


def cost(exact: Scorer, reduced: Scorer, data: EncodedData, most: float) -> dict[str, float]:
    """How much worse the reduced types make each validation metric. Refuses more than `most`."""
    before, after = (scorer.summary(data.held_out_sample("valid")) for scorer in (exact, reduced))
    signs = {"auc": -1, "logloss": 1, "rmse": 1}
    further = before.get("labels", {})
    pairs = [(before, after), *((further[label], after["labels"][label]) for label in further)]
    cost = {
        name: max(sign * (new[name] - old[name]) for old, new in pairs if old.get(name) is not None)
        for name, sign in signs.items()
        if before.get(name) is not None
    }
    shown = " and ".join(f"{value:.5f} of {name}" for name, value in cost.items())
    if max(cost.values()) > most:
        raise NormDNNError(
            f"The export was not published: its reduced types cost {shown} on the validation "
            f"rows, which is past export.max_cost ({most:g})."
        )
    logger.info("The reduced types cost %s on the validation rows", shown)
    return cost


def largest_difference(
    folder: Path,
    scorer: Scorer,
    data: EncodedData,
    encode: Callable[[pa.RecordBatch], Arrays],
    tolerance: float,
) -> float:
    """Compares the saved model on raw rows with the trained one on what `encode` makes of them.

    Ranking has to score as whole rows do, and a request's missing values as empty cells do.
    """
    model, raw, config = LocalModel(folder), data.raw_sample(), data.summary.data
    for one in histories(config):
        # An empty one would be replaced by the user's latest.
        sent = pc.if_else(
            cells.is_present(raw[one.name]), raw[one.name], one.column.separator.encode()
        )
        raw = raw.set_column(raw.column_names.index(one.name), one.name, sent)
    with tf.device("CPU:0"):
        expected = scorer(encode(raw))
        pairs = [(own, expected[name]) for name, own in scores_of(model, raw).items()]
    sent = [one.name for one in (*requested(config), *histories(config))]
    if (shared := [name for name in sent if name in config.shared]) and shared != sent:
        context, candidates = (
            raw.select(shared)[:1],
            raw.select([n for n in sent if n not in shared]),
        )
        repeated = context.take(np.zeros(raw.num_rows, int))
        whole = {name: own[name] for own in (repeated, candidates) for name in own.column_names}
        pairs.append((model.rank(context, candidates), model.predict(whole)))
    text = [value.encode() for value in config.missing_values]
    numbers = cells.numeric_markers(config.missing_values)
    spelled = {
        "string": pa.array([b"", *text], pa.binary()),
        "float32": pa.array(np.resize(np.array([np.nan, *numbers], "f"), len(text) + 1)),
    }
    nulls = pa.nulls(len(text) + 1)
    columns = {
        one.name: one.to_cells(nulls) if one.shape else spelled[one.dtype]
        for one in requested(config)
    }
    blank = model.score(Request(DEFAULT, "ctr", len(text) + 1, columns))
    pairs.append((blank, blank[:1]))
    difference = float(np.max([np.max(np.abs(a - b) / np.maximum(1, np.abs(b))) for a, b in pairs]))
    if not difference <= tolerance:
        raise NormDNNError(
            "The export was not published: its scores differ from the trained model's "
            f"by {difference:.2g}."
        )
    return difference

"""Preparing a model for the missing and unseen values that its training rows lack."""

import keras
import numpy as np
import tensorflow as tf

from normdnn_keras.evaluation.scoring import Scorer, input_specs
from normdnn_keras.fields import Schema
from normdnn_keras.models.contract import logits, score
from normdnn_keras.pipelines.dataset import EncodedData
from normdnn_keras.pipelines.features import Feature, encoded
from normdnn_keras.pipelines.vocabulary import MISSING_ID, UNSEEN_ID
from normdnn_keras.storage.arrays import Arrays, select
from normdnn_keras.training.tracing import Trace

_ENOUGH_ROWS = 10
_CLOSE, _MOST_STEPS, _SLOPE_ROWS = 0.003, 12, 256


class StandIns:
    """Shows cells as missing or unseen, in the features where fewer than ten training rows are."""

    def __init__(self, data: EncodedData) -> None:
        self._fields, counts = data.fields, data.summary.splits["train"]
        self._features = encoded(data.summary.data)
        self._lacking: list[tuple[Feature, int]] = []
        for id_, rows, kinds in (
            (MISSING_ID, counts.missing, ("sparse",)),
            (UNSEEN_ID, counts.unseen, ("numeric", "vector")),
        ):
            few = {
                f.name
                for f, n in zip(data.fields, rows, strict=True)
                if n < _ENOUGH_ROWS and f.kind not in kinds
            }
            own = (one for one in self._features if one.name in one.sources or id_ == UNSEEN_ID)
            self._lacking += [(one, id_) for one in own if few.issuperset(one.field_names)]

    def add(self, rows: Arrays, rate: float, random: np.random.Generator) -> None:
        count = len(rows["label"])
        for one, id_ in self._lacking:
            self._show(rows, random.integers(count, size=random.binomial(count, rate)), one, id_)

    def _show(self, rows: Arrays, chosen: np.ndarray | slice, one: Feature, id_: int) -> None:
        """What is made from the column changes with it, as it would in a request."""
        joined = (x.name for x in self._features if one.data.key_of(x.column) == one.name)
        changed = {one.name, *(joined if id_ == MISSING_ID else ())}
        for other in (x for x in self._features if x is one or changed.intersection(x.sources)):
            own = id_ if other.name in changed else UNSEEN_ID if other.token_fields else MISSING_ID
            for slots in (self._fields.slots[name] for name in other.field_names):
                if own == MISSING_ID:
                    rows["ids"][chosen, slots["ids"]] = -1
                rows["ids"][chosen, slots["ids"].start] = own
                if "values" in slots and other.column.role != "sparse":
                    rows["values"][chosen, slots["values"]] = 0

    def calibrate(self, model: keras.Model, scorer: Scorer, fields: Schema, rows: Arrays) -> None:
        """Moves each column's embedding of missing cells until blanking it keeps the mean score.

        The few stand-ins teach the model to do without the column, but not its exact level.
        """
        rows, tasks = fields.inputs(rows), fields.tasks
        numbers, read = Trace(model, fields, len(rows["ids"]), training=False).gathers()
        tables = [model.weights[n].value for n in numbers]
        usual = [x.numpy() for x in read(rows)]

        def mean_score(inputs: Arrays) -> float:
            return float(scorer(inputs)["score"].mean())

        @tf.function(input_signature=[input_specs(fields)], autograph=False)
        def slopes(inputs: Arrays) -> list[tf.IndexedSlices | tf.Tensor]:
            scores = score(logits(model(inputs, training=False), tasks)[:, 0], tasks[0])
            return tf.gradients(tf.reduce_mean(scores), tables, unconnected_gradients="zero")

        target, few = mean_score(rows), slice(0, None, -(-len(rows["ids"]) // _SLOPE_ROWS))
        for one in (one for one, id_ in self._lacking if id_ == MISSING_ID):
            blank, alone = ({name: x.copy() for name, x in rows.items()} for _ in range(2))
            self._show(blank, slice(None), one, MISSING_ID)
            for name in one.field_names:
                alone["ids"][:, fields.slots[name]["ids"].start] = MISSING_ID
            own = [np.setdiff1d(x, before) for x, before in zip(read(alone), usual, strict=True)]
            for _ in range(_MOST_STEPS):
                if abs(gap := target - mean_score(blank)) <= _CLOSE * abs(target):
                    break
                found = list(map(_rows_of, slopes(select(blank, few)), own))
                if not (norm := sum(float(np.sum(x**2)) for x in found)):
                    break
                # Newton's step, but never a long one: a saturated network has next to no slope.
                pace = np.clip(gap / norm, -(norm**-0.5) / 2, norm**-0.5 / 2)
                for table, chosen, slope in zip(tables, own, found, strict=True):
                    table.scatter_nd_add(chosen[:, None], (pace * slope).astype(np.float32))


def _rows_of(gradient: tf.IndexedSlices | tf.Tensor, chosen: np.ndarray) -> np.ndarray:
    if not isinstance(gradient, tf.IndexedSlices):
        return gradient.numpy()[chosen]
    return np.tensordot(chosen[:, None] == gradient.indices.numpy(), gradient.values.numpy(), 1)

"""Carrying an earlier run's weights and optimizer state over, token by token."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import keras
import numpy as np
import tensorflow as tf

from normdnn_keras.errors import NormDNNError
from normdnn_keras.fields import Schema
from normdnn_keras.layers import FieldEmbedding
from normdnn_keras.models.contract import agree, all_layers, logits
from normdnn_keras.models.weights import matched
from normdnn_keras.pipelines.dataset import EncodedData
from normdnn_keras.pipelines.features import token_fields
from normdnn_keras.pipelines.vocabulary import Vocabulary
from normdnn_keras.storage.arrays import Arrays
from normdnn_keras.storage.mirror import on_disk
from normdnn_keras.storage.paths import Location
from normdnn_keras.training.learner import Learner
from normdnn_keras.training.saving import load_model
from normdnn_keras.training.tracing import Trace

OPTIMIZER_FILE = "optimizer.npz"

_IDS_AT_ONCE, _CHECKED_ROWS = 16_384, 256
_REMEDY = "Train without --warm-start."
_NOT_BY_TOKEN = (
    "The model has weights that depend on the ids but belong to no single token, as hashed pairs "
    f"and one-hot inputs do, so they cannot be carried over. {_REMEDY}"
)


@dataclass(frozen=True)
class WarmStart:
    """An earlier run's encoded data and model folder, whose fields and model are this run's."""

    data: EncodedData
    folder: Location

    def apply(
        self,
        learner: Learner,
        data: EncodedData,
        fields: Schema,
        build: Callable[[Schema], keras.Model],
    ) -> None:
        """A token keeps its row. One that gets its first starts from the row of unseen values."""
        if fields.slots.keys() != self.data.fields.slots.keys():
            return self._apply_embeddings(learner.model, data)
        # With this run's list lengths, both models take inputs of one shape.
        sized = (
            replace(new, size=old.size) for new, old in zip(fields, self.data.fields, strict=True)
        )
        old_fields = Schema(sized, fields.tasks, fields.context)
        earlier, model = build(old_fields), learner.model
        weights = matched(earlier.weights, load_model(self.folder, self.data.fields).get_weights())
        if weights is None:
            raise NormDNNError(f"The weights in {self.folder} do not fit this model. {_REMEDY}")
        earlier.set_weights(weights)
        by_slot = [
            ids
            for ids, f in zip(self._earlier_ids(data), fields, strict=True)
            for _ in range(f.id_slots)
        ]

        def as_before(inputs: Arrays) -> Arrays:
            columns = [ids[column] for ids, column in zip(by_slot, inputs["ids"].T, strict=True)]
            return inputs | {"ids": np.stack(columns, axis=1, dtype=np.int32)}

        origins = _row_origins(earlier, old_fields, model, fields, as_before)

        def carry(weight: tf.Variable, values: np.ndarray) -> np.ndarray:
            values = values[origins[weight.ref()]] if weight.ref() in origins else values
            if values.shape != weight.shape:
                raise NormDNNError(_NOT_BY_TOKEN)
            return values

        for weight, values in zip(model.weights, weights, strict=True):
            weight.assign(carry(weight.value, values))
        sample = fields.random_inputs(_CHECKED_ROWS)
        pairs = ((model, sample), (earlier, as_before(sample)))
        if not agree(*(logits(own(rows, training=False), fields.tasks) for own, rows in pairs)):
            raise NormDNNError(_NOT_BY_TOKEN)
        with on_disk(self.folder / OPTIMIZER_FILE) as path:
            learner.optimizer.load(path, carry)

    def _earlier_ids(self, data: EncodedData) -> list[np.ndarray]:
        """For each field, the id that each of its ids had."""
        ids = Vocabulary.load(data.vocabulary).ids_in(Vocabulary.load(self.data.vocabulary))
        known = dict(zip(token_fields(data.summary.data), ids, strict=False))
        return [known.get(field.name, np.arange(field.size)) for field in data.fields]

    def _apply_embeddings(self, model: keras.Model, data: EncodedData) -> None:
        """With other columns, tokens keep their rows, and the layers above start anew."""
        ids = dict(zip((field.name for field in data.fields), self._earlier_ids(data), strict=True))
        old, new = (
            [x for x in all_layers(own) if isinstance(x, FieldEmbedding) and x.table is not None]
            for own in (load_model(self.folder, self.data.fields), model)
        )
        for before, layer in zip(old, new, strict=False):
            assert layer.table is not None
            starts = dict(zip(before.fields.slots, before.fields.first_rows, strict=True))
            table, earlier = np.array(layer.table), np.array(before.table)
            width = min(layer.width, before.width)
            for field, first in zip(layer.fields, layer.fields.first_rows, strict=True):
                if field.name in starts:
                    table[first : first + field.size, :width] = earlier[
                        starts[field.name] + ids[field.name], :width
                    ]
            layer.table.assign(table)


def _row_origins(
    earlier: keras.Model,
    old_fields: Schema,
    model: keras.Model,
    fields: Schema,
    as_before: Callable[[Arrays], Arrays],
) -> dict[object, np.ndarray]:
    """For each table, the earlier row of each row. The graphs say which rows an id reads."""
    _, old_rows = Trace(earlier, old_fields, _IDS_AT_ONCE, training=False).gathers()
    numbers, new_rows = Trace(model, fields, _IDS_AT_ONCE, training=False).gathers()
    origins = [np.arange(model.weights[n].shape[0]) % earlier.weights[n].shape[0] for n in numbers]
    last = np.array([field.size - 1 for field in fields for _ in range(field.id_slots)], np.int32)
    inputs = fields.random_inputs(_IDS_AT_ONCE)
    for start in range(0, last.max() + 1, _IDS_AT_ONCE):
        inputs["ids"] = np.minimum(
            np.arange(start, start + _IDS_AT_ONCE, dtype=np.int32)[:, None], last
        )
        for origin, old, new in zip(
            origins, old_rows(as_before(inputs)), new_rows(inputs), strict=True
        ):
            origin[new.numpy()] = old
    return {
        model.weights[n].value.ref(): origin for n, origin in zip(numbers, origins, strict=True)
    }

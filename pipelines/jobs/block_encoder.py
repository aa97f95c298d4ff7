"""The transform graph on dictionary-encoded columns."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache

import numpy as np
import tensorflow as tf

from normdnn_keras.config.data import DataConfig
from normdnn_keras.fields import Field
from normdnn_keras.pipelines.encoder import Encoder, input_specs
from normdnn_keras.pipelines.features import groups, tokens
from normdnn_keras.pipelines.features.base import Cells
from normdnn_keras.storage.arrays import Arrays, select

Tensors = dict[str, tf.Tensor]


class BlockEncoder:
    """Each distinct cell passes through the graph once, unless a field joins two columns."""

    def __init__(
        self,
        encoder: Encoder,
        data: DataConfig,
        fields: Mapping[str, list[Field]],
        value_type: type[np.floating],
    ) -> None:
        features = [one for own in groups(data).values() for one in own]
        self._by_row = any(len(one.sources) > 1 for one in features)
        self._slots = [(one.sources[0], _slots(fields[one.name])) for one in features]
        self._types = {"ids": np.int32, "places": np.int32, "values": value_type}
        self._encoder, specs = encoder, input_specs(data)
        rows = dict.fromkeys(specs if self._by_row else (), tf.TensorSpec([None], tf.int32))
        self._graph = tf.function(self._run, autograph=False).get_concrete_function(specs, rows)

    def __call__(self, cells: Cells, selections: Sequence[np.ndarray]) -> Iterator[Arrays]:
        """The `ids`, `values` and `places` of each selection of rows."""
        rows = np.concatenate(selections)
        chosen = {name: x.indices.to_numpy().take(rows) for name, x in cells.items()}
        size = 0 if self._by_row else max(len(x.dictionary) for x in cells.values())
        distinct = {name: tokens.from_cells(x.dictionary, size) for name, x in cells.items()}
        given = {name: tf.constant(x) for name, x in chosen.items() if self._by_row}
        outputs = {name: x.numpy() for name, x in self._graph(distinct, given).items()}
        stop = 0
        for own in selections:
            span = slice(stop, stop := stop + len(own))
            if self._by_row:
                yield select(outputs, span)
            else:
                yield self._of_rows(outputs, cells, select(chosen, span))

    def _run(self, distinct: Tensors, rows: Tensors) -> Tensors:
        def column(name: str) -> tf.Tensor:
            return tf.gather(distinct[name], rows[name]) if rows else distinct[name]

        found = self._encoder.inlined(cache(column)).values()
        pieces = {
            name: [tf.cast(own[name], dtype) for own in found if name in own]
            for name, dtype in self._types.items()
        }
        return {name: tf.concat(own, 1) for name, own in pieces.items() if own}

    def _of_rows(self, outputs: Arrays, cells: Cells, chosen: Arrays) -> Arrays:
        """From the distinct cells' outputs. A slot at a time stays in the processor's cache."""
        count = len(next(iter(chosen.values())))
        rows = {name: np.empty((count, x.shape[1]), x.dtype, "F") for name, x in outputs.items()}
        slots = {name: zip(x.T, rows[name].T, strict=True) for name, x in outputs.items()}
        for column, matrices in self._slots:
            own, size = chosen[column].astype(np.intp), len(cells[column].dictionary)
            for source, target in (next(slots[name]) for name in matrices):
                source[:size].take(own, out=target, mode="clip")
        return rows


def _slots(fields: Sequence[Field]) -> list[str]:
    """The matrix of each slot."""
    each = (
        {"ids": f.id_slots, "values": f.value_slots, "places": bool(f.statistics)} for f in fields
    )
    return [name for counts in each for name, count in counts.items() for _ in range(count)]

"""A saved transform graph, loaded without Beam or TF-Transform."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import tensorflow as tf

from normdnn_keras.config.data import DataConfig
from normdnn_keras.fields import MATRICES
from normdnn_keras.pipelines.features import GROUPS, Feature, feature, tokens
from normdnn_keras.storage.arrays import Arrays


def input_specs(config: DataConfig) -> dict[str, tf.TensorSpec]:
    """What the graph takes: each raw column, with those that are looked up."""
    return specs_of(feature(column, config) for column in config.features)


def specs_of(features: Iterable[Feature]) -> dict[str, tf.TensorSpec]:
    return {one.name: tf.TensorSpec([None, *one.shape], one.dtype) for one in features}


class Encoder(tf.Module):
    """Applies the graph in a TF-Transform output folder."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._saved = tf.saved_model.load(str(folder / "transform_fn"))

    def __call__(self, columns: Mapping[str, tf.Tensor]) -> dict[str, dict[str, tf.Tensor]]:
        """Each group's outputs. The context's columns may have a length of their own."""
        return _grouped(self._saved.transform_fn(dict(columns)))

    def initialized(self) -> tf.Tensor:
        """An op that fills the graph's tables, for an initializer that needs them filled.

        A server runs the initializers in any order, and running these twice does no harm.
        """

        def initialize() -> tf.Tensor:
            for one in tf.train.TrackableView(self._saved).descendants():
                if isinstance(one, tf.saved_model.experimental.TrackableResource):
                    one._initialize()
            return tf.constant(True)

        return tf.function(initialize, autograph=False)()

    def model_inputs(self, cells: pa.RecordBatch) -> Arrays:
        """A model's inputs for raw cells, with the statistics that a request gets."""
        own = self({name: tokens.from_cells(cells[name]) for name in cells.column_names})
        return {
            matrix: np.hstack(parts).astype(dtype)
            for matrix, dtype in MATRICES.items()
            if (parts := [group[matrix] for group in own.values() if matrix in group])
        }

    def inlined(self, columns: Mapping[str, tf.Tensor]) -> dict[str, dict[str, tf.Tensor]]:
        """The same, by copying the graph's operations into the function that is being traced.

        A session does not inline TF-Transform's function. It would pass every column through the
        call, and compute the outputs that nothing reads.
        """
        function = self._saved.transform_fn
        given = [*tf.nest.flatten(dict(columns)), *map(tf.identity, function.captured_inputs)]
        outputs = tf.graph_util.import_graph_def(
            function.graph.as_graph_def(),
            {own.name: x for own, x in zip(function.inputs, given, strict=True)},
            [x.name for x in function.outputs],
            "transform",
        )
        for x, own in zip(outputs, function.outputs, strict=True):
            x.set_shape(own.shape)
        return _grouped(tf.nest.pack_sequence_as(function.structured_outputs, outputs))


def _grouped(outputs: dict[str, tf.Tensor]) -> dict[str, dict[str, tf.Tensor]]:
    return {
        prefix: {
            name: outputs[prefix + name]
            for name in ("ids", "values", "places")
            if prefix + name in outputs
        }
        for prefix in GROUPS
    }

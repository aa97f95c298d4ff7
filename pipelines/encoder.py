"""A saved transform graph, loaded without Beam or TF-Transform."""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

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

    def inlined(
        self, column: Callable[[str], tf.Tensor], prefixes: Collection[str] = GROUPS
    ) -> dict[str, dict[str, tf.Tensor]]:
        """Some groups' outputs, by copying their operations into the function being traced.

        A session does not inline TF-Transform's function. It would pass every column through the
        call, and compute the outputs that nothing reads. The outputs have their own narrow types.

        Args:
            column: Gives a column by its name. It is asked only for those that the groups read.
        """
        function = self._saved.transform_fn
        grouped = _grouped(function.structured_outputs)
        flat = tf.nest.pack_sequence_as(function.structured_outputs, function.outputs)
        wanted = {p + name: _narrow(flat[p + name]) for p in prefixes for name in grouped[p]}
        graph = _behind(list(wanted.values()))
        nodes, names = (
            {node.name for node in graph.node},
            sorted(function.structured_input_signature[0][0]),
        )
        makers = [partial(column, name) for name in names]
        makers += [partial(tf.identity, x) for x in function.captured_inputs]
        given = zip(function.inputs, makers, strict=True)
        outputs = tf.graph_util.import_graph_def(
            graph,
            {own.name: make() for own, make in given if own.op.name in nodes},
            [x.name for x in wanted.values()],
            "transform",
        )
        for x, name in zip(outputs, wanted, strict=True):
            x.set_shape(flat[name].shape)
        return _grouped(dict(zip(wanted, outputs, strict=True)))


def _narrow(output: tf.Tensor) -> tf.Tensor:
    """As it was before it was widened for TF-Transform's schema."""
    while output.op.type == "Identity":
        output = output.op.inputs[0]
    is_widened = output.op.type == "Cast" and output.op.inputs[0].dtype in (tf.int32, tf.float16)
    return output.op.inputs[0] if is_widened else output


def _behind(outputs: list[tf.Tensor]) -> Any:
    """The GraphDef of what the outputs are computed from. It only reads, so no order matters."""
    needed, coming = set(), [x.op for x in outputs]
    while coming:
        if (op := coming.pop()).name not in needed:
            needed.add(op.name)
            coming += [x.op for x in op.inputs]
    graph = outputs[0].graph.as_graph_def()
    kept = type(graph)(versions=graph.versions, library=graph.library)
    kept.node.extend(node for node in graph.node if node.name in needed)
    for node in kept.node:
        node.input[:] = [name for name in node.input if not name.startswith("^")]
    return kept


def _grouped(outputs: dict[str, tf.Tensor]) -> dict[str, dict[str, tf.Tensor]]:
    return {
        prefix: {
            name: outputs[prefix + name]
            for name in ("ids", "values", "places")
            if prefix + name in outputs
        }
        for prefix in GROUPS
    }

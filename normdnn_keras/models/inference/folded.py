"""Embeddings that feed one dense layer, with everything linear folded into that layer."""

from dataclasses import replace
from typing import NamedTuple

import keras
import numpy as np
from keras import ops

from normdnn_keras import layers
from normdnn_keras.layers.base import Inputs, Tensor
from normdnn_keras.layers.normalization import Norm
from normdnn_keras.layers.runs import Layout, Run, columns, join
from normdnn_keras.models.inference.kernels import Kernels
from normdnn_keras.models.inference.quantized import FrozenTable


class Front(NamedTuple):
    """The layers that a model starts with, and the model from the dense layer's output on."""

    embedding: layers.FieldEmbedding
    norm: layers.FieldNorm | None
    dense: keras.layers.Dense
    rest: keras.Model


def find_front(model: keras.Model) -> Front | None:
    """If a functional model sees its inputs only through flattened embeddings and a dense layer."""
    chains: dict[int, tuple[Tensor, list[keras.Layer]]] = {}

    def call(layer: keras.Layer, *args: Tensor, **kwargs: Tensor) -> Tensor:
        output = layer(*args, **kwargs)
        if type(layer) is layers.FieldEmbedding:
            chains[id(output)] = output, [layer]
        elif args and id(args[0]) in chains:
            skipped = type(layer) in (layers.SumEntries, keras.layers.Flatten)
            chains[id(output)] = output, chains[id(args[0])][1] + [layer] * (not skipped)
        return output

    try:
        # Cutting a graph rewires its inputs, after which the model itself could not be saved.
        twin = keras.models.clone_model(model, clone_function=lambda x: x, call_function=call)
        for output, (embedding, *others) in chains.values():
            kinds, dense = [type(layer) for layer in others], keras.layers.Dense
            fits = kinds in ([dense], [layers.FieldNorm, dense]) and len(output.shape) == 2
            if fits and others[-1].kernel.shape[0] == len(embedding.fields) * embedding.width:
                rest = keras.Model(output, twin.output)
                return Front(embedding, [None, *others][-2], others[-1], rest)
    except ValueError:
        # It is no functional model, or its output has another path to the inputs.
        pass
    return None


class FoldedFront:
    """The dense layer's output, from a copy of the weights.

    A BatchNorm is folded into the layer. Unless a LayerNorm follows, so is every `x e`, and the
    layer reads `x` itself. The context's share of the product is computed once.

    Attributes:
        table: The embeddings, with a last row of zeros for the ids that are out of range.
    """

    def __init__(
        self, front: Front, context: int, precision: str, table: str, kernels: Kernels
    ) -> None:
        self._front, self._precision, fields = front, precision, front.embedding.fields
        self._context, self._candidates = Layout(fields, 0, context), Layout(fields, context)
        ids, values = len(self._context.last_ids), sum(f.value_slots for f in fields[:context])
        self._whole = Layout(fields)
        self._whole.runs = self._context.runs + [
            replace(run, ids=_moved(run.ids, ids), values=_moved(run.values, values))
            for run in self._candidates.runs
        ]
        self.table = None
        if front.embedding.table is not None:
            self.table = FrozenTable(
                np.pad(front.embedding.table, [(0, 1), (0, 0)]), table, kernels
            )
        self.weights = [kernels.hold(value, precision) for value in self._fold()]

    def _norm(self, run: Run) -> Norm | None:
        return self._front.norm and self._front.norm.norms.get(str(run.index))

    def _is_linear(self, run: Run) -> bool:
        """Whether the layer can read the run's table rows and values as they are."""
        single = run.field.kind in ("categorical", "numeric")
        return single and isinstance(self._norm(run), layers.BatchNorm | None)

    def _fold(self) -> tuple[np.ndarray, np.ndarray]:
        """The kernel and the bias on what `_features` gives."""
        embedding, _, dense, _ = self._front
        kernel, bias = _float64(
            dense.kernel, dense.bias if dense.use_bias else ops.zeros(dense.units)
        )
        by_field = kernel.reshape(-1, embedding.width, len(bias))
        blocks: list[np.ndarray] = []
        for number, run in enumerate(self._whole.runs):
            if number == len(self._context.runs):
                self._context_width = sum(block.size for block in blocks) // len(bias)
            block, by_field = np.split(by_field, [run.count])
            if isinstance(norm := self._norm(run), layers.BatchNorm):
                scale, shift = (run.own(w) for w in _float64(*norm.scale_and_shift()))
                bias, block = bias + np.tensordot(shift, block, 2), block * scale[:, :, None]
            if embedding.reads_table(run) or not self._is_linear(run):
                blocks.append(block)
            for name, weight in embedding.weights_of(run).items() if self._is_linear(run) else ():
                vectors = run.own(*_float64(weight))
                if name == "intercept":
                    bias = bias + np.tensordot(vectors, block, 2)
                else:
                    blocks.append(vectors.reshape(run.count, -1, block.shape[1]) @ block)
        return np.vstack([block.reshape(-1, len(bias)) for block in blocks]), bias

    def __call__(self, context: Inputs, rows: Inputs) -> Tensor:
        """With no context, the rows are whole."""
        kernel, bias = map(ops.convert_to_tensor, self.weights)
        if context:
            shared, kernel = kernel[: self._context_width], kernel[self._context_width :]
            bias = ops.add(ops.matmul(self._features(context, self._context), shared), bias)
        own = ops.matmul(self._features(rows, self._candidates if context else self._whole), kernel)
        return self._front.dense.activation(ops.add(own, bias))

    def _features(self, inputs: Inputs, layout: Layout) -> Tensor:
        embedding, width = self._front.embedding, self._front.embedding.width
        if self.table is not None and "ids" in inputs:
            ids = inputs["ids"]
            valid = ops.equal(layout.clip(ids), ids)
            rows = ops.where(valid, ids + layout.first_rows, embedding.fields.table_rows)
            # Slices of a matrix are plain copies, and those of a cube are not.
            table = ops.reshape(self.table(rows), (-1, ids.shape[1] * width))
        parts = []
        for run in layout.runs:
            found = values = present = None
            if embedding.reads_table(run):
                found = columns(table, slice(run.ids.start * width, run.ids.stop * width))
            if run.field.value_slots:
                values = columns(inputs["values"], run.values)
            if self._is_linear(run):
                parts += [part for part in (found, values) if part is not None]
                continue
            if found is not None:
                found = ops.reshape(found, (-1, found.shape[1] // width, width))
            if run.field.kind == "multi":
                present = ops.cast(columns(valid, run.ids), "float32")
            vectors = layers.SumEntries.of_run(embedding.of_run(run, found, values, present), run)
            if not isinstance(norm := self._norm(run), layers.BatchNorm | None):
                vectors = norm.normalize(vectors, run.part)
            parts.append(ops.reshape(vectors, (-1, run.count * width)))
        return ops.cast(join(parts), self._precision)


def _moved(span: slice, by: int) -> slice:
    return slice(span.start + by, span.stop + by)


def _float64(*weights: Tensor) -> list[np.ndarray]:
    return [ops.convert_to_numpy(weight).astype("float64") for weight in weights]

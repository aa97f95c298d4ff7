"""Embeddings that feed one dense layer, with everything linear folded into that layer."""

from dataclasses import replace
from itertools import pairwise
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


class _Found(NamedTuple):
    """Some fields' inputs, with whether each id is in range, and the ids' rows side by side."""

    layout: Layout
    values: Tensor
    valid: Tensor = None
    table: Tensor = None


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
    layer reads `x` itself. The context's share of the product is computed once. So is the look-up
    of a history in the context, whose attention then joins the candidates' share.

    Args:
        context: How many of the first fields are the context.
        joined: How many of the next ones have a `share` that can be computed beforehand.

    Attributes:
        table: The embeddings, with a last row of zeros for the ids that are out of range.
    """

    def __init__(
        self, front: Front, context: int, joined: int, precision: str, table: str, kernels: Kernels
    ) -> None:
        self._front, self._precision, fields = front, precision, front.embedding.fields
        self._bounds = [0, context, context + joined, len(fields)]
        self._context, self._joined, self._others = (self._layout(n, n + 1) for n in range(3))
        self._whole, self._candidates = self._layout(0, 3), self._layout(1, 3)
        self.table, self._trusts_ids = None, kernels.trusts_ids
        if front.embedding.table is not None:
            self.table = FrozenTable(
                np.pad(front.embedding.table, [(0, 1), (0, 0)]), table, kernels
            )
        self.weights = [kernels.hold(value, precision) for value in self._fold()]

    def _layout(self, first: int, stop: int) -> Layout:
        """Of some neighbouring groups of fields. No run crosses from one into the next."""
        fields, bounds = self._front.embedding.fields, self._bounds[first : stop + 1]
        layout, runs = Layout(fields, bounds[0], bounds[-1]), list[Run]()
        for start, end in pairwise(bounds):
            ids, values = (runs[-1].ids.stop, runs[-1].values.stop) if runs else (0, 0)
            runs += [
                replace(run, ids=_moved(run.ids, ids), values=_moved(run.values, values))
                for run in Layout(fields, start, end).runs
            ]
        layout.runs = runs
        return layout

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
        attending: list[np.ndarray] = []
        starts = []
        for run in self._whole.runs:
            starts.append(sum(block.size for block in blocks) // len(bias))
            block, by_field = np.split(by_field, [run.count])
            if isinstance(norm := self._norm(run), layers.BatchNorm):
                scale, shift = (run.own(w) for w in _float64(*norm.scale_and_shift()))
                bias, block = bias + np.tensordot(shift, block, 2), block * scale[:, :, None]
            if embedding.attends(run):
                attending.append(block)
            elif embedding.reads_table(run) or not self._is_linear(run):
                blocks.append(block)
            for name, weight in embedding.weights_of(run).items() if self._is_linear(run) else ():
                vectors = run.own(*_float64(weight))
                if name == "intercept":
                    bias = bias + np.tensordot(vectors, block, 2)
                else:
                    blocks.append(vectors.reshape(run.count, -1, block.shape[1]) @ block)
        self._joined_start = starts[len(self._context.runs)]
        self._others_start = starts[len(self._context.runs) + len(self._joined.runs)]
        return np.vstack([block.reshape(-1, len(bias)) for block in blocks + attending]), bias

    def __call__(self, context: Inputs, rows: Inputs, share: Tensor = None) -> Tensor:
        """With no context, the rows are whole. With a `share`, they lack the joined fields."""
        kernel, bias = map(ops.convert_to_tensor, self.weights)
        groups = [
            (context, self._context),
            (rows, self._candidates if share is None else self._others),
        ]
        found = [self._look_up(*group) for group in (groups if context else [(rows, self._whole)])]
        if context and (shared := self._features(found[0])):
            bias = ops.add(self._product(shared, kernel[: self._joined_start]), bias)
        if context:
            kernel = kernel[self._joined_start if share is None else self._others_start :]
            # As a vector, it is added within the product.
            bias = ops.reshape(bias, [-1]) if bias.shape[0] == 1 else bias
        x = ops.add(self._product(self._features(found[-1]) + self._histories(found), kernel), bias)
        return self._front.dense.activation(x if share is None else x + share)

    def share(self, joined: Inputs) -> Tensor:
        """What the joined fields add to the product."""
        kernel = ops.convert_to_tensor(self.weights[0])[self._joined_start : self._others_start]
        return self._product(self._features(self._look_up(joined, self._joined)), kernel)

    def _product(self, parts: list[Tensor], kernel: Tensor) -> Tensor:
        return ops.matmul(ops.cast(join(parts), self._precision), kernel)

    def _look_up(self, inputs: Inputs, layout: Layout) -> _Found:
        if self.table is None or "ids" not in inputs:
            return _Found(layout, inputs.get("values"))
        embedding, ids = self._front.embedding, inputs["ids"]
        rows, valid = ids + layout.first_rows, None
        if not self._trusts_ids or any(run.field.is_list for run in layout.runs):
            valid = ops.equal(layout.clip(ids), ids)
            rows = ops.where(valid, rows, embedding.fields.table_rows)
        # Slices of a matrix are plain copies, and those of a cube are not.
        table = ops.reshape(self.table(rows), (ids.shape[0] or -1, ids.shape[1] * embedding.width))
        return _Found(layout, inputs.get("values"), valid, table)

    def _features(self, group: _Found) -> list[Tensor]:
        embedding, parts = self._front.embedding, []
        for run in (run for run in group.layout.runs if not embedding.attends(run)):
            if not self._is_linear(run):
                parts.append(self._vectors(run, group))
                continue
            if embedding.reads_table(run):
                parts.append(self._rows(group, run.ids))
            if run.field.value_slots:
                parts.append(columns(group.values, run.values))
        return parts

    def _histories(self, groups: list[_Found]) -> list[Tensor]:
        def candidate(run: Run) -> Tensor:
            slots = ((group, group.layout.slot(run.field.candidate)) for group in groups)
            group, slot = next((group, slot) for group, slot in slots if slot is not None)
            rows = self._rows(group, slice(slot, slot + 1))
            each = groups[-1].values if groups[-1].table is None else groups[-1].table
            return rows if group is groups[-1] else rows + ops.zeros_like(each[:, :1])

        return [
            self._vectors(run, group, candidate(run))
            for group in groups
            for run in group.layout.runs
            if self._front.embedding.attends(run)
        ]

    def _rows(self, group: _Found, slots: slice) -> Tensor:
        width = self._front.embedding.width
        return columns(group.table, slice(slots.start * width, slots.stop * width))

    def _vectors(self, run: Run, group: _Found, candidate: Tensor = None) -> Tensor:
        embedding, width = self._front.embedding, self._front.embedding.width
        found = values = present = None
        if embedding.reads_table(run):
            found = self._rows(group, run.ids)
            found = ops.reshape(found, (found.shape[0] or -1, found.shape[1] // width, width))
        if run.field.value_slots:
            values = columns(group.values, run.values)
        if run.field.kind in ("multi", "sequence"):
            present = ops.cast(columns(group.valid, run.ids), "float32")
        vectors = embedding.of_run(run, found, values, present, candidate)
        vectors = layers.SumEntries.of_run(vectors, run)
        if not isinstance(norm := self._norm(run), layers.BatchNorm | None):
            vectors = norm.normalize(vectors, run.part)
        return ops.reshape(vectors, (-1, run.count * width))


def _moved(span: slice, by: int) -> slice:
    return slice(span.start + by, span.stop + by)


def _float64(*weights: Tensor) -> list[np.ndarray]:
    return [ops.convert_to_numpy(weight).astype("float64") for weight in weights]

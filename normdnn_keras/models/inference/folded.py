"""A plain DNN with everything linear folded into its dense layers."""

from dataclasses import dataclass, replace

import keras
import numpy as np
from keras import ops

from normdnn_keras.layers import BatchNorm, SumEntries, VarianceOnlyLayerNorm
from normdnn_keras.layers.base import Inputs, Tensor
from normdnn_keras.layers.layout import Layout, Run, columns, join
from normdnn_keras.layers.normalization import Norm
from normdnn_keras.models.inference.kernels import Kernels
from normdnn_keras.models.inference.quantized import FrozenTable, Precision, TableType


@dataclass(frozen=True)
class _Hidden:
    """A dense layer, with the normalization that could not be folded into one."""

    kernel: Tensor
    bias: Tensor
    activation: str
    before: Norm | None
    after: Norm | None


@dataclass(frozen=True)
class _Group:
    """Some fields' runs, and where their ids lead in the padded table."""

    runs: list[Run]
    sizes: np.ndarray
    first_rows: np.ndarray


class FoldedDNN:
    """`normdnn`, `dnn` or `fnn` for inference, on a copy of the weights.

    - Every BatchNorm is folded into a neighbouring dense layer.
    - Unless a LayerNorm follows, so is every `x e`: the first layer then reads `x` itself.
    - The table has a row of zeros before and after each field, so a clipped id needs no mask.
    """

    def __init__(
        self,
        model: keras.Model,
        context_fields: int,
        precision: Precision,
        table: TableType,
        kernels: Kernels,
    ) -> None:
        self._kernels = kernels
        self._layers = {layer.name: layer for layer in model.layers}
        self._vectors, self._precision = self._layers["embeddings_vectors"], precision
        self.variables: list[keras.Variable] = []
        self._split_fields(context_fields)
        self._table = None
        if "embeddings" in self._layers:
            ends = np.cumsum([0] + [field.size for field in self._vectors.fields])
            padded = np.insert(self._layers["embeddings"].table.numpy(), ends, 0, axis=0)
            self._table = FrozenTable(padded, table, kernels)
            self.variables += self._table.weights
        self._fold_mlp(*self._fold_fields())

    def _split_fields(self, count: int) -> None:
        fields = self._vectors.fields
        slots = [field.id_slots for field in fields]
        sizes = np.array([field.size for field in fields])
        first_rows = np.repeat(np.cumsum(sizes + 1) - sizes, slots).astype("int32")
        sizes = np.repeat(sizes, slots).astype("int32")
        ids, values = sum(slots[:count]), sum(field.value_slots for field in fields[:count])
        context, candidates = Layout(fields, 0, count).runs, Layout(fields, count).runs
        self._context = _Group(context, sizes[:ids], first_rows[:ids])
        self._candidates = _Group(candidates, sizes[ids:], first_rows[ids:])
        moved = [
            replace(r, ids=_moved(r.ids, ids), values=_moved(r.values, values)) for r in candidates
        ]
        self._whole = _Group(context + moved, sizes, first_rows)

    def _norm(self, run: Run) -> Norm | None:
        layer = self._layers.get("field_norm")
        return None if layer is None else layer.norms.get(str(run.index))

    def _is_linear(self, run: Run) -> bool:
        """Whether the first layer can read the run's table rows and values as they are."""
        single = run.field.kind in ("categorical", "numeric")
        return single and isinstance(self._norm(run), BatchNorm | None)

    def _fold_fields(self) -> tuple[np.ndarray, np.ndarray]:
        """The first layer's kernel and bias on what `_features` gives."""
        kernel, bias = _float64(*self._layers["mlp_0"].weights)
        by_field = kernel.reshape(-1, self._vectors.width, len(bias))
        blocks: list[np.ndarray] = []
        self._context_width = 0
        for number, run in enumerate(self._whole.runs, 1):
            block, by_field = np.split(by_field, [run.count])
            norm, own = self._norm(run), self._vectors.weights_of(run)
            if isinstance(norm, BatchNorm):
                scale, shift = (run.own(w) for w in _float64(*norm.scale_and_shift()))
                bias, block = bias + np.tensordot(shift, block, 2), block * scale[:, :, None]
            elif norm is not None:
                self.variables += norm.weights
            if not self._is_linear(run):
                self.variables += own.values()
                blocks.append(block)
            else:
                vectors = {name: run.own(*_float64(weight)) for name, weight in own.items()}
                if self._vectors.reads_table(run):
                    blocks.append(block)
                if "intercept" in vectors:
                    bias = bias + np.tensordot(vectors.pop("intercept"), block, 2)
                blocks += [
                    v.reshape(run.count, -1, block.shape[1]) @ block for v in vectors.values()
                ]
            if number == len(self._context.runs):
                self._context_width = sum(block.size for block in blocks) // len(bias)
        return np.vstack([block.reshape(-1, len(bias)) for block in blocks]), bias

    def _fold_mlp(self, kernel: np.ndarray, bias: np.ndarray) -> None:
        self._hidden: list[_Hidden] = []
        while (name := f"mlp_{len(self._hidden)}") in self._layers:
            activation, norm = self._layers[f"{name}_activation"], self._layers.get(f"{name}_norm")
            is_after = norm is not None and norm.input is activation.output
            following = self._layers.get(f"mlp_{len(self._hidden) + 1}")
            last = (self._layers["output"].kernel, self._layers["logit"].bias)
            next_kernel, next_bias = _float64(*(last if following is None else following.weights))
            if isinstance(norm, BatchNorm):
                scale, shift = _float64(*norm.scale_and_shift())
                if is_after:
                    next_kernel, next_bias = (
                        next_kernel * scale[:, None],
                        next_bias + shift @ next_kernel,
                    )
                else:
                    kernel, bias = kernel * scale, bias * scale + shift
                norm = None
            own = [self._hold(value, self._precision) for value in (kernel, bias)]
            self.variables += [] if norm is None else norm.weights
            norms = (None, norm) if is_after else (norm, None)
            self._hidden.append(
                _Hidden(own[0], own[1], activation.get_config()["activation"], *norms)
            )
            kernel, bias = next_kernel, next_bias
        self._output, self._bias = self._hold(kernel, "float32"), self._hold(bias, "float32")

    def _hold(self, value: np.ndarray, dtype: str) -> Tensor:
        held = self._kernels.hold(value, dtype)
        self.variables += [held] if isinstance(held, keras.Variable) else []
        return held

    def score(self, inputs: Inputs) -> Tensor:
        first = self._hidden[0]
        return self._rest(_dense(self._features(inputs, self._whole), first.kernel, first.bias))

    def rank(self, context: Inputs, candidates: Inputs) -> Tensor:
        first, width = self._hidden[0], self._context_width
        kernel = ops.convert_to_tensor(first.kernel)
        shared = _dense(self._features(context, self._context), kernel[:width], first.bias)
        own = ops.matmul(self._features(candidates, self._candidates), kernel[width:])
        return self._rest(own + shared)

    def _features(self, inputs: Inputs, group: _Group) -> Tensor:
        """The group's part of the first layer's input."""
        width = self._vectors.width
        if self._table is not None and "ids" in inputs:
            ids = ops.minimum(ops.maximum(inputs["ids"], -1), group.sizes)
            # Slices of a matrix are plain copies, and those of a cube are not.
            table = ops.reshape(self._table(ids + group.first_rows), (-1, len(group.sizes) * width))
        parts = []
        for run in group.runs:
            found = values = present = None
            if self._vectors.reads_table(run):
                found = columns(table, slice(run.ids.start * width, run.ids.stop * width))
            if run.field.value_slots:
                values = columns(inputs["values"], run.values)
            if self._is_linear(run):
                parts += [part for part in (found, values) if part is not None]
                continue
            if found is not None:
                found = ops.reshape(found, (-1, found.shape[1] // width, width))
            if run.field.kind == "multi":
                own = columns(ids, run.ids)
                present = ops.cast((own >= 0) & (own < group.sizes[run.ids]), "float32")
            vectors = SumEntries.of_run(self._vectors.of_run(run, found, values, present), run)
            norm = self._norm(run)
            if norm is not None and not isinstance(norm, BatchNorm):
                vectors = norm.normalize(vectors, run.part)
            parts.append(ops.reshape(vectors, (-1, run.count * width)))
        return ops.cast(join(parts), self._precision)

    def _rest(self, x: Tensor) -> Tensor:
        """From the first layer's output to the logit."""
        for layer in self._hidden:
            if layer is not self._hidden[0]:
                x = _dense(x, layer.kernel, layer.bias)
            if isinstance(layer.before, VarianceOnlyLayerNorm):
                # CPUs have fast 16-bit products, but slow 16-bit element-wise operations.
                x = ops.cast(x, "float32")
                scale = self._inverse_deviation(x, layer.before.epsilon)
                if layer is self._hidden[-1] and layer.activation == "relu":
                    # A positive scale commutes with the ReLU and the product: it meets one column.
                    output, bias = map(ops.convert_to_tensor, (self._output, self._bias))
                    return ops.matmul(ops.relu(x), output) * scale + bias
                x = x * scale
            else:
                x = _normalize(x, layer.before)
            x = _normalize(keras.activations.get(layer.activation)(x), layer.after)
        return _dense(x, self._output, self._bias)

    def _inverse_deviation(self, x: Tensor, epsilon: float) -> Tensor:
        """VO-LN's scale from two reads. A wide layer's mean is too small for this to cancel."""
        width = x.shape[1]
        total = ops.matmul(x, np.full((width, 1), width**-0.5, "float32"))
        squares = ops.square(self._kernels.row_norms(x)) - ops.square(total)
        return ops.rsqrt(ops.relu(squares) * (1 / width) + epsilon)


def _normalize(x: Tensor, norm: Norm | None) -> Tensor:
    return x if norm is None else norm.normalize(ops.cast(x, "float32"))


def _dense(x: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
    kernel, bias = ops.convert_to_tensor(kernel), ops.convert_to_tensor(bias)
    return ops.add(ops.matmul(ops.cast(x, kernel.dtype), kernel), bias)


def _moved(span: slice, by: int) -> slice:
    return slice(span.start + by, span.stop + by)


def _float64(*weights: Tensor) -> list[np.ndarray]:
    return [ops.convert_to_numpy(weight).astype("float64") for weight in weights]

"""The transform graph and the network in one module, and its signatures."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from normdnn_keras.config import ExportConfig
from normdnn_keras.fields import MATRICES, Schema
from normdnn_keras.models import Ranker
from normdnn_keras.models.contract import all_layers, scores
from normdnn_keras.pipelines.dataset import EncodedData
from normdnn_keras.pipelines.encoder import Encoder, input_specs
from normdnn_keras.pipelines.features import CANDIDATE, CONTEXT, requested
from normdnn_keras.serving.export.kernels import KERNELS
from normdnn_keras.serving.export.names import placeholders
from normdnn_keras.training.saving import Traced

Tensors = dict[str, tf.Tensor]

NAMES = ("serving_default", "rank", "encode", "examples", "regress", "classify", "schema")

MAX_BATCH_ROWS = 8192
"""The most rows in a request to an export with batching."""

_CPU = "/device:CPU:0"


class Signatures:
    """Strings and lookups stay on the CPU. One id and one float tensor go on to the network."""

    def __init__(
        self,
        model: keras.Model,
        data: EncodedData,
        fields: Schema,
        config: ExportConfig,
        calibration: tuple[float, float] | None = None,
    ) -> None:
        self._data, self._task, self._calibration = data.summary.data, fields.tasks[0], calibration
        self._features = requested(self._data)
        # The transform graphs of that format take some missing values for real ones.
        self._to_blank = self._features if data.summary.normdnn_format == 1 else []
        self.module = tf.Module()
        self.module.encoder = Encoder(data.transform)
        self._has_candidates = fields.context < len(fields)
        context = fields.context * self._has_candidates
        self.ranker = Ranker(model, context, config.precision, config.table, KERNELS, fields)
        self.module.weights = [variable.value for variable in self.ranker.variables]
        # What Keras counts as no weight: a lookup layer's hash table, or a traced model's graph.
        others = (x for x in all_layers(model) if not (x.variables or isinstance(x, keras.Model)))
        self.module.others = [model.saved] if isinstance(model, Traced) else list(others)
        self._batching = config.batching
        self._examples = tf.function(self._score_examples, autograph=False)
        self.placeholders = placeholders(input_specs(self._data))

    def concrete(self, name: str) -> Any:
        """One of the `NAMES`, with `placeholders` for the columns' names."""
        return {
            "serving_default": lambda: self._on_columns(self._predict),
            "rank": lambda: self._on_columns(self._rank),
            "encode": lambda: self._on_columns(self._ids, "ids"),
            "examples": lambda: _on_strings(lambda inputs: {"ctr": self._examples(inputs)}),
            "regress": lambda: _on_strings(lambda inputs: {"outputs": self._examples(inputs)}),
            "classify": lambda: _on_strings(self._classify),
            "schema": lambda: _on_strings(self._schema),
        }[name]()

    def _schema(self, inputs: tf.Tensor) -> Tensors:
        return {"schema": tf.fill(tf.shape(inputs), self._data.model_dump_json())}

    def _on_columns(self, function: Callable[[Tensors], tf.Tensor], output: str = "ctr") -> Any:
        names = self.placeholders
        specs = {
            names[n]: tf.TensorSpec.from_spec(s, names[n])
            for n, s in input_specs(self._data).items()
        }
        traced = tf.function(
            lambda **given: {output: function({name: given[names[name]] for name in names})},
            autograph=False,
        )
        return traced.get_concrete_function(**specs)

    def _encode(self, columns: Tensors) -> tuple[Tensors, Tensors]:
        blanked = {one.name: one.blank_markers(columns[one.name]) for one in self._to_blank}
        groups = self.module.encoder.inlined(columns | blanked)
        context, candidates = (
            {n: x for n, x in groups[g].items() if n in MATRICES} for g in (CONTEXT, CANDIDATE)
        )
        return context, candidates

    def _ids(self, columns: Tensors) -> tf.Tensor:
        with tf.device(_CPU):
            return _side_by_side(*self._encode(columns))["ids"]

    def _predict(self, columns: Tensors) -> tf.Tensor:
        with tf.device(_CPU):
            inputs = _side_by_side(*self._encode(columns))
        return self._score_rows(inputs)

    def _rank(self, columns: Tensors) -> tf.Tensor:
        with tf.device(_CPU):
            context, candidates = self._encode(columns)
            context = {
                n: tf.ensure_shape(x, [1, x.shape[1]], "context_of_length_one")
                for n, x in context.items()
            }
            if self._batching and candidates:
                rows = tf.shape(candidates["ids"])[0]
                context = {name: tf.tile(x, [rows, 1]) for name, x in context.items()}
        if self._batching or not context or not self._has_candidates:
            with tf.device(_CPU):
                inputs = _side_by_side(context, candidates)
            return self._score_rows(inputs)
        for name in sorted(context.keys() & candidates.keys()):
            shared, own = context[name].shape[1], candidates[name].shape[1]
            with tf.device(_CPU):
                packed = tf.concat(
                    [tf.reshape(context[name], [-1]), tf.reshape(candidates[name], [-1])], 0
                )
            first, rest = packed[:shared], packed[shared:]
            context[name], candidates[name] = (
                tf.reshape(first, [1, shared]),
                tf.reshape(rest, [-1, own]),
            )
        return self._scores(self.ranker(context, candidates))

    def _score_rows(self, inputs: Tensors) -> tf.Tensor:
        def network(*matrices: tf.Tensor) -> tf.Tensor:
            return self._scores(self.ranker.score(dict(zip(inputs, matrices, strict=True))))

        if not self._batching:
            return network(*inputs.values())
        batched = tf.nondifferentiable_batch_function(
            num_batch_threads=2,
            max_batch_size=MAX_BATCH_ROWS,
            batch_timeout_micros=0,
            autograph=False,
        )(network)
        return tf.reshape(batched(*inputs.values()), [-1])

    def _scores(self, logits: tf.Tensor) -> tf.Tensor:
        if self._calibration is not None:
            logits = self._calibration[0] * logits + self._calibration[1]
        return scores(tf.reshape(logits, [-1]), self._task)

    def _score_examples(self, serialized: tf.Tensor) -> tf.Tensor:
        with tf.device(_CPU):
            specs = {one.name: one.example_feature() for one in self._features}
            parsed = tf.io.parse_example(tf.ensure_shape(serialized, [None]), specs)
            columns = {one.name: one.from_example(parsed[one.name]) for one in self._features}
        return self._predict(columns)

    def _classify(self, serialized: tf.Tensor) -> Tensors:
        rates = self._examples(serialized)
        with tf.device(_CPU):
            classes = tf.tile([["0", "1"]], [tf.size(serialized), 1])
        return {"classes": classes, "scores": tf.stack([1 - rates, rates], axis=1)}


def _on_strings(function: Callable[[tf.Tensor], Tensors]) -> Any:
    traced = tf.function(lambda inputs: function(inputs), autograph=False)
    return traced.get_concrete_function(tf.TensorSpec([None], tf.string, "inputs"))


def _side_by_side(context: Tensors, candidates: Tensors) -> Tensors:
    """The model's inputs. Joining the ids also checks that both groups have one length."""
    joined = {
        name: tf.concat([context[name], candidates[name]], 1, name="columns_of_one_length")
        for name in MATRICES
        if name in context and name in candidates
    }
    return context | candidates | joined

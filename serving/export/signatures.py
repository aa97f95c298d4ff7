"""The transform graph and the network in one module, and its signatures."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf

from normdnn_keras.config import ExportConfig
from normdnn_keras.fields import FIRST_OUTPUT, MATRICES, Schema, Task
from normdnn_keras.models import Ranker
from normdnn_keras.models.contract import all_layers, by_task, score
from normdnn_keras.pipelines import coverage
from normdnn_keras.pipelines.dataset import EncodedData
from normdnn_keras.pipelines.encoder import Encoder, specs_of
from normdnn_keras.pipelines.features import (
    CANDIDATE,
    CONTEXT,
    GROUPS,
    JOINED,
    catalog,
    groups,
    histories,
    requested,
)
from normdnn_keras.pipelines.features.lists import Multi, Sparse
from normdnn_keras.pipelines.lookup import Lookup
from normdnn_keras.pipelines.side_tables import name_of
from normdnn_keras.serving.export import examples, refusals
from normdnn_keras.serving.export.kernels import KERNELS
from normdnn_keras.serving.export.names import placeholders
from normdnn_keras.serving.export.shares import stored_shares
from normdnn_keras.serving.inputs import WITH_HISTORY
from normdnn_keras.training.saving import Traced

Tensors = dict[str, tf.Tensor]

_NAMES = (
    *("serving_default", "rank", "encode"),
    *("examples", "regress", "classify", "rank_examples"),
    *("schema", "known"),
)

Calibration = Sequence[tuple[float, float]]
"""The slope and the intercept of each task's logit."""

MAX_BATCH_ROWS = 8192
"""The most rows in a request to an export with batching."""

_CPU = "/device:CPU:0"


def calibrated(logits: tf.Tensor, tasks: Sequence[Task], fits: Calibration) -> tf.Tensor:
    """A label that implies another stays the lower."""
    if not fits:
        return logits
    own = {
        task.label: a * x + b
        for (task, x), (a, b) in zip(by_task(logits, tasks), fits, strict=True)
    }
    for task in [task for task in tasks if task.implies] * (len(tasks) - 1):
        own[task.label] = tf.minimum(own[task.label], own[str(task.implies)])
    return tf.stack(list(own.values()), axis=1)


class Signatures:
    """Strings and lookups stay on the CPU. One id and one float tensor go on to the network.

    Attributes:
        names: The signatures that the export has.
    """

    def __init__(
        self,
        model: keras.Model,
        data: EncodedData,
        fields: Schema,
        config: ExportConfig,
        calibration: Calibration = (),
    ) -> None:
        self._data, self._calibration = data.summary.data, calibration
        self._features, self._histories = requested(self._data), histories(self._data)
        self.names = (*_NAMES, *(WITH_HISTORY.values() if self._histories else ()))
        # The transform graphs of that format take some missing values for real ones.
        self._to_blank = self._features if data.summary.normdnn_format == 1 else []
        self.module = tf.Module()
        self.module.encoder = Encoder(data.on_disk(data.transform))
        self.module.lookup = Lookup(self._data, lambda name: data.on_disk(data.tables / name))
        self._has_candidates = fields.context < len(fields)
        context = fields.context * self._has_candidates
        joined = sum(len(one.field_names) for one in groups(self._data).get(JOINED, ()))
        self.ranker = Ranker(
            model, context, config.precision, config.table, KERNELS, fields, joined
        )
        self.module.shares = None
        if joined and (join := catalog(self._data)) and not config.batching:
            self._catalog = name_of(join.name)
            table, encoder = self.module.lookup.tables[self._catalog], self.module.encoder
            self.module.shares = stored_shares(table, encoder, self.ranker, config.precision)
        self.module.weights = [variable.value for variable in self.ranker.variables]
        # What Keras counts as no weight: a lookup layer's hash table, or a traced model's graph.
        others = (x for x in all_layers(model) if not (x.variables or isinstance(x, keras.Model)))
        self.module.others = [model.saved] if isinstance(model, Traced) else list(others)
        self._batching = config.batching
        self._fields, self._known = fields, json.dumps(coverage.describe(data))
        self._parse = tf.function(self._parse_examples, autograph=False)
        self._examples = tf.function(lambda x: self._predict(self._parse(x)), autograph=False)
        self.placeholders = placeholders(specs_of([*self._features, *self._histories]))

    def concrete(self, name: str) -> Any:
        """One of the `names`, with `placeholders` for the columns' names."""
        return {
            "serving_default": lambda: self._on_columns(self._predict),
            "rank": lambda: self._on_columns(self._rank),
            "with_history": lambda: self._on_columns(self._predict, self._histories),
            "rank_with_history": lambda: self._on_columns(self._rank, self._histories),
            "encode": lambda: self._on_columns(self._ids),
            "examples": lambda: _on_strings(self._examples),
            "regress": lambda: _on_strings(lambda inputs: _first(self._examples(inputs))),
            "classify": lambda: _on_strings(self._classify),
            "rank_examples": lambda: _on_strings(
                lambda inputs: _first(self._rank_examples(inputs))
            ),
            "schema": lambda: _constant("schema", self._data.published().model_dump_json()),
            "known": lambda: _constant("known", self._known),
        }[name]()

    def _on_columns(self, function: Callable[[Tensors], Tensors], more: Sequence[Any] = ()) -> Any:
        names, own = self.placeholders, specs_of([*self._features, *more])
        specs = {names[n]: tf.TensorSpec.from_spec(s, names[n]) for n, s in own.items()}
        traced = tf.function(
            lambda **given: function({name: given[names[name]] for name in own}), autograph=False
        )
        return traced.get_concrete_function(**specs)

    def _encode(
        self, columns: Tensors, prefixes: Sequence[str] = GROUPS
    ) -> tuple[list[Tensors], Tensors]:
        """Each group's matrices, if it is among the `prefixes`, and the rows of each table."""
        given = columns | {one.name: one.blank_markers(columns[one.name]) for one in self._to_blank}
        for one in (*self._features, *self._histories):
            if isinstance(one, Multi | Sparse) and one.name in given:
                given[one.name] = refusals.within_limit(given[one.name], one)
        rows = self.module.lookup.rows(given)
        found = self.module.encoder.inlined(self.module.lookup(given, rows), prefixes)
        times = {x.name for x in self._features if x.column.role in ("timestamp", "age")}
        for prefix, features in groups(self._data).items():
            slots = [self._fields.slots[one.field_names[0]]["ids"].start for one in features]
            for one, slot in zip(features, slots, strict=True):
                if one.name in times:
                    found[prefix]["ids"] = refusals.with_times_read(
                        found[prefix]["ids"], slot - slots[0], given[one.name], one
                    )
        types = MATRICES | {"ids": self.ranker.id_type}
        own = [{n: tf.cast(x, types[n]) for n, x in found[g].items() if n in types} for g in GROUPS]
        return own, rows

    def _ids(self, columns: Tensors) -> Tensors:
        with tf.device(_CPU):
            return {"ids": tf.cast(_side_by_side(*self._encode(columns)[0])["ids"], tf.int64)}

    def _predict(self, columns: Tensors) -> Tensors:
        with tf.device(_CPU):
            inputs = _side_by_side(*self._encode(columns)[0])
        return self._score_rows(inputs)

    def _rank(self, columns: Tensors) -> Tensors:
        with tf.device(_CPU):
            prefixes = GROUPS if self.module.shares is None else (CONTEXT, CANDIDATE)
            (context, joined, candidates), rows = self._encode(columns, prefixes)
            context = {
                n: tf.ensure_shape(x, [1, x.shape[1]], "context_of_length_one")
                for n, x in context.items()
            }
            if self.module.shares is None:
                share, candidates = None, _side_by_side(joined, candidates)
            else:
                share = self.module.shares.take(rows[self._catalog])
                share = tf.reshape(share, [-1, self.ranker.share_width])
            if self._batching and candidates:
                count = tf.shape(candidates["ids"])[0]
                context = {name: tf.tile(x, [count, 1]) for name, x in context.items()}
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
        if share is not None:
            return self._scores(self.ranker.with_share(context, candidates, share))
        return self._scores(self.ranker(context, candidates))

    def _score_rows(self, inputs: Tensors) -> Tensors:
        def network(*matrices: tf.Tensor) -> tf.Tensor:
            return self.ranker.score(dict(zip(inputs, matrices, strict=True)))

        if not self._batching:
            return self._scores(network(*inputs.values()))
        batched = tf.nondifferentiable_batch_function(
            num_batch_threads=2,
            max_batch_size=MAX_BATCH_ROWS,
            batch_timeout_micros=0,
            autograph=False,
        )(network)
        return self._scores(tf.reshape(batched(*inputs.values()), [-1, len(self._fields.tasks)]))

    def _scores(self, logits: tf.Tensor) -> Tensors:
        tasks = self._fields.tasks
        own = by_task(calibrated(logits, tasks, self._calibration), tasks)
        return {task.output: score(x, task) for task, x in own}

    def _parse_examples(self, serialized: tf.Tensor) -> Tensors:
        with tf.device(_CPU):
            return examples.parse(tf.ensure_shape(serialized, [None]), self._data)

    def _rank_examples(self, serialized: tf.Tensor) -> Tensors:
        """As `regress`, with the context looked up once."""
        own = (*self._features, *self._histories)
        names = [one.name for one in own if one.name in self._data.shared]
        if not names or not self._has_candidates:
            return self._examples(serialized)
        columns = self._parse(serialized)
        with tf.device(_CPU):
            context, differs = {}, []
            for name in names:
                x = columns[name]
                context[name] = tf.concat([x[:1], tf.zeros([1, *x.shape[1:]], x.dtype)], 0)[:1]
                # A missing number differs even from itself.
                is_missing = tf.not_equal(x, x) & tf.not_equal(context[name], context[name])
                differs.append(tf.reduce_any(tf.not_equal(x, context[name]) & ~is_missing))
            fault = "is of the context, but differs between the examples. Use regress."
            check = refusals.refuse(tf.stack(differs), names, tf.range(len(names)), fault)
            with tf.control_dependencies([check]):
                context = {name: tf.identity(x) for name, x in context.items()}
        return self._rank(columns | context)

    def _classify(self, serialized: tf.Tensor) -> Tensors:
        rates = self._examples(serialized)[FIRST_OUTPUT]
        with tf.device(_CPU):
            classes = tf.tile([["0", "1"]], [tf.size(serialized), 1])
        return {"classes": classes, "scores": tf.stack([1 - rates, rates], axis=1)}


def _first(scores: Tensors) -> Tensors:
    """What `:regress` needs."""
    return {"outputs": scores[FIRST_OUTPUT]}


def _on_strings(function: Callable[[tf.Tensor], Tensors]) -> Any:
    traced = tf.function(lambda inputs: function(inputs), autograph=False)
    return traced.get_concrete_function(tf.TensorSpec([None], tf.string, "inputs"))


def _constant(output: str, text: str) -> Any:
    return _on_strings(lambda inputs: {output: tf.fill(tf.shape(inputs), text)})


def _side_by_side(*parts: Tensors) -> Tensors:
    """The groups' matrices as one each. Joining the ids also checks that all have one length."""
    found = {name: [own[name] for own in parts if name in own] for name in MATRICES}
    return {
        name: own[0] if len(own) == 1 else tf.concat(own, 1, name="columns_of_one_length")
        for name, own in found.items()
        if own
    }

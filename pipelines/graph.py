"""The transform graph: raw columns in, a model's inputs out.

For each group of columns it gives `ids` and `values`, as `normdnn_keras.fields` lays them out, and
`places`, each categorical field's place in its vocabulary. However many columns there are, it
has one hash table, and one lookup and one bucket search for each group.
"""

from pathlib import Path

import numpy as np
import tensorflow as tf
import tensorflow_transform as tft
from tensorflow_transform import impl_helper
from tensorflow_transform.tf_metadata import metadata_io

from normdnn_keras.config.data import Column
from normdnn_keras.pipelines import quantiles, tokens
from normdnn_keras.pipelines.analysis import Analysis
from normdnn_keras.pipelines.encoder import input_specs
from normdnn_keras.pipelines.layout import Pair, groups, is_list, kind
from normdnn_keras.pipelines.token_table import TokenTable
from normdnn_keras.pipelines.vocabulary import STATISTICS, UNSEEN_ID


def write_transform(analysis: Analysis, folder: Path, scratch: Path) -> None:
    """Writes a TF-Transform output, which `tft.TFTransformOutput(folder)` loads."""
    specs = input_specs(analysis.data)
    features = {name: tf.io.FixedLenFeature([], spec.dtype) for name, spec in specs.items()}
    function = _PreprocessingFn(analysis, scratch / "vocabulary.bin")
    impl_helper.analyze_in_place(function, False, features, specs, str(folder))
    metadata_io.write_metadata(
        tft.DatasetMetadata.from_feature_spec(features),
        str(folder / tft.TFTransformOutput.RAW_METADATA_DIR),
    )


class _PreprocessingFn:
    def __init__(self, analysis: Analysis, asset: Path) -> None:
        self._analysis = analysis
        self._fields = analysis.fields()
        self._table = TokenTable(analysis, asset)

    def __call__(self, inputs: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        with tf.init_scope():
            tft.make_and_track_object(lambda: self._table, "table")
        outputs: dict[str, tf.Tensor] = {}
        members: dict[str, tf.Tensor] = {}
        for prefix, columns in groups(self._analysis.data).items():
            encoded = self._encode(inputs, columns, self._cell_keys(inputs, columns, members))
            outputs |= {prefix + name: _join(pieces) for name, pieces in encoded.items() if pieces}
        # TF-Transform's schema has no int32 or float16.
        return {
            n: tf.cast(x, tf.int64 if x.dtype.is_integer else tf.float32)
            for n, x in outputs.items()
        }

    def _encode(
        self, inputs: dict[str, tf.Tensor], columns: list[Column], keys: list[tf.Tensor]
    ) -> dict[str, list[tf.Tensor]]:
        numbers = [column.name for column in columns if column.role == "number"]
        width = sum(piece.shape[1] for piece in keys)
        ids, values, numbered = [], [], []
        for column in filter(is_list, columns):
            list_keys, list_values = self._slots(inputs[column.name], column)
            keys.append(list_keys)
            values += [] if list_values is None else [list_values]
        if keys:
            fields = [
                field for c in columns if c.role != "number" for field in self._fields[c.name]
            ]
            sizes = [field.size for field in fields for _ in range(field.id_slots)]
            places, statistics = self._table.lookup(_join(keys))
            ids.append(tf.where(places < sizes, places, UNSEEN_ID))
        if width and self._analysis.config.click_statistics:
            if width < len(sizes):
                places, statistics = places[:, :width], statistics[:, :width]
            numbered.append(places)
            values.insert(0, tf.reshape(statistics, [-1, width * STATISTICS]))
        if numbers:
            buckets, scaled = self._numbers(_stack(inputs, numbers, axis=0), numbers)
            ids.append(buckets)
            values.append(scaled)
        values = [tf.cast(piece, self._analysis.value_type) for piece in values]
        return {"ids": ids, "values": values, "places": numbered}

    def _cell_keys(
        self, inputs: dict[str, tf.Tensor], columns: list[Column], members: dict[str, tf.Tensor]
    ) -> list[tf.Tensor]:
        """The keys of a group's one-token fields. Those that pairs need are added to `members`."""
        data, keys = self._analysis.data, []
        if plain := [column.name for column in columns if kind(column) == "category"]:
            # Strings are slow to stack, and apart the columns are hashed on several cores.
            hashed = {name: tokens.fingerprints(inputs[name]) for name in plain}
            keys.append(tokens.salted(_stack(hashed, plain, axis=1), plain))
        if paired := [name for name in plain if any(name in pair for pair in data.pairs or ())]:
            own = self._table.canonical(
                tf.gather(keys[0], [plain.index(name) for name in paired], axis=1)
            )
            members |= zip(paired, tf.split(own, len(paired), axis=1), strict=True)
        for column in columns:
            if isinstance(column, Pair):
                first, second = column.members
                keys.append(tokens.pair_keys(members[first], members[second], column.name))
            elif kind(column) in ("hashed", "timestamp"):
                keys.append(
                    tokens.cell_keys(tf.ensure_shape(inputs[column.name], [None]), column, data)
                )
        return keys

    def _slots(self, text: tf.Tensor, column: Column) -> tuple[tf.Tensor, tf.Tensor | None]:
        """The keys and values of a list column, padded or cut to the field's length."""
        length = self._analysis.lengths[column.name]
        entries = tokens.list_entries(text, column, self._analysis.data)
        fits = entries.places[:, 1] < length
        places = tf.boolean_mask(entries.places, fits)
        shape = tf.stack([tf.size(text, tf.int64), length])

        def spread(flat: tf.Tensor) -> tf.Tensor:
            dense = tf.scatter_nd(places, tf.boolean_mask(flat, fits), shape)
            return tf.ensure_shape(dense, [None, length])

        return spread(entries.keys), None if entries.values is None else spread(entries.values)

    def _numbers(self, numbers: tf.Tensor, names: list[str]) -> tuple[tf.Tensor, tf.Tensor]:
        """The buckets and scaled values `[B, F]` of numbers `[F, B]`."""
        knots = [self._analysis.knots[name] for name in names]
        scaling = self._analysis.config.scaling
        edges = np.full((len(names), max(len(values) for values, _ in knots)), np.inf, np.float32)
        for row, (values, _) in zip(edges, knots, strict=True):
            row[: len(values) - 1] = values[:-1]
        low, high = np.array([[values[0], values[-1]] for values, _ in knots], np.float32).T
        # A missing number goes below the first edge, into bucket 0.
        missing = tf.math.is_nan(numbers)
        clipped = tf.clip_by_value(numbers, low[:, None], high[:, None])
        buckets = tf.searchsorted(edges, tf.where(missing, -np.inf, clipped), side="right")
        buckets, clipped = tf.transpose(buckets), tf.transpose(tf.where(missing, 0.0, clipped))
        if scaling == "log":
            return buckets, tf.sign(clipped) * tf.math.log1p(tf.abs(clipped))
        segments = [quantiles.segments(*pair, scaling) for pair in knots]
        offsets = np.cumsum([0] + [len(rows) for rows in segments[:-1]]).astype(np.int32)
        left, width, start, rise = tf.unstack(
            tf.gather(np.vstack(segments), buckets + offsets), axis=2
        )
        return buckets, start + rise * ((clipped - left) / width)


def _join(pieces: list[tf.Tensor]) -> tf.Tensor:
    return pieces[0] if len(pieces) == 1 else tf.concat(pieces, axis=1)


def _stack(inputs: dict[str, tf.Tensor], names: list[str], axis: int) -> tf.Tensor:
    """Columns side by side. TF Serving does not check shapes, so the graph has to."""
    stacked = tf.stack([inputs[name] for name in names], axis, name="columns_of_one_length")
    return tf.ensure_shape(stacked, stacked.shape, name="columns_of_rank_one")

"""The transform graph: raw columns in, a model's inputs out.

For each group of columns it gives `ids` and `values`, as `normdnn_keras.fields` lays them out, and
`places`, each categorical field's place in its vocabulary. However many columns there are, it
has one hash table. Each group has one bucket search, and one lookup beside those of its lists.
"""

from itertools import groupby
from pathlib import Path

import tensorflow as tf
import tensorflow_transform as tft
from tensorflow_transform import impl_helper
from tensorflow_transform.tf_metadata import metadata_io

from normdnn_keras.pipelines.encoder import input_specs
from normdnn_keras.pipelines.features import groups
from normdnn_keras.pipelines.features.base import Feature, Graph
from normdnn_keras.pipelines.jobs.analysis import Analysis
from normdnn_keras.pipelines.jobs.token_table import VOCABULARY_ASSET, TokenTable, write_asset
from normdnn_keras.pipelines.vocabulary import UNSEEN_ID
from normdnn_keras.storage.files import move, staging
from normdnn_keras.storage.paths import Location


def write_transform(analysis: Analysis, target: Location) -> None:
    """Writes a TF-Transform output, which `tft.TFTransformOutput(folder)` loads."""
    specs = input_specs(analysis.data)
    features = {
        name: tf.io.FixedLenFeature(spec.shape[1:], spec.dtype) for name, spec in specs.items()
    }
    with staging(target.with_name("transforming")) as work:
        work.mkdir()
        function, folder = _PreprocessingFn(analysis, work / VOCABULARY_ASSET), work / target.name
        impl_helper.analyze_in_place(function, False, features, specs, str(folder))
        metadata_io.write_metadata(
            tft.DatasetMetadata.from_feature_spec(features),
            str(folder / tft.TFTransformOutput.RAW_METADATA_DIR),
        )
        move(folder, target)


class _PreprocessingFn:
    def __init__(self, analysis: Analysis, asset: Path) -> None:
        self._analysis = analysis
        self._fields = analysis.fields()
        write_asset(analysis.data, analysis.vocabulary, asset)
        self._table = TokenTable(asset, analysis.vocabulary.statistics.shape[1])

    def __call__(self, inputs: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        with tf.init_scope():
            tft.make_and_track_object(lambda: self._table, "table")
        outputs: dict[str, tf.Tensor] = {}
        graph = Graph(inputs, self._analysis.config, self._analysis.fitted, self._table.canonical)
        for prefix, features in groups(self._analysis.data).items():
            encoded = self._encode(features, graph)
            outputs |= {prefix + name: _join(pieces) for name, pieces in encoded.items() if pieces}
        # TF-Transform's schema has no int32 or float16.
        return {
            n: tf.cast(x, tf.int64 if x.dtype.is_integer else tf.float32)
            for n, x in outputs.items()
        }

    def _encode(self, features: list[Feature], graph: Graph) -> dict[str, list[tf.Tensor]]:
        pieces = [
            p
            for kind, own in groupby(features, lambda one: type(one))
            for p in kind.encode_all([*own], graph)
        ]
        fields = [field for one in features if one.token_fields for field in self._fields[one.name]]
        plain = [field for field in fields if field.kind == "categorical"]
        keyed, lists = [p for p in pieces if p.keys is not None], fields[len(plain) :]
        ids, values, numbered = [], [], []
        if plain:
            keys = [piece.keys for piece in keyed[: len(keyed) - len(lists)]]
            places, statistics = self._table.lookup(_join(keys))
            ids.append(tf.where(places < [field.size for field in plain], places, UNSEEN_ID))
            if width := sum(field.statistics for field in plain):
                numbered, values = [places], [tf.reshape(statistics, [-1, width])]
        for field, piece in zip(lists, keyed[len(keyed) - len(lists) :], strict=True):
            own = self._table.places(piece.keys)
            ids.append(piece.spread(tf.where(own < field.size, own, UNSEEN_ID)))
        ids += [piece.ids for piece in pieces if piece.ids is not None]
        values += [piece.values for piece in pieces if piece.values is not None]
        values = [tf.cast(piece, self._analysis.value_type) for piece in values]
        return {"ids": ids, "values": values, "places": numbered}


def _join(pieces: list[tf.Tensor]) -> tf.Tensor:
    return pieces[0] if len(pieces) == 1 else tf.concat(pieces, axis=1)

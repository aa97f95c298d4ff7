"""The graph's one hash table, from a key to all that is known of its token."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from normdnn_keras.pipelines.features import token_fields, tokens
from normdnn_keras.pipelines.features.cells import aliases
from normdnn_keras.pipelines.jobs.analysis import Analysis
from normdnn_keras.pipelines.vocabulary import STATISTICS, UNSEEN_ID

_VALUE = np.dtype([("place", "<i4"), ("statistics", "<f2", STATISTICS)])
"""What is packed into an int64 value. One probe finds it all, and it never leaves the CPU."""

_SPELLINGS = tokens.salt("[spellings]")
"""Sets apart the entries that lead from another spelling's key to its token's."""


class TokenTable(tf.Module):
    """A table that fills itself from `asset`, which is written here."""

    def __init__(self, analysis: Analysis, asset: Path) -> None:
        super().__init__()
        _entries(analysis).astype("<i8").tofile(asset)
        self._table = tf.lookup.StaticHashTable(_BinaryFileInitializer(asset), UNSEEN_ID)

    def lookup(self, keys: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Each key's place in its field's vocabulary, and its statistics on a last axis."""
        places, packed = tf.unstack(tf.bitcast(self._table.lookup(keys), tf.int32), axis=-1)
        return places, tf.bitcast(packed, tf.float16)

    def canonical(self, keys: tf.Tensor) -> tf.Tensor:
        """For a pair's member: the key of "12" in place of that of "12.0", and so on."""
        difference = self._table.lookup(tf.bitwise.bitwise_xor(keys, _SPELLINGS))
        return tf.bitwise.bitwise_xor(tf.bitwise.bitwise_xor(keys, UNSEEN_ID), difference)


class _BinaryFileInitializer(tf.lookup.KeyValueTensorInitializer):
    """Fills a table from an asset of int64 keys followed by their values.

    Constants would count towards the 2 GB that a graph may hold, and text is slow to parse.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(np.zeros(0, np.int64), np.zeros(0, np.int64))
        self._asset = self._track_trackable(tf.saved_model.Asset(str(path)), "_asset")

    def initialize(self, table: tf.lookup.StaticHashTable) -> tf.Operation:
        keys, values = tf.split(tf.io.decode_raw(tf.io.read_file(self._asset), tf.int64), 2)
        return tf.raw_ops.LookupTableImportV2(
            table_handle=table.resource_handle, keys=keys, values=values
        )


def _entries(analysis: Analysis) -> np.ndarray:
    """The keys of the tokens and of their other spellings, above their values.

    With "NA" and "12.0" in the table, a raw request needs no rewriting at serving time.
    """
    vocabulary = analysis.vocabulary
    packed = np.zeros(len(vocabulary.key), _VALUE)
    packed["place"] = vocabulary.place
    packed["statistics"] = vocabulary.statistics
    values, padding = packed.view("<i8"), np.array([(-1, 0)], _VALUE).view("<i8")

    fields, spelled = token_fields(analysis.data), aliases(analysis.data.missing_values)
    meant = tokens.fixed_keys(list(spelled.values()), fields).ravel()
    # The hash tables are built of the few keys, and not of the vocabulary.
    known = pc.indices_nonzero(pc.is_in(vocabulary.key, pa.array(meant))).cast(pa.int64())
    found = known.take(pc.index_in(meant, pc.take(vocabulary.key, known))).fill_null(-1).to_numpy()
    others = tokens.fixed_keys(list(spelled), fields).ravel()[found >= 0]
    aliased = np.flatnonzero(vocabulary.alias)
    others, rows = (
        np.append(vocabulary.alias[aliased], others),
        np.append(aliased, found[found >= 0]),
    )
    members = [fields.index(name) for pair in analysis.data.pairs or () for name in pair]
    paired = np.isin(vocabulary.field[rows], members)
    differences = (others ^ vocabulary.key[rows] ^ UNSEEN_ID)[paired]
    keys = np.concatenate([[tokens.PADDING], vocabulary.key, others, others[paired] ^ _SPELLINGS])
    values = np.concatenate([padding, values, values[rows], differences])
    # A spelling that a list holds as a token of its own stays that token.
    keys, first = np.unique(keys, return_index=True)
    return np.stack([keys, values[first]])

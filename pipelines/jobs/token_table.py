"""The graph's one hash table, from a key to all that is known of its token."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from normdnn_keras.config import DataConfig
from normdnn_keras.pipelines.features import token_fields, tokens
from normdnn_keras.pipelines.features.cells import aliases
from normdnn_keras.pipelines.vocabulary import UNSEEN_ID, Vocabulary
from normdnn_keras.storage.files import write_bytes
from normdnn_keras.storage.paths import Location

VOCABULARY_ASSET = "vocabulary.bin"

_SPELLINGS = tokens.salt("[spellings]")
"""Sets apart the entries that lead from another spelling's key to its token's."""


class TokenTable(tf.Module):
    """A table that fills itself from an asset, which `write_asset` makes and a refresh replaces.

    A token's int32 place and its float16 statistics are packed into int64 words, each under a key
    of its own. Without event times one word holds it all. The words never leave the CPU.
    """

    def __init__(self, asset: Path, statistics: int) -> None:
        super().__init__()
        self._salts = _word_salts(statistics)
        self._table = tf.lookup.StaticHashTable(_BinaryFileInitializer(asset), UNSEEN_ID)

    def lookup(self, keys: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Each key's place in its field's vocabulary, and its statistics on a last axis."""
        if len(self._salts) == 1:
            places, packed = tf.unstack(tf.bitcast(self._table.lookup(keys), tf.int32), axis=-1)
            return places, tf.bitcast(packed, tf.float16)
        words = self._table.lookup(tf.bitwise.bitwise_xor(keys[..., None], self._salts))
        words = tf.bitwise.bitwise_xor(words, _absent(len(self._salts)))
        halves = tf.reshape(tf.bitcast(words, tf.int32), [-1, keys.shape[1], 2 * len(self._salts)])
        return halves[..., 0], tf.bitcast(halves[..., 1:], tf.float16)

    def places(self, keys: tf.Tensor) -> tf.Tensor:
        """The places alone. The cast keeps a word's lower half."""
        return tf.cast(self._table.lookup(keys), tf.int32)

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


def _word_salts(statistics: int) -> np.ndarray:
    return np.array([0] + [tokens.salt(f"[word {i}]") for i in range(statistics // 4)], np.int64)


def _absent(words: int) -> np.ndarray:
    """What turns the table's answer for an absent key into an unseen place and zeros."""
    return np.array([0] + [UNSEEN_ID] * (words - 1), np.int64)


def write_asset(data: DataConfig, vocabulary: Vocabulary, path: Location) -> None:
    """Writes the keys of the tokens and of their other spellings, above their values.

    With "NA" and "12.0" in the table, a raw request needs no rewriting at serving time.
    """
    salts, halves = _word_salts(vocabulary.statistics.shape[1]), vocabulary.statistics.astype("<f2")
    values = np.column_stack([vocabulary.place.astype("<i4"), halves.view("<i4")]).view("<i8")

    fields, spelled = token_fields(data), aliases(data.missing_values)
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
    members = [fields.index(name) for pair in data.pairs or () for name in pair]
    paired = np.flatnonzero(np.isin(vocabulary.field[rows], members))
    paired = paired[np.unique(others[paired], return_index=True)[1]]
    spellings = others[paired] ^ _SPELLINGS
    differences = others[paired] ^ vocabulary.key[rows[paired]] ^ UNSEEN_ID
    others, first = np.unique(others, return_index=True)
    # A spelling that a list holds as a token of its own stays that token.
    is_free = ~np.isin(
        others, vocabulary.key[np.asarray(pc.is_in(vocabulary.key, pa.array(others)))]
    )
    keys = (np.append(vocabulary.key, others[is_free])[:, None] ^ salts).ravel()
    values = (np.concatenate([values, values[rows[first[is_free]]]]) ^ _absent(len(salts))).ravel()
    parts = [keys, spellings, values, differences]
    write_bytes(path, np.concatenate(parts, dtype="<i8"))

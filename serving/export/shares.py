"""Each candidate's share of the first layer, for the columns that its side table holds.

The shares are computed when a server loads the export, and so follow every refresh of its assets.
"""

import tensorflow as tf

from normdnn_keras.models import Ranker
from normdnn_keras.pipelines.encoder import Encoder
from normdnn_keras.pipelines.features import JOINED
from normdnn_keras.pipelines.lookup import Readers, Stored, Table

MOST_SHARES = 2**27
"""The numbers that an export may hold so. Past this, each request computes its own."""


def stored_shares(table: Table, encoder: Encoder, ranker: Ranker, precision: str) -> Stored | None:
    """A row for each of the table's, unless the model has no shares or they are too many."""
    if not 0 < table.size * ranker.share_width <= MOST_SHARES:
        return None

    def of_cells(readers: Readers) -> tf.Tensor:
        return ranker.share(encoder.inlined(lambda name: readers[name](), [JOINED])[JOINED])

    def of_all_rows() -> tf.Tensor:
        with tf.control_dependencies([encoder.initialized()]):
            return table.map_rows(of_cells, precision)

    return Stored("shares", precision, of_all_rows)

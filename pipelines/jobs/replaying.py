"""A sample of the earlier runs' rows, which a warm start trains on again."""

import numpy as np

from normdnn_keras.fields import MATRICES, Schema
from normdnn_keras.pipelines.dataset import FEWEST_REPEATED, EncodedData
from normdnn_keras.pipelines.features import token_fields
from normdnn_keras.pipelines.ragged import packed
from normdnn_keras.pipelines.shards import REPLAY, Index
from normdnn_keras.pipelines.splits import draw
from normdnn_keras.pipelines.vocabulary import MISSING_ID, Vocabulary
from normdnn_keras.storage.arrays import Arrays, select, write_arrays
from normdnn_keras.storage.paths import Location


def write_replay(
    earlier: EncodedData,
    vocabulary: Vocabulary,
    fields: Schema,
    rows: int,
    weighted: bool,
    shards: Location,
) -> Index:
    """Writes as many rows as the new log has, or more of a small one, under this run's ids."""
    past = earlier.everything(max(rows, FEWEST_REPEATED))
    ids = Vocabulary.load(earlier.vocabulary).ids_in(vocabulary)
    new_ids = dict(zip(token_fields(earlier.summary.data), ids, strict=False))
    (shards / REPLAY).mkdir()
    done, index = 0, {}
    for number, window in enumerate(past.shuffled(len(vocabulary.key))):
        count = len(window["label"])
        shard: Arrays = {
            m: np.full((count, n), -(m == "ids"), window["ids"].dtype if m == "ids" else "f")
            for m, n in fields.widths.items()
        }
        for name, slots in fields.slots.items():
            shard["ids"][:, slots["ids"].start] = MISSING_ID
            for matrix, old in earlier.fields.slots.get(name, {}).items():
                x = window[matrix][:, old]
                if matrix == "ids" and name in new_ids:
                    x = np.where(x < 0, x, new_ids[name][x])
                shard[matrix][:, slots[matrix]][:, : x.shape[1]] = x
        shard |= {n: x for n, x in window.items() if n not in (*MATRICES, "weight")}
        shard |= {"row": -1 - done - np.arange(count)}
        if weighted:
            shard["weight"] = window.get("weight", np.ones(count, np.float32))
        shard["order"] = draw(shard["row"], "order")
        index[name := f"{REPLAY}/{number:06d}.arrow"] = count
        write_arrays(
            shards / name,
            packed(select(shard, np.argsort(shard["order"])), fields),
        )
        done += count
    return index

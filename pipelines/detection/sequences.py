"""Tells a history from any other list, by the category whose values it holds."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from normdnn_keras.config import Column, DataConfig
from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines.detection.sample import Sample, Values
from normdnn_keras.pipelines.features import cells

_WORDS = (
    "hist history histories seq sequence recent last past previous prev behaviour behavior "
    "clicked viewed watched bought purchased visited"
)
_CELLS = 5000
_FEWEST_IDS = 100
"""Without a telling name. Fewer small integers overlap by chance."""


def with_sequences(sample: Sample, config: DataConfig, stated: Collection[str]) -> DataConfig:
    """Gives each sequence its candidate, and both one table. A `stated` list stays a list."""
    columns = {column.name: column for column in config.columns}
    plain = [c.name for c in config.features if c.role == "category" and not c.hash_buckets]
    for column in config.features:
        is_open = column.role == "multi" and column.name not in stated
        if column.role != "sequence" and not is_open:
            continue
        candidate = column.candidate
        if candidate is None and column.name in sample.columns:
            # A user's history holds no users.
            others = [
                sample.columns[n]
                for n in plain
                if n in sample.columns and n != config.key_of(column)
            ]
            candidate = _candidate(sample.columns[column.name], column, others)
        if candidate is None and is_open:
            continue
        if candidate not in plain:
            raise NormDNNError(
                f"The sequence {column.name!r} needs an unhashed category as its candidate"
                + (f", which {candidate!r} is not." if candidate else ". Name it in data.columns.")
            )
        table = columns[candidate].table or column.table or candidate
        columns[candidate] = columns[candidate].model_copy(update={"table": table})
        update = {"role": "sequence", "candidate": candidate, "table": table}
        update |= {"reason": f"earlier values of {candidate}, the newest last"} if is_open else {}
        columns[column.name] = column.model_copy(update=update)
    return config.model_copy(update={"columns": tuple(columns.values())})


def _candidate(lists: Values, column: Column, categories: list[Values]) -> str | None:
    some = lists.tokens[:: -(-len(lists.tokens) // _CELLS) or 1]
    entries = pc.split_pattern(some, column.separator).flatten().view(pa.string())
    counted = pc.value_counts(pc.ascii_trim_whitespace(entries).view(pa.binary()))
    tokens, counts = counted.field("values"), np.asarray(counted.field("counts"))
    is_named = column.role == "sequence" or lists.is_named(_WORDS)
    are_words = len(tokens) and cells.matches(tokens, r"^\d{0,6}$").mean() < 0.5

    def merit(values: Values) -> float:
        places = np.asarray(pc.index_in(values.tokens, tokens).fill_null(-1))
        if (is_shared := places >= 0).sum() < 5:
            return 0
        overlap = min(counts[places[is_shared]].sum() / counts.sum(), values.share(is_shared))
        both = np.log([np.append(counts, 0)[places] + 1, values.counts + 1])
        # What is shown often is often in histories too.
        alike = np.corrcoef(both)[0, 1] if both.std(axis=1).all() else 0
        if is_named:
            shares_a_word = bool(set(values.words) & set(lists.words) - {"id", "ids"})
            return (overlap > 0.02) * (overlap + max(alike, 0) + shares_a_word)
        is_clear = is_shared.sum() >= _FEWEST_IDS and (are_words or alike > 0.3)
        return (is_clear and overlap > 0.2) * (overlap + max(alike, 0))

    merits = {values.name: merit(values) for values in categories}
    return max(merits, key=merits.__getitem__) if any(merits.values()) else None

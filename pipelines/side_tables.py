"""Cells that are looked up by a key: side tables, and each user's latest history."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa

from normdnn_keras.config import Column, DataConfig, Join
from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines import readers
from normdnn_keras.pipelines.features import cells, feature, tokens
from normdnn_keras.pipelines.readers import names
from normdnn_keras.pipelines.readers.formats import detect
from normdnn_keras.storage.arrays import read_arrays, write_arrays
from normdnn_keras.storage.paths import Location

logger = logging.getLogger(__name__)

MAX_ROWS = 20_000_000
_FEWEST_REPLACED = 50
NO_KEY = 2**63 - 1
"""Above every fingerprint. It is the key of a table's last row, whose cells are missing."""


@dataclass(frozen=True)
class SideData:
    """What is given beside a log: each side table's sources, and those of timed events."""

    tables: Sequence[Sequence[readers.Source]] = ()
    events: Sequence[readers.Source] = ()

    @classmethod
    def of(cls, join: Any, events: Any) -> Self:
        tables = join if isinstance(join, list | tuple) else [] if join is None else [join]
        return cls(
            [readers.resolve(one) for one in tables],
            [] if events is None else readers.resolve(events),
        )

    def by_name(self, data: DataConfig) -> dict[str, Sequence[readers.Source]]:
        """Tells the tables apart by their columns, since a newer file may have any name."""
        found: dict[str, Sequence[readers.Source]] = {}
        for sources in self.tables:
            join = join_of(detect(sources[0], plain(data), True).names, data, list(found))
            if join is None:
                needs = "; ".join(
                    f"{j.name} has {', '.join(own_names(j, data))}" for j in data.joins
                )
                raise NormDNNError(
                    f"{sources[0].name} has the columns of none of the run's side tables, or is "
                    f"given twice ({needs or 'it has none'})."
                )
            found[join.name] = sources
        return found


def plain(data: DataConfig, **settings: Any) -> DataConfig:
    """The settings that hold for the files beside a log."""
    stated = data.model_fields_set & {"encoding", "missing_values", "decimal"}
    return DataConfig(**data.model_dump(include=stated) | settings)


def columns_of(source: str, data: DataConfig) -> list[Column]:
    return [column for column in data.features if column.source == source]


def own_names(join: Join, data: DataConfig) -> list[str]:
    """What a table's file calls its key and its features."""
    return [join.key, *(join.renamed.get(c.name, c.name) for c in columns_of(join.name, data))]


def join_of(present: Sequence[str], data: DataConfig, taken: Sequence[str]) -> Join | None:
    """The widest of the joins that a file with these columns can fill."""
    needs = ((own_names(j, data), j) for j in data.joins if j.name not in taken)
    fitting = [(len(own), j) for own, j in needs if len(names.bind(own, present)) == len(own)]
    return max(fitting, key=lambda one: one[0], default=(0, None))[1]


def name_of(source: str) -> str:
    return f"table-{tokens.salt(source) % 2**64:016x}"


def path_of(folder: Location, source: str, suffix: str = ".arrow") -> Location:
    return folder / f"{name_of(source)}{suffix}"


def keys_of(own: pa.DictionaryArray) -> np.ndarray:
    return tokens.fingerprints_of(own.dictionary)[own.indices.to_numpy()]


@dataclass(frozen=True)
class SideTable:
    """Rows in the order of their keys' fingerprints, which end with `NO_KEY`."""

    keys: np.ndarray
    cells: dict[str, pa.DictionaryArray]

    @classmethod
    def of(cls, keys: np.ndarray, values: dict[str, pa.Array], data: DataConfig) -> Self:
        """Of rows that share a key, the first is kept."""
        keys, first = np.unique(np.append(keys, NO_KEY), return_index=True)
        blanks = (
            (c.name, cells.unwrap(feature(c, data).to_cells(pa.nulls(1))))
            for c in data.features
            if c.name in values
        )
        whole = {name: pa.concat_arrays([values[name], blank]) for name, blank in blanks}
        return cls(keys, {name: x.take(first).dictionary_encode() for name, x in whole.items()})

    @classmethod
    def read(
        cls, sources: Sequence[readers.Source], join: Join, data: DataConfig, older: Location | None
    ) -> Self:
        """The keys that only an `older` table has keep their rows."""
        columns = [c for c in data.features if c.name == join.key] + columns_of(join.name, data)
        own = (
            column.model_copy(update={"name": name, "source": None})
            for column, name in zip(columns, own_names(join, data), strict=True)
        )
        config, blocks = plain(data, columns=tuple(own)), list[pa.RecordBatch]()
        for piece in (p for one in sources for p in readers.plan(one, config, labelled=False)):
            for block in readers.read(piece, config, labelled=False):
                blocks.append(block.features)
                if sum(map(len, blocks)) > MAX_ROWS:
                    raise NormDNNError(f"{sources[0].name} has over {MAX_ROWS:,} rows, the limit.")
        if not sum(map(len, blocks)):
            raise NormDNNError(f"{sources[0].name} holds no rows.")
        key, *arrays = (
            pa.concat_arrays([cells.unwrap(b[i]) for b in blocks]) for i in range(len(columns))
        )
        if not (has_key := cells.is_present(key)).all():
            logger.warning(
                "Leaving out %d rows of %s without a %r",
                (~has_key).sum(),
                sources[0].name,
                join.key,
            )
        key, arrays = key.filter(has_key).dictionary_encode(), [x.filter(has_key) for x in arrays]
        if len(key.dictionary) < len(key):
            counts = np.bincount(key.indices.to_numpy())
            raise repeated_key(
                sources[0].name, join.key, key.dictionary[counts.argmax()].as_py(), counts.max()
            )
        keys, values = keys_of(key), {c.name: x for c, x in zip(columns[1:], arrays, strict=True)}
        if older is not None:
            old = cls.load(older)
            rows = old.rows(key)
            replaced = rows < len(old.keys) - 1
            for name, x in values.items() if replaced.sum() >= _FEWEST_REPLACED else ():
                before = cells.are_missing(old.cells[name].dictionary_decode())[rows]
                if np.mean((cells.are_missing(x) & ~before)[replaced]) > 0.5:
                    raise NormDNNError(
                        f"{sources[0].name} would blank {name!r} for most of its keys. If that is "
                        "meant, give the table to a warm start."
                    )
            keys = np.append(keys, old.keys[:-1])
            values = {
                n: pa.concat_arrays([x, old.cells[n][:-1].dictionary_decode()])
                for n, x in values.items()
            }
        return cls.of(keys, values, data)

    @classmethod
    def load(cls, path: Location) -> Self:
        arrays = read_arrays(path)
        return cls(arrays.pop(""), arrays)

    def save(self, path: Location) -> None:
        write_arrays(path, {"": self.keys} | self.cells)

    def rows(self, key: pa.DictionaryArray) -> np.ndarray:
        """Each cell's row, or the last."""
        wanted = tokens.fingerprints_of(key.dictionary)
        rows = np.searchsorted(self.keys, wanted)
        return np.where(self.keys[rows] == wanted, rows, len(self.keys) - 1)[key.indices.to_numpy()]

    def joined(self, key: pa.DictionaryArray) -> dict[str, pa.DictionaryArray]:
        rows = self.rows(key)
        return {name: cells.taken(own, rows) for name, own in self.cells.items()}


def repeated_key(where: str, key: str, value: bytes, count: int) -> NormDNNError:
    return NormDNNError(
        f"{where} has {count:,} rows whose {key!r} is {cells.show(value)}, and a side table needs "
        "one row for each key. If they are timed events, give them as --events, with --history."
    )

"""A bounded sample of the rows, as canonical tokens, so that every format infers alike."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from normdnn_keras.config.data import Column, DataConfig
from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines.features import cells, labels
from normdnn_keras.pipelines.readers import names
from normdnn_keras.pipelines.readers.base import Layout, Piece, Rows
from normdnn_keras.pipelines.readers.formats import detect
from normdnn_keras.pipelines.readers.reading import read_rows, row_error
from normdnn_keras.pipelines.readers.sources import File, Source
from normdnn_keras.threads import on_all_cores

SAMPLE_ROWS = 120_000
_SAMPLE_BYTES = 64 << 20
_PLACES = 16
_BLOCK_ROWS = 8192

DOUBTFUL = ("NA", "None")
"""The default missing values that may be real ones. A sample keeps them as tokens at first."""

LABEL_NAMES = (("label",), ("click", "clicked", "isclick", "isclicked", "clk"), ("target",))
"""What is taken for the label, in this order, if none is named."""

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Values:
    """One column of the sample.

    Attributes:
        tokens: The distinct values, without the missing one.
        codes: Each row's place in `tokens`, or -1 where it is missing.
        kind: The type of a column of real lists or of one that cannot be read, else None.
        declared: The type that the first source declares for it, if its format has types.
    """

    name: str
    tokens: pa.Array
    codes: np.ndarray
    kind: pa.DataType | None = None
    declared: pa.DataType | None = None

    @cached_property
    def counts(self) -> np.ndarray:
        """The rows that have each token."""
        return np.bincount(self.codes + 1, minlength=len(self.tokens) + 1)[1:]

    @cached_property
    def present(self) -> int:
        return int(self.counts.sum())

    @cached_property
    def numbers(self) -> np.ndarray:
        """Each token as a number, or NaN."""
        return cells.parse_numbers(self.tokens)[0]

    @cached_property
    def words(self) -> list[str]:
        """Those of its name."""
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", self.name)
        return re.findall(r"[^\W\d_]+", spaced.lower())

    def is_named(self, words: str) -> bool:
        """Whether one of some words is a word of the column's name."""
        return not set(self.words).isdisjoint(words.split())

    def share(self, marked: np.ndarray) -> float:
        """The share of the rows with a value whose token is marked."""
        return float(self.counts[marked].sum() / max(self.present, 1))

    def matching(self, pattern: str) -> float:
        """The share of the rows with a value in which a regular expression is found."""
        return self.share(cells.matches(self.tokens, pattern))

    def per_row(self, per_token: np.ndarray) -> np.ndarray:
        """Spreads a number for each token over the rows, with NaN for missing values."""
        return np.append(per_token, np.nan)[self.codes]

    def without(self, marked: np.ndarray) -> "Values":
        """The column with some tokens made missing."""
        codes = np.append(np.where(marked, -1, np.cumsum(~marked) - 1), -1)
        return replace(self, tokens=self.tokens.filter(~marked), codes=codes[self.codes])

    def examples(self, marked: np.ndarray | None = None, count: int = 1) -> str:
        """The commonest tokens, for a message."""
        order = np.argsort(-self.counts, kind="stable")
        order = order if marked is None else order[marked[order]]
        return ", ".join(map(cells.show, self.tokens.take(order[:count]).to_pylist()))


@dataclass(frozen=True)
class Sample:
    """Rows from up to 16 places, in input order.

    Attributes:
        where: The first source's name.
        layout: The first source's layout.
        complete: Whether these are all the rows.
    """

    where: str
    layout: Layout
    columns: dict[str, Values]
    rows: int
    complete: bool


def take_sample(sources: Sequence[Source], config: DataConfig, rows: int = SAMPLE_ROWS) -> Sample:
    """Reads about `rows` rows, spread over the files and over each file that can be cut."""
    chosen = _spread(sources, _PLACES)
    layouts = [detect(source, config, labelled=True) for source in chosen]
    places = max(_PLACES // len(chosen), 1)
    pieces: list[Piece] = []
    complete = len(chosen) == len(sources)
    for source, layout in zip(chosen, layouts, strict=True):
        size = source.stat()[0] if isinstance(source, File) else source.table.nbytes
        parts = layout.split(max(size // places + 1, 1 << 20))
        complete &= len(parts) <= places
        pieces += _spread(parts, places)
    block_rows = min(_BLOCK_ROWS, rows // max(len(pieces), 1) + 1)
    blocks, finished = _read([replace(piece, block_rows=block_rows) for piece in pieces], rows)

    tables = [block.table for block in blocks if block.table.num_rows]
    if not tables:
        raise NormDNNError(f"{chosen[0].name} has no rows. Export it again.")
    # A name keeps the spelling that the configuration, or else the first file, gives it.
    stated = [*config.label_names, *(column.name for column in config.of_log().columns)]
    found: dict[str, dict[int, pa.ChunkedArray]] = {}
    for place, table in enumerate(tables):
        known = names.bind(dict.fromkeys([*stated, *found]), table.column_names)
        spelling = {theirs: ours for ours, theirs in known.items()}
        for name, array in zip(table.column_names, table.columns, strict=True):
            found.setdefault(spelling.get(name, name), {})[place] = array
    listed, types = {column.name: column for column in config.columns}, layouts[0].types
    for name in _outer_folders(sources) - {
        *layouts[0].names,
        *stated,
        *config.drop,
        *config.context,
        config.time,
        config.group,
    }:
        found.pop(name, None)
    if "missing_values" not in config.model_fields_set:
        certain = tuple(value for value in config.missing_values if value not in DOUBTFUL)
        config = config.model_copy(update={"missing_values": certain})

    label_names = (
        list(map(names.fold, config.label_names)) if config.label else sum(LABEL_NAMES, ())
    )

    def values(name: str) -> Values:
        parts = [found[name].get(place, pa.nulls(len(table))) for place, table in enumerate(tables)]
        is_label = names.fold(name) in label_names
        rules = labels.with_classes(config) if is_label and config.labels != "real" else config
        own = _values(listed.get(name, Column(name=name, role="multi")), parts, rules)
        return replace(own, declared=types.get(name))

    columns = dict(zip(found, on_all_cores(values, found), strict=True))
    count = sum(table.num_rows for table in tables)
    return Sample(chosen[0].name, layouts[0], columns, count, complete and finished)


def _outer_folders(sources: Sequence[Source]) -> set[str]:
    """The partitions that all the sources lie in, and that so tell no rows apart."""
    return {name for name, _ in set.intersection(*(set(s.partition.items()) for s in sources))}


def _spread(items: Sequence[T], count: int) -> list[T]:
    places = np.linspace(0, len(items) - 1, min(count, len(items))).round().astype(int)
    return [items[place] for place in places]


def _read(pieces: list[Piece], limit: int) -> tuple[list[Rows], bool]:
    """Takes a block from each piece in turn. Also returns whether all came to their end."""
    readers: dict[int, Iterator[Rows]] = {
        place: read_rows(piece, None) for place, piece in enumerate(pieces)
    }
    blocks: list[list[Rows]] = [[] for _ in pieces]
    rows = size = 0
    while readers and rows < limit and size < _SAMPLE_BYTES:
        for place in list(readers):
            if (block := next(readers[place], None)) is None:
                del readers[place]
                continue
            blocks[place].append(block)
            rows += block.table.num_rows + len(block.rejected)
            size += block.table.nbytes
    taken = [block for own in blocks for block in own]
    if not any(block.table.num_rows for block in taken):
        for piece, own in zip(pieces, blocks, strict=True):
            if own and own[0].rejected:
                raise row_error(piece, 0, own[0].rejected[0])
    return taken, not readers


def _values(column: Column, parts: list[pa.Array], config: DataConfig) -> Values:
    kind = None
    encoded = []
    for part in map(cells.to_arrow, parts):
        if cells.is_list(part.type) and (pc.max(pc.list_value_length(part)).as_py() or 0) > 1:
            kind = part.type
        try:
            text = cells.to_tokens(part, column, config)
        except NormDNNError:
            missing = np.full(sum(map(len, parts)), -1)
            return Values(column.name, pa.array([], pa.binary()), missing, part.type)
        encoded.append(text.dictionary_decode())
    # With the missing value first, every other token's code is one too high.
    whole = pa.concat_arrays([pa.array([b""]), *encoded]).dictionary_encode()
    return Values(column.name, whole.dictionary[1:], np.asarray(whole.indices)[1:] - 1, kind)

"""Cuts a source into pieces, and reads a piece."""

import logging
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
import pyarrow as pa

from normdnn_keras.config.data import DataConfig
from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines.readers import names
from normdnn_keras.pipelines.readers.base import (
    BLOCK_BYTES,
    Piece,
    Rejected,
    Rows,
    UnreadableError,
    Wanted,
)
from normdnn_keras.pipelines.readers.blocks import Block, needed, to_block
from normdnn_keras.pipelines.readers.formats import detect
from normdnn_keras.pipelines.readers.sources import Source

_LOG = logging.getLogger(__name__)


def plan(
    source: Source,
    config: DataConfig,
    *,
    labelled: bool = True,
    piece_bytes: int = BLOCK_BYTES,
    accept: Collection[str] | None = None,
) -> list[Piece]:
    """Checks a source's columns, and cuts it into picklable pieces in input order.

    Args:
        config: As `infer` returns it.
        labelled: If false, only the features have to be there.
        piece_bytes: The size to aim at. A compressed file is always one piece.
        accept: Columns that may be absent, if the command has that option. Where rows name their
            own columns, `config.optional` says so instead.
    """
    config = config.of_log()
    layout = detect(source, config, labelled)
    found = names.bind([column.name for column in config.columns], Piece(source, layout).names)
    lacking = tuple(name for name in accept or () if name not in found and not layout.keyed)
    _bind(Piece(source, layout, lacking=lacking), config, labelled, accept is not None)
    return [replace(piece, lacking=lacking) for piece in layout.split(piece_bytes)]


def read(piece: Piece, config: DataConfig, *, labelled: bool = True) -> Iterator[Block]:
    """Reads a piece in blocks of bounded size.

    Args:
        labelled: If false, only the features are read, and a malformed row is an error instead of
            being set aside.
    """
    config = config.of_log()
    bound = _bind(piece, config, labelled)
    wanted = {bound[column.name]: column for column in needed(config, labelled)}
    lines = 0
    for rows in read_rows(piece, wanted):
        block = to_block(rows, bound, config, labelled)
        if block.rejected and not labelled:
            raise row_error(piece, lines, block.rejected[0])
        if labelled:
            _report_unknown(piece, rows.keys or piece.layout.names, config)
        lines += block.lines
        yield block


def read_rows(piece: Piece, wanted: Wanted | None) -> Iterator[Rows]:
    """A piece's rows before they are typed."""
    stated = piece.constants
    own = {name: column for name, column in (wanted or {}).items() if name not in stated}
    lines = 0
    try:
        for rows in piece.layout.rows(piece, own or None):
            lines += rows.lines
            table = rows.table
            for name, value in stated.items():
                cells = pa.DictionaryArray.from_arrays(np.zeros(len(table), np.int32), [value])
                table = table if name in table.column_names else table.append_column(name, cells)
            yield replace(rows, table=table)
    except UnreadableError as error:
        raise row_error(piece, lines, Rejected(error.line, None, str(error), "")) from None


def row_error(piece: Piece, lines: int, row: Rejected) -> NormDNNError:
    """The error for a row of the block that starts `lines` into a piece."""
    line = piece.layout.lines_before(piece) + lines + row.line
    column = f", column {row.column!r}" if row.column else ""
    return NormDNNError(f"{piece.source.name}, {piece.layout.unit} {line}{column}: {row.reason}")


def _report_unknown(piece: Piece, found: Sequence[str], config: DataConfig) -> None:
    """Inference lists every column that it saw, so any other is one that its sample missed."""
    listed = [column.name for column in config.columns]
    for name in set(found) - {*listed, *names.bind(listed, piece.names).values()}:
        _warn_once(name, piece.source.name.rpartition("/")[0])


@lru_cache(maxsize=1024)
def _warn_once(name: str, folder: str) -> None:
    _LOG.warning(
        "The column %r is not used: some rows%s have it, but none that were sampled for the roles. "
        "To use it, give it a role in data.columns and list it in data.optional.",
        *(name, f" in {folder}" if folder else ""),
    )


def _bind(
    piece: Piece, config: DataConfig, labelled: bool, has_flag: bool = False
) -> dict[str, str]:
    source, layout = piece.source, piece.layout
    wanted = [column.name for column in needed(config, labelled)]
    bound = names.bind(wanted, piece.names, [column.name for column in config.columns])
    for name in sorted(wanted, key=lambda name: name != config.label):
        if name in bound or (layout.keyed and name in config.optional):
            continue
        if name in config.label_names:
            raise names.absent(source.name, "label column", name, piece.names)
        remedy = f"Add it, or leave it out with --drop {name!r}." if labelled else ""
        if has_flag:
            remedy = f"To score it as missing, give --accept {name!r}."
        elif layout.keyed:
            remedy += " If it is missing on purpose, write it as null or list it in data.optional."
        raise names.absent(source.name, "column", name, piece.names, remedy.strip())
    return {name: bound.get(name, name) for name in wanted}

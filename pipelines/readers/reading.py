"""Cuts a source into pieces, and reads a piece."""

import logging
from collections.abc import Iterator

from normdnn_keras.config.data import DataConfig
from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines.readers import names
from normdnn_keras.pipelines.readers.base import (
    BLOCK_BYTES,
    Layout,
    Piece,
    Rejected,
    Rows,
    UnreadableError,
    Wanted,
)
from normdnn_keras.pipelines.readers.blocks import Block, needed, to_block
from normdnn_keras.pipelines.readers.formats import detect
from normdnn_keras.pipelines.readers.sources import Source
from normdnn_keras.pipelines.readers.text import TextLayout

_LOG = logging.getLogger(__name__)


def plan(
    source: Source, config: DataConfig, *, labelled: bool = True, piece_bytes: int = BLOCK_BYTES
) -> list[Piece]:
    """Checks a source's columns, and cuts it into picklable pieces in input order.

    Args:
        config: As `infer` returns it.
        labelled: If false, only the features have to be there.
        piece_bytes: The size to aim at. A compressed file is always one piece.
    """
    layout = detect(source, config, labelled)
    _bind(source, layout, config, labelled)
    if isinstance(layout, TextLayout) and not layout.text.valid_utf8:
        _LOG.warning(
            "%s has bytes that are not UTF-8, and they are kept as they are. If the whole file is "
            "in another encoding, save it as UTF-8 or set data.encoding.",
            source.name,
        )
    return layout.split(piece_bytes)


def read(piece: Piece, config: DataConfig, *, labelled: bool = True) -> Iterator[Block]:
    """Reads a piece in blocks of bounded size.

    Args:
        labelled: If false, only the features are read, and a malformed row is an error instead of
            being set aside.
    """
    bound = _bind(piece.source, piece.layout, config, labelled)
    wanted = {bound[column.name]: column for column in needed(config, labelled)}
    lines = 0
    for rows in read_rows(piece, wanted):
        block = to_block(rows, bound, config, labelled)
        if block.rejected and not labelled:
            raise row_error(piece, lines, block.rejected[0])
        lines += block.lines
        yield block


def read_rows(piece: Piece, wanted: Wanted | None) -> Iterator[Rows]:
    """A piece's rows before they are typed."""
    lines = 0
    try:
        for rows in piece.layout.rows(piece, wanted):
            lines += rows.lines
            yield rows
    except UnreadableError as error:
        raise row_error(piece, lines, Rejected(error.line, None, str(error), "")) from None


def row_error(piece: Piece, lines: int, row: Rejected) -> NormDNNError:
    """The error for a row of the block that starts `lines` into a piece."""
    line = piece.layout.lines_before(piece) + lines + row.line
    column = f", column {row.column!r}" if row.column else ""
    return NormDNNError(f"{piece.source.name}, {piece.layout.unit} {line}{column}: {row.reason}")


def _bind(source: Source, layout: Layout, config: DataConfig, labelled: bool) -> dict[str, str]:
    wanted = [column.name for column in needed(config, labelled)]
    bound = names.bind(wanted, layout.names, [column.name for column in config.columns])
    for name in sorted(wanted, key=lambda name: name != config.label):
        if name in bound or (layout.keyed and name in config.optional):
            continue
        if name == config.label:
            raise names.absent(source.name, "label column", name, layout.names)
        remedy = f"Add it, or leave it out with --drop {name!r}." if labelled else ""
        if layout.keyed:
            remedy += " If it is missing on purpose, write it as null or list it in data.optional."
        raise names.absent(source.name, "column", name, layout.names, remedy.strip())
    return {name: bound.get(name, name) for name in wanted}

"""The file of scores, with the user's key columns: CSV, or Parquet."""

import logging
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines.features import cells

logger = logging.getLogger(__name__)

SCORE = "ctr"

_FORMULA = r"^\s*(?:[=+@-]|＝|＋|－|＠)\s*\S"  # noqa: RUF001 (spreadsheets run the wide forms too)
_PLAIN_NUMBER = rf"^\s*{cells.DECIMAL}\s*$"


def writer_for(out: Path) -> Callable[[IO[bytes], Sequence[str], Iterable[pa.RecordBatch]], None]:
    return _write_parquet if out.suffix.lower() in (".parquet", ".pq") else _write_csv


def _write_parquet(file: IO[bytes], keys: Sequence[str], batches: Iterable[pa.RecordBatch]) -> None:
    """Writes batches of keys and scores exactly."""
    writer = None
    for batch in batches:
        try:
            batch.validate(full=True)
        except pa.ArrowInvalid:
            raise NormDNNError("A key holds bytes that are not UTF-8. Write a CSV file.") from None
        writer = writer or pq.ParquetWriter(file, batch.schema)
        writer.write_batch(batch)
    empty = pa.schema(dict.fromkeys(keys, pa.string()) | {SCORE: pa.float32()})
    (writer or pq.ParquetWriter(file, empty)).close()


def _write_csv(file: IO[bytes], keys: Sequence[str], batches: Iterable[pa.RecordBatch]) -> None:
    """Writes each score in the fewest digits that give the same float32 back."""
    marked = _write_lines(file, [cells.from_objects([name]) for name in (*keys, SCORE)])
    for batch in batches:
        *own, scores = batch.columns
        marked += _write_lines(file, [*map(as_text, own), scores.cast(pa.string())])
    if marked:
        logger.warning(
            "%s keys got a ' in front, because a spreadsheet would run them as formulas. "
            "An --out that ends in .parquet keeps them exactly.",
            f"{marked:,}",
        )


def as_text(keys: pa.Array) -> pa.Array:
    """Keys as they are written."""
    keys = cells.unwrap(keys)
    if pa.types.is_primitive(keys.type) or pa.types.is_decimal(keys.type):
        keys = keys.cast(pa.string())
    return keys.cast(pa.binary())


def _write_lines(file: IO[bytes], columns: Sequence[pa.Array]) -> int:
    """Returns how many keys were marked as text. Arrow's CSV writer would quote all text."""
    *keys, last = (column.cast(pa.binary()).fill_null(b"") for column in columns)
    marked = 0
    for place, text in enumerate(keys):
        if (runs := cells.matches(text.view(pa.string()), _FORMULA)).any():
            runs = runs & ~cells.matches(text, _PLAIN_NUMBER)
            keys[place] = pc.if_else(runs, pc.binary_join_element_wise(b"'", text, b""), text)
            marked += int(runs.sum())
    last = pc.binary_join_element_wise(last, b"", b"\n")
    lines = pc.binary_join_element_wise(*map(_quoted, keys), last, b",")
    file.write(lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()])
    return marked


def _quoted(text: pa.Array) -> pa.Array:
    special = cells.matches(text, r'[",\r\n]')
    if not special.any():
        return text
    quoted = pc.binary_join_element_wise(b'"', pc.replace_substring(text, '"', '""'), b'"', b"")
    return pc.if_else(special, quoted, text)

"""The file of scores, with the user's key columns: CSV, or Parquet."""

import logging
from collections.abc import Callable, Iterable, Sequence
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from normdnn_keras.config import DataConfig
from normdnn_keras.errors import NormDNNError
from normdnn_keras.fields import FIRST_OUTPUT
from normdnn_keras.pipelines.features import cells
from normdnn_keras.storage.paths import Location

logger = logging.getLogger(__name__)


_FORMULA = r"^\s*(?:[=+@-]|＝|＋|－|＠)\s*\S"  # noqa: RUF001 (spreadsheets run the wide forms too)
_PLAIN_NUMBER = rf"^\s*{cells.DECIMAL}\s*$"


def outputs_of(config: DataConfig) -> list[str]:
    return [FIRST_OUTPUT, *config.label_names[1:]]


def writer_for(out: Location) -> Callable[..., None]:
    return _write_parquet if out.suffix.lower() in (".parquet", ".pq") else _write_csv


def _write_parquet(
    file: IO[bytes], keys: Sequence[str], outputs: Sequence[str], batches: Iterable[pa.RecordBatch]
) -> None:
    """Writes batches of keys and scores exactly."""
    writer = None
    for batch in batches:
        try:
            batch.validate(full=True)
        except pa.ArrowInvalid:
            raise NormDNNError("A key holds bytes that are not UTF-8. Write a CSV file.") from None
        writer = writer or pq.ParquetWriter(file, batch.schema)
        writer.write_batch(batch)
    empty = pa.schema(dict.fromkeys(keys, pa.string()) | dict.fromkeys(outputs, pa.float32()))
    (writer or pq.ParquetWriter(file, empty)).close()


def _write_csv(
    file: IO[bytes], keys: Sequence[str], outputs: Sequence[str], batches: Iterable[pa.RecordBatch]
) -> None:
    """Writes each score in the fewest digits that give the same float32 back."""
    marked = _write_lines(file, [cells.from_objects([name]) for name in (*keys, *outputs)])
    for batch in batches:
        marked += _write_lines(file, list(map(as_text, batch.columns)))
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
    keys = [column.cast(pa.binary()).fill_null(b"") for column in columns]
    marked = 0
    for place, text in enumerate(keys):
        if (runs := cells.matches(text.view(pa.string()), _FORMULA)).any():
            runs = runs & ~cells.matches(text, _PLAIN_NUMBER)
            keys[place] = pc.if_else(runs, pc.binary_join_element_wise(b"'", text, b""), text)
            marked += int(runs.sum())
    lines = pc.binary_join_element_wise(*map(_quoted, keys), b",")
    lines = pc.binary_join_element_wise(lines, b"", b"\n")
    file.write(lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()])
    return marked


def _quoted(text: pa.Array) -> pa.Array:
    special = cells.matches(text, r'[",\r\n]')
    if not special.any():
        return text
    quoted = pc.binary_join_element_wise(b'"', pc.replace_substring(text, '"', '""'), b'"', b"")
    return pc.if_else(special, quoted, text)

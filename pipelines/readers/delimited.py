"""CSV, TSV and their kin, through Arrow's parser."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from normdnn_keras.config.data import Column
from normdnn_keras.pipelines.readers.base import Rejected, Rows, UnreadableError, Wanted
from normdnn_keras.pipelines.readers.lines import Text
from normdnn_keras.pipelines.readers.text import TextLayout

GROUPING = {".": "[, \u00a0\u202f']", ",": "[. \u00a0\u202f']"}
SPELLINGS = {
    mark: rf"^[+-]?(?:[1-9]\d?\d?(?:{group}\d\d\d)+|\d*)(?:[{mark}]\d+)?(?:[eE][+-]?\d+)?$"
    for mark, group in GROUPING.items()
}
"""How numbers look under each decimal mark."""

# The parser's blocks have to fit the processor's cache.
_PARSER_BYTES = 1 << 20


@dataclass(frozen=True)
class Delimited(TextLayout):
    """A file of delimited cells.

    Attributes:
        marks: Each column's decimal mark, where it is known.
        respelled: Columns of any role whose cells are numbers with grouping or a decimal comma.
        has_label: If so, a row of bare delimiters is blank. Otherwise it is a row to score.
    """

    delimiter: str
    quoting: bool
    missing_values: tuple[str, ...]
    marks: dict[str, str]
    respelled: frozenset[str]
    has_label: bool

    @property
    def quoted_between(self) -> str | None:
        return self.delimiter if self.quoting else None

    def parse(self, text: Text, wanted: Wanted | None) -> Rows:
        if wanted is None:
            wanted = {name: Column(name=name, role="category") for name in self.names}
        numbers = {name for name, column in wanted.items() if column.role == "number"}
        typed = {name for name in numbers - self.respelled if self.marks.get(name) != ","}
        records, rejected = text.filled, list[Rejected]()
        table = (
            None if len(text.strays) else self._quick_table(text.for_parser(), text, wanted, typed)
        )
        if table is None:
            bad, rejected = self._malformed(text)
            records = np.setdiff1d(records, bad, assume_unique=True)
            data = text.for_parser(without=bad)
            table = self._quick_table(data, text, wanted, typed)
            table = self._careful_table(data, wanted) if table is None else table
        if table.num_rows != len(records):
            raise UnreadableError(1, "the quotes from here on cannot be matched up.")

        if self.has_label and len(blank := self._blank_rows(table, text, records)):
            kept = np.delete(np.arange(len(records)), blank)
            table, records = table.take(kept), records[kept]
        for place, (name, column) in enumerate(wanted.items()):
            is_numeric = name in numbers or (name in self.respelled and column.role != "multi")
            if name in self.marks and is_numeric and table[name].type == pa.binary():
                table = table.set_column(place, name, _respell(table[name], self.marks[name]))
        return Rows(table, len(text.line_ends), lambda row: text.locate(records[row]), rejected)

    def _table(
        self, data: bytes | np.ndarray, wanted: Wanted, typed: set[str], quoted: bool, block: int
    ) -> pa.Table:
        types = {name: pa.float64() if name in typed else pa.binary() for name in wanted}
        if not len(data):
            return pa.schema(types).empty_table()
        return csv.read_csv(
            pa.py_buffer(data),
            csv.ReadOptions(column_names=self.names, use_threads=False, block_size=block),
            csv.ParseOptions(
                delimiter=self.delimiter, quote_char=quoted and '"', newlines_in_values=quoted
            ),
            csv.ConvertOptions(
                column_types=types,
                include_columns=list(wanted),
                null_values=["", *self.missing_values],
            ),
        )

    def _quick_table(
        self, data: bytes | np.ndarray, text: Text, wanted: Wanted, typed: set[str]
    ) -> pa.Table | None:
        """None if a row has the wrong number of cells, or is too long for the parser's blocks."""
        try:
            return self._table(data, wanted, typed, text.quoted, _PARSER_BYTES)
        except pa.ArrowInvalid as error:
            if typed and "conversion error" in str(error):
                return self._quick_table(data, text, wanted, set())
            return None

    def _careful_table(self, data: bytes | np.ndarray, wanted: Wanted) -> pa.Table:
        """Reads every cell as bytes, and records of any length."""
        try:
            return self._table(data, wanted, set(), self.quoting, len(data) + 1)
        except pa.ArrowInvalid as error:
            raise UnreadableError(1, f"the rows from here on cannot be parsed: {error}") from None

    def _malformed(self, text: Text) -> tuple[np.ndarray, list[Rejected]]:
        """The records that the parser must not see, and those of them that are not blank."""
        widths = text.widths(self.delimiter)
        reasons = {
            index: f"the row should have {len(self.names)} cells, but has {widths[index]}."
            for index in text.filled[widths[text.filled] != len(self.names)].tolist()
        }
        for index in np.searchsorted(text.record_ends, text.strays, side="right").tolist():
            reasons[index] = (
                "a quote opens a cell and never closes it. "
                "If quotes are plain text in this file, set data.quoting to false."
            )
        rejected = []
        for index, reason in sorted(reasons.items()):
            if text.record(index).strip(f" \t\x1a{self.delimiter}".encode()):
                line, row = text.locate(index)
                rejected.append(Rejected(line, None, reason, row))
        return np.array(sorted(reasons), np.intp), rejected

    def _blank_rows(self, table: pa.Table, text: Text, records: np.ndarray) -> np.ndarray:
        """The rows of bare delimiters that spreadsheets leave."""
        filler = f' \t\r\n"{self.delimiter}'.encode()
        starts, ends = text.record_starts[records], text.record_ends[records]
        rows = np.arange(table.num_rows)
        # Few rows that hold a value pass for blank at both ends and in the middle.
        for offsets in (starts, starts + 1, (starts + ends) // 2, ends - 2):
            found = text.bytes.take(offsets[rows], mode="clip")
            rows = rows[np.isin(found, list(filler)) | (ends - starts < 3)[rows]]
        return np.array([row for row in rows if not text.record(records[row]).strip(filler)], int)


def _respell(column: pa.ChunkedArray, decimal: str) -> pa.Array:
    """Numbers with a decimal point and no grouping. Other cells stay as they are."""
    encoded = column.combine_chunks().dictionary_encode()
    text = pc.ascii_trim_whitespace(encoded.dictionary.view(pa.string()))
    plain = pc.replace_substring(pc.replace_substring_regex(text, GROUPING[decimal], ""), ",", ".")
    text = pc.if_else(pc.match_substring_regex(text, SPELLINGS[decimal]), plain, text)
    return pa.DictionaryArray.from_arrays(encoded.indices, text.view(pa.binary()))

"""CSV, TSV and their kin, through Arrow's parser."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from normdnn_keras.config.data import Column
from normdnn_keras.pipelines.readers.base import Rejected, Rows, UnreadableError, Wanted
from normdnn_keras.pipelines.readers.lines import Text
from normdnn_keras.pipelines.readers.names import fold
from normdnn_keras.pipelines.readers.text import TextLayout

GROUPING = {".": "[, \u00a0\u202f']", ",": "[. \u00a0\u202f']"}
SPELLINGS = {
    mark: rf"^[+-]?(?:[1-9]\d?\d?(?:{group}\d\d\d)+|\d*)(?:[{mark}]\d+)?(?:[eE][+-]?\d+)?$"
    for mark, group in GROUPING.items()
}
"""How numbers look under each decimal mark."""

# The parser's blocks have to fit the processor's cache.
_PARSER_BYTES = 1 << 20
_IF_PLAIN = "If quotes are plain text in this file, give --set data.quoting=false."


@dataclass(frozen=True)
class Delimited(TextLayout):
    """A file of delimited cells.

    Attributes:
        marks: Each column's decimal mark, where it is known.
        respelled: Columns whose cells look like numbers with grouping or a decimal comma.
        numeric: The places of the columns that hold numbers in the first rows.
        has_label: If so, a row of bare delimiters is blank. Otherwise it is a row to score.
    """

    delimiter: str
    quoting: bool
    missing_values: tuple[str, ...]
    marks: dict[str, str]
    respelled: frozenset[str]
    numeric: tuple[int, ...]
    has_label: bool

    @property
    def quoted_between(self) -> str | None:
        return self.delimiter if self.quoting else None

    def parse(self, text: Text, wanted: Wanted | None) -> Rows:
        # A category stays as it is written. Until the roles are known, any column may be numbers.
        grouped = (
            self.respelled & _with_role(wanted, "timestamp", "age") if wanted else self.respelled
        )
        wanted = wanted or {name: Column(name=name, role="category") for name in self.names}
        numbers = _with_role(wanted, "number")
        typed = {name for name in numbers - self.respelled if self.marks.get(name) != ","}
        records, rejected = text.filled, list[Rejected]()
        table, swallowing = None, self._swallowing(text)
        if not len(text.strays) and not swallowing:
            table = self._quick_table(text.for_parser(), text, wanted, typed)
        if table is None:
            bad, rejected = self._malformed(text, swallowing)
            records = np.setdiff1d(records, bad, assume_unique=True)
            data = text.for_parser(without=bad)
            table = self._quick_table(data, text, wanted, typed)
            table = self._careful_table(data, wanted) if table is None else table
        if table.num_rows != len(records):
            raise UnreadableError(1, "the quotes from here on cannot be matched up.")

        blank = self._repeated_headers(table, text, records)
        if self.has_label:
            blank += self._blank_rows(table, text, records)
        if blank:
            kept = np.delete(np.arange(len(records)), blank)
            table, records = table.take(kept), records[kept]
        for place, name in enumerate(wanted):
            if name in self.marks and name in numbers | grouped and table[name].type == pa.binary():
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

    def _malformed(self, text: Text, swallowing: list[int]) -> tuple[np.ndarray, list[Rejected]]:
        """The records that the parser must not see, and those of them that are not blank."""
        widths = text.widths(self.delimiter)
        reasons = {
            index: f"the row should have {len(self.names)} cells, but has {widths[index]}."
            for index in text.filled[widths[text.filled] != len(self.names)].tolist()
        }
        for index in np.searchsorted(text.record_ends, text.strays, side="right").tolist():
            reasons[index] = f"a quote opens a cell and never closes it at its end. {_IF_PLAIN}"
        reasons |= dict.fromkeys(swallowing, "")
        rejected = []
        for index, reason in sorted(reasons.items()):
            line, row = text.locate(index)
            if not reason:
                lost = text.record(index).splitlines()
                reason = (
                    f"two quotes make one cell of {len(lost):,} lines that look like rows. "
                    f"{_IF_PLAIN} If it is one cell, take its line breaks out."
                )
                rejected += [
                    Rejected(line + n, None, reason, x.decode()) for n, x in enumerate(lost) if x
                ]
            elif row.strip(f" \t\x1a{self.delimiter}") and not self._is_header(text, index):
                if self.quoting and '\\"' in row and not self.text.backslashes:
                    reason = "a backslash escapes a quote. Give --set data.quoting=backslash."
                rejected.append(Rejected(line, None, reason, row))
        return np.array(sorted(reasons), np.intp), rejected

    def _swallowing(self, text: Text) -> list[int]:
        """The records in which unrelated quotes enclose lines that are rows of their own."""
        if not text.quoted or len(text.record_ends) == len(text.line_ends):
            return []

        def is_row(line: bytes) -> bool:
            cells = line.split(self.delimiter.encode())
            return len(cells) == len(self.names) and not any(
                re.fullmatch(rb"\D*[^\d\s]\D*", cells[place]) and not self._is_missing(cells[place])
                for place in self.numeric
            )

        marks = np.flatnonzero(text.bytes == ord(self.delimiter))
        counts = np.diff(np.searchsorted(marks, text.record_ends), prepend=0)
        spans = np.diff(np.searchsorted(text.line_ends, text.record_ends), prepend=0)
        found = []
        for index in np.flatnonzero((spans > 1) & (counts >= 2 * (len(self.names) - 1))).tolist():
            rows = [is_row(line) for line in text.record(index).splitlines() if line]
            if sum(rows) > max(len(rows) / 2, 1):
                found.append(index)
        return found

    def _is_missing(self, cell: bytes) -> bool:
        return cell.decode().strip() in self.missing_values

    def _repeated_headers(self, table: pa.Table, text: Text, records: np.ndarray) -> list[int]:
        """The rows at which another export was joined on."""
        if len(self.names) == 1 or pa.float64() in table.schema.types:
            return []
        spellings = pa.array(
            before + spell(name)
            for name in self.names
            for spell in (str, str.lower, str.upper, str.title)
            for before in ("", " ", "\ufeff")
        ).cast(pa.binary())
        hits = [np.asarray(pc.is_in(column, spellings)) for column in table.columns[:3]]
        rows = np.flatnonzero(np.sum(hits, axis=0) >= (len(hits) + 1) // 2).tolist()
        return [row for row in rows if self._is_header(text, records[row])]

    def _is_header(self, text: Text, index: int) -> bool:
        """Whether a record repeats the header. A header that differs from it is an error."""
        line, row = text.locate(index)
        cells = [fold(cell.strip('\ufeff "')) for cell in row.split(self.delimiter)]
        names = [re.sub(r"^unnamed\d+$", "", fold(name)) for name in self.names]
        words = {cell for cell in cells if re.search(r"[^\W\d]", cell)}
        numbers = set(cells) - words - {""}
        if not numbers <= set(names) or len(words & set(names)) <= max(len(words) / 2, 1):
            return False
        if list(filter(None, cells)) == list(filter(None, names)):
            return True
        raise UnreadableError(
            line,
            "a second header has other columns than the first, or another order. "
            "Give each export as a file of its own.",
        )

    def _blank_rows(self, table: pa.Table, text: Text, records: np.ndarray) -> list[int]:
        """The rows of bare delimiters that spreadsheets leave."""
        filler = f' \t\r\n"{self.delimiter}'.encode()
        starts, ends = text.record_starts[records], text.record_ends[records]
        rows = np.arange(table.num_rows)
        # Few rows that hold a value pass for blank at both ends and in the middle.
        for offsets in (starts, starts + 1, (starts + ends) // 2, ends - 2):
            found = text.bytes.take(offsets[rows], mode="clip")
            rows = rows[np.isin(found, list(filler)) | (ends - starts < 3)[rows]]
        return [row for row in rows if not text.record(records[row]).strip(filler)]


def _with_role(wanted: Wanted, *roles: str) -> set[str]:
    return {name for name, column in wanted.items() if column.role in roles}


def _respell(column: pa.ChunkedArray, decimal: str) -> pa.Array:
    """Numbers with a decimal point and no grouping. Other cells stay as they are."""
    encoded = column.combine_chunks().dictionary_encode()
    text = pc.ascii_trim_whitespace(encoded.dictionary.view(pa.string()))
    plain = pc.replace_substring(pc.replace_substring_regex(text, GROUPING[decimal], ""), ",", ".")
    text = pc.if_else(pc.match_substring_regex(text, SPELLINGS[decimal]), plain, text)
    return pa.DictionaryArray.from_arrays(encoded.indices, text.view(pa.binary()))

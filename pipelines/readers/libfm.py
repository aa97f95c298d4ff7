"""libFM and libSVM text: a label, then `index:value` entries."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from normdnn_keras.config.data import DataConfig
from normdnn_keras.pipelines.features import cells
from normdnn_keras.pipelines.readers.base import Rejected, Rows, Wanted
from normdnn_keras.pipelines.readers.lines import Text
from normdnn_keras.pipelines.readers.text import TextFile, TextLayout

ENTRIES = "features"
"""The column that holds all of a row's entries."""

_ENTRY = rf"^\d+:{cells.DECIMAL}$"
_ONE_HOT = r":\+?1(?:\.0*)?$"
_LINE = re.compile(
    rf"\s*(?:{cells.DECIMAL}\s+)?(?:qid:\S+\s+)?\d+:{cells.DECIMAL}(?:\s|$)".encode()
)


def field_names(count: int) -> list[str]:
    """The columns of rows that all have `count` one-hot entries."""
    return [f"f{place}" for place in range(1, count + 1)]


def count_fields(rows: pa.Array) -> int:
    """How many one-hot entries every cell of `ENTRIES` has, or 0 if they are not so alike."""
    entries = pc.split_pattern(rows, " ")
    counts = pc.list_value_length(entries).unique()
    is_fixed = len(counts) == 1 and cells.matches(entries.flatten().unique(), _ONE_HOT).all()
    return counts[0].as_py() if is_fixed else 0


def is_libfm(head: bytes) -> bool:
    """Whether the first lines are libFM's."""
    lines = [line for line in head.splitlines()[:50] if line.strip() and line[:1] != b"#"]
    bare = [re.fullmatch(cells.DECIMAL.encode(), line.strip()) is not None for line in lines]
    full = [_LINE.match(line) is not None for line in lines]
    return any(full) and (full[0] or bare[0]) and 2 * (sum(full) + sum(bare)) >= len(lines)


@dataclass(frozen=True)
class LibFM(TextLayout):
    """A libFM file. Its columns are the label, and either `ENTRIES` or one for each position."""

    @classmethod
    def sniff(cls, file: TextFile, config: DataConfig) -> "LibFM":
        listed = [column.name for column in config.columns]
        count = sum(re.fullmatch(r"f\d+", name) is not None for name in listed)
        is_fixed = count and config.label in listed and ENTRIES not in listed
        fields = field_names(count) if is_fixed else [ENTRIES]
        return cls((config.label or "label", *fields), file)

    def parse(self, text: Text, wanted: Wanted | None) -> Rows:
        offsets = np.concatenate([[0], text.record_ends]).astype(np.int32)
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(text.data)]
        lines = pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers)
        if b"#" in text.data or b"qid:" in text.data:
            lines = pc.replace_substring_regex(lines, r"(?s)#.*|\bqid:\S+", "")
        lines = pc.ascii_trim_whitespace(lines.view(pa.string()))
        records = np.flatnonzero(cells.is_present(lines))
        split = pc.ascii_split_whitespace(lines.take(records))
        encoded = split.flatten().view(pa.binary()).dictionary_encode()
        words, codes, bounds = encoded.dictionary, np.asarray(encoded.indices), split.offsets
        starts, stops = np.asarray(bounds)[:-1], np.asarray(bounds)[1:]

        # Rows to be scored may come without a label.
        has_label = ~cells.matches(words, ":")[codes[starts]]
        is_entry = np.ones(len(codes), bool)
        is_entry[starts[has_label]] = False
        firsts = starts + has_label
        reasons = self._faults(words, codes, is_entry, firsts, stops)
        rejected = []
        for row, reason in sorted(reasons.items()):
            line, shown = text.locate(records[row])
            rejected.append(Rejected(line, None, reason, shown))
        good = np.delete(np.arange(len(records)), list(reasons))

        label, *fields = self.names
        columns = {label: words.take(pa.array(codes[starts], mask=~has_label)).take(good)}
        if fields == [ENTRIES]:
            offsets = np.concatenate([[0], np.cumsum(stops - firsts)]).astype(np.int32)
            entries = pa.ListArray.from_arrays(offsets, words.take(codes[is_entry]))
            columns[ENTRIES] = pc.binary_join(entries, b" ").take(good)
        else:
            indices = pc.replace_substring_regex(words, ":.*", "")
            for place, name in enumerate(fields):
                columns[name] = indices.take(codes[firsts[good] + place])
        table = pa.table(columns).select(list(wanted or columns))
        return Rows(table, len(lines), lambda row: text.locate(records[good[row]]), rejected)

    def _faults(
        self,
        words: pa.Array,
        codes: np.ndarray,
        is_entry: np.ndarray,
        firsts: np.ndarray,
        stops: np.ndarray,
    ) -> dict[int, str]:
        """Why each malformed row is so."""
        reasons: dict[int, str] = {}
        checks = {_ENTRY: "is not an index:value entry."}
        if ENTRIES not in self.names:
            count = len(self.names) - 1
            fixed = (
                f"the columns f1 to f{count} take {count} entries of value 1. For rows of any "
                f"shape, train with data.columns: [{{name: {ENTRIES}, role: sparse}}]."
            )
            checks = {_ONE_HOT: f"has another value, but {fixed}"} | checks
            for row in np.flatnonzero(stops - firsts != count).tolist():
                reasons[row] = f"the row has {stops[row] - firsts[row]} entries, but {fixed}"
        for pattern, fault in checks.items():
            places = np.flatnonzero(~cells.matches(words, pattern)[codes] & is_entry)
            rows, first = np.unique(np.searchsorted(stops, places, "right"), return_index=True)
            for row, code in zip(rows.tolist(), codes[places[first]], strict=True):
                reasons[row] = f"{cells.show(words[code].as_py())} {fault}"
        return reasons

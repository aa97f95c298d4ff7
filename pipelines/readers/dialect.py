"""Finds a delimited file's delimiter, header and decimal mark in its first lines."""

import csv
import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import zip_longest

from normdnn_keras.config import presets
from normdnn_keras.config.data import DataConfig
from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines.features import cells
from normdnn_keras.pipelines.readers.delimited import GROUPING, SPELLINGS, Delimited
from normdnn_keras.pipelines.readers.lines import Text
from normdnn_keras.pipelines.readers.names import bind, fold
from normdnn_keras.pipelines.readers.text import TextFile

_DELIMITERS = (",", "\t", ";", "|", "\x01")
_HEADER_WITHIN = 50
_DECIMAL_WITHIN = 1000
_DIGITS = r"[+-]?[\d.,]*\d$"


@dataclass(frozen=True)
class _Guess:
    """The first records under one delimiter, and how well that suits them."""

    delimiter: str
    text: Text
    rows: dict[int, list[str]]
    width: int
    hits: dict[int, int]

    @property
    def merit(self) -> tuple[int, bool, int, int]:
        hits = max(self.hits.values(), default=0)
        widths = [len(row) for row in self.rows.values()]
        if self.width == 1 and not hits:
            return 0, False, 0, 0
        return hits, widths[0] == self.width, widths.count(self.width), self.width


def sniff(file: TextFile, head: bytes, config: DataConfig, labelled: bool) -> Delimited:
    """The layout of the delimited file that begins with `head`."""
    file = replace(file, backslashes=config.quoting == "backslash")
    head, quoting = file.unescaped(head), bool(config.quoting)
    known = {fold(name) for name in (config.label, *(c.name for c in config.columns)) if name}
    guess = _best_guess(head, config, known)
    if not guess.rows:
        raise NormDNNError(f"{file.file.name} is empty, but for delimiters. Export it again.")

    # A file without a header is known by the lack of one, so that `predict` takes either kind.
    headerless = not config.header or config.preset in presets.HEADERLESS
    if headerless and guess.merit[0] < min(len(known), 2):
        first, names = 0, _by_position(file, guess, config, labelled)
    else:
        header = _find_header(file, guess)
        first, names = header + 1, _by_header(file, guess, header)
        end = int(guess.text.record_ends[header])
        file = replace(file, start=file.start + end, skipped_lines=len(Text(head[:end]).line_ends))

    stop = min(first + _DECIMAL_WITHIN, len(guess.text.record_ends))
    rows = (_cells(guess.text, index, guess.delimiter) for index in range(first, stop))
    columns = zip_longest(*(row for row in rows if len(row) == len(names)))
    values = {
        name: set(column) - {"", *config.missing_values}
        for name, column in zip(names, columns, strict=False)
    }
    marks, respelled = _find_marks(file, guess.delimiter, values, config)
    has_label = config.label is None or bool(bind([config.label], names))
    return Delimited(
        names,
        file,
        delimiter=guess.delimiter,
        quoting=quoting,
        missing_values=config.missing_values,
        marks=marks,
        respelled=respelled,
        numeric=tuple(
            place for place, name in enumerate(names) if _mostly(values.get(name, set()), _DIGITS)
        ),
        has_label=has_label,
    )


def _best_guess(head: bytes, config: DataConfig, known: set[str]) -> _Guess:
    delimiters = (config.delimiter, *_DELIMITERS) if config.delimiter else _DELIMITERS
    # All that the text lacks would read it alike.
    lacking = [delimiter for delimiter in delimiters if delimiter.encode() not in head]
    guesses: list[_Guess] = []
    for delimiter in dict.fromkeys(x for x in delimiters if x in lacking[:1] or x not in lacking):
        guesses.append(guess := _guess(head, delimiter, bool(config.quoting), known))
        if guess.merit[0] == len(known) > 2:
            return guess
    guess = max(guesses, key=lambda guess: guess.merit)
    is_as_good = guesses[0].width > 1 and guesses[0].merit[0] == guess.merit[0]
    return guesses[0] if config.delimiter and is_as_good else guess


def _guess(head: bytes, delimiter: str, quoting: bool, known: set[str]) -> _Guess:
    text = Text(head, delimiter if quoting else None)
    rows = {int(index): _cells(text, index, delimiter) for index in text.filled[:_HEADER_WITHIN]}
    # Excel's `sep=;` says what the rows show anyway.
    rows = {index: row for index, row in rows.items() if not row or not row[0].startswith("sep=")}
    rows = {index: row for index, row in rows.items() if any(row)} or {
        index: row for index, row in rows.items() if len(row) > 1
    }
    hits = {index: len(known & set(map(fold, row))) for index, row in rows.items()}
    widths = Counter(len(row) for row in rows.values())
    width = max(widths, key=lambda width: (widths[width], width), default=1)
    return _Guess(delimiter, text, rows, width, hits)


def _cells(text: Text, index: int, delimiter: str) -> list[str]:
    record = text.record(index).decode()
    try:
        quoted = text.quoted and '"' in record
        reader = csv.reader([record], delimiter=delimiter, skipinitialspace=delimiter != " ")
        return [cell.strip() for cell in (next(reader) if quoted else record.split(delimiter))]
    except csv.Error:
        return []


def _by_position(
    file: TextFile, guess: _Guess, config: DataConfig, labelled: bool
) -> tuple[str, ...]:
    columns, width = config.columns, guess.width
    choices = [columns]
    if not labelled:
        choices += [tuple(c for c in columns if c.name != config.label), config.features]
    for choice in choices:
        if len(choice) == width:
            return tuple(column.name for column in choice)
    if width == len(columns) + 1 and not any(row[-1] for row in guess.rows.values() if row):
        return (*(column.name for column in columns), f"unnamed_{width}")
    owner = f"the {config.preset} preset" if config.preset else "data.columns"
    raise NormDNNError(
        f"{file.file.name} has no header and {width} columns, but {owner} has {len(columns)}."
        + (f" Is the label {config.label!r} missing?" if width == len(columns) - 1 else "")
    )


def _find_header(file: TextFile, guess: _Guess) -> int:
    """The record with the most known names, or else the first that fills the table's width."""
    full = [
        index
        for index, row in guess.rows.items()
        if len(row) >= guess.width - 1 and 2 * sum(map(bool, row)) > guess.width
    ]
    best = max(guess.hits, key=lambda index: guess.hits[index])
    header = best if guess.hits[best] else next(iter(full or guess.rows))
    for index in full:
        is_data = any(re.fullmatch(cells.DECIMAL, cell) for cell in guess.rows[index])
        if index < header and is_data and len(guess.rows[index]) == guess.width:
            if guess.hits[best] == 1 and header != full[0] + 1:
                return full[0]  # The one known name was a cell's value.
            raise NormDNNError(
                f"{file.file.name}, line {guess.text.locate(index)[0]}: a row stands above the "
                f"header on line {guess.text.locate(header)[0]}. Put the header first."
            )
    return header


def _by_header(file: TextFile, guess: _Guess, header: int) -> tuple[str, ...]:
    names = list(guess.rows[header])
    if "\0" in "".join(names):
        raise NormDNNError(
            f"{file.file.name}: the header is not {file.encoding} text. If this is a text file, "
            "save it as UTF-8 or set data.encoding."
        )
    # A delimiter may trail the header alone, or the rows alone.
    below = [row for index, row in guess.rows.items() if index > header]
    widths = Counter(map(len, below)).most_common(1)
    width = widths[0][0] if widths else len(names)
    if not any(names[width:]):
        del names[width:]
    if not any(any(row[len(names) :]) for row in below if len(row) == width):
        names += [""] * (width - len(names))
    return tuple(name or f"unnamed_{place}" for place, name in enumerate(names, start=1))


def _find_marks(
    file: TextFile, delimiter: str, values: dict[str, set[str]], config: DataConfig
) -> tuple[dict[str, str], frozenset[str]]:
    """Each column's decimal mark where it is known, and the columns that visibly need it."""
    numbers = [column.name for column in config.columns if column.role == "number"]
    declared = set(bind(numbers, list(values)).values())
    fits = {
        mark: {name for name, seen in values.items() if _mostly(seen, spelling)}
        for mark, spelling in SPELLINGS.items()
    }
    points, commas = fits["."] - fits[","], fits[","] - fits["."]
    # Outside a semicolon file, `728,90` in a column of unknown role may as well be a pair.
    if delimiter != ";" and config.decimal != ",":
        commas &= declared
    # A column's own values decide first, then the rest of the file, then the setting.
    usual = config.decimal if bool(points) == bool(commas) else "." if points else ","
    marks: dict[str, str] = dict.fromkeys(values, usual) if usual else {}
    marks |= dict.fromkeys(points, ".") | dict.fromkeys(commas, ",")

    respelled = set()
    for name in sorted(fits["."] | fits[","]):
        mark = marks.get(name)
        dotted = [value for value in values[name] if "." in value]
        if mark is None and dotted and delimiter == ";":
            raise NormDNNError(
                f"{file.file.name}, column {name!r}: the point in {min(dotted)!r} may mark "
                "decimals or thousands. Set data.decimal to '.' or ','."
            )
        if mark is None or name not in fits[mark]:
            continue
        telling = GROUPING[mark] + ("|," if mark == "," else "")
        if mark == "." and name not in declared and not config.decimal:
            # Groups that all have three digits, such as `300,250`, may as well be a list.
            telling = rf"^[+-]?\d\d?{telling}"
        if any(map(re.compile(telling).search, values[name])):
            respelled.add(name)
    return marks, frozenset(respelled)


def _mostly(values: set[str], spelling: str) -> bool:
    """Whether the values fit a spelling, but for a few that are no numbers in any."""
    pattern, misfits = re.compile(spelling), 0
    for value in values:
        if not pattern.match(value):
            misfits += 1
            if misfits > len(values) // 10 or re.match(_DIGITS, value):
                return False
    return bool(values)

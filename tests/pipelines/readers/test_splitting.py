"""Cutting a file anywhere yields each row exactly once."""

import csv
import io
import json
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines.readers import lines, plan, resolve
from tests.pipelines.readers.helpers import collect, config_of, load, save

CONFIG = config_of({"row": "number", "a": "category", "b": "category"}, missing_values=())
HEADER = "label,row,a,b\n"
SEEDED = settings(derandomize=True, max_examples=100, deadline=None, database=None)

cell = st.text('ab,"\n\r é', max_size=6)
cuts = st.lists(st.floats(0, 1), max_size=8)
block_rows = st.integers(1, 20)


def read_cut(path, shares, rows, config=CONFIG, limit=64):
    """Reads with a small line limit, so that cuts are found from a part of the file only."""
    (piece,) = plan(resolve(path)[0], config)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lines, "MAX_LINE_BYTES", limit)
        pieces = piece.layout.split_at([int(share * piece.stop) for share in shares])
        return collect([replace(piece, block_rows=rows) for piece in pieces], config)


@SEEDED
@given(
    st.lists(st.tuples(cell, cell), min_size=1, max_size=40),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    cuts,
    block_rows,
)
def test_quoted_rows(tmp_path_factory, rows, quoting, ending, shares, block):
    text = HEADER
    for number, row in enumerate(rows):
        out = io.StringIO()
        csv.writer(out, quoting=quoting).writerow([1, number, *row])
        text += out.getvalue().removesuffix("\r\n") + ending
    result = read_cut(save(tmp_path_factory.getbasetemp(), text), shares, block)
    assert result.rejected == []
    assert result.columns["row"] == list(range(len(rows)))
    for place, name in enumerate("ab"):
        assert result.columns[name] == [row[place].strip().encode() for row in rows]


@SEEDED
@given(st.lists(st.tuples(cell, cell), min_size=1, max_size=40), cuts, st.integers(8, 30))
def test_any_dirt_is_read_alike_however_it_is_cut(tmp_path_factory, rows, shares, block):
    text = HEADER + "1,0,a,b\n" * 50 + "".join(f"1,{n},{a},{b}\n" for n, (a, b) in enumerate(rows))
    path = save(tmp_path_factory.getbasetemp(), text)
    shares = [1 - share * (len(text) - 400) / len(text) for share in shares]
    whole, cut = read_cut(path, [], 10_000), read_cut(path, shares, block)
    assert cut == whole
    for row in cut.rejected:
        assert text.encode().splitlines()[row.line - 1] == row.text.encode().splitlines()[0]


@settings(SEEDED, max_examples=30)
@given(st.lists(cell, min_size=1, max_size=20), cuts, block_rows)
def test_json_lines(tmp_path_factory, values, shares, block):
    rows = [{"label": 1, "row": n, "a": value, "b": None} for n, value in enumerate(values)]
    path = save(tmp_path_factory.getbasetemp(), "\n".join(map(json.dumps, rows)))
    result = read_cut(path, shares, block, limit=128)
    assert result.columns["row"] == list(range(len(rows)))
    assert result.columns["a"] == [value.strip().encode() for value in values]


def test_a_stray_quote_spoils_one_row_only(tmp_path):
    rows = [f"1,{number},a,b\n" for number in range(300)]
    rows[10], rows[200] = '1,10,"a,b\n', '1,200,5" wide,b\n'
    result = load(save(tmp_path, HEADER + "".join(rows)), CONFIG, piece_bytes=500)
    assert result.columns["row"] == [number for number in range(300) if number != 10]
    assert [row.line for row in result.rejected] == [12]


@SEEDED
@given(
    st.lists(st.tuples(*[st.text('a "\\', max_size=4)] * 2), min_size=1, max_size=30),
    st.sampled_from(",\t"),
    cuts,
    block_rows,
)
def test_rows_read_and_reported_are_the_rows_written(tmp_path_factory, rows, mark, shares, block):
    rows = [("a", "b")] * 3 + rows
    text = HEADER + "".join(f"1,{number},{a},{b}\n" for number, (a, b) in enumerate(rows))
    path = save(tmp_path_factory.getbasetemp(), text.replace(",", mark))
    result = read_cut(path, shares, block)
    numbers = result.columns["row"] + [row.line - 2 for row in result.rejected]
    assert sorted(numbers) == list(range(len(rows)))
    plain = load(path, CONFIG.model_copy(update={"quoting": False}))
    assert plain.columns["a"] == [a.strip().encode() for a, _ in rows]


def test_rows_between_two_unrelated_quotes_are_each_reported(tmp_path):
    rows = [f"1\t{number}\ta\tb\n" for number in range(300)]
    rows[10], rows[200] = '1\t10\ta\t"best tv\n', '1\t200\ta\tscreen 55"\n'
    path = save(tmp_path, HEADER.replace(",", "\t") + "".join(rows))
    assert [row.line for row in load(path, CONFIG).rejected] == list(range(12, 203))
    with pytest.raises(NormDNNError, match=r"line 12: two quotes.*data.quoting=false"):
        load(path, CONFIG, labelled=False)

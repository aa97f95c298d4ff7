import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from normdnn_keras.config.data import Column, DataConfig
from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines.features.cells import CELLS
from tests.support import to_cells


def convert(values, role="category", **options):
    return to_cells(values, Column(name="x", role=role, **options), DataConfig())


@pytest.mark.parametrize(
    "values",
    [
        [12, None],
        [12.0, float("nan")],
        [" 12\t", "NA"],
        ["12.0", ""],
        [b"12", pd.NA],
        [Decimal("12.00"), None],
        np.float32([12, np.nan]),
        np.array(["12", "null"]),
        pd.Series([12, None], dtype="Int64"),
        pd.Series(["12", None], dtype="category"),
        pa.chunked_array([pa.array([v], pa.string()).dictionary_encode() for v in ("12", None)]),
        pa.array(["x", "12", None], pa.large_string())[1:],
        pa.array(["12", None], pa.string_view()),
        [[12], []],
    ],
)
def test_an_id_is_the_same_from_every_type(values):
    cells = convert(values)
    assert cells.type == CELLS
    assert cells.to_pylist() == [b"12", b""]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([], []),
        ([2**64 - 1, 2**53 + 1], [b"18446744073709551615", b"9007199254740993"]),
        (["007", "1.50", "12.00", "Ab", "a\nb"], [b"007", b"1.50", b"12.00", b"Ab", b"a\nb"]),
        ([b"\xff ", "\udcfe", 1, 2.5], [b"\xff", b"\xfe", b"1", b"2.5"]),
        ([True, False], [b"1", b"0"]),
        (["true", "FALSE"], [b"1", b"0"]),
        (np.float32([0.1]), [b"0.1"]),
    ],
)
def test_tokens(values, expected):
    assert convert(values).to_pylist() == expected


def test_lists_are_joined():
    cells = convert([["a", " b"], None, ["c"]], "multi", separator=";")
    assert cells.to_pylist() == [b"a;b", b"", b"c"]
    assert convert([["1:1", "4:0.5"]], "sparse").to_pylist() == [b"1:1 4:0.5"]


def test_numbers():
    cells = convert([" +2.5", "1e400", "-inf", "", "N/A", "?", "-", "true"], "number")
    assert (cells.type, cells.null_count) == (pa.float32(), 0)
    np.testing.assert_array_equal(cells, [2.5, np.inf, -np.inf, *[np.nan] * 4, 1])
    np.testing.assert_array_equal(convert([2**62, None], "number"), [2**62, np.nan])


@pytest.mark.parametrize(
    "values",
    [
        [datetime.datetime(2024, 1, 31, 22), None],
        pd.Series(pd.to_datetime(["2024-02-01T00:00+02:00", None])),
        ["31 Jan 2024 10:00 PM", "NaT"],
        ["1/31/2024 22:00", "0000-00-00 00:00:00"],
    ],
)
def test_typed_times_and_clear_spellings_become_iso(values):
    assert convert(values, "timestamp").to_pylist() == [b"2024-01-31 22:00:00", b""]


@pytest.mark.parametrize(
    ("values", "role", "options", "message"),
    [
        (["1", "1,5"], "number", {}, "'1,5' is not a number"),
        ([2.0**60], "category", {}, "lost digits"),
        (["1.23457E+18"], "category", {}, "lost digits"),
        (["01/02/2024"], "timestamp", {}, "'01/02/2024' is no time, or an ambiguous one"),
        (["01/31/2024"], "timestamp", {"format": "%d/%m/%Y"}, "format %d/%m/%Y"),
        ([["a"] * 4097], "multi", {}, "limit of 4,096"),
        (["1:1 2"], "sparse", {}, "index:value"),
        ([{"a": 1}], "category", {}, "struct"),
    ],
)
def test_unreadable_values_are_named(values, role, options, message):
    with pytest.raises(NormDNNError, match=f"Column 'x'.*{message}"):
        convert(values, role, **options)

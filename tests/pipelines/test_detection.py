import gzip

import numpy as np
import pandas as pd
import pytest

from normdnn_keras.config import presets
from normdnn_keras.config.data import Column, DataConfig
from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines.detection import infer, overview
from normdnn_keras.pipelines.readers import resolve
from tests.pipelines.readers.helpers import load, save

ROWS = 4000
draw = np.random.default_rng(0)
ENTITY = draw.integers(200, size=ROWS)
LABEL = (draw.random(ROWS) < draw.random(200)[ENTITY]).astype(int)
TIMES = pd.Series(pd.to_datetime(1_700_000_000 + draw.integers(10**7, size=ROWS), unit="s"))
PRICES = draw.lognormal(3, 1, ROWS).round(2)


def pick(*values):
    return [values[index] for index in draw.integers(len(values), size=ROWS)]


def inferred(columns, /, check_leaks=True, **settings):
    sources = resolve({"label": LABEL, "other": pick("a", "b"), **columns})
    config = infer(sources, DataConfig(**settings), check_leaks=check_leaks)
    assert infer(sources, config, check_leaks=check_leaks) == config
    assert all(column.reason for column in config.columns)
    return config


def column_of(config, name):
    return next(column for column in config.columns if column.name == name)


CASES = {
    "counts": ("x", draw.geometric(0.05, ROWS), "number"),
    "counts in steps": ("x", 5 * draw.poisson(30, ROWS), "number"),
    "fractions": ("x", PRICES, "number"),
    "numbers with dirt": ("x", ["#DIV/0!", "?", *map(str, PRICES[2:])], "number"),
    "few, named as a count": ("clickCount", draw.integers(4, size=ROWS), "number"),
    "few integers": ("x", draw.integers(4, size=ROWS), "category"),
    "scattered ids": ("x", draw.integers(10**6, size=90)[ENTITY % 90], "category"),
    "ids of uneven frequency": ("x", draw.permutation(99)[draw.zipf(1.3, ROWS) % 99], "category"),
    "ids that only the label shows": ("x", ENTITY, "category"),
    "named ids": ("userID", draw.integers(1000, size=ROWS), "category"),
    "ids in the range of epochs": ("ad_id", 1_600_000_000 + ENTITY * 1000, "category"),
    "leading zeros": ("x", [f"{n:05}" for n in draw.geometric(0.01, ROWS)], "category"),
    "hex": ("x", [f"{n:08x}" for n in draw.integers(2**32, size=200)[ENTITY]], "category"),
    "versions": ("x", [f"{n % 9 + 1}.{n % 12 + 1}.{n % 7 + 10}" for n in ENTITY], "category"),
    "prose": ("x", [f"Film {n}, The" if n % 3 else f"Film {n}" for n in ENTITY], "category"),
    "tags": ("x", pick("a|b", "b", "c|a|b", ""), "multi"),
    "row numbers": ("x", np.arange(ROWS), "drop"),
    "unique text": ("x", [f"r{n}" for n in range(ROWS)], "drop"),
    "constant": ("x", ["a"] * ROWS, "drop"),
    "constant or missing": ("x", pick("a", None), "category"),
    "empty": ("x", [None] * ROWS, "drop"),
    "vectors": ("x", draw.random((ROWS, 3)).tolist(), "vector"),
    "vectors as text": ("x", ["|".join(map(str, x)) for x in draw.random((ROWS, 3))], "vector"),
    "unnamed ten-digit ids": ("x", 1_000_000_000 + ENTITY * 1001, "category"),
    "unnamed epochs": ("x", TIMES.astype("int64"), "timestamp"),
    "named codes": ("Browser", draw.geometric(0.2, ROWS), "category"),
    "declared codes": ("x", pd.Categorical(draw.geometric(0.05, ROWS)), "category"),
    "digits declared as text": ("x", draw.geometric(0.05, ROWS).astype(str), "category"),
    "a repeated index": ("Unnamed: 0", np.arange(ROWS) % 500, "drop"),
    "padded lists": ("x", [f"{n},{n % 7},0,0" for n in ENTITY], "multi"),
    "words that recombine": (
        "x",
        [" ".join(draw.choice([*"abcdefg"], n % 4)) for n in ENTITY],
        "multi",
    ),
    "weighted tokens": ("x", [f"a:{x} b:0.5" for x in PRICES], "sparse"),
    "lists of objects": ("x", [[{"a": 1}]] * ROWS, "drop"),
}


@pytest.mark.parametrize("case", CASES)
def test_roles(case):
    name, values, role = CASES[case]
    assert column_of(inferred({name: values}), name).role == role


@pytest.mark.parametrize("separator", ",; ")
def test_lists_of_ids(separator):
    lists = [separator.join(map(str, draw.integers(10**4, size=n % 6))) for n in ENTITY]
    column = column_of(inferred({"x": lists}), "x")
    assert (column.role, column.separator) == ("multi", separator)


@pytest.mark.parametrize(
    ("name", "written", "expected"),
    [
        ("x", "%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d"),
        ("x", "%d-%b-%Y", "%d-%b-%Y"),
        ("x", "%d/%m/%Y %H:%M", "%d/%m/%Y"),
        ("x", "%m/%d/%Y %I:%M %p", "%m/%d/%Y"),
        ("hour", "%y%m%d%H", "%y%m%d%H"),
        ("day", "%Y%m%d", "%Y%m%d"),
        ("x", "%Y%m%d%H", "%Y%m%d%H"),
        ("x", "%Y%m%d%H%M%S", "%Y%m%d%H%M%S"),
        ("x", "%Y%m%d%H%M%S123", "%Y%m%d%H%M%S"),
        ("time", "%y%m%d%H%M%S", "%y%m%d%H%M%S"),
        ("x", "%Y%m%d_%H%M%S", "%Y%m%d_%H%M%S"),
        ("x", "%Y-%m-%d-%H", "%Y-%m-%d-%H"),
        ("time", "%H%M", "%H%M"),
        ("x", "%H:%M:%S", "%H:%M"),
        ("x", "%I:%M %p", "%H:%M"),
    ],
)
def test_time_formats(name, written, expected):
    column = column_of(inferred({name: TIMES.dt.strftime(written)}), name)
    assert (column.role, column.format) == ("timestamp", expected)


@pytest.mark.parametrize(
    ("name", "values", "message", "remedy"),
    [
        (
            "x",
            pick("01/01/2024 10:00", "01/01/2024 11:00"),
            "may be",
            {"role": "timestamp", "format": "%d/%m/%Y"},
        ),
        ("date", 45000 + ENTITY, "spreadsheet", {"role": "number"}),
        ("time", TIMES.dt.strftime("%a %b %d %H:%M %Y"), "no known format", {"role": "category"}),
        ("x", [f"${price}" for price in PRICES], "with a unit", {"role": "category"}),
        ("x", [f"{price}".replace(".", ",") for price in PRICES], "decimal", {"role": "category"}),
        ("x", pick("['a', 'b']", "[]", "['c']"), "printed lists", {"role": "category"}),
        ("x", pick("{a,b}", "{}", "{c}"), "printed lists", {"role": "category"}),
        ("x", pick("a:0.5|b:0.25", "c:0.1"), "with weights", {"role": "multi"}),
    ],
)
def test_doubtful_columns_stop_until_their_role_is_stated(name, values, message, remedy):
    with pytest.raises(NormDNNError, match=f"Column '{name}'.*{message}"):
        inferred({name: values})
    config = inferred({name: values}, columns=[Column(name=name, **remedy)])
    assert [column.role for column in config.features] == ["category", remedy["role"]]


@pytest.mark.parametrize(
    ("delimiter", "mark", "spelled"),
    [(";", None, "{:.2f}"), ("\t", ",", "{:.2f}"), (",", ",", '"{:.2f}"')],
)
def test_decimal_commas(tmp_path, delimiter, mark, spelled):
    rows = (
        f"{y}{delimiter}{spelled.format(x).replace('.', ',')}\n"
        for y, x in zip(LABEL, PRICES, strict=True)
    )
    path = save(tmp_path, f"label{delimiter}x\n" + "".join(rows))
    config = infer(resolve(path), DataConfig(decimal=mark))
    assert load(path, config).columns["x"] == np.float32(PRICES).tolist()


def test_a_column_that_is_constant_or_empty_in_the_sample_only_is_kept(tmp_path):
    text = "label,campaign,coupon\n" + "0,a,\n1,a,\n" * 100_000 + "1,b,c\n"
    config = infer(resolve(save(tmp_path, gzip.compress(text.encode()))), DataConfig())
    assert [column.name for column in config.features] == ["campaign", "coupon"]


@pytest.mark.parametrize(
    "leak",
    [
        LABEL * 3 + draw.integers(3, size=ROWS),
        LABEL + draw.random(ROWS),
        np.where(LABEL, TIMES.astype(str), ""),
        np.where(draw.random(ROWS) < 0.003, 1 - LABEL, LABEL),
    ],
)
def test_a_leak_stops_the_run_until_it_is_dropped_or_confirmed(leak):
    with pytest.raises(NormDNNError, match=r"'x' all but gives away.*--drop 'x'.*allow_leak"):
        inferred({"x": leak})
    noted = inferred({"x": leak}, check_leaks=False)
    assert "gives away" in column_of(noted, "x").reason
    with pytest.raises(NormDNNError, match="gives away"):
        inferred({"x": leak}, **noted.model_dump())
    assert column_of(inferred({"x": leak}, drop=["x"]), "x").role == "drop"
    assert column_of(inferred({"x": leak}, allow_leak=["x"]), "x").role != "drop"


def test_strong_features_and_unique_ids_are_no_leak():
    columns = {"strong": LABEL * 2.3 + draw.normal(size=ROWS), "key": np.arange(ROWS)}
    config = inferred(columns, columns=[Column(name="key", role="category")])
    assert len(config.features) == 3


@pytest.mark.parametrize(
    ("values", "settings", "scale", "expected"),
    [
        (["1", "-1", "+1"], {}, "-1/1", [1, 0, 1]),
        (["Yes", "NO", "true"], {}, "0/1", [1, 0, 1]),
        ([1.0, 0.0, 0.0], {}, "0/1", [1, 0, 0]),
        (["Click", "view", "skip"], {"positive": "click"}, "0/1", [1, 0, 0]),
        ([2, 1, 2], {"positive": 2}, "0/1", [1, 0, 1]),
        ([-1, 1, -1], {"missing_values": ["-1"]}, "-1/1", [0, 1, 0]),
        ([0, 1, 2], {}, "count", [0, 1, 1]),
        ([5, 3.5, 4], {"threshold": 4}, "0/1", [1, 0, 1]),
        ([0.25, 0, 1], {}, "rate", [0.25, 0, 1]),
        ([1, None, 1], {"blank_is_negative": True}, "0/1", [1, 0, 1]),
        ([0.5, 3, -1], {"labels": "real"}, "real", [0.5, 3, -1]),
    ],
)
def test_labels(values, settings, scale, expected):
    table = {"Is Clicked": values, "x": ["a", "b", "c"]}
    config = infer(resolve(table), DataConfig(**settings))
    assert (config.label, config.labels) == ("Is Clicked", scale)
    assert load(table, config).columns["label"] == expected


@pytest.mark.parametrize(
    ("columns", "settings", "message"),
    [
        ({}, {"label": "labl"}, "no label column 'labl'.*Did you mean 'label'"),
        ({}, {"drop": ["x"]}, "no column to drop 'x'"),
        ({}, {"weight": "x"}, "no weight column 'x'"),
        ({}, {"context": ["label"]}, "context column 'label' is no feature"),
        ({}, {"drop": ["other"]}, "No column is left"),
        ({}, {"time": "other"}, "no known format"),
        ({}, {"positive": "yes"}, "is never 'yes'"),
        ({}, {"columns": [{"name": "x", "role": "number"}]}, "no column 'x'"),
        ({"label": ENTITY % 5}, {}, "data.threshold.*'real'"),
        ({"label": ENTITY % 2 + 1}, {}, "Set data.positive to the value that means a click.$"),
        ({"label": pick(1, None)}, {}, "data.blank_is_negative"),
        ({"label": ENTITY % 5}, {"threshold": 9}, "all on one side"),
        ({"clicks": ENTITY % 5}, {"label": "clicks", "positive": 1}, "Remove that setting"),
        ({"x": pd.to_timedelta(ENTITY, "s")}, {}, "'x' holds durations"),
        ({"x": pd.to_timedelta(ENTITY, "h").astype(str)}, {}, "'x' holds durations"),
        ({"label": [None] * ROWS}, {}, "always missing"),
    ],
)
def test_mistakes_are_named(columns, settings, message):
    with pytest.raises(NormDNNError, match=message):
        inferred(columns, **settings)


@pytest.mark.parametrize(
    ("text", "message"),
    [("a,b\n1,2\n", "with --label"), ("label,b\n", "has no rows"), ("1,a\n0,b\n", "--preset")],
)
def test_files_without_a_label_or_rows(tmp_path, text, message):
    with pytest.raises(NormDNNError, match=message):
        infer(resolve(save(tmp_path, text)), DataConfig())


def test_a_context_column_is_kept_although_it_is_constant():
    assert column_of(inferred({"x": ["a"] * ROWS}, context=["x"]), "x").role == "category"


def test_a_full_list_of_columns_takes_in_no_new_one():
    config = inferred({"new": PRICES}, **inferred({}).model_dump())
    assert [column.name for column in config.features] == ["other"]


@pytest.mark.parametrize(("preset", "features"), [("criteo", 39), ("avazu", 22), ("malware", 81)])
def test_presets_yield_to_the_configuration(preset, features):
    *_, last = columns = presets.apply(DataConfig(preset=preset)).features
    assert len(columns) == features
    own = Column(name=last.name, role="category", hash_buckets=100)
    assert presets.apply(DataConfig(preset=preset, columns=(own,))).features == (*columns[:-1], own)


def test_types_that_parquet_declares_are_honoured(tmp_path):
    frame = pd.DataFrame({"label": LABEL, "x": pd.Categorical(draw.geometric(0.05, ROWS))})
    pd.concat([frame, frame]).to_parquet(tmp_path / "log.parquet")
    config = infer(resolve(tmp_path / "log.parquet"), DataConfig())
    assert [(column.name, column.role) for column in config.features] == [("x", "category")]


@pytest.mark.parametrize(
    ("columns", "token"),
    [
        ({"x": pick("NA", "DE", "FR")}, b"NA"),
        ({"x": pick("NA", "Europe", None), "price": pick("NA", "1.5", "2.5")}, b"NA"),
        ({"x": pick("NA", "phone", "tablet")}, b""),
        ({"x": pick("NA", "DE", "FR"), "price": pick("NA", "1.5", "2.5")}, b""),
    ],
)
def test_na_is_a_value_where_the_log_shows_it(columns, token):
    read = load({"label": LABEL, "other": LABEL, **columns}, inferred(columns))
    assert read.columns["x"][columns["x"].index("NA")] == token
    assert not read.rejected


def test_the_overview_marks_guesses():
    columns = {"x": draw.geometric(0.05, ROWS), "price": PRICES, "token": ["secret"] * ROWS}
    lines = list(overview(inferred(columns)))
    assert lines[:3] == ["Label: label", "Categories: other", "Numbers: x?, price"]
    assert lines[-1] == "Leaving out 'token': constant"

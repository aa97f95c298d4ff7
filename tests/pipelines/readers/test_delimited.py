import bz2
import gzip
import lzma

import pyarrow as pa
import pytest

from normdnn_keras.config.data import DataConfig
from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines.detection import infer
from normdnn_keras.pipelines.readers import resolve
from normdnn_keras.pipelines.readers.lines import MAX_LINE_BYTES
from tests.pipelines.readers.helpers import config_of, load, save

CONFIG = config_of({"ad id": "category", "price": "number"})
CLEAN = 'label,ad id,price\n1,"é, b",1234.5\n0,007,\n1,12,-0.25\n'
FEATURES = {"ad id": ["é, b".encode(), b"007", b"12"], "price": [1234.5, None, -0.25]}
RAW = CLEAN.encode()

VARIANTS = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 big-endian, gzip": gzip.compress(("\ufeff" + CLEAN).encode("utf-16-be")),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final line end": CLEAN.strip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n  \n,,\n"),
    "title rows": "Clicks, by ad\nExported,2024-01-01\n,,\n" + CLEAN,
    "sep line": "sep=,\n" + CLEAN,
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "trailing delimiter in rows": CLEAN.replace("\n", ",\n").replace("price,", "price"),
    "padding": 'label , ad id, price\n 1,  "é, b" , 1234.5 \n0 , 007, \n1, 12 , -0.25\n',
    "tabs": "label\tad id\tprice\n1\té, b\t1234.5\n0\t007\t\n1\t12\t-0.25\n",
    "decimal commas": "label;ad id;price\n1;é, b;1.234,5\n0;007;\n1;12;-0,25\n",
    "decimal commas, tabs": "label\tad id\tprice\n1\té, b\t1234,5\n0\t007\t\n1\t12\t-0,25\n",
    "grouping": CLEAN.replace("1234.5", '"1,234.5"'),
    "order and case": 'Price,x,AD_ID,LABEL\n1234.5,,"é, b",1\n,,007,0\n-0.25,,12,1\n',
    "spellings": 'label,ad id,price\nYES,"é, b",1.2345e3\nno,007,?\nTrue,12.0,-.25\n',
    "header repeated": CLEAN.replace("1,12", "\ufeffLabel,Ad Id,Price\n1,12"),
    "gzip members": gzip.compress(RAW[:25]) + gzip.compress(RAW[25:]),
    "bz2": bz2.compress(RAW),
    "xz": lzma.compress(RAW),
    "zstd": pa.compress(RAW, "zstd", asbytes=True),
    "lz4": pa.compress(RAW, "lz4", asbytes=True),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_read_as_the_clean_file(tmp_path, variant):
    path = save(tmp_path, VARIANTS[variant])
    result = load(path, CONFIG)
    assert result.columns == {**FEATURES, "label": [1, 0, 1]}
    assert result.rejected == []
    assert load(path, CONFIG, labelled=False).columns == FEATURES


DIRTY = (
    b'title\nlabel,ad id,price\n1,"two\nlines",1\n0,short\n2,a,1\n\n,a,1\n0,f,abc\n'
    b'1,"open,1\n0,e,inf\n1,5" x,2\n1,a,1,more\n'
)


def test_malformed_rows_are_set_aside_with_their_place(tmp_path):
    result = load(save(tmp_path, DIRTY), CONFIG)
    assert result.columns["ad id"] == [b"two\nlines", b"e", b'5" x']
    assert result.columns["price"] == [1, float("inf"), 2]
    assert [(row.line, row.column, row.text) for row in result.rejected] == [
        (5, None, "0,short"),
        (6, "label", "2,a,1"),
        (8, "label", ",a,1"),
        (9, "price", "0,f,abc"),
        (10, None, '1,"open,1'),
        (13, None, "1,a,1,more"),
    ]
    assert "'abc' is not a number" in result.rejected[3].reason
    assert "never closes" in result.rejected[4].reason


@pytest.mark.parametrize(
    ("cell", "advice"), [('"best" tv', "quoting=false"), ('"a \\"b\\""', "quoting=backslash")]
)
def test_a_quote_that_closes_within_a_cell_is_not_dropped_from_it(tmp_path, cell, advice):
    result = load(save(tmp_path, f"{CLEAN}1,{cell},1\n"), CONFIG)
    assert result.columns["ad id"] == FEATURES["ad id"]
    assert [advice in row.reason for row in result.rejected] == [True]


def test_scoring_names_the_line_of_a_malformed_row_in_a_later_piece(tmp_path):
    path = save(tmp_path, "ad id,price\n" + '"a\nb",1\n' * 500 + "a,oops\n")
    with pytest.raises(NormDNNError, match=r"log.csv, line 1002, column 'price': 'oops'"):
        load(path, CONFIG, labelled=False, piece_bytes=300)


def test_scoring_keeps_a_row_whose_cells_are_all_missing(tmp_path):
    result = load(save(tmp_path, "ad id,price\na,1\n,\nb,2\n"), CONFIG, labelled=False)
    assert result.columns == {"ad id": [b"a", b"", b"b"], "price": [1, None, 2]}


def test_one_column_is_not_split_at_a_separator_in_its_cells(tmp_path):
    path = save(tmp_path, "tags\na|b\nc|d\ne|f\n")
    result = load(path, config_of({"tags": "multi"}), labelled=False)
    assert result.columns == {"tags": [b"a|b", b"c|d", b"e|f"]}


def test_each_column_keeps_the_decimal_mark_that_it_shows(tmp_path):
    path = save(tmp_path, "label;a;b\n1;1,5;0.25\n0;1.234;1.234\n")
    result = load(path, config_of({"a": "number", "b": "number"}, decimal=","))
    assert result.columns["a"] == [1.5, 1234]
    assert result.columns["b"] == pytest.approx([0.25, 1.234])


@pytest.mark.parametrize(
    ("content", "settings", "expected"),
    [
        ("label;ad id;price\n1;a;1.234\n", {"decimal": ","}, (b"a", 1234)),
        ('label,ad id,price\n1,"300,250",0.5\n', {}, (b"300,250", 0.5)),
        ('label\tad id\tprice\n1\t"a\t1\n', {"quoting": False}, (b'"a', 1)),
        ('label,ad id,price\n1,"\\"a\\", b",1\n', {"quoting": "backslash"}, (b'"a", b', 1)),
        ("label,ad id,price\n1,é,1\n", {"encoding": "cp1252"}, ("é".encode(), 1)),
        ('label,ad id,price\n1,"1,001","1,234.5"\n', {}, (b"1,001", 1234.5)),
        ("label ad_id price\n1 a 1\n", {"delimiter": " "}, (b"a", 1)),
        ("1,a,2\n", {"header": False}, (b"a", 2)),
        ("label,ad id,price\n1,é,1\n".encode("cp1252"), {"encoding": "cp1252"}, ("é".encode(), 1)),
        ("label,ad id,price\n1,-9,-9.0\n", {"missing_values": ("-9",)}, (b"", None)),
    ],
)
def test_settings(tmp_path, content, settings, expected):
    columns = load(save(tmp_path, content), CONFIG.model_copy(update=settings)).columns
    assert (*columns["ad id"], *columns["price"]) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (gzip.compress(b"\n"), "is empty"),
        (gzip.compress(RAW)[:-12], "truncated or damaged gzip"),
        (gzip.compress(RAW + b"1,a,1\n" * 200_000)[:-5], "truncated or damaged gzip"),
        (lzma.compress(RAW)[:-20], "truncated or damaged xz"),
        ("click,ad id,price\n1,a,1\n", "no label column 'label'"),
        ("label,ad id,prices\n1,a,1\n", "no column 'price'.*Did you mean 'prices'"),
        ("label,ad id,price,price\n1,a,1,1\n", "2 columns named 'price'"),
        ("0,a,0\n1,b,2\n", "no header"),
        ("1,a,1\n0,b,2\nlabel,ad id,price\n", "line 1: a row stands above the header on line 3"),
        ("label;ad id;price\n1;a;1.234\n", "column 'price'.*'1.234'.*data.decimal"),
        (CLEAN.encode("utf-16-le"), "data.encoding"),
        (CLEAN.encode("utf-16")[:-1], "not valid utf-16"),
        (CLEAN.encode("cp1252"), "line 2: the byte 0xe9 is not UTF-8.*data.encoding"),
        (RAW + b"1,a,1\n" * 100_000 + b"1,\xe9,1\n", "line 100005: the byte 0xe9"),
        (CLEAN + "label,price,ad id\n1,2,3\n", "line 5: a second header"),
        (CLEAN + "label,price,ad id,site\n1,2,3,a\n", "line 5: a second header"),
        ("label ad price\n1 a 2\n", "data.delimiter"),
        ("1::20::3\n0::21::4\n", "'::' separates.*no header"),
        ("1 0:5:1 1:16:0.5\n0 0:2:1 1:9:0.1\n", "libFFM.*none of the formats"),
        ("-1 |u u4 |a bid:0.5\n1 |u u5 |a bid:0.2\n", "Vowpal.*none of the formats"),
        (b"PK\x03\x04\0\0", "zip archive or a spreadsheet"),
        (CLEAN + "1,a,1\n" * 200 + "x" * (MAX_LINE_BYTES + 1), "line 205: .* longer than"),
        (",".join(f"c{n}" for n in range(10_001)), "the limit is 10,000"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 50 else "",
)
def test_refusals_name_the_file_and_the_cause(tmp_path, content, message):
    with pytest.raises(NormDNNError, match=f"log.csv.*{message}"):
        load(save(tmp_path, content), CONFIG)


def test_criteo_is_read_with_or_without_label_and_header(tmp_path):
    row = "\t".join(["3"] * 13 + ["0a1e0000"] * 25 + [""]) + "\n"
    labelled = save(tmp_path, f"1\t{row}0\t{row}", "train.txt")
    config = infer(resolve(labelled), DataConfig(preset="criteo"))
    expected = load(labelled, config).columns
    assert expected.pop("label") == [1, 0]
    assert (expected["I13"], expected["C25"], expected["C26"]) == (
        [3, 3],
        [b"0a1e0000"] * 2,
        [b""] * 2,
    )
    header = "\t".join(column.name for column in config.features) + "\n"
    trailing = labelled.read_text().replace("\n", "\t\n")
    for content in (labelled.read_text(), trailing, row * 2, header + row * 2):
        assert load(save(tmp_path, content), config, labelled=False).columns == expected
    with pytest.raises(NormDNNError, match="Is the label 'label' missing"):
        load(save(tmp_path, row), config)


def test_weight_group_and_time(tmp_path):
    path = save(
        tmp_path,
        "label,x,w,user,at\n1,a,0.5,7.0,1970-01-02\n0,b,-1,8,1970-01-03\n"
        "0,c,2,,1970-01-01T00:00:01.5Z\n1,d,1,9,soon\n1,e,1e39,9,1970-01-03\n",
    )
    settings = DataConfig(weight="w", group="user", time="at", drop=("user", "at"))
    result = load(path, infer(resolve(path), settings))
    assert result.columns == {
        "x": [b"a", b"c"],
        "label": [1, 0],
        "weight": [0.5, 2],
        "group": [b"7", b""],
        "time": [86400, 1],
    }
    assert [(row.line, row.column) for row in result.rejected] == [(3, "w"), (5, "at"), (6, "w")]

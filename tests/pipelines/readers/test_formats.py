import gzip
import pickle
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from normdnn_keras.config.data import Column, DataConfig
from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines.detection import infer
from normdnn_keras.pipelines.readers import plan, resolve
from tests.pipelines.readers.helpers import config_of, every_format, example, load, save, tfrecord

CONFIG = config_of({"id": "category", "x": "number"})


def test_the_same_rows_give_the_same_roles_and_cells_in_every_format(tmp_path):
    draw = random.Random(0)
    rows = [
        {
            "label": draw.random() < 0.4,
            "user_id": 2**62 + draw.randrange(30),
            "ad_id": draw.choice([None, 3, 40, 500]),
            "zip": draw.choice(["00501", "94110", None]),
            "mobile": draw.random() < 0.5,
            "bid €": draw.choice([None, draw.random()]),
            "time": 1_700_000_000 + draw.randrange(10**6),
            "day": draw.choice(["2024-01-30", "2024-02-29"]),
            "query": draw.choice(["a, b", 'the "x"', "one\ntwo", "日本"]),
            "genres": draw.sample(["Comedy", "Drama", "Sci-Fi"], draw.randrange(4)),
        }
        for _ in range(300)
    ]
    roles = dict.fromkeys(rows[0], "category") | {"label": "drop", "bid €": "number"}
    roles |= {"time": "timestamp", "day": "timestamp", "genres": "multi"}
    results = []
    for name, source in every_format(tmp_path, rows).items():
        config = infer(resolve(source), DataConfig())
        assert {column.name: column.role for column in config.columns} == roles, name
        results.append(load(source, config, piece_bytes=4000))
        assert results[-1] == results[0], name
    assert results[0].columns["user_id"] == [b"%d" % row["user_id"] for row in rows]
    assert results[0].columns["ad_id"] == [str(row["ad_id"] or "").encode() for row in rows]
    assert results[0].columns["genres"] == ["|".join(row["genres"]).encode() for row in rows]
    assert results[0].columns["label"] == [row["label"] for row in rows]


def test_json_keeps_digits_when_types_vary(tmp_path):
    path = save(
        tmp_path,
        b'{"label": 1, "id": 18446744073709551615, "x": NaN}\n\n{"label": "no", "id": "f"}\n'
        b'{"label": 1, "id": 2.0, "x": "1.5"}\n{"label": 1,\nnull\n{"label": 0, "x": [1, 2]}\n',
    )
    result = load(path, CONFIG)
    assert result.columns["id"] == [b"18446744073709551615", b"f", b"2"]
    assert result.columns["x"] == [None, None, 1.5]
    assert [(row.line, row.column) for row in result.rejected] == [(5, None), (6, None), (7, "x")]


def test_json_lines_are_known_below_a_comment(tmp_path):
    result = load(save(tmp_path, "// export\n" + '{"label": 1, "id": "a", "x": 2}\n' * 3), CONFIG)
    assert (result.columns["x"], [row.line for row in result.rejected]) == ([2] * 3, [1])


def test_a_key_may_be_absent_only_if_it_is_optional(tmp_path):
    train = save(tmp_path, '{"label": 1, "id": "a", "x": 0.5}\n{"label": 0, "id": "b"}\n', "train")
    config = infer(resolve(train), DataConfig())
    assert load(save(tmp_path, '{"id": "a"}'), config, False).columns == {"id": [b"a"], "x": [None]}
    with pytest.raises(NormDNNError, match="no column 'id'"):
        load(save(tmp_path, '{"idd": "a", "x": 1}'), config, False)


def test_nested_members_are_columns(tmp_path):
    rows = [{"label": 1, "ad": {"size": {"w": 3}, "id": "a"}}, {"label": 0, "ad": None}]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "p")
    save(tmp_path, '{"label":1,"ad":{"size":{"w":3},"id":"a"}}\n{"label":0,"ad":null}', "j")
    for path in (tmp_path / "p", tmp_path / "j"):
        columns = load(path, infer(resolve(path), DataConfig())).columns
        assert columns == {"ad.size.w": [b"3", b""], "ad.id": [b"a", b""], "label": [1, 0]}


def test_parquet_is_cut_between_row_groups_and_places_its_faults(tmp_path):
    x = [str(number) for number in range(100)]
    x[75] = "oops"
    table = pa.table({"label": [1] * 100, "id": range(100), "x": x})
    pq.write_table(table, path := tmp_path / "log", row_group_size=10)
    assert len(plan(resolve(path)[0], CONFIG, piece_bytes=1)) == 10
    assert [row.line for row in load(path, CONFIG, piece_bytes=1).rejected] == [76]
    for source in (path, table):
        with pytest.raises(NormDNNError, match="row 76, column 'x'"):
            load(source, CONFIG, labelled=False, piece_bytes=200)
    with pytest.raises(NormDNNError, match="truncated or damaged Parquet"):
        load(save(tmp_path, path.read_bytes()[:-9]), CONFIG)


def test_a_piece_of_a_table_carries_only_its_own_rows():
    table = pa.table({"label": [1] * 50_000, "id": range(50_000), "x": range(50_000)})
    pieces = plan(resolve(table)[0], CONFIG, piece_bytes=table.nbytes // 10)
    assert len(pickle.dumps(pieces[3])) < table.nbytes / 8


def test_tfrecord_is_checked(tmp_path):
    data = tfrecord([example({"label": 1, "id": "a", "x": 0.5})] * 3)
    assert load(save(tmp_path, gzip.compress(data)), CONFIG).columns["x"] == [0.5] * 3
    for damaged in (data[:-1], data[:-6] + b"?" + data[-5:]):
        with pytest.raises(NormDNNError, match=r"record 3: .* truncated or damaged"):
            load(save(tmp_path, damaged), CONFIG)
    with pytest.raises(NormDNNError, match=r"not tf\.Example"):
        load(save(tmp_path, tfrecord([b"\xff\xff"])), CONFIG)


def test_libfm_rows_of_one_shape_are_fields(tmp_path):
    path = save(tmp_path, "# a comment\n-1 0:1 7:1\n\n+1  2:1.0\t9:1 # more\r\n")
    config = infer(resolve(path), DataConfig())
    assert config.labels == "-1/1"
    assert load(path, config).columns == {"f1": [b"0", b"2"], "f2": [b"7", b"9"], "label": [0, 1]}
    hashed = DataConfig(columns=(Column(name="f2", role="category", hash_buckets=9),))
    assert [column.hash_buckets for column in infer(resolve(path), hashed).features] == [0, 9]
    unlabelled = save(tmp_path, "3:1 8:1\n")
    assert load(unlabelled, config, labelled=False).columns == {"f1": [b"3"], "f2": [b"8"]}

    other = save(tmp_path, "1 0:1 7:1\n1 7:1\n1 0:1 7:0.5\n1 0:1 x\n1 0:1 7:1 8:1\n-1 4:1 5:1\n")
    result = load(other, config)
    assert result.columns["f2"] == [b"7", b"5"]
    assert [row.line for row in result.rejected] == [2, 3, 4, 5]
    with pytest.raises(NormDNNError, match=r"line 2: the row has 1 entries.*role: sparse"):
        load(other, config, labelled=False)
    sparse = DataConfig(columns=(Column(name="features", role="sparse"),))
    assert len(load(other, infer(resolve(other), sparse)).rejected) == 1


def test_other_libfm_rows_are_one_sparse_column(tmp_path):
    path = save(tmp_path, "4.5 qid:3 1:0.5  3:-2e3\n2\n1 7:1\n")
    config = infer(resolve(path), DataConfig())
    assert (config.labels, [column.role for column in config.features]) == ("real", ["sparse"])
    assert load(path, config).columns == {
        "features": [b"1:0.5 3:-2e3", b"", b"7:1"],
        "label": [4.5, 2, 1],
    }


@pytest.mark.parametrize("last", ['"late": 1', '"late": NaN, "more": [1, "a"]'])
def test_a_key_that_the_sample_missed_is_reported(tmp_path, caplog, last):
    row = '{"label": 1, "id": "a", "x": 2'
    load(save(tmp_path, f"{row}}}\n" * 20_000 + f"{row}, {last}}}\n", "log.jsonl"), CONFIG)
    assert caplog.text.count("The column 'late' is not used") == 1


def test_a_far_off_time_of_sparks_does_not_wrap_around(tmp_path):
    times = pa.array(["9999-12-31 23:00:00", "1500-01-01 00:00:00"]).cast(pa.timestamp("s"))
    table, path = pa.table({"label": [0, 1], "at": times}), tmp_path / "log.parquet"
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)
    read = load(path, config_of({"at": "timestamp"})).columns["at"]
    assert read == [b"9999-12-31 23:00:00", b"1500-01-01 00:00:00"]

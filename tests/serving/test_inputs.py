"""Users' data to tensors, through the local model."""

import logging

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from normdnn_keras.config.data import Column, DataConfig
from normdnn_keras.errors import NormDNNError
from normdnn_keras.serving import protos, tensors
from normdnn_keras.serving.inputs import ModelInputs
from normdnn_keras.serving.local import LocalModel

COLUMNS = {"user": ["ab", None, "c"], "item": [1234, 5, None], "price": [0.5, None, 3]}
SCORES = [204.5, 0, 103]


@pytest.fixture(scope="module")
def model(schema_model):
    return LocalModel(schema_model.parent, max_rows=2)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    lengths=st.lists(st.none() | st.sampled_from([0, 1, 127, 128, 300, 16_383, 16_384, 2**21])),
    kind=st.sampled_from([pa.binary(), pa.string(), pa.large_binary(), pa.large_string()]),
    start=st.integers(0, 2),
    encoded=st.booleans(),
)
def test_tensorflow_reads_the_strings_that_were_written(lengths, kind, start, encoded):
    cells = [None if n is None else bytes([i % 128]) * n for i, n in enumerate(lengths)]
    array = pa.array(cells, kind)
    array = (array.dictionary_encode() if encoded else array)[start:]
    serialized = tensors.write(protos.TensorProto(), array).SerializeToString()
    parsed = tf.io.parse_tensor(serialized, tf.string).numpy().tolist()
    assert parsed == [cell or b"" for cell in cells[start:]]


@pytest.mark.parametrize(
    "values", [[b"x" * 200], np.float32([1.5, 2]), np.int64([[1], [2]])], ids=len
)
def test_reads_both_encodings_of_a_reply(values):
    repeated = tf.make_tensor_proto(np.asarray(values).tolist(), tf.constant(values).dtype)
    for serialized in (repeated.SerializeToString(), tf.io.serialize_tensor(values).numpy()):
        read = tensors.read(protos.TensorProto.FromString(serialized))
        assert read.tolist() == np.asarray(values).tolist()


FORMS = {
    "dict": lambda: COLUMNS | {"unused": [object()]},
    "frame": lambda: pd.DataFrame(COLUMNS, index=[9, 3, 3]),
    "nullable frame": lambda: pd.DataFrame(COLUMNS).convert_dtypes(),
    "categorical frame": lambda: pd.DataFrame(COLUMNS).astype("category"),
    "object frame": lambda: pd.DataFrame(COLUMNS, dtype=object),
    "rows": lambda: [
        {"user": "ab", "item": "1234", "price": "0.5"},
        {"item": 5.0},
        {"user": b"c", "price": 3},
    ],
    "batch": lambda: pa.record_batch(COLUMNS),
    "chunks": lambda: pa.concat_tables([pa.table(COLUMNS)[:1], pa.table(COLUMNS)[1:]]),
}


@pytest.mark.parametrize("make", FORMS.values(), ids=FORMS)
def test_every_form_of_data_scores_alike(model, make):
    scores = model.predict(make())
    assert (scores.dtype, scores.tolist()) == (np.float32, SCORES)


def test_columns_of_one_type_keep_their_own_values(model):
    assert model.predict({"user": [1, 22], "item": [333, 4], "price": [0, 0]}).tolist() == [
        103,
        201,
    ]


def test_a_zoned_time_in_a_frame_is_utc():
    config = DataConfig(columns=(Column(name="time", role="timestamp"),))
    signature = {"inputs": {"time": {"dtype": "DT_STRING"}}, "outputs": {"ctr": {}}}
    signatures = protos.SignatureDefMap(signature_def={"serving_default": signature}).signature_def
    frame = pd.DataFrame({"time": pd.to_datetime(["2026-01-12 08:30+02:00", None])})
    request = ModelInputs(signatures, config.model_dump_json().encode()).predict(frame)
    assert request.columns["time"].to_pylist() == [b"2026-01-12 06:30:00", b""]


def test_one_row_and_none(model):
    assert model.predict({"user": "ab", "item": 1234, "price": 0.5}).tolist() == SCORES[:1]
    for nothing in ([], {}, pd.DataFrame(COLUMNS)[:0]):
        assert model.predict(nothing).shape == model.rank({"user": "a"}, nothing).shape == (0,)


def test_an_absent_column_is_missing_and_reported_once(schema_model, caplog):
    model = LocalModel(schema_model)
    with caplog.at_level(logging.WARNING, "normdnn_keras"):
        assert model.predict({"user": ["a"]}) == model.predict([{"user": "a"}]) == 99
    assert caplog.messages == ["Absent columns are scored as missing: 'item', 'price'"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"colour": ["red"]}, "none of the model's columns"),
        ({"user": ["a"], "price": [1, 2]}, "'user' has 1, 'price' has 2"),
        ({"user": "ab", "price": [1, 2]}, "'user' has a single value"),
        ({"price": ["cheap"]}, "'price'.*'cheap' is not a number"),
        ({"user": [1.0], "item": [2.0**60]}, "'item'.*lost digits"),
        (pd.DataFrame([[1, 2]], columns=["user", "user"]), "two columns called 'user'"),
        ({"price": pd.to_timedelta([1], "s")}, "'price' holds durations"),
        (np.zeros((2, 3)), "Cannot read rows"),
        ([[1, 2]], "Cannot read rows"),
    ],
)
def test_mistakes_are_named(model, data, message):
    with pytest.raises(NormDNNError, match=message):
        model.predict(data)


@pytest.mark.parametrize(
    "context",
    [
        {"user": "ab"},
        {"user": ["ab"]},
        [{"user": "ab"}],
        pd.Series({"user": "ab"}),
        pd.DataFrame({"user": ["ab"]}),
    ],
    ids=["values", "columns", "rows", "series", "frame"],
)
def test_every_form_of_context_ranks_alike(model, context):
    assert model.rank(context, {"item": COLUMNS["item"], "price": [0, 1, 2]}).tolist() == [
        204,
        202,
        202,
    ]


def test_rank_takes_any_division_of_the_columns(model):
    assert model.rank({"user": "a", "price": 2}, {"item": ["x", "xy", ""]}).tolist() == [
        103,
        104,
        102,
    ]
    assert model.rank({"user": "ignored"}, COLUMNS).tolist() == SCORES
    with pytest.raises(NormDNNError, match="A context is one row"):
        model.rank(pd.DataFrame({"user": ["a", "b"]}), COLUMNS)


def test_a_model_without_a_schema(generic_model):
    model = LocalModel(generic_model)
    roles = {column.name: column.role for column in model.schema().features}
    assert roles == {"ad": "number", "bid": "number", "site": "category"}
    assert model.rank({"site": "NaN", "bid": 1.5}, {"ad": [8, 0.0]}).tolist() == [1, 0.75]
    for ad, message in ((None, "cannot be missing"), (0.5, "must hold int64")):
        with pytest.raises(NormDNNError, match=message):
            model.predict([{"site": "", "ad": ad, "bid": 1}])


def test_a_series_is_one_row_and_names_bind_as_in_files(model):
    row = {"user": "abc", "item": "def", "price": 2.0}
    [expected] = model.predict([row])
    other = {"User": "abc", "item": "def", " Price": 2.0}
    assert model.predict(pd.Series(row)).tolist() == [expected]
    assert model.predict(pd.DataFrame([other])).tolist() == [expected]
    assert model.predict([row, other]).tolist() == [expected] * 2

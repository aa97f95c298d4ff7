"""The transform graph, on a small log with every role and plenty of dirt."""

import math

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
import tensorflow_transform as tft

from normdnn_keras.pipelines.encoder import Encoder
from normdnn_keras.pipelines.vocabulary import MISSING_ID, UNSEEN_ID, Vocabulary
from tests.support import all_rows, encoded, slots

ROLES = {
    "word": {"role": "category"},
    "id": {"role": "category"},
    "rare": {"role": "category"},
    "hashed": {"role": "category", "hash_buckets": 7},
    "when": {"role": "timestamp"},
    "tags": {"role": "multi"},
    "entries": {"role": "sparse"},
    "amount": {"role": "number"},
    "same": {"role": "number"},
    "nothing": {"role": "number"},
}
SETTINGS = {
    "data.columns": [{"name": name} | role for name, role in ROLES.items()],
    "data.pairs": [["word", "id"]],
    "preprocess.min_count": 5,
    "preprocess.buckets": 8,
}
WORDS = [b"plain", b"line\nbreak", b"tab\there", b"\xff\xfe", "名前".encode(), b"", b"true"]


def dirty_log(rows, seed=0):
    random = np.random.default_rng(seed)

    def pick(*values):
        return [values[i] for i in random.integers(len(values), size=rows)]

    return pd.DataFrame(
        {
            "label": random.integers(2, size=rows),
            "word": pick(*WORDS),
            "id": pick("7", "-1", "007", "18446744073709551615"),
            "rare": [f"{seed}-{i}" for i in range(rows)],
            "hashed": pick("a", "b", "12", ""),
            "when": pick("2026-03-02 09:30:00", "2026-03-08T23:00:00Z", ""),
            "tags": pick("a|b", "b", "", "c|12|a"),
            "entries": pick("1:1 5:0.5", "5:-2", ""),
            "amount": np.append(random.normal(size=rows - 4), [np.nan, np.inf, -np.inf, 1e300]),
            "same": 3.0,
            "nothing": np.nan,
        }
    )


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("graph") / "run"
    held_out = {"valid": dirty_log(200, 1), "test": dirty_log(50, 2)}
    return encoded(dirty_log(1000), folder, **held_out, settings=SETTINGS, context=["word", "same"])


@pytest.fixture(scope="module")
def encode(data):
    """The model's inputs for raw values, as a request written by hand holds them."""
    encoder = Encoder(data.transform)

    def encode(**given):
        rows = len(next(iter(given.values())))
        columns = {}
        for name, role in ROLES.items():
            kind, absent = (tf.float32, np.nan) if role["role"] == "number" else (tf.string, "")
            columns[name] = tf.constant(given.get(name, [absent] * rows), kind)
        groups = list(filter(None, encoder(columns).values()))
        return [np.concatenate([group[name] for group in groups], 1) for name in ("ids", "values")]

    return encode


def ids_of(data, encode, name, values, field=None):
    return encode(**{name: values})[0][:, slots(data, field or name)[0]].tolist()


def test_tf_transform_loads_the_output(data, encode):
    output = tft.TFTransformOutput(str(data.transform))
    specs = output.raw_feature_spec()
    assert specs.keys() == ROLES.keys()
    raw = {n: tf.constant([np.nan if s.dtype == tf.float32 else "7"]) for n, s in specs.items()}
    transformed = output.transform_features_layer()(raw)
    assert transformed.keys() == output.transformed_feature_spec().keys()
    place = slots(data, "id")[0] - transformed["context_ids"].shape[1]
    assert transformed["ids"][0, place] == ids_of(data, encode, "id", ["7"])[0] > UNSEEN_ID


def test_one_table_serves_all_columns(data):
    graph = tf.saved_model.load(str(data.transform / "transform_fn")).transform_fn.graph
    assert [x.dtype for x in graph.external_captures].count(tf.resource) == 1


def test_shards_hold_what_the_graph_gives_for_raw_values(data, encode):
    raw = dirty_log(200, 1).drop(columns="label")
    raw["amount"] = raw["amount"].clip(upper=np.finfo("f").max)
    ids, values = encode(**{name: raw[name].tolist() for name in raw})
    shard = all_rows(data, "valid")
    np.testing.assert_array_equal(ids, shard["ids"])
    np.testing.assert_array_equal(values, shard["values"])


def test_any_bytes_are_a_token_of_their_own(data, encode):
    *known, missing, true = ids_of(data, encode, "word", WORDS)
    assert len({*known, true}) == 6
    assert min(*known, true) > UNSEEN_ID
    assert missing == MISSING_ID
    assert ids_of(data, encode, "word", ["line", "never seen"]) == [UNSEEN_ID] * 2


def test_other_spellings_in_a_request_mean_the_same(data, encode):
    seven, *others, zeros = ids_of(data, encode, "id", ["7", "7.0", " 7\t", "007"])
    assert others == [seven, seven]
    assert zeros not in (seven, UNSEEN_ID)
    assert ids_of(data, encode, "id", ["NA", "null", " "]) == [MISSING_ID] * 3
    assert len(set(ids_of(data, encode, "hashed", ["12", "12.0", " 12"]))) == 1
    assert len(set(ids_of(data, encode, "word", ["true", "True", "1"]))) == 1


def test_a_pair_is_a_token_however_its_members_are_spelled(data, encode):
    words, ids = ["true", "TRUE", "", "NA", "true", "new"], ["7", "7.0", "7", "7", "-1", "7"]
    found = encode(word=words, id=ids)[0][:, slots(data, "[word, id]")[0]].tolist()
    assert found[0] == found[1] != found[2] == found[3] != found[4] != found[0]
    assert min(found[:5]) > found[5] == UNSEEN_ID


def test_a_vocabulary_may_end_up_empty(data, encode):
    assert next(field.size for field in data.fields if field.name == "rare") == 2
    assert ids_of(data, encode, "rare", ["0-1", ""]) == [UNSEEN_ID, MISSING_ID]


def test_an_hour_that_training_lacks_is_unseen(data, encode):
    times = ["2026-03-09 09:00:00", "2026-03-02 09:59:00", "2026-03-02 10:00:00", "soon"]
    hours = ids_of(data, encode, "when", times, "when[hour]")
    assert hours[0] == hours[1] > UNSEEN_ID
    assert hours[2:] == [UNSEEN_ID, MISSING_ID]


def test_lists_are_padded_and_cut(data, encode):
    start, length = slots(data, "tags")[0], next(f.length for f in data.fields if f.name == "tags")
    lists = encode(tags=["a|b", "b | a|new", "", "|".join("a" * 99)])[0][:, start : start + length]
    a, b = lists[0, :2]
    assert length == 4
    assert lists.tolist() == [[a, b, -1, -1], [b, a, UNSEEN_ID, -1], [0, -1, -1, -1], [a] * 4]


def test_sparse_entries_keep_their_values(data, encode):
    ids, values = encode(entries=["5:0.25 9:3", "1:nan"])
    first_id, first_value = slots(data, "entries")
    assert ids[0, first_id + 1 : first_id + 3].tolist() == [UNSEEN_ID, -1]
    assert values[:, first_value : first_value + 3].tolist() == [[0.25, 3, 0], [0, 0, 0]]


def test_numbers_get_equal_buckets_and_their_rank(data, encode):
    bucket, value = slots(data, "amount")
    shares = np.bincount(all_rows(data, "train")["ids"][:, bucket]) / 1000
    np.testing.assert_allclose(shares[1:], 1 / 8, atol=0.005)
    points = [-np.inf, -1.0, 0.0, 1.0, np.inf, np.nan]
    ids, values = encode(amount=points)
    expected = [math.erf(x / math.sqrt(2)) for x in points[:-1]] + [0]
    np.testing.assert_allclose(values[:, value], expected, atol=0.12)
    assert ids[[0, 4, 5], bucket].tolist() == [1, 8, MISSING_ID]


def test_held_out_rows_teach_nothing(data, tmp_path):
    held_out = {"valid": dirty_log(300, 3), "test": dirty_log(70, 4)}
    other = encoded(
        dirty_log(1000), tmp_path, **held_out, settings=SETTINGS, context=["word", "same"]
    )
    assert other.summary.fitted == data.summary.fitted
    np.testing.assert_equal(
        vars(Vocabulary.load(other.vocabulary)), vars(Vocabulary.load(data.vocabulary))
    )

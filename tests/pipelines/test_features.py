"""For every kind of feature, the graph reads a raw value as the Arrow side does."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import normdnn_keras
from normdnn_keras import NormDNNError
from normdnn_keras.pipelines import features
from normdnn_keras.pipelines.encoder import Encoder
from normdnn_keras.pipelines.features.cells import unwrap
from normdnn_keras.pipelines.features.number import Number
from normdnn_keras.pipelines.features.tokens import from_cells
from normdnn_keras.pipelines.vocabulary import UNSEEN_ID
from tests.support import SMALL, all_rows, encoded, slots

MISSING = ["NA", "N/A", "-999", "0", "9999-12-31"]
TOKENS = [b"a", b"b", b"7", b"12", b"-1", b"1", b"", b"\xff\xfe", "名前".encode(), b"two\nlines"]
SPELLINGS = [b"7.0", b"7.00", b"12.0", b"-1.0", b"TRUE", b"-999.0", *map(str.encode, MISSING)]
TIMES = [b"1706739300", b"1706739300123", b"2026-03-02 09:30:00", b"2026-03-08T23:00:00+02:00", b""]
ENTRIES = [b"1:1 5:0.5", b"5:-2", b"9:1e9", b""]


def padded(values):
    return values.flatmap(lambda x: st.sampled_from([x, b" " + x, x + b"\r\n"]))


TOKEN = padded(st.binary(max_size=6) | st.sampled_from(TOKENS + SPELLINGS))
MARKER = st.sampled_from(MISSING).map(str.encode)
COLUMNS = {
    "word": ({"role": "category"}, TOKENS, TOKEN),
    "item": ({"role": "category", "table": "items"}, TOKENS[:3], TOKEN),
    "hashed": ({"role": "category", "hash_buckets": 7}, TOKENS, TOKEN),
    "when": (
        {"role": "timestamp", "format": "epoch"},
        TIMES,
        padded(st.sampled_from(TIMES) | MARKER),
    ),
    "born": (
        {"role": "age"},
        TIMES[2:],
        padded(st.sampled_from(TIMES[2:]) | st.just(b"9999-12-31")),
    ),
    "viewed": (
        {"role": "multi", "separator": "/", "table": "items"},
        [b"b/12", b"12/12/-1", b""],
        st.lists(TOKEN, max_size=5).map(b"/".join),
    ),
    "seen": (
        {"role": "sequence", "candidate": "item"},
        [b"b|12", b"a|12|a|", b""],
        padded(
            st.lists(st.sampled_from([*TOKENS[:4], b"7.0", b""]), max_size=6).map(b"|".join)
            | MARKER
        ),
    ),
    "text": (
        {"role": "vector"},
        [[0.5, -1.5], [2.25, 3.5], None],
        st.lists(st.floats(width=32), min_size=2, max_size=2),
    ),
    "entries": ({"role": "sparse"}, ENTRIES, padded(st.sampled_from(ENTRIES) | MARKER)),
    "amount": (
        {"role": "number"},
        [-5.0, 0.5, 3.0, 80.0, -999.0, np.nan],
        st.floats(width=32) | st.sampled_from([-999.0, 0.0, -0.0]),
    ),
}
"""Each column's settings, its values in training, and what a request may hold."""

SETTINGS = {
    "data.columns": [{"name": name} | own for name, (own, _, _) in COLUMNS.items()],
    "data.missing_values": MISSING,
    "data.time": "when",
    "data.pairs": [["word", "item"], ["word", "viewed"]],
    "data.serial_ids": ["item"],
    "data.matches": [["word", "item"]],
}


def log():
    random = np.random.default_rng(0)
    columns = {
        n: [own[i] for i in random.integers(len(own), size=2000)]
        for n, (_, own, _) in COLUMNS.items()
    }
    return pd.DataFrame(columns | {"label": random.choice(["yes", "no"], 2000)})


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return encoded(log(), tmp_path_factory.mktemp("features") / "run", settings=SETTINGS)


@pytest.fixture(scope="module")
def encode(data):
    encoder = Encoder(data.transform)

    def encode(columns):
        found = encoder({name: tf.convert_to_tensor(values) for name, values in columns.items()})
        return {
            name: np.hstack([x[name] for x in found.values() if x]) for name in ("ids", "values")
        }

    return encode


def test_every_kind_is_covered(data):
    assert set(map(type, features.encoded(data.summary.data))) == set(features.KINDS.values())


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(st.lists(st.tuples(*(own for _, _, own in COLUMNS.values())), min_size=1, max_size=20))
def test_a_raw_request_is_encoded_as_its_cells_are(data, encode, rows):
    raw = dict(zip(COLUMNS, map(list, zip(*rows, strict=True)), strict=True))
    cells = {
        f.name: from_cells(unwrap(f.to_cells(raw[f.name])))
        for f in features.requested(data.summary.data)
    }
    served = encode(raw)
    np.testing.assert_equal(served, encode(cells))
    assert np.isfinite(served["values"]).all()


def test_a_shared_table_gives_a_token_one_id_and_each_column_its_own_statistics(data, encode):
    tokens = [b"a", b"b", b"12", b"12.0", b"new"]
    raw = {name: own[:1] * 5 for name, (_, own, _) in COLUMNS.items()}
    found = encode(raw | {"item": tokens, "viewed": tokens})
    (item, count), (viewed, _) = slots(data, "item"), slots(data, "viewed")
    ids = found["ids"][:, item].tolist()
    assert ids == found["ids"][:, viewed].tolist()
    assert len(set(ids)) == 4
    assert min(ids[:4]) > ids[4] == UNSEEN_ID
    assert (found["values"][:, count] > 0).tolist() == [True, True, False, False, False]
    first = dict(zip((field.name for field in data.fields), data.fields.first_rows, strict=True))
    assert first["item"] == first["viewed"]
    assert set(all_rows(data, "train")["ids"][:, item]) >= set(ids[:2])


def test_an_export_that_misreads_a_missing_value_is_not_published(tmp_path, monkeypatch):
    monkeypatch.setattr(Number, "ambiguous_markers", lambda _: [])
    with pytest.raises(NormDNNError, match="not published"):
        normdnn_keras.run(log(), tmp_path, settings=SETTINGS | SMALL)

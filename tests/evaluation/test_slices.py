import numpy as np
import pyarrow as pa
import pytest

from normdnn_keras.config.data import Column, DataConfig
from normdnn_keras.evaluation.slices import MISSING, OTHERS, SHOWN, ByTime, ByUnseen, ByValue
from normdnn_keras.fields import Field, Schema, Task
from normdnn_keras.storage.arrays import select
from tests.evaluation.scored import measured, scored_rows

ROWS = scored_rows(12_000)
MONDAY = 1_767_571_200.0


def sliced(slicer, keys, convert=lambda keys: keys):
    for start in range(0, len(keys), 2500):
        part = slice(start, min(start + 2500, len(keys)))
        slicer.add(select(ROWS, part), convert(keys[part]))
    return {one["value"]: one for one in slicer.results()}


def as_cells(values):
    return pa.array(values).cast(pa.string()).cast(pa.binary()).dictionary_encode()


def assert_measures(result, chosen):
    expected = measured(select(ROWS, chosen))
    assert result["auc"] == pytest.approx(expected["auc"], abs=5e-3)
    for name in ("rows", "logloss", "group_auc", "predicted_over_observed_interval"):
        assert result[name] == pytest.approx(expected[name])


def test_named_values_are_complete_however_many_values_there_are():
    values = np.random.default_rng(0).zipf(1.2, 12_000)
    slices = sliced(ByValue("ad", Task()), values, as_cells)
    assert len(np.unique(values)) > 2000
    assert list(slices)[:2] == ["1", "2"]
    assert len(slices) == SHOWN + 1
    for name in slices.keys() - {OTHERS}:
        assert_measures(slices[name], values == int(name))
    assert_measures(slices[OTHERS], ~np.isin(values.astype(str), list(slices)))


def test_a_dictionary_may_repeat_an_entry_or_hold_an_unused_one():
    cells = pa.DictionaryArray.from_arrays([0, 2, 3, 4], [b"a", b"unused", b"a", b"", b"\xff"])
    sizes = {name: one["rows"] for name, one in sliced(ByValue("x", Task()), cells).items()}
    assert sizes == {"a": 2, MISSING: 1, "\\xff": 1}


def test_few_numbers_are_values_and_many_are_cut_into_tenths():
    few = np.resize(np.array([1, 2.5, np.nan], np.float32), 12_000)
    assert set(sliced(ByValue("x", Task()), few, pa.array)) == {"1", "2.5", MISSING}

    many = np.resize(np.append(np.arange(99), np.nan).astype(np.float32), 12_000)
    slices = sliced(ByValue("x", Task()), many, pa.array)
    assert list(slices)[:2] == ["under 9", "9 to under 19"]
    assert_measures(slices["9 to under 19"], (many >= 9) & (many < 19))
    assert_measures(slices[MISSING], np.isnan(many))


@pytest.mark.parametrize(
    ("days", "first", "hours"),
    [(1, "from 2026-01-05 00:00", 1), (20, "2026-01-05", 24), (140, "from 2026-01-05", 168)],
)
def test_periods_widen_until_they_are_few(days, first, hours):
    times = MONDAY + np.random.default_rng(0).random(12_000) * days * 86_400
    times[::100] = np.nan
    slices = sliced(ByTime(Column(name="time", role="timestamp"), Task()), times)
    assert len(slices) == days * 24 // hours + 1
    assert next(iter(slices)) == first
    assert_measures(slices[first], times < MONDAY + hours * 3600)
    assert slices[MISSING]["rows"] == 120


def test_a_time_that_is_a_plain_number():
    slices = sliced(ByTime(Column(name="day", role="number"), Task()), np.arange(12_000.0)[::-1])
    assert list(slices) == [f"from {start}" for start in range(0, 12_000, 1000)]


def test_unseen_ids_are_counted_by_field_and_never_in_numbers_or_times():
    roles = {"a": "category", "t": "timestamp", "tags": "multi", "x": "number"}
    config = DataConfig(columns=[Column(name=name, role=role) for name, role in roles.items()])
    fields = [Field(name, size=5) for name in ("a", "t[hour]", "t[weekday]")]
    fields += [Field("tags", "multi", 5, 2), Field("x", "numeric", 5)]
    ids = np.array([[2, 1, 1, 3, -1, 1], [0, 2, 2, 1, 1, 2], [1, 2, 2, 2, 1, 2]])
    sizes = {
        name: one["rows"] for name, one in sliced(ByUnseen(config, Schema(fields)), ids).items()
    }
    assert sizes == {"none": 1, "1": 1, "2": 1}

"""The readers and the graph agree with each other, and with the standard library."""

import random
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf

from normdnn_keras.config.data import Column
from normdnn_keras.pipelines.features import timestamps
from normdnn_keras.pipelines.features.timestamp import hour_and_weekday

FORMATS = (None, *timestamps.WRITTEN, *timestamps.DIGITS, *timestamps.COMPACT)


def in_graph(texts, spelling):
    column = Column(name="t", role="timestamp", format=spelling)
    return [
        part.numpy().tolist() for part in hour_and_weekday(tf.constant(texts, tf.string), column)
    ]


def spell(time, spelling, draw):
    """The text, and the time that it still holds."""
    if spelling == "epoch":
        return f"{time.timestamp():.0f}" + draw.choice(["", "000", "000000000", ".0"]), time
    if spelling is None or draw.random() < 0.3:
        zone = timezone(timedelta(minutes=draw.choice([0, -480, 345, 840])))
        return time.astimezone(zone).isoformat(draw.choice("T ")), time
    if "%H" not in spelling:
        spelling += draw.choice(["", " %H:%M", " %H:%M:%S", " %I:%M:%S %p"])
    text = time.strftime(spelling)
    return text, datetime.strptime(text, spelling).replace(tzinfo=UTC)


@pytest.mark.parametrize("spelling", FORMATS)
def test_times_are_those_of_the_standard_library(spelling):
    draw = random.Random(0)
    times = [datetime.fromtimestamp(draw.randrange(10**8, 3 * 10**9), UTC) for _ in range(300)]
    texts, times = zip(*(spell(time, spelling, draw) for time in times), strict=True)
    seconds = timestamps.to_seconds(pa.array(texts), spelling)
    assert seconds.tolist() == [time.timestamp() for time in times]
    expected = [[time.hour for time in times], [time.weekday() for time in times]]
    assert in_graph([f" {text}\n" for text in texts], spelling) == expected


@pytest.mark.parametrize("spelling", [None, "epoch", "%d-%b-%y", "%y%m%d%H"])
def test_damaged_text_means_the_same_in_both_and_never_fails(spelling):
    draw = random.Random(1)
    seeds = [b"2024-02-29T23:59:60.5-03:30", b"1700000000123", b"24-Jan-97 1:05 pm", b"14102823"]
    texts = [b"", b"2023-02-29", b'\xff,"\n', b"0000-01-01", b"9999-12-31T23:59-19:59"]
    for _ in range(3000):
        text = bytearray(draw.choice(seeds))
        for _ in range(draw.randrange(3)):
            place = draw.randrange(len(text))
            text[place : place + draw.randrange(2)] = draw.choices(
                b'0139-:,"\n\xff\0', k=draw.randrange(2)
            )
        texts.append(bytes(text).strip())
    hours = timestamps.to_seconds(pa.array(texts), spelling) // 3600
    assert np.isnan(hours[:3]).all() and np.isfinite(hours).sum() > 300
    expected = np.nan_to_num([hours % 24, (hours // 24 + 3) % 7], nan=-1)
    assert in_graph(texts, spelling) == expected.tolist()


@pytest.mark.parametrize(
    ("spelling", "texts"),
    [
        ("%H:%M", ["00:05", "7:23:44.5", "11:59 pm", "24:00"]),
        ("%H%M", ["5", "723", "2359", "199"]),
        ("%H%M%S", ["000500", "72344", "235900", "246000"]),
    ],
)
def test_times_of_day(spelling, texts):
    texts = [*texts, "", "2026-03-02 09:30:00"]
    hours = timestamps.to_seconds(pa.array(texts), spelling) // 3600 % 24
    assert np.nan_to_num(hours, nan=-1).tolist() == [0, 7, 23, -1, -1, 9]
    assert in_graph(texts, spelling)[0] == [0, 7, 23, -1, -1, 9]

"""Logs of other shapes than Criteo's, and a Criteo-shaped one in each format."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from benchmarks.criteo_shaped import chunk, zipf
from benchmarks.peers.columns import NAMES

Random = np.random.Generator

_CHUNK = 100_000


def narrow(random: Random, rows: int) -> pa.Table:
    sizes = {"user": 5_000_000, "item": 500_000, "site": 1000}
    return _labelled(random, {name: _tokens(random, size, rows) for name, size in sizes.items()})


def wide(random: Random, rows: int) -> pa.Table:
    numbers = {f"n{i}": pa.array(random.lognormal(size=rows).round(3)) for i in range(100)}
    categories = {f"c{i}": _tokens(random, 10 ** (1 + i % 5), rows) for i in range(200)}
    return _labelled(random, numbers | categories)


def long_strings(random: Random, rows: int) -> pa.Table:
    start = "/news/" + "section-and-subsection/" * 8
    pages = {f"page{i}": _tokens(random, 100_000, rows, start) for i in range(5)}
    return _labelled(random, pages)


def multi_valued(random: Random, rows: int) -> pa.Table:
    columns = {f"c{i}": _tokens(random, 100_000, rows) for i in range(5)}
    for name in ("history", "tags", "query"):
        offsets = np.append(0, random.integers(1, 20, rows).cumsum())
        lists = pa.ListArray.from_arrays(offsets, _tokens(random, 100_000, offsets[-1]))
        columns[name] = pc.binary_join(lists, "|")
    return _labelled(random, columns)


def timed(rows: int, days: float, first_day: float = 0, seed: int = 0) -> pa.Table:
    """Users, items and four more categories, in the order of their times."""
    random, start = np.random.default_rng(seed), 1_767_225_600 + round(first_day * 86_400)
    sizes = {
        "user_id": 2_000_000,
        "item_id": 200_000,
        "site": 5000,
        "app": 500,
        "city": 200,
        "os": 6,
    }
    ranks = {name: zipf(random, size, rows) for name, size in sizes.items()}
    # No user has a tenth of a real log.
    ranks["user_id"] = ranks["user_id"] // 200 * 200 + random.integers(200, size=rows)
    logit = sum(x * 2_654_435_761 % 1000 / 1000 - 0.5 for x in ranks.values()) - 2
    columns = {
        n: pc.binary_join_element_wise(n[0], pa.array(x).cast("str"), "") for n, x in ranks.items()
    }
    times = start + np.sort(random.integers(round(days * 86_400), size=rows))
    return pa.table(
        {"time": times, "click": random.binomial(1, 1 / (1 + np.exp(-logit)))} | columns
    )


def write_timed(rows: int, days: float, path: Path, **more: float) -> None:
    _csv(timed(rows, days, **more), path)


def cut_up(log: Path, files: int, folder: Path) -> None:
    """A CSV file's rows in so many files."""
    folder.mkdir()
    with log.open("rb") as source:
        head = source.readline()
        for number in range(files):
            rows = source.read(log.stat().st_size // files) + source.readline()
            (folder / f"{number}.csv").write_bytes(head + rows)


def write(shape: Callable[[Random, int], pa.Table], rows: int, path: Path) -> None:
    """Writes a log in the format that the path's suffix names."""
    random = np.random.default_rng(0)
    tables = (shape(random, min(_CHUNK, rows - start)) for start in range(0, rows, _CHUNK))
    FORMATS[path.name.partition(".")[2]](pa.concat_tables(tables), path)


write_criteo = partial(write, chunk)


def split_with_headers(log: Path, folder: Path) -> None:
    """The log cut 8:1:1 into files with headers, as FuxiCTR takes them."""
    folder.mkdir()
    size = log.stat().st_size
    with log.open("rb") as source:
        for name, share in (("test", 0.1), ("valid", 0.1), ("train", None)):
            with (folder / f"{name}.csv").open("wb") as target:
                target.write("\t".join(NAMES).encode() + b"\n")
                if share is None:
                    shutil.copyfileobj(source, target)
                else:
                    target.write(source.read(int(size * share)) + source.readline())


def _tokens(random: Random, size: int, rows: int, start: str = "t") -> pa.Array:
    return pc.binary_join_element_wise(start, pa.array(zipf(random, size, rows)).cast("str"), "")


def _labelled(random: Random, columns: dict[str, pa.Array]) -> pa.Table:
    rows = len(next(iter(columns.values())))
    return pa.table({"label": random.binomial(1, 0.25, rows)} | columns)


def _csv(table: pa.Table, path: Path, quoting: str = "none") -> None:
    with pa.output_stream(path) as stream:
        pyarrow.csv.write_csv(table, stream, pyarrow.csv.WriteOptions(quoting_style=quoting))


def _json_lines(table: pa.Table, path: Path) -> None:
    table.to_pandas().to_json(path, orient="records", lines=True)


def _tfrecord(table: pa.Table, path: Path) -> None:
    import tensorflow as tf
    from tfx_bsl.coders.example_coder import RecordBatchToExamples

    with tf.io.TFRecordWriter(str(path)) as writer:
        for batch in table.to_batches():
            lists = [
                pa.ListArray.from_arrays(
                    np.append(0, np.cumsum(np.asarray(column.is_valid()))),
                    column.drop_null().cast("binary" if column.type == "str" else "int64"),
                )
                for column in batch.columns
            ]
            for record in RecordBatchToExamples(pa.record_batch(lists, batch.column_names)):
                writer.write(record)


def _libfm(table: pa.Table, path: Path) -> None:
    entries, start = [], 0
    for name in NAMES[1:]:
        encoded = table[name].combine_chunks().dictionary_encode(null_encoding="encode")
        indices = pc.add(encoded.indices, start).cast("str")
        entries.append(pc.binary_join_element_wise(indices, ":1", ""))
        start += len(encoded.dictionary)
    lines = pc.binary_join_element_wise(table["label"].cast("str"), *entries, " ")
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
    pyarrow.csv.write_csv(pa.table({"line": lines}), path, options)


FORMATS: dict[str, Callable[[pa.Table, Path], None]] = {
    "csv": _csv,
    "quoted.csv": partial(_csv, quoting="needed"),
    "csv.gz": _csv,
    "csv.zst": _csv,
    "parquet": pyarrow.parquet.write_table,
    "jsonl": _json_lines,
    "tfrecord": _tfrecord,
    "libfm": _libfm,
}

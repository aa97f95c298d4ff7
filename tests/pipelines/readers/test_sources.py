import gzip
import os
import subprocess
import sys

import pandas as pd
import pytest

from normdnn_keras.config import DataConfig
from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines.detection import infer
from normdnn_keras.pipelines.readers import resolve
from normdnn_keras.storage.files import copy
from normdnn_keras.storage.paths import locate
from tests.pipelines.readers.helpers import config_of, load, save

CONFIG = config_of({"x": "number"})


@pytest.fixture
def days(tmp_path):
    (tmp_path / "_temporary").mkdir()
    (tmp_path / "late").mkdir()
    for name in ("_SUCCESS", ".day_1.crc", "README.md", "_temporary/day_3"):
        save(tmp_path, "", name)
    save(tmp_path, "x;label\n10;0\n", "day_10")
    save(tmp_path, "label,x\n" + "1,2\n" * 50, "day_2")
    save(tmp_path, gzip.compress(b"label\tx\n1\t11\n"), "late/day_11.gz")
    return tmp_path


def test_folders_and_globs_are_in_natural_order_without_markers(days):
    for source in (days, f"{days}/*", f"{days}/**", f"file://{days}"):
        assert load(source, CONFIG).columns["x"] == [2] * 50 + [10, 11]
    assert load([days / "day_10", days / "day_2"], CONFIG).columns["x"][:2] == [10, 2]


def test_urls_match_as_paths_do(days, store):
    save(days, "label,x\n1,3\n", "_temporary/day_3")
    copy(days, locate("s3://bucket/days"))
    for pattern in ("", "/", "/day_*", "/**/day_*", "/day_1?", "/day_2"):
        names = [
            [one.name.removeprefix(base) for one in resolve([base + pattern, base + "/day_2"])]
            for base in (str(days), "s3://bucket/days")
        ]
        assert names[0] == names[1]
    assert load("s3://bucket/days", CONFIG, piece_bytes=50).columns["x"] == [2] * 50 + [10, 11]
    assert len({source.fingerprint() for source in resolve("s3://bucket/d*/day_*")}) == 2
    for url, message in (
        ("nowhere://x", "No store is known as nowhere://"),
        ("s3://bucket/nights", "no data file"),
        ("s3://key:secret@bucket/days", "credentials in the environment"),
    ):
        with pytest.raises(NormDNNError, match=message):
            resolve(url)


def test_fingerprints_follow_the_content(tmp_path):
    path = save(tmp_path, "label,x\n1,2\n")
    before, status = resolve(path)[0].fingerprint(), path.stat()
    assert resolve(path)[0].fingerprint() == before
    save(tmp_path, "label,x\n1,3\n")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert resolve(path)[0].fingerprint() != before
    frames = [pd.DataFrame({"x": values}) for values in (["a", "b"], ["a", "b"], ["a", "c"])]
    first, same, other = (source.fingerprint() for source in resolve(frames))
    assert first == same != other


def test_a_named_index_is_a_column():
    frame = pd.DataFrame({"label": [1, 0], "x": [5, 6]}).set_index("x")
    assert load(frame, CONFIG).columns["x"] == [5, 6]


def test_what_is_no_data_is_refused(tmp_path):
    for source, message in [
        (tmp_path / "absent", "no data file at"),
        (tmp_path, "no data file at"),
        ([], "No data was given"),
        (5, "Cannot read data from"),
    ]:
        with pytest.raises(NormDNNError, match=message):
            resolve(source)
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(NormDNNError, match="is a pipe"):
        resolve(tmp_path / "pipe")


def test_reading_loads_neither_beam_nor_tensorflow():
    code = (
        "import sys, normdnn_keras.pipelines.detection;"
        "assert not {'apache_beam', 'tensorflow'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_partition_folders_are_columns_and_empty_parts_are_passed_over(tmp_path):
    root = tmp_path / "job=7"
    for site in ("a%2Fb", "news", "__HIVE_DEFAULT_PARTITION__"):
        (root / f"site={site}").mkdir(parents=True)
        save(root / f"site={site}", "label,x\n1,a\n0,b\n", "part-1.csv")
        save(root / f"site={site}", gzip.compress(b""), "part-0.csv.gz")
    config = infer(resolve(root), DataConfig())
    assert [column.name for column in config.features] == ["x", "site"]
    assert load(root, config).columns["site"] == [b"", b"", b"a/b", b"a/b", b"news", b"news"]
    assert load(root / "site=news/part-1.csv", config, False).columns["site"] == [b"news"] * 2

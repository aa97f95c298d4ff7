"""What holds in a store, which has neither a rename nor a lock."""

import gzip
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path

import numpy as np
import pytest

import normdnn_keras
from normdnn_keras import NormDNNError
from normdnn_keras.pipelines.readers import resolve
from normdnn_keras.serving.registry.following import following
from normdnn_keras.serving.registry.serving_folder import ServingFolder
from normdnn_keras.serving.registry.versions import list_versions
from normdnn_keras.storage import locks, mirror
from normdnn_keras.storage.arrays import read_arrays, write_arrays
from normdnn_keras.storage.files import files_in, write_text
from normdnn_keras.storage.paths import locate
from normdnn_keras.storage.run_folder import RunFolder
from tests.serving.servers import wait_until
from tests.stores import Killed
from tests.support import CONTEXT, SMALL
from tests.workflow.test_serving_folder import served, write_version

SERVING = locate("s3://bucket/serving")


@pytest.fixture(autouse=True)
def short_leases(monkeypatch):
    monkeypatch.setattr(locks, "RENEWAL", 0.05)


def publish(name, folder, keep=9):
    serving = ServingFolder(SERVING)
    with serving.locked():
        serving.publish(write_version(folder / name, name), {})
        serving.prune(keep)


def killed_at_every_step(store, command):
    before = dict(store.objects)
    for last in count():
        store.objects, store.left = dict(before), last
        with suppress(Killed):
            command()
        was_killed, store.left = store.left < 0, float("inf")
        # Its lease has run out.
        store.objects = {name: x for name, x in store.objects.items() if "lock/" not in name}
        yield
        if not was_killed:
            return


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize(("command", "after"), [("publish", "new"), ("rollback", "a")])
def test_a_killed_command_leaves_whole_versions_and_no_litter(store, tmp_path, command, after):
    for name in "ab":
        publish(name, tmp_path)
    commands = {
        "publish": lambda: publish("new", tmp_path, keep=2),
        "rollback": lambda: normdnn_keras.rollback(SERVING),
    }
    live = set()
    for _ in killed_at_every_step(store, commands[command]):
        live.add(served(SERVING)[0])
        publish("next", tmp_path)
        whole = [*list_versions(SERVING).values(), *ServingFolder(SERVING).withdrawn().values()]
        names = {path.name for path in SERVING.iterdir()}
        assert names == {"models.config", *(path.name for path in whole)}
        assert f"versions: {whole[0].name}" in (SERVING / "models.config").read_text()
    assert live == {"b", after}


def test_a_servers_folder_follows_the_store(store, tmp_path):
    publish("a", tmp_path)
    with following(SERVING, 0.01) as local:
        assert served(local) == ["a"]
        write_text(SERVING / "9999999999/variables/variables.index", "half")
        publish("b", tmp_path)
        wait_until(lambda: served(local) == ["b", "a"])
        store.failures = 9
        wait_until(lambda: not store.failures)
        normdnn_keras.rollback(SERVING)
        wait_until(lambda: list_versions(local).keys() == list_versions(SERVING).keys())
    assert not local.exists()


def test_a_lease_admits_one_command_at_a_time(store):
    inside = []

    def command(_):
        with locks.locked(SERVING / ".lock", wait=True):
            inside.append(1)
            time.sleep(0.02)
            return inside.pop() + len(inside)

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(command, range(8))) == {1}
    busy = pytest.raises(NormDNNError, match="Another command is working")
    with RunFolder("s3://bucket/run").open(create=True), busy:
        RunFolder("s3://bucket/run").open().__enter__()
    assert files_in(locate("s3://bucket")) == ["run/run.json"]


def test_a_lease_runs_out_and_its_holder_writes_nothing_more(store, monkeypatch):
    monkeypatch.setattr(locks, "RENEWAL", 1)
    monkeypatch.setattr(locks, "EXPIRY", 0.1)
    with RunFolder("s3://bucket/run").open(create=True) as cut_off:
        with RunFolder("s3://bucket/run").open() as folder:
            folder.state({"by": "the second"})
        with pytest.raises(NormDNNError, match="took over"):
            cut_off.state({"by": "the first"})
    assert folder.record()["settings"] == {"by": "the second"}


def test_a_stage_that_fails_leaves_the_one_before(store):
    with RunFolder("s3://bucket/run").open(create=True) as folder:
        for text in ("first", "second", "failing"):
            with suppress(NormDNNError), folder.building("data", {"key": text}) as place:
                write_text(place / text, text)
                if text == "failing":
                    raise NormDNNError("a bad row")
    assert folder.require("data")["key"] == "second"
    assert files_in(folder.path) == ["data/second", "run.json"]


def test_a_fault_of_the_store_is_retried_and_never_called_a_damaged_file(store):
    (path := locate("s3://bucket/log.gz")).write_bytes(gzip.compress(b"label\n1\n"))
    [file], store.failures = resolve(path), 2
    assert not file.is_empty()
    store.failures = 100
    with pytest.raises(NormDNNError, match=r"Cannot reach s3://bucket/log\.gz"):
        file.is_empty()


def test_a_second_attempt_leaves_a_mapped_file_whole(tmp_path):
    write_arrays(tmp_path / "rows", {"x": np.arange(100_000)})
    mapped = read_arrays(tmp_path / "rows")["x"]
    write_arrays(tmp_path / "rows", {"x": np.zeros(1)})
    assert mapped[-1] == 99_999 and files_in(tmp_path) == ["rows"]


def test_a_mirror_keeps_the_latest_files(store, monkeypatch):
    monkeypatch.setattr(mirror, "_MOST_BYTES", 2)
    for name in "abc":
        write_text(SERVING / name, name)
    own = mirror.Mirror()
    a, b, again, c = (own(SERVING / name) for name in "abac")
    assert a == again and [path.exists() for path in (a, b, c)] == [True, False, True]
    assert own(SERVING / "b").read_text() == "b"


def test_a_url_that_went_through_pathlib_is_still_a_url():
    assert str(locate(Path("s3://bucket/runs") / "1")) == "s3://bucket/runs/1"


def test_a_run_in_a_store_equals_one_on_a_disk(store, timed_run, log_file, tmp_path):
    (log := locate("s3://bucket/logs/clicks.csv")).write_bytes(log_file.read_bytes())
    run, scores = "s3://bucket/run", "s3://bucket/scores.csv"
    normdnn_keras.run(log, run, label="click", context=CONTEXT, settings=SMALL)
    found = normdnn_keras.predict(str(log), export=f"{run}/export", out=scores)
    np.testing.assert_array_equal(found, normdnn_keras.predict(log, export=timed_run / "export"))
    assert locate(scores).read_text().count("\n") == len(found) + 1
    assert len(files_in(locate(run))) == len(files_in(timed_run)) - (timed_run / ".lock").exists()

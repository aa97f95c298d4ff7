"""Beam's Dask runner, with workers that have only the wheel and the store."""

import shutil
import subprocess
import sys
from pathlib import Path

import cloudpickle
import distributed
import numpy as np
import pytest
from distributed import Client

import normdnn_keras
from benchmarks.cluster import services
from normdnn_keras import NormDNNError
from normdnn_keras.pipelines.jobs import runner
from normdnn_keras.storage.files import copy, files_in
from tests import shop
from tests.support import SMALL, normdnn
from tests.wheels import with_the_wheel

cloudpickle.register_pickle_by_value(sys.modules[__name__])

OPTIONS = {"label": ["click", "purchase"], "history": "user_id:item_id", "settings": SMALL}


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    """A log of six files and a side table, a later log, and the run that one machine makes."""
    folder, log = tmp_path_factory.mktemp("driver"), shop.log(9000)
    (folder / "in/log").mkdir(parents=True)
    for number in range(6):
        log[1400 * number :][:1400].to_csv(folder / f"in/log/{number}.csv.gz", index=False)
    log[8400:].to_parquet(folder / "in/later.parquet")
    shop.items().to_csv(folder / "in/items.csv", index=False)
    normdnn_keras.run(folder / "in/log", folder / "run", join=folder / "in/items.csv", **OPTIONS)
    return folder


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, bucket, driver):
    """Where the system allows a mount namespace, the workers find the driver's folder empty."""
    copy(driver / "in", bucket / "in")
    python = with_the_wheel(tmp_path_factory.mktemp("wheel"))
    hiding = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', str(driver)]
    can_hide = (
        shutil.which("unshare") and not subprocess.run([*hiding, "true"], check=False).returncode
    )
    folder = tmp_path_factory.mktemp("dask")
    with (
        services.dask(folder, python, hiding if can_hide else []) as (address, _),
        Client(address) as client,
    ):
        assert all(
            Path(file).is_relative_to(python.parents[1]) for file in client.run(where).values()
        )
        yield client, ["--runner=DaskRunner", f"--dask_client_address={address}"]


def where():
    import normdnn_keras

    return normdnn_keras.__file__


def tasks_done(dask_worker):
    return dask_worker.state.executed_count


def run_tasks_twice():
    from concurrent.futures import ThreadPoolExecutor

    from normdnn_keras.pipelines.jobs import runner

    once = runner._attempt
    runner._attempt = lambda *x: min(ThreadPoolExecutor(2).map(lambda _: once(*x), range(2)))


def die_while_counting():
    import os

    from normdnn_keras.pipelines.jobs import timeline

    timeline.write_arrays = lambda *_: os.kill(os.getpid(), 9)


def assert_same_files(found, expected):
    """A SavedModel's graph has names that differ from process to process."""
    assert files_in(found) == files_in(expected)
    for name in set(files_in(expected)) - {n for n in files_in(expected) if n.endswith(".pb")}:
        assert (found / name).read_bytes() == (expected / name).read_bytes(), name


def preprocess(bucket, name, arguments):
    log, table = bucket / "in/log", bucket / "in/items.csv"
    return normdnn_keras.preprocess(log, bucket / name, join=table, beam_args=arguments, **OPTIONS)


def test_the_command_makes_the_local_runs_data(cluster, bucket, driver, assert_all_on_loopback):
    client, arguments = cluster
    words = [
        f"{bucket}/in/log/*.gz",
        "--out",
        f"{bucket}/plain",
        "--join",
        f"{bucket}/in/items.csv",
    ]
    words += ["--label", "click", "--label", "purchase", "--history", "user_id:item_id"]
    done = normdnn("preprocess", *words, "--", *arguments, cwd=driver)
    assert done.returncode == 0, done.stderr
    assert_same_files(bucket / "plain/data", driver / "run/data")
    assert min(client.run(tasks_done).values()) >= 5
    assert_all_on_loopback()


def test_refresh_and_scoring_give_the_local_scores(cluster, bucket, driver):
    copy(driver / "run", run := bucket / "copied")
    normdnn_keras.refresh(driver / "run", driver / "in/later.parquet")
    normdnn_keras.refresh(run, bucket / "in/later.parquet", beam_args=cluster[1])
    scores = normdnn_keras.predict(
        bucket / "in/log",
        export=run / "export",
        out=bucket / "out/scores.csv",
        beam_args=cluster[1],
    )
    expected = normdnn_keras.predict(driver / "in/log", export=driver / "run/export")
    np.testing.assert_array_equal(scores, expected)
    assert files_in(bucket / "out") == ["scores.csv"]
    shutil.rmtree(driver / "run/data/refreshed")


def test_mistakes_are_named(cluster, bucket):
    with pytest.raises(NormDNNError, match="needs --dask_client_address"):
        runner.Runner(("--runner=DaskRunner",), bucket / "x").map("Abs", abs, [1])
    with pytest.raises(NormDNNError, match="Did you mean --dask_npartitions"):
        runner.Runner((*cluster[1], "--dask_npartitoins=2"), bucket / "x").map("Abs", abs, [1])


def test_a_job_waits_on_its_own_client_beside_the_callers(cluster, bucket, monkeypatch):
    def recorded(futures, **options):
        clients.extend([distributed.default_client(), futures[0].client])
        return as_completed(futures, **options)

    clients, as_completed = [], distributed.as_completed
    monkeypatch.setattr("dask.distributed.as_completed", recorded)
    assert runner.Runner(tuple(cluster[1]), bucket / "own").map("Abs", abs, [-1]) == [1]
    assert clients[0] is clients[1] is not cluster[0]
    assert distributed.default_client() is cluster[0]


def test_every_task_may_run_twice_at_once(cluster, bucket, driver, monkeypatch):
    monkeypatch.setattr(runner, "_FEW_TASKS", 0)
    cluster[0].run(run_tasks_twice)
    assert_same_files(preprocess(bucket, "twice", cluster[1]), driver / "run/data")


def test_a_worker_may_die(cluster, bucket, driver):
    client, arguments = cluster
    client.run(die_while_counting, workers=[min(client.nthreads())])
    assert_same_files(preprocess(bucket, "killed", arguments), driver / "run/data")
    assert len(client.nthreads()) == 1

"""The pipeline through Beam's portable runner, on worker processes. `make test-portable`."""

import ipaddress
import os
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest

from normdnn_keras import NormDNNError
from normdnn_keras.pipelines.dataset import EncodedData
from normdnn_keras.pipelines.jobs.runner import Runner
from normdnn_keras.pipelines.splits import SPLITS
from normdnn_keras.pipelines.vocabulary import Vocabulary
from normdnn_keras.workflow.generated import click_log
from tests.support import CONTEXT, all_rows, encoded, normdnn


def test_two_other_processes_run_the_wheel_and_all_ports_are_on_loopback(cluster, tmp_path):
    def look(service, _):
        import normdnn_keras

        processes = [psutil.Process(service), *psutil.Process(service).children(recursive=True)]
        sockets = [socket for process in processes for socket in process.net_connections()]
        hosts = {socket.laddr.ip for socket in sockets if socket.status == psutil.CONN_LISTEN}
        return os.getpid(), normdnn_keras.__file__, hosts

    runner = Runner((*cluster.arguments(), "--option_of_the_server=1"), tmp_path)
    pids, files, hosts = zip(*runner.map("Look", partial(look, cluster.pid), range(8)), strict=True)

    assert len(set(pids) - {os.getpid(), cluster.pid}) == 2
    assert all(Path(file).is_relative_to(cluster.environment) for file in files)
    addresses = [ipaddress.ip_address(host.removeprefix("::ffff:")) for host in set.union(*hosts)]
    assert addresses and all(address.is_loopback for address in addresses)


def test_the_result_equals_the_local_one(cluster, tmp_path):
    (tmp_path / "log").mkdir()
    for day in range(5):
        click_log(4000, seed=day).to_csv(tmp_path / "log" / f"{day}.csv", index=False)
    local = encoded(tmp_path / "log", tmp_path / "local", "time", label="click", context=CONTEXT)

    # The paths are relative, and the workers run in another folder.
    words = ["log", "--out", "remote", "--label", "click", "--context", ",".join(CONTEXT)]
    done = normdnn("preprocess", *words, "--", *cluster.arguments(), cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    remote = EncodedData(tmp_path / "remote/data")

    assert remote.summary.fitted and remote.summary == local.summary
    np.testing.assert_equal(*(vars(Vocabulary.load(d.vocabulary)) for d in (remote, local)))
    for split in SPLITS:
        np.testing.assert_equal(all_rows(remote, split), all_rows(local, split))


def test_a_mistyped_option_is_refused_once_the_server_has_listed_its_own(cluster, tmp_path):
    runner = Runner((*cluster.arguments(), "--option_of_the_sever=1"), tmp_path)
    with pytest.raises(NormDNNError, match="Did you mean --option_of_the_server"):
        runner.map("Nothing", abs, [1])


def test_workers_without_the_wheel_are_explained(cluster, python_without_the_wheel, tmp_path):
    runner = Runner(tuple(cluster.arguments(python_without_the_wheel)), tmp_path)
    with pytest.raises(NormDNNError, match="No module named 'normdnn_keras'"):
        runner.map("Nothing", abs, [1])


def test_workers_of_another_version_are_refused(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr("normdnn_keras.pipelines.jobs.runner._version", lambda: "0.0.1")
    with pytest.raises(NormDNNError, match=r"this machine 0\.0\.1"):
        Runner(tuple(cluster.arguments()), tmp_path).map("Nothing", abs, [1])

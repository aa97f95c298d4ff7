"""Three days of retraining, promotion and rollback, under a server that is never idle."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import groupby

import numpy as np
import pytest

import normdnn_keras
from normdnn_keras import Client, LocalModel
from normdnn_keras.cli import main
from normdnn_keras.serving.registry.versions import list_versions
from normdnn_keras.workflow.generated import click_log
from tests.serving import servers
from tests.support import CONTEXT, SMALL

SETTINGS = SMALL | {"train.epochs": 3, "preprocess.test_share": 0.3}
REQUEST = click_log(20, seed=99).drop(columns="click")


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Each day starts from the one before. The third day's labels are shuffled."""
    folder, runs = tmp_path_factory.mktemp("days"), []
    for day, rows in ((1, 15_000), (2, 30_000), (3, 10_000)):
        log = click_log(rows, seed=day)
        if day == 3:
            log["click"] = np.random.default_rng(0).permutation(log.click)
        log.to_csv(folder / f"{day}.csv", index=False)
        first = {"label": "click", "context": CONTEXT, "settings": SETTINGS}
        arguments = {"warm_start": runs[-1]} if runs else first
        runs.append(folder / f"run-{day}")
        normdnn_keras.run(folder / f"{day}.csv", runs[-1], **arguments)
    return runs


@contextmanager
def traffic(urls, expected):
    """Which day's model answered each request, by protocol. A failure or a retry ends the test."""
    stop, answers = threading.Event(), {url: [] for url in urls}

    def send(url):
        with Client(url, retries=0) as client:
            while not stop.wait(0.01):
                scores = client.predict(REQUEST)
                [day] = [d for d, own in expected.items() if np.allclose(scores, own, atol=1e-5)]
                answers[url].append(day)

    def wait_for(day):
        servers.wait_until(
            lambda: (
                any(sender.done() for sender in senders)
                or all(days[-10:] == [day] * 10 for days in answers.values())
            )
        )

    with ThreadPoolExecutor(len(urls)) as pool:
        senders = [pool.submit(send, url) for url in urls]
        try:
            yield answers, wait_for
        finally:
            stop.set()
            for sender in senders:
                sender.result()


@pytest.mark.parametrize("engine", servers.ENGINES)
def test_three_days(runs, engine, tmp_path, capsys):
    serving = tmp_path / "serving"
    expected = {day: LocalModel(r / "export").predict(REQUEST) for day, r in enumerate(runs, 1)}

    def promote(day):
        status = main(["promote", str(runs[day - 1]), "--to", str(serving), "--json"])
        return status, " ".join(json.loads(capsys.readouterr().out).get("reasons", []))

    assert promote(1) == (0, "")
    with servers.running(engine, serving) as urls, traffic(urls, expected) as (answers, wait_for):
        wait_for(1)
        assert promote(2) == (0, "")
        wait_for(2)

        status, reasons = promote(3)
        assert status == 1
        assert "no better than a constant" in reasons
        assert len(list_versions(serving)) == 2

        assert main(["rollback", str(serving)]) == 0
        wait_for(1)
    for days in answers.values():
        assert [day for day, _ in groupby(days)] == [1, 2, 1]

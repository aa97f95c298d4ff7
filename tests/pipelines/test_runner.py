import socket
from contextlib import nullcontext

import apache_beam as beam
import numpy as np
import pytest
from apache_beam.options.pipeline_options import StandardOptions

from normdnn_keras import NormDNNError
from normdnn_keras.pipelines.jobs import exchange, runner
from normdnn_keras.pipelines.jobs.beam_options import LOCAL, pipeline_options
from normdnn_keras.pipelines.jobs.runner import Runner
from normdnn_keras.storage import faults
from normdnn_keras.storage.faults import StoreFault


def test_results_come_in_order_and_without_a_warning(tmp_path, caplog):
    own = Runner(("--direct_num_workers", "3"), tmp_path)
    assert own.map("Abs", abs, range(0, -9, -1)) == list(range(9))
    assert "direct_num_workers" not in caplog.text


@pytest.mark.parametrize("arguments", [[], ["--runner=DirectRunner"], ["--runner", "direct"]])
def test_the_default_runner_is_the_one_that_downloads_nothing(arguments):
    assert pipeline_options(arguments).view_as(StandardOptions).runner == LOCAL


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--direct_num_worker=2"], "Did you mean --direct_num_workers"),
        (["--epochs", "2"], "no option --epochs"),
        (["clicks.csv"], "no option clicks.csv"),
        (["--help"], "before --"),
        (["--direct_num_workers=two"], "invalid int value: 'two'"),
        (["--direct_num_workers=-1"], "negative"),
        (["--direct_running_mode=threads"], "invalid choice"),
        (["--runner=FlunkRunner"], "FlinkRunner"),
        (["--runner=PortableRunner"], "needs --job_endpoint"),
        (["--dask_client_address=tcp://localhost:1"], "without --runner=DaskRunner"),
        (["--job_endpoint=localhost:8099"], "without --runner=PortableRunner"),
    ],
)
def test_a_mistaken_option_is_refused(arguments, message):
    with pytest.raises(NormDNNError, match=message):
        pipeline_options(arguments)


def test_a_job_server_that_does_not_answer_is_named(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        endpoint = f"127.0.0.1:{closed.getsockname()[1]}"
        arguments = (
            "--runner=PortableRunner",
            f"--job_endpoint={endpoint}",
            "--job_server_timeout=1",
            "--environment_type=EXTERNAL",
            f"--environment_config={endpoint}",
        )
        with pytest.raises(NormDNNError, match=f"does not answer at {endpoint}"):
            Runner(arguments, tmp_path).map("Abs", abs, [1])


def test_a_folder_that_the_workers_lack_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "locate", lambda folder: tmp_path / "theirs")
    with pytest.raises(NormDNNError, match=r"do not see .*ours"):
        Runner((), tmp_path / "ours").map("Abs", abs, [1])


@pytest.mark.parametrize(
    ("error", "attempts"),
    [(StoreFault("down"), 3), (ConnectionResetError(), 3), (NormDNNError("a typo"), 1)],
)
def test_passing_faults_are_retried_and_mistakes_are_not(error, attempts, tmp_path, monkeypatch):
    monkeypatch.setattr(faults, "PAUSES", (0, 0, 0))

    def flaky(path):
        path.write_text(tried := path.read_text() + "x")
        if len(tried) < 3:
            raise error
        return "done"

    (tally := tmp_path / "tally").write_text("")
    with pytest.raises(type(error)) if attempts == 1 else nullcontext():
        assert Runner((), tmp_path).map("Try", flaky, [tally]) == ["done"]
    assert len(tally.read_text()) == attempts


def test_no_task_travels_in_the_graph(tmp_path, monkeypatch):
    sizes, run = [], beam.Pipeline.run

    def measured(pipeline, *arguments):
        sizes.append(pipeline.to_runner_api().ByteSize())
        return run(pipeline, *arguments)

    monkeypatch.setattr(beam.Pipeline, "run", measured)
    noise = np.random.default_rng(0).bytes(2_000_000)
    assert Runner((), tmp_path).map("Add", lambda x: len(x + noise), [noise]) == [4_000_000]
    assert 0 < max(sizes) < 100_000


@pytest.mark.parametrize(("senders", "receivers"), [(1, 1), (3, 4), (40, 17), (9, 30)])
def test_an_exchange_keeps_the_order_with_few_reads(senders, receivers, tmp_path, monkeypatch):
    monkeypatch.setattr(exchange, "FAN_OUT", 4)
    to = np.random.default_rng(0).integers(receivers, size=(senders, 50))
    rows = np.arange(to.size).reshape(to.shape)
    own = exchange.Exchange(tmp_path / "rows", receivers)
    sent = [own.send(n, {"row": rows[n]}, to[n])[0] for n in range(senders)]
    inboxes = own.deliver(Runner((), tmp_path), sent)
    assert max(map(len, sent)) <= 4 and sum(map(len, inboxes)) <= 4 * (senders + receivers)
    found = [exchange.receive(slices)["row"].tolist() for slices in inboxes]
    assert found == [rows[to == n].tolist() for n in range(receivers)]

import socket

import pytest
from apache_beam.options.pipeline_options import StandardOptions

from normdnn_keras import NormDNNError
from normdnn_keras.pipelines.jobs.beam_options import LOCAL, pipeline_options
from normdnn_keras.pipelines.jobs.runner import Runner


def test_results_come_in_order_and_without_a_warning(tmp_path, caplog):
    runner = Runner(("--direct_num_workers", "3"), tmp_path)
    assert runner.map("Abs", abs, range(0, -9, -1)) == list(range(9))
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


def test_a_folder_that_the_workers_lack_is_named(tmp_path):
    with pytest.raises(NormDNNError, match=r"do not see .*elsewhere"):
        Runner((), tmp_path / "elsewhere").map("Abs", abs, [1])

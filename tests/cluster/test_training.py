"""Two workers and two parameter servers, each started with the same command."""

import re
import sys
from contextlib import ExitStack
from functools import partial

import numpy as np

import normdnn_keras
from benchmarks.cluster import services
from normdnn_keras import LocalModel
from normdnn_keras.pipelines.dataset import EncodedData
from normdnn_keras.storage.files import copy, files_in
from normdnn_keras.workflow.generated import click_log
from tests.support import SMALL

SETTINGS = SMALL | {"train.epochs": 4, "train.batch_size": 500}

# The command, which also says how many rows each variable has that it makes.
PROGRAM = """
import sys, tensorflow as tf
from normdnn_keras.__main__ import program
def made(create, **arguments):
    variable = create(**arguments)
    print("A variable of", (*variable.shape, 1)[0], "rows", file=sys.stderr, flush=True)
    return variable
with tf.variable_creator_scope(made):
    sys.exit(program())
"""


def test_a_cluster_trains_as_one_machine_does_and_outlives_its_processes(
    bucket, tmp_path, assert_all_on_loopback
):
    run, alone, log = bucket / "trained", tmp_path / "alone", click_log(60_000)
    normdnn_keras.preprocess(log, alone, label="click", settings=SETTINGS)
    copy(alone, run)
    configs = services.tf_configs(workers=2, servers=2)

    def said(name):
        return (tmp_path / name / "log").read_text()

    with ExitStack() as stack:

        def start(name):
            command = [sys.executable, "-c", PROGRAM, "train", run]
            return stack.enter_context(services.process(command, tmp_path / name, configs[name]))

        def has_reached(epoch):
            for name, process in processes.items():
                assert process.poll() is None, said(name)
            return epoch in said("worker-0")

        processes = {name: start(name) for name in configs}
        for name, epoch in (("worker-1", "Epoch 1"), ("ps-1", "Epoch 2")):
            services.wait_for(partial(has_reached, epoch))
            assert_all_on_loopback()
            processes[name].kill()
            processes[name].wait()
            processes[name] = start(name)
        for name, process in processes.items():
            assert process.wait(600) == 0, said(name)
    assert "Resuming from step" in said("worker-0")
    assert int(re.search(r"Took (\d+) steps", said("worker-1"))[1]) > 20

    data = EncodedData(alone / "data")
    for name in configs:
        training = said(name).partition("Joining the tables")[0]
        most = max(map(int, re.findall(r"A variable of (\d+) rows", training)))
        assert most <= -(-data.fields.table_rows // 2), name

    normdnn_keras.train(alone)
    ours, theirs = (normdnn_keras.evaluate(folder)["test"]["auc"] for folder in (run, alone))
    assert abs(ours - theirs) < 0.01
    assert files_in(run / "model") == files_in(alone / "model")
    served = LocalModel(normdnn_keras.export(run)).predict(data.raw_sample())
    assert (
        np.corrcoef(served, LocalModel(normdnn_keras.export(alone)).predict(data.raw_sample()))[
            0, 1
        ]
        > 0.95
    )

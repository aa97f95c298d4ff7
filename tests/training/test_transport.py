import threading
from contextlib import contextmanager

import numpy as np
import pytest

from benchmarks.cluster.services import free_ports, tf_configs
from normdnn_keras import NormDNNError
from normdnn_keras.training.cluster import transport
from normdnn_keras.training.cluster.spec import Cluster
from normdnn_keras.training.cluster.transport import Channel, Listener, Message


@contextmanager
def listening(answer):
    address, stop = f"127.0.0.1:{free_ports(1)[0]}", threading.Event()
    listener = Listener(address, 2, answer)

    def run():
        while not stop.is_set():
            listener.poll()

    (thread := threading.Thread(target=run)).start()
    try:
        yield address
    finally:
        stop.set()
        thread.join()
        listener.close()


def test_messages_of_any_size_arrive_whole():
    arrays = [np.arange(3_000_000, dtype=np.float32).reshape(-1, 3), np.int64(7), np.zeros((0, 4))]
    with listening(lambda worker, one: Message({"from": worker}, one.arrays[::-1])) as address:
        answer = Channel(address, 1).call(Message({}, arrays), 20)
        with pytest.raises(NormDNNError, match="Cannot listen"):
            Listener(address, 1, print)
    assert answer.data == {"from": 1}
    np.testing.assert_equal(answer.arrays[::-1], arrays)


def test_a_request_that_is_sent_again_is_acted_on_once(monkeypatch):
    monkeypatch.setattr(transport, "_ATTEMPT_MS", 100)
    acted = []

    def slow(_, request):
        acted.append(request.data)
        threading.Event().wait(0.5)
        return request

    with listening(slow) as address:
        channel = Channel(address, 0)
        assert [channel.call(Message({"n": n}), 20).data for n in range(2)] == acted
    with pytest.raises(NormDNNError, match="does not answer"):
        channel.call(Message(), 0.5)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"cluster": {"chief": ["a:1"]}, "task": {"type": "chief", "index": 0}}', None),
        (tf_configs(2, 3)["ps-2"]["TF_CONFIG"], (2, None, 2)),
        (
            '{"cluster": {"chief": ["a:1"], "worker": ["b:1"], "ps": ["c:1"]},'
            ' "task": {"type": "worker", "index": 0}}',
            (2, 1, None),
        ),
        (tf_configs(2, 0)["worker-0"]["TF_CONFIG"], 'one "ps"'),
        (tf_configs(1, 1)["ps-0"]["TF_CONFIG"].replace('"index": 0', '"index": 4'), "ps 4, is no"),
        ("{workers}", "does not describe"),
    ],
    ids=["alone", "server", "chief", "no servers", "stranger", "no JSON"],
)
def test_tf_config_gives_each_process_its_place(text, expected, monkeypatch):
    monkeypatch.setenv("TF_CONFIG", text)
    if isinstance(expected, str):
        with pytest.raises(NormDNNError, match=expected):
            Cluster.from_environment()
    else:
        found = Cluster.from_environment()
        assert (found and (found.workers, found.worker, found.server)) == expected

"""Requests and answers of any size, over `tf.distribute`'s RPC. Each is acted on once.

A message is plain data and arrays, so nothing that arrives is run as code.
"""

import json
import logging
import queue
import socket
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

import numpy as np
import tensorflow as tf

from normdnn_keras.errors import NormDNNError

logger = logging.getLogger(__name__)

PATIENCE = 1800.0
"""The seconds for which a lost process is waited for."""

_PIECE = 3 << 20
"""gRPC takes at most 4 MB at once."""
_ATTEMPT_MS, _HOLD_SECONDS = 10_000, 2.0
_TEXT, _NUMBER = tf.TensorSpec([], tf.string), tf.TensorSpec([], tf.int32)

_rpc = tf.distribute.experimental.rpc


@dataclass(frozen=True)
class Message:
    data: dict[str, Any] = field(default_factory=dict)
    arrays: Sequence[np.ndarray] = ()

    def pieces(self) -> list[bytes]:
        arrays = [np.asarray(x, order="C") for x in self.arrays]
        head = json.dumps([self.data, [(x.dtype.str, x.shape) for x in arrays]])
        whole = b"".join(
            [head.encode(), b"\n", *(x.reshape(-1).view(np.uint8).data for x in arrays)]
        )
        return [whole[start : start + _PIECE] for start in range(0, len(whole), _PIECE)]

    @classmethod
    def of(cls, pieces: Sequence[bytes]) -> "Message":
        whole, arrays = b"".join(pieces), []
        data, kinds = json.loads(whole[: (start := whole.index(b"\n") + 1)])
        for dtype, shape in kinds:
            arrays.append(np.frombuffer(whole, dtype, int(np.prod(shape)), start).reshape(shape))
            start += arrays[-1].nbytes
        return cls(data, arrays)


class Channel:
    """One worker's line to one server.

    Attributes:
        moved: The bytes that it has sent and received.
    """

    def __init__(self, address: str, worker: int) -> None:
        self._address, self._method, self.moved = address, f"from_{worker}", 0
        self._client: Any = None
        self._lock = threading.Lock()

    def call(self, request: Message, patience: float | None = None) -> Message:
        """The request's pieces are numbered from 0, and the answer's go on from its last."""
        pieces, name, answer = request.pieces(), uuid4().hex, list[bytes]()
        with self._lock:
            number, total = 0, len(pieces)
            while number < total:
                piece = pieces[number] if number < len(pieces) else b""
                count, found = self._exchange((name, number, len(pieces), piece), patience)
                if number >= len(pieces) - 1:
                    total = len(pieces) - 1 + count
                    answer.append(found)
                number, self.moved = number + 1, self.moved + len(piece) + len(found)
                if not count:
                    return Message({"lost": True})
        return Message.of(answer)

    def _exchange(
        self, sent: tuple[str, int, int, bytes], patience: float | None
    ) -> tuple[int, bytes]:
        start, arguments, told = time.monotonic(), list(map(tf.constant, sent)), False
        while time.monotonic() - start < (patience or PATIENCE):
            with suppress(tf.errors.OpError):
                self._client = self._client or _rpc.Client.create(
                    "grpc", self._address, uuid4().hex, timeout_in_ms=1000
                )
                reply = self._client.call(
                    self._method, arguments, [_TEXT, _NUMBER, _TEXT], _ATTEMPT_MS
                )
                if reply.is_ok():
                    name, count, piece = (x.numpy() for x in reply.get_value())
                    if name.decode() == f"{sent[0]} {sent[1]}":
                        return int(count), piece
            if not told and (told := time.monotonic() - start > 20):
                logger.warning("Waiting for the parameter server at %s", self._address)
            self._client = None
            time.sleep(0.1)
        raise NormDNNError(f"The parameter server at {self._address} does not answer.")


@dataclass
class _Talk:
    """A worker's latest request. `asked` is the piece whose reply is still owed."""

    name: bytes
    since: float = 0.0
    request: list[bytes] = field(default_factory=list)
    answer: list[bytes] = field(default_factory=list)
    asked: int | None = None


class Listener:
    """Answers the workers' requests one at a time, on the thread that calls `poll`.

    Setting TensorFlow's seed destroys the functions that it serves, so close it first.

    Args:
        answer: Gives a worker's answer, or None to have it wait a while for a later or empty one.
    """

    def __init__(
        self, address: str, workers: int, answer: Callable[[int, Message], Message | None]
    ) -> None:
        host, _, port = address.rpartition(":")
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            socket.create_server((host.strip("[]"), int(port)), family=family).close()
        except (OSError, ValueError) as error:
            raise NormDNNError(f"Cannot listen on {address}: {error}") from None
        self._answer, self._talks = answer, [_Talk(b"") for _ in range(workers)]
        # A call waits in these queues without holding one of TensorFlow's threads.
        self._calls = _queue(tf.int32, tf.string, tf.int32, tf.int32, tf.string)
        self._replies = [_queue(tf.string, tf.int32, tf.string) for _ in range(workers)]
        self._arrived: queue.SimpleQueue[list[Any]] = queue.SimpleQueue()
        self._server = _rpc.Server.create("grpc", address)
        for worker in range(workers):
            self._server.register(f"from_{worker}", self._method(worker))
        self._server.start()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _method(self, worker: int) -> Any:
        def call(name: tf.Tensor, number: tf.Tensor, count: tf.Tensor, piece: tf.Tensor) -> Any:
            with tf.control_dependencies(
                [self._calls.enqueue((worker, name, number, count, piece))]
            ):
                return self._replies[worker].dequeue()

        return tf.function(call, input_signature=[_TEXT, _NUMBER, _NUMBER, _TEXT], autograph=False)

    def _read(self) -> None:
        with suppress(tf.errors.OpError):
            while True:
                self._arrived.put([x.numpy() for x in self._calls.dequeue()])

    def poll(self) -> None:
        with suppress(queue.Empty):
            self._take(*self._arrived.get(timeout=0.2))
        for worker, talk in [*enumerate(self._talks)] * 2:
            if talk.asked is not None:
                found = self._answer(worker, Message.of(talk.request))
                if found or time.monotonic() > talk.since + _HOLD_SECONDS:
                    self._settle(worker, found or Message())

    def _take(self, worker: int, name: bytes, number: int, count: int, piece: bytes) -> None:
        if self._talks[worker].asked is not None:
            self._settle(worker, Message())
        if self._talks[worker].name != name:
            self._talks[worker] = _Talk(name)
        talk = self._talks[worker]
        if number == len(talk.request) < count:
            talk.request.append(piece)
        if talk.answer:
            self._reply(worker, number, len(talk.answer), talk.answer[number - count + 1])
        elif len(talk.request) == count:
            talk.asked, talk.since = number, time.monotonic()
        else:
            # No pieces at all mean that this server has restarted in the middle of a request.
            self._reply(worker, number, int(number < len(talk.request)), b"")

    def _settle(self, worker: int, answer: Message) -> None:
        talk = self._talks[worker]
        talk.answer = answer.pieces()
        self._reply(worker, talk.asked or 0, len(talk.answer), talk.answer[0])
        talk.asked = None

    def _reply(self, worker: int, number: int, count: int, piece: bytes) -> None:
        name = b"%b %d" % (self._talks[worker].name, number)
        self._replies[worker].enqueue((name, count, piece))

    def close(self) -> None:
        for own in (self._calls, *self._replies):
            own.close()
        self._reader.join()
        del self._server


def _queue(*types: tf.DType) -> tf.queue.FIFOQueue:
    return tf.queue.FIFOQueue(-1, list(types), [[]] * len(types))

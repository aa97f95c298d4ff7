"""The blocking and the asyncio client, over one body of logic.

That logic is written as coroutines. The blocking client gives it transports that never suspend,
and so runs each coroutine to its end without an event loop.
"""

import asyncio
import random
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np
import pyarrow as pa
from grpc import StatusCode
from pydantic import ValidationError

from normdnn_keras.config.data import DataConfig
from normdnn_keras.errors import NormDNNError
from normdnn_keras.pipelines.coverage import Known
from normdnn_keras.serving.client.grpc_transport import GrpcTransport
from normdnn_keras.serving.client.options import ClientOptions
from normdnn_keras.serving.client.rest_transport import RestTransport
from normdnn_keras.serving.client.transport import Reply, Transport
from normdnn_keras.serving.endpoint import Endpoint
from normdnn_keras.serving.inputs import (
    KNOWN,
    SCHEMA,
    SCHEMA_INPUTS,
    Data,
    ModelInputs,
    Output,
    Request,
    read_known,
)
from normdnn_keras.serving.status import ServingError

T = TypeVar("T")
Part = dict[str, pa.Array]
Send = Callable[[Part], Coroutine[Any, Any, Reply]]

RECHECK_SECONDS = 10.0
"""How long a client relies on a model's signature. REST replies do not name their version."""

_RETRIED = (StatusCode.UNAVAILABLE, StatusCode.RESOURCE_EXHAUSTED)
_REMEDIES = {
    StatusCode.UNAVAILABLE: "Is a server running there, and is that its port for this protocol?",
    StatusCode.NOT_FOUND: "Check the model's name and version.",
    StatusCode.DEADLINE_EXCEEDED: "Raise `timeout`, or lower `max_rows`.",
    StatusCode.RESOURCE_EXHAUSTED: "Lower `max_rows` or `concurrency`.",
}


class _Known(NamedTuple):
    inputs: ModelInputs
    version: int
    checked: float


class _Base(ABC):
    _blocking: ClassVar[bool]

    def __init__(self, endpoint: str, name: str = "ctr", **options: Any) -> None:
        self._endpoint = Endpoint.parse(endpoint)
        try:
            self.options = ClientOptions(name=name, **options)
        except ValidationError as error:
            mistake = error.errors()[0]
            where = ".".join(map(str, mistake["loc"])) or "options"
            raise NormDNNError(f"The client's {where}: {mistake['msg']}.") from None
        if self.options.tls and not self._endpoint.is_secure:
            raise NormDNNError(
                f"{endpoint} is not encrypted. With `tls`, use grpcs:// or https://."
            )
        protocol = GrpcTransport if self._endpoint.is_grpc else RestTransport
        self._transport: Transport = protocol(self._endpoint, self.options, blocking=self._blocking)
        self._known: _Known | None = None

    @abstractmethod
    async def _sleep(self, seconds: float) -> None: ...

    @abstractmethod
    async def _map(self, send: Send, parts: Iterable[Part]) -> list[Reply]:
        """Sends several parts at once, and returns their replies in order."""

    async def _retry(self, call: Callable[[float], Awaitable[T]]) -> T:
        deadline = time.monotonic() + self.options.timeout
        attempt = 0
        while True:
            try:
                return await call(max(deadline - time.monotonic(), 1e-3))
            except ServingError as error:
                pause = min(0.1 * 2**attempt, 2) * random.uniform(0.5, 1)
                late = time.monotonic() + pause >= deadline
                if error.code not in _RETRIED or attempt == self.options.retries or late:
                    cause = f"{self._endpoint}: {str(error).strip().rstrip('.')}."
                    message = f"{cause} {_REMEDIES.get(error.code, '')}".rstrip()
                    raise ServingError(message, error.code) from None
            await self._sleep(pause)
            attempt += 1

    async def _send(self, signature: str, output: str | tuple[str, ...], part: Part) -> Reply:
        return await self._retry(partial(self._transport.predict, signature, part, output))

    async def _describe(self, *, recheck: bool = False) -> _Known:
        known = self._known
        if known and not recheck and time.monotonic() - known.checked < RECHECK_SECONDS:
            return known
        version, signatures = await self._retry(self._transport.metadata)
        schema = None
        if SCHEMA in signatures:
            schema = (await self._send(SCHEMA, SCHEMA, SCHEMA_INPUTS)).values[0]
        inputs = ModelInputs(signatures, schema)
        if known and known.inputs == inputs:
            inputs = known.inputs
        self._known = known = _Known(inputs, version, time.monotonic())
        return known

    async def _score(self, build: Callable[[ModelInputs], Request]) -> np.ndarray:
        """Scores a request, and once more if a version with other inputs has replaced ours."""
        known = await self._describe()
        request = build(known.inputs)
        try:
            replies = await self._send_all(request)
        except ServingError as error:
            if error.code not in (StatusCode.INVALID_ARGUMENT, StatusCode.FAILED_PRECONDITION):
                raise
            current = await self._describe(recheck=True)
            if current.inputs == known.inputs:
                raise
            replies = await self._send_all(build(current.inputs))
        else:
            if any(reply.version not in (None, known.version) for reply in replies):
                current = await self._describe(recheck=True)
                if current.inputs != known.inputs:
                    replies = await self._send_all(build(current.inputs))
        return request.join([reply.values for reply in replies])

    async def _send_all(self, request: Request) -> list[Reply]:
        send = partial(self._send, request.signature, request.output)
        parts = request.split(self.options.max_rows)
        if request.rows <= self.options.max_rows:
            return [await send(part) for part in parts]
        return await self._map(send, parts)


class Client(_Base):
    """Scores rows on a server. Threads may share one.

    Args:
        endpoint: `grpc://HOST:PORT` or `http://HOST:PORT`, or `grpcs://` or `https://` for TLS.
        name: The model's name on the server.
        **options: The fields of `ClientOptions`.
    """

    _blocking = True

    def schema(self) -> DataConfig:
        """The columns that the model reads, with their roles."""
        return _finish(self._describe()).inputs.config

    def predict(self, data: Data, output: Output = None) -> np.ndarray:
        """One score for each row, in order. With a list of labels, a column for each."""
        return _finish(self._score(lambda inputs: inputs.predict(data, output)))

    def rank(self, context: Data, candidates: Data, output: Output = None) -> np.ndarray:
        """One score for each candidate, in the candidates' order."""
        return _finish(self._score(lambda inputs: inputs.rank(context, candidates, output)))

    def ids(self, data: Data) -> np.ndarray:
        """Each row's ids, as the network gets them."""
        return _finish(self._score(lambda inputs: inputs.ids(data)))

    def known(self) -> dict[str, Known]:
        """The columns that the model knew well, if its export records them."""
        if not _finish(self._describe()).inputs.tells_known:
            return {}
        return read_known(_finish(self._send(KNOWN, KNOWN, SCHEMA_INPUTS)).values[0])

    def close(self) -> None:
        """Closes the connections."""
        _finish(self._transport.close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def _sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def _map(self, send: Send, parts: Iterable[Part]) -> list[Reply]:
        with ThreadPoolExecutor(self.options.concurrency) as pool:
            return list(pool.map(lambda part: _finish(send(part)), parts))


class AsyncClient(_Base):
    """`Client` for asyncio, with the same arguments. It belongs to the loop that first uses it."""

    _blocking = False

    async def schema(self) -> DataConfig:
        """The columns that the model reads, with their roles."""
        return (await self._describe()).inputs.config

    async def predict(self, data: Data, output: Output = None) -> np.ndarray:
        """One score for each row, in order. With a list of labels, a column for each."""
        return await self._score(lambda inputs: inputs.predict(data, output))

    async def rank(self, context: Data, candidates: Data, output: Output = None) -> np.ndarray:
        """One score for each candidate, in the candidates' order."""
        return await self._score(lambda inputs: inputs.rank(context, candidates, output))

    async def close(self) -> None:
        """Closes the connections."""
        await self._transport.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def _map(self, send: Send, parts: Iterable[Part]) -> list[Reply]:
        replies: dict[int, Reply] = {}
        numbered = enumerate(parts)

        async def work() -> None:
            for position, part in numbered:
                replies[position] = await send(part)

        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(self.options.concurrency):
                    group.create_task(work())
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        return [replies[position] for position in sorted(replies)]


def _finish(coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        coroutine.send(None)
    except StopIteration as finished:
        return finished.value
    raise RuntimeError("A blocking call suspended.")

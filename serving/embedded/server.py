"""The embedded server's threads and ports."""

import asyncio
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Self

from aiohttp import web

from normdnn_keras.errors import NormDNNError
from normdnn_keras.serving import ports
from normdnn_keras.serving.embedded import grpc_api, rest_api
from normdnn_keras.serving.embedded.manager import VersionManager
from normdnn_keras.serving.endpoint import Endpoint
from normdnn_keras.serving.registry.following import following
from normdnn_keras.serving.session import require_gpu
from normdnn_keras.storage.paths import Location, locate

_GRACE_SECONDS = 5


class EmbeddedServer:
    """Serves an export from threads of this process, for the length of a `with` block.

    Args:
        export: The folder of versions, `RUN/export`.
        port: The gRPC port, or 0 for any free one. `rest_port` likewise.
        poll_seconds: How often the folder is checked for another version.

    Attributes:
        grpc_url: An endpoint for `Client`, set on entry. `rest_url` likewise.
    """

    grpc_url: str
    rest_url: str

    def __init__(
        self,
        export: Location | str,
        *,
        name: str = "ctr",
        port: int = 0,
        rest_port: int = 0,
        host: str = "127.0.0.1",
        gpu: bool = False,
        poll_seconds: float = 1.0,
    ) -> None:
        self._export, self._name, self._gpu = locate(export), name, gpu
        self._host, self._port, self._rest_port = host, port, rest_port
        self._poll_seconds = poll_seconds

    def __enter__(self) -> Self:
        ports.free_ports(self._host, self._port, self._rest_port)
        if self._gpu:
            require_gpu()
        with ExitStack() as stack:
            folder = stack.enter_context(following(self._export, self._poll_seconds))
            manager = VersionManager(folder, self._name, gpu=self._gpu)
            pool = stack.enter_context(ThreadPoolExecutor(4 * (os.cpu_count() or 1), "request"))
            self._start_grpc(stack, manager, pool)
            self._start_rest(stack, manager, pool)
            stop = threading.Event()
            watcher = threading.Thread(
                target=manager.watch, args=(stop, self._poll_seconds), daemon=True
            )
            watcher.start()
            stack.callback(watcher.join)
            stack.callback(stop.set)
            self._running = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        """Answers the requests in flight, and stops."""
        self._running.close()

    def _start_grpc(
        self, stack: ExitStack, manager: VersionManager, pool: ThreadPoolExecutor
    ) -> None:
        server = grpc_api.create_server(manager, pool)
        address = Endpoint("grpc", self._host, self._port).address
        try:
            port = server.add_insecure_port(address)
        except RuntimeError:
            raise NormDNNError(f"Cannot listen on {address}. Choose another port.") from None
        server.start()
        stack.callback(lambda: server.stop(_GRACE_SECONDS).wait())
        self.grpc_url = str(Endpoint("grpc", self._host, port))

    def _start_rest(
        self, stack: ExitStack, manager: VersionManager, pool: ThreadPoolExecutor
    ) -> None:
        listener = stack.enter_context(ports.listen(self._host, self._rest_port))
        self.rest_url = str(Endpoint("http", self._host, listener.getsockname()[1]))
        loop = asyncio.new_event_loop()
        thread = threading.Thread(target=loop.run_forever, daemon=True)
        thread.start()
        stack.callback(loop.close)
        stack.callback(thread.join)
        stack.callback(loop.call_soon_threadsafe, loop.stop)

        async def start() -> web.AppRunner:
            app = rest_api.create_app(manager, pool)
            runner = web.AppRunner(app, access_log=None, shutdown_timeout=_GRACE_SECONDS)
            await runner.setup()
            await web.SockSite(runner, listener).start()
            return runner

        runner = asyncio.run_coroutine_threadsafe(start(), loop).result()
        stack.callback(lambda: asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result())

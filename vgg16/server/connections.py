"""Running an application on uvicorn, with the time limits that uvicorn lacks."""

import asyncio
import socket
from collections.abc import Callable

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from vgg16.server.limits import MAX_CONNECTIONS


def run_app(app: ASGIApp, listener: socket.socket, timeout: int, on_ready: Callable[[], None]) -> None:
    """Answer until SIGINT or SIGTERM, finish what was accepted, and then let that signal take its usual course."""

    class Connection(H11Protocol):
        """Drops a client that is too slow to send its headers or to read its reply."""

        _timer: asyncio.TimerHandle | None = None

        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            super().connection_made(transport)
            self._restart_timer()

        def on_response_complete(self) -> None:
            self._restart_timer()
            super().on_response_complete()

        def connection_lost(self, exc: Exception | None) -> None:
            if self._timer:
                self._timer.cancel()
            super().connection_lost(exc)

        def _restart_timer(self) -> None:
            if self._timer:
                self._timer.cancel()
            self._timer = self.loop.call_later(timeout, self._drop_if_stalled)

        def _drop_if_stalled(self) -> None:
            if self.cycle is None or self.cycle.response_complete or self.transport.get_write_buffer_size():
                self.transport.abort()
            else:  # a request is under way, and its body has a limit of its own
                self._restart_timer()

    class Server(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            await super().startup(sockets)
            on_ready()

    config = uvicorn.Config(
        app,
        http=Connection,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        limit_concurrency=MAX_CONNECTIONS,
        timeout_keep_alive=timeout,
    )
    Server(config).run([listener])

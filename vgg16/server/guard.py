"""What every request passes through: the access rules, and the turning of errors into replies."""

import asyncio
from contextlib import suppress
from typing import Any

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from vgg16.errors import UsageError
from vgg16.server.access import Access
from vgg16.server.limits import Refusal
from vgg16.text import to_json

HEADERS = {
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
}
_HEADERS_BY_STATUS = {401: {"WWW-Authenticate": "Bearer"}, 408: {"Connection": "close"}, 503: {"Retry-After": "1"}}
_LINGER_SECONDS = 5


def json_reply(value: Any, status: int = 200) -> Response:
    return Response(to_json(value) + "\n", status, HEADERS | _HEADERS_BY_STATUS.get(status, {}), "application/json")


class Guard:
    """ASGI middleware. Paths in `public` need no token."""

    def __init__(self, app: ASGIApp, access: Access, public: set[str]) -> None:
        self._app, self._access, self._public = app, access, public

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":  # the server's start or end, which is no request
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        is_sending = True

        async def watched_receive() -> Message:
            nonlocal is_sending
            message = await receive()
            is_sending = message.get("more_body", False)
            return message

        try:
            self._access.check_site(headers.get("host", ""), headers.get("origin"))
            if scope["path"] not in self._public:
                self._access.check_token(headers.get("authorization", ""))
            await self._app(scope, watched_receive, send)
            return
        except ClientDisconnect:
            return
        except (Refusal, UsageError) as error:  # leaving this block frees whatever had been read of the body
            reply = json_reply({"error": str(error)}, error.status if isinstance(error, Refusal) else 400)
        await send({"type": "http.response.start", "status": reply.status_code, "headers": reply.raw_headers})
        await send({"type": "http.response.body", "body": reply.body, "more_body": True})
        # Many clients read nothing until they have sent everything, and would see a reset in place of the reason.
        with suppress(TimeoutError):
            async with asyncio.timeout(0 if reply.status_code == 408 else _LINGER_SECONDS):
                while is_sending:
                    await watched_receive()
        await send({"type": "http.response.body"})

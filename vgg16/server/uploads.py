"""Reading a request's image and options into memory, within the limits."""

import asyncio
import sys
from collections.abc import AsyncGenerator, AsyncIterator, Collection
from contextlib import asynccontextmanager
from dataclasses import dataclass

from python_multipart.exceptions import FormParserError
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from vgg16.errors import UsageError
from vgg16.server.limits import MAX_OPTION_LENGTH, Limits, Refusal

_MOST_FIELDS = 16


@dataclass(frozen=True)
class Upload:
    data: bytes
    name: str | None  # a multipart upload's file name, which is only ever said back
    options: dict[str, str]


class _InMemoryParser(MultiPartParser):
    spool_max_size = sys.maxsize  # past this, Starlette would write the picture to disk


class Intake:
    """Counts what all requests hold. Only the event loop's thread uses it."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._held_bytes = 0
        self.queued = 0

    @asynccontextmanager
    async def admit(self, request: Request, options: Collection[str]) -> AsyncIterator[Upload]:
        """Read a request, and hold its place in the queue. Raises Refusal or UsageError.

        The place is taken only once the body has come, so that slow senders keep nobody out.
        """
        received = 0

        async def chunks() -> AsyncGenerator[bytes]:
            nonlocal received
            async for chunk in request.stream():
                received += len(chunk)
                self._held_bytes += len(chunk)
                self._check_length(received)
                if self._held_bytes > self._limits.held_bytes:
                    raise Refusal(503, "the server holds as many uploads as it may; try again shortly")
                yield chunk

        self._check_length(int(request.headers.get("content-length", 0)))
        self._check_queue()
        try:
            try:
                async with asyncio.timeout(self._limits.timeout):
                    upload = await _read(request, chunks(), options)
            except TimeoutError:
                raise Refusal(408, f"the body took longer than the limit of {self._limits.timeout} s") from None
            self._check_queue()
            self.queued += 1
            try:
                yield upload
            finally:
                self.queued -= 1
        finally:
            self._held_bytes -= received

    def _check_length(self, length: int) -> None:
        if length > self._limits.body_bytes:
            raise Refusal(413, f"the upload is larger than the limit of {self._limits.max_megabytes} MB")

    def _check_queue(self) -> None:
        if self.queued >= self._limits.max_queue:
            raise Refusal(503, f"the queue is full, at {self._limits.max_queue} images; try again shortly")


async def _read(request: Request, chunks: AsyncGenerator[bytes], known: Collection[str]) -> Upload:
    pairs = request.query_params.multi_items()
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        return Upload(b"".join([chunk async for chunk in chunks]), None, _options(pairs, known))
    try:
        form = await _InMemoryParser(request.headers, chunks, max_files=1, max_fields=_MOST_FIELDS).parse()
    except (MultiPartException, FormParserError) as error:
        raise UsageError(f"the multipart body must hold one file, and can't be read: {error}") from error
    try:
        files = [value for _, value in form.multi_items() if isinstance(value, UploadFile)]
        if not files:
            raise UsageError("the multipart body holds no file; send the image's own bytes, with a file name")
        pairs += [(name, value) for name, value in form.multi_items() if isinstance(value, str)]
        await files[0].seek(0)  # the parser does so only if the closing boundary came
        return Upload(await files[0].read(), files[0].filename or None, _options(pairs, known))
    finally:
        await form.close()


def _options(pairs: list[tuple[str, str]], known: Collection[str]) -> dict[str, str]:
    """An empty value, as a form's blank field sends, means the default."""
    options: dict[str, str] = {}
    for name, value in pairs:
        if name not in known:
            raise UsageError(f"there is no option {name!r:.40}; this takes an image's bytes, with {list(known)}")
        if len(value) > MAX_OPTION_LENGTH:
            raise UsageError(f"`{name}` is longer than the limit of {MAX_OPTION_LENGTH:,} characters")
        if value and options.setdefault(name, value) != value:
            raise UsageError(f"`{name}` takes one value, and was given two")
    return options

"""The routes."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.resources import files
from inspect import signature
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from vgg16.errors import ImageError
from vgg16.inference.classifier import Classifier
from vgg16.server.access import Access
from vgg16.server.explorer import Explorer
from vgg16.server.guard import HEADERS, Guard, json_reply
from vgg16.server.limits import Limits, Refusal
from vgg16.server.openapi import description_of_api
from vgg16.server.service import Service
from vgg16.server.uploads import Intake, Upload

_PAGE_FILES = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
}


def make_app(classifier: Classifier, access: Access, limits: Limits) -> Starlette:
    """The ASGI application, warmed up so that its first request is as quick as any."""
    classifier.prepare()
    service, intake = Service(classifier, limits), Intake(limits)
    explorer = Explorer(service.classifier)
    threads = ThreadPoolExecutor(limits.max_queue)  # one for each place in the queue; most only wait for their batch

    def for_images(
        path: str, work: Callable[..., dict[str, Any]], needs_picture: bool = False, **when_failed: Any
    ) -> Route:
        """`work` takes the image, and its other parameters are the request's options."""
        options = list(signature(work).parameters)[1:]

        def answer(upload: Upload) -> Response:
            try:
                found = service.run(partial(work, **upload.options), upload.data, needs_picture)
                return json_reply(found | {"path": upload.name})
            except (ImageError, Refusal) as error:
                status = error.status if isinstance(error, Refusal) else 422
                return json_reply({"path": upload.name, **when_failed, "error": str(error)}, status)

        async def endpoint(request: Request) -> Response:
            async with intake.admit(request, options) as upload:
                return await asyncio.wrap_future(threads.submit(answer, upload))

        return Route(path, endpoint, methods=["POST"])

    async def health(request: Request) -> Response:
        return json_reply({"status": "ok", "queued": intake.queued})

    routes = [
        for_images("/classify", service.classify, predictions=[]),
        for_images("/embed", service.embed, embedding=None),
        Route("/health", health),
        _fixed("/model", json_reply(service.description())),
        _fixed("/openapi.json", json_reply(description_of_api(needs_token=access.token is not None))),
        for_images("/page/answer", explorer.answer, needs_picture=True),
        for_images("/page/heat", explorer.heat, needs_picture=True),
        for_images("/page/times", explorer.times, needs_picture=True),
        for_images("/page/maps", explorer.maps, needs_picture=True),
    ]
    for path, (name, kind) in _PAGE_FILES.items():
        content = (files("vgg16.server") / "page" / name).read_bytes()
        routes.append(_fixed(path, Response(content, headers=HEADERS, media_type=kind)))
    guard = Middleware(Guard, access, public={"/health", *_PAGE_FILES})
    return Starlette(routes=routes, middleware=[guard], exception_handlers={HTTPException: _no_route, 500: _fault})


def _fixed(path: str, reply: Response) -> Route:
    async def endpoint(request: Request) -> Response:
        return reply

    return Route(path, endpoint)


async def _no_route(request: Request, error: Any) -> Response:
    reply = json_reply({"error": f"{error.detail.lower()}; /openapi.json lists what there is"}, error.status_code)
    reply.headers.update(error.headers or {})
    return reply


async def _fault(request: Request, error: Exception) -> Response:
    return json_reply({"error": f"the server failed on this request ({type(error).__name__})"}, 500)

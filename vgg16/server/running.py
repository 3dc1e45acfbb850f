"""Starting a server."""

import os
import socket
from collections.abc import Callable, Sequence
from importlib.util import find_spec

from vgg16.errors import UsageError, require_within
from vgg16.inference.classifier import Classifier
from vgg16.server.access import Access
from vgg16.server.limits import Limits

DEFAULT_HOST, DEFAULT_PORT = "127.0.0.1", 8000


def serve(
    classifier: Classifier | Callable[[], Classifier] = Classifier,
    *,
    host: str = DEFAULT_HOST,
    port: int = DEFAULT_PORT,
    token: str | None = None,
    allow_host: Sequence[str] | str = (),
    limits: Limits | None = None,
    on_ready: Callable[[str], None] | None = None,
) -> None:
    """Answer over HTTP until SIGINT or SIGTERM, which take their usual course once accepted requests are finished.

    Args:
        classifier: The model, whose `top_k` and `groups` are each request's defaults; or a function that makes it,
            which is called once the other arguments have been checked.
        host: The address to listen on. Any but a loopback address needs a token.
        port: 0 picks a free one.
        token: The secret that clients must send, of 16 characters or more. The default is $VGG16_TOKEN, or none.
        allow_host: Other names by which clients reach the server, such as a proxy's. They need a token.
        limits: A `vgg16.server.Limits`, for the size of a request, the queue and slow clients.
        on_ready: Is given the server's URL when it begins to answer.

    Raises:
        UsageError: The `serve` extra is missing, an argument is wrong or unsafe, or the port can't be used.
    """
    if not all(map(find_spec, ("python_multipart", "starlette", "uvicorn"))):
        raise UsageError('the server needs the serve extra: run `pip install ".[serve]"` in the project')
    from vgg16.server.app import make_app
    from vgg16.server.connections import run_app

    access = Access(host, os.environ.get("VGG16_TOKEN") if token is None else token, allow_host)
    limits = limits or Limits()
    with _listen(access, port) as listener:
        app = make_app(classifier() if callable(classifier) else classifier, access, limits)
        name = f"[{access.address}]" if access.address.version == 6 else access.address
        url = f"http://{name}:{listener.getsockname()[1]}"
        run_app(app, listener, limits.timeout, lambda: on_ready(url) if on_ready else None)


def _listen(access: Access, port: int) -> socket.socket:
    require_within("`port`", port, 0, 65535)
    family = socket.AF_INET6 if access.address.version == 6 else socket.AF_INET
    try:
        listener = socket.create_server((str(access.address), port), family=family)
    except OSError as error:
        reason = os.strerror(error.errno).lower() if error.errno else error
        raise UsageError(f"can't listen on {access.address}, port {port}: {reason}; change `port` or `host`") from error
    # Connections inherit this. Without it, a reply's body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener

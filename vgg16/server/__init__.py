"""Answering over HTTP. Only running a server needs the `serve` extra."""

from vgg16.server.limits import Limits
from vgg16.server.running import serve

__all__ = ["Limits", "serve"]

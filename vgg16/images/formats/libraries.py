"""Getting at the decoding libraries, each of which is imported only when a file needs it."""

from collections.abc import Callable
from typing import IO, Any

from PIL.ImageFile import ImageFile

from vgg16.threads import import_late, no_fork


def pillow_header(plugin: str, stream: IO[bytes]) -> ImageFile:
    """Open a file with the Pillow class of this full name. `Image.open` would try every registered plugin."""
    module, _, name = plugin.rpartition(".")
    stream.seek(0)
    return getattr(import_late(module), name)(stream)


def codec(name: str) -> Callable[..., Any]:
    """A function of imagecodecs."""
    with no_fork:  # it imports each codec when that is first named
        return getattr(import_late("imagecodecs"), name)


def run_codec(name: str, stream: IO[bytes], **options: Any) -> Any:
    """Pass a whole file to a function of imagecodecs."""
    stream.seek(0)
    return codec(name)(stream.read(), **options)

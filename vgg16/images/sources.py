"""The things that can stand for an image, and getting at their bytes."""

import io
import os
import stat
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import IO

import numpy as np
from PIL import Image

from vgg16.errors import ImageError, UsageError
from vgg16.images.picture import Picture

MAX_STREAM_BYTES = 1 << 30


@dataclass(frozen=True)
class NamedSource:
    """An image whose path is not a local file's: `fetch` gives its bytes or a local path, or raises OSError."""

    path: str
    fetch: Callable[[], bytes | str]


type Source = str | os.PathLike[str] | bytes | IO[bytes] | Image.Image | np.ndarray | NamedSource | Picture


def path_of(source: object) -> str | None:
    if isinstance(source, NamedSource):
        return source.path
    return os.fsdecode(source) if isinstance(source, str | os.PathLike) else None


def file_of(source: object) -> str | None:
    """The local file that a path, an open file or a PIL image stands for, if any."""
    name = (
        source if isinstance(source, str | os.PathLike) else getattr(source, "filename", getattr(source, "name", None))
    )
    return os.fsdecode(name) if isinstance(name, str | bytes | os.PathLike) else None


def require_several(sources: object) -> None:
    """One image can be iterated too, and would give a result for each of its characters, rows or lines."""
    is_one_array = isinstance(sources, np.ndarray) and sources.ndim == 3 and sources.shape[-1] in (1, 3, 4)
    if is_one_array or isinstance(sources, str | bytes | os.PathLike | Image.Image | io.RawIOBase | io.BufferedIOBase):
        raise UsageError("expected a list or other iterable of images, not a single one")


def read_stream(stream: IO[bytes]) -> bytes:
    data = io.BytesIO()
    try:
        while data.tell() <= MAX_STREAM_BYTES and (chunk := stream.read(1 << 20)):
            data.write(chunk)
    except (OSError, ValueError, TypeError) as error:
        raise ImageError(f"can't read bytes from the file object ({error})") from error
    if data.tell() > MAX_STREAM_BYTES:
        raise ImageError(f"stream is longer than the limit of {MAX_STREAM_BYTES >> 30} GiB")
    return data.getvalue()


def open_source(source: object, stack: ExitStack) -> IO[bytes]:
    if isinstance(source, NamedSource):
        try:
            source = source.fetch()
        except OSError as error:
            raise ImageError(
                "no such file or directory" if isinstance(error, FileNotFoundError) else f"can't fetch it ({error})"
            ) from error
    if isinstance(source, str | os.PathLike):
        mode = os.stat(source).st_mode
        if stat.S_ISDIR(mode):
            os.scandir(os.fspath(source)).close()  # a folder that can't be listed says why
        if not stat.S_ISREG(mode):  # opening a named pipe would wait for ever
            raise ImageError("is a folder" if stat.S_ISDIR(mode) else "not a regular file")
        return stack.enter_context(open(source, "rb"))
    if hasattr(source, "read"):
        source = read_stream(source)  # type: ignore[arg-type]
    if isinstance(source, bytes | bytearray | memoryview):
        return io.BytesIO(source)
    raise ImageError(f"expected a path, bytes, a file object, a PIL image or an array, not {type(source).__name__}")

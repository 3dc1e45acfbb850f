"""A path list that is answered while it is still being written."""

import os
import select
import stat
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NoReturn

from vgg16.cli.messages import notice
from vgg16.cli.options import named_outputs
from vgg16.cli.paths import argument_paths, sources
from vgg16.errors import ImageError, UsageError
from vgg16.files import identity, is_device_or_pipe
from vgg16.images.folders import find_images, read_path_list
from vgg16.images.sources import NamedSource, Source

_CHUNK_BYTES = 1 << 16
_LONGEST_LINE = 1 << 20


def is_piped(options: Namespace) -> bool:
    """A run that writes a file must know every input first, so that it can refuse to replace one."""
    if not options.files_from or named_outputs(options):
        return False
    return options.files_from == "-" or is_device_or_pipe(options.files_from)


class PathPipe:
    """The images that the arguments and the list name. It keeps counts, and no paths."""

    def __init__(self, options: Namespace) -> None:
        self._arguments = argument_paths(options)
        self._descriptor = sys.stdin.fileno() if options.files_from == "-" else os.open(options.files_from, os.O_RDONLY)
        is_file = stat.S_ISREG(os.fstat(self._descriptor).st_mode)
        if is_file and identity(self._descriptor) == identity(sys.stdout.fileno()):
            raise UsageError("standard output is the path list itself, so each answer would be read as a path")
        self.images = 0
        self.others: Counter[str] = Counter()

    def is_silent(self) -> bool:
        """Whether there is nothing to answer yet. Windows can't tell that of a pipe."""
        return os.name == "posix" and not self._arguments and not select.select([self._descriptor], [], [], 0)[0]

    def sources(self) -> Iterator[Source]:
        """Raises UsageError for a list that isn't text, or that ends without having named an image."""
        yield from sources(self._images_in(self._arguments))
        for path in self._images_in(listed_paths(iter(self._read, b""))):
            yield NamedSource(path, _refuse_standard_input) if path == "-" else path
        if not self.images:
            raise UsageError("no images found in the list")

    def _read(self) -> bytes:
        if os.name == "posix":  # some programs hand over a pipe that doesn't block
            select.select([self._descriptor], [], [])
        return os.read(self._descriptor, _CHUNK_BYTES)

    def _images_in(self, paths: Iterable[str]) -> Iterator[str]:
        for path in paths:
            try:
                found = find_images(path)
            except UsageError as no_images:
                message = str(no_images)
                notice(message[0].upper() + message[1:])
            else:
                self.images += len(found.paths)
                self.others += found.others
                yield from found.paths


def listed_paths(chunks: Iterable[bytes]) -> Iterator[str]:
    """What `read_path_list` makes of all the chunks, with each path given as soon as its line has ended."""
    pending = b""
    for chunk in chunks:
        pending += chunk
        if b"\0" in chunk:
            break  # it will be refused, and there may never be a line's end
        if (end := max(pending.rfind(b"\n"), pending.rfind(b"\r"))) > 0:
            yield from read_path_list(pending[:end])
            pending = pending[end:]  # the line's end stays, so that only the list's first bytes can be its BOM
        if len(pending) > _LONGEST_LINE:
            raise UsageError(f"a line of the path list is longer than the limit of {_LONGEST_LINE >> 20} MiB")
    yield from read_path_list(pending)


def _refuse_standard_input() -> NoReturn:
    raise ImageError("a piped list can't name standard input")

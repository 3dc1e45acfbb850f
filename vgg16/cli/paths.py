"""The photos that a verb is given: as arguments, in a list, on standard input or at a prompt."""

import os
import shlex
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator
from pathlib import Path

from vgg16.cli.messages import notice
from vgg16.errors import UsageError
from vgg16.images.folders import Found, find_images, read_path_list, typed_path
from vgg16.images.sources import NamedSource, Source, read_stream


def add_paths(parser: ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", metavar="PATH", help="files and folders; - is standard input")
    parser.add_argument("--files-from", metavar="FILE", help="read one path a line; - is standard input")


def argument_paths(options: Namespace) -> list[str]:
    """The paths on the command line itself."""
    if [*options.paths, options.files_from].count("-") > 1:
        raise UsageError("standard input can be read only once")
    return list(options.paths)


def named_paths(options: Namespace) -> list[str]:
    """The arguments and then the list's paths. With neither, it asks for one."""
    paths = argument_paths(options)
    if options.files_from == "-":
        return paths + read_path_list(sys.stdin.buffer.read())
    if options.files_from:
        return paths + read_path_list(Path(options.files_from).read_bytes())
    return paths or [_ask_for_path()]


def images_for(options: Namespace) -> Found:
    found = find_images(named_paths(options))
    for folder in found.empty_folders:
        notice(f"No images found in {folder}")
    return found


def sources(paths: Iterable[str]) -> Iterator[Source]:
    return (NamedSource("-", lambda: read_stream(sys.stdin.buffer)) if path == "-" else path for path in paths)


def _ask_for_path() -> str:
    if not sys.stdin.isatty():
        raise UsageError("name a photo or a folder, or - to read an image from standard input")
    print("Path of a photo or folder: ", end="", file=sys.stderr, flush=True)
    if not (text := sys.stdin.readline().strip()):
        raise UsageError("no path was given")
    path = typed_path(text)
    if not os.path.lexists(path) and "\\" in text and os.name == "posix":  # dragged in, with shell escapes
        try:
            return os.path.expanduser(" ".join(shlex.split(text)))
        except ValueError:
            pass
    return path

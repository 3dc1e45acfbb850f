"""Images on a shared disk or in an object store."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from vgg16.errors import UsageError
from vgg16.folders import IMAGE_SUFFIXES, find_images, is_hidden
from vgg16.images import NamedSource, read_stream


class Item(NamedTuple):
    path: str  # as it appears in results: never with a URI's keys or options
    key: str  # what opens it on any node
    store: Any = None  # a PyArrow file system, or None for the node's own

    def source(self) -> NamedSource:
        return NamedSource(self.path, self._fetch)

    def _fetch(self) -> bytes | str:
        if self.store is None:
            return self.key
        with self.store.open_input_stream(self.key, compression=None) as stream:
            return read_stream(stream)


@dataclass
class Inputs:
    items: list[Item] = field(default_factory=list)
    passed_over: int = 0


def list_inputs(paths: Iterable[str]) -> Inputs:
    paths, inputs = list(map(os.fspath, paths)), Inputs()
    if "-" in paths:
        raise UsageError("a cluster can't read an image from standard input")
    if local := [path for path in paths if "://" not in path]:
        found = find_images(local)
        inputs = Inputs([Item(path, os.path.abspath(path)) for path in found.paths], found.passed_over)
    for uri in paths:
        if "://" in uri:
            _list_store(uri, inputs)
    if not inputs.items:
        raise UsageError(f"no images found ({inputs.passed_over} other objects were passed over)")
    return inputs


def _list_store(uri: str, inputs: Inputs) -> None:
    """Below a prefix, objects count as images by their ending, since looking inside costs a request each."""
    from pyarrow import ArrowException, fs

    scheme = uri.partition("://")[0]
    try:
        store, top = fs.FileSystem.from_uri(uri)
    except (OSError, ArrowException):
        # PyArrow's message quotes the URI, keys and all.
        raise UsageError(f"can't open the {scheme}:// location; check its form, region and endpoint") from None
    try:
        if store.get_file_info(top).type != fs.FileType.Directory:
            keys = [top]
        else:
            listed = [info.path for info in store.get_file_info(fs.FileSelector(top, recursive=True)) if info.is_file]
            visible = (key for key in listed if not any(map(is_hidden, key[len(top) :].split("/"))))
            keys = sorted(key for key in visible if key.lower().endswith(IMAGE_SUFFIXES))
            inputs.passed_over += len(listed) - len(keys)
    except (OSError, ArrowException) as error:
        raise UsageError(f"can't list {scheme}://{top}: {error}") from error
    inputs.items += [Item(f"{scheme}://{key}", key, store) for key in keys]

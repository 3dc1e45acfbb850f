"""Images on a shared disk or in an object store, and the state of each when it was listed."""

import os
import stat
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from vgg16.errors import UsageError
from vgg16.files import PathLike
from vgg16.images.folders import IMAGE_SUFFIXES, find_images, is_hidden, kind_of, passed_over_text
from vgg16.images.sources import NamedSource, read_stream


class Item(NamedTuple):
    """One image to be read by a worker."""

    path: str  # as it appears in results: never with a URI's keys or options
    key: str  # what opens it on any node
    store: Any = None  # a PyArrow file system, or None for the node's own
    state: str | None = None  # differs whenever the file does; None if the file can't be examined
    changed_ns: int = 0  # when it last changed

    def source(self) -> NamedSource:
        """Return the image as the pipeline takes it. Nothing is read until then."""
        return NamedSource(self.path, self._fetch)

    def _fetch(self) -> bytes | str:
        if self.store is None:
            return self.key
        with self.store.open_input_stream(self.key, compression=None) as stream:
            return read_stream(stream)


@dataclass
class Inputs:
    """What a listing found."""

    items: list[Item] = field(default_factory=list)
    others: Counter[str] = field(default_factory=Counter)  # files that are not images, by ending
    named: list[str] = field(default_factory=list)  # what was asked for, without a URI's keys or options

    def outside(self, absent: list[str]) -> list[str]:
        """Tell images that weren't asked for this time from those that are gone.

        Args:
            absent: The paths, as in results, of images that the listing did not find.

        Returns:
            Those that the inputs don't cover. The others are gone.

        Raises:
            UsageError: It can't be told of one. The message is advice for the user.
        """
        if not absent:
            return []
        named = {_full(path) for path in self.named}
        listed = {_full(item.path) for item in self.items}
        found_in = {os.path.dirname(_full(item.path)) for item in self.items if item.state is not None}
        with_images = {folder for parent in found_in for folder in [parent, *_parents(parent)]}
        outside = []
        for path in absent:
            full, is_local = _full(path), "://" not in path
            parents = _parents(full)
            top = next((folder for folder in reversed(parents) if folder in named), None)
            if is_local and full not in listed and os.path.isfile(path):
                outside.append(path)
                if top is None:  # below a named folder it is hidden, or else its folder couldn't be listed
                    continue
            if top is None:
                # Files were named one by one. This one may have dropped out of a pattern such as photos/*.jpg.
                top = os.path.dirname(full)
                if full not in named and not (is_local and top in with_images):
                    if is_local and not os.path.isabs(path):  # it may be an input, spelt from another working folder
                        raise UsageError(f"{path} is not found from this folder; resume from the one where it was")
                    outside.append(path)
                    continue
            if top not in with_images:
                raise UsageError(f"{top} is missing, unreadable or empty; restore it")
            if is_local:
                for folder in parents[: parents.index(top)]:
                    if folder not in found_in and _is_unreadable(folder):
                        raise UsageError(f"{folder} can't be read; restore it")
        return outside


def _full(path: str) -> str:
    """One spelling for each local path or URI."""
    return path.rstrip("/") if "://" in path else os.path.abspath(path)


def _parents(path: str) -> list[str]:
    """The folders above a full path, nearest first."""
    parents = []
    while (parent := os.path.dirname(path)) != path:
        parents.append(parent)
        path = parent
    return parents


def _is_unreadable(folder: str) -> bool:
    """True for a forbidden folder or a link to a missing drive, and False for one that was deleted."""
    try:
        os.scandir(folder).close()
    except FileNotFoundError, NotADirectoryError:
        return os.path.islink(folder)
    except OSError:
        return True
    return not os.access(folder, os.X_OK)


def list_inputs(named: Iterable[PathLike]) -> Inputs:
    """Find the images, and note the state of each.

    Args:
        named: Files, folders and URIs.

    Returns:
        The local images, then those in object stores. A path that can't be read is kept, to fail later.

    Raises:
        UsageError: There are no images, a store can't be listed, or a path is "-".
    """
    paths = [os.fspath(path) for path in named]
    if "-" in paths:
        raise UsageError("a cluster can't read an image from standard input")
    inputs = Inputs()
    if local := [path for path in paths if "://" not in path]:
        found = find_images(local)
        inputs = Inputs([_local_item(path) for path in found.paths], found.others, local)
    for uri in paths:
        if "://" in uri:
            _list_store(uri, inputs)
    if not inputs.items:
        raise UsageError(f"no images found; {passed_over_text(inputs.others)}")
    return inputs


def _local_item(path: str) -> Item:
    """The state includes ctime because, unlike mtime, `cp -p` can't put it back."""
    key = str(Path(path).absolute())  # not normalised, since LINK/.. is not the link's own folder
    try:
        name_status = os.lstat(path)
        status = os.stat(path) if stat.S_ISLNK(name_status.st_mode) else name_status
    except OSError, ValueError:
        return Item(path, key)
    if not stat.S_ISREG(status.st_mode):
        return Item(path, key)
    changed_ns = max(status.st_mtime_ns, status.st_ctime_ns, name_status.st_ctime_ns)
    return Item(path, key, None, f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}", changed_ns)


def _list_store(uri: str, inputs: Inputs) -> None:
    """Add a URI's images. Below a prefix they are known by their ending, since looking inside costs a request each."""
    from pyarrow import ArrowException, fs

    scheme = uri.partition("://")[0]
    try:
        store, top = fs.FileSystem.from_uri(uri)
    except OSError, ArrowException:
        # PyArrow's message quotes the URI, keys and all.
        raise UsageError(f"can't open the {scheme}:// location; check its form, region and endpoint") from None
    try:
        images = [store.get_file_info(top)]
        if images[0].type == fs.FileType.Directory:
            listed = [info for info in store.get_file_info(fs.FileSelector(top, recursive=True)) if info.is_file]
            visible = [info for info in listed if not any(map(is_hidden, info.path[len(top) :].split("/")))]
            images = [info for info in visible if info.path.lower().endswith(IMAGE_SUFFIXES)]
            names = [info.base_name for info in visible if not info.path.lower().endswith(IMAGE_SUFFIXES)]
            inputs.others += Counter(map(kind_of, names)) + Counter(hidden=len(listed) - len(visible))
    except (OSError, ArrowException) as error:
        raise UsageError(f"can't list {scheme}://{top}: {error}") from error
    inputs.named.append(f"{scheme}://{top}")
    for info in sorted(images, key=lambda info: info.path):
        state = f"{info.size} {info.mtime_ns}" if info.is_file else None
        inputs.items.append(Item(f"{scheme}://{info.path}", info.path, store, state, info.mtime_ns or 0))

"""Finding the photo that a label file means by a name."""

import os
import re
import unicodedata
from functools import cached_property
from typing import NamedTuple

from vgg16.errors import UsageError
from vgg16.files import PathLike
from vgg16.images.folders import IMAGE_SUFFIXES, as_file_name, find_images

type Root = tuple[str, ...]  # the names in a folder's path

# A path that starts outside the folder of photos: on Unix, on a Windows drive or share, or as Kaggle's ../input does.
_FROM_OUTSIDE = re.compile(r"(|~|\.\.|[A-Za-z]:)[/\\]")


class Tail(NamedTuple):
    """A path that ends like a photo's."""

    root: Root  # what comes before that ending
    photos: list[str]


def images_in(folder: PathLike) -> dict[str, str]:
    """Each image's path, keyed by the part of it below `folder`."""
    if not os.path.isdir(folder):
        raise UsageError(f"{folder} is not a folder")
    start = os.path.join(folder, "")
    return {path.removeprefix(start): path for path in find_images(folder).paths}


def has_image_ending(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


class Photos:
    """A name may be a path below `folder`, a path that opens as it is, or a file name, with or without its ending.

    Failing those, it may be the path that the photo had on another machine.
    """

    def __init__(self, folder: PathLike, label_file: PathLike) -> None:
        self.folder = os.fspath(folder)
        self._below = images_in(folder)
        self.paths = list(self._below.values())
        self._bases = [os.path.abspath(base) for base in (folder, os.path.dirname(label_file), os.curdir)]
        self._listings: dict[str, list[tuple[str, set[str]]]] = {}
        self._spellings: dict[str, list[str]] = {}
        for below, path in self._below.items():
            whole = _folded(below)
            name = whole.rpartition("/")[2]
            stem = name.rpartition(".")[0] or name
            spellings = {whole, name, stem, whole.removesuffix(name) + stem}
            if stem.isdecimal():  # a spreadsheet turns 007 into 7
                spellings.add(stem.lstrip("0") or "0")
            for spelling in spellings:
                self._spellings.setdefault(spelling, []).append(path)

    def matches(self, name: str) -> list[str]:
        """Every photo that `name` could mean."""
        return self.named(name) or (tail.photos if (tail := self.by_tail(name)) else [])

    def by_tail(self, name: str) -> Tail | None:
        """The longest ending that is a photo's whole path below `top`. With less, dog/1.jpg could find cat/1.jpg."""
        if not _FROM_OUTSIDE.match(name):
            return None
        parts = re.split(r"[/\\]+", as_file_name(name))
        folded = _folded("/".join(parts)).split("/")
        for start in range(1, len(parts)):
            if found := self._below_top.get("/".join(folded[start:])):
                return Tail(tuple(parts[:start]), found)
        return None

    @cached_property
    def top(self) -> str:
        """`folder`, or the one inside it that holds all the photos' folders, as an unpacked archive has."""
        parents = {os.path.dirname(below) for below in self._below}
        return os.path.join(self.folder, os.path.commonpath([os.path.dirname(parent) for parent in parents]), "")

    @cached_property
    def _below_top(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for path in self.paths:
            found.setdefault(_folded(path.removeprefix(self.top)), []).append(path)
        return found

    def named(self, name: str) -> list[str]:
        """Every photo that `name` could mean on this machine."""
        if not name.isascii():
            name = as_file_name(name)
        if name in self._below:
            return [self._below[name]]
        inside = self._spellings.get(_folded(name), [])
        if os.sep in name or has_image_ending(name):
            path = self._opened_as_it_is(name) or self._opened_as_it_is(name.replace("\\", "/"))
            # A namesake beside the label file or in the working folder must not stand in for the folder's own photo.
            if path and (not inside or path in inside or os.sep in name):
                return [path]
        return inside

    def _opened_as_it_is(self, name: str) -> str | None:
        # One listing of a folder is much faster than asking about each of 50,000 absent files.
        parent, _, file_name = name.rpartition(os.sep)
        if parent not in self._listings:
            folders = dict.fromkeys(os.path.join(base, parent, "") for base in self._bases)
            self._listings[parent] = [(os.path.join(os.path.abspath(at), ""), _files_in(at)) for at in folders]
        for folder, files in self._listings[parent]:
            if file_name in files:
                path = folder + file_name
                return self._below.get(path.removeprefix(self._bases[0] + os.sep), path)
        return None


def _files_in(folder: str) -> set[str]:
    try:
        with os.scandir(folder) as entries:
            return {entry.name for entry in entries if entry.is_file()}
    except OSError:
        return set()


def _folded(path: str) -> str:
    return unicodedata.normalize("NFC", path).casefold().replace("\\", "/").removeprefix("./")

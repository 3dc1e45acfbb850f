"""Putting copies of photos, or links to them, in a folder without replacing anything there."""

import os
import shutil
import stat
import unicodedata
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from vgg16.cache import checksum
from vgg16.files import identity

UNFINISHED_COPY = ".partial-copy"
_MOST_NAME_BYTES = 240  # leaves room for a number within the usual 255


class Names:
    """Hands out names that differ even on a drive that ignores case and Unicode form."""

    def __init__(self, taken: list[str]) -> None:
        self._taken = set(map(_as_compared, taken))
        self._last_number: dict[str, int] = defaultdict(lambda: 1)

    def new(self, stem: str, ending: str = "") -> str:
        """The name as it is, or else with -2, -3 and so on before its ending."""
        name = stem + ending
        wanted = _as_compared(name)
        while _as_compared(name) in self._taken:
            while stem and len(os.fsencode(stem + ending)) > _MOST_NAME_BYTES:
                stem = stem[:-1]
            self._last_number[wanted] += 1
            name = f"{stem}-{self._last_number[wanted]}{ending}"
        self._taken.add(_as_compared(name))
        return name


class Destination:
    """One group's folder. It knows which photos are there already, so that a second run finishes the first."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        names = sorted(os.listdir(folder)) if folder.exists() else []
        self._names = Names(names)
        self._links: dict[object, list[str]] = defaultdict(list)  # by the file that they lead to
        self._unread: dict[int, list[str]] = defaultdict(list)  # by size
        self._copies: dict[str, list[str]] = defaultdict(list)  # by checksum
        for name in names:
            path = os.path.join(folder, name)
            status = os.lstat(path)
            if stat.S_ISLNK(status.st_mode):
                with suppress(OSError):  # its photo is gone
                    self._links[identity(path)].append(name)
            elif stat.S_ISREG(status.st_mode) and name != UNFINISHED_COPY:
                self._unread[status.st_size].append(name)
        self._sizes = set(self._unread)

    def place_for(self, source: str, link: bool) -> tuple[Path, bool]:
        """Where a photo goes, and whether it is there already. Raises OSError if the photo can't be read."""
        name = os.path.basename(source)
        # A link never stands in for a copy, as the user may go on to delete the original.
        present = self._links[identity(source)] if link and self._links else []
        present = present or self._copies_of(source)
        if not present:
            return self._folder / self._names.new(*os.path.splitext(name)), False
        chosen = name if name in present else present[0]
        present.remove(chosen)  # two equal photos each get their own
        return self._folder / chosen, True

    def _copies_of(self, source: str) -> list[str]:
        if not self._sizes:
            return []
        size = os.path.getsize(source)
        if size not in self._sizes:
            return []
        for name in self._unread.pop(size, []):
            with suppress(OSError):
                self._copies[checksum(self._folder / name)].append(name)
        return self._copies[checksum(Path(source))]


def copy_new(source: str, destination: Path) -> None:
    """The copy appears whole, with the photo's times. Raises OSError, and FileExistsError if the name is taken."""
    status = os.stat(source)
    unfinished = destination.with_name(UNFINISHED_COPY)
    try:
        unfinished.unlink(missing_ok=True)  # a killed run's
        unfinished.touch(mode=status.st_mode & 0o666 | 0o600)  # a private photo's copy is private from the start
        shutil.copyfile(source, unfinished)
        os.utime(unfinished, ns=(status.st_atime_ns, status.st_mtime_ns))
        _rename_without_replacing(unfinished, destination)
    finally:
        unfinished.unlink(missing_ok=True)


def link_new(source: str, destination: Path) -> None:
    """A symbolic link with the photo's times. Raises as `copy_new` does."""
    status = os.stat(source)
    destination.symlink_to(os.path.realpath(source))
    if os.utime in os.supports_follow_symlinks:
        os.utime(destination, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=False)


def _rename_without_replacing(old: Path, new: Path) -> None:
    try:
        os.link(old, new)  # unlike a rename, it fails if the name is taken
    except OSError:
        if os.path.lexists(new):
            raise
        old.rename(new)  # FAT and some network drives have no hard links


def _as_compared(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()

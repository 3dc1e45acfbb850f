"""Cache entries: folders that appear whole or not at all, and are rebuilt when they are found damaged."""

import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
import xxhash

from vgg16.errors import StorageError
from vgg16.threads import import_late

_MANIFEST = "manifest.json"
_SMALL_BYTES = 1 << 20  # a file up to this size is checked on every load

before_building: list[Callable[[], None]] = []  # lets the command line explain the wait


def root() -> Path:
    """The cache's folder: $VGG16_CACHE, or else ours in the user's cache folder."""
    if chosen := os.environ.get("VGG16_CACHE"):
        return Path(chosen).expanduser().absolute()
    return import_late("platformdirs").user_cache_path("vgg16-classify", appauthor=False)


def key(*parts: object) -> str:
    """A short name that differs when any of `parts` does."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def checksum(file: Path) -> str:
    """Tells files' contents apart at the speed of memory. It is no defence against forgery."""
    with open(file, "rb") as stream:
        return hashlib.file_digest(stream, xxhash.xxh3_128).hexdigest()


def entry(folder: Path, version: str, build: Callable[[Path], None], thorough: bool = False) -> Path:
    """Return `folder`, first having `build` fill it if it is missing, damaged or of another version.

    Large files are read through only if they were written to since the build, or if `thorough` is set.
    Raises StorageError if the entry must be built and the cache can't be written.
    """
    if is_whole(folder, version, thorough):
        return folder
    while before_building:
        before_building.pop()()
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with import_late("filelock").FileLock(folder.with_name(folder.name + ".lock")):
            if not is_whole(folder, version, thorough):  # another process may have built it while we waited
                _rebuild(folder, version, build)
    except OSError as error:
        raise StorageError(
            f"can't write the cache in {root()} ({error.strerror or error}); "
            "free some space there or set VGG16_CACHE to another folder"
        ) from error
    return folder


def is_whole(folder: Path, version: str, thorough: bool = False) -> bool:
    """Whether `entry` would return this folder without building it."""
    try:
        manifest = json.loads((folder / _MANIFEST).read_bytes())
        if manifest["version"] != version:
            return False
        return all(_is_unharmed(folder / name, thorough, **facts) for name, facts in manifest["files"].items())
    except OSError, ValueError, KeyError, TypeError, AttributeError:  # the manifest is missing or damaged
        return False


def save_arrays(folder: Path, arrays: Iterable[tuple[str, np.ndarray]]) -> None:
    """Write named arrays into an entry that is being built, for MappedArrays to open.

    They go in one file, each on a cache line: mapping a hundred .npy files takes a twentieth of a one-photo run.
    """
    index = {}
    with open(folder / "arrays", "wb") as file:
        for name, array in arrays:
            file.write(bytes(-file.tell() % 64))
            index[name] = {"shape": array.shape, "dtype": array.dtype.str, "offset": file.tell()}
            file.write(np.ascontiguousarray(array).data)
    (folder / "index.json").write_text(json.dumps(index))


class MappedArrays(dict[str, np.ndarray]):
    """An entry's arrays by name. They are read-only, stay on disk until used, and outlive the entry's removal."""

    def __init__(self, folder: Path) -> None:
        self._bytes = np.memmap(folder / "arrays", mode="r")
        self._checksum = json.loads((folder / _MANIFEST).read_bytes())["files"]["arrays"]["digest"]
        self._is_checked = False
        for name, place in json.loads((folder / "index.json").read_bytes()).items():
            self[name] = np.ndarray(buffer=self._bytes, **place)

    def is_intact(self) -> bool:
        """Whether the arrays are as they were written. The first call reads them all."""
        if not self._is_checked:
            self._is_checked = xxhash.xxh3_128_hexdigest(self._bytes.data) == self._checksum
        return self._is_checked


def _rebuild(folder: Path, version: str, build: Callable[[Path], None]) -> None:
    partial = folder.with_name(folder.name + ".partial")
    for stale in folder, partial:
        shutil.rmtree(stale, ignore_errors=True)
    partial.mkdir()
    try:
        build(partial)
        _write_manifest(partial, version)
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _write_manifest(folder: Path, version: str) -> None:
    # Any later write changes a time in the past, and an even second survives archives, image layers and FAT.
    sealed_at = int(time.time()) // 2 * 2 - 2
    files = {}
    for file in filter(Path.is_file, folder.iterdir()):
        with open(file, "rb+") as stream:
            os.fsync(stream.fileno())  # or a power cut could leave files of the right size full of zeros
        with suppress(OSError):
            os.utime(file, (sealed_at, sealed_at))
        files[file.name] = {"size": file.stat().st_size, "modified": file.stat().st_mtime, "digest": checksum(file)}
    (folder / _MANIFEST).write_text(json.dumps({"version": version, "files": files}))


def _is_unharmed(file: Path, thorough: bool, size: int, modified: float, digest: str) -> bool:
    status = file.stat()
    if status.st_size != size:
        return False
    if size > _SMALL_BYTES and status.st_mtime == modified and not thorough:
        return True
    if checksum(file) != digest:
        return False
    if status.st_mtime != modified:  # it was copied without its times, and the next load can be quick again
        with suppress(OSError):
            os.utime(file, (modified, modified))
    return True

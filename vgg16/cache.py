"""Cache entries: folders that appear whole or not at all."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from vgg16.errors import StorageError

_MANIFEST = "manifest.json"

before_building: list[Callable[[], None]] = []  # lets the command line explain the wait


def root() -> Path:
    if chosen := os.environ.get("VGG16_CACHE"):
        return Path(chosen).expanduser().absolute()
    from platformdirs import user_cache_path

    return user_cache_path("vgg16-classify", appauthor=False)


def key(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def entry(folder: Path, version: str, build: Callable[[Path], None]) -> Path:
    """Return `folder`, first having `build` fill it if it is missing, cut short or of another version."""
    if _is_whole(folder, version):
        return folder
    from filelock import FileLock

    while before_building:
        before_building.pop()()
    partial = folder.with_name(folder.name + ".partial")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_name(folder.name + ".lock")):
            if not _is_whole(folder, version):
                for stale in (folder, partial):
                    shutil.rmtree(stale, ignore_errors=True)
                partial.mkdir()
                try:
                    build(partial)
                    _seal(partial, version)
                    partial.rename(folder)
                finally:
                    shutil.rmtree(partial, ignore_errors=True)
    except OSError as error:
        raise StorageError(
            f"can't write the cache in {root()} ({error.strerror or error}); "
            "free some space there or set VGG16_CACHE to another folder"
        ) from error
    return folder


def save_arrays(folder: Path, arrays: Iterable[tuple[str, np.ndarray]]) -> None:
    """In one file, each on a cache line: mapping a hundred .npy files takes a twentieth of a one-photo run."""
    index = {}
    with open(folder / "arrays", "wb") as file:
        for name, array in arrays:
            file.write(bytes(-file.tell() % 64))
            index[name] = {"shape": array.shape, "dtype": array.dtype.str, "offset": file.tell()}
            file.write(np.ascontiguousarray(array).data)
    (folder / "index.json").write_text(json.dumps(index))


def mapped_arrays(folder: Path) -> dict[str, np.ndarray]:
    """Read-only, and left on disk until they are used."""
    data, index = np.memmap(folder / "arrays", mode="r"), json.loads((folder / "index.json").read_bytes())
    return {name: np.ndarray(buffer=data, **place) for name, place in index.items()}


def _seal(folder: Path, version: str) -> None:
    sizes = {file.name: file.stat().st_size for file in folder.iterdir() if file.is_file()}
    for name in sizes:
        with open(folder / name, "rb+") as file:
            os.fsync(file.fileno())  # or a power cut could leave files of the right size full of zeros
    (folder / _MANIFEST).write_text(json.dumps({"version": version, "sizes": sizes}))


def _is_whole(folder: Path, version: str) -> bool:
    try:
        manifest = json.loads((folder / _MANIFEST).read_bytes())
        return manifest["version"] == version and all(
            os.path.getsize(os.path.join(folder, name)) == size for name, size in manifest["sizes"].items()
        )
    except (OSError, ValueError, KeyError):
        return False

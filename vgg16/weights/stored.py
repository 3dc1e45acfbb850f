"""Weights in the cache.

An entry is named after its file's contents and options, so it still serves when the file or the cache has been copied.
A note for each file remembers that name, so that an unchanged file is never read.
"""

import json
import os
import shutil
import stat
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from vgg16 import cache
from vgg16.errors import WeightsError
from vgg16.files import file_state
from vgg16.weights import download
from vgg16.weights.model import Origin, Weights
from vgg16.weights.options import NO_OPTIONS, ImportOptions

DEFAULT_ENTRY = f"default-{download.SHA256[:16]}"
_READERS_VERSION = 1  # raise it when a reader's result changes, and users' files are converted again
_ENTRY_VERSION = "3"  # raising it rebuilds every entry, and so downloads the default weights again


def entry_name_for(file: Path, options: ImportOptions) -> str:
    """The name of the entry that holds, or will hold, this file's weights. Raises WeightsError if it can't be read."""
    path = os.path.realpath(file)
    note, state = cache.root() / "weights-files" / f"{cache.key(path)}.json", file_state(path)
    ending = "-" + cache.key(options, _READERS_VERSION)
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        noted = json.loads(note.read_bytes())
        if noted["state"] == state and noted["entry"].endswith(ending) and exists(noted["entry"]):
            return noted["entry"]
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise WeightsError(f"can't read the weights file {file}: it is not a regular file")
        name = cache.checksum(Path(path)) + ending
    except OSError as error:
        raise WeightsError(f"can't read the weights file {file}: {error.strerror}") from error
    with suppress(OSError):  # a read-only cache works without the note
        note.parent.mkdir(parents=True, exist_ok=True)
        unfinished = note.with_suffix(f".{os.getpid()}")
        unfinished.write_text(json.dumps({"path": path, "state": state, "entry": name}))
        unfinished.replace(note)
    return name


def exists(name: str) -> bool:
    return cache.is_whole(_folder(name) / "arrays", _ENTRY_VERSION)


def mapped(
    name: str,
    read: Callable[[], Weights],
    thorough: bool,
    file: Path | None = None,
    options: ImportOptions = NO_OPTIONS,
) -> Weights:
    """The weights in the entry `name`, which is filled from `read()` if it is missing or damaged."""

    def fill(into: Path) -> None:
        weights = read()
        _prune(keep=name)
        cache.save_arrays(into, weights.named_arrays().items())
        (into / "description.json").write_text(json.dumps({**weights.describe(), "fingerprint": weights.fingerprint}))

    cache.entry(_folder(name) / "arrays", _ENTRY_VERSION, fill, thorough)
    return open_entry(name, file, options)


def open_entry(name: str, file: Path | None, options: ImportOptions = NO_OPTIONS) -> Weights:
    """Map an entry that exists. `file` is the user's file that it came from."""
    folder = _folder(name)
    description = json.loads((folder / "arrays" / "description.json").read_bytes())
    arrays = cache.MappedArrays(folder / "arrays")
    weights = Weights.from_description(arrays, description)
    object.__setattr__(weights, "origin", Origin(file, options, folder, description["fingerprint"], arrays))
    return weights


def _folder(name: str) -> Path:
    return cache.root() / "weights" / name


def _prune(keep: str) -> None:
    """Drop the entries whose files are gone or have changed."""
    folders = list((cache.root() / "weights").iterdir())  # listed first, as a note is written before its entry
    wanted = {keep, DEFAULT_ENTRY}
    for note in (cache.root() / "weights-files").glob("*.json"):
        with suppress(OSError, ValueError, KeyError, TypeError):
            noted = json.loads(note.read_bytes())
            state = file_state(noted["path"])
            if state and state[:2] == noted["state"][:2]:  # the size and mtime, which a faithful copy keeps
                wanted.add(noted["entry"])
            else:
                note.unlink()
    for folder in folders:
        if folder.name not in wanted:
            shutil.rmtree(folder, ignore_errors=True)

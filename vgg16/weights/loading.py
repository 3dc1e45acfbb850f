"""Finding weights, converting them once into the cache, and mapping them from there."""

import copyreg
import os
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from pathlib import Path
from typing import Any

from vgg16.errors import WeightsError
from vgg16.files import PathLike, file_state
from vgg16.weights import download, stored
from vgg16.weights.model import Weights

WeightsSource = Weights | PathLike | None

_LOCAL_FILES = ("weights/vgg16.npy", "vgg16.npy")


def chosen_file(source: WeightsSource = None) -> Path | None:
    """The user's file that `source` stands for. With none, the environment or the current folder may supply one."""
    if isinstance(source, Weights):
        return source.file
    if source is None:
        source = os.environ.get("VGG16_WEIGHTS") or next(filter(os.path.lexists, _LOCAL_FILES), None)
    if source == "":
        raise WeightsError("the weights file's name is empty")
    return None if source is None else Path(os.path.expanduser(source))


def load_weights(path: PathLike | None = None, *, progress: bool = False, verify: bool = False) -> Weights:
    """Read a weights file, converting it into the cache the first time.

    Args:
        path: The file. With none: $VGG16_WEIGHTS, a local vgg16.npy, and then the default weights.
        progress: Show a bar while the default weights download.
        verify: Read the cached copy through, and convert the file again if the copy is damaged.

    Returns:
        The weights, mapped read-only from the cache.

    Raises:
        WeightsError: The file can't be fetched, read or used.
        StorageError: The cache can't be written.
    """
    file = chosen_file(path)
    return _load_default(progress, verify) if file is None else _load_file(file, verify)


def as_weights(source: WeightsSource) -> Weights:
    """The weights that `source` stands for, checked against damage in the cache, for a job that reads them all."""
    if not isinstance(source, Weights):
        return load_weights(source, verify=True)
    if source.is_intact():
        return source
    if source.file:
        mended = _load_file(source.file, verify=True)
    elif source.entry_name == stored.DEFAULT_ENTRY:
        mended = _load_default(verify=True)
    else:
        mended = None
    if mended != source:
        raise WeightsError("the cached copy of the weights is damaged, and their file has changed; load them again")
    assert mended is not None
    return mended


def receive_weights(name: str, fetch: Callable[[], Weights]) -> Weights:
    """Weights from another machine, fetched once into this one's cache. The next new weights displace them."""
    return stored.mapped(name, fetch, thorough=True)


def _load_default(progress: bool = False, verify: bool = False) -> Weights:
    return stored.mapped(stored.DEFAULT_ENTRY, lambda: _read(download.default_weights_file(progress)), verify)


def _load_file(file: Path, verify: bool) -> Weights:
    state = file_state(file)

    def read_unchanged() -> Weights:
        weights = _read(file)
        if file_state(file) != state:  # or they would be filed under the earlier contents
            raise WeightsError(f"the weights file {file} changed while it was being read; try again")
        return weights

    return stored.mapped(stored.entry_name_for(file), read_unchanged, verify, file.absolute())


def _read(file: Path) -> Weights:
    from vgg16.weights.formats import read_weights

    return read_weights(file)


def _pickle_whole(weights: Weights) -> tuple[Any, ...]:
    """A pickle may be opened after the file and its cache entry are gone, so it holds the arrays."""
    if weights.entry_name == stored.DEFAULT_ENTRY:
        return _load_default, ()
    return _unpickle_whole, (weights.named_arrays(), weights.describe(), weights.entry_name, weights.file)


def _unpickle_whole(arrays: dict, description: dict, entry_name: str | None, file: Path | None) -> Weights:
    if entry_name and stored.exists(entry_name):  # which spares packing them again
        return stored.open_entry(entry_name, file)
    return Weights.from_description(arrays, description)


def _pickle_for_worker(weights: Weights) -> tuple[Any, ...]:
    """A worker process opens its pickle at once, so it can map the same entry instead of getting a copy."""
    if weights.entry_name and stored.exists(weights.entry_name):
        return stored.open_entry, (weights.entry_name, weights.file)
    return _pickle_whole(weights)


copyreg.pickle(Weights, _pickle_whole)
ForkingPickler.register(Weights, _pickle_for_worker)

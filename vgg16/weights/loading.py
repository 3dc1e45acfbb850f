"""Finding weights, converting them once into the cache, and mapping them from there."""

import copyreg
import os
from collections.abc import Callable, Sequence
from multiprocessing.reduction import ForkingPickler
from pathlib import Path
from typing import Any

from vgg16 import cache
from vgg16.errors import UsageError, WeightsError
from vgg16.files import PathLike, file_state
from vgg16.weights import download, stored
from vgg16.weights.model import Weights
from vgg16.weights.options import NO_OPTIONS, ImportOptions, import_options

type WeightsSource = Weights | PathLike | None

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


def load_weights(
    path: PathLike | None = None,
    *,
    pixels: str | None = None,
    size: int | tuple[int, int] | None = None,
    class_names: PathLike | Sequence[str] | None = None,
    activation: str | None = None,
    progress: bool = False,
    verify: bool = False,
) -> Weights:
    """Read a weights file, converting it into the cache the first time. Neither PyTorch nor Keras is imported.

    Args:
        path: The file. With none: $VGG16_WEIGHTS, a local vgg16.npy, and then the default weights.
        pixels: How pixels were prepared for training, if the file doesn't say: "bgr-mean", "rgb-mean", "torch",
            "rgb-0-1", "rgb-0-255" or "rgb-signed".
        size: The input's side, or its rows and columns, if the file doesn't say.
        class_names: A list, a text file with one name a line, or the training folder.
        activation: "sigmoid" if the scores are independent labels and the file doesn't say so.
        progress: Show a bar while the default weights download.
        verify: Read the cached copy through, and convert the file again if the copy is damaged.

    Returns:
        The weights, mapped read-only from the cache.

    Raises:
        UsageError: The file needs one of the options, or one doesn't fit it.
        WeightsError: The file can't be fetched, read or used.
        StorageError: The cache can't be written.
    """
    options = import_options(pixels, size, class_names, activation)
    file = chosen_file(path)
    if file is not None:
        return _load_file(file, options, verify)
    if options != NO_OPTIONS:
        return _load_default_with(options, progress, verify)
    return _load_default(progress, verify)


def as_weights(source: WeightsSource) -> Weights:
    """The weights that `source` stands for, checked against damage in the cache, for a job that reads them all."""
    if not isinstance(source, Weights):
        return load_weights(source, verify=True)
    if source.is_intact():
        return source
    if source.origin and source.origin.file:
        mended = _load_file(source.origin.file, source.origin.options, verify=True)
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
    weights = stored.mapped(stored.DEFAULT_ENTRY, lambda: _read(download.default_weights_file(progress)), verify)
    download.discard_download()
    return weights


def _load_default_with(options: ImportOptions, progress: bool, verify: bool) -> Weights:
    """Such as with class names in another language."""

    def read() -> Weights:
        from vgg16.weights.formats import with_options

        try:
            return with_options(_load_default(progress, verify=True), options)
        except UsageError as error:
            raise UsageError(f"can't use the default model that way: {error}") from error

    return stored.mapped(f"{stored.DEFAULT_ENTRY}-{cache.key(options)}", read, verify)


def _load_file(file: Path, options: ImportOptions, verify: bool) -> Weights:
    state = file_state(file)

    def read_unchanged() -> Weights:
        weights = _read(file, options)
        if file_state(file) != state:  # or they would be filed under the earlier contents
            raise WeightsError(f"the weights file {file} changed while it was being read; try again")
        return weights

    return stored.mapped(stored.entry_name_for(file, options), read_unchanged, verify, file.absolute(), options)


def _read(file: Path, options: ImportOptions = NO_OPTIONS) -> Weights:
    from vgg16.weights.formats import read_weights

    return read_weights(file, options)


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
    if weights.origin and weights.entry_name and stored.exists(weights.entry_name):
        return stored.open_entry, (weights.entry_name, weights.file, weights.origin.options)
    return _pickle_whole(weights)


copyreg.pickle(Weights, _pickle_whole)
ForkingPickler.register(Weights, _pickle_for_worker)

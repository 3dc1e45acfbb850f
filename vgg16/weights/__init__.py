"""Finding weights, converting them once into the cache, and mapping them from there."""

import json
import os
import shutil
import stat
from collections.abc import Callable
from pathlib import Path

from vgg16 import cache
from vgg16.errors import WeightsError
from vgg16.weights.download import default_weights_file
from vgg16.weights.model import Weights, cached_weights, store

__all__ = ["Weights", "WeightsSource", "as_weights", "chosen_file", "load_weights", "receive_weights"]

WeightsSource = Weights | str | os.PathLike[str] | None

_CONVERSION_VERSION = "2"  # raise it when a reader's result changes
_LOCAL_FILES = ("weights/vgg16.npy", "vgg16.npy")


def chosen_file(source: WeightsSource = None) -> Path | None:
    """The user's file that `source` stands for. With none, the environment or the current folder may supply one."""
    if source is None:
        source = os.environ.get("VGG16_WEIGHTS") or next(filter(os.path.lexists, _LOCAL_FILES), None)
    return None if source is None or isinstance(source, Weights) else Path(os.path.expanduser(source))


def load_weights(path: str | os.PathLike[str] | None = None, *, progress: bool = False) -> Weights:
    """Read a weights file. With none: $VGG16_WEIGHTS, a local vgg16.npy, then the default weights."""
    file = chosen_file(path) or default_weights_file(progress)
    try:
        stamp = _stamp(os.path.realpath(file))
    except OSError as error:
        raise WeightsError(f"can't read the weights file {file}: {error.strerror}") from error
    folder = cache.root() / "weights" / cache.key(stamp)
    cache.entry(folder / "arrays", _CONVERSION_VERSION, lambda into: _fill(into, stamp, lambda: _read(file)))
    return cached_weights(folder)


def receive_weights(name: str, fetch: Callable[[], Weights]) -> Weights:
    """Weights from another machine, fetched once into this one's cache. The next new weights displace them."""
    folder = cache.root() / "weights" / name
    cache.entry(folder / "arrays", _CONVERSION_VERSION, lambda into: _fill(into, [""], fetch))
    return cached_weights(folder)


def as_weights(source: WeightsSource) -> Weights:
    return source if isinstance(source, Weights) else load_weights(source)


def _stamp(path: str) -> list[str | int]:
    """Changes whenever the file does: unlike mtime, ctime can't be put back by `cp -p`."""
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise OSError(0, "it is not a regular file")
    return [path, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


def _read(file: Path) -> Weights:
    from vgg16.weights.formats import read_weights

    return read_weights(file)


def _fill(into: Path, stamp: list[str | int], read: Callable[[], Weights]) -> None:
    record = into.parent / "source.json"
    record.unlink(missing_ok=True)
    _prune(into.parent.parent)
    record.write_text(json.dumps(stamp))
    store(read(), into)


def _prune(entries: Path) -> None:
    """Drop the entries of files that are gone or have changed."""
    for record in entries.glob("*/source.json"):
        try:
            stamp = json.loads(record.read_bytes())
        except (OSError, ValueError):
            continue  # another process is writing or pruning it
        if not os.path.isfile(stamp[0]) or _stamp(stamp[0]) != stamp:
            shutil.rmtree(record.parent, ignore_errors=True)

"""Writing files without losing any: no overwrite unasked, never an input, and whole or not at all."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from vgg16.errors import StorageError, UsageError

PathLike = str | os.PathLike[str]


def check_output(path: PathLike, overwrite: bool, inputs: Iterable[PathLike | None] = ()) -> None:
    """Call before the long work starts."""
    if os.path.isdir(path):
        raise UsageError(f"the output {path} is a folder; name a file")
    if not os.path.isdir(folder := os.path.dirname(path) or os.curdir):
        raise UsageError(f"can't write {path}: there is no folder {folder}")
    if not os.path.isfile(path):
        if not os.path.exists(path) and not os.access(folder, os.W_OK):
            raise StorageError(f"can't write {path}: permission denied")
        return
    status = os.stat(path)
    for source in filter(None, inputs):
        with suppress(OSError):
            if os.path.samestat(status, os.stat(source)):
                raise UsageError(f"the output {path} is also an input; choose another name")
    if not overwrite:
        raise UsageError(f"{path} already exists; pass --overwrite to replace it")


@contextmanager
def writing(path: PathLike) -> Iterator[None]:
    """Turns a full disk and its kin into a sentence."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise StorageError(f"can't write {path}: {(error.strerror or str(error)).lower()}") from error


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yields a name to write to, which becomes `path` only if all goes well."""
    final = Path(os.path.realpath(path))
    if final.exists() and not final.is_file():
        raise UsageError(f"the output {path} is not a regular file")
    partial = final.with_name(f".partial-{os.getpid()}-{final.name[-60:]}")
    try:
        with writing(path):
            yield partial
            with open(partial, "rb+") as file:
                os.fsync(file.fileno())
            partial.replace(final)
    finally:
        partial.unlink(missing_ok=True)

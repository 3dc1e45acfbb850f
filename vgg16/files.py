"""Writing files without losing any: one run at a time, no overwrite unasked, never an input, whole or not at all."""

import functools
import hashlib
import os
import re
import shutil
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from vgg16.errors import StorageError, UsageError

type PathLike = str | os.PathLike[str]
type Input = PathLike | int | None  # a path, an open file's descriptor, or no file at all

# An output's unfinished copy is `.partial-NUMBER-NAME`, and its lock is `.partial-NUMBER.lock`.
_WORKING_FILE = re.compile(r"\.partial-(\d+)(?:-.*|\.lock)", re.DOTALL)
_NAME_TAIL = 50  # characters of the output's name that fit in the unfinished copy's, at four bytes each
_LOCK_WAIT_SECONDS = 0.2  # another run that is clearing leftovers holds a lock for a moment

_held_locks: set[tuple[int, int, Path]] = set()  # by process, thread and lock file


def identity(path: PathLike | int) -> object:
    """A value that is equal for two names of one file or folder. Raises OSError if there is no such file."""
    status = os.stat(path)
    if status.st_ino or isinstance(path, int):
        return status.st_dev, status.st_ino
    return os.path.normcase(os.path.realpath(path))  # some network drives give every file the number 0


def file_state(path: PathLike) -> list[int] | None:
    """Numbers that change whenever the file does, or None if it can't be reached."""
    try:
        status = os.stat(path)
    except OSError, ValueError:
        return None
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]  # `cp -p` can't put ctime back


def read_text(path: PathLike) -> str:
    """A text file that the user gave. Raises UsageError if it can't be read, or isn't UTF-8."""
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UsageError(f"can't read {path}: {error.strerror}") from error
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise UsageError(f'{path} is not UTF-8 text; save it as UTF-8, which Excel calls "CSV UTF-8"')
    return text


def refuse_inputs(path: PathLike, inputs: Iterable[Input]) -> None:
    """Raise UsageError if writing `path` would replace one of `inputs`."""
    if not os.path.isfile(path):
        return
    output = identity(path)
    for source in inputs:
        try:
            is_output = source is not None and identity(source) == output
        except OSError, ValueError:  # an input that isn't there can't be lost
            continue
        if is_output:
            raise UsageError(f"the output {path} is also an input; choose another name")


def check_output(path: PathLike, overwrite: bool, inputs: Iterable[Input] = ()) -> None:
    """Raise UsageError or StorageError unless the file `path` may be written."""
    if not os.fspath(path):
        raise UsageError("the output's name is empty")
    if os.path.isdir(path):
        raise UsageError(f"the output {path} is a folder; name a file")
    folder = os.path.dirname(path) or os.curdir
    if not os.path.isdir(folder):
        raise UsageError(f"can't write {path}: there is no folder {folder}")
    if not os.path.exists(path) and not os.access(folder, os.W_OK):
        raise StorageError(f"can't write {path}: permission denied")
    refuse_inputs(path, inputs)
    if os.path.isfile(path) and not overwrite:
        raise UsageError(f"{path} already exists; pass `overwrite=True` to replace it")


@contextmanager
def claimed(path: PathLike, overwrite: bool, inputs: Iterable[Input] = ()) -> Iterator[None]:
    """Check an output and keep other runs away from it. Enter this before the long work starts."""
    check_output(path, overwrite=True, inputs=inputs)
    with locked(path):
        check_output(path, overwrite)  # under the lock, so that no other run can finish in between
        yield


@contextmanager
def locked(path: PathLike) -> Iterator[None]:
    """Be the only run that writes `path`, or raise UsageError. The thread that holds the lock may take it again."""
    if is_device_or_pipe(path):
        yield
        return
    final = Path(os.path.realpath(path))
    lock = final.with_name(f".partial-{_number_for(final)}.lock")
    holder = os.getpid(), threading.get_ident(), lock
    if holder in _held_locks:
        yield
        return
    _clear_leftovers(final.parent)
    with _try_lock(lock, _LOCK_WAIT_SECONDS, path) as is_ours:
        if not is_ours:
            raise UsageError(f"another run is writing {path}")
        _held_locks.add(holder)
        try:
            yield
        finally:
            _held_locks.discard(holder)


@contextmanager
def writing(path: PathLike) -> Iterator[None]:
    """Turn a full disk, a broken pipe and their kin into a StorageError that names `path`."""
    try:
        yield
    except OSError as error:
        raise StorageError(f"can't write {path}: {(error.strerror or str(error)).lower()}") from error


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a name to write to, which becomes `path` only if all goes well."""
    if is_device_or_pipe(path):
        raise UsageError(f"the output {path} is not a regular file")
    final = Path(os.path.realpath(path))
    partial = final.with_name(f".partial-{_number_for(final)}-{final.name[-_NAME_TAIL:]}")
    with locked(path), writing(path):
        try:
            partial.unlink(missing_ok=True)  # a killed run's
            if final.is_file():  # a private file stays private, even while it is being written
                partial.touch(mode=final.stat().st_mode | 0o600)
            yield partial
            with open(partial, "rb+") as file:
                os.fsync(file.fileno())
            with suppress(OSError):  # there is no earlier file, or the drive keeps no permissions
                shutil.copymode(final, partial)
            partial.replace(final)
        finally:
            partial.unlink(missing_ok=True)


def is_device_or_pipe(path: PathLike) -> bool:
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


def _number_for(final: Path) -> int:
    """Stands for a name of any length. Case is ignored, as many drives ignore it."""
    return int.from_bytes(hashlib.sha256(os.fsencode(final.name.casefold())).digest()[:8])


@contextmanager
def _try_lock(lock: Path, seconds: float, output: PathLike) -> Iterator[bool]:
    """Yield whether the lock was free. The system frees the lock of a killed process."""
    from filelock import FileLock, Timeout

    file_lock = FileLock(lock)
    with writing(output), suppress(Timeout):
        file_lock.acquire(timeout=seconds)
    if not file_lock.is_locked:
        yield False
        return
    try:
        yield True
    finally:
        with suppress(OSError):  # on Windows it is the release that removes the file
            lock.unlink()
        file_lock.release()


@functools.lru_cache(maxsize=64)  # once a folder, or writing many files there would list it for each
def _clear_leftovers(folder: Path) -> None:
    """Remove the unfinished copies and locks of runs that were killed."""
    with suppress(OSError, StorageError):
        for name in os.listdir(folder):
            if match := _WORKING_FILE.fullmatch(name):
                with _try_lock(folder / f".partial-{match[1]}.lock", 0, folder) as is_abandoned:
                    if is_abandoned and name != f".partial-{match[1]}.lock":
                        (folder / name).unlink(missing_ok=True)

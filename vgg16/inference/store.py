"""What was computed from each photo, kept in SQLite so that only new and changed photos are run again.

It holds paths and numbers, and no pixels. Everything in it can be computed again, so a damaged store is replaced, and a
run goes on without one that can't be written.
"""

import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import TracebackType

import xxhash

from vgg16 import __version__, cache
from vgg16.files import file_state
from vgg16.inference.classifier import Classifier
from vgg16.inference.pipeline import Outcome

# Given the paths that the store lacks, yields in order each photo's values by kind. All of them are kept.
type Compute = Callable[[list[str]], Iterable[Outcome[dict[str, bytes]]]]

_SCHEMA = """
PRAGMA page_size = 32768;
PRAGMA auto_vacuum = FULL;
CREATE TABLE IF NOT EXISTS rows (path BLOB, kind TEXT, device TEXT, seal BLOB, value BLOB, UNIQUE (path, kind));
CREATE TABLE IF NOT EXISTS dates (name TEXT PRIMARY KEY, day INTEGER);
PRAGMA secure_delete = ON;
"""
_PATHS_A_QUERY = 500
_SECONDS_BETWEEN_SAVES = 1  # what a kill can lose
_LOCK_WAIT_SECONDS = 30
_DAYS_KEPT_UNUSED = 90
_LAST_SWEEP = "last sweep"  # its name in `dates`, where every other name is a kind and its last use


def store_file() -> Path:
    return cache.root() / "photos" / "store.sqlite"


def kind_for(classifier: Classifier, *details: object) -> str:
    """Names one kind of value. `details` must hold whatever changes it, besides the weights and the settings."""
    made_by = classifier.weights.fingerprint, classifier.engine, classifier.protocol, classifier.settings.bit_depth
    return cache.key(__version__, *made_by, *details)


class Store:
    """One run's use of the store, as a context manager. With `enabled` false, it reads and writes nothing."""

    def __init__(self, enabled: bool = True) -> None:
        self.computed = 0  # photos that this run had to read
        self.problem: str | None = None  # why the run went on without the store
        self._connection: sqlite3.Connection | None = None
        if enabled:
            self._connect()
            if self._connection is None and not store_file().exists():  # it was damaged, and has been removed
                self.problem = None
                self._connect()

    def __enter__(self) -> Store:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._close()

    def values(self, kind: str, paths: Sequence[str], compute: Compute) -> Iterator[tuple[int, bytes | str]]:
        """Yield each path's position with its value, or with the text of its error. Stored values come first."""
        missing: list[tuple[int, bytes, list[int] | None]] = []
        working_folder = os.getcwd()
        for start in range(0, len(paths), _PATHS_A_QUERY):
            batch = paths[start : start + _PATHS_A_QUERY]
            names = [_full_name(working_folder, path) for path in batch]
            stored = self._read(kind, names)
            for position, (path, name) in enumerate(zip(batch, names, strict=True), start):
                state = file_state(path)  # taken before the photo is read, so that a change meanwhile shows next time
                seal, value = stored.get(name, (None, b""))
                if seal is not None and seal == _seal(state, value):
                    yield position, value
                else:
                    missing.append((position, name, state))
        self.computed += len(missing)
        self._mark_used([kind])
        if missing:
            yield from self._computed(kind, missing, compute([paths[position] for position, _, _ in missing]))

    def drop_vanished(self, named: Iterable[str], present: Iterable[str]) -> None:
        """Forget deleted photos: those in the `named` files and folders now, and those anywhere else once a day."""
        if self._connection is None:
            return
        working_folder = os.getcwd()
        known_present = {_full_name(working_folder, path) for path in present}
        tops = {_full_name(working_folder, path) for path in named} - known_present
        with self._transaction() as database:
            # Every name that starts with `top` sorts between it and `top` with the highest byte after it.
            spans = [(top, top + b"\xff") for top in tops]
            if database.execute("SELECT day FROM dates WHERE name = ?", [_LAST_SWEEP]).fetchone() != (_today(),):
                spans = [(b"", b"\xff")]
                _drop_unused_kinds(database)
            for span in spans:
                names = database.execute("SELECT DISTINCT path FROM rows WHERE path BETWEEN ? AND ?", span).fetchall()
                for (name,) in names:
                    if name not in known_present and not os.path.exists(name):
                        _drop_if_deleted(database, name)

    def _read(self, kind: str, names: list[bytes]) -> dict[bytes, tuple[bytes, bytes]]:
        if self._connection is not None:
            with self._transaction() as database:
                query = f"SELECT path, seal, value FROM rows WHERE kind = ? AND path IN ({','.join('?' * len(names))})"
                return {name: (seal, value) for name, seal, value in database.execute(query, [kind, *names])}
        return {}

    def _computed(
        self,
        kind: str,
        missing: list[tuple[int, bytes, list[int] | None]],
        outcomes: Iterable[Outcome[dict[str, bytes]]],
    ) -> Iterator[tuple[int, bytes | str]]:
        unsaved: list[tuple[bytes, str, str, bytes, bytes]] = []
        last_save = time.monotonic()
        try:
            for outcome, (position, name, state) in zip(outcomes, missing, strict=True):
                if outcome.value is None:  # the cause may pass, so errors are not kept
                    yield position, outcome.error or ""
                    continue
                if state is not None:
                    device = _device(name)
                    unsaved += [(name, key, device, _seal(state, value), value) for key, value in outcome.value.items()]
                if time.monotonic() - last_save > _SECONDS_BETWEEN_SAVES:
                    self._save(unsaved)
                    unsaved, last_save = [], time.monotonic()
                yield position, outcome.value[kind]
        finally:
            self._save(unsaved)

    def _save(self, rows: list[tuple[bytes, str, str, bytes, bytes]]) -> None:
        self._mark_used({kind for _, kind, *_ in rows})
        if self._connection is not None:
            with self._transaction() as database:
                database.executemany("INSERT OR REPLACE INTO rows VALUES (?, ?, ?, ?, ?)", rows)

    def _mark_used(self, kinds: Iterable[str]) -> None:
        if self._connection is not None:
            with self._transaction() as database:
                used_today = {name for (name,) in database.execute("SELECT name FROM dates WHERE day = ?", [_today()])}
                for kind in set(kinds) - used_today:
                    database.execute("INSERT OR REPLACE INTO dates VALUES (?, ?)", [kind, _today()])

    def _connect(self) -> None:
        file = store_file()
        with self._going_on_after_failure():
            file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not file.exists():
                file.touch(mode=0o600)  # SQLite gives its journal the same permissions
            self._connection = sqlite3.connect(file, timeout=_LOCK_WAIT_SECONDS)
            self._connection.executescript(_SCHEMA)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        assert self._connection is not None
        with self._going_on_after_failure(), self._connection as database:
            yield database

    @contextmanager
    def _going_on_after_failure(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, OSError) as error:
            self._close()
            self.problem = f"can't use {store_file()} ({error}), so the next run will read these photos again"
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF  # the low byte is the kind of error
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                with suppress(OSError):
                    store_file().unlink()

    def _close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None


def _full_name(working_folder: str, path: str) -> bytes:
    return os.fsencode(os.path.normpath(os.path.join(working_folder, path)))


def _seal(state: list[int] | None, value: bytes) -> bytes:
    """Differs if the file has changed since the value was computed, or if the value has been damaged."""
    return xxhash.xxh3_128_digest(repr(state).encode() + value)


def _today() -> int:
    return int(time.time()) // (24 * 60 * 60)


def _device(name: bytes) -> str:
    """The drive that holds a file's folder, or the nearest folder above it that still exists."""
    for folder in Path(os.fsdecode(name)).parents:
        with suppress(OSError):
            return str(folder.stat().st_dev)
    return ""


def _drop_if_deleted(database: sqlite3.Connection, name: bytes) -> None:
    """A missing photo whose place is now on another drive is on an unplugged one, and will be wanted again."""
    database.execute("DELETE FROM rows WHERE path = ? AND device = ?", [name, _device(name)])


def _drop_unused_kinds(database: sqlite3.Connection) -> None:
    database.execute("INSERT OR REPLACE INTO dates VALUES (?, ?)", [_LAST_SWEEP, _today()])
    if database.execute("DELETE FROM dates WHERE day < ?", [_today() - _DAYS_KEPT_UNUSED]).rowcount:
        database.execute("DELETE FROM rows WHERE kind NOT IN (SELECT name FROM dates)")

"""The output folder.

    part-000000.jsonl   the results; each part appears whole or not at all
    .run                the weights and options that they came from, and the folder that their paths start from
    .records/HASH       for the part with that hash, each image's path, file state and whether it failed
    .earlier/HASH       during a resume, parts whose rows are moving to other parts

A record is written before its part and found by the part's hash, so no kill can pair a part with a wrong record.
"""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from vgg16.distributed.inputs import Item
from vgg16.distributed.layouts import Layout, Row
from vgg16.errors import UsageError
from vgg16.files import PathLike, identity, locked, replacing, writing
from vgg16.output.run_record import recorded_settings, require_equal_settings, save_settings

_PART = re.compile(r"part-(\d{6,})\.(txt|jsonl|csv|tsv|npz|parquet)")


class Entry(NamedTuple):
    """What a record says of one image."""

    path: str
    state: str | None  # the Item's state when its row was made; None matches no file
    failed: bool


@dataclass(eq=False)
class Part:
    """A part file and its record. No entry of a damaged or edited part has a state, so none of its rows is reused."""

    file: Path
    number: int | None  # None once it is set aside
    digest: str
    entries: list[Entry]


class PartFolder:
    """The parts in `path`, which have the given `layout`. Methods that write may raise StorageError."""

    def __init__(self, path: Path, layout: Layout, old_row_holds: Callable[[str], bool]) -> None:
        self._old_row_holds = old_row_holds
        self.path, self.layout = path, layout
        self._records, self._earlier = path / ".records", path / ".earlier"
        self._settings = path / ".run"
        self._old_journal = path / ".failed"  # marks a folder from the version that kept no records

    def files(self) -> dict[Path, int | None]:
        """Return each part file with its number, which is None for one that is set aside."""
        files: dict[Path, int | None] = dict.fromkeys(sorted(self._earlier.glob("[0-9a-f]*")))
        for file in sorted(self.path.iterdir()):
            if match := _PART.fullmatch(file.name):
                files[file] = int(match[1])
        return files

    def is_resumed(self, settings: dict[str, Any], resume: bool, overwrite: bool) -> bool:
        """Whether a run with these `settings` goes on from parts that are here.

        Raises UsageError if there are parts that may be neither kept nor deleted.
        """
        if not self.files():
            return False
        if resume:
            earlier = recorded_settings(self._settings, self.path)
            require_equal_settings(earlier, settings, self.path)
            self._require_working_folder(earlier.get("working folder"))
        elif not overwrite:
            raise UsageError(
                f"{self.path} already holds parts; pass `resume=True` to go on, or `overwrite=True` to replace them"
            )
        return resume

    def _require_working_folder(self, earlier: str | None) -> None:
        """From elsewhere, the rows' images would seem deleted or changed. A folder that is gone may have moved here."""
        if earlier and os.path.isdir(earlier) and identity(earlier) != identity(os.curdir):
            raise UsageError(
                f"can't resume {self.path}: its paths are relative to {earlier}; "
                "resume from there, or start again with `overwrite=True`"
            )

    def read(self, items: list[Item]) -> list[Part]:
        """Return every part. The inputs, `items`, are used to work out the entries of a part without a record."""
        by_written_path: dict[str, Item] = {}
        parts = []
        for file, number in self.files().items():
            digest = _digest(file.read_bytes())
            try:
                entries = [Entry(*entry) for entry in json.loads((self._records / digest).read_bytes())]
            except FileNotFoundError, ValueError, TypeError:
                by_written_path = by_written_path or {self.layout.written_path(item.path): item for item in items}
                entries = self._infer_entries(file, by_written_path)
            parts.append(Part(file, number, digest, entries))
        return parts

    def _infer_entries(self, file: Path, by_written_path: dict[str, Item]) -> list[Entry]:
        """In a folder without records, a row is right unless its image changed after the part was written."""
        is_old_folder = self._old_journal.exists()
        data, written_ns = file.read_bytes(), file.stat().st_mtime_ns
        try:
            rows = self.layout.split(data)
        except Exception:  # the readers of five formats raise nearly anything on damaged data
            return []
        entries = []
        for row in rows:
            item = by_written_path.get(row.path)
            if item is None:
                entries.append(Entry(row.path, None, row.failed))
            else:
                is_right = is_old_folder and item.changed_ns < written_ns and self._old_row_holds(item.path)
                entries.append(Entry(item.path, item.state if is_right else None, row.failed))
        return entries

    def save_inferred_records(self, parts: list[Part]) -> None:
        """If the folder is from the version that kept no records, save those of `parts`, as `read` gave them."""
        if self._old_journal.exists():
            for part in parts:
                self._save_record(part.digest, part.entries)
            with writing(self.path):
                self._old_journal.unlink()

    def rows(self, data: bytes, failed: list[bool]) -> list[Row]:
        """Return the rows of the part file `data` in input order, given whether each image `failed`."""
        rows = self.layout.split(data)
        good = (row for row in rows if not row.failed)
        bad = (row for row in rows if row.failed)
        return [next(bad if has_failed else good) for has_failed in failed]

    def write(self, number: int, data: bytes, entries: list[Entry]) -> str:
        """Make `data`, which `entries` describe, the part with that `number`. Returns its hash."""
        digest = _digest(data)
        self._save_record(digest, entries)
        with replacing(self.path / f"part-{number:06}{self.layout.suffix}") as partial:
            partial.write_bytes(data)
        return digest

    def set_aside(self, part: Part) -> None:
        """Hide `part`, so that its rows can be written to other parts without ever appearing twice."""
        with writing(self.path):
            self._earlier.mkdir(exist_ok=True)
            part.file = part.file.replace(self._earlier / part.digest)
        part.number = None

    def tidy(self, digests: set[str]) -> None:
        """Delete the parts set aside, what kills left behind, and the records of all parts but `digests`."""
        with writing(self.path):
            if self._earlier.exists():
                shutil.rmtree(self._earlier)
            for file in [*self._records.glob("*"), *self.path.glob(".partial-*part-*")]:
                if file.name not in digests:
                    file.unlink()

    def start_afresh(self, settings: dict[str, Any], items: list[Item]) -> None:
        """Delete every part and record, and note the `settings` that the rows for `items` will depend on."""
        with writing(self.path):
            for file in [*self.files(), self._old_journal]:
                file.unlink(missing_ok=True)
        self.tidy(set())
        has_relative_paths = any(item.store is None and not os.path.isabs(item.path) for item in items)
        save_settings(self._settings, settings | {"working folder": os.getcwd() if has_relative_paths else None})

    def _save_record(self, digest: str, entries: list[Entry]) -> None:
        with writing(self.path):
            self._records.mkdir(exist_ok=True)
        with replacing(self._records / digest) as partial:
            partial.write_text(json.dumps(entries))


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


@contextmanager
def part_folder(path: PathLike, layout: Layout, old_row_holds: Callable[[str], bool]) -> Iterator[PartFolder]:
    """Open the output folder, and keep other runs out of it.

    Args:
        path: The folder, which is made if need be.
        layout: The format of its parts.
        old_row_holds: Whether version 0.2 gave the right answer for a path.

    Yields:
        The folder.

    Raises:
        UsageError: It is not a local folder, or is in use.
        StorageError: It can't be written.
    """
    folder = Path(path)
    if "://" in str(path) or (folder.exists() and not folder.is_dir()):
        raise UsageError("on Ray, the output must be a folder on this machine")
    with writing(folder):
        folder.mkdir(exist_ok=True)
    with locked(folder):
        yield PartFolder(folder, layout, old_row_holds)

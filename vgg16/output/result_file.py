"""A result file that grows a row at a time and can be resumed."""

import os
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

from vgg16.errors import UsageError
from vgg16.files import is_device_or_pipe, locked, replacing, writing
from vgg16.images.folders import Found
from vgg16.output import run_record
from vgg16.output.formats import Format, LineFormat, ResultWriter, StoredRow
from vgg16.output.resuming import Changes, Inputs, Sieve


@contextmanager
def result_file(
    path: str, form: Format, found: Found, settings: dict[str, Any], resume: bool, old_row_holds: Callable[[str], bool]
) -> Iterator[tuple[ResultWriter, list[str], Changes | None]]:
    """Replace the file, or with `resume` bring it up to date for the paths in `found`.

    Yields a writer, the paths to write a row for, in order, and what a resume found (None for a fresh run).
    Raises UsageError if the file was made with other `settings` or can't be read back.
    """
    if not isinstance(form, LineFormat):
        if resume:
            raise UsageError(f"a {form.suffix} file is written whole, so it can't be resumed; use CSV or JSON Lines")
        with replacing(path) as partial, open(partial, "wb") as stream, form.writer(stream, path) as writer:
            yield writer, found.paths, None
        return
    with locked(path), writing(path):
        if resume and os.path.isfile(path) and os.path.getsize(path) > 0:
            run_record.require_recorded_settings(run_record.settings_file(path), settings, path)
            with _resumed(path, form, Inputs(found, form), old_row_holds) as resumed:
                yield resumed
            return
        with open(path, "wb") as stream:
            if not is_device_or_pipe(path) and not _is_a_descriptors_name(path):
                run_record.save_states(path, Inputs(found, form).states.items())
                run_record.save_settings(run_record.settings_file(path), settings)
            with form.writer(stream, path) as writer:
                yield writer, found.paths, None


def _is_a_descriptors_name(path: str) -> bool:
    """Such as /dev/stdout, which may lead to a real file but has no room beside it for a record."""
    return os.path.dirname(os.path.abspath(path)) in ("/dev", "/dev/fd")


@contextmanager
def _resumed(
    path: str, form: LineFormat, inputs: Inputs, old_row_holds: Callable[[str], bool]
) -> Iterator[tuple[ResultWriter, list[str], Changes]]:
    """Stale rows go first, then the new states are recorded, and then new rows are added. A kill is safe anywhere."""
    started_ns = run_record.settings_file(path).stat().st_mtime_ns
    sieve = Sieve(inputs, run_record.recorded_states(path), started_ns, old_row_holds)
    with replacing(path) as partial, open(partial, "wb") as sifted:
        sifted.write((form.file_start + form.header()).encode())
        for row in filter(sieve.keeps, _stored_rows(path, form)):
            sifted.write(row.text.encode())
    run_record.save_states(path, sieve.states.items())
    remaining = sieve.finish()
    with open(path, "ab") as stream, form.writer(stream, path, is_continued=True) as writer:
        yield writer, remaining, sieve.changes
    _put_in_order(path, form, inputs.keys)


def _stored_rows(path: str, form: LineFormat) -> Iterator[StoredRow]:
    try:
        with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
            yield from form.read(_whole_characters(file))
    except ValueError as error:
        raise UsageError(f"can't resume {path}: {error}") from error


def _whole_characters(lines: Iterator[str]) -> Iterator[str]:
    """A kill can tear the last line inside a character. Anywhere else, stray bytes mean another encoding."""
    for line in lines:
        try:
            line.encode()
        except UnicodeEncodeError:
            if line.endswith("\n"):
                raise ValueError('it is no longer UTF-8 text; in Excel, save it as "CSV UTF-8"') from None
        else:
            yield line


def _put_in_order(path: str, form: LineFormat, keys: list[str]) -> None:
    """Sort the named inputs' rows among the places that they hold. Other rows stay where they are."""
    places_by_key: dict[str, deque[int]] = defaultdict(deque)
    edges = [len((form.file_start + form.header()).encode())]  # where each row starts, and where the last ends
    for place, row in enumerate(_stored_rows(path, form)):
        places_by_key[os.path.abspath(row.path)].append(place)
        edges.append(edges[-1] + len(row.text.encode()))
    wanted = [places_by_key[key].popleft() for key in keys if places_by_key[key]]
    if wanted == sorted(wanted):
        return
    comes_from, spans = dict(zip(sorted(wanted), wanted, strict=True)), list(pairwise(edges))
    with replacing(path) as partial, open(partial, "wb") as ordered, open(path, "rb") as unordered:
        ordered.write(unordered.read(edges[0]))
        for place in range(len(spans)):
            start, end = spans[comes_from.get(place, place)]
            unordered.seek(start)
            ordered.write(unordered.read(end - start))

"""Reading which image is in which class from a CSV or a `val.txt`, as people really save them."""

import csv
import io
import re
from pathlib import Path
from typing import NamedTuple

from vgg16.errors import UsageError
from vgg16.files import PathLike
from vgg16.model.labels import fold

CLASS_COLUMNS = ("class_index", "id", "label")
_SPELLINGS = {
    "file": ("file", "filename", "file name", "path"),
    "class_index": ("class index",),
    "id": ("id",),
    "label": ("label",),
    "split": ("split",),
}
_TITLE_LINES = 20


class Row(NamedTuple):
    where: str  # the file and line, for messages
    cells: dict[str, str]  # `file`, and whichever of the other known columns are filled in


def read_label_file(path: PathLike) -> list[Row]:
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UsageError(f"can't read {path}: {error.strerror}") from error
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise UsageError(f'{path} is not UTF-8 text; in Excel, save it as "CSV UTF-8"')
    lines = text.split("\n")
    try:
        for number, line in enumerate(lines[:_TITLE_LINES]):
            for delimiter in ",;\t|":
                header = [
                    _column(cell) for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
                ]
                if "file" in header and set(header) & set(CLASS_COLUMNS):
                    return _table(path, header, lines[number + 1 :], number + 1, delimiter)
    except csv.Error as error:
        raise UsageError(f"{path} is not a well-formed CSV ({error}); look for an unclosed quote") from error
    return _pairs(path, lines)


def _column(cell: str) -> str | None:
    return next((name for name, spellings in _SPELLINGS.items() if fold(cell) in spellings), None)


def _table(path: PathLike, header: list[str | None], lines: list[str], skipped: int, delimiter: str) -> list[Row]:
    if twice := next((name for name in header if name and header.count(name) > 1), None):
        raise UsageError(f"{path} has two {twice} columns; keep one")
    reader, rows = csv.reader(io.StringIO("\n".join(lines)), delimiter=delimiter, skipinitialspace=True), []
    last_line = skipped
    for cells in reader:
        where, spans = f"{path}, line {last_line + 1}", skipped + reader.line_num - last_line
        last_line += spans
        cells = [cell.strip() for cell in cells]
        if not any(cells) or [_column(cell) for cell in cells] == header:
            continue
        if any(cells[len(header) :]):
            raise UsageError(
                f"{where} has more cells than the header; put quotes round a name that holds {delimiter!r}"
            )
        named = {name: cell for name, cell in zip(header, cells, strict=False) if name and cell}
        # A quote left open swallows the rows after it. A note of several lines looks different.
        if any("\n" in cell for cell in named.values()) or any(delimiter in cell.partition("\n")[2] for cell in cells):
            raise UsageError(f"{where} has an unclosed quote, or a cell of several lines that looks like more rows")
        if "file" not in named:
            raise UsageError(f"{where} names no file")
        rows.append(Row(where, named))
    return rows


def _pairs(path: PathLike, lines: list[str]) -> list[Row]:
    rows = []
    for number, line in enumerate(lines, 1):
        if match := re.fullmatch(r"(.+?)(?:\s*[,;]\s*|\s+)(?:(\d+)|(n\d{8}))", line.strip()):
            column = "class_index" if match[2] else "id"
            rows.append(Row(f"{path}, line {number}", {"file": match[1], column: match[2] or match[3]}))
        elif line.strip():
            raise UsageError(
                f"{path}, line {number}: expected `FILE INDEX`, or a header with a `file` column "
                f"and a `class_index`, `id` or `label` column, not {line.strip()[:60]!r}"
            )
    return rows

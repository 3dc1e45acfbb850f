"""Cutting a label file's text into cells, by whichever separator leaves the names of the photos whole."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple

from vgg16.datasets.headers import SPLITS
from vgg16.datasets.photos import Photos, has_image_ending
from vgg16.errors import UsageError
from vgg16.files import PathLike
from vgg16.images.folders import IMAGE_SUFFIXES

DELIMITERS = ",;\t|"

_JSON_START = re.compile(r'[\s\[]*\{\s*"')
_WORD = re.compile(r'"([^"]*)"|(\S+)')
_ENDING = "|".join(map(re.escape, IMAGE_SUFFIXES))
_SIGN = r"\s*[,;:=|]\s*|\s+(?:->?|→)\s+"
# A name with its ending, and after it a sign and any class, or a space and a class that starts with a letter.
_FILE_AND_CLASS = re.compile(rf"([^,;\t|]+?(?:{_ENDING}))(?:{_SIGN}|\s+(?=[^\W\d]))([^,;\t|]+)", re.IGNORECASE)
_FILE_AND_MORE = re.compile(rf"(.+?(?:{_ENDING}))[\s,;:=|]+\w", re.IGNORECASE)
_FILE_AND_INDEX = re.compile(r"(.*[^\s,;])(?:\s*[,;]\s*|\s+)(\d+|n\d{8})")
_FILE_AND_NAME = re.compile(r"(.+?\.[A-Za-z]{3,4}|\S+)\s+(\D+)")


class Line(NamedTuple):
    number: int
    cells: list[str]


class Cells(NamedTuple):
    """The lines that aren't blank."""

    lines: list[Line]
    delimiter: str


def cut(path: PathLike, text: str, photos: Photos) -> Cells | None:
    """The first of the readings that name the most photos, or None if no table names any."""
    if _JSON_START.match(text):
        raise UsageError(f"{path} is JSON; save it as a CSV with a photo's name and its class on each line")
    best, most = None, 0
    try:
        for reading in _readings(text):
            if (named := _photos_named(reading, photos)) > most:
                best, most = reading, named
            if most >= min(len(photos.paths), len(reading.lines) - 1) > 1 and _is_even(reading.lines):
                break  # the later readings have nothing to add
    except csv.Error as error:
        raise UsageError(f"{path} is not a well-formed CSV ({error}); look for an unclosed quote") from error
    if best:
        _require_cut(path, best, photos)
    return best


def _require_cut(path: PathLike, cells: Cells, photos: Photos) -> None:
    """A line with another separator than the rest stays in one cell, and its photo would lose its class."""
    for number, (first, *others) in cells.lines:
        if not any(others) and (match := _FILE_AND_MORE.match(first)) and photos.matches(match[1]):
            raise UsageError(f"{path}, line {number} is not parted like the other lines; use one separator throughout")


def _readings(text: str) -> Iterator[Cells]:
    for delimiter in DELIMITERS:
        if delimiter in text:
            yield Cells(_delimited(text, delimiter), delimiter)
    lines = [(number, line.strip()) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    words = [Line(number, _words(line)) for number, line in lines]
    # Lines with unequal numbers of words more likely hold names with spaces than more columns.
    if _is_even(words) and not all(_has_sign(line.cells) for line in words):
        yield Cells(words, " ")
    yield Cells([Line(number, _pair(line)) for number, line in lines], " ")


def _delimited(text: str, delimiter: str) -> list[Line]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    lines, number = [], 1
    for cells in reader:
        if any(stripped := [cell.strip() for cell in cells]):
            lines.append(Line(number, stripped))
        number = reader.line_num + 1
    return lines


def _words(line: str) -> list[str]:
    return [quoted or bare for quoted, bare in _WORD.findall(line)] if '"' in line else line.split()


def _pair(line: str) -> list[str]:
    """A file and a class, either of which may hold spaces. Any other line is cut into words, less its sign."""
    words = _words(line)
    ends_in_box = len(words) > 2 and words[-2].isdecimal() and any(map(has_image_ending, words[:-2]))
    if '"' in line or ends_in_box or words[-1].casefold() in SPLITS or has_image_ending(line):
        return [words[0].removesuffix(":"), *words[2 if _has_sign(words) else 1 :]]
    match = _FILE_AND_CLASS.fullmatch(line) or _FILE_AND_INDEX.fullmatch(line) or _FILE_AND_NAME.fullmatch(line)
    return list(match.groups()) if match else words


def _has_sign(words: list[str]) -> bool:
    """As in `a.jpg = cat`."""
    return len(words) > 2 and has_image_ending(words[0]) and bool(re.fullmatch(_SIGN, f" {words[1]} "))


def _is_even(lines: list[Line]) -> bool:
    return len({len(line.cells) for line in lines}) == 1


def _photos_named(reading: Cells, photos: Photos) -> int:
    rows = [line.cells for line in reading.lines if any(line.cells[1:])]
    columns = [set(column) for column in zip_longest(*rows, fillvalue="")]
    if reading.delimiter == " ":  # the 3 in "type 3" is not the photo 3.jpg
        columns[1:] = [{cell for cell in column if not cell.isdecimal()} for column in columns[1:]]
    return max((sum(1 for cell in column if photos.matches(cell)) for column in columns), default=0)

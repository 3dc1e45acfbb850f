"""Label files that hold only a class on each line, in the order of the photos."""

import os
import re
from collections.abc import Iterator

from vgg16.datasets.cells import DELIMITERS
from vgg16.datasets.headers import role_of
from vgg16.datasets.photos import Photos, has_image_ending
from vgg16.datasets.table import MISSING, TITLE_LINES, Column, Table
from vgg16.errors import UsageError
from vgg16.files import PathLike

_IMAGENET_NAME = re.compile(r"ILSVRC2012_val_(\d{8})\.\w+", re.IGNORECASE)
_IMAGENET_PHOTOS = 50_000
_FIX = "put each photo's name beside its class"


def class_list(path: PathLike, text: str, photos: Photos, for_training: bool) -> Table | None:
    """A table of files and classes, or None if the text is not such a list."""
    lines = list(_lines(text))
    header = None
    for index, (_, line) in enumerate(lines[:TITLE_LINES]):
        if role_of(line) in ("class", "class_index", "id", "label"):
            header, lines = line, lines[index + 1 :]
            break
    classes = [line for _, line in lines]
    if not classes or any(_is_more_than_a_class(line) for line in set(classes)):
        return None
    if len(set(classes)) == len(classes) and all(map(photos.matches, classes)):
        return None  # a list of the photos themselves
    names = _photos_in_order(path, len(classes), photos)
    # An unknown header would make up for a missing line, and move each class to the next photo. A model shows that
    # it is no class, but in training any word is one.
    if for_training and header is None and classes[0] and classes[0] not in classes[1:]:
        raise UsageError(
            f"{path}, line {lines[0][0]}: {classes[0]!r} is on no other line, so it may be a header, and a photo's "
            "class may be missing; if it is a class, put the header 'label' above it"
        )
    columns = [Column(1, header and "file", names), Column(2, header, classes)]
    return Table(path, [number for number, _ in lines], columns)


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """Each line that is neither blank nor a comment, with its number. A class that is marked as missing is empty."""
    for number, line in enumerate(text.split("\n"), 1):
        line = line.strip().rstrip(DELIMITERS)
        if (cell := line.strip('"')) in MISSING:
            yield number, ""
        elif line and not cell.startswith("#"):
            yield number, cell


def _is_more_than_a_class(line: str) -> bool:
    has_cells = re.search(r"[;\t|]|,\S", line)  # a comma and a space part the synonyms of one class
    return bool(has_cells) or any(map(has_image_ending, re.split(r"[^\w.]+", line)))


def _photos_in_order(path: PathLike, count: int, photos: Photos) -> list[str]:
    names = [found.removeprefix(os.path.join(photos.folder, "")) for found in photos.paths]
    if count == _IMAGENET_PHOTOS:  # these photos carry the number of their line, so any of them may be absent
        matches = {name: _IMAGENET_NAME.fullmatch(os.path.basename(name)) for name in names}
        numbered = {int(match[1]): name for name, match in matches.items() if match}
        if len(numbered) == len(names):
            return [numbered.get(number, f"ILSVRC2012_val_{number:08}.JPEG") for number in range(1, count + 1)]
    if count != len(names):
        fix = f"if it has a header, change that to 'label', or else {_FIX}" if count == len(names) + 1 else _FIX
        raise UsageError(
            f"{path} names no photos, and has {count:,} lines for the {len(names):,} in {photos.folder}, "
            f"so they can't be paired in order; {fix}"
        )
    for by_letter, by_eye in zip(sorted(names), sorted(names, key=_as_people_sort), strict=True):
        if by_letter != by_eye:
            raise UsageError(
                f"{path} names no photos, and programs differ on whether {by_letter} or {by_eye} comes first; {_FIX}"
            )
    return sorted(names)


def _as_people_sort(path: str) -> list[str]:
    """Folder by folder, whatever the case, with numbers by their value, and by the name before its ending."""
    padded = re.sub(r"\d+", lambda match: match[0].zfill(20), path.casefold())
    stem, ending = os.path.splitext(padded)
    return [*stem.split(os.sep), ending]

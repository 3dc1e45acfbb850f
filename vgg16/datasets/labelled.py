"""Labelled images, from class folders or a label file."""

import os
import unicodedata
from dataclasses import dataclass, field

from vgg16.datasets.label_files import CLASS_COLUMNS, Row, read_label_file
from vgg16.errors import UsageError
from vgg16.files import PathLike
from vgg16.images.folders import as_file_name, find_images


@dataclass
class Labelled:
    """Each image's path with a row that names its class. A listed file that is missing stays, and fails later."""

    rows: dict[str, Row] = field(default_factory=dict)
    unlabelled: list[str] = field(default_factory=list)


def from_folders(folder: PathLike) -> Labelled:
    """An image's class is the first folder on its way down from `folder`."""
    found = find_images(_require_folder(folder))
    labelled = Labelled()
    for path in found.paths:
        name, *rest = os.path.relpath(path, folder).split(os.sep)
        if rest:
            labelled.rows[path] = Row(f"folder {os.path.join(folder, name)}", {"folder": name})
        else:
            labelled.unlabelled.append(path)
    return labelled


def from_label_file(folder: PathLike, file: PathLike) -> Labelled:
    """A listed name may be a path below `folder`, a path that opens as it is, or a unique file name."""
    found = find_images(_require_folder(folder))
    known: dict[str, list[str]] = {}
    for path in found.paths:
        below = _folded(os.path.relpath(path, folder))
        name = below.rpartition("/")[2]
        for spelling in {below, name, os.path.splitext(name)[0]}:
            known.setdefault(spelling, []).append(path)
    real = {os.path.abspath(path): path for path in found.paths}

    def locate(row: Row) -> str:
        name = as_file_name(row.cells["file"])
        for base in folder, os.path.dirname(file), os.curdir:
            if os.path.isfile(path := os.path.join(base, name)):
                return real.get(os.path.abspath(path), path)
        matches = known.get(_folded(name), [os.path.join(folder, name)])
        if len(matches) > 1:
            raise UsageError(f"{row.where}: {name} could be {' or '.join(matches[:3])}; give its folder too")
        return matches[0]

    labelled = Labelled()
    for row in read_label_file(file):
        if set(row.cells) & set(CLASS_COLUMNS):
            earlier = labelled.rows.setdefault(locate(row), row)
            if _classes(earlier) != _classes(row):
                raise UsageError(f"{row.where}: {row.cells['file']} has another class at {earlier.where}")
    if not any(map(os.path.exists, labelled.rows)):
        raise UsageError(f"{file} gives a class to none of the images in {folder}")
    labelled.unlabelled = [path for path in found.paths if path not in labelled.rows]
    return labelled


def _classes(row: Row) -> list[str]:
    return [row.cells.get(column, "").casefold() for column in CLASS_COLUMNS]


def _folded(path: str) -> str:
    return unicodedata.normalize("NFC", path).casefold().replace("\\", "/").removeprefix("./")


def _require_folder(folder: PathLike) -> str:
    if not os.path.isdir(folder):
        raise UsageError(f"{folder} is not a folder")
    return os.fspath(folder)

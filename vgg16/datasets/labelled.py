"""Labelled images, from class folders or a label file."""

import os
from dataclasses import dataclass, field

from vgg16.datasets.class_column import Classes
from vgg16.datasets.label_files import Columns, Row, read_label_file
from vgg16.datasets.moved import rows_of_other_folders
from vgg16.datasets.photos import Photos, images_in
from vgg16.errors import UsageError
from vgg16.files import PathLike


@dataclass
class Labelled:
    """Each image's path with a row that names its class."""

    rows: dict[str, Row] = field(default_factory=dict)
    unlabelled: list[str] = field(default_factory=list)
    absent: dict[str, Row] = field(default_factory=dict)  # listed but not found, by the name in the list


def from_folders(folder: PathLike) -> Labelled:
    """An image's class is the first folder on its way down from `folder`."""
    labelled = Labelled()
    for below, path in images_in(folder).items():
        name, *rest = below.split(os.sep)
        if rest:
            labelled.rows[path] = Row(f"folder {os.path.join(folder, name)}", below, {"folder": name})
        else:
            labelled.unlabelled.append(path)
    return labelled


def from_label_file(
    folder: PathLike, file: PathLike, columns: Columns | None = None, classes: Classes | None = None
) -> Labelled:
    """Pair the file's rows with the images in `folder`. A model's `classes` help to tell which column is the class."""
    photos = Photos(folder, file)
    labelled = Labelled()
    rows = read_label_file(file, photos, columns, classes)
    elsewhere = rows_of_other_folders(rows, photos)
    for row in rows:
        matches = [] if row.file in elsewhere else photos.matches(row.file)
        if len(matches) > 1:
            raise UsageError(f"{row.where}: {row.file} could be {' or '.join(matches[:3])}; give its whole path")
        earlier = labelled.rows.setdefault(matches[0], row) if matches else labelled.absent.setdefault(row.file, row)
        if earlier is not row and _folded_classes(earlier) != _folded_classes(row):
            raise UsageError(f"{row.where}: {row.file} has another class at {earlier.where}")
    if elsewhere and not labelled.rows:
        row = next(iter(elsewhere.values()))
        raise UsageError(
            f"{row.where}: {row.file} seems to be another folder's photo, and not {photos.matches(row.file)[0]}; "
            f"give that folder, or if the photos are the same, list them by their paths below {folder}"
        )
    if not labelled.rows:
        raise UsageError(
            f"{file} gives a class to none of the images in {folder}; "
            f"each row needs a class and a photo's name, such as {os.path.relpath(photos.paths[0], folder)}"
            ", or a full path that ends so (if they are there, say where with `columns=FILE,CLASS`)"
        )
    labelled.unlabelled = [path for path in photos.paths if path not in labelled.rows]
    return labelled


def require_label_file(columns: Columns | None, file: PathLike | None) -> None:
    if columns is not None and file is None:
        raise UsageError("`columns` describes a label file; name one with `labels`")


def describe_absent(names: list[str]) -> str:
    """One line, however many listed files were not found."""
    if len(names) == 1:
        return f"1 listed file is absent: {names[0]}"
    return f"{len(names):,} listed files are absent, such as {names[0]}"


def _folded_classes(row: Row) -> dict[str, str]:
    return {kind: cell.casefold() for kind, cell in row.classes.items()}

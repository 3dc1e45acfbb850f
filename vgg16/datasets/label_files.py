"""Reading which image is in which class from a label file, as people really save them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from vgg16.datasets.cells import cut
from vgg16.datasets.class_column import Classes, class_columns, kind_of
from vgg16.datasets.class_lists import class_list
from vgg16.datasets.file_column import file_column
from vgg16.datasets.photos import Photos
from vgg16.datasets.split_column import split_column, split_names
from vgg16.datasets.table import Column, Table, as_table
from vgg16.errors import UsageError
from vgg16.files import PathLike, read_text

# The file's column and the class's, each by its header or its position from 1: a pair, or "FILE,CLASS".
type Columns = str | Sequence[str | int]

# LOC_val_solution.csv gives a class and four coordinates for each object in the photo.
_OBJECTS = re.compile(r"(\S+( +-?[\d.]+){4}( +|$))+")


class Row(NamedTuple):
    """What is said of one photo.

    `classes` has a cell for each kind of column that is filled in: one of `headers.CLASS_COLUMNS`, "bare" for a column
    with no header, or "folder".
    """

    where: str  # the file and line, for messages
    file: str
    classes: dict[str, str]
    split: str = ""


def read_label_file(path: PathLike, photos: Photos, columns: Columns | None, classes: Classes | None) -> list[Row]:
    """The rows that give a class, or none if the file names no photo that is present."""
    text = read_text(path).replace("\ufeff", "")  # files that were joined each bring a byte order mark
    cells = cut(path, text, photos)
    table = as_table(path, cells, photos) if cells else class_list(path, text, photos, for_training=classes is None)
    if table is None:
        return []
    split = split_column(table)
    if columns is not None:
        file, chosen = _chosen(table, columns)
        return _rows(table, file, {kind_of(chosen): chosen}, None if split is chosen else split)
    if found := file_column(table, photos):
        return _rows(table, found, class_columns(table, found, split, classes), split)
    return []


def _chosen(table: Table, columns: Columns) -> tuple[Column, Column]:
    names = columns.split(",") if isinstance(columns, str) else columns
    if len(names) != 2 or table.column(names[0]) is table.column(names[1]):
        raise UsageError(f"`columns` takes two different columns, the file's and then the class's, not {columns!r}")
    return table.column(names[0]), table.column(names[1])


def _rows(table: Table, file: Column, class_cells: dict[str, Column], split: Column | None) -> list[Row]:
    splits = split_names(table, split) if split else [""] * len(file.cells)
    rows, start = [], f"{table.path}, line "
    for index, number in enumerate(table.line_numbers):
        where, name = f"{start}{number}", file.cells[index]
        said = {kind: _class_in(cell, where) for kind, column in class_cells.items() if (cell := column.cells[index])}
        if not said:
            continue
        if not name:
            raise UsageError(f"{where} names no file")
        if "\n" in name or "\n" in "".join(said.values()):
            raise UsageError(f"{where} has an unclosed quote")
        rows.append(Row(where, name, said, splits[index]))
    return rows


def _class_in(cell: str, where: str) -> str:
    if " " not in cell or not _OBJECTS.fullmatch(cell):
        return cell
    first, *others = dict.fromkeys(cell.split()[::5])
    if others:
        raise UsageError(f"{where} has boxes of both {first} and {others[0]}; give each photo one class")
    return first

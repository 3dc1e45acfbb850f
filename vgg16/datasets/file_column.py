"""Choosing the column that names the photos."""

from collections.abc import Callable

from vgg16.datasets.photos import Photos, has_image_ending
from vgg16.datasets.table import Column, Table
from vgg16.errors import UsageError


def file_column(table: Table, photos: Photos) -> Column | None:
    """The column that names the photos present. Raises UsageError if two could."""
    found = [
        column
        for column in table.columns
        if column.role not in ("label", "class", "class_index") and any(map(photos.matches, column.values))
    ]
    if len(found) > 1:
        found = _without_needless_old_paths(found, photos)
    # Where photos are named by numbers, so are rows, classes and boxes, so a number is the weakest evidence.
    if headed := [column for column in found if column.role == "file"]:
        found = headed
    elif names := [column for column in found if not column.is_whole_numbers]:
        found = [column for column in names if column.role == "photo"] or names
        found = [column for column in found if any(map(has_image_ending, column.values))] or found
    else:
        found = _numbers_that_name_photos(found, table)
    if len(found) > 1 and not _agree(found, photos):
        raise UsageError(
            f"{table.path}: {' or '.join(map(str, found))} could name the photos; choose with `columns=FILE,CLASS`"
        )
    if len(found) > 1:  # a path tells two photos of one name apart
        return max(found, key=lambda column: _told_apart(column, photos.matches))
    return found[0] if found else None


def _told_apart(column: Column, matches: Callable[[str], list[str]]) -> int:
    return sum(len(matches(value)) == 1 for value in column.values)


def _without_needless_old_paths(found: list[Column], photos: Photos) -> list[Column]:
    """Another machine's paths count only if they find more photos than names do. The photos may have been renamed."""
    old = [column for column in found if not any(map(photos.named, column.values))]
    names = [column for column in found if column not in old and not column.is_whole_numbers]
    if not old or not names:
        return found
    most = max(_told_apart(column, photos.named) for column in names)
    return [column for column in found if column not in old or _told_apart(column, photos.matches) > most]


def _numbers_that_name_photos(found: list[Column], table: Table) -> list[Column]:
    for column in table.columns:
        if column.role == "file" or any(map(has_image_ending, column.values)):
            return []  # that column lists the photos, and none of them is here
    if any(column.role == "photo" for column in table.columns):
        return [column for column in found if column.role == "photo"]
    found = [column for column in found if column.role in (None, "id")]
    unique = [column for column in found if not column.has_repeats]
    # Classes repeat and photos don't, but in a wider table what doesn't repeat may be the row's number.
    if len(unique) == 1 and (len(table.columns) == 2 or unique[0].role == "id"):
        return unique
    return found


def _agree(columns: list[Column], photos: Photos) -> bool:
    for cells in zip(*(column.cells for column in columns), strict=True):
        meant = [set(paths) for cell in cells if (paths := photos.matches(cell))]
        if meant and not set.intersection(*meant):
            return False
    return True

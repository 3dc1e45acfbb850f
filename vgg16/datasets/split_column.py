"""Finding the column that sets photos aside for validation and testing."""

from vgg16.datasets.headers import SPLITS, YES_OR_NO
from vgg16.datasets.table import Column, Table

# The splits that a yes and a no stand for, by the column's role.
_MARKED_SPLITS = {"is_validation": ("val", "train"), "is_training": ("train", "val"), "is_test": ("test", "train")}
_SPLIT_HEADER_ENDINGS = ("split", "set", "partition", "phase", "usage")


def split_column(table: Table) -> Column | None:
    """The column headed `split`, or else one that holds the names of splits or says which photos validate."""
    if column := table.with_role("split"):
        return column
    for column in table.columns:
        if column.role in ("is_validation", "is_training"):
            return column
        if column.role in (None, "other") and len(column.values) < 10:
            # A lone "train" among other words is the vehicle.
            words = {value.casefold() for value in column.values}
            known = words & set(SPLITS)
            is_headed_so = (column.header or "").casefold().endswith(_SPLIT_HEADER_ENDINGS)
            if known and (known == words or len(known) > 1 or is_headed_so):
                return column
    return table.with_role("is_test")


def split_names(table: Table, column: Column) -> list[str]:
    """Each row's split by `column`, except that a yes under `is_test` always holds."""
    names = _spelled_out(column)
    if not (is_test := table.with_role("is_test")):
        return names
    return [name if mark in ("train", "") else mark for name, mark in zip(names, _spelled_out(is_test), strict=True)]


def _spelled_out(column: Column) -> list[str]:
    """The cells, with a yes or no spelled as the split that it means."""
    if column.role not in _MARKED_SPLITS:
        return column.cells
    yes, no = _MARKED_SPLITS[column.role]
    names = {word: yes if is_true else no for word, is_true in YES_OR_NO.items()}
    return [names.get(cell.casefold(), cell) for cell in column.cells]

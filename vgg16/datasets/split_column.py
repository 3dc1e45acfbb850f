"""Finding the column that sets photos aside for validation and testing."""

from vgg16.datasets.headers import SPLITS
from vgg16.datasets.table import Column, Table

_IS_TRUE = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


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
            is_headed_so = (column.header or "").casefold().endswith(("split", "set", "partition"))
            if known and (known == words or len(known) > 1 or is_headed_so):
                return column
    return None


def split_names(column: Column) -> list[str]:
    """Each row's split, with a yes or no spelled as the split that it means."""
    if column.role not in ("is_validation", "is_training"):
        return column.cells
    yes, no = ("val", "train") if column.role == "is_validation" else ("train", "val")
    names = {word: yes if is_true else no for word, is_true in _IS_TRUE.items()}
    return [names.get(cell.casefold(), cell) for cell in column.cells]

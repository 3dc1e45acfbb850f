"""Choosing the column that gives the class, by its header or else by ruling the others out."""

import os
import re
from collections.abc import Callable, Sequence
from itertools import groupby

from vgg16.datasets.headers import CLASS_COLUMNS, says_truth
from vgg16.datasets.photos import has_image_ending
from vgg16.datasets.table import Column, Table
from vgg16.errors import UsageError
from vgg16.model.labels import Label, LabelFinder, whole_number

# Gives the model's classes. It is called only to settle a doubt, so most mistakes are named before a model is loaded.
type Classes = Callable[[], Sequence[Label]]

_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?")
_LONG_COUNT = 10  # fewer numbers in a row can be one photo of each class
_MARKS = {"": False, "0": False, "0.0": False, "false": False, "1": True, "1.0": True, "true": True}
_CHOOSE = "choose with `columns=FILE,CLASS`"


def class_columns(table: Table, file: Column, split: Column | None, classes: Classes | None) -> dict[str, Column]:
    """The class columns by kind. There are several only where the header gives them their fixed names."""
    others = [column for column in table.columns if column not in (file, split)]
    fixed = {kind: column for kind in CLASS_COLUMNS if (column := table.with_role(kind)) and column is not file}
    if set(fixed) - {"id"} or (fixed and _holds_class_ids(fixed["id"], classes)):
        _require_no_other_truth(table, list(fixed.values()), others)
        return fixed
    headed = [column for column in others if column.role == "class"]
    found = headed or _by_values(table, file, [column for column in others if column.values])
    # Many tables number their rows under `id`, but then no two photos share one.
    if fixed and _is_shared(fixed["id"], file):
        if file.role == "file" and not headed:
            return fixed
        found.append(fixed["id"])
    if not found:
        raise UsageError(f"{table.path} has no column that looks like a class; add one, or {_CHOOSE}")
    chosen = found[0] if len(found) == 1 else _one_hot(table, found) or _settled(found, classes)
    if chosen is None:
        raise UsageError(f"{table.path}: {' or '.join(map(str, found[:6]))} could be the class; {_CHOOSE}")
    return {kind_of(chosen): chosen}


def kind_of(column: Column) -> str:
    """How a class column's cells are read. Under no header, a number may be an index or a class's name."""
    if column.header is None:
        return "bare"
    return "class_index" if column.role == "class_index" else "label"


def _require_no_other_truth(table: Table, fixed: list[Column], others: list[Column]) -> None:
    """Where people add the true class to a table of results, `label` is the model's answer, and would score 100%."""
    for column in others:
        if says_truth(column.header or "") and column.values and all(column.cells != each.cells for each in fixed):
            raise UsageError(f"{table.path}: {column} or {fixed[-1]} could be the class; {_CHOOSE}")


def _holds_class_ids(column: Column, classes: Classes | None) -> bool:
    if column.is_whole_numbers:
        return False
    if all(re.fullmatch(r"[nN]\d{8}", value) for value in column.values):
        return True
    return classes is not None and any(map(LabelFinder(classes()).matches, column.values))


def _is_shared(column: Column, file: Column) -> bool:
    """Whether two photos have the same value."""
    return len({pair for pair in zip(column.cells, file.cells, strict=True) if pair[0]}) > len(column.values)


def _by_values(table: Table, file: Column, others: list[Column]) -> list[Column]:
    if file.position == 1 and len(others) == 1 and others[0].header is None and others[0].is_whole_numbers:
        return others  # a val.txt, whose classes may well be 0, 1, 2
    boxes = _boxes(others) if file.header is None else []
    found = [
        column
        for column in others
        if column.role is None
        and column not in boxes
        and not _counts_rows(table, column, file)
        and not all(map(has_image_ending, column.values))
        and (column.is_whole_numbers or not _is_numbers(column))
    ]
    marks = [column for column in others if column.header and _is_marks(column)]
    if len(marks) > 1 and all(column in marks for column in found):
        return marks  # these headers are classes, even if they read "left" or "no"
    return found


def _is_marks(column: Column) -> bool:
    return all(value.casefold() in _MARKS for value in column.values)


def _is_numbers(column: Column) -> bool:
    return all(map(_NUMBER.fullmatch, column.values))


def _counts_rows(table: Table, column: Column, file: Column) -> bool:
    if not column.is_whole_numbers:
        return False
    if column.position == 1 and column.header is None and os.fspath(table.path).lower().endswith(".lst"):
        return True  # MXNet's lists begin with an id, in any order
    if _is_shared(column, file):
        return False
    numbers = [whole_number(cell) or 0 for cell in dict.fromkeys(column.cells) if cell]
    is_a_run = max(numbers) - min(numbers) == len(numbers) - 1
    if len(numbers) < _LONG_COUNT:
        return is_a_run and column.position == 1 and min(numbers) <= 1
    return is_a_run or (column.position == 1 and numbers == sorted(numbers))  # a filter leaves gaps


def _boxes(columns: list[Column]) -> list[Column]:
    """Four numbers side by side are a box. Among more, they are the only four that are left, top, right and bottom."""
    boxes = []
    for is_numbers, group in groupby(columns, _is_numbers):
        run = list(group)
        fours = [run[start : start + 4] for start in range(len(run) - 3)] if is_numbers else []
        if len(fours) > 1:
            fours = [four for four in fours if _is_less(four[0], four[2]) and _is_less(four[1], four[3])]
        if len(fours) == 1:
            boxes += fours[0]
    return boxes


def _is_less(low: Column, high: Column) -> bool:
    pairs = zip(low.cells, high.cells, strict=True)
    return all(float(a.replace(",", ".")) < float(b.replace(",", ".")) for a, b in pairs if a and b)


def _one_hot(table: Table, columns: list[Column]) -> Column | None:
    """Where each class has a column of 0 and 1, one column that holds the header of each row's 1."""
    if not all(map(_is_marks, columns)):
        return None
    if not all(column.header for column in columns):
        raise UsageError(f"{table.path} has several columns of 0 and 1; add a header that names their classes")
    names = []
    for row, number in enumerate(table.line_numbers):
        marked = [column.header or "" for column in columns if _MARKS[column.cells[row].casefold()]]
        if len(marked) != 1:
            raise UsageError(
                f"{table.path}, line {number} marks {len(marked)} classes with a 1; mark exactly one, or {_CHOOSE}"
            )
        names.append(marked[0])
    return Column(columns[0].position, "the columns of 0 and 1", names)


def _settled(columns: list[Column], classes: Classes | None) -> Column | None:
    """The column of names, if the others say the same or can't be the class."""
    rows = set(zip(*(column.cells for column in columns), strict=True))
    names = [column for column in columns if not column.is_whole_numbers]
    if classes is None:
        is_one_to_one = all(len(column.values) == len(rows) and column.has_repeats for column in columns)
        return names[0] if is_one_to_one and len(names) == 1 else None
    labels = classes()
    finder = LabelFinder(labels)

    def meanings(cell: str) -> set[int]:
        number = whole_number(cell)
        return set(finder.matches(cell) or ([number] if number is not None and number < len(labels) else []))

    possible = [column for column in columns if any(map(meanings, column.values))]
    for cells in set(zip(*(column.cells for column in possible), strict=True)):
        meant = [meanings(cell) for cell in cells if cell]
        if len(meant) > 1 and not set.intersection(*meant):
            return None
    # A column with a few class names among its notes is no class column.
    known = [column for column in names if all(map(meanings, column.values))]
    return min(known, key=lambda column: max(len(meanings(value)) for value in column.values), default=None)

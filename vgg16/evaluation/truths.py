"""Matching what a label file or a folder's name says to one of the model's classes."""

import re
from collections.abc import Iterable, Sequence
from functools import cache

from vgg16.datasets.label_files import Row
from vgg16.errors import UsageError
from vgg16.model.labels import Label, LabelFinder


def class_indices(rows: Iterable[Row], classes: Sequence[Label]) -> list[int]:
    """The index of each row's class. Raises UsageError, naming the row, if it is unknown or unclear."""
    finder = LabelFinder(classes)

    @cache
    def find(column: str, text: str) -> int:
        if column == "class_index":
            if not (match := re.fullmatch(r"(\d+)([.,]0{1,2})?", text)):
                raise UsageError(f"the class index {text!r} is not a whole number")
            return finder.check_index(int(match[1]))
        # A number under `label` is an index, but as a folder's name it may count in any order.
        return finder.find_typed(text) if column == "label" else finder.find(text)

    truths = []
    for row in rows:
        # `id` comes last unless it is a class's id, since many tables number their rows under that name.
        names_a_class = finder.is_id(row.cells.get("id", ""))
        order = ["folder", "class_index", *(("id", "label") if names_a_class else ("label", "id"))]
        column = next(name for name in order if name in row.cells)
        try:
            truth = find(column, row.cells[column])
            for other in {"id", "label"} & set(row.cells) - {column}:
                if (
                    (named := finder.matches(row.cells[other]))
                    and truth not in named
                    and not row.cells[other].isdecimal()
                ):
                    raise UsageError(f"{column} means {classes[truth].name!r}, but {other} is {row.cells[other]!r}")
        except UsageError as error:
            raise UsageError(f"{row.where}: {error}") from None
        truths.append(truth)
    return truths

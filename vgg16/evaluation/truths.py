"""Matching what a label file or a folder's name says to one of the model's classes."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from vgg16.datasets.label_files import Row
from vgg16.errors import UsageError
from vgg16.model.groups import OTHER, Glossary, Group
from vgg16.model.labels import Label, LabelFinder, whole_number


class Truths(NamedTuple):
    indices: list[int]
    were_indices: bool  # the classes were given as indices, which may count in another order


def class_indices(rows: Sequence[Row], classes: Sequence[Label]) -> Truths:
    """The index of each row's class. Raises UsageError, naming the row, if it is unknown or unclear."""
    finder = LabelFinder(classes)
    named = _numbers_as_names(rows, classes)

    @cache
    def is_index(kind: str, text: str) -> bool:
        return kind == "class_index" or (kind != "id" and not named and whole_number(text) is not None)

    @cache
    def find(kind: str, text: str) -> int:
        number = whole_number(text)
        if not is_index(kind, text):
            return named[number] if number in named and not finder.matches(text) else finder.find(text)
        if number is None:
            raise UsageError(f"the class index {text!r} is not a whole number")
        if number == len(classes):
            raise UsageError(
                f"the class index {number} is outside 0 to {number - 1}, so these indices seem to count from 1; "
                "subtract 1, or give ids or names if their order differs too, as the ImageNet devkit's does"
            )
        return finder.check_index(number)

    indices, were_indices = [], False
    for row in rows:
        kind = _deciding_kind(row, finder)
        try:
            truth = find(kind, row.classes[kind])
            for other, text in row.classes.items():
                if other != kind and not text.isdecimal() and (meant := finder.matches(text)) and truth not in meant:
                    raise UsageError(f"{kind} means {classes[truth].name!r}, but {other} is {text!r}")
        except UsageError as error:
            raise UsageError(f"{row.where}: {error}") from None
        indices.append(truth)
        were_indices = were_indices or is_index(kind, row.classes[kind])
    return Truths(indices, were_indices)


def group_labels(groups: Sequence[Group]) -> list[Label]:
    """What a classifier with these groups answers, in the order of its indices."""
    return [*(Label(group.id, (group.name,)) for group in groups), Label(OTHER, (OTHER,))]


def group_indices(rows: Sequence[Row], classes: Sequence[Label], groups: Sequence[Group]) -> Truths:
    """The index among `group_labels` of the group that each row names, or that holds the classes that it names."""
    group_finder, class_finder, glossary = LabelFinder(group_labels(groups)), LabelFinder(classes), Glossary(classes)
    group_of = defaultdict(lambda: len(groups), {i: n for n, group in enumerate(groups) for i in group.classes})

    @cache
    def groups_named(text: str) -> list[int]:
        """Nothing for a number or a single class, which the rules for classes settle."""
        if whole_number(text) is not None:
            return []
        if (exact := group_finder.matches(text)) or class_finder.matches(text):
            return exact
        try:
            sense = glossary.senses(text)[0]  # such as "dogs" or "terrier"
        except UsageError:
            return []
        return group_finder.matches(sense.id) or sorted({group_of[index] for index in sense.classes})

    named = [next(filter(None, map(groups_named, row.classes.values())), []) for row in rows]
    for row, found in zip(rows, named, strict=True):
        if len(found) > 1:
            raise UsageError(f"{row.where}: its class spans several of the `groups`, so it has no one right answer")
    others = [row for row, found in zip(rows, named, strict=True) if not found]
    by_class = (group_of[index] for index in class_indices(others, classes).indices)
    return Truths([found[0] if found else next(by_class) for found in named], were_indices=False)


def _deciding_kind(row: Row, finder: LabelFinder) -> str:
    if len(row.classes) == 1:
        return next(iter(row.classes))
    if "class_index" in row.classes:
        return "class_index"
    # Many tables number their rows under `id`.
    return "id" if finder.is_id(row.classes["id"]) else "label"


def _numbers_as_names(rows: Sequence[Row], classes: Sequence[Label]) -> dict[int | None, int]:
    """The index of each class whose name is a number, or nothing if the numbers in `rows` are indices.

    All the rows are read one way, or a file that counts from 0 would half match classes that are named from 1.
    """
    named = {whole_number(label.id): index for index, label in enumerate(classes)}
    named.pop(None, None)
    if not named:
        return {}
    cells = {(kind, text) for row in rows for kind, text in row.classes.items() if kind not in ("class_index", "id")}
    numbers = {number for _, text in cells if (number := whole_number(text)) is not None}
    if not numbers & set(named):
        return {}
    if any(kind == "bare" for kind, _ in cells) and max(numbers) < len(classes):
        if not numbers <= set(named):
            return {}
        if unclear := sorted(number for number in numbers if named[number] != number):
            raise UsageError(
                f"{rows[0].where}: the model's classes are named by numbers, so {unclear[0]} could be that class, or "
                f"the index of class {classes[unclear[0]].id}; add the header 'file label' or 'file class_index'"
            )
    return named

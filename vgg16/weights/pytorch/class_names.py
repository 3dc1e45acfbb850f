"""The names of the classes, which training scripts often save beside the model."""

from collections.abc import Iterable
from typing import Any

from vgg16.weights.pickles import without_numpy
from vgg16.weights.pytorch.names import own_name

_KEYS = ("class_to_idx", "idx_to_class", "classes", "class_names")  # the most explicit first


def find_class_names(items: Iterable[tuple[str, Any]]) -> list[str] | None:
    """In the order of the model's outputs, from among a checkpoint's items and their dotted paths."""
    found = [(own_name(path), item) for path, item in items if own_name(path) in _KEYS]
    for key, item in sorted(found, key=lambda pair: _KEYS.index(pair[0])):
        if names := _in_order(key, without_numpy(item)):
            return names
    return None


def _in_order(key: str, table: Any) -> list[str] | None:
    """None unless the table names each index from 0 once. `classes` may just as well be a count."""
    if isinstance(table, list | tuple):
        table = dict(enumerate(table))
    if not isinstance(table, dict):
        return None
    pairs = [(without_numpy(left), without_numpy(right)) for left, right in table.items()]
    if not all(isinstance(value, str | int) for pair in pairs for value in pair):
        return None
    if key == "class_to_idx":
        pairs = [(index, name) for name, index in pairs]
    name_of = {str(index): str(name) for index, name in pairs}  # an index is text if it has been through JSON
    indices = [str(index) for index in range(len(pairs))]
    return [name_of[index] for index in indices] if name_of.keys() == set(indices) else None

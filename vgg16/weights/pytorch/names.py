"""What a layer's dotted name, such as classifier.6.0, says about its place."""

import re
from collections.abc import Iterable

from vgg16.weights.steps import natural_order


def child_name(parent: str, child: object) -> str:
    return f"{parent}.{child}" if parent else str(child)


def own_name(name: str) -> str:
    return name.rpartition(".")[2]


def parent_name(name: str) -> str:
    return name.rpartition(".")[0]


def is_indexed(name: str) -> bool:
    """Whether the layer has a number in a Sequential."""
    return own_name(name).isdecimal()


def following(name: str, places: int = 1) -> str | None:
    """The name of a later layer in the same Sequential, or None for a layer that has no number."""
    return child_name(parent_name(name), int(own_name(name)) + places) if is_indexed(name) else None


def layers_between(first: str, second: str) -> int | None:
    """How many layers a Sequential has between these two, or None if the names don't show it."""
    if not is_indexed(first):
        return None
    parent = parent_name(first)
    prefix = f"{parent}." if parent else ""
    indices = second.removeprefix(prefix).split(".")
    if not second.startswith(prefix) or not indices[0].isdecimal():
        return None
    nested = sum(int(index) for index in indices[1:] if index.isdecimal())  # classifier.6.1 follows classifier.6.0
    return int(indices[0]) - int(own_name(first)) - 1 + nested


def in_running_order(names: Iterable[str]) -> list[str]:
    """Names that differ only in their numbers are sorted by them. Others keep the order of the file."""
    names = list(names)
    if len({re.sub(r"[\d.]", "", name) for name in names}) == 1:
        return sorted(names, key=natural_order)
    return names

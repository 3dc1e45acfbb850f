"""Class labels, and finding a class from what a person typed."""

import csv
import re
import unicodedata
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from vgg16.errors import UsageError
from vgg16.model.tables import shipped_text

_WHOLE_NUMBER = re.compile(r"(\d{1,30})(?:[.,](?:0{1,2}|0{4,}))?")
_WITH_EXPONENT = re.compile(r"\d(\.\d+)?[eE]\+0\d")  # as numpy.savetxt writes every number


class Label(NamedTuple):
    id: str
    synonyms: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.synonyms[0]


@cache
def imagenet_labels() -> tuple[Label, ...]:
    """The 1,000 classes in index order. Names are not unique, so never key by them."""
    _, *rows = csv.reader(shipped_text("imagenet.csv").splitlines())
    return tuple(Label(class_id, tuple(synonyms.split("|"))) for _, class_id, synonyms in rows)


def named_labels(names: Sequence[str]) -> tuple[Label, ...]:
    return tuple(Label(name, (name,)) for name in names)


def fold(name: str) -> str:
    """The form in which two spellings of one name are equal. A sign at either end, as in A-, counts."""
    return re.sub(r"(?<=[^\s_-])[\s_-]+(?=[^\s_-])", " ", unicodedata.normalize("NFKC", name).casefold().strip())


def whole_number(text: str) -> int | None:
    """The number in 7, 007, 7.0 or 7e+00. With three zeros, as in 7.000, it could be thousands."""
    if _WITH_EXPONENT.fullmatch(text) and float(text).is_integer():
        return int(float(text))
    match = _WHOLE_NUMBER.fullmatch(text)
    return int(match[1]) if match else None


class LabelFinder:
    """Finds a class by id or by any synonym, whatever the case and the word separators."""

    def __init__(self, labels: Sequence[Label]) -> None:
        self._labels = labels
        self._ids = {label.id: index for index, label in enumerate(labels)}
        self._names: dict[str, list[int]] = {}
        for index, label in enumerate(labels):
            spellings = [label.id, *label.synonyms, f"{label.id} {label.name}"]
            for name in {fold(spelling) for spelling in [*spellings, ", ".join(label.synonyms)]}:
                self._names.setdefault(name, []).append(index)

    def is_id(self, text: str) -> bool:
        return text in self._ids and not text.isdecimal()

    def matches(self, name: str) -> list[int]:
        return [self._ids[name]] if name in self._ids else self._names.get(fold(name), [])

    def check_index(self, index: int) -> int:
        if index >= len(self._labels):
            raise UsageError(f"the class index {index} is outside 0 to {len(self._labels) - 1}")
        return index

    def find_typed(self, text: str) -> int:
        """Like `find`, but a number that names no class is an index."""
        return self.check_index(int(text)) if text.isdecimal() and not self.matches(text) else self.find(text)

    def find(self, name: str) -> int:
        matches = self.matches(name)
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise UsageError(f"{name!r} names several classes; use an id: {self._list(matches)}")
        if self._labels and self._labels[0].id == "class 0":
            raise UsageError(f"the model has no class {name!r}, as its file names none; give them as `class_names`")
        from difflib import get_close_matches

        near = [known for known in self._names if fold(name) in known.split()][:5]
        near += get_close_matches(fold(name), self._names)
        candidates = list(dict.fromkeys(index for known in near for index in self._names[known]))
        hint = f"; the nearest are {self._list(candidates)}" if candidates else ""
        raise UsageError(f"the model has no class {name!r}{hint}")

    def _list(self, indices: list[int]) -> str:
        labels = [self._labels[index] for index in indices]
        return "; ".join(f"{label.id} ({', '.join(label.synonyms)})" for label in labels)

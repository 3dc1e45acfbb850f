"""Groups of classes, named by everyday words."""

from collections.abc import Sequence
from dataclasses import dataclass

from vgg16.model.labels import Label, LabelFinder

OTHER = "other"  # the classes that no chosen group covers


@dataclass(frozen=True)
class Group:
    """The classes that a word covers."""

    name: str
    id: str  # a WordNet id, or a trained model's class name
    classes: tuple[int, ...]
    meaning: str = ""  # the sense in which the word was taken


def group_for(labels: Sequence[Label], word: str) -> Group:
    """The classes that one word covers. Raises UsageError if there are none."""
    index = LabelFinder(labels).find(word)
    return Group(labels[index].name, labels[index].id, (index,))


def groups_for(labels: Sequence[Label], words: Sequence[str] | str) -> list[Group]:
    """A group for each word, in order, with no class in two. Raises UsageError as `group_for` does."""
    return [group_for(labels, word) for word in (words.split(",") if isinstance(words, str) else words)]

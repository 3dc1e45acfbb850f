"""Groups of classes, named by everyday words."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from vgg16.errors import UsageError
from vgg16.model.labels import Label, fold, imagenet_labels
from vgg16.model.spelling import keys_to_try, near_words, word_key
from vgg16.model.vocabulary import Sense, known_words, senses_of

OTHER = "other"  # the classes that no chosen group covers

_EVERYDAY = (
    "dog, cat, bird, bug, sea life, reptile, animal, plant, food, drink, car, boat, aircraft, vehicle, building, "
    "landscape, furniture, clothing, electronics, kitchenware, instrument, sport, toy, tool"
)
_LONGEST_SHOWN = 60


@dataclass(frozen=True)
class Group:
    """The classes that a word covers, by their indices. `meaning` is a line that says how the word was taken."""

    name: str
    id: str  # a WordNet id, an everyday word that joins several, or a trained model's class name
    classes: tuple[int, ...]
    meaning: str = ""


def group_for(labels: Sequence[Label], word: str) -> Group:
    """The classes that one word covers. Raises UsageError if there are none."""
    return Glossary(labels).senses(word)[0]


def groups_for(labels: Sequence[Label], words: Sequence[str] | str) -> list[Group]:
    """A group for each word, in order, with no class in two: the narrower group keeps those that they share.

    The word "other" makes no group, since it is always the name for the classes that are left.
    Raises UsageError as `group_for` does, and for a repeat, or a group that narrower ones leave empty.
    """
    glossary = Glossary(labels)
    listed = [word for text in ([words] if isinstance(words, str) else words) for word in glossary.split(text)]
    groups = [glossary.senses(word)[0] for word in listed if not _is_other(word)]
    if not (groups := [group for group in groups if not _is_other(group.name)]):
        raise UsageError(f'`groups` needs at least one word besides "{OTHER}"')
    return _with_distinct_names(_disjoint(groups))


def everyday_groups(labels: Sequence[Label]) -> list[Group]:
    """Groups that suit a collection of photos, with no class in two. Other models than ImageNet's get one a class.

    A class that is named "other" gets no group, so it is what is left, which has that name.
    """
    glossary = Glossary(labels)
    if glossary.has_all_of_imagenet:
        return _disjoint([glossary.senses(word)[0] for word in glossary.split(_EVERYDAY)])
    own = [glossary.own_class(index) for index, label in enumerate(labels) if not _is_other(label.name)]
    return _with_distinct_names(own)


class Glossary:
    """What words mean for one model."""

    def __init__(self, labels: Sequence[Label]) -> None:
        self._labels = labels
        self._index_of = _imagenet_classes_among(labels)
        self.has_all_of_imagenet = len(self._index_of) == len(imagenet_labels())

    def split(self, text: str) -> list[str]:
        """The words between commas, unless a comma is part of a class's name."""
        whole_names = {word_key(label.name) for label in self._labels if "," in label.name}
        pieces, words = re.split("[,\uff0c]", str(text)), []
        longest = max((name.count(",") + 1 for name in whole_names), default=1)
        while pieces:
            taken = next((n for n in range(longest, 1, -1) if word_key(",".join(pieces[:n])) in whole_names), 1)
            words.append(",".join(pieces[:taken]).strip())
            del pieces[:taken]
        return [word for word in words if word]

    def senses(self, word: str) -> list[Group]:
        """Each sense of a word, id or class index, with the usual one first. Raises UsageError if it has none."""
        if not self._labels:
            raise UsageError("the model has no classes")
        word = word.strip()
        senses = senses_of(word) if self._index_of else []
        if self.has_all_of_imagenet and senses and not senses[0].classes:
            raise UsageError(f"the model can't see {word!r}: {senses[0].definition}")
        groups = [group for sense in senses if (group := self._group(sense)).classes]
        if groups:
            return groups
        if own := self._own_classes(word):
            return [self.own_class(index) for index in own]
        near = near_words(word, self.words())
        hint = f"the nearest words are {', '.join(near)}" if near else f"it has {self._some_words()}"
        raise UsageError(f"the model has no class for {word[:_LONGEST_SHOWN]!r}; {hint}")

    def words(self) -> list[str]:
        """Every word that covers some class."""
        covering = [word for word in known_words() if self.classes_of(word)] if self._index_of else []
        return covering if self.has_all_of_imagenet else [*(label.name for label in self._labels), *covering]

    def classes_of(self, word: str) -> tuple[int, ...]:
        """Those that the usual sense of a known word covers, which may be none."""
        return self._group(senses_of(word)[0]).classes

    def own_class(self, index: int) -> Group:
        label = self._labels[index]
        return Group(label.name, label.id, (index,), f"{label.name}: the model's class {index}")

    def _group(self, sense: Sense) -> Group:
        classes = tuple(sorted(self._index_of[index] for index in sense.classes if index in self._index_of))
        about = [sense.id] if sense.id[1:].isdecimal() else []
        about.append("1 class" if len(classes) == 1 else f"{len(classes)} classes")
        return Group(sense.word, sense.id, classes, f"{sense.word} ({', '.join(about)}): {sense.definition}")

    def _own_classes(self, word: str) -> list[int]:
        """The closest spelling wins, since "A-" and "A", or "glass" and "glasses", may be different classes."""
        keys, names = keys_to_try(word), [(label.id, *label.synonyms) for label in self._labels]
        folded = fold(word)
        tests = (
            lambda name: name == word,
            lambda name: fold(name) == folded,
            lambda name: word_key(name) in keys[:1],
            lambda name: not set(keys).isdisjoint(keys_to_try(name)),
        )
        for test in tests:
            if found := [index for index, spellings in enumerate(names) if any(map(test, spellings))]:
                return found
        return [int(word)] if word.isdecimal() and len(word) < 10 and int(word) < len(names) else []

    def _some_words(self) -> str:
        names = _EVERYDAY.split(", ") if self.has_all_of_imagenet else [label.name for label in self._labels]
        return ", ".join(names[:10]) + (" and more" if len(names) > 10 else "")


def _imagenet_classes_among(labels: Sequence[Label]) -> dict[int, int]:
    """From ImageNet's indices to the model's, if each of its classes is one of ImageNet's."""
    imagenet = imagenet_labels()
    index_of_id = {label.id: index for index, label in enumerate(imagenet)}
    by_id = {index_of_id.get(label.id[:9], -1): index for index, label in enumerate(labels)}
    if -1 not in by_id and len(by_id) == len(labels):
        return by_id
    if len(labels) == len(imagenet):  # lists of the names differ here and there, but keep the order
        pairs = zip(labels, imagenet, strict=True)
        alike = sum(word_key(label.name.split(",")[0]) in map(word_key, usual.synonyms) for label, usual in pairs)
        if alike > len(labels) / 2:
            return {index: index for index in range(len(labels))}
    return {}


def _is_other(word: str) -> bool:
    return fold(word) == OTHER


def _disjoint(groups: list[Group]) -> list[Group]:
    owner: dict[int, Group] = {}
    first_with: dict[tuple[int, ...], Group] = {}
    kept = {}
    for group in sorted(groups, key=lambda group: len(group.classes)):
        if twin := first_with.get(group.classes):
            same = f"{twin.name} and {group.name}, which cover the same classes"
            raise UsageError(f"`groups` has {f'{group.name} twice' if twin.name == group.name else same}")
        first_with[group.classes] = group
        own = tuple(index for index in group.classes if index not in owner)
        takers = ", ".join(dict.fromkeys(owner[index].name for index in group.classes if index in owner))
        if not own:
            raise UsageError(f"no class is left for the group {group.name}, since all are in {takers}")
        owner |= dict.fromkeys(own, group)
        meaning = f"{group.meaning}; {len(own)} left after {takers}" if takers else group.meaning
        kept[group] = replace(group, classes=own, meaning=meaning)
    return [kept[group] for group in groups]


def _with_distinct_names(groups: list[Group]) -> list[Group]:
    """Names become folders, and some file systems ignore case."""
    times = Counter(group.name.casefold() for group in groups)
    return [
        group if times[group.name.casefold()] == 1 else replace(group, name=f"{group.name} {group.classes[0]}")
        for group in groups
    ]

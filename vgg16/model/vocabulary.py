"""What words mean in terms of ImageNet's 1,000 classes: our everyday senses first, and then WordNet's."""

from functools import cache
from typing import NamedTuple

from vgg16.model.spelling import keys_to_try, word_key
from vgg16.model.tables import table

_SENSES, _WORDS = "wordnet_senses.tsv", "wordnet_words.tsv"


class Sense(NamedTuple):
    word: str  # singular, and spelt as the tables spell it
    id: str
    classes: frozenset[int]  # by ImageNet's indices; none if the word is known to be beyond the model
    definition: str


class _Everyday(NamedTuple):
    words: list[str]
    covers: list[str]
    definition: str


def senses_of(word: str) -> list[Sense]:
    """The senses of a word or a WordNet id, with the one that people mean first. An unknown word has none."""
    for key in sorted(keys_to_try(word), key=lambda key: key not in _everyday_rows()):  # WordNet lists "cows" too
        if found := _senses_for_key(key):
            return found
    return []


def known_words() -> list[str]:
    """Every word that has a sense."""
    everyday = [word for row in _everyday_rows().values() for word in row.words]
    wordnet = [word for row in table(_SENSES).values() for word in row.split("\t")[0].split("|")]
    return list(dict.fromkeys([*everyday, *wordnet]))


def _senses_for_key(key: str) -> list[Sense]:
    senses = _wordnet_senses(key)
    if key in _everyday_rows():
        chosen = _everyday_sense(key)
        return [chosen, *(sense for sense in senses if sense.classes != chosen.classes)]
    return senses


def _wordnet_senses(key: str) -> list[Sense]:
    ids = [key] if key in table(_SENSES) else table(_WORDS).get(key, "").split()
    return [_wordnet_sense(sense_id, key) for sense_id in ids]


def _wordnet_sense(sense_id: str, key: str) -> Sense:
    words, ranges, definition = table(_SENSES)[sense_id].split("\t")
    runs = [run.split("-") for run in ranges.split()]
    classes = frozenset(index for run in runs for index in range(int(run[0]), int(run[-1]) + 1))
    return Sense(_spelling_of(key, words.split("|")), sense_id, classes, definition)


@cache
def _everyday_sense(key: str) -> Sense:
    """It has a WordNet id if it is just one of WordNet's senses, and otherwise its first word for an id."""
    row = _everyday_rows()[key]
    parts = [(part.startswith("-"), _senses_for_key(word_key(part))[0]) for part in row.covers]
    added = {index for is_left_out, part in parts if not is_left_out for index in part.classes}
    classes = added - {index for is_left_out, part in parts if is_left_out for index in part.classes}
    sense_id = parts[0][1].id if len(parts) == 1 else row.words[0]
    return Sense(_spelling_of(key, row.words), sense_id, frozenset(classes), row.definition)


def _spelling_of(key: str, words: list[str]) -> str:
    return next((word for word in words if word_key(word) == key), words[0])


@cache
def _everyday_rows() -> dict[str, _Everyday]:
    rows: dict[str, _Everyday] = {}
    for words, rest in table("everyday.tsv").items():
        covers, definition = rest.split("\t")
        row = _Everyday(words.split("|"), covers.split(", ") if covers else [], definition)
        rows |= dict.fromkeys(map(word_key, row.words), row)
    return rows

"""The ways in which people spell one word: in any case, with any separators, and in the plural."""

import unicodedata
from collections.abc import Iterable

from vgg16.model.tables import table

_IGNORED = str.maketrans("", "", "_-'\u2019.")
_ENDINGS = [("s", ""), ("es", ""), ("ies", "y"), ("ves", "f"), ("ves", "fe"), ("men", "man")]
_MOST_NEAR = 6
_LONGEST_COMPARED = 60


def word_key(word: str) -> str:
    """Equal for "Hot-Dog" and "hotdog"."""
    return "".join(unicodedata.normalize("NFKC", word).casefold().translate(_IGNORED).split())


def keys_to_try(word: str) -> list[str]:
    """The word's key, and then those of the singulars that it may be the plural of."""
    key, parts = word_key(word), _parts(word)
    keys = [key, *_irregular_singulars(key)]
    if len(parts) > 1:
        keys += ["".join(parts[:-1]) + singular for singular in _irregular_singulars(parts[-1])]
    for plural, singular in _ENDINGS:
        stem = key.removesuffix(plural)
        is_regular = plural != "es" or stem.endswith(("s", "x", "z", "ch", "sh", "o"))  # "cares" are not cars
        if stem != key and is_regular and not key.endswith("ss"):
            keys.append(stem + singular)
    return [key for key in dict.fromkeys(keys) if key]


def near_words(word: str, known: Iterable[str]) -> list[str]:
    """Those that hold `word`, are part of it, or are spelt much like it."""
    from difflib import get_close_matches

    word = word[:_LONGEST_COMPARED]
    spelling = {word_key(name): name for name in sorted(known, key=len, reverse=True)}
    keys, letters = set(keys_to_try(word)), sorted(word_key(word))
    near = sorted((key for key, name in spelling.items() if keys.intersection(_parts(name))), key=len)
    near += [key for part in reversed(_parts(word)) for key in keys_to_try(part) if key in spelling]
    near += [key for key in spelling if sorted(key) == letters]  # letters that were swapped
    near += get_close_matches(word_key(word), spelling, _MOST_NEAR, 0.7)
    return [spelling[key] for key in dict.fromkeys(near)][:_MOST_NEAR]


def _parts(word: str) -> list[str]:
    return [word_key(part) for part in word.replace("_", " ").replace("-", " ").split()]


def _irregular_singulars(key: str) -> list[str]:
    return table("wordnet_plurals.tsv").get(key, "").split()

"""Derive the wordnet_* files beside this script from WordNet 3.0.

usage: python labels/derive_wordnet.py /usr/share/wordnet [OUTPUT_FOLDER]
"""

import csv
import sys
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from vgg16.model.spelling import word_key

HERE = Path(__file__).parent


class Synset(NamedTuple):
    words: list[str]
    parents: list[str]
    definition: str


def entries(file: Path) -> Iterator[str]:
    """The lines after the licence, which is indented."""
    return (line for line in file.read_text().splitlines() if not line.startswith(" "))


def read_synsets(wordnet: Path) -> dict[str, Synset]:
    synsets = {}
    for line in entries(wordnet / "data.noun"):
        head, gloss = line.split(" | ", 1)
        offset, _, _, count, *fields = head.split()
        words, pointers = fields[: 2 * int(count, 16) : 2], fields[2 * int(count, 16) + 1 :]
        parents = [f"n{to}" for kind, to in zip(pointers[::4], pointers[1::4], strict=True) if kind in ("@", "@i")]
        synsets[f"n{offset}"] = Synset([word.replace("_", " ") for word in words], parents, gloss.split(";")[0].strip())
    return synsets


def classes_below(synsets: dict[str, Synset]) -> dict[str, set[int]]:
    below = defaultdict(set)
    with open(HERE / "imagenet.csv", newline="") as file:
        for row in csv.DictReader(file):
            waiting = [row["id"]]
            while waiting:
                below[synset := waiting.pop()].add(int(row["index"]))
                waiting += synsets[synset].parents
    return below


def senses_of_words(wordnet: Path, kept: set[str]) -> dict[str, list[str]]:
    """In WordNet's order, which puts the most frequent sense first."""
    senses: dict[str, list[str]] = defaultdict(list)
    for line in entries(wordnet / "index.noun"):
        word, _, count, *fields = line.split()
        for offset in fields[-int(count) :]:
            if f"n{offset}" in kept and f"n{offset}" not in senses[word_key(word)]:
                senses[word_key(word)].append(f"n{offset}")
    return senses


def as_ranges(numbers: set[int]) -> str:
    runs = [[n for _, n in run] for _, run in groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0])]
    return " ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def write_table(file: Path, header: list[str], rows: list[list[str]]) -> None:
    file.write_text("".join("\t".join(row) + "\n" for row in [header, *sorted(rows)]))


def main(wordnet: Path, output: Path = HERE) -> None:
    synsets = read_synsets(wordnet)
    below = classes_below(synsets)
    senses = [[id_, "|".join(synsets[id_].words), as_ranges(below[id_]), synsets[id_].definition] for id_ in below]
    write_table(output / "wordnet_senses.tsv", ["#id", "words", "classes", "definition"], senses)
    words = [[key, " ".join(ids)] for key, ids in senses_of_words(wordnet, set(below)).items()]
    write_table(output / "wordnet_words.tsv", ["#key", "senses"], words)
    plurals = defaultdict(list)
    for plural, *singulars in map(str.split, entries(wordnet / "noun.exc")):
        plurals[word_key(plural)] += map(word_key, singulars)
    rows = [[plural, " ".join(dict.fromkeys(singulars))] for plural, singulars in plurals.items()]
    write_table(output / "wordnet_plurals.tsv", ["#key", "singulars"], rows)
    notice = [line for line in (wordnet / "data.noun").read_text().splitlines() if line.startswith(" ")]
    (output / "wordnet_notice.txt").write_text("".join(" ".join(line.split()[1:]) + "\n" for line in notice))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

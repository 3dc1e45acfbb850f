"""Finding photos by a word or by an example."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from vgg16.errors import ImageError, UsageError, require_within
from vgg16.images.sources import Source, file_of
from vgg16.inference.classifier import Classifier
from vgg16.inference.pipeline import Progress
from vgg16.inference.ranking import group_probability
from vgg16.model.groups import Group, group_for
from vgg16.search.likeness import likeness_layers, most_alike, vector_of
from vgg16.search.survey import Coverage, Photos, Survey

DEFAULT_PROBABILITY = 0.5
DEFAULT_LIKE_COUNT = 10
_MOST_MATCHES = 10**9


@dataclass(frozen=True)
class Match:
    """A photo that was found. It can be used wherever a path can."""

    path: str
    score: float  # from 0 to 1: the word's probability, or the similarity to the example

    def __fspath__(self) -> str:
        return self.path


class Matches(list[Match]):
    """A list of matches, best first, that also says what was searched."""

    def __init__(self, matches: Iterable[Match], coverage: Coverage, group: Group | None = None) -> None:
        super().__init__(matches)
        self.coverage = coverage
        self.group = group  # what the word was taken to mean


def find(
    classifier: Classifier,
    word: str,
    photos: Photos,
    *,
    min_probability: float = DEFAULT_PROBABILITY,
    top_k: int | None = None,
    store: bool = True,
    progress: Progress | None = None,
) -> Matches:
    """Find the photos that show something. Those that a trained model calls unfamiliar never match.

    Args:
        classifier: The model and crop to use.
        word: Such as "dog", a WordNet id, or one of a trained model's classes.
        photos: One or several files and folders.
        min_probability: The least that a match has, from 0 to 1.
        top_k: The most matches to return. The default is all.
        store: Whether to use and keep what earlier searches computed.
        progress: Is given the photos that must be read and their number, and passes them on.

    Returns:
        Each match's `path` and `score`, best first. Unreadable photos are in `coverage.failures`.

    Raises:
        UsageError: The model doesn't know the word, an option is wrong, or there are no photos.
    """
    require_probability(min_probability)
    if top_k is not None:
        require_within("`top_k`", top_k, 1, _MOST_MATCHES)
    weights = classifier.weights
    weights.require_head()
    group = group_for(weights.labels, word)
    survey = Survey(classifier, photos, store, progress)
    found: list[tuple[int, float]] = []
    for positions, probabilities, unfamiliar in survey.probabilities():
        shares = group_probability(probabilities, list(group.classes), weights.architecture.activation)
        is_match = (shares >= min_probability) & ~unfamiliar
        found += zip(positions[is_match].tolist(), shares[is_match].tolist(), strict=True)
    found.sort(key=lambda match: (-match[1], match[0]))
    return Matches((Match(survey.paths[position], share) for position, share in found[:top_k]), survey.coverage, group)


def find_like(
    classifier: Classifier,
    image: Source,
    photos: Photos,
    *,
    top_k: int = DEFAULT_LIKE_COUNT,
    store: bool = True,
    progress: Progress | None = None,
) -> Matches:
    """Find the photos that look most like an example. The example's own file is left out.

    Args:
        classifier: The model and crop to use. It needs no classes.
        image: The example: any that `Classifier.classify` takes.
        photos: One or several files and folders.
        top_k: How many matches to return.
        store: As for `find`.
        progress: As for `find`.

    Returns:
        Each match's `path` and `score`, best first. No score marks off copies from photos that only look alike.

    Raises:
        ImageError: The example can't be used.
        UsageError: An option is wrong, or there are no photos.
    """
    require_within("`top_k`", top_k, 1, _MOST_MATCHES)
    layers = likeness_layers(classifier.weights.architecture)
    [example] = classifier.layer_outputs([image], layers)
    if example.value is None:
        raise ImageError(f"{example.path}: {example.error}" if example.path else example.error)
    survey = Survey(classifier, photos, store, progress)
    others = _without(survey.likeness_vectors(), _positions_of(file_of(image), survey.paths))
    positions, scores = most_alike(vector_of(example.value, layers), others, top_k)
    found = zip(positions.tolist(), scores.tolist(), strict=True)
    return Matches((Match(survey.paths[position], score) for position, score in found), survey.coverage)


def require_probability(value: float) -> None:
    if not 0 <= value <= 1:
        raise UsageError(f"`min_probability` must be from 0 to 1, such as 0.5 for 50%, not {value:g}")


def _positions_of(file: str | None, paths: list[str]) -> list[int]:
    """Where `paths` has this very file, under its own name."""
    if not file:
        return []
    name, positions = os.path.basename(file), []
    for position, path in enumerate(paths):
        if path.endswith(name):
            with suppress(OSError, ValueError):
                if os.path.realpath(path) == os.path.realpath(file):
                    positions.append(position)
    return positions


def _without(
    chunks: Iterable[tuple[np.ndarray, np.ndarray]], unwanted: list[int]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for positions, vectors in chunks:
        is_wanted = ~np.isin(positions, unwanted)
        yield (positions, vectors) if is_wanted.all() else (positions[is_wanted], vectors[is_wanted])

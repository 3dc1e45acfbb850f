"""One look at a set of photos, through the store: each one's probabilities and likeness vector."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import batched

import numpy as np

from vgg16.errors import UsageError
from vgg16.files import PathLike
from vgg16.images.folders import find_images
from vgg16.inference.classifier import Classifier
from vgg16.inference.pipeline import Outcome, Progress
from vgg16.inference.results import Result
from vgg16.inference.store import Store, kind_for
from vgg16.search.likeness import likeness_layers, likeness_vector, vector_of

type Photos = PathLike | Iterable[PathLike]

_STORED_TYPE = np.float16  # three digits are more than the engine's own
_ROWS_A_CHUNK = 500


@dataclass
class Coverage:
    """What became of the files that a search or a sort was given."""

    images: int = 0
    computed: int = 0  # those that the store lacked
    failures: list[Result] = field(default_factory=list)  # each has a `path` and an `error`
    others: Counter[str] = field(default_factory=Counter)  # what was passed over, by ending or other kind
    store_problem: str | None = None


class Survey:
    """Lists the photos at once. Raises UsageError if there are none."""

    def __init__(self, classifier: Classifier, photos: Photos, store: bool, progress: Progress | None) -> None:
        if not classifier.protocol.is_one_view:
            raise UsageError("finding and sorting need a classifier with the single protocol")
        self.named = [os.fspath(path) for path in ([photos] if isinstance(photos, str | os.PathLike) else photos)]
        found = find_images(self.named)
        self.paths = _without_repeats(found.paths) if len(self.named) > 1 else found.paths
        self.coverage = Coverage(others=found.others)
        self._classifier, self._uses_store, self._progress = classifier, store, progress
        self._layers = likeness_layers(classifier.weights.architecture)
        self._scores_kind, self._likeness_kind = kind_for(classifier, "scores"), kind_for(classifier, "likeness")

    def probabilities(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Chunks, in any order: positions in `paths`, each class's probability, and whether each is unfamiliar."""
        self._classifier.weights.require_head()
        for positions, rows in self._chunks(self._scores_kind):
            yield positions, rows[:, :-1], rows[:, -1] > 0

    def likeness_vectors(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Chunks, in any order: positions in `paths`, and their vectors."""
        return self._chunks(self._likeness_kind)

    def _chunks(self, kind: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        with Store(self._uses_store) as store:
            values = store.values(kind, self.paths, self._compute)
            for chunk in batched(values, _ROWS_A_CHUNK, strict=False):
                good = {}
                for position, value in chunk:
                    if isinstance(value, str):
                        self.coverage.failures.append(Result(self.paths[position], error=value))
                    else:
                        good[position] = value
                if good:
                    yield (
                        np.array(list(good)),
                        np.frombuffer(b"".join(good.values()), _STORED_TYPE).reshape(len(good), -1),
                    )
            store.drop_vanished(self.named, self.paths)
        self.coverage.images, self.coverage.computed = len(self.paths), store.computed
        self.coverage.store_problem = store.problem

    def _compute(self, paths: list[str]) -> Iterable[Outcome[dict[str, bytes]]]:
        """Both kinds come from one pass, so that a later question of either kind runs no photo again."""
        outcomes = self._both(paths) if self._classifier.weights.labels else self._likeness_alone(paths)
        return self._progress(outcomes, len(paths)) if self._progress else outcomes

    def _both(self, paths: list[str]) -> Iterator[Outcome[dict[str, bytes]]]:
        for outcome in self._classifier.score_many(
            paths, layers=self._layers, describe=lambda outputs: likeness_vector(outputs[name] for name in self._layers)
        ):
            if outcome.value is None:
                yield Outcome(outcome.path, error=outcome.error)
                continue
            scores = np.append(outcome.value.probabilities, 1 if outcome.value.unfamiliar else 0)
            stored = {self._scores_kind: _as_bytes(scores), self._likeness_kind: _as_bytes(outcome.value.description)}
            yield Outcome(outcome.path, stored)

    def _likeness_alone(self, paths: list[str]) -> Iterator[Outcome[dict[str, bytes]]]:
        for outcome in self._classifier.layer_outputs(paths, self._layers):
            if outcome.value is None:
                yield Outcome(outcome.path, error=outcome.error)
            else:
                yield Outcome(outcome.path, {self._likeness_kind: _as_bytes(vector_of(outcome.value, self._layers))})


def _as_bytes(row: np.ndarray) -> bytes:
    return row.astype(_STORED_TYPE).tobytes()


def _without_repeats(paths: list[str]) -> list[str]:
    """A photo may be named twice, as by a folder and one inside it."""
    real_folders: dict[str, str] = {}
    unique: dict[tuple[str, str], str] = {}
    for path in paths:
        folder, name = os.path.split(path)
        if folder not in real_folders:
            real_folders[folder] = os.path.realpath(folder) if "\0" not in folder else folder
        unique.setdefault((real_folders[folder], name), path)
    return list(unique.values())

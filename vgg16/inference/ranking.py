"""From a probability for every class to the few predictions that a result lists."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from vgg16.inference.pipeline import Outcome
from vgg16.inference.results import Prediction, Result
from vgg16.model.groups import OTHER, Group
from vgg16.weights import Weights


@dataclass(frozen=True)
class Scores:
    """All that the network says of one image."""

    probabilities: np.ndarray  # one for each class
    unfamiliar: bool | None = None
    description: Any = None  # what the caller's `describe` made of the layers that it asked for


class Ranker:
    """Lists the `top_k` most likely classes, or the most likely of `groups` and "other"."""

    def __init__(self, weights: Weights, top_k: int, groups: Sequence[Group] = ()) -> None:
        self.groups = tuple(groups)
        self._activation = weights.architecture.activation
        self._ids = [label.id for label in weights.labels]
        self._names = [label.name for label in weights.labels]
        self._members: list[np.ndarray] = []
        if groups:
            listed = [*groups, everything_else(groups, len(weights.labels))]
            self._ids, self._names = [group.id for group in listed], [group.name for group in listed]
            self._members = [np.array(group.classes, np.intp) for group in listed]
        self.top_k = min(top_k, len(self._ids))

    def result(self, outcome: Outcome[Scores]) -> Result:
        if outcome.value is None:
            return Result(outcome.path, (), outcome.error)
        shares = self.shares(outcome.value.probabilities)
        best = np.argsort(-shares, kind="stable")[: self.top_k].tolist()
        predictions = tuple(Prediction(i, self._ids[i], self._names[i], float(shares[i])) for i in best)
        return Result(outcome.path, predictions, None, outcome.value.unfamiliar)

    def shares(self, probabilities: np.ndarray) -> np.ndarray:
        """Along the last axis, a probability for each group and then "other". Without groups, each class's own."""
        if not self._members:
            return probabilities
        columns = [group_probability(probabilities, members, self._activation) for members in self._members]
        if self._activation == "sigmoid":  # independent labels leave no remainder, so "other" means none of the groups
            columns[-1] = 1 - np.max(columns[:-1], axis=0)
        return np.stack(columns, axis=-1)


def group_probability(probabilities: np.ndarray, classes: Sequence[int] | np.ndarray, activation: str) -> np.ndarray:
    """Along the last axis: the sum of the classes' probabilities, or the largest if they are independent labels."""
    own = probabilities[..., classes].astype(np.float64)
    if activation == "sigmoid":
        return own.max(axis=-1, initial=0)
    return np.minimum(own.sum(axis=-1), 1)


def everything_else(groups: Sequence[Group], classes: int) -> Group:
    covered = {index for group in groups for index in group.classes}
    return Group(OTHER, OTHER, tuple(index for index in range(classes) if index not in covered))

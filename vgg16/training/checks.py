"""What the head says of each photo when it has not learned from it, and which labels that puts in doubt."""

from typing import NamedTuple

import numpy as np

from vgg16.inference.results import Prediction
from vgg16.inference.scoring import probabilities
from vgg16.training.data import Data, has_classmates

_SUSPECT_SCORE = 0.75  # another class is three times as likely as the label


class Check(NamedTuple):
    """One photo, as scored by a head that never saw it."""

    path: str
    label: Prediction  # the class that it is filed under
    suggested: Prediction  # the most likely of the other classes
    is_reported: bool  # whether it counts in the accuracy that training reports

    @property
    def score(self) -> float:
        """The chance of `suggested`, from 0 to 1, if the class is either that or `label`."""
        return self.suggested.probability / (self.suggested.probability + self.label.probability)

    @property
    def is_right(self) -> bool:
        return self.label.probability >= self.suggested.probability

    @property
    def is_suspect(self) -> bool:
        return self.score > _SUSPECT_SCORE


def checks_of(data: Data, scores: np.ndarray) -> list[Check]:
    """Worst first, given a row for each training photo and then each validation photo.

    A photo that is alone in its class is left out, since nothing else could teach that class.
    """
    paths = [*data.training.paths, *data.validation.paths]
    truths = np.concatenate([data.training.truths, data.validation.truths]).tolist()
    first_validation = len(data.training.paths)
    places = [*np.flatnonzero(has_classmates(data.training.truths, data.photos)), *range(first_validation, len(paths))]
    checks = []
    for place in places:
        shares, truth = probabilities(scores[place].astype(float), "softmax"), truths[place]
        rival = int(np.where(np.arange(len(shares)) == truth, -np.inf, scores[place]).argmax())
        label, suggested = (
            Prediction(index, data.labels[index].id, data.labels[index].name, float(shares[index]))
            for index in (truth, rival)
        )
        checks.append(
            Check(paths[place], label, suggested, bool(place >= first_validation) or not data.validation.paths)
        )
    return sorted(checks, key=lambda check: -check.score)

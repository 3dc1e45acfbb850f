"""Scores along a training run, and the way to tell the caller about it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vgg16.inference.pipeline import Progress


class Score(NamedTuple):
    loss: float
    accuracy: float

    def __str__(self) -> str:
        return f"{self.accuracy:.1%} (loss {self.loss:.3f})"


class Step(NamedTuple):
    axis: str  # what `at` counts: "epoch" or "regularisation"
    at: float
    training: Score
    validation: Score


@dataclass(frozen=True)
class Listener:
    say: Callable[[str], None] = lambda text: None
    progress: Progress = lambda items, total: items


def score(logits: np.ndarray, truths: np.ndarray) -> Score:
    loss = -_log_softmax(logits)[np.arange(len(truths)), truths].mean()
    return Score(float(loss), float((logits.argmax(axis=1) == truths).mean()))


def calibrating_factor(logits: np.ndarray, truths: np.ndarray) -> float:
    """The multiplier of the scores that makes percentages match how often they are right.

    As in Platt scaling, one imagined mistake stops a flawless validation set from asking for 100%.
    """
    doubt, logits = 1 / (len(truths) + 2), logits.astype(float)
    right = logits[np.arange(len(truths)), truths]
    wanted = np.mean((1 - doubt) * right + doubt * (logits.sum(axis=1) - right) / (logits.shape[1] - 1))
    # The loss is least where the score that the percentages expect is that of the true classes, and it only rises with
    # the factor. Halving the range needs no scipy.optimize, whose import would be a tenth of a retraining.
    low, high = -5.0, 12.0
    while high - low > 1e-3:
        middle = (low + high) / 2
        expected = np.mean((np.exp(_log_softmax(logits * np.exp(middle))) * logits).sum(axis=1))
        low, high = (middle, high) if expected < wanted else (low, middle)
    return float(np.exp(high))


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))

"""Scores along a training run, and the way to tell the caller about it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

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
    loss = -log_softmax(logits, axis=1)[np.arange(len(truths)), truths].mean()
    return Score(float(loss), float((logits.argmax(axis=1) == truths).mean()))


def calibrating_factor(logits: np.ndarray, truths: np.ndarray) -> float:
    """The multiplier of the scores that makes percentages match how often they are right.

    As in Platt scaling, one imagined mistake stops a flawless validation set from asking for 100%.
    """
    doubt, rows = 1 / (len(truths) + 2), np.arange(len(truths))

    def loss(exponent: float) -> float:
        logs = log_softmax(logits.astype(float) * np.exp(exponent), axis=1)
        right = logs[rows, truths]
        others = (logs.sum(axis=1) - right) / (logs.shape[1] - 1)
        return float(-((1 - doubt) * right + doubt * others).mean())

    return float(np.exp(minimize_scalar(loss, bounds=(-5, 12), method="bounded").x))

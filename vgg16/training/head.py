"""A linear classifier on frozen features."""

from typing import NamedTuple

import numpy as np

from vgg16.model.architecture import Architecture
from vgg16.training.data import class_weights, has_classmates
from vgg16.training.history import Step, calibrating_factor, score
from vgg16.training.ridge import Ridge
from vgg16.weights.model import Pair

MOST_ROWS_FOR_MOMENTS = 10_000  # with them, memory grows with the square of the rows, and time with the cube
ENOUGH_VALIDATION = 100  # fewer photos are too few to set a model's percentages or its limit by themselves
_STRENGTHS = (3, 1, 0.3, 0.1, 0.03, 0.01, 0.003)  # against rows whose squares add up to about 1
_COLUMNS_AT_ONCE = 1024


class Features(NamedTuple):
    """A photo's own row comes before those of its augmented copies."""

    rows: np.ndarray
    truths: np.ndarray
    photos: np.ndarray  # for each row, a number that it shares with the photo's copies and repeats
    rows_a_photo: int = 1

    @property
    def originals(self) -> Features:
        step = slice(None, None, self.rows_a_photo)
        return Features(self.rows[step], self.truths[step], self.photos[step])


class Head(NamedTuple):
    layer: Pair
    history: list[Step]  # for each strength
    best: Step
    scores: np.ndarray  # for each training photo and then each validation photo, from a fit that never saw it


def fit_head(architecture: Architecture, training: Features, validation: Features, refit: bool) -> Head:
    """Ridge regression, at the strength with the least calibrated loss on unseen photos.

    With few photos a class it beats logistic regression, and both it and its leave-one-out scores have a closed form.
    With no validation rows, those scores stand in for them.
    """
    originals = training.originals
    truths = np.concatenate([originals.truths, validation.truths])
    is_validation = np.arange(len(truths)) >= len(originals.truths)
    can_score = np.concatenate(
        [has_classmates(originals.truths, originals.photos), np.ones_like(validation.truths, bool)]
    )
    judges = is_validation if is_validation.sum() >= ENOUGH_VALIDATION else can_score
    reported = is_validation if is_validation.any() else can_score

    ridge, history, least_loss = _ridge(architecture, training), [], np.inf
    for strength in _STRENGTHS:
        fit = ridge.solve(strength)
        scores = np.concatenate([fit.left_out[:: training.rows_a_photo], validation.rows @ fit.kernel + fit.bias])
        factor = calibrating_factor(scores[judges], truths[judges])
        scores *= factor
        seen, unseen = score(factor * fit.fitted, training.truths), score(scores[reported], truths[reported])
        history.append(Step("regularisation", strength, seen, unseen))
        if (loss := score(scores[judges], truths[judges]).loss) < least_loss:
            least_loss, chosen = loss, (fit, factor, history[-1], scores)
    fit, factor, best, scores = chosen
    if refit and is_validation.any():
        del ridge  # before the next one takes as much memory
        rows, classes, photos = map(np.concatenate, zip(training[:3], validation[:3], strict=True))
        fit = _ridge(architecture, Features(rows, classes, photos)).solve(best.at)
    return Head((fit.kernel * factor, fit.bias * factor), history, best, scores)


def _ridge(architecture: Architecture, features: Features) -> Ridge:
    weights = class_weights(features.truths)[features.truths]
    return Ridge(features.rows, _scales(architecture, features.rows), features.truths, weights, _rounds(features))


def _rounds(features: Features) -> np.ndarray:
    """For each row, the round in which it is left out, with one photo of every other class.

    Left out alone, a photo finds its own class one short of the others, so that with few photos many look wrong.
    """
    _, first_rows, photos = np.unique(features.photos, return_index=True, return_inverse=True)
    truths, rounds = features.truths[first_rows], -1 - np.arange(len(first_rows))
    for truth in np.flatnonzero(np.bincount(truths) > 1):  # a class's only photo has a round to itself
        rounds[truths == truth] = np.arange(np.count_nonzero(truths == truth))
    return rounds[photos]


def _scales(architecture: Architecture, rows: np.ndarray) -> np.ndarray:
    """Standardises the features. The averages weigh as much as all the moments together, though they are far fewer."""
    starts = range(0, rows.shape[1], _COLUMNS_AT_ONCE)
    spread = np.concatenate(
        [rows[:, start : start + _COLUMNS_AT_ONCE].astype(np.float32).std(axis=0) for start in starts]
    )
    moments = [pool.channels for pool in architecture.global_pools if pool.kind == "moments"]
    averages, *others = np.split(spread, np.cumsum([len(spread) - sum(moments), *moments])[:-1])
    parts = [_standardising(averages, floor=0.1, share=0.5 if others else 1)]
    return np.concatenate(parts + [_standardising(part, floor=1, share=0.5 / len(others)) for part in others])


def _standardising(spread: np.ndarray, floor: float, share: float) -> np.ndarray:
    """Scales under which the variances add up to `share`."""
    scales = 1 / (
        spread + floor * spread.mean() + 1e-9
    )  # a feature that was silent in training must not dominate later
    return scales * np.sqrt(share / (np.sum((spread * scales) ** 2) + 1e-9))

"""A linear classifier on frozen features."""

from typing import NamedTuple

import numpy as np
from sklearn.linear_model import Ridge

from vgg16.inference.familiarity import distances
from vgg16.training.data import class_weights
from vgg16.training.history import Step, calibrating_factor, score
from vgg16.weights.model import Pair

_STRENGTHS = (10, 3, 1, 0.3, 0.1, 0.03, 0.01)  # per feature
_FAMILIAR_QUANTILE = 0.99


class Features(NamedTuple):
    rows: np.ndarray
    truths: np.ndarray


def fit_head(training: Features, validation: Features, refit: bool) -> tuple[Pair, list[Step], Step]:
    """Ridge regression onto one-hot classes, at the strength with the least calibrated validation loss.

    With few photos a class it beats logistic regression, and it has a closed form.
    """
    history, fits = [], {}
    for strength in _STRENGTHS:
        kernel, bias = _ridge(training, strength)
        factor = calibrating_factor(validation.rows @ kernel + bias, validation.truths)
        scores = (score(factor * (part.rows @ kernel + bias), part.truths) for part in (training, validation))
        history.append(Step("regularisation", strength, *scores))
        fits[strength] = kernel, bias, factor
    best = min(history, key=lambda step: step.validation.loss)
    kernel, bias, factor = fits[best.at]
    if refit:
        kernel, bias = _ridge(Features(*map(np.concatenate, zip(training, validation, strict=True))), best.at)
    return (kernel * factor, bias * factor), history, best


def familiarity(training: Features, validation: Features) -> Pair:
    """Class centres, and the distance from them within which nearly every unseen photo of those classes lies."""
    scales = 1 / _spread(training.rows)
    centres = [training.rows[training.truths == truth].mean(axis=0) * scales for truth in np.unique(training.truths)]
    table = np.array([scales, *centres], np.float32)
    nearest = distances(table, validation.rows).min(axis=1)
    # A small sample's extreme falls short of the true one, so leave a margin that shrinks with its size.
    limit = np.quantile(nearest, _FAMILIAR_QUANTILE) * (1 + 1 / len(nearest))
    return table, np.array([limit], np.float32)


def _ridge(features: Features, strength: float) -> Pair:
    """With the standardising folded in, so that the result is a plain dense layer."""
    spread, weights = _spread(features.rows), class_weights(features.truths)
    targets = np.eye(len(weights), dtype=np.float32)[features.truths]
    model = Ridge(strength * len(spread), solver="cholesky", copy_X=False)
    model.fit(features.rows / spread, targets, weights[features.truths])
    return np.ascontiguousarray(model.coef_.T / spread[:, None], np.float32), model.intercept_.astype(np.float32)


def _spread(rows: np.ndarray) -> np.ndarray:
    spread = rows.std(axis=0)
    return spread + 0.1 * spread.mean() + 1e-9  # a channel that was silent in training must not dominate later

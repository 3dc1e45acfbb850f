"""Learning how far from its classes a photo may lie before a model marks it as unfamiliar."""

import numpy as np

from vgg16.inference.familiarity import distances
from vgg16.model.architecture import Architecture
from vgg16.training.data import has_classmates
from vgg16.training.head import ENOUGH_VALIDATION, Features
from vgg16.weights.model import Pair

_FAMILIAR_QUANTILE = 0.99


def familiarity(architecture: Architecture, training: Features, validation: Features) -> Pair:
    """Class centres, and the distance from them within which nearly every unseen photo of those classes lies."""
    width = architecture.layers[architecture.feature_layer].channels
    # The averages before pool4 tell more of a photo's colours and textures than of what it shows.
    early = [pool for pool in architecture.global_pools if architecture.layers[pool.sources[0]].stride < 16]
    start = sum(pool.channels for pool in early if pool.kind == "average")
    originals = training.originals
    _, distinct = np.unique(np.stack([originals.photos, originals.truths]), axis=1, return_index=True)
    rows, truths = originals.rows[distinct, start:width].astype(np.float32), originals.truths[distinct]
    centres = np.array([rows[truths == truth].mean(axis=0) for truth in range(architecture.classes)])
    scales = _scales(rows.var(axis=0))
    table = np.pad(np.vstack([scales, centres * scales]), [(0, 0), (start, 0)])
    nearest = distances(table, validation.rows[:, :width].astype(np.float32)).min(axis=1)
    if len(nearest) < ENOUGH_VALIDATION:
        left_out = np.sqrt(_squares_when_left_out(rows, truths, centres) / width)
        nearest = np.concatenate([nearest, left_out[has_classmates(truths, originals.photos[distinct])]])
    # A small sample's extreme falls short of the true one, so leave a margin that shrinks with its size.
    limit = np.quantile(nearest, _FAMILIAR_QUANTILE) * (1 + 1 / len(nearest))
    return table, np.array([limit], np.float32)


def _squares_when_left_out(rows: np.ndarray, truths: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Each row's squared distance to the nearest centre, with the centres and the scales made from the other rows."""
    count, mean = len(rows), rows.mean(axis=0)
    rows, centres = rows - mean, centres - mean
    variances = (rows.var(axis=0) - rows**2 / (count - 1)) * (count / (count - 1))
    weights = _scales(variances.clip(0)) ** 2
    squares = (weights * rows**2).sum(axis=1)[:, None] - 2 * (weights * rows) @ centres.T + weights @ (centres**2).T
    sizes = np.bincount(truths)[truths]
    squares[np.arange(count), truths] *= (sizes / np.maximum(sizes - 1, 1)) ** 2  # its own centre moves away from it
    return squares.min(axis=1).clip(0)


def _scales(variances: np.ndarray) -> np.ndarray:
    """A few photos give a poor estimate of a feature's spread, so each is drawn towards the mean of them all."""
    spread = np.sqrt(variances)
    return 1 / (spread + spread.mean(axis=-1, keepdims=True) + 1e-9)

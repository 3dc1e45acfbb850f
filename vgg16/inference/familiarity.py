"""Telling when a photo is far from every class that a model was trained on.

The stored pair is (a row of feature scales, then each class's scaled centre) and (the largest familiar distance).
"""

import numpy as np

from vgg16.weights.model import Pair


def distances(table: np.ndarray, features: np.ndarray) -> np.ndarray:
    """From each row of `features` to each class centre, in standardised units."""
    scaled, centres = features * table[0], table[1:]
    squares = (scaled**2).sum(axis=1)[:, None] - 2 * np.einsum("if,cf->ic", scaled, centres) + (centres**2).sum(axis=1)
    return np.sqrt(squares.clip(0) / features.shape[1])


def is_unfamiliar(pair: Pair, features: np.ndarray) -> bool:
    """`features` has a row for each view of one photo."""
    return bool(distances(pair[0], features).min(axis=1).mean() > pair[1][0])

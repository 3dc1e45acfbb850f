"""The `moments` layer in NumPy: which channels fire together, anywhere in a map."""

from math import gcd

import numpy as np

from vgg16.model.architecture import FEATURE_EPSILON, MOMENT_CHANNELS, ROOT_STEPS, moment_channels

# OpenBLAS wakes its own threads for a product of over 2**18 multiply-adds, and they would spin against the engine's.
_ROWS_A_PRODUCT = 2**18 // MOMENT_CHANNELS**2


def moments(maps: np.ndarray) -> np.ndarray:
    """A row for each map of (image, row, column, channel). Images go one by one, so that the matrices stay in cache."""
    side = moment_channels(maps.shape[-1])
    upper = np.triu(np.ones((side, side), bool))
    rows = np.stack([_root(_products(image, side))[upper] for image in maps])
    return rows / np.sqrt((rows * rows).sum(axis=1, keepdims=True) + FEATURE_EPSILON)


def _products(image: np.ndarray, side: int) -> np.ndarray:
    """The products of each two folded channels, summed over the map and scaled to a trace of 1."""
    folded = sum(image[..., fold * side : (fold + 1) * side] for fold in range(image.shape[-1] // side))
    cells = np.reshape(folded, (-1, side))
    parts = (cells[start : start + MOMENT_CHANNELS] for start in range(0, len(cells), MOMENT_CHANNELS))
    total = sum((_times(part.T, part) for part in parts), np.float32(0))
    return total / (np.trace(total) + np.float32(FEATURE_EPSILON))


def _root(matrix: np.ndarray) -> np.ndarray:
    """Newton-Schulz steps towards the square root. `ratio`, the root squared over the matrix, tends to 1."""
    root = ratio = matrix
    for step in range(1, ROOT_STEPS + 1):
        root = _corrected(root, ratio)
        if step < ROOT_STEPS:
            ratio = _corrected(_corrected(ratio, ratio), ratio)
    return root


def _corrected(matrix: np.ndarray, ratio: np.ndarray) -> np.ndarray:
    return 1.5 * matrix - 0.5 * _times(matrix, ratio)


def _times(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    rows = gcd(len(left), _ROWS_A_PRODUCT)
    return (left.reshape(-1, rows, left.shape[1]) @ right).reshape(len(left), -1)

"""A short vector for each photo, whose dot product with another's says how alike the two look."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from vgg16.engines.protocol import Arrays
from vgg16.model.architecture import Architecture

_CENTRE_SPREAD = 0.3  # of the bell that weights a map's cells, as a share of its side
_NEIGHBOURS = 3
_NEIGHBOURS_WEIGHT = 0.5
_SPARE_CANDIDATES = 1000  # kept beyond those asked for, since the second look can change the order


def likeness_layers(architecture: Architecture) -> list[str]:
    """pool4 and the first and last convolutions of block 5, which keep the texture and colour that fc7 drops."""
    last_block = [layer.name for layer in architecture.layers.values() if layer.block == 5 and layer.kind == "conv"]
    return ["pool4", last_block[0], last_block[-1]]


def likeness_vector(maps: Iterable[np.ndarray]) -> np.ndarray:
    """Each channel's cubic mean, which favours its strongest cells, with the middle of the picture counting most."""
    parts = []
    for array in maps:
        cubes = array * array
        cubes *= array
        parts.append(_unit(np.cbrt(np.einsum("rc,rcf->f", _cell_weights(*array.shape[:2]), cubes))))
    return _unit(np.concatenate(parts))


def vector_of(outputs: Arrays, layers: list[str]) -> np.ndarray:
    """From `Classifier.layer_outputs`, whose arrays have a row for each view."""
    return likeness_vector(outputs[name][0] for name in layers)


def most_alike(
    query: np.ndarray, chunks: Iterable[tuple[np.ndarray, np.ndarray]], count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The positions and similarities of the `count` best rows, from chunks of positions and vectors.

    The query is then moved a little towards its nearest matches and compared again, which brings in more photos of
    the same subject. Memory grows with `count` and not with the number of photos.
    """
    most_kept = count + _SPARE_CANDIDATES
    kept: list[tuple[float, int, np.ndarray]] = []
    least = -np.inf
    for positions, vectors in chunks:
        similarities = _dot(vectors, query)
        for row in np.flatnonzero(similarities >= least):
            kept.append((float(similarities[row]), int(positions[row]), vectors[row].copy()))
        if len(kept) > 2 * most_kept:
            kept = _best(kept, most_kept)
            least = kept[-1][0]
    kept = _best(kept, most_kept)
    if not kept:
        return np.empty(0, int), np.empty(0)
    neighbours = np.mean([vector for _, _, vector in kept[:_NEIGHBOURS]], axis=0, dtype=np.float32)
    moved = _unit(query + _NEIGHBOURS_WEIGHT * neighbours)
    # A photo never scores less than at first, so an exact copy stays at 1.
    again = _best([(max(first, float(_dot(vector, moved))), place, vector) for first, place, vector in kept], count)
    return np.array([place for _, place, _ in again]), np.array([min(score, 1) for score, _, _ in again])


def _best(candidates: list[tuple[float, int, np.ndarray]], count: int) -> list[tuple[float, int, np.ndarray]]:
    return sorted(candidates, key=lambda candidate: (-candidate[0], candidate[1]))[:count]


def _dot(vectors: np.ndarray, query: np.ndarray) -> np.ndarray:
    return np.einsum("...f,f->...", vectors.astype(np.float32), query)  # BLAS's threads would fight the engine's


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / max(float(np.linalg.norm(vector)), 1e-12)


@lru_cache(maxsize=8)
def _cell_weights(rows: int, columns: int) -> np.ndarray:
    def bell(cells: int) -> np.ndarray:
        from_centre = (np.arange(cells) + 0.5) / cells - 0.5
        return np.exp(-(from_centre**2) / (2 * _CENTRE_SPREAD**2))

    weights = np.outer(bell(rows), bell(columns))
    return (weights / weights.sum()).astype(np.float32)

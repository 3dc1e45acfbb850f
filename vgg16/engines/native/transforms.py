"""Winograd's three transforms along one side of a tile, derived from the interpolation points.

A side of n pixels has n + 2 positions: 0, then +p and -p for each point p, then infinity if n is even.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from vgg16.engines.native.layout import Tile
    from vgg16.kernels.vector import Value

# The points for each length of side. They amplify rounding about as little as any can.
_POINTS = {
    4: (5 / 8, 3 / 2),
    5: (0.564, 1.177, 3.57),
    6: (1 / 2, 1, 2),
    7: (0.455, 0.888, 1.484, 4.36),
    8: (0.421, 0.815, 1.227, 2.373),
}
_NEIGHBOUR_CORRELATION = 0.85  # of activations, roughly; it tunes the rounding and bounds nothing


def kernel_matrix(tile: Tile) -> np.ndarray:
    """The matrix that takes a kernel's nine taps to a tile's positions."""
    return np.kron(*map(_kernel_matrix, tile))


def rounding_harm(tile: Tile) -> np.ndarray:
    """The matrix H for which errors e in a kernel's positions add a variance of e·H·e to the outputs."""
    return np.kron(*map(_rounding_harm, tile))


def _kernel_matrix(side: int) -> np.ndarray:
    """Evaluates a kernel at each point, with the Lagrange denominator that `of_input` leaves out."""
    finite = _finite_points(side)
    rows = [point ** np.arange(3) / np.prod([point - p for p in finite if p != point]) for point in finite]
    return np.array([*rows, [0, 0, 1]])[: side + 2]


def input_matrix(side: int) -> np.ndarray:
    """What `of_input` does, as a matrix with a row for each position and a column for each pixel."""
    finite, matrix = _finite_points(side), np.zeros((side + 2, side + 2))
    for position, row in enumerate(matrix):
        vanishing = np.poly(finite[:position] + finite[position + 1 :])[::-1]
        row[: len(vanishing)] = vanishing
    return matrix


def output_matrix(side: int) -> np.ndarray:
    """What `of_output` does, as a matrix with a row for each output and a column for each position."""
    return np.vstack([np.vander(_finite_points(side), side, increasing=True), np.eye(side)[-1]])[: side + 2].T


def _rounding_harm(side: int) -> np.ndarray:
    inputs, outputs = input_matrix(side), output_matrix(side).T
    correlations = _NEIGHBOUR_CORRELATION ** np.abs(np.subtract.outer(range(side + 2), range(side + 2)))
    return (outputs @ outputs.T) * (inputs @ correlations @ inputs.T)


def of_input(values: list[Value]) -> list[Value]:
    """Transform one row or column of pixels.

    Each position weights the pixels by the polynomial that vanishes at all the other points. The positions of
    +p and -p share that polynomial's even and odd parts.
    """
    points = _POINTS[len(values) - 2]
    squares = [point**2 for point in points]
    results = [_weighted(np.poly(squares)[::-1], values[0::2])]
    for point in points:
        others = np.poly([square for square in squares if square != point**2])[::-1]
        even, odd = _weighted(others, values[2::2]), _weighted(others, values[1:-1:2])
        results += [odd.times_plus(point, even), odd.times_plus(-point, even)]
    if _uses_infinity(len(values) - 2):
        results.append(_weighted(np.poly(squares)[::-1], values[1::2]))
    return results


def of_output(values: list[Value]) -> list[Value]:
    """Transform one row or column back. Output i is the sum of each value times its point to the power i."""
    side = len(values) - 2
    pairs = list(zip(values[1:-1:2], values[2::2], strict=True))
    sums, differences = [plus + minus for plus, minus in pairs], [plus - minus for plus, minus in pairs]
    outputs = []
    for power in range(side):
        # The points +p and -p contribute their sum to even powers, and their difference to odd ones.
        factors = [point**power for point in _POINTS[side]]
        terms = list(sums if power % 2 == 0 else differences)
        if power == 0:  # the point 0 reaches only the first output
            factors.append(1)
            terms.append(values[0])
        if power == side - 1 and _uses_infinity(side):  # infinity reaches only the last
            factors.append(1)
            terms.append(values[-1])
        outputs.append(_weighted(factors, terms))
    return outputs


def _uses_infinity(side: int) -> bool:
    return side % 2 == 0


def _finite_points(side: int) -> list[float]:
    return [0.0, *(sign * point for point in _POINTS[side] for sign in (1, -1))]


def _weighted(factors: Sequence[float] | np.ndarray, values: Sequence[Value]) -> Value:
    """The sum of factor × value, begun from a factor of 1 where there is one, which saves a multiply."""
    terms = list(zip(factors, values, strict=True))
    ones, others = [term for term in terms if term[0] == 1], [term for term in terms if term[0] != 1]
    (first_factor, first), *rest = ones + others
    total = first * first_factor
    for factor, value in rest:
        total = value.times_plus(factor, total)
    return total

"""Winograd's three transforms, derived from the interpolation points.

Positions are ordered 0, then +p and -p for each point p, then infinity.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from vgg16.native.vector import Value

Points = Sequence[float]


def kernel_matrix(points: Points) -> np.ndarray:
    """Evaluates a kernel at each point, with the Lagrange denominator that `of_input` leaves out."""
    finite = [0.0, *(sign * point for point in points for sign in (1, -1))]
    rows = [point ** np.arange(3) / np.prod([point - p for p in finite if p != point]) for point in finite]
    return np.array([*rows, [0, 0, 1]])


def of_input(points: Points, values: list["Value"]) -> list["Value"]:
    """Weights the values by the polynomial that vanishes at every other point. ±p share their parts."""
    squares = [point**2 for point in points]
    results = [_weighted(np.poly(squares)[::-1], values[0::2])]
    for point in points:
        others = np.poly([square for square in squares if square != point**2])[::-1]
        even, odd = _weighted(others, values[2::2]), _weighted(others, values[1:-1:2])
        results += [odd.times_plus(point, even), odd.times_plus(-point, even)]
    return [*results, _weighted(np.poly(squares)[::-1], values[1::2])]


def of_output(points: Points, values: list["Value"]) -> list["Value"]:
    """Output i is the sum of each value times its point to the power i."""
    pairs = list(zip(values[1:-1:2], values[2:-1:2], strict=True))
    by_parity = [plus + minus for plus, minus in pairs], [plus - minus for plus, minus in pairs]
    ends = {0: [values[0]], 2 * len(points) - 1: [values[-1]]}
    return [
        _weighted(
            [point**power for point in points] + [1] * (power in ends), by_parity[power % 2] + ends.get(power, [])
        )
        for power in range(2 * len(points))
    ]


def both_ways(
    transform: Callable[[Points, list["Value"]], list["Value"]],
    points: Points,
    load: Callable[[int, int], "Value"],
    store: Callable[[int, list["Value"]], None],
) -> None:
    """Transform a tile's columns, then its rows."""
    span = range(2 * len(points) + 2)
    columns = [transform(points, [load(row, column) for row in span]) for column in span]
    for row, values in enumerate(zip(*columns, strict=True)):
        store(row, transform(points, list(values)))


def _weighted(factors: Sequence[float] | np.ndarray, values: Sequence["Value"]) -> "Value":
    """The sum of factor × value, begun from a factor of 1 where there is one."""
    (first_factor, first), *rest = sorted(zip(factors, values, strict=True), key=lambda term: term[0] != 1)
    total = first * first_factor
    for factor, value in rest:
        total = value.times_plus(factor, total)
    return total

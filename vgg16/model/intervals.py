"""How far a measured accuracy may be from the true one."""

from math import sqrt

_Z_95 = 1.959964


def wilson_interval(right: int, total: int) -> tuple[float, float]:
    """At 95%. Unlike the normal approximation, it holds for few images and near 100%."""
    centre, half = right + _Z_95**2 / 2, _Z_95 * sqrt(right * (total - right) / total + _Z_95**2 / 4)
    return max(0, (centre - half) / (total + _Z_95**2)), min(1, (centre + half) / (total + _Z_95**2))

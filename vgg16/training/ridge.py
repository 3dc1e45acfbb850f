"""Ridge regression onto one-hot classes, with each photo's scores from a fit that never saw it.

It does not use scikit-learn, which leaves out only single rows, and takes longer to import than a retraining takes.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, lapack, solve_triangular

_LEAST_FREEDOM = 1e-7  # rounding must not make a divisor zero


class Fit(NamedTuple):
    kernel: np.ndarray
    bias: np.ndarray
    fitted: np.ndarray  # each row's scores
    left_out: np.ndarray  # the same, from a fit without the row's group


class Ridge:
    """One weighted problem, to solve at several strengths. Rows with one number in `groups` are left out together."""

    def __init__(
        self, rows: np.ndarray, scales: np.ndarray, truths: np.ndarray, weights: np.ndarray, groups: np.ndarray
    ) -> None:
        self._scales, self._roots = scales, np.sqrt(weights)[:, None]
        self._targets = np.eye(truths.max() + 1, dtype=np.float32)[truths]
        self._shares = weights / weights.sum()
        self._rows = rows.astype(np.float32)
        self._mean, self._mean_target = self._shares @ self._rows, self._shares @ self._targets
        self._rows -= self._mean
        self._rows *= scales
        self._rows *= self._roots
        self._is_wide = len(rows) <= rows.shape[1]  # the smaller of the two products gives the same fit
        self._products = self._rows @ self._rows.T if self._is_wide else self._rows.T @ self._rows
        order = np.argsort(groups, kind="stable")
        members = np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
        self._groups = [group for group in members if len(group) > 1]

    def solve(self, strength: float) -> Fit:
        """The kernel and bias are for the rows as they were given, without `scales`."""
        wanted = (self._targets - self._mean_target) * self._roots
        penalised = self._products.copy()
        penalised[np.diag_indices_from(penalised)] += strength
        lower = cholesky(penalised.T, lower=True, overwrite_a=True, check_finite=False)
        if self._is_wide:
            whitened = lapack.strtri(lower, lower=True, overwrite_c=True)[0]
            shares = whitened.T @ (whitened @ wanted)
            kernel, errors = self._rows.T @ shares, strength * shares
        else:
            whitened = solve_triangular(lower, self._rows.T, lower=True, check_finite=False)
            kernel = solve_triangular(lower, whitened @ wanted, lower=True, trans="T", check_finite=False)
            errors = wanted - self._rows @ kernel
        kernel = np.ascontiguousarray(kernel * self._scales[:, None])
        left_out = self._errors_when_left_out(errors, whitened, strength)
        scores = (self._targets - part / self._roots for part in (errors, left_out))
        return Fit(kernel, self._mean_target - self._mean @ kernel, *scores)

    def _errors_when_left_out(self, errors: np.ndarray, whitened: np.ndarray, strength: float) -> np.ndarray:
        """A group's errors, divided by its block of I - H, where H takes the targets to the fitted scores."""
        identity, factor = (0, strength) if self._is_wide else (1, -1)
        diagonal = identity + factor * np.einsum("ij,ij->j", whitened, whitened) - self._shares
        found = errors / np.maximum(diagonal, _LEAST_FREEDOM)[:, None]
        for group in self._groups:
            columns, through_bias = whitened[:, group], np.sqrt(self._shares[group])
            block = (identity + _LEAST_FREEDOM) * np.eye(len(group)) + factor * (columns.T @ columns)
            found[group] = np.linalg.solve(block - np.outer(through_bias, through_bias), errors[group])
        return found

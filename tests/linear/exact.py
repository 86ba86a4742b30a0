"""Least squares in rational arithmetic: the oracle of these tests."""

from fractions import Fraction

import numpy as np


def rational(values):
    return np.vectorize(Fraction, otypes=[object])(np.asarray(values, dtype=np.float64))


def _eliminate(matrix, right):
    """Some solution of a consistent square system, and the rank of its matrix."""
    rows = np.column_stack([matrix, right])
    pivots = []
    for column in range(len(matrix)):
        top = len(pivots)
        found = next((row for row in range(top, len(rows)) if rows[row, column] != 0), None)
        if found is None:
            continue
        rows[[top, found]] = rows[[found, top]]
        rows[top] = rows[top] / rows[top, column]
        for row in set(range(len(rows))) - {top}:
            rows[row] = rows[row] - rows[row, column] * rows[top]
        pivots.append(column)
    solution = rational(np.zeros(len(matrix)))
    solution[pivots] = rows[: len(pivots), -1]
    return solution, len(pivots)


def exact_lstsq(A, b, *, weights=None, ridge=0.0, fit_intercept=False):
    """The solution of least norm, the intercept and the rank, for one target."""
    A, b = rational(A), rational(b)
    weights = rational(np.ones(len(b)) if weights is None else weights)
    shares = weights / weights.sum() * int(fit_intercept)
    mean_row, mean_target = shares @ A, shares @ b
    A, b = A - mean_row, b - mean_target
    gram, moments = (A.T * weights) @ A, (A.T * weights) @ b
    _, rank = _eliminate(gram, moments)
    gram = gram + rational(ridge * np.eye(len(gram)))
    # The shortest solution is the one in the range of the Gram matrix.
    solution = gram @ _eliminate(gram @ gram, moments)[0]
    return solution.astype(float), float(mean_target - mean_row @ solution), rank

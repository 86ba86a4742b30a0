"""Finding the columns that act as an intercept in a fit that has none."""

import numpy as np

from .._arrays import Array, namespace, to_numpy
from .._engines.contract.linear.problems import Problems
from .._engines.contract.linear.rows import widened

# Evenly spaced rows that rule out most columns, so that only the rest are read in full.
_SAMPLED_ROWS = 256


def constant_columns(problem: Problems) -> Array:
    """(p,): the value that a column has in every row with weight, or 0 if it varies."""
    xp = problem.place.xp
    design = problem.design[0, ...]
    weights = None if problem.weights is None else widened(problem.weights[0, ...])
    reference = design[0 if weights is None else int(xp.argmax(weights)), :]

    def agree(rows: slice, columns: slice) -> Array:
        is_same = design[rows, columns] == reference[columns]
        return xp.all(is_same if weights is None else is_same | (weights[rows, :] == 0), axis=0)

    sample = slice(None, None, max(1, design.shape[0] // _SAMPLED_ROWS))
    values = xp.where(agree(sample, slice(None)), widened(reference), 0.0)
    for column in np.flatnonzero(to_numpy(values)).tolist():
        own = slice(column, column + 1)
        values[own] = xp.where(agree(slice(None), own), values[own], 0.0)
    return values


def common_constants(first: Array | None, second: Array | None) -> Array | None:
    """Those of two sets of rows together. None means that they were not sought."""
    if first is None or second is None:
        return None
    return namespace(first).where(first == second, first, 0.0)

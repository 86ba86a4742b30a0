"""Least squares with no slope below 0. The small factor stands in for the rows."""

import numpy as np
from scipy.optimize import nnls

from .._arrays import place_of, to_numpy
from .merging import Part


def with_positive_slopes(part: Part, alphas: tuple[float, ...]) -> Part:
    """Only its coefficients and intercept change."""
    fit = part.fit
    if not part.n_rows:
        return part
    triangle, targets, units = (
        to_numpy(values)[0].astype(np.float64)
        for values in (part.factor.triangle, part.factor.targets, fit.units.targets)
    )
    first = int(fit.origin is not None)
    centred = triangle[first:, first:]
    scales = np.abs(centred).max(axis=0, initial=0)
    scales[scales == 0] = 1
    coefficients = np.zeros((triangle.shape[1], targets.shape[1]))
    for target in range(targets.shape[1] if len(centred) else 0):
        penalty = np.diag(
            np.sqrt(alphas[part.targets[target]]) / float(fit.units.roots[0, 0, 0]) / scales
        )
        wanted = np.append(targets[first:, target], np.zeros(len(penalty)))
        coefficients[first:, target] = (
            nnls(np.vstack([centred / scales, penalty]), wanted)[0] / scales
        )
    if first:
        coefficients[0] = (targets[0] - triangle[0, 1:] @ coefficients[1:]) / triangle[0, 0]
    found = place_of(fit.coefficients).asarray((coefficients * units)[None], fit.coefficients.dtype)
    return part._replace(fit=fit._replace(coefficients=found, intercept=None))

"""Merge the fits of two sets of rows, for `partial_fit`, sparse tables and Dask.

Two triangular factors, one above the other, have the same QR factor as all their rows. Each fit has
its own origin (the point on which its rows were centred) and its own units, so both are first
brought to common ones.
"""

from itertools import product
from typing import Any

from ..._arrays import Array, namespace, place_of
from ..._engines import Engine
from ..._engines.contract.linear_problems import Origin, Problems, Settings
from .parts import Part, Parts, part_with_most_rows
from .rank_revealing import solve_factor
from .solving import solver_context, tolerances


def merge_parts(old: Parts, new: Parts, settings: Settings, engine: Engine, dtype: Any) -> Parts:
    """Return the fit of the rows of `old` and `new` together. `dtype` is that of the design."""
    merged = []
    with solver_context(engine.place, settings):
        for a, b in product(old, new):
            if common := tuple(sorted(set(a.targets) & set(b.targets))):
                first, second = a.select_targets(common), b.select_targets(common)
                merged.append(_merge(first, second, settings, engine, dtype))
    return tuple(merged)


def _merge(first: Part, second: Part, settings: Settings, engine: Engine, dtype: Any) -> Part:
    """Merge two fits of the same targets."""
    place = place_of(first.fit.squares)
    n_rows = first.n_rows + second.n_rows
    for part in (first, second):
        if not place.xp.all(place.xp.isfinite(part.fit.coefficients)):
            # The rows held NaN or infinity, so the merged fit is NaN too.
            return part._replace(n_rows=n_rows)
    if not (first.n_rows and second.n_rows):
        return part_with_most_rows((first, second))
    root_unit = place.xp.maximum(first.fit.units.roots, second.fit.units.roots)
    origin = _common_origin(root_unit, first, second)
    rows = (_equivalent_rows(part, origin, root_unit) for part in (first, second))
    triangles, targets = (place.xp.concat(pair, axis=1) for pair in zip(*rows, strict=True))
    # The stacked factors already hold the column of ones.
    without_intercept = settings._replace(fit_intercept=False)
    factor = engine.linear.triangular_factor(Problems(triangles, targets, None), without_intercept)
    factor = factor._replace(origin=origin, root_unit=root_unit)
    n_columns = triangles.shape[2] - settings.fit_intercept
    limits = tolerances(place, dtype, n_rows, n_columns, settings.rcond)
    fit = solve_factor(factor, settings, limits)
    constants = None
    if first.constants is not None and second.constants is not None:
        constants = place.xp.where(first.constants == second.constants, first.constants, 0.0)
    return Part(first.targets, fit, n_rows, first.log_weights + second.log_weights, constants)


def _common_origin(root_unit: Array, *parts: Part) -> Origin | None:
    """Return the weighted mean of the two origins, or None without an intercept.

    It is reached by a step from the heavier origin, so that a constant column stays exact.
    """
    # The factor's top left entry is the square root of the sum of the weights.
    corners = [
        part.factor.triangle[:, :1, :1] * (part.fit.units.roots / root_unit) for part in parts
    ]
    roots = [abs(float(corner[0, 0, 0])) for corner in corners]
    origins = [part.fit.origin for part in parts]
    light, heavy = origins if roots[0] < roots[1] else origins[::-1]
    if light is None or heavy is None:
        return None
    ratio = (min(roots) / (max(roots) or 1)) ** 2
    light_share = ratio / (1 + ratio)
    return Origin._make(a + (b - a) * light_share for a, b in zip(heavy, light, strict=True))


def _equivalent_rows(part: Part, origin: Origin | None, root_unit: Array) -> tuple[Array, Array]:
    """Return a small design and its targets that stand in for the part's rows.

    They have the sums of products that those rows would have if centred on `origin`. The targets
    are in the caller's units, and the square roots of the weights are divided by `root_unit`.
    """
    xp = namespace(root_unit)
    factor = part.factor
    unit_ratio = part.fit.units.roots / root_unit
    # An extra row, which no coefficient can fit, carries the residual sum of squares.
    triangle = xp.concat([factor.triangle, xp.zeros_like(factor.triangle[:, :1, :])], axis=1)
    targets = xp.concat([factor.targets, xp.sqrt(factor.leftover[:, None, :])], axis=1)
    triangle = triangle * unit_ratio
    targets = targets * unit_ratio * part.fit.units.targets
    if origin is None or part.fit.origin is None:
        return triangle, targets
    ones = triangle[:, :, :1]  # Q.mT @ the design's column of ones
    moved = triangle[:, :, 1:] + ones * (part.fit.origin.design - origin.design)
    targets = targets + ones * (part.fit.origin.targets - origin.targets)
    return xp.concat([ones, moved], axis=2), targets

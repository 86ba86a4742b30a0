"""What a linear model keeps of its rows, and how the fits of two sets of rows merge."""

from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ..._arrays import Array, namespace, place_of, to_numpy
from ..._engines import Engine
from ..._engines.contract.linear_problems import Fit, KeptFactor, Origin, Problems, Settings
from ..._engines.contract.linear_rows import widened
from .rank_revealing import solve_factor
from .solving import rows_used, solve, solving, tolerances
from .stacks import take_targets, target_groups

# Finding the columns that act as an intercept in a fit that has none.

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


class Part(NamedTuple):
    """The fit of those targets that have the same rows. Without gaps, that is all of them."""

    targets: tuple[int, ...]
    fit: Fit  # of one problem, with its factor
    n_rows: int
    log_weights: float  # their sum
    constants: Array | None  # as `constant_columns` gives them; not sought beside an intercept

    @property
    def factor(self) -> KeptFactor:
        assert self.fit.factor is not None
        return self.fit.factor

    def only(self, targets: tuple[int, ...]) -> "Part":
        positions = tuple(map(self.targets.index, targets))

        def take(values: Array) -> Array:
            return take_targets(values, positions)

        fit = self.fit
        factor = self.factor
        fit = fit._replace(
            coefficients=take(fit.coefficients),
            origin=fit.origin and fit.origin._replace(targets=take(fit.origin.targets)),
            squares=take(fit.squares),
            factor=factor._replace(targets=take(factor.targets), leftover=take(factor.leftover)),
            units=fit.units._replace(targets=take(fit.units.targets)),
            intercept=None if fit.intercept is None else take(fit.intercept),
        )
        return self._replace(targets=targets, fit=fit)


Parts = tuple[Part, ...]


def fullest(parts: Parts) -> Part:
    return max(parts, key=lambda part: part.n_rows)


def fit_parts(problem: Problems, settings: Settings, engine: Engine, omit: bool) -> Parts:
    xp = problem.place.xp
    parts = []
    for targets, group in target_groups(problem, omit):
        log_weights = 0.0
        if group.weights is not None:
            log_weights = float(xp.sum(xp.log(xp.where(group.weights > 0, group.weights, 1.0))))
        fit = solve(group, settings, engine)
        constants = None if settings.fit_intercept else constant_columns(group)
        parts.append(Part(targets, fit, int(rows_used(group)[0]), log_weights, constants))
    return tuple(parts)


def merge_parts(old: Parts, new: Parts, settings: Settings, engine: Engine, dtype: Any) -> Parts:
    """The fit of all their rows. `dtype` is that of the design."""
    merged = []
    with solving(engine.place, settings):
        for a, b in product(old, new):
            if common := tuple(sorted(set(a.targets) & set(b.targets))):
                merged.append(_merge(a.only(common), b.only(common), settings, engine, dtype))
    return tuple(merged)


def _merge(first: Part, second: Part, settings: Settings, engine: Engine, dtype: Any) -> Part:
    """Two factors, one above the other, have the factor of all the rows."""
    place = place_of(first.fit.squares)
    n_rows = first.n_rows + second.n_rows
    for part in (first, second):
        if not place.xp.all(place.xp.isfinite(part.fit.coefficients)):  # Its factor means nothing.
            return part._replace(n_rows=n_rows)
    if not (first.n_rows and second.n_rows):
        return fullest((first, second))
    root_unit = place.xp.maximum(first.fit.units.roots, second.fit.units.roots)
    origin = _common_origin(root_unit, first, second)
    rows = (_rows_about(part, origin, root_unit) for part in (first, second))
    triangles, targets = (place.xp.concat(pair, axis=1) for pair in zip(*rows, strict=True))
    as_they_are = settings._replace(fit_intercept=False)  # They hold the column of ones already.
    factor = engine.linear.triangular_factor(Problems(triangles, targets, None), as_they_are)
    factor = factor._replace(origin=origin, root_unit=root_unit)
    n_columns = triangles.shape[2] - settings.fit_intercept
    limits = tolerances(place, dtype, n_rows, n_columns, settings.rcond)
    fit = solve_factor(factor, settings, limits)
    constants = common_constants(first.constants, second.constants)
    return Part(first.targets, fit, n_rows, first.log_weights + second.log_weights, constants)


def _common_origin(root_unit: Array, *parts: Part) -> Origin | None:
    """The weighted mean, reached from the heavier side so that a constant column stays exact."""
    # The factor's corner is the root of the sum of the weights.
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


def _rows_about(part: Part, origin: Origin | None, root_unit: Array) -> tuple[Array, Array]:
    """A few rows with the part's sums, as if its own had been centred on `origin`.

    The targets are in the caller's units, and the roots of the weights in `root_unit`.
    """
    xp = namespace(root_unit)
    factor = part.factor
    share = part.fit.units.roots / root_unit
    # A last row, which no coefficient can fit, carries the leftover squares.
    triangle = xp.concat([factor.triangle, xp.zeros_like(factor.triangle[:, :1, :])], axis=1)
    targets = xp.concat([factor.targets, xp.sqrt(factor.leftover[:, None, :])], axis=1)
    triangle = triangle * share
    targets = targets * share * part.fit.units.targets
    if origin is None or part.fit.origin is None:
        return triangle, targets
    ones = triangle[:, :, :1]  # what Q makes of the column of ones
    moved = triangle[:, :, 1:] + ones * (part.fit.origin.design - origin.design)
    targets = targets + ones * (part.fit.origin.targets - origin.targets)
    return xp.concat([ones, moved], axis=2), targets

"""Fit one problem, and keep the triangular factor that stands in for its rows.

When rows with NaN are omitted, targets may be left with different rows. The fit then has a `Part`
for each set of targets that share their rows. Otherwise it has one part.
"""

from typing import NamedTuple

import numpy as np

from ..._arrays import Array, to_numpy
from ..._engines import Engine
from ..._engines.contract.linear_problems import Fit, KeptFactor, Problems, Settings
from ..._engines.contract.linear_rows import widened
from .solving import rows_used, solve
from .stacks import take_targets, target_groups

# So many evenly spaced rows show that most columns vary, and only the rest are read in full.
_SAMPLED_ROWS = 256


class Part(NamedTuple):
    """The least-squares fit of the targets that use the same rows."""

    targets: tuple[int, ...]  # their positions among all the targets
    fit: Fit  # a stack of one problem, with its factor
    n_rows: int  # the rows that have weight
    log_weights: float  # the sum of the logarithms of those weights, for the likelihood
    # (columns,): a constant column's value, and 0 for one that varies. None with an intercept.
    constants: Array | None

    @property
    def factor(self) -> KeptFactor:
        assert self.fit.factor is not None
        return self.fit.factor

    @property
    def n_intercepts(self) -> int:
        """1 or 0. An intercept is the first coefficient, and the first column of the factor."""
        return int(self.fit.origin is not None)

    @property
    def rank(self) -> int:
        """The rank of the design, without the intercept."""
        return int(self.fit.rank[0])

    @property
    def n_estimated(self) -> int:
        """The number of independent coefficients, with the intercept."""
        return self.rank + self.n_intercepts

    @property
    def df_residual(self) -> int:
        return self.n_rows - self.n_estimated

    def select_targets(self, targets: tuple[int, ...]) -> "Part":
        """Return the fit of some of this part's targets, given by their positions among all."""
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


def fit_parts(problem: Problems, settings: Settings, engine: Engine, omit: bool) -> Parts:
    """Solve a stack of one problem. With `omit`, each target leaves out its rows with NaN."""
    xp = problem.place.xp
    parts = []
    for targets, group in target_groups(problem, omit):
        log_weights = 0.0
        if group.weights is not None:
            log_weights = float(xp.sum(xp.log(xp.where(group.weights > 0, group.weights, 1.0))))
        fit = solve(group, settings, engine)
        constants = None if settings.fit_intercept else _constant_columns(group)
        parts.append(Part(targets, fit, int(rows_used(group)[0]), log_weights, constants))
    return tuple(parts)


def part_with_most_rows(parts: Parts) -> Part:
    """Return the part that was fitted on the most rows."""
    return max(parts, key=lambda part: part.n_rows)


def _constant_columns(problem: Problems) -> Array:
    """Return the value that each column has in every row with weight, or 0 if it varies.

    Such a column acts as an intercept in a fit that has none, and the summary points that out.
    """
    xp = problem.place.xp
    design = problem.design[0, ...]
    weights = None if problem.weights is None else widened(problem.weights[0, ...])
    reference = design[0 if weights is None else int(xp.argmax(weights)), :]

    def is_constant(rows: slice, columns: slice) -> Array:
        is_same = design[rows, columns] == reference[columns]
        return xp.all(is_same if weights is None else is_same | (weights[rows, :] == 0), axis=0)

    sample = slice(None, None, max(1, design.shape[0] // _SAMPLED_ROWS))
    values = xp.where(is_constant(sample, slice(None)), widened(reference), 0.0)
    for column in np.flatnonzero(to_numpy(values)).tolist():
        one_column = slice(column, column + 1)
        values[one_column] = xp.where(is_constant(slice(None), one_column), values[one_column], 0.0)
    return values

"""The types and primitives of least squares: a stack of problems, and their fits.

The primitives solve for a *working design*: each row less an origin, behind a column of ones if
there is an intercept, times the root of the row's weight. The origin only has to lie near the mean,
because the column of ones takes up the rest. Shapes below count m problems, n rows, p columns,
k targets and q unknowns: p, or p + 1 with an intercept.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

from ..._arrays import Array, Place, exact_matmul, place_of


class Settings(NamedTuple):
    """The options of one solve, and the resources that it may use."""

    fit_intercept: bool
    n_threads: int
    memory_limit: int
    ridge: float = 0.0
    rcond: float | None = None
    keep_factor: bool = False
    # Limits on the sum of the columns' variance inflation factors, which is condition**2 / q.
    qr_above: float = math.inf  # QR's factor has more digits than Cholesky's
    refine_above: float = math.inf  # needs `keep_factor`


class Problems(NamedTuple):
    """A stack of problems: the caller's arrays in their own dtypes, as views where possible."""

    design: Array  # (m, n, p)
    targets: Array  # (m, n, k)
    weights: Array | None  # (m, n, 1)
    kept: Array | None = None  # (m, n, 1) bool; any other row has weight 0, and may hold NaN

    @property
    def place(self) -> Place:
        return place_of(self.design)


class Origin(NamedTuple):
    """The point that is subtracted from every row when there is an intercept."""

    design: Array  # (m, 1, p)
    targets: Array  # (m, 1, k)


class Units(NamedTuple):
    """Powers of two that keep a fit's squares and factor within the range of the floats.

    The squares and the factor describe a rescaled problem, in which the square roots of the weights
    are divided by `roots` and the targets by `targets`.
    """

    roots: Array  # (m, 1, 1)
    targets: Array  # (m, 1, k)

    @classmethod
    def of_one(cls, squares: Array) -> "Units":
        """Return units of 1, which rescale nothing, for a fit with these (m, k) squares."""
        ones = place_of(squares).xp.ones_like
        return cls(ones(squares[:, None, :1]), ones(squares[:, None, :]))


class KeptFactor(NamedTuple):
    """The QR factorisation that stands in for the rows after a fit.

    r is at most q. A ridge penalty affects only `root`.
    """

    triangle: Array  # (m, r, q): R of the working design
    targets: Array  # (m, r, k): Q.mT @ the working targets
    leftover: Array  # (m, k): the targets' squares that Q does not reach
    root: Array  # (m, q, r): root @ root.mT inverts the Gram matrix, among the solutions allowed
    is_estimable: Array  # (m, q) bool, for the caller's coefficients


class Fit(NamedTuple):
    """The solutions of a stack. `squares` and `factor` are in `units`; the rest is unscaled."""

    coefficients: Array  # (m, q, k), of the working design
    origin: Origin | None  # None without an intercept
    rank: Array  # (m,), not counting the intercept
    squares: Array  # (m, k): the weighted sum of squared residuals
    # (m,), in the Frobenius norm, with columns of unit length and without those beyond the rank
    condition: Array
    factor: KeptFactor | None
    units: Units
    intercept: Array | None = None  # (m, k), if it is known better than the coefficients give it


class Factor(NamedTuple):
    """Tall problems reduced by QR to at most q rows, with the same solutions in scaled units."""

    triangle: Array  # (m, min(n, q), q): R of the working design / design_scales
    targets: Array  # (m, min(n, q), k): Q.mT @ the working targets / target_scales
    leftover: Array  # (m, k): the squares of those scaled targets that Q does not reach
    design_scales: Array  # (m, 1, q), powers of two
    target_scales: Array  # (m, 1, k), powers of two
    root_unit: Array  # (m, 1, 1), a power of two that divided the weights' roots before all that
    origin: Origin | None
    is_finite: Array  # (m,); a problem that holds NaN or infinity is factored as zeros


class LinearPrimitives(Protocol):
    """The two passes over the rows that least squares needs. Engines agree to rounding."""

    def solve_normal_equations(self, problems: Problems, settings: Settings, /) -> Fit:
        """Solve each problem as if it had full rank, by Cholesky's factor and one refinement.

        The fit's condition says how far to trust it. It is an upper bound on the condition number
        of the working design with its columns scaled to unit length. It is NaN or infinite where
        the data was, and where the arithmetic left the range of the floats.
        """

    def triangular_factor(self, problems: Problems, settings: Settings, /) -> Factor:
        """Reduce each problem to a triangular one by QR."""


class KernelFits(NamedTuple):
    """The output arrays of a `solve_normal_equations` kernel. An unwanted array has m = 0."""

    origins: Array  # (m, p + k)
    triangles: Array  # (m, q, q)
    roots: Array  # (m, q, q)
    coefficients: Array  # (m, q, k)
    squares: Array  # (m, k)
    conditions: Array  # (m,)

    @classmethod
    def allocate(cls, problems: Problems, settings: Settings, new: Callable) -> "KernelFits":
        """Allocate the outputs with `new`, which makes a float64 array of a given shape."""
        count, _, n_columns = problems.design.shape
        n_targets = problems.targets.shape[2]
        n_unknowns = n_columns + settings.fit_intercept
        origins = (count if settings.fit_intercept else 0, n_columns + n_targets)
        factors = (count if settings.keep_factor else 0, n_unknowns, n_unknowns)
        fits = (count, n_unknowns, n_targets), (count, n_targets), (count,)
        return cls._make(map(new, (origins, factors, factors, *fits)))

    def as_fit(self, settings: Settings) -> Fit:
        n_columns = self.coefficients.shape[1] - settings.fit_intercept
        parts = self.origins[:, None, :n_columns], self.origins[:, None, n_columns:]
        origin = Origin(*parts) if settings.fit_intercept else None
        kept = (self.triangles, self.roots) if settings.keep_factor else None
        return full_rank_fit(self.coefficients, origin, self.squares, self.conditions, kept)


def full_rank_fit(
    coefficients: Array,
    origin: Origin | None,
    squares: Array,
    condition: Array,
    triangle_and_root: tuple[Array, Array] | None,
) -> Fit:
    """Assemble the `Fit` of problems that were solved as if they had full rank."""
    place = place_of(coefficients)
    count, n_unknowns, _ = coefficients.shape
    factor = None
    if triangle_and_root is not None:
        triangle, root = triangle_and_root
        is_estimable = place.full((count, n_unknowns), True, place.xp.bool)
        targets = exact_matmul(triangle, coefficients)
        factor = KeptFactor(triangle, targets, squares, root, is_estimable)
    rank = place.full(count, n_unknowns - (origin is not None), place.xp.int64)
    return Fit(coefficients, origin, rank, squares, condition, factor, Units.of_one(squares))


def least_safe_norm(smallest_normal: float) -> float:
    """Return the least norm of columns whose products lose nothing to underflow."""
    return float(smallest_normal) ** 0.25

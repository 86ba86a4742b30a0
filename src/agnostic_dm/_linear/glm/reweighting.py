"""Iteratively reweighted least squares: Newton's method for a stack of single equations.

Each step is a weighted least-squares fit, so it has the solver's accuracy and its rule for
collinear terms. Shapes count m problems and n rows; coefficients are (m, 1 + terms).

Data are *separated* if some change of the coefficients brings rows nearer to their targets without
end, and moves no row away. The best coefficients are then infinite. Newton's steps settle on such a
change, which proves it.
"""

import math
from typing import NamedTuple, Protocol, Self

from ..._arrays import Array, exact_matmul, namespace, place_of
from ..._arrays.elementwise import clip
from ..._engines.contract.linear_problems import Fit
from ..solver.stacks import replace_problems, select_problems
from .descent import Stopping
from .families import Family

_MOST_HALVINGS = 60
# A row that lies far off its target asks for a longer step than this, which would cost the solver
# its digits. Its hessian is raised to match, and that moves no optimum.
_LONGEST_REQUEST = 1e8
# A step moves the raw score of a separated row by about 1 or more, and that of others by nothing.
SEPARATED_FROM = 1e-2


class Progress(NamedTuple):
    """What a step does to the rows. Each field is (m,)."""

    loss: Array  # weighted, after the step
    size: Array  # the sum of the absolute values in that, which sizes its rounding error
    change: Array  # the largest change of a raw score, relative to 1 + its size
    longest: Array  # the largest change of a raw score
    against: Array  # the largest change that separation would not allow

    @classmethod
    def of(cls, family: Family, raw: Array, moved: Array, y: Array, weights: Array) -> Self:
        """Assess (m, n) raw scores, which the step has `moved` by these amounts."""
        xp = namespace(raw)
        values = family.loss.values(xp.reshape(raw, (1, -1)), xp.reshape(y, (1, -1)))
        values = xp.reshape(values, raw.shape) * weights
        lengths, sizes, edges = xp.abs(moved), xp.abs(raw), family.edges(y)
        # Under the identity link a raw score has the units of y.
        unit = xp.max(sizes, axis=1, keepdims=True) if family.link == "identity" else 1.0
        changes = lengths / (unit + sizes + xp.finfo(raw.dtype).smallest_normal)
        by_row = changes, lengths, xp.where(edges == 0, lengths, -edges * moved)
        sums = xp.sum(values, axis=1), xp.sum(xp.abs(values), axis=1)
        return cls(*sums, *(xp.max(part, axis=1) for part in by_row))

    def merged(self, other: "Progress") -> "Progress":
        """Return the progress of both sets of rows."""
        largest = map(namespace(self.loss).maximum, self[2:], other[2:])
        return Progress(self.loss + other.loss, self.size + other.size, *largest)


class Equations(Protocol):
    """The rows of a stack of problems."""

    def propose(self, coefficients: Array, /) -> Array:
        """Return the coefficients that a Newton step leads to."""

    def assess(self, coefficients: Array, step: Array, /) -> Progress:
        """Describe a step that has led to these coefficients."""

    def select(self, chosen: Array, /) -> "Equations":
        """Return the problems that are flagged."""


class Outcome(NamedTuple):
    coefficients: Array  # (m, 1 + terms)
    step: Array  # (m, 1 + terms), the last one
    objective: Array  # (m,), up to a constant
    change: Array  # (m,), as in `Progress`
    n_iter: Array  # (m,)
    converged: Array  # (m,)
    separated: Array  # (m,)


def working_rows(
    family: Family, raw: Array, y: Array, weights: Array, *, expected: bool
) -> tuple[Array, Array]:
    """Return the change of each raw score that its own row asks for, and its weight in the step.

    With `expected`, the weights hold Fisher's information, from which standard errors come.
    """
    xp = namespace(raw)
    hessians, descents = family.derivatives(raw, y)
    if expected and not family.is_canonical:
        hessians = family.information(raw)
    if family.link != "identity":
        hessians = xp.maximum(hessians, xp.abs(descents) / _LONGEST_REQUEST)
    hessians = clip(hessians, low=float(xp.finfo(raw.dtype).smallest_normal) ** 0.9)
    return descents / hessians, hessians * weights


def as_coefficients(fit: Fit, point: Array | None) -> Array:
    """Return a least-squares fit as (m, 1 + terms) coefficients about `point`, or about 0."""
    if fit.origin is None:
        xp = namespace(fit.coefficients)
        return xp.concat([xp.zeros_like(fit.squares), fit.coefficients[:, :, 0]], axis=1)
    xp, slopes = namespace(fit.coefficients), fit.coefficients[:, 1:, :]
    distance = -fit.origin.design if point is None else point - fit.origin.design
    height = fit.origin.targets + (fit.coefficients[:, :1, :] + exact_matmul(distance, slopes))
    return xp.concat([height, slopes], axis=1)[:, :, 0]


def reweight(equations: Equations, start: Array, ridge: float, stopping: Stopping) -> Outcome:
    """Take Newton steps until each problem converges, shows itself separated, or fails.

    A problem has converged once no raw score changes by over `tol**2`, or if rounding keeps the
    changes from shrinking below `tol`.
    """
    place = place_of(start)
    xp = place.xp
    eps = float(xp.finfo(start.dtype).eps)

    def objective_of(progress: Progress, coefficients: Array) -> Array:
        penalty = ridge / 2 * xp.sum(coefficients[:, 1:] ** 2, axis=1) if ridge else 0.0
        return progress.loss + penalty

    def advance(equations: Equations, state: Outcome) -> tuple[Outcome, Array]:
        """Take one step, and return flags for the problems that are to go on."""
        step = equations.propose(state.coefficients) - state.coefficients
        is_whole = is_finite = xp.all(xp.isfinite(step), axis=1)
        for _ in range(_MOST_HALVINGS):
            coefficients = state.coefficients + step
            progress = equations.assess(coefficients, step)
            objective = objective_of(progress, coefficients)
            gain = state.objective - objective
            noise = 4096 * eps * (progress.size + xp.abs(objective))
            is_worse = is_finite & ~((gain >= -noise) & xp.isfinite(objective))
            # What so short a step loses is rounding, which large raw scores add to the loss.
            is_short = is_whole & (progress.change <= stopping.tol) & xp.isfinite(objective)
            is_worse = is_worse & ~is_short & ~(progress.change <= stopping.tol**2)
            if not xp.any(is_worse):
                break
            step, is_whole = xp.where(is_worse[:, None], step / 2, step), is_whole & ~is_worse
        change = progress.change
        has_stalled = (change <= stopping.tol) & (change >= state.change)
        converged = is_whole & ((change <= stopping.tol**2) | has_stalled)
        separated = is_whole & (progress.longest > SEPARATED_FROM) & (ridge == 0)
        separated &= progress.against <= eps**0.55 * progress.longest
        # An outlier looks separated too, until its row is this close to its target.
        separated &= gain <= eps**0.85 * (1 + progress.size)
        n_iter = state.n_iter + 1
        is_stuck = ~is_finite | is_worse | (~is_whole & (change <= stopping.tol**2))
        goes_on = ~(converged | separated | is_stuck) & (n_iter < stopping.max_iter)
        separated &= ~converged
        return Outcome(coefficients, step, objective, change, n_iter, converged, separated), goes_on

    def finish(equations: Equations, state: Outcome) -> Outcome:
        state, goes_on = advance(equations, state)
        while xp.all(goes_on):
            state, goes_on = advance(equations, state)
        if not xp.any(goes_on):
            return state
        rest = finish(equations.select(goes_on), select_problems(state, goes_on))
        return replace_problems(state, goes_on, rest)

    no_step, no = xp.zeros_like(start), place.zeros(start.shape[0], xp.bool)
    objective = objective_of(equations.assess(start, no_step), start)
    change, n_iter = xp.full_like(objective, math.inf), xp.astype(no, xp.int64)
    return finish(equations, Outcome(start, no_step, objective, change, n_iter, no, no))

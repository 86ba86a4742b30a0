"""`glm` and its result: a batch of generalised linear models, cut into stacks and reweighted."""

import math
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..._arrays import (
    Array,
    detach,
    exact_matmul,
    float_dtype,
    map_arrays,
    namespace,
    place_of,
    public_call,
    require_memory,
)
from ..._data.arrays import as_numbers
from ..._engines import Engine
from ..._engines.contract.linear_problems import Fit, Problems, Settings
from ..._engines.contract.linear_rows import widened
from ..._runtime.parameters import check_choice, check_flag
from ..._runtime.threads import even_spans, serial_blas, thread_map
from ..batches import (
    BatchResult,
    batch_shape,
    check_ridge,
    column_names,
    read_penalties,
    solve_with_penalties,
)
from ..solver.batch import ResultFields, require_nonnegative_weights, stack_size
from ..solver.grouping import read_groups, solve_groups
from ..solver.solving import (
    engine_for,
    residual_df,
    residual_squares,
    row_lengths,
    solve,
    uncentred_root,
)
from ..solver.stacks import BatchIndex, cut_batch, select_problems, stack_at
from .descent import Stopping
from .families import BINOMIAL, TWEEDIE, Family
from .reweighting import Progress, as_coefficients, reweight, working_rows

_FAMILIES = {
    "binomial": Family(BINOMIAL, "logit"),
    "poisson": Family(TWEEDIE, "log", 1.0),
    "gamma": Family(TWEEDIE, "log", 2.0),
}
_STOPPING = Stopping(tol=1e-4, max_iter=100)


@dataclass(frozen=True, repr=False)
class GlmResult(BatchResult):
    """The solution and statistics that `glm` found for each problem of a batch.

    It prints as a table. A problem that has not `converged` has NaN for all its estimates.

    Attributes
    ----------
    solution : array of shape (..., p) or (..., p, k)
    intercept : array of shape (...) or (..., k)
        Zero without ``fit_intercept``. The fields that follow it have its shape.
    deviance : array
        Weighted, and without the ridge penalty.
    converged : bool array
    separated : bool array
        Whether the problem failed because its columns predict some rows perfectly, so that its
        best coefficients are infinite. A ridge cures that, unless all its targets are 0, or all 1.
    n_iter : int64 array
    rank : int64 array
        As for `lstsq`, under the weights of the last step.
    n_rows : int64 array
        The rows that have weight.
    standard_errors : array of the shape of `solution`, or None
        None under a ridge. NaN for a coefficient that cannot be estimated.
    intercept_standard_error : array, or None
    groups : array of shape (n_groups,), or None
        The sorted labels, if `groups` was given.
    feature_names : tuple of str, or None
        The columns of ``A``, if it is a frame.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> A, b = [[0], [1], [2], [3]] * 2, [0, 1, 0, 1, 0, 0, 1, 1]
    >>> groups = ["mixed"] * 4 + ["apart"] * 4
    >>> result = adm.glm(A, b, family="binomial", fit_intercept=True, groups=groups)
    >>> result.groups.tolist(), result.converged.tolist(), result.separated.tolist()
    (['apart', 'mixed'], [False, True], [True, False])
    """

    solution: Array
    intercept: Array
    deviance: Array
    converged: Array
    separated: Array
    n_iter: Array
    rank: Array
    n_rows: Array
    standard_errors: Array | None = None
    intercept_standard_error: Array | None = None
    groups: Array = None
    feature_names: tuple[str, ...] | None = None
    _has_target_axis: bool = field(default=False, repr=False)

    _statistics = "deviance", "n_rows", "rank", "converged", "separated"


@public_call
def glm(
    A: Any,
    b: Any,
    *,
    family: str,
    weights: Any = None,
    offset: Any = None,
    ridge: Any = 0.0,
    fit_intercept: bool = False,
    groups: Any = None,
) -> GlmResult:
    """Minimise ``deviance + ridge * sum(x**2)`` for a batch of generalised linear models.

    The link of the mean of ``b`` is ``A @ x + intercept + offset``. Each problem converges or fails
    by itself. Results have the library, device and dtype that those of `lstsq` would, and carry no
    gradients.

    Parameters
    ----------
    A : array of shape (..., n, p)
        The designs. Batch axes of length 1 broadcast against those of the other arrays.
    b : array of shape (..., n) or (..., n, k)
        One target if it has one axis fewer than ``A``; ``k`` targets if it has as many.
    family : {"binomial", "poisson", "gamma"}
        The first has the logit link, and takes shares from 0 to 1. The others have the log link.
    weights : array of shape (..., n), default=None
        At least 0; for shares, the numbers of trials. Leading batch axes may be left out.
    offset : array of shape (..., n), default=None
        Added on the scale of the link, as the logarithm of an exposure is to that of a rate.
    ridge : float or array of shape (...), default=0.0
        The penalty, in the units of ``A``: one, or one for each problem. The intercept has none.
    fit_intercept : bool, default=False
        Whether to fit an intercept. Otherwise it is zero.
    groups : array of shape (n,), default=None
        Labels. ``A`` is then 2-D, and each label's rows are one problem, in sorted order.

    Returns
    -------
    GlmResult
        Each problem's solution, standard errors and deviance, and whether it converged. One that
        holds NaN or infinity does not.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> result = adm.glm([[0], [1], [2]], [1, 2, 4], family="poisson", fit_intercept=True)
    >>> result.solution.round(3), bool(result.converged)
    (array([0.693]), True)
    """
    chosen = _FAMILIES[check_choice("family", family, _FAMILIES)]
    ridge, fit_intercept = check_ridge(ridge), check_flag("fit_intercept", fit_intercept)
    names = column_names(A)
    A = detach(as_numbers("A", A))
    place = place_of(A)
    b, weights, offset = (
        None if value is None and name != "b" else detach(as_numbers(name, value, place))
        for name, value in (("b", b), ("weights", weights), ("offset", offset))
    )
    shape, labels = batch_shape(A, b, weights=weights, offset=offset), None
    solve_batch = partial(_solve_targets, chosen, fit_intercept)
    if groups is None:
        results = solve_batch(A, b, weights, _penalties(ridge, shape, A), offset)
    elif shape:
        raise ValueError(f"With groups, A must be 2-D; got shape {tuple(A.shape)}.")
    else:
        labels, codes = read_groups(groups, (A, b, weights), False)
        problem = (A, b, weights) if offset is None else (A, b, weights, offset)
        results = solve_groups(solve_batch, problem, codes, _penalties(ridge, labels.shape, A))
    has_target_axis = b.ndim == A.ndim
    fields = {name: v if has_target_axis else v[..., 0] for name, v in results.items()}
    if not isinstance(ridge, float) or ridge:
        del fields["standard_errors"], fields["intercept_standard_error"]
    return GlmResult(**fields, groups=labels, feature_names=names, _has_target_axis=has_target_axis)


def _penalties(ridge: Any, shape: tuple[int, ...], A: Array) -> Any:
    return read_penalties(map_arrays(detach, ridge), tuple(shape), place_of(A))


def _solve_targets(
    family: Family,
    fit_intercept: bool,
    A: Array,
    b: Array,
    weights: Array | None,
    ridge: Any,
    offset: Array = None,
) -> ResultFields:
    """Solve a batch in memory, target by target. Each field has an axis of targets last."""
    if not isinstance(ridge, float):
        solve_weighted = partial(_solve_targets, family, fit_intercept, A, b, offset=offset)
        return solve_with_penalties(solve_weighted, A, weights, ridge, "deviance")
    place = place_of(A)
    xp = place.xp
    shape = batch_shape(A, b, weights=weights, offset=offset)
    targets = [b] if b.ndim < A.ndim else xp.unstack(b, axis=-1)
    n_values = math.prod(shape) * (2 * A.shape[-1] + 8) * len(targets)
    require_memory(
        place, 8 * n_values, f"{math.prod(shape):,} solutions", "Pass the batch in parts"
    )
    engine = engine_for(place, (*shape, *A.shape[-2:]))
    settings = Settings(fit_intercept, engine.n_threads, engine.memory_limit, ridge)
    found = [
        engine.leave(
            _solve_batch(family, engine.enter((A, y, weights, offset)), shape, settings, engine)
        )
        for y in targets
    ]
    dtype = float_dtype(A, b)
    joined = {name: xp.stack([fields[name] for fields in found], axis=-1) for name in found[0]}
    return {
        name: xp.astype(v, dtype) if xp.isdtype(v.dtype, "real floating") else v
        for name, v in joined.items()
    }


def _solve_batch(
    family: Family, arrays: tuple, shape: tuple[int, ...], settings: Settings, engine: Engine
) -> ResultFields:
    """Solve the problems `(A, y, weights, offset)` of one target, in stacks and in threads."""
    A, y, weights, offset = arrays
    place = engine.place
    xp, (n_rows, n_columns) = place.xp, A.shape[-2:]
    weights = place.full(n_rows, 1.0, place.widest_float) if weights is None else weights
    offset = place.zeros(n_rows, place.widest_float) if offset is None else offset
    if 0 in shape:  # One made-up problem shows the fields.
        ones = place.full((n_rows, n_columns), 1.0, place.widest_float)
        example = _solve_batch(family, (ones, ones[:, 0], None, None), (), settings, engine)
        return {name: place.zeros((*shape, *v.shape), v.dtype) for name, v in example.items()}
    columns = [xp.broadcast_to(v[..., None], (*shape, n_rows, 1)) for v in (y, weights, offset)]
    A = xp.broadcast_to(A, (*shape, n_rows, n_columns))
    # A stack is read at every step, so it is half the size of one that is solved once.
    most = stack_size(Problems(A, columns[0], None), settings) // 2
    indices = list(cut_batch(shape, even_spans(math.prod(shape), most, settings.n_threads)[0].stop))
    n_workers = min(settings.n_threads, len(indices))
    per_stack = settings._replace(
        n_threads=settings.n_threads // n_workers, memory_limit=settings.memory_limit // n_workers
    )

    def solve_stack(index: BatchIndex) -> ResultFields:
        y, weights, offset = (widened(stack_at(v, index)[:, :, 0]) for v in columns)
        rows = _Rows(widened(stack_at(A, index)), y, weights, offset)
        return _solve_stack(_Stack(family, rows, per_stack, engine))

    with np.errstate(all="ignore"), serial_blas() if n_workers > 1 else nullcontext():
        found = thread_map(solve_stack, indices, n_workers)
    joined = {name: xp.concat([fields[name] for fields in found]) for name in found[0]}
    return {name: xp.reshape(v, (*shape, *v.shape[1:])) for name, v in joined.items()}


class _Rows(NamedTuple):
    design: Array  # (m, n, p)
    y: Array  # (m, n)
    weights: Array  # (m, n)
    offset: Array  # (m, n)


class _Stack(NamedTuple):
    """The `Equations` of m problems of one shape."""

    family: Family
    rows: _Rows
    settings: Settings
    engine: Engine

    def linear_part(self, coefficients: Array) -> Array:
        slopes = exact_matmul(self.rows.design, coefficients[:, 1:, None])[:, :, 0]
        return slopes + coefficients[:, :1]

    def least_squares(self, coefficients: Array, *, expected: bool) -> Fit:
        design, y, weights, offset = self.rows
        linear = self.linear_part(coefficients)
        requests, weights = working_rows(
            self.family, linear + offset, y, weights, expected=expected
        )
        problems = Problems(design, (linear + requests)[:, :, None], weights[:, :, None])
        return solve(problems, self.settings._replace(keep_factor=expected), self.engine)

    def propose(self, coefficients: Array) -> Array:
        return as_coefficients(self.least_squares(coefficients, expected=False), None)

    def assess(self, coefficients: Array, step: Array) -> Progress:
        raw = self.linear_part(coefficients) + self.rows.offset
        return Progress.of(self.family, raw, self.linear_part(step), self.rows.y, self.rows.weights)

    def select(self, chosen: Array) -> "_Stack":
        return self._replace(rows=select_problems(self.rows, chosen))


def _solve_stack(stack: _Stack) -> ResultFields:
    family, settings = stack.family, stack.settings
    rows, point = _prepared(stack.rows, settings.fit_intercept)
    xp = namespace(rows.y)
    family.require_targets("b", rows.y)
    stack = stack._replace(rows=rows)
    total = xp.sum(rows.weights, axis=1)
    n_rows = xp.count_nonzero(rows.weights > 0, axis=1)
    start = xp.zeros_like(xp.concat([point[:, :1], point], axis=1))
    is_on_edge = xp.zeros_like(n_rows, dtype=xp.bool)
    if settings.fit_intercept:
        mean, shift = (xp.sum(v * rows.weights, axis=1) / total for v in (rows.y, rows.offset))
        height = family.raw_scores_of(mean[None, :])[0, :]
        is_on_edge = xp.isinf(height) & xp.isfinite(mean)
        start[:, 0] = xp.where(is_on_edge, math.nan, height - shift)
    found = reweight(stack, start, settings.ridge, _STOPPING)
    converged = found.converged & (n_rows > 0)
    coefficients = xp.where(converged[:, None], found.coefficients, 0.0)
    fit = stack.least_squares(coefficients, expected=True)
    slopes = coefficients[:, 1:]
    least = xp.reshape(family.loss.least_values(xp.reshape(rows.y, (1, -1))), rows.y.shape)
    loss = found.objective - xp.sum(least * rows.weights, axis=1)
    deviance = 2 * loss - settings.ridge * xp.sum(slopes * slopes, axis=1)
    errors = _standard_errors(family, fit, point, n_rows)
    estimates = {
        "solution": slopes,
        "intercept": coefficients[:, 0] - xp.sum(slopes * point, axis=1),
        "deviance": xp.where(deviance > 0, deviance, 0.0),
        "standard_errors": errors[:, int(settings.fit_intercept) :],
        "intercept_standard_error": errors[:, 0] if settings.fit_intercept else xp.zeros_like(loss),
    }
    return {
        name: xp.where(converged if v.ndim == 1 else converged[:, None], v, math.nan)
        for name, v in estimates.items()
    } | {
        "converged": converged,
        "separated": found.separated | is_on_edge,
        "n_iter": found.n_iter,
        "rank": fit.rank,
        "n_rows": xp.astype(n_rows, xp.int64),
    }


def _prepared(rows: _Rows, fit_intercept: bool) -> tuple[_Rows, Array]:
    """Centre each problem on its values nearest to 0, which are the (m, p) second result.

    A row without weight becomes a copy of the heaviest, so that its own values cannot matter.
    """
    xp = namespace(rows.y)
    require_nonnegative_weights(rows.weights)
    heaviest = xp.argmax(rows.weights, axis=1, keepdims=True)
    design, y, weights, offset = rows
    point = xp.take_along_axis(design, heaviest[:, :, None], axis=1)
    if not xp.all(has_weight := weights != 0):
        design = xp.where(has_weight[:, :, None], design, point)
        y, offset = (
            xp.where(has_weight, v, xp.take_along_axis(v, heaviest, axis=1)) for v in (y, offset)
        )
        y = xp.where(xp.any(has_weight, axis=1, keepdims=True), y, math.nan)
    if not fit_intercept:
        return _Rows(design, y, weights, offset), xp.zeros_like(point[:, 0, :])
    point = xp.take_along_axis(design, xp.argmin(xp.abs(design), axis=1, keepdims=True), axis=1)
    return _Rows(design - point, y, weights, offset), point[:, 0, :]


def _standard_errors(family: Family, fit: Fit, point: Array, n_rows: Array) -> Array:
    """Return the (m, unknowns) standard errors, from the fit under Fisher's weights."""
    assert fit.factor is not None
    xp = namespace(point)
    is_estimable = fit.factor.is_estimable
    if fit.origin is not None:
        fit = fit._replace(origin=fit.origin._replace(design=fit.origin.design + point[:, None, :]))
        # The intercept at 0 rests on each slope whose column is not 0 at the point.
        rests_on_known = xp.all(is_estimable[:, 1:] | (point == 0), axis=1, keepdims=True)
        is_estimable = xp.concat(
            [is_estimable[:, :1] & rests_on_known, is_estimable[:, 1:]], axis=1
        )
    errors = (row_lengths(uncentred_root(fit)) / fit.units.roots)[:, :, 0]
    if family.estimates_dispersion:
        errors = errors * xp.sqrt(residual_squares(fit) / residual_df(fit, n_rows)[:, None])
    return xp.where(is_estimable, errors, math.nan)

"""`lstsq` and its result: check the arguments, and pass them to the solver as a batch."""

import math
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from .._arrays import (
    Array,
    is_dask,
    needs_gradient,
    place_of,
    public_call,
    require_memory,
)
from .._data.arrays import as_numbers
from .._data.dask_blocks import as_dask
from .._engines.contract.linear_problems import Problems, Settings
from .._runtime.parameters import check_choice, check_flag, check_integer, check_real
from .batches import (
    BatchResult,
    batch_shape,
    check_ridge,
    column_names,
    read_penalties,
    solve_with_penalties,
)
from .model.on_dask import solve_lazily, solve_tall
from .solver.batch import (
    Request,
    ResultFields,
    require_finite_problem,
    solve_batch,
)
from .solver.grouping import read_groups, solve_groups
from .solver.solving import MOST_INFLATION, engine_for


@dataclass(frozen=True, repr=False)
class LstsqResult(BatchResult):
    """The solution and statistics that `lstsq` found for each problem of a batch.

    It prints as a table. With ``nan_policy="omit"`` each target has its own rows, so `rank`,
    `n_rows` and `condition` then have the shape of `intercept`.

    Attributes
    ----------
    solution : array of shape (..., p) or (..., p, k)
    intercept : array of shape (...) or (..., k)
        Zero without ``fit_intercept``.
    residual_sum_of_squares : array of shape (...) or (..., k)
        Weighted, and without the ridge penalty.
    rank : int64 array of shape (...)
        The rank of the weighted design, centred if there is an intercept. It counts neither the
        intercept nor the ridge penalty, and is 0 for a problem that holds NaN or infinity.
    n_rows : int64 array of shape (...)
        The rows that have weight and were not omitted.
    condition : array of shape (...)
        An estimate of the condition number of that design with its columns scaled to unit length,
        up to about p times too large. Infinite if the rank is below p.
    standard_errors : array of shape (..., p) or (..., p, k), or None
        None unless they were asked for. NaN for a coefficient that cannot be estimated, or with no
        rows to spare.
    intercept_standard_error : array of shape (...) or (..., k), or None
        As `standard_errors`, for the intercept.
    r_squared : array of shape (...) or (..., k)
        The share of the targets' weighted squares that the fit explains: about their mean if there
        is an intercept, and else about 0. NaN if they have none.
    groups : array of shape (n_groups,), or None
        The sorted labels, if `groups` was given.
    feature_names : tuple of str, or None
        The columns of ``A``, if it is a frame.

    Examples
    --------
    >>> import numpy as np
    >>> import agnostic_dm as adm
    >>> A = np.array([[0.0], [1.0], [2.0], [3.0]])
    >>> result = adm.lstsq(A, [1.0, 3.0, 4.0, 8.0], fit_intercept=True, standard_errors=True)
    >>> result.solution.round(2), result.standard_errors.round(2)
    (array([2.2]), array([0.42]))
    >>> int(result.rank), int(result.n_rows)
    (1, 4)
    """

    solution: Array
    intercept: Array
    residual_sum_of_squares: Array
    rank: Array
    n_rows: Array
    condition: Array
    standard_errors: Array | None = None
    intercept_standard_error: Array | None = None
    r_squared: Array = None
    groups: Array = None
    feature_names: tuple[str, ...] | None = None
    _has_target_axis: bool = field(default=False, repr=False)

    _statistics = "r_squared", "residual_sum_of_squares", "n_rows", "rank"


@public_call
def lstsq(
    A: Any,
    b: Any,
    *,
    weights: Any = None,
    ridge: Any = 0.0,
    fit_intercept: bool = False,
    rcond: float | None = None,
    nan_policy: str = "propagate",
    precision: str = "standard",
    standard_errors: bool = False,
    groups: Any = None,
    min_rows: int | None = None,
) -> LstsqResult:
    """Minimise ``sum(weights * (A @ x + intercept - b)**2) + ridge * sum(x**2)``.

    Where several ``x`` do so, the shortest is returned. Results have the library and device of
    ``A``, are float32 if ``A`` and ``b`` are both float32 or narrower and else float64. Gradients
    flow to ``A``, ``b``, ``weights`` and ``ridge``.

    Parameters
    ----------
    A : array of shape (..., n, p)
        The designs. Batch axes of length 1 broadcast against those of ``b`` and ``weights``.
    b : array of shape (..., n) or (..., n, k)
        One target if it has one axis fewer than ``A``; ``k`` targets if it has as many.
    weights : array of shape (..., n), default=None
        At least 0. Leading batch axes may be left out.
    ridge : float or array of shape (...), default=0.0
        The penalty, in the units of ``A``: one, or one for each problem. The intercept has none.
    fit_intercept : bool, default=False
        Whether to fit an intercept. Otherwise it is zero.
    rcond : float, default=None
        Singular values of the centred, column-scaled design count as zero up to this fraction of
        the largest. None stands for the size of the rounding errors.
    nan_policy : {"propagate", "omit", "raise"}, default="propagate"
        Whether a problem that holds NaN gets a solution of NaN, is solved without the rows that
        hold it, or is an error. Infinity is never omitted.
    precision : {"standard", "high"}, default="standard"
        "high" refines the solution until it is the exact one for the given numbers, rounded.
    standard_errors : bool, default=False
        Whether to compute them. They need ``ridge=0``.
    groups : array of shape (n,), default=None
        Labels. ``A`` is then 2-D, and each label's rows are one problem, in sorted order.
    min_rows : int, default=None
        A problem with fewer rows that have weight and are not omitted gets NaN.

    Returns
    -------
    LstsqResult
        Each problem's solution and intercept, with its residual sum of squares and its rank.

    Examples
    --------
    >>> import numpy as np
    >>> import agnostic_dm as adm
    >>> A = np.array([[0.0], [1.0], [2.0]])
    >>> b = np.array([1.0, 3.0, 5.0])
    >>> result = adm.lstsq(A, b, fit_intercept=True)
    >>> result.solution.round(2), round(float(result.intercept), 2)
    (array([2.]), 1.0)

    Leading axes are a batch of problems:

    >>> adm.lstsq(np.stack([A, 4 * A]), b[None], fit_intercept=True).solution.round(2)
    array([[2. ],
           [0.5]])
    """
    ridge = check_ridge(ridge)
    least_rows = 0 if min_rows is None else check_integer("min_rows", min_rows, 0)
    fit_intercept = check_flag("fit_intercept", fit_intercept)
    rcond = None if rcond is None else check_real("rcond", rcond, 0, 1)
    check_choice("nan_policy", nan_policy, ("propagate", "omit", "raise"))
    is_high = check_choice("precision", precision, ("standard", "high")) == "high"
    has_ridge = not isinstance(ridge, float) or ridge != 0
    if check_flag("standard_errors", standard_errors) and has_ridge:
        raise ValueError(
            "A ridge solution is biased, so it has no usual standard errors. "
            "Pass ridge=0 or standard_errors=False."
        )
    gradients = needs_gradient(A, b, weights, *(ridge if isinstance(ridge, list) else [ridge]))
    request = Request(
        nan_policy == "omit", nan_policy == "raise", standard_errors, gradients, least_rows
    )
    if any(map(is_dask, (A, b, weights))):
        if groups is not None or not isinstance(ridge, float):
            raise ValueError(
                "groups and an array of ridge have no Dask form. Pass arrays in memory."
            )
        options: dict[str, Any] = {"fit_intercept": fit_intercept, "ridge": ridge, "rcond": rcond}
        A, b = as_dask("A", A), as_dask("b", b)
        weights = None if weights is None else as_dask("weights", weights)
        if batch_shape(A, b, weights=weights):
            options |= {"nan_policy": nan_policy, "precision": precision, "min_rows": min_rows}
            solve_block = partial(lstsq, standard_errors=standard_errors, **options)
            fields = solve_lazily(solve_block, A, b, weights)
            return LstsqResult(**fields, _has_target_axis=b.ndim == A.ndim)
        if is_high:
            raise ValueError(
                'precision="high" has no Dask form for one tall problem. Leave it out.'
            )
        results = solve_tall(A, b, weights, request, **options)
        return _as_result(results, b.ndim == A.ndim, request)

    names = column_names(A)
    A = as_numbers("A", A)
    place = place_of(A)
    b = as_numbers("b", b, place)
    weights = None if weights is None else as_numbers("weights", weights, place)
    settings = Settings(
        fit_intercept,
        n_threads=1,  # `_solve` takes the threads and the memory limit from the engine.
        memory_limit=0,
        rcond=rcond,
        keep_factor=is_high or standard_errors or gradients,
        qr_above=(0 if is_high else MOST_INFLATION) if standard_errors else math.inf,
        refine_above=0 if is_high else math.inf,
    )
    solve = partial(_solve, settings, request)
    shape, labels = batch_shape(A, b, weights=weights), None
    if groups is None:
        results = solve(A, b, weights, read_penalties(ridge, shape, place))
    elif shape:
        raise ValueError(f"With groups, A must be 2-D; got shape {tuple(A.shape)}.")
    else:
        labels, codes = read_groups(groups, (A, b, weights), request.omits_nan)
        penalties = read_penalties(ridge, (labels.shape[0],), place)
        results = solve_groups(solve, (A, b, weights), codes, penalties)
    return _as_result(results, b.ndim == A.ndim, request, groups=labels, feature_names=names)


def _solve(
    settings: Settings, request: Request, A: Array, b: Array, weights: Array | None, ridge: Any
) -> ResultFields:
    """Solve a batch in memory. `ridge` is a float, or an array with the batch axes."""
    if not isinstance(ridge, float):
        solve = partial(_solve, settings, request, A, b)
        return solve_with_penalties(solve, A, weights, ridge, "residual_sum_of_squares")
    place = place_of(A)
    shape = batch_shape(A, b, weights=weights)
    one_target = b.ndim < A.ndim
    count = math.prod(shape)
    n_values = count * (A.shape[-1] + 4) * (1 if one_target else b.shape[-1])
    require_memory(place, 8 * n_values, f"{count:,} solutions", "Pass the batch in parts")

    engine = engine_for(place, (*shape, *A.shape[-2:]))
    settings = settings._replace(
        n_threads=engine.n_threads, memory_limit=engine.memory_limit, ridge=ridge
    )
    targets = b[..., None] if one_target else b
    batch = Problems(A, targets, None if weights is None else weights[..., None])
    results = solve_batch(batch, shape, settings, request, engine)

    # NaN or infinity in the data shows in the solution, so clean data is never searched.
    if request.refuses_nan and place.xp.any(place.xp.isnan(results["solution"])):
        require_finite_problem(A, b, weights)
    return results


def _as_result(
    results: ResultFields, has_target_axis: bool, request: Request, **labels: Any
) -> LstsqResult:
    """Drop each field's axis of targets if `b` had none, or if all targets share the field."""
    shared = () if request.omits_nan else ("rank", "n_rows", "condition")
    fields: dict[str, Any] = {
        name: values if has_target_axis and name not in shared else values[..., 0]
        for name, values in results.items()
    }
    return LstsqResult(**fields, **labels, _has_target_axis=has_target_axis)

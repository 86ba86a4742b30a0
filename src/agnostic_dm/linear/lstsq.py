"""`lstsq` and its checks."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._arrays import Array, is_dask, needs_gradient, place_of, public_call, require_memory
from .._dask.row_blocks import as_dask
from .._data.arrays import as_numbers
from .._engines.contract.linear.problems import Problems, Settings
from .._runtime.parameters import check_choice, check_flag, check_real
from .batch import Fields, Request, require_no_gaps, solve_batch
from .on_dask import solve_lazily, solve_tall
from .solver import MOST_INFLATION, engine_for


@dataclass(frozen=True)
class LstsqResult:
    """What `lstsq` found for each problem of a batch.

    With ``nan_policy="omit"`` each target has its own rows, so `rank`, `n_rows` and `condition`
    then have the shape of `intercept`.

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
        Likewise.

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


@public_call
def lstsq(
    A: Any,
    b: Any,
    *,
    weights: Any = None,
    ridge: float = 0.0,
    fit_intercept: bool = False,
    rcond: float | None = None,
    nan_policy: str = "propagate",
    precision: str = "standard",
    standard_errors: bool = False,
) -> LstsqResult:
    """Minimise ``sum(weights * (A @ x + intercept - b)**2) + ridge * sum(x**2)``.

    Where several ``x`` do so, the shortest is returned. Results have the library and device of
    ``A``, are float32 if ``A`` and ``b`` are both float32 or narrower and else float64. Gradients
    flow to ``A``, ``b`` and ``weights``.

    Parameters
    ----------
    A : array of shape (..., n, p)
        The designs. Batch axes of length 1 broadcast against those of ``b`` and ``weights``.
    b : array of shape (..., n) or (..., n, k)
        One target if it has one axis fewer than ``A``; ``k`` targets if it has as many.
    weights : array of shape (..., n), default=None
        At least 0. Leading batch axes may be left out.
    ridge : float, default=0.0
        The penalty, in the units of ``A``. The intercept is not penalised.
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
    ridge = check_real("ridge", ridge, 0)
    fit_intercept = check_flag("fit_intercept", fit_intercept)
    rcond = None if rcond is None else check_real("rcond", rcond, 0, 1)
    check_choice("nan_policy", nan_policy, ("propagate", "omit", "raise"))
    is_high = check_choice("precision", precision, ("standard", "high")) == "high"
    if check_flag("standard_errors", standard_errors) and ridge > 0:
        raise ValueError(
            "A ridge solution is biased, so it has no usual standard errors. "
            "Pass ridge=0 or standard_errors=False."
        )
    gradients = needs_gradient(A, b, weights)
    request = Request(nan_policy == "omit", nan_policy == "raise", standard_errors, gradients)
    if any(map(is_dask, (A, b, weights))):
        options: dict[str, Any] = {"fit_intercept": fit_intercept, "ridge": ridge, "rcond": rcond}
        A, b = as_dask("A", A), as_dask("b", b)
        weights = None if weights is None else as_dask("weights", weights)
        if _batch_shape(A, b, weights):
            options |= {"nan_policy": nan_policy, "precision": precision}
            solve = partial(lstsq, standard_errors=standard_errors, **options)
            return LstsqResult(**solve_lazily(solve, A, b, weights))
        if is_high:
            raise ValueError(
                'precision="high" has no Dask form for one tall problem. Leave it out.'
            )
        return _as_result(solve_tall(A, b, weights, request, **options), b.ndim < A.ndim, request)

    A = as_numbers("A", A)
    home = place_of(A)
    b = as_numbers("b", b, home)
    weights = None if weights is None else as_numbers("weights", weights, home)
    batch_shape = _batch_shape(A, b, weights)

    one_target = b.ndim < A.ndim
    count = math.prod(batch_shape)
    n_values = count * (A.shape[-1] + 3) * (1 if one_target else b.shape[-1])
    require_memory(home, 8 * n_values, f"{count:,} solutions", "Pass the batch in parts")

    engine = engine_for(home, (*batch_shape, *A.shape[-2:]))
    settings = Settings(
        fit_intercept,
        engine.n_threads,
        engine.memory_limit,
        ridge=ridge,
        rcond=rcond,
        keep_factor=is_high or standard_errors or gradients,
        qr_above=(0 if is_high else MOST_INFLATION) if standard_errors else math.inf,
        refine_above=0 if is_high else math.inf,
    )
    targets = b[..., None] if one_target else b
    batch = Problems(A, targets, None if weights is None else weights[..., None])
    found = solve_batch(batch, batch_shape, settings, request, engine)

    # Bad values show in the solution, so clean data is never searched for them.
    if request.refuse_gaps and home.xp.any(home.xp.isnan(found["solution"])):
        require_no_gaps(A, b, weights)
    return _as_result(found, one_target, request)


def _as_result(found: Fields, one_target: bool, request: Request) -> LstsqResult:
    """Without the axis of targets, where there is one target or all share the field."""
    shared = () if request.omit else ("rank", "n_rows", "condition")
    fields = {name: v[..., 0] if one_target or name in shared else v for name, v in found.items()}
    return LstsqResult(**fields)


def _batch_shape(A: Array, b: Array, weights: Array | None) -> tuple[int, ...]:
    """Check that the shapes agree, and return their common batch axes."""
    shape = tuple(A.shape)
    if A.ndim < 2:
        raise ValueError(
            f"A must have shape (..., rows, columns); got {shape}. For one column, pass A[:, None]."
        )
    if 0 in shape[-2:]:
        raise ValueError(f"A has no {'rows' if shape[-2] == 0 else 'columns'}: shape {shape}.")
    n_axes = A.ndim - 2
    n_rows = shape[-2]
    if b.ndim - n_axes not in (1, 2) or b.shape[n_axes] != n_rows or 0 in b.shape[n_axes:]:
        raise ValueError(
            f"b must have the {n_axes} batch axes of A, then its {n_rows} rows, then optionally an "
            f"axis of targets; A has shape {shape} and b has {tuple(b.shape)}. To share one array "
            "across a batch, give it batch axes of length 1."
        )
    batches = {"A": shape[:-2], "b": tuple(b.shape[:n_axes])}
    if weights is not None:
        if not 1 <= weights.ndim < A.ndim or weights.shape[-1] != n_rows:
            raise ValueError(
                f"weights must have shape (..., {n_rows}), one for each row of A, which has shape "
                f"{shape}; got {tuple(weights.shape)}."
            )
        batches["weights"] = tuple(weights.shape[:-1])
    try:
        return np.broadcast_shapes(*batches.values())
    except ValueError:
        found = ", ".join(f"{name} has {axes}" for name, axes in batches.items())
        raise ValueError(f"Batch axes must be equal or of length 1, but {found}.") from None

"""`lstsq`: its checks, and the division of a batch among threads and within the memory limit."""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arrays import HOST, Array, detach, float_dtype, namespace, place_of
from .._engines import Engine
from .._engines.portable.linear import Problems, Settings
from .._engines.portable.linear.problems import widened
from .._inputs import as_numbers, require_finite
from .._parameters import check_choice, check_flag, check_real
from .._threads import serial_blas, thread_map
from .solver import engine_for, solution_and_intercept, solve
from .stacks import BatchIndex, cut_batch, stack_at

# A stack on the host: large enough to hide Python's overhead, small enough for the shared cache.
_HOST_STACK_BYTES = 8 * 2**20
# The copies of a stack that the careful route holds at once, at most.
_COPIES_OF_STACK = 12


@dataclass(frozen=True)
class LstsqResult:
    """What `lstsq` found for each problem of a batch.

    Attributes
    ----------
    solution : array of shape (..., p) or (..., p, k)
    intercept : array of shape (...) or (..., k)
        Zero without ``fit_intercept``.
    rank : int64 array of shape (...)
        The rank of the weighted design, centred if there is an intercept. It counts neither the
        intercept nor the ridge penalty, and is 0 for a problem that holds NaN or infinity.
    """

    solution: Array
    intercept: Array
    rank: Array


def lstsq(
    A: Any,
    b: Any,
    *,
    weights: Any = None,
    ridge: float = 0.0,
    fit_intercept: bool = False,
    rcond: float | None = None,
    nan_policy: str = "propagate",
) -> LstsqResult:
    """Minimise ``sum(weights * (A @ x + intercept - b)**2) + ridge * sum(x**2)``.

    Where several ``x`` do so, the shortest is returned. Results have the library and device of
    ``A``, are float32 if ``A`` and ``b`` are both float32 or narrower and else float64, and carry
    no autograd graph.

    Parameters
    ----------
    A : array of shape (..., n, p)
        The designs. Batch axes of length 1 broadcast against those of ``b`` and ``weights``.
    b : array of shape (..., n) or (..., n, k)
        One target if it has one axis fewer than ``A``; ``k`` targets if it has as many.
    weights : array of shape (..., n), optional
        At least 0. Leading batch axes may be left out.
    ridge : float
        The penalty, in the units of ``A``. The intercept is not penalised.
    fit_intercept : bool
    rcond : float, optional
        Singular values of the centred, column-scaled design count as zero up to this fraction of
        the largest. The default is the size of the rounding errors.
    nan_policy : {"propagate", "raise"}
        Whether a problem that holds NaN or infinity gets a solution of NaN, or is an error.
    """
    ridge = check_real("ridge", ridge, 0)
    fit_intercept = check_flag("fit_intercept", fit_intercept)
    rcond = None if rcond is None else check_real("rcond", rcond, 0, 1)
    check_choice("nan_policy", nan_policy, ("propagate", "raise"))
    A = detach(as_numbers("A", A))
    home = place_of(A)
    b = home.asarray(detach(as_numbers("b", b)))
    if weights is not None:
        weights = home.asarray(detach(as_numbers("weights", weights)))
    batch_shape = _batch_shape(A, b, weights)

    engine = engine_for(home, (*batch_shape, *A.shape[-2:]))
    settings = Settings(fit_intercept, engine.n_threads, engine.memory_limit, ridge=ridge)
    one_target = b.ndim < A.ndim
    batch = Problems(A, b[..., None] if one_target else b, _as_column(weights))
    result = engine.leave(_solve_batch(engine.enter(batch), batch_shape, settings, rcond, engine))

    # Bad values show in the solution, so clean data is never searched for them.
    if nan_policy == "raise" and home.xp.any(home.xp.isnan(result.solution)):
        for name, array in (("A", A), ("b", b), ("weights", weights)):
            if array is not None:
                require_finite(name, array)
    if one_target:
        return LstsqResult(result.solution[..., 0], result.intercept[..., 0], result.rank)
    return result


def _as_column(weights: Array | None) -> Array | None:
    return None if weights is None else weights[..., None]


def _batch_shape(A: Array, b: Array, weights: Array | None) -> tuple[int, ...]:
    """Check that the shapes agree, and return their common batch axes."""
    shape = tuple(A.shape)
    if A.ndim < 2:
        raise ValueError(
            f"A must have shape (..., rows, columns); got {shape}. For one column, pass A[:, None]."
        )
    if 0 in shape[-2:]:
        raise ValueError(f"A has no {'rows' if shape[-2] == 0 else 'columns'}: shape {shape}.")
    n_axes, n_rows = A.ndim - 2, shape[-2]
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


def _solve_batch(
    batch: Problems, shape: tuple[int, ...], settings: Settings, rcond: float | None, engine: Engine
) -> LstsqResult:
    """`batch` has any batch axes that broadcast to `shape`, and so has the result."""
    place = batch.place
    xp = place.xp
    n_columns, n_targets = batch.design.shape[-1], batch.targets.shape[-1]
    dtype = float_dtype(batch.design, batch.targets)
    outputs = (
        place.zeros((*shape, n_columns, n_targets), dtype),
        place.zeros((*shape, n_targets), dtype),
        place.zeros(shape, xp.int64),
    )
    indices = [] if 0 in shape else list(cut_batch(shape, _stack_size(batch, settings)))
    # Threads take whole stacks; any left over share the rows of each.
    n_workers = max(1, min(settings.n_threads, len(indices)))
    per_stack = settings._replace(
        n_threads=settings.n_threads // n_workers, memory_limit=settings.memory_limit // n_workers
    )
    full = [None if part is None else _broadcast(part, shape) for part in batch]

    def solve_stack(index: BatchIndex) -> None:
        stack = Problems(*(None if part is None else stack_at(part, index) for part in full))
        if stack.weights is not None and xp.any(widened(stack.weights) < 0):
            raise ValueError("weights has negative values; every weight must be at least 0.")
        fit = solve(stack, per_stack, rcond, engine)
        for output, values in zip(outputs, (*solution_and_intercept(fit), fit.rank), strict=True):
            where = (*index, ...)
            narrowed = xp.astype(values, output.dtype, copy=False)
            output[where] = xp.reshape(narrowed, output[where].shape)

    with np.errstate(over="ignore"), serial_blas() if n_workers > 1 else nullcontext():
        thread_map(solve_stack, indices, n_workers)
    return LstsqResult(*outputs)


def _broadcast(matrices: Array, batch_shape: tuple[int, ...]) -> Array:
    return namespace(matrices).broadcast_to(matrices, (*batch_shape, *matrices.shape[-2:]))


def _stack_size(batch: Problems, settings: Settings) -> int:
    """How many problems to solve at a time."""
    n_rows, n_columns = batch.design.shape[-2:]
    stack_bytes = settings.memory_limit // (_COPIES_OF_STACK * settings.n_threads)
    if batch.place == HOST:
        stack_bytes = min(stack_bytes, _HOST_STACK_BYTES)
    return max(1, stack_bytes // (8 * n_rows * (n_columns + batch.targets.shape[-1] + 1)))

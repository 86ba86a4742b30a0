"""A batch of problems, divided among threads and within the memory limit."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np

from ..._arrays import (
    HOST,
    Array,
    Place,
    detach,
    exact_matmul,
    float_dtype,
    is_array,
    map_arrays,
    namespace,
    needs_gradient,
    place_of,
)
from ..._arrays.elementwise import unit_of
from ..._data.arrays import as_numbers, require_finite
from ..._engines import Engine
from ..._engines.contract.linear_problems import Fit, Problems, Settings
from ..._engines.contract.linear_rows import widened
from ..._runtime.threads import serial_blas, thread_map
from .gradients import with_gradients
from .merging import Parts
from .solving import residual_squares, rows_used, solution_and_intercept, solve, solving
from .stacks import BatchIndex, cut_batch, stack_at, target_groups

# Standard errors, from the root of the inverse Gram matrix that a fit kept.


def residual_freedom(fit: Fit, n_rows: Array) -> Array:
    """(m,) floats; NaN where nothing is left."""
    xp = namespace(n_rows)
    freedom = xp.astype(n_rows - fit.rank - int(fit.origin is not None), fit.squares.dtype)
    return xp.where(freedom > 0, freedom, math.nan)


def root_at_zero(fit: Fit) -> Array:
    """(m, q, r): the root for the caller's coefficients, whose intercept is the fit at zero."""
    assert fit.factor is not None
    root = fit.factor.root
    if fit.origin is None:
        return root
    of_intercept = root[:, :1, :] - exact_matmul(fit.origin.design, root[:, 1:, :])
    return namespace(root).concat([of_intercept, root[:, 1:, :]], axis=1)


def standard_errors(fit: Fit, n_rows: Array) -> Array:
    """(m, q, k), the intercept's first. NaN for a coefficient that cannot be estimated."""
    assert fit.factor is not None
    xp = namespace(n_rows)
    sigma = xp.sqrt(fit.squares / residual_freedom(fit, n_rows)[:, None])
    errors = row_lengths(root_at_zero(fit)) * sigma[:, None, :] * fit.units.targets
    return xp.where(fit.factor.is_estimable[:, :, None], errors, math.nan)


def row_lengths(matrices: Array) -> Array:
    """(..., rows, 1), without overflow in the squares."""
    xp = namespace(matrices)
    scales = unit_of(matrices, axis=-1)
    return scales * xp.sqrt(xp.sum((matrices / scales) ** 2, axis=-1, keepdims=True))


# A stack on the host: large enough to hide Python's overhead, small enough for the shared cache.
_HOST_STACK_BYTES = 8 * 2**20
# The copies of a stack that the careful route holds at once, at most; and refinement.
_COPIES_OF_STACK = 12
_COPIES_TO_REFINE = 32

Fields = dict[str, Array]  # of an `LstsqResult`, by name


class Request(NamedTuple):
    """What the caller of `lstsq` wants, beyond the solver's `Settings`."""

    omit: bool
    refuse_gaps: bool
    standard_errors: bool
    gradients: bool
    min_rows: int = 0


def solve_batch(
    batch: Problems, shape: tuple[int, ...], settings: Settings, request: Request, engine: Engine
) -> Fields:
    """The fields of the result, each with the batch axes `shape` first and an axis of targets last.

    The batch axes of `batch` broadcast to `shape`.
    """
    # Autograd keeps the whole batch anyway, and would pay for all of it with every slice.
    in_one_piece = request.gradients
    batch = batch if in_one_piece else engine.enter(map_arrays(detach, batch))
    outputs = _outputs(batch, shape, request)
    most = math.prod(shape) if in_one_piece else _stack_size(batch, settings)
    indices = [] if 0 in shape else list(cut_batch(shape, most))
    # Threads take whole stacks; any left over share the rows of each.
    n_workers = max(1, min(settings.n_threads, len(indices)))
    per_stack = settings._replace(
        n_threads=settings.n_threads // n_workers, memory_limit=settings.memory_limit // n_workers
    )
    xp = batch.place.xp
    full = map_arrays(lambda part: xp.broadcast_to(part, (*shape, *part.shape[-2:])), batch)

    def solve_stack(index: BatchIndex) -> None:
        stack = map_arrays(lambda part: stack_at(part, index), full)
        require_no_negative(stack.weights)
        for targets, problems in target_groups(stack, request.omit):
            _store(outputs, index, targets, _fit_group(problems, per_stack, request, engine))

    with np.errstate(all="ignore"), serial_blas() if n_workers > 1 else nullcontext():
        thread_map(solve_stack, indices, n_workers)
    return outputs if in_one_piece else engine.leave(outputs)


def fields_of_parts(parts: Parts, like: Problems, request: Request) -> Fields:
    """As `solve_batch`, for one problem that is solved already. Only the form of `like` counts."""
    outputs = _outputs(like, (), request)
    for part in parts:
        with np.errstate(all="ignore"):
            xp, factor = like.place.xp, part.factor
            reached = factor.targets[:, int(part.fit.origin is not None) :, :]
            total = xp.sum(reached * reached, axis=1) + factor.leftover
            found = _fields(part.fit, like.place.asarray([part.n_rows]), total, request)
            _store(outputs, (), part.targets, found)
    return outputs


def require_no_gaps(A: Array, b: Array, weights: Array | None) -> None:
    for name, array in (("A", A), ("b", b), ("weights", weights)):
        if array is not None:
            require_finite(name, array)


def require_no_negative(weights: Array | None) -> None:
    if weights is not None and namespace(weights).any(widened(weights) < 0):
        raise ValueError("weights has negative values; every weight must be at least 0.")


def _outputs(batch: Problems, shape: tuple[int, ...], request: Request) -> Fields:
    place = batch.place
    dtype = float_dtype(batch.design, batch.targets)
    by_target = (batch.targets.shape[-1],)
    by_column = (batch.design.shape[-1], *by_target)
    by_design = by_target if request.omit else (1,)
    forms = {
        "solution": (by_column, dtype),
        "intercept": (by_target, dtype),
        "residual_sum_of_squares": (by_target, dtype),
        "r_squared": (by_target, dtype),
        "rank": (by_design, place.xp.int64),
        "n_rows": (by_design, place.xp.int64),
        "condition": (by_design, dtype),
    }
    if request.standard_errors:
        forms["standard_errors"] = (by_column, dtype)
        forms["intercept_standard_error"] = (by_target, dtype)
    return {name: place.zeros((*shape, *axes), kind) for name, (axes, kind) in forms.items()}


def _fit_group(problems: Problems, settings: Settings, request: Request, engine: Engine) -> Fields:
    n_rows = rows_used(problems)
    if not request.gradients:
        fit = solve(problems, settings, engine)
        return _fields(fit, n_rows, _total_squares(problems, fit), request)
    fit = engine.leave(solve(engine.enter(map_arrays(detach, problems)), settings, engine))
    with solving(problems.place, settings):
        fit = with_gradients(problems, settings, fit, n_rows)
    return _fields(fit, n_rows, _total_squares(problems, fit), request)


def _total_squares(problems: Problems, fit: Fit) -> Array:
    """(m, k), in the fit's units: about the mean if there is an intercept, and else about 0."""
    xp = problems.place.xp
    targets = widened(problems.targets)
    targets = (targets if fit.origin is None else targets - fit.origin.targets) / fit.units.targets
    weighted, weight = targets, float(targets.shape[1])
    if problems.weights is not None:
        weights = widened(problems.weights) / fit.units.roots / fit.units.roots
        targets = xp.where(weights > 0, targets, 0.0)
        weighted, weight = targets * weights, xp.sum(weights, axis=1)
    total = xp.vecdot(weighted, targets, axis=-2)
    return total if fit.origin is None else total - xp.sum(weighted, axis=1) ** 2 / weight


def _fields(fit: Fit, n_rows: Array, total: Array, request: Request) -> Fields:
    xp = namespace(n_rows)
    solution, intercept = solution_and_intercept(fit)
    intercept = xp.where((n_rows == 0)[:, None] & ~xp.isnan(intercept), 0.0, intercept)
    squares = residual_squares(fit)
    fields = {
        "solution": solution,
        "intercept": intercept,
        "residual_sum_of_squares": squares,
        "r_squared": detach(1 - fit.squares / xp.where(total > 0, total, math.nan)),
        "rank": fit.rank[:, None],
        "n_rows": n_rows[:, None],
        "condition": xp.where(fit.rank < solution.shape[1], math.inf, fit.condition)[:, None],
    }
    if request.standard_errors:
        errors = standard_errors(fit, n_rows)
        first = int(fit.origin is not None)
        fields["standard_errors"] = errors[:, first:, :]
        fields["intercept_standard_error"] = errors[:, 0, :] if first else xp.zeros_like(intercept)
    if least := max(request.min_rows, request.omit):
        for name in fields.keys() - {"rank", "n_rows", "condition"}:
            is_short = xp.reshape(n_rows < int(least), (-1,) + (1,) * (fields[name].ndim - 1))
            fields[name] = xp.where(is_short, math.nan, fields[name])
    return fields


def _store(outputs: Fields, index: BatchIndex, targets: tuple[int, ...], found: Fields) -> None:
    """Each field found has one entry for each of `targets` on its last axis, or one for all."""
    for name, output in outputs.items():
        xp = namespace(output)
        values = xp.astype(found[name], output.dtype, copy=False)
        values = xp.reshape(values, (*output[(*index, ...)].shape[:-1], values.shape[-1]))
        if len(targets) >= output.shape[-1]:
            output[(*index, ...)] = values
        else:
            for source, target in enumerate(targets):
                output[(*index, ..., target)] = values[..., source % values.shape[-1]]


def _stack_size(batch: Problems, settings: Settings) -> int:
    """How many problems to solve at a time."""
    n_rows, n_columns = batch.design.shape[-2:]
    copies = _COPIES_TO_REFINE if settings.refine_above < math.inf else _COPIES_OF_STACK
    stack_bytes = settings.memory_limit // (copies * settings.n_threads)
    if batch.place == HOST:
        stack_bytes = min(stack_bytes, _HOST_STACK_BYTES)
    return max(1, stack_bytes // (8 * n_rows * (n_columns + batch.targets.shape[-1] + 1)))


# A ridge for each problem, or one with a gradient: dividing the weights by it makes it 1.


def read_penalties(ridge: Any, shape: tuple[int, ...], place: Place) -> Any:
    if isinstance(ridge, float):
        return ridge
    xp = place.xp
    if isinstance(ridge, list) and ridge and all(map(is_array, ridge)):
        ridge = xp.stack([place.asarray(one) for one in ridge])
    penalties = place.asarray(as_numbers("ridge", ridge, place), place.widest_float)
    own = tuple(penalties.shape)
    if len(own) > len(shape) or any(
        1 not in (a, b) and a != b for a, b in zip(own[::-1], shape[::-1], strict=False)
    ):
        raise ValueError(
            f"ridge has shape {own}, which does not fit the batch axes {shape}. To share A and b "
            "among several penalties, give them a batch axis of length 1."
        )
    if not xp.all((penalties >= 0) & xp.isfinite(penalties)):
        raise ValueError("Every value of ridge must be finite and at least 0.")
    if needs_gradient(penalties) and xp.any(penalties == 0):
        raise ValueError("A ridge that needs a gradient must be above 0. Learn its logarithm.")
    return penalties


def solve_with_penalties(
    solve: Callable[..., Fields], problem: tuple[Array, Array, Any], penalties: Array
) -> Fields:
    A, b, weights = problem
    place = place_of(A)
    xp = place.xp
    is_penalized = penalties > 0
    divisors = xp.where(is_penalized, penalties, 1.0)[..., None]
    given = (
        place.full(A.shape[-2], 1.0, divisors.dtype)
        if weights is None
        else place.asarray(weights, divisors.dtype)
    )
    found = solve(A, b, given / divisors, 1.0)
    squares = found["residual_sum_of_squares"]
    found["residual_sum_of_squares"] = xp.astype(squares * divisors, squares.dtype)
    if xp.all(is_penalized):
        return found
    plain = solve(A, b, weights, 0.0)
    by_target = is_penalized[..., None]
    return {
        name: xp.where(
            by_target[..., None] if name == "solution" else by_target, values, plain[name]
        )
        for name, values in found.items()
    }

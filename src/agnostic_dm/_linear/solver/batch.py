"""Cut a batch into stacks, solve them in threads, and collect the fields of the result.

A stack is m problems of one shape with k targets each, small enough for the memory limit.
"""

import math
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np

from ..._arrays import (
    HOST,
    Array,
    detach,
    float_dtype,
    map_arrays,
    namespace,
)
from ..._data.arrays import require_finite
from ..._engines import Engine
from ..._engines.contract.linear_problems import Fit, Problems, Settings
from ..._engines.contract.linear_rows import widened
from ..._runtime.threads import serial_blas, thread_map
from .dual import solve_dual
from .gradients import with_gradients
from .parts import Parts
from .solving import (
    residual_squares,
    rows_used,
    solution_and_intercept,
    solve,
    solver_context,
    standard_errors,
)
from .stacks import BatchIndex, cut_batch, stack_at, target_groups

# On the host, a stack is large enough to hide Python's overhead and small enough to stay in cache.
_HOST_STACK_BYTES = 8 * 2**20
# The most copies of a stack that are held at once: by QR, and by refinement.
_COPIES_OF_STACK = 12
_COPIES_TO_REFINE = 32

ResultFields = dict[str, Array]  # the fields of an `LstsqResult`, by name


class Request(NamedTuple):
    """The options of `lstsq` that are not among the solver's `Settings`."""

    omits_nan: bool  # nan_policy="omit"
    refuses_nan: bool  # nan_policy="raise"
    standard_errors: bool
    gradients: bool
    min_rows: int = 0


def solve_batch(
    batch: Problems, shape: tuple[int, ...], settings: Settings, request: Request, engine: Engine
) -> ResultFields:
    """Solve every problem of `batch`, whose batch axes broadcast to `shape`.

    Each field of the result has the axes `shape` first, and an axis of targets last.
    """
    # Autograd keeps the whole batch anyway, and the backward pass of each slice would cost as much.
    in_one_piece = request.gradients
    batch = batch if in_one_piece else engine.enter(map_arrays(detach, batch))
    outputs = _allocate_fields(batch, shape, request)
    size = math.prod(shape) if in_one_piece else stack_size(batch, settings)
    indices = [] if 0 in shape else list(cut_batch(shape, size))
    # Threads take whole stacks; any left over share the rows of each.
    n_workers = max(1, min(settings.n_threads, len(indices)))
    per_stack = settings._replace(
        n_threads=settings.n_threads // n_workers, memory_limit=settings.memory_limit // n_workers
    )
    xp = batch.place.xp
    broadcast = map_arrays(lambda part: xp.broadcast_to(part, (*shape, *part.shape[-2:])), batch)

    def solve_stack(index: BatchIndex) -> None:
        stack = map_arrays(lambda part: stack_at(part, index), broadcast)
        require_nonnegative_weights(stack.weights)
        for targets, problems in target_groups(stack, request.omits_nan):
            _store(outputs, index, targets, _solve_targets(problems, per_stack, request, engine))

    with np.errstate(all="ignore"), serial_blas() if n_workers > 1 else nullcontext():
        thread_map(solve_stack, indices, n_workers)
    return outputs if in_one_piece else engine.leave(outputs)


def fields_of_parts(parts: Parts, like: Problems, request: Request) -> ResultFields:
    """Return the fields that `solve_batch` would, for one problem that is already solved.

    Only the shapes, dtypes and place of `like` are read.
    """
    outputs = _allocate_fields(like, (), request)
    for part in parts:
        with np.errstate(all="ignore"):
            xp, factor = like.place.xp, part.factor
            projected = factor.targets[:, part.n_intercepts :, :]
            total = xp.sum(projected * projected, axis=1) + factor.leftover
            fields = _fields_of_fit(part.fit, like.place.asarray([part.n_rows]), total, request)
            _store(outputs, (), part.targets, fields)
    return outputs


def require_finite_problem(A: Array, b: Array, weights: Array | None) -> None:
    """Raise an error that names the first argument with NaN or infinity."""
    for name, array in (("A", A), ("b", b), ("weights", weights)):
        if array is not None:
            require_finite(name, array)


def require_nonnegative_weights(weights: Array | None) -> None:
    """Raise an error if any weight is below 0."""
    if weights is not None and namespace(weights).any(widened(weights) < 0):
        raise ValueError("weights has negative values; every weight must be at least 0.")


def stack_size(batch: Problems, settings: Settings) -> int:
    """Return how many problems to solve at a time."""
    n_rows, n_columns = batch.design.shape[-2:]
    copies = _COPIES_TO_REFINE if settings.refine_above < math.inf else _COPIES_OF_STACK
    stack_bytes = settings.memory_limit // (copies * settings.n_threads)
    if batch.place == HOST:
        stack_bytes = min(stack_bytes, _HOST_STACK_BYTES)
    return max(1, stack_bytes // (8 * n_rows * (n_columns + batch.targets.shape[-1] + 1)))


def _allocate_fields(batch: Problems, shape: tuple[int, ...], request: Request) -> ResultFields:
    """Allocate each field of the result, filled with zeros."""
    place = batch.place
    dtype = float_dtype(batch.design, batch.targets)
    by_target = (batch.targets.shape[-1],)
    by_column = (batch.design.shape[-1], *by_target)
    by_design = by_target if request.omits_nan else (1,)
    layouts = {
        "solution": (by_column, dtype),
        "intercept": (by_target, dtype),
        "residual_sum_of_squares": (by_target, dtype),
        "r_squared": (by_target, dtype),
        "rank": (by_design, place.xp.int64),
        "n_rows": (by_design, place.xp.int64),
        "condition": (by_design, dtype),
    }
    if request.standard_errors:
        layouts["standard_errors"] = (by_column, dtype)
        layouts["intercept_standard_error"] = (by_target, dtype)
    return {name: place.zeros((*shape, *axes), kind) for name, (axes, kind) in layouts.items()}


def _solve_targets(
    problems: Problems, settings: Settings, request: Request, engine: Engine
) -> ResultFields:
    """Solve a stack whose targets all use the same rows, and return its result fields."""
    n_rows = rows_used(problems)
    is_wide = problems.design.shape[1] < problems.design.shape[2]
    needs_factor = request.standard_errors or settings.refine_above < math.inf
    if is_wide and not needs_factor and (dual := solve_dual(problems, settings)):
        fit = dual
    elif request.gradients:
        fit = engine.leave(solve(engine.enter(map_arrays(detach, problems)), settings, engine))
        with solver_context(problems.place, settings):
            fit = with_gradients(problems, settings, fit, n_rows)
    else:
        fit = solve(problems, settings, engine)
    return _fields_of_fit(fit, n_rows, _total_squares(problems, fit), request)


def _total_squares(problems: Problems, fit: Fit) -> Array:
    """Return the (m, k) total sums of squares for R², in the fit's units.

    They are taken about the mean if there is an intercept, and about 0 otherwise.
    """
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


def _fields_of_fit(fit: Fit, n_rows: Array, total: Array, request: Request) -> ResultFields:
    """Turn a stack's fit into result fields. `total` is the (m, k) total sums of squares."""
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
        n_intercepts = int(fit.origin is not None)
        fields["standard_errors"] = errors[:, n_intercepts:, :]
        fields["intercept_standard_error"] = (
            errors[:, 0, :] if n_intercepts else xp.zeros_like(intercept)
        )
    if min_rows := max(
        request.min_rows, int(request.omits_nan)
    ):  # Omitting every row gives NaN too.
        for name in fields.keys() - {"rank", "n_rows", "condition"}:
            is_short = xp.reshape(n_rows < min_rows, (-1,) + (1,) * (fields[name].ndim - 1))
            fields[name] = xp.where(is_short, math.nan, fields[name])
    return fields


def _store(
    outputs: ResultFields, index: BatchIndex, targets: tuple[int, ...], fields: ResultFields
) -> None:
    """Write a stack's fields into the batch's `outputs`, at `index` and for these `targets`.

    The last axis of each field has an entry for each of `targets`, or one that they share.
    """
    for name, output in outputs.items():
        xp = namespace(output)
        values = xp.astype(fields[name], output.dtype, copy=False)
        values = xp.reshape(values, (*output[(*index, ...)].shape[:-1], values.shape[-1]))
        if len(targets) >= output.shape[-1]:
            output[(*index, ...)] = values
        else:
            for source, target in enumerate(targets):
                output[(*index, ..., target)] = values[..., source % values.shape[-1]]

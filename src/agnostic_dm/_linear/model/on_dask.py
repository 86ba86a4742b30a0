"""Linear models and `lstsq` on Dask arrays.

For one tall problem, each block of rows is reduced to a small triangular factor, and the factors
are merged in a tree. A batch of problems is solved block by block. A task's first argument,
`shared`, holds what is sent once to all tasks, and `start` is the position of its first row.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from ..._arrays import Array, Place, float_dtype, is_array, map_arrays, memory_limit_at, place_of
from ..._data.arrays import as_numbers, require_some_weight
from ..._data.dask_blocks import RowBlocks, read_block, survey
from ..._data.dask_tasks import fetch, merge_in_a_tree, on_host, on_one_thread, once
from ..._engines.contract.linear_problems import Problems, Settings
from ..solver.batch import (
    Request,
    ResultFields,
    fields_of_parts,
    require_finite_problem,
    require_nonnegative_weights,
)
from ..solver.merging import merge_parts
from ..solver.parts import Parts, fit_parts
from ..solver.solving import engine_for
from .fitted import FittedLinearModel
from .fitting import LinearParameters, as_linear_model, solve_rows, without_row
from .leave_one_out import (
    Candidates,
    LeaveOneOutErrors,
    Refits,
    leave_one_out_errors,
    with_best_penalty,
)
from .ridge import Spectrum
from .terms import Coding


def fit_linear_model_on_blocks(
    blocks: RowBlocks,
    kind: str | None,
    parameters: LinearParameters,
    candidates: Candidates | None = None,
) -> FittedLinearModel:
    """Fit a model to blocks of rows. With `candidates`, choose its ridge by leave-one-out."""
    example = survey(blocks, kind, parameters.reading)
    coding = Coding.learn(example.schema, parameters.fit_intercept, parameters.interactions)
    options = {"fit_intercept": parameters.fit_intercept, "rcond": parameters.rcond}

    def fit_without(row: int | None) -> Parts:
        factors = blocks.map(_fit_block, once([example, coding, parameters, row]))
        return fetch(merge_in_a_tree(merge_factors, factors, once(options), example.X))[0]

    parts = fit_without(None)
    require_some_weight(parameters.omits or parts[0].n_rows)
    engine = engine_for(blocks.place, blocks.X.shape)
    model = as_linear_model(example, coding, parameters, parts, engine.name)
    if candidates:

        def errors_of(spectrum: Spectrum, refits: Refits) -> LeaveOneOutErrors:
            shared = once([example, model, spectrum, refits])
            return fetch(merge_in_a_tree(_sum_errors, blocks.map(_validate_block, shared)))[0]

        model = with_best_penalty(model, example, parameters, candidates, errors_of, fit_without)
    return model if blocks.place.is_host else model.to(blocks.place)


def solve_tall(A: Any, b: Any, weights: Any, request: Request, **options: Any) -> ResultFields:
    """Solve one tall problem for `lstsq`. The result's fields are small, and computed at once."""
    blocks = RowBlocks.read(A, b, weights, name="A")
    design = blocks.example()
    factors = blocks.map(_factor_block, once([options, request]))
    targets = np.zeros((1, b.shape[1] if b.ndim == 2 else 1), b.dtype)
    (parts,) = fetch(merge_in_a_tree(merge_factors, factors, once(options), design))
    fields = fields_of_parts(parts, Problems(design, targets, None), request)
    return map_arrays(blocks.place.asarray, fields)


def solve_lazily(lstsq: Callable[..., Any], A: Any, b: Any, weights: Any) -> ResultFields:
    """Apply `lstsq` to each block of a batch of problems, and return fields of Dask arrays."""
    import dask.array as da

    def solve(A: Array, b: Array, weights: Array | None = None) -> ResultFields:
        return {name: v for name, v in vars(lstsq(A, b, weights=weights)).items() if is_array(v)}

    arrays = [A, b] if weights is None else [A, b, weights]
    # Solving one problem of one row shows the axes and dtype of each field.
    n_leading = A.ndim - 1  # the batch axes and the rows
    place = place_of(A._meta)
    shapes = [(1,) * min(v.ndim, n_leading) + v.shape[n_leading:] for v in arrays]
    example = solve(*(place.zeros(shape, v.dtype) for shape, v in zip(shapes, arrays, strict=True)))
    # The signature of a generalised ufunc: n rows, p columns and perhaps k targets.
    of_targets = ",k" if b.ndim == A.ndim else ""
    inputs = ["(n,p)", f"(n{of_targets})", "(n)"][: len(arrays)]
    axes = {name: "(k)" if v.ndim == n_leading else "()" for name, v in example.items()}
    axes["solution"] = axes["standard_errors"] = f"(p{of_targets})"
    outputs = [axes[name] for name in example]
    is_host = place.is_host

    def solve_block(*blocks: Array) -> tuple[Array, ...]:
        fields = tuple(solve(*blocks).values())
        return on_host(fields) if is_host else fields

    results = da.apply_gufunc(
        on_one_thread(solve_block),
        f"{','.join(inputs)}->{','.join(outputs)}",
        *arrays,
        meta=tuple(example.values()),
        allow_rechunk=True,
    )
    return dict(zip(example, results, strict=True))


def _fit_block(shared: list[Any], start: int, X: Array, y: Array, weights: Any) -> Parts:
    """Factor one block of an estimator's rows, without the row that is left out, if any."""
    example, coding, parameters, left_out = shared
    task = example.task._replace(allow_nan=bool(parameters.omits))
    data = read_block(example.schema, task, X, y, weights)
    data = data if left_out is None else without_row(data, left_out - start)
    return solve_rows(data, coding, parameters._replace(n_jobs=None), ())[0]


def _factor_block(shared: list[Any], _start: int, A: Array, b: Array, weights: Any) -> Parts:
    """Check and factor one block of the rows of `lstsq`."""
    options, request = shared
    A = as_numbers("A", A)
    place = place_of(A)
    settings = _task_settings(place, **options)
    b = place.xp.reshape(as_numbers("b", b, place), (1, A.shape[0], -1))
    weights = None if weights is None else as_numbers("weights", weights, place)[None, :, None]
    require_nonnegative_weights(weights)
    if request.refuses_nan:
        require_finite_problem(A, b, weights)
    engine = engine_for(place, A.shape)
    return fit_parts(Problems(A[None, ...], b, weights), settings, engine, request.omits_nan)


def merge_factors(options: dict[str, Any], design: Array, *parts: Parts) -> Parts:
    """Merge the fits of blocks. Only the columns and dtype of `design` are read."""
    place = place_of(parts[0][0].factor.triangle)
    settings = _task_settings(place, **options)
    engine = engine_for(place, design.shape)
    dtype = float_dtype(design)
    return reduce(lambda a, b: merge_parts(a, b, settings, engine, dtype), parts)


def _task_settings(place: Place, fit_intercept: bool, **others: Any) -> Settings:
    """Return the solver's settings inside a task, since only that knows its share of a GPU."""
    return Settings(
        fit_intercept, 1, memory_limit_at(place), keep_factor=True, qr_above=0, **others
    )


def _validate_block(
    shared: list[Any], start: int, X: Array, y: Array, weights: Any
) -> LeaveOneOutErrors:
    """Compute the leave-one-out errors of one block of rows."""
    example, model, spectrum, refits = shared
    data = read_block(example.schema, example.task, X, y, weights)
    to_block_place = place_of(data.X).asarray
    refits = [(row, penalty, map_arrays(to_block_place, refit)) for row, penalty, refit in refits]
    spectrum = map_arrays(to_block_place, spectrum)
    results = leave_one_out_errors(model, spectrum, refits, data, keeps_rows=False, start=start)
    return _sum_errors(results)


def _sum_errors(*parts: LeaveOneOutErrors) -> LeaveOneOutErrors:
    """Add up the errors of blocks, without keeping each row's residuals."""
    doubtful_rows = [row for part in parts for row in part.doubtful_rows]
    return LeaveOneOutErrors(sum(part.squares for part in parts), None, None, doubtful_rows)

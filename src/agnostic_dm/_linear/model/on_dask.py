"""Least squares on Dask arrays: a small factor for each block of rows, merged in a tree."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from ..._arrays import Array, Place, float_dtype, is_array, map_arrays, memory_limit_at, place_of
from ..._data.arrays import as_numbers, require_some_weight
from ..._data.dask_blocks import RowBlocks, read_block, survey
from ..._data.dask_tasks import fetch, merge_in_a_tree, on_host, on_one_thread, once
from ..._engines.contract.linear_problems import Problems, Settings
from ..solver.batch import Fields, Request, fields_of_parts, require_no_gaps, require_no_negative
from ..solver.merging import Parts, fit_parts, merge_parts
from ..solver.solving import engine_for
from .fitted import FittedLinearModel
from .fitting import LINEAR_READING, LinearParameters, as_linear_model, solve_rows, without_row
from .leave_one_out import Candidates, Errors, Refits, leave_one_out_errors, with_best_penalty
from .ridge import Spectrum
from .terms import Coding


def fit_linear_model_on_blocks(
    blocks: RowBlocks,
    kind: str | None,
    given: LinearParameters,
    candidates: Candidates | None = None,
) -> FittedLinearModel:
    example = survey(blocks, kind, LINEAR_READING)
    coding = Coding.learn(
        example.schema, None, intercept=given.fit_intercept, interactions=given.interactions
    )
    options = {"fit_intercept": given.fit_intercept, "rcond": given.rcond}

    def fit_without(row: int | None) -> Parts:
        factors = blocks.map(_fit_block, once([example, coding, given, row]))
        return fetch(merge_in_a_tree(_merge_factors, factors, once(options), example.X))[0]

    parts = fit_without(None)
    require_some_weight(given.omits or parts[0].n_rows)
    plane = as_linear_model(
        example, coding, given, parts, engine_for(blocks.place, blocks.X.shape).name
    )
    if candidates:

        def errors_of(spectrum: Spectrum, refits: Refits) -> Errors:
            shared = once([example, plane, spectrum, refits])
            return fetch(merge_in_a_tree(_total, blocks.map(_validate_block, shared)))[0]

        plane = with_best_penalty(plane, example, given, candidates, errors_of, fit_without)
    return plane if blocks.place.is_host else plane.to(blocks.place)


def _validate_block(shared: list[Any], start: int, X: Array, y: Array, weights: Any) -> Errors:
    example, model, spectrum, refits = shared
    data = read_block(example.schema, example.task, X, y, weights)
    here = place_of(data.X).asarray
    refits = [(row, penalty, map_arrays(here, plane)) for row, penalty, plane in refits]
    found = leave_one_out_errors(model, map_arrays(here, spectrum), refits, data, False, start)
    return _total(found)


def _total(*parts: Errors) -> Errors:
    doubts = [doubt for part in parts for doubt in part.doubts]
    return Errors(sum(part.squares for part in parts), None, None, doubts)


def _fit_block(shared: list[Any], start: int, X: Array, y: Array, weights: Any) -> Parts:
    example, coding, given, left_out = shared
    data = read_block(example.schema, example.task._replace(allow_nan=given.omits), X, y, weights)
    data = data if left_out is None else without_row(data, left_out - start)
    return solve_rows(data, coding, given._replace(n_jobs=None), ())[0]


def _task_settings(place: Place, fit_intercept: bool, **others: Any) -> Settings:
    """Made inside a task, since only that knows its share of a GPU."""
    return Settings(
        fit_intercept, 1, memory_limit_at(place), keep_factor=True, qr_above=0, **others
    )


def _merge_factors(options: dict[str, Any], design: Array, *parts: Parts) -> Parts:
    """`design` has the blocks' columns and dtype."""
    place = place_of(parts[0][0].factor.triangle)
    settings = _task_settings(place, **options)
    engine = engine_for(place, design.shape)
    dtype = float_dtype(design)
    return reduce(lambda a, b: merge_parts(a, b, settings, engine, dtype), parts)


def solve_tall(A: Any, b: Any, weights: Any, request: Request, **options: Any) -> Fields:
    """As `solve_batch`, for one problem. The results are small, and are computed at once."""
    blocks = RowBlocks.read(A, b, weights, name="A")
    design = blocks.example()
    factors = blocks.map(_factor_block, once([options, request]))
    targets = np.zeros((1, b.shape[1] if b.ndim == 2 else 1), b.dtype)
    (parts,) = fetch(merge_in_a_tree(_merge_factors, factors, once(options), design))
    fields = fields_of_parts(parts, Problems(design, targets, None), request)
    return map_arrays(blocks.place.asarray, fields)


def _factor_block(shared: list[Any], _start: int, A: Array, b: Array, weights: Any) -> Parts:
    options, request = shared
    A = as_numbers("A", A)
    place = place_of(A)
    settings = _task_settings(place, **options)
    b = place.xp.reshape(as_numbers("b", b, place), (1, A.shape[0], -1))
    weights = None if weights is None else as_numbers("weights", weights, place)[None, :, None]
    require_no_negative(weights)
    if request.refuse_gaps:
        require_no_gaps(A, b, weights)
    engine = engine_for(place, A.shape)
    return fit_parts(Problems(A[None, ...], b, weights), settings, engine, request.omit)


def solve_lazily(lstsq: Callable[..., Any], A: Any, b: Any, weights: Any) -> Fields:
    """A batch: each block of problems goes to `lstsq`, and the fields are Dask arrays."""
    import dask.array as da

    def solve(A: Array, b: Array, weights: Array | None = None) -> Fields:
        return {name: v for name, v in vars(lstsq(A, b, weights=weights)).items() if is_array(v)}

    arrays = [A, b] if weights is None else [A, b, weights]
    # Solving one problem of one row shows the form of each field.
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
    says_numpy = place.is_host

    def solve_block(*blocks: Array) -> tuple[Array, ...]:
        fields = tuple(solve(*blocks).values())
        return on_host(fields) if says_numpy else fields

    found = da.apply_gufunc(
        on_one_thread(solve_block),
        f"{','.join(inputs)}->{','.join(outputs)}",
        *arrays,
        meta=tuple(example.values()),
        allow_rechunk=True,
    )
    return dict(zip(example, found, strict=True))

"""Fitting a plane to a dataset, or adding rows to one."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import nnls

from ..._arrays import (
    HOST,
    Array,
    exact_matmul,
    float_dtype,
    memory_limit_at,
    namespace,
    place_of,
    require_memory,
    to_numpy,
)
from ..._arrays.sparse import SparseTable
from ..._data.dataset import NUMBERS, Dataset, Task, read_dataset
from ..._data.dropped_rows import fill_dropped_targets
from ..._data.learning import Reading
from ..._data.schema import REFUSED
from ..._data.targets import decode_labels
from ..._engines.contract.linear_problems import Problems, Settings
from ..._runtime.threads import spans
from ..solver.merging import Part, Parts, fit_parts, fullest, merge_parts
from ..solver.solving import MOST_INFLATION, engine_for, solution_and_intercept
from .class_weights import weigh_classes
from .fitted import NO_ROWS_LEFT, FittedLinearModel, Penalty, Plane, signed_scores
from .reading import read_more, refuse_gaps, with_known_categories
from .ridge import with_ridge
from .terms import MOST_INDICATORS, Coding, read_interactions

# Least squares with no slope below 0. The small factor stands in for the rows.


def with_positive_slopes(part: Part, alphas: tuple[float, ...]) -> Part:
    """Only its coefficients and intercept change."""
    fit = part.fit
    if not part.n_rows:
        return part
    triangle, targets, units = (
        to_numpy(values)[0].astype(np.float64)
        for values in (part.factor.triangle, part.factor.targets, fit.units.targets)
    )
    first = int(fit.origin is not None)
    centred = triangle[first:, first:]
    scales = np.abs(centred).max(axis=0, initial=0)
    scales[scales == 0] = 1
    coefficients = np.zeros((triangle.shape[1], targets.shape[1]))
    for target in range(targets.shape[1] if len(centred) else 0):
        penalty = np.diag(
            np.sqrt(alphas[part.targets[target]]) / float(fit.units.roots[0, 0, 0]) / scales
        )
        wanted = np.append(targets[first:, target], np.zeros(len(penalty)))
        coefficients[first:, target] = (
            nnls(np.vstack([centred / scales, penalty]), wanted)[0] / scales
        )
    if first:
        coefficients[0] = (targets[0] - triangle[0, 1:] @ coefficients[1:]) / triangle[0, 0]
    found = place_of(fit.coefficients).asarray((coefficients * units)[None], fit.coefficients.dtype)
    return part._replace(fit=fit._replace(coefficients=found, intercept=None))


LINEAR_READING = Reading(declared_order=True, unseen=REFUSED, both_booleans=True)
# With up to this many values, QR and refinement take a few milliseconds, and are always used.
_SMALL_VALUES = 2**15


class LinearParameters(NamedTuple):
    """Checked."""

    fit_intercept: bool
    omits: bool  # whether incomplete rows are left out
    n_jobs: int | None
    rcond: float | None = None
    positive: bool = False
    interactions: Any = None  # as given, since only a schema can check them
    alphas: tuple[float, ...] = ()  # of a ridge model


def fit_linear_model(data: Dataset, given: LinearParameters) -> FittedLinearModel:
    used = None
    if given.omits and any(column.categories for column in data.schema.columns):
        has_target = ~np.isnan(data.y.reshape(len(data.X), -1)).all(axis=1)
        has_weight = True if data.weights is None else data.weights > 0
        used = data.X[has_target & has_weight & ~np.isnan(data.X).any(axis=1)]
    coding = Coding.learn(
        data.schema, used, intercept=given.fit_intercept, interactions=given.interactions
    )
    return as_linear_model(data, coding, given, *solve_rows(data, coding, given, None))


def add_rows(
    model: FittedLinearModel | None, X: Any, y: Any, sample_weight: Any, given: LinearParameters
) -> FittedLinearModel:
    if model is None:  # Later chunks may hold any category that this one's dtypes declare.
        reading = replace(LINEAR_READING, keep_categories=lambda counts, _: counts >= 0)
        task = Task(NUMBERS, allow_nan=given.omits)
        data = read_dataset(X, *fill_dropped_targets(y, sample_weight, task), task, reading)
        coding = Coding.learn(
            data.schema, None, intercept=given.fit_intercept, interactions=given.interactions
        )
        return as_linear_model(data, coding, given, *solve_rows(data, coding, given, ()))
    data = read_more(model, X, y, sample_weight, given.omits)
    if given.fit_intercept != (model.parts[0].fit.origin is not None):
        raise ValueError("fit_intercept has changed. Set it back, or start anew with fit.")
    if read_interactions(given.interactions, model.schema) != model.interactions:
        raise ValueError("interactions have changed. Set them back, or start anew with fit.")
    return as_linear_model(
        data, model.coding, given, *solve_rows(data, model.coding, given, model.parts)
    )


def solve_rows(
    data: Dataset, coding: Coding, given: LinearParameters, earlier: Parts | None
) -> tuple[Parts, str]:
    """The fit and its engine. With `earlier`, even if empty, the rows are a stream's chunk."""
    if isinstance(data.X, SparseTable):
        return _solve_sparse_rows(data, coding, given, earlier)
    place = place_of(data.X)
    data = data._replace(X=with_known_categories(data.X, data.weights, coding))
    if data.schema.named:
        refuse_gaps(data.X, data.schema, given.omits)
    design = coding.design(data.X)
    targets = place.xp.reshape(data.y, (1, design.shape[0], -1))
    if data.classes is not None:
        n_rows, n_classes = design.shape[0], data.classes.shape[0]
        what = f"the indicators of {n_classes:,} classes in {n_rows:,} rows"
        require_memory(place, n_rows * n_classes, what, "Merge classes, or use a regressor")
        targets = targets == place.arange(n_classes)
    engine = engine_for(place, tuple(design.shape), given.n_jobs)
    is_small = design.shape[0] * (design.shape[1] + targets.shape[2]) <= _SMALL_VALUES
    careful_above = 0 if is_small else MOST_INFLATION
    settings = Settings(
        given.fit_intercept,
        engine.n_threads,
        engine.memory_limit,
        rcond=given.rcond,
        keep_factor=True,
        qr_above=careful_above if earlier is None else 0,
        refine_above=careful_above if earlier is None and not given.alphas else math.inf,
    )
    weights = None if data.weights is None else data.weights[None, :, None]
    problem = engine.enter(Problems(design[None, ...], targets, weights))
    parts = fit_parts(problem, settings, engine, given.omits)
    xp = engine.place.xp
    if not all(xp.all(xp.isfinite(part.fit.coefficients)) for part in parts):
        refuse_gaps(data.X, data.schema, given.omits)
        raise ValueError("The fit overflows the range of floating point. Rescale X or y.")
    if earlier:
        dtype = float_dtype(problem.design)
        parts = merge_parts(engine.enter(earlier), parts, settings, engine, dtype)
    return engine.leave(parts), engine.name


def without_row(data: Dataset, row: int) -> Dataset:
    """The row gets weight 0. A position outside `data` changes nothing."""
    place = place_of(data.X)
    n_rows = data.X.shape[0]
    weights = place.full(n_rows, 1.0, place.widest_float) if data.weights is None else data.weights
    return data._replace(weights=place.xp.where(place.arange(n_rows) == row, 0.0, weights))


def _solve_sparse_rows(
    data: Dataset, coding: Coding, given: LinearParameters, earlier: Parts | None
) -> tuple[Parts, str]:
    """Dense blocks, as a stream."""
    n_rows, n_columns = data.X.shape
    if min(n_rows, n_columns) * n_columns > MOST_INDICATORS**2:
        raise ValueError(
            f"X has {n_columns:,} columns, and its dense factor would have over "
            f"{MOST_INDICATORS**2:,} values. Keep fewer columns, as TruncatedSVD and "
            "SelectKBest do, or use scikit-learn's iterative solver."
        )
    refuse_gaps(data.X, data.schema, given.omits)
    # With fewer rows than this, merging a block's factor would cost more than making it.
    blocks = spans(n_rows, max(memory_limit_at(HOST) // (32 * n_columns), 2 * n_columns))
    parts = earlier if len(blocks) == 1 else earlier or ()
    for rows in blocks:
        weights = None if data.weights is None else data.weights[rows]
        block = data._replace(X=data.X[rows, :], y=data.y[rows], weights=weights)
        parts, engine = solve_rows(block, coding, given, parts)
    assert parts is not None
    return parts, engine


def as_linear_model(
    data: Dataset, coding: Coding, given: LinearParameters, parts: Parts, engine: str
) -> FittedLinearModel:
    """Of the rows and targets only the form counts."""
    xp = namespace(data.X)
    classes = data.classes
    if classes is not None:
        classes, parts = _without_absent_classes(classes, parts)
    for part in parts:
        _refuse_underflow(part)
    plane, intercept = _plane_and_intercept(
        _constrained(parts, given, float_dtype(data.X), classes)
    )
    dtype = float_dtype(data.X, data.y) if data.classes is None else float_dtype(data.X)
    slopes = plane.slopes
    if given.alphas and classes is not None:
        slopes, intercept = signed_scores(slopes), signed_scores(intercept)
    coefficients = xp.astype(slopes.mT, dtype)
    intercept = xp.astype(intercept, dtype)
    is_one_number = data.classes is None and data.y.ndim == 1
    return FittedLinearModel(
        schema=data.schema,
        engine=engine,
        classes=classes,
        coefficients=coefficients[0, :]
        if is_one_number or slopes.shape != plane.slopes.shape
        else coefficients,
        intercept=intercept[0] if is_one_number else intercept,
        plane=plane,
        parts=parts,
        is_positive=given.positive,
        penalty=Penalty(given.alphas) if given.alphas else None,
        interactions=coding.interactions,
        coded_categories=coding.categories,
        indicated_categories=coding.indicated,
    )


def ridge_model(part: Part, alpha: float, dtype: Any, n_jobs: int | None) -> Plane:
    """All the part's targets under one penalty. `dtype` is that of the rows."""
    alphas = (alpha,) * (max(part.targets) + 1)
    return _plane_and_intercept((with_ridge(part, alphas, dtype, n_jobs),))[0]


def _constrained(parts: Parts, given: LinearParameters, dtype: Any, classes: Array | None) -> Parts:
    n_targets = sum(len(part.targets) for part in parts)
    if len(given.alphas) > 1 and (len(given.alphas) != n_targets or classes is not None):
        raise ValueError(
            f"alpha has {len(given.alphas)} penalties. Pass one, or one for each numeric target; "
            "to choose among several, use the CV estimators."
        )
    alphas = given.alphas if given.alphas[1:] else (given.alphas or (0.0,)) * n_targets
    if given.positive:
        return tuple(with_positive_slopes(part, alphas) for part in parts)
    return (
        tuple(with_ridge(part, alphas, dtype, given.n_jobs) for part in parts)
        if any(alphas)
        else parts
    )


def _without_absent_classes(classes: Array, parts: Parts) -> tuple[Array, Parts]:
    """A class that only omitted or weightless rows have was fitted to an indicator of zeros."""
    (part,) = parts
    if not part.n_rows:
        raise ValueError(NO_ROWS_LEFT)
    xp = namespace(part.fit.squares)
    is_present = xp.any(part.factor.targets[0, ...] != 0, axis=0) | (part.fit.squares[0, :] > 0)
    if part.fit.origin is not None:
        is_present = is_present | (part.fit.origin.targets[0, 0, :] != 0)
    present = np.flatnonzero(to_numpy(is_present))
    if len(present) == classes.shape[0]:
        return classes, parts
    part = part.only(tuple(present.tolist()))._replace(targets=tuple(range(len(present))))
    return decode_labels(classes, present), (part,)


def _refuse_underflow(part: Part) -> None:
    """A slope is about a target's spread over a column's. Below the floats it would pass for 0."""
    xp = namespace(part.fit.squares)
    first = int(part.fit.origin is not None)
    widest = xp.max(xp.abs(part.factor.triangle[0, :, first:]))
    spreads = xp.max(xp.abs(part.factor.targets), axis=1) * part.fit.units.targets[:, 0, :]
    with np.errstate(all="ignore"):
        is_lost = (spreads > 0) & (spreads / widest < xp.finfo(spreads.dtype).smallest_normal)
    if xp.any(is_lost):
        raise ValueError("The slopes underflow the range of floating point. Rescale X or y.")


def _plane_and_intercept(parts: Parts) -> tuple[Plane, Array]:
    """The parts' targets side by side; NaN for those without rows.

    Each part has its own origin. The plane goes through that of the part with the most rows.
    """
    place = place_of(parts[0].fit.squares)
    origin = fullest(parts).fit.origin
    xp = place.xp
    columns = []
    for part in parts:
        slopes, intercept = (values[0, ...] for values in solution_and_intercept(part.fit))
        point = xp.zeros_like(slopes[:, 0])
        height = intercept
        if origin is not None and part.fit.origin is not None:
            point = origin.design[0, 0, :]
            own_point, own_height = part.fit.origin
            rise = exact_matmul((point - own_point)[0, ...], slopes)
            height = own_height[0, ...] + (part.fit.coefficients[0, :1, :] + rise)
        stacked = xp.concat([intercept[None, :], xp.reshape(height, (1, -1)), slopes])
        columns.append(stacked if part.n_rows else xp.full_like(stacked, math.nan))
    order = np.argsort([target for part in parts for target in part.targets])
    joined = xp.take(xp.concat(columns, axis=1), place.asarray(order), axis=1)
    return Plane(point, joined[1, :], joined[2:, :]), joined[0, :]


# Reading a linear model's training data, with the weights of its classes.


def read_training(
    X: Any,
    y: Any,
    sample_weight: Any,
    kind: str | None,
    *,
    omits: bool = False,
    class_weight: Any = None,
) -> tuple[Dataset, Array | None]:
    """The data, whose weights include the classes' factors; and the weights without them."""
    task = Task(kind, allow_nan=omits)
    y, sample_weight = fill_dropped_targets(y, sample_weight, task)
    data = read_dataset(X, y, sample_weight, task, LINEAR_READING)
    if class_weight is None:
        return data, data.weights
    weights = weigh_classes(data, class_weight)
    has_levels = any(column.categories for column in data.schema.columns)
    if has_levels and namespace(weights).any(weights == 0):  # Such rows give no level.
        return read_dataset(X, y, weights, task, LINEAR_READING), data.weights
    return data._replace(weights=weights), data.weights

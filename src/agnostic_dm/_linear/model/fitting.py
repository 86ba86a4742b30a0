"""Fit a linear model to a dataset, or add rows to a fitted one.

A fit has three steps. A `Coding` turns the columns into the terms of a design. `solve_rows` solves
that design and keeps its triangular factor. `as_linear_model` applies any ridge penalty or
positivity constraint to the factor, and builds the `FittedLinearModel`.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..._arrays import (
    HOST,
    Array,
    Place,
    exact_matmul,
    float_dtype,
    memory_limit_at,
    namespace,
    place_of,
    require_memory,
    to_numpy,
)
from ..._arrays.sparse import SparseTable
from ..._data.class_weights import weigh_classes
from ..._data.dataset import NUMBERS, Dataset, Task, read_dataset
from ..._data.dropped_rows import fill_dropped_targets
from ..._data.learning import Reading
from ..._data.schema import REFUSED
from ..._data.targets import decode_labels
from ..._engines.contract.linear_problems import Problems, Settings
from ..._runtime.threads import spans, thread_count
from ..solver.merging import merge_parts
from ..solver.parts import Part, Parts, fit_parts, part_with_most_rows
from ..solver.solving import MOST_INFLATION, engine_for, solution_and_intercept
from .fitted import NO_ROWS_LEFT, FittedLinearModel, Penalty, Plane, signed_scores
from .reading import read_further_rows, refuse_gaps, with_known_categories
from .ridge import with_positive_slopes, with_ridge
from .sparse_ridge import MOST_SPARSE_COLUMNS_TO_FACTOR, sparse_ridge
from .terms import MOST_INDICATORS, Coding, read_interactions

# With up to this many values, QR and refinement take a few milliseconds, and are always used.
_SMALL_VALUES = 2**15


class LinearParameters(NamedTuple):
    """A linear estimator's parameters, after their checks."""

    fit_intercept: bool
    omits: bool | None  # whether rows with NaN are left out; None if there is no `nan_policy`
    n_jobs: int | None
    categorical_features: Any = None  # unchecked until the columns are known
    rcond: float | None = None
    positive: bool = False
    interactions: Any = None  # unchecked too
    alphas: tuple[float, ...] = ()  # the ridge penalty: none, one, or one for each target

    @property
    def reading(self) -> Reading:
        return Reading(
            self.categorical_features, declared_order=True, unseen=REFUSED, both_booleans=True
        )


def read_training(
    X: Any,
    y: Any,
    sample_weight: Any,
    kind: str | None,
    parameters: LinearParameters,
    class_weight: Any = None,
    *,
    balances_weights: bool = False,
) -> tuple[Dataset, Array | None]:
    """Read the training data, and multiply the rows' weights by those of their classes.

    The second result is the rows' weights before that multiplication. "balanced" evens out the
    classes' numbers of rows or, with `balances_weights`, their total weights.
    """
    task = Task(kind, allow_nan=bool(parameters.omits))
    y, sample_weight = fill_dropped_targets(y, sample_weight, task)
    data = read_dataset(X, y, sample_weight, task, parameters.reading)
    if class_weight is None:
        return data, data.weights
    weights = weigh_classes(
        data, class_weight, by_weight=balances_weights, ignore_weightless=True
    ).weights
    if data.schema.coded and namespace(weights).any(weights == 0):
        # Read X again, since a level that only weightless rows have gets no term.
        return read_dataset(X, y, weights, task, parameters.reading), data.weights
    return data._replace(weights=weights), data.weights


def fit_linear_model(data: Dataset, parameters: LinearParameters) -> FittedLinearModel:
    """Fit a model to rows in memory. A level that only omitted rows have gets no term."""
    used = _levels_in_use(data) if parameters.omits else {}
    coding = Coding.learn(data.schema, parameters.fit_intercept, parameters.interactions, used)
    is_wide = isinstance(data.X, SparseTable) and data.X.shape[1] > MOST_SPARSE_COLUMNS_TO_FACTOR
    is_ridge = min(parameters.alphas, default=0) > 0 and not parameters.positive
    if is_wide and is_ridge and coding.is_plain and (model := _iterate(data, coding, parameters)):
        return model
    return as_linear_model(data, coding, parameters, *solve_rows(data, coding, parameters, None))


def _iterate(
    data: Dataset, coding: Coding, parameters: LinearParameters
) -> FittedLinearModel | None:
    """Fit a ridge to a sparse table without a factor. Return None if that does not converge."""
    refuse_gaps(data.X, data.schema, parameters.omits)
    targets, classes = data.y.reshape(len(data.y), -1), data.classes
    if classes is not None:
        present = np.unique(data.y if data.weights is None else data.y[data.weights > 0])
        _require_memory_for_indicators(HOST, len(targets), len(present))
        targets, classes = targets == present, decode_labels(classes, present)
    alphas = np.array(_alphas_by_target(parameters, targets.shape[1], classes))
    n_threads = thread_count(parameters.n_jobs)
    plane = sparse_ridge(data.X, targets, data.weights, alphas, parameters.fit_intercept, n_threads)
    if plane is None:
        return None
    data = data._replace(classes=classes)
    return _with_coefficients(data, coding, parameters, (plane, plane.height), (), "portable")


def _require_memory_for_indicators(place: Place, n_rows: int, n_classes: int) -> None:
    what = f"the indicators of {n_classes:,} classes in {n_rows:,} rows"
    require_memory(place, n_rows * n_classes, what, "Merge classes, or use a regressor")


def _levels_in_use(data: Dataset) -> dict[int, tuple[int, ...]]:
    """Return each nominal column's levels among the rows that are complete and have weight."""
    nominal = [index for index, column in data.schema.coded.items() if column.categories]
    if not nominal:
        return {}
    xp, rows = namespace(data.X), data.X[:, :]
    targets = xp.reshape(data.y, (rows.shape[0], -1))
    is_used = xp.all(rows == rows, axis=1) & xp.any(targets == targets, axis=1)
    is_used = is_used if data.weights is None else is_used & (data.weights > 0)
    found = {index: to_numpy(xp.unique_values(rows[:, index][is_used])) for index in nominal}
    return {index: tuple(sorted(map(int, codes))) for index, codes in found.items() if len(codes)}


def add_rows(
    model: FittedLinearModel | None,
    X: Any,
    y: Any,
    sample_weight: Any,
    parameters: LinearParameters,
) -> FittedLinearModel:
    """Return the model of the earlier rows and this chunk. `model` is None for the first chunk."""
    if model is None:  # Later chunks may hold any category that this one's dtypes declare.
        reading = replace(parameters.reading, keep_categories=lambda counts, _: counts >= 0)
        task = Task(NUMBERS, allow_nan=bool(parameters.omits))
        data = read_dataset(X, *fill_dropped_targets(y, sample_weight, task), task, reading)
        coding = Coding.learn(data.schema, parameters.fit_intercept, parameters.interactions)
        return as_linear_model(data, coding, parameters, *solve_rows(data, coding, parameters, ()))
    data = read_further_rows(model, X, y, sample_weight, bool(parameters.omits))
    if parameters.fit_intercept != bool(model.parts[0].n_intercepts):
        raise ValueError("fit_intercept has changed. Set it back, or start anew with fit.")
    if read_interactions(parameters.interactions, model.schema) != model.interactions:
        raise ValueError("interactions have changed. Set them back, or start anew with fit.")
    parts, engine = solve_rows(data, model.coding, parameters, model.parts)
    return as_linear_model(data, model.coding, parameters, parts, engine)


def solve_rows(
    data: Dataset, coding: Coding, parameters: LinearParameters, earlier: Parts | None
) -> tuple[Parts, str]:
    """Solve the least-squares problem of `data`, and return its fit and the engine's name.

    `earlier` is None if these are all the rows. Otherwise they are a chunk of a stream, and are
    merged with the fit in `earlier`, which is empty for the first chunk. A chunk is always factored
    by QR, and is not refined.
    """
    if isinstance(data.X, SparseTable):
        return _solve_sparse_rows(data, coding, parameters, earlier)
    place = place_of(data.X)
    data = data._replace(X=with_known_categories(data.X, data.weights, coding))
    if data.schema.named:
        refuse_gaps(data.X, data.schema, parameters.omits)
    design = coding.design(data.X)
    targets = place.xp.reshape(data.y, (1, design.shape[0], -1))
    if data.classes is not None:
        _require_memory_for_indicators(place, design.shape[0], data.classes.shape[0])
        targets = targets == place.arange(data.classes.shape[0])

    engine = engine_for(place, tuple(design.shape), parameters.n_jobs)
    is_small = design.shape[0] * (design.shape[1] + targets.shape[2]) <= _SMALL_VALUES
    max_inflation = 0 if is_small else MOST_INFLATION
    settings = Settings(
        parameters.fit_intercept,
        engine.n_threads,
        engine.memory_limit,
        rcond=parameters.rcond,
        keep_factor=True,
        qr_above=max_inflation if earlier is None else 0,
        refine_above=max_inflation if earlier is None and not parameters.alphas else math.inf,
    )
    weights = None if data.weights is None else data.weights[None, :, None]
    problem = engine.enter(Problems(design[None, ...], targets, weights))
    parts = fit_parts(problem, settings, engine, bool(parameters.omits))
    xp = engine.place.xp
    if not all(xp.all(xp.isfinite(part.fit.coefficients)) for part in parts):
        refuse_gaps(data.X, data.schema, parameters.omits)
        raise ValueError("The fit overflows the range of floating point. Rescale X or y.")
    if earlier:
        dtype = float_dtype(problem.design)
        parts = merge_parts(engine.enter(earlier), parts, settings, engine, dtype)
    return engine.leave(parts), engine.name


def _solve_sparse_rows(
    data: Dataset, coding: Coding, parameters: LinearParameters, earlier: Parts | None
) -> tuple[Parts, str]:
    """Solve a sparse table as a stream of dense blocks of rows."""
    n_rows, n_columns = data.X.shape
    if min(n_rows, n_columns) * n_columns > MOST_INDICATORS**2:
        raise ValueError(
            f"X has {n_columns:,} columns, and its dense factor would have over "
            f"{MOST_INDICATORS**2:,} values. Keep fewer columns, as SelectKBest does; or use "
            "Ridge or RidgeClassifier without positive=True, levels or interactions, and with an "
            "alpha large enough for their iterations to converge."
        )
    refuse_gaps(data.X, data.schema, parameters.omits)
    # With fewer rows than this, merging a block's factor would cost more than making it.
    blocks = spans(n_rows, max(memory_limit_at(HOST) // (32 * n_columns), 2 * n_columns))
    parts = earlier if len(blocks) == 1 else earlier or ()
    for rows in blocks:
        weights = None if data.weights is None else data.weights[rows]
        block = data._replace(X=data.X[rows, :], y=data.y[rows], weights=weights)
        parts, engine = solve_rows(block, coding, parameters, parts)
    assert parts is not None
    return parts, engine


def without_row(data: Dataset, row: int) -> Dataset:
    """Give one row the weight 0. A position outside `data` changes nothing."""
    place = place_of(data.X)
    n_rows = data.X.shape[0]
    weights = place.full(n_rows, 1.0, place.widest_float) if data.weights is None else data.weights
    return data._replace(weights=place.xp.where(place.arange(n_rows) == row, 0.0, weights))


def as_linear_model(
    data: Dataset, coding: Coding, parameters: LinearParameters, parts: Parts, engine: str
) -> FittedLinearModel:
    """Build the fitted model from solved parts. Only the shapes and dtypes of X and y are read."""
    classes = data.classes
    if classes is not None:
        classes, parts = _without_absent_classes(classes, parts)
    for part in parts:
        _refuse_underflow(part)
    constrained = _constrained(parts, parameters, float_dtype(data.X), classes)
    data, solution = data._replace(classes=classes), _join_coefficients(constrained)
    return _with_coefficients(data, coding, parameters, solution, parts, engine)


def _with_coefficients(
    data: Dataset,
    coding: Coding,
    parameters: LinearParameters,
    solution: tuple[Plane, Array],
    parts: Parts,
    engine: str,
) -> FittedLinearModel:
    """Build the model of a plane and its intercepts, with `coef_` as scikit-learn shapes it."""
    xp, classes, (centred, intercept) = namespace(data.X), data.classes, solution
    dtype = float_dtype(data.X, data.y) if data.classes is None else float_dtype(data.X)
    slopes = centred.slopes
    if parameters.alphas and classes is not None:
        slopes, intercept = signed_scores(slopes), signed_scores(intercept)
    coefficients = xp.astype(slopes.mT, dtype)
    intercept = xp.astype(intercept, dtype)
    is_single_target = data.classes is None and data.y.ndim == 1
    is_two_class_ridge = slopes.shape != centred.slopes.shape
    return FittedLinearModel(
        schema=data.schema,
        engine=engine,
        classes=classes,
        coefficients=coefficients[0, :] if is_single_target or is_two_class_ridge else coefficients,
        intercept=intercept[0] if is_single_target else intercept,
        plane=centred,
        parts=parts,
        is_positive=parameters.positive,
        penalty=Penalty(parameters.alphas) if parameters.alphas else None,
        interactions=coding.interactions,
        coded_categories=coding.categories,
        indicated_categories=coding.indicated,
    )


def ridge_coefficients(part: Part, alpha: float, dtype: Any, n_jobs: int | None) -> Plane:
    """Return the coefficients of all the part's targets under one ridge penalty.

    `dtype` is that of the rows.
    """
    alphas = (alpha,) * (max(part.targets) + 1)
    return _join_coefficients((with_ridge(part, alphas, dtype, n_jobs),))[0]


def _constrained(
    parts: Parts, parameters: LinearParameters, dtype: Any, classes: Array | None
) -> Parts:
    """Solve each part again under the ridge penalty or `positive=True`, if there is either."""
    alphas = _alphas_by_target(parameters, sum(len(part.targets) for part in parts), classes)
    if parameters.positive:
        return tuple(with_positive_slopes(part, alphas) for part in parts)
    if any(alphas):
        return tuple(with_ridge(part, alphas, dtype, parameters.n_jobs) for part in parts)
    return parts


def _alphas_by_target(
    parameters: LinearParameters, n_targets: int, classes: Array | None
) -> tuple[float, ...]:
    alphas = parameters.alphas or (0.0,)
    if len(alphas) > 1 and (len(alphas) != n_targets or classes is not None):
        raise ValueError(
            f"alpha has {len(alphas)} penalties. Pass one, or one for each numeric "
            "target; to choose among several, use the CV estimators."
        )
    return alphas * n_targets if len(alphas) == 1 else alphas


def _without_absent_classes(classes: Array, parts: Parts) -> tuple[Array, Parts]:
    """Drop each class that only omitted or weightless rows have. Its indicator was all zeros."""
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
    part = part.select_targets(tuple(present.tolist()))._replace(targets=tuple(range(len(present))))
    return decode_labels(classes, present), (part,)


def _refuse_underflow(part: Part) -> None:
    """Raise an error if a slope may be too small for a float, and so would pass for 0.

    A slope is about the size of a target's spread divided by a column's spread.
    """
    xp = namespace(part.fit.squares)
    n_intercepts = part.n_intercepts
    widest = xp.max(xp.abs(part.factor.triangle[0, :, n_intercepts:]))
    spreads = xp.max(xp.abs(part.factor.targets), axis=1) * part.fit.units.targets[:, 0, :]
    with np.errstate(all="ignore"):
        is_lost = (spreads > 0) & (spreads / widest < xp.finfo(spreads.dtype).smallest_normal)
    if xp.any(is_lost):
        raise ValueError("The slopes underflow the range of floating point. Rescale X or y.")


def _join_coefficients(parts: Parts) -> tuple[Plane, Array]:
    """Join the parts' coefficients in the order of the targets, with the (targets,) intercepts.

    Each part was centred on its own point. The result is centred on that of the part with the most
    rows. A target without rows gets NaN.
    """
    place = place_of(parts[0].fit.squares)
    origin = part_with_most_rows(parts).fit.origin
    xp = place.xp
    columns = []
    for part in parts:
        slopes, intercept = (values[0, ...] for values in solution_and_intercept(part.fit))
        point = xp.zeros_like(slopes[:, 0])
        height = intercept
        if origin is not None and part.fit.origin is not None:
            point = origin.design[0, 0, :]
            part_point, part_height = part.fit.origin
            rise = exact_matmul((point - part_point)[0, ...], slopes)
            height = part_height[0, ...] + (part.fit.coefficients[0, :1, :] + rise)
        stacked = xp.concat([intercept[None, :], xp.reshape(height, (1, -1)), slopes])
        columns.append(stacked if part.n_rows else xp.full_like(stacked, math.nan))
    order = np.argsort([target for part in parts for target in part.targets])
    joined = xp.take(xp.concat(columns, axis=1), place.asarray(order), axis=1)
    return Plane(point, joined[1, :], joined[2:, :]), joined[0, :]

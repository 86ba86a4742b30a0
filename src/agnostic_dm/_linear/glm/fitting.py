"""Fit one generalised linear model to a table, in memory or on Dask."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ..._arrays import Array, Place, float_dtype, is_dask, namespace, place_of, to_numpy
from ..._data.dask_blocks import RowBlocks, survey
from ..._data.dataset import CLASSES, NUMBERS, Dataset
from ..._data.targets import decode_labels
from ..._runtime.callers import caller_stacklevel
from ..model.fitted import Plane
from ..model.fitting import LinearParameters, read_training
from ..model.terms import Coding
from ..solver.parts import Part
from ..solver.solving import engine_for
from .curvature import Curvature
from .descent import (
    CONVERGED,
    SEPARATED,
    UNFINISHED,
    Solution,
    Start,
    Stopping,
    descend,
    find_start,
)
from .families import Family
from .fitted import FittedGlm, Search, Statistics, one_target
from .reweighting import SEPARATED_FROM, Progress, as_coefficients, reweight, working_rows
from .tables import Block, InMemory, OnDask, Predictor, Source, Table, times


class Training(NamedTuple):
    """The training data after it has been read."""

    data: Dataset  # on Dask, one row that shows the schema, the classes and the dtypes
    source: Source
    table: Table
    # Returns the table with each row's weight multiplied by a factor, as for a fold.
    times_weights: Callable[[np.ndarray], Table]
    place: Place  # of the model
    engine: str


def read_rows(
    arguments: Block, family: Family | None, parameters: LinearParameters, class_weight: Any = None
) -> Training:
    """Read the arguments of `fit`. `family` is None for classes, whose number decides it."""
    X, y, sample_weight, offset = arguments
    kind = NUMBERS if family else CLASSES
    blocks = RowBlocks.read(X, y, sample_weight, offset) if is_dask(X) else None
    if blocks is None:
        data, _ = read_training(
            X, y, sample_weight, kind, parameters, class_weight, balances_weights=True
        )
        data = data._replace(y=one_target(data.y)) if family else _with_present_classes(data)
    elif class_weight is not None:
        raise ValueError("class_weight has no Dask form. Weigh the classes by sample_weight.")
    else:
        data = survey(blocks, kind, parameters.reading)
        if blocks.y.ndim > 1:
            raise ValueError("y must be a 1d array on Dask. Pass y[:, 0].")
    if data.classes is not None and data.classes.shape[0] < 2:
        raise ValueError("y has only one class among its rows with weight. Pass two or more.")
    family = family or Family.of_classes(len(to_numpy(data.classes)))
    coding = Coding.learn(data.schema, parameters.fit_intercept, parameters.interactions)
    source = Source(family, coding, parameters)
    if blocks is not None:
        on_dask = OnDask(blocks, data, source)
        engine = engine_for(blocks.place, blocks.X.shape).name
        return Training(data, source, on_dask, on_dask.times_weights, blocks.place, engine)
    place = place_of(data.y)

    def times_weights(factors: np.ndarray) -> Table:
        weights = place.asarray(factors, place.widest_float)
        weights = weights if data.weights is None else weights * data.weights
        return InMemory(source.read(data._replace(weights=weights), offset), source)

    table = InMemory(source.read(data, offset), source)
    return Training(data, source, table, times_weights, place, table.engine.name)


def _with_present_classes(data: Dataset) -> Dataset:
    """Drop each class that only rows without weight have."""
    if data.weights is None:
        return data
    xp = namespace(data.y)
    present = xp.sort(xp.unique_values(data.y[data.weights > 0]))
    positions = xp.searchsorted(present[:-1], data.y)
    return data._replace(y=positions, classes=decode_labels(data.classes, to_numpy(present)))


def start_of(training: Training) -> Start:
    """Find where a fit starts. Float32 rows may be multiplied in float32, unless it is Newton's."""
    source, X = training.source, training.data.X
    start = find_start(training.table, source.family, source.parameters.fit_intercept)
    is_narrow = float_dtype(X) == namespace(X).float32 and not source.coding.interactions
    return start._replace(predictor=start.predictor._replace(in_float32=is_narrow))


def fit_glm(
    training: Training, start: Start, ridge: float, stopping: Stopping, search: Search | None = None
) -> FittedGlm:
    """Fit the model, and warn if the fit did not converge."""
    table, family = training.table, training.source.family
    statistics = None
    with np.errstate(all="ignore"):
        if ridge or family.n_outputs > 1:
            solution = descend(table, start, ridge, stopping)
        else:
            start = start._replace(predictor=start.predictor._replace(in_float32=False))
            solution, statistics = _fit_with_statistics(table, start, stopping)
    warn_of(solution.status, stopping)
    xp, coding, data = table.place.xp, training.source.coding, training.data
    height, slopes = solution.coefficients[:, 0], solution.coefficients[:, 1:]
    point = start.predictor.point
    point = xp.zeros_like(slopes[0, :]) if point is None else point
    intercept = height - xp.sum(slopes * point, axis=1)
    is_narrow = (
        float_dtype(*[data.X] + [data.y] * (data.classes is None)) == namespace(data.X).float32
    )
    shown = [xp.astype(v, xp.float32) if is_narrow else v for v in (slopes, intercept)]
    model = FittedGlm(
        schema=data.schema,
        engine=training.engine,
        classes=data.classes,
        coefficients=shown[0][0, :] if data.classes is None else shown[0],
        intercept=shown[1][0] if data.classes is None else shown[1],
        plane=Plane(point, height, slopes.T),
        interactions=coding.interactions,
        coded_categories=coding.categories,
        indicated_categories=coding.indicated,
        family=family,
        n_iter=solution.n_iter,
        status=solution.status,
        statistics=statistics,
        search=search,
    )
    return model if table.place == training.place else model.to(training.place)


def warn_of(status: str, stopping: Stopping, fit: str = "The fit") -> None:
    if status == CONVERGED:
        return
    message = (
        f"{fit} did not converge within max_iter={stopping.max_iter} steps, or got stuck, so its "
        "coefficients are not the best ones. Raise max_iter or tol, or use a stronger penalty."
    )
    if status == SEPARATED:
        message = (
            "The data are separated: the terms predict some rows perfectly, so the best "
            "coefficients are infinite and the fitted ones are merely large. Use a penalty, or "
            "merge or drop the levels or columns that do so."
        )
    warnings.warn(message, ConvergenceWarning, stacklevel=caller_stacklevel())


@dataclass
class _OneEquation:
    """A table as a stack of one problem, which remembers its last least-squares fit."""

    table: Table
    predictor: Predictor
    part: Part | None = None

    def propose(self, coefficients: Array) -> Array:
        self.part = self.table.least_squares(working_block, self.predictor, coefficients, False)
        return as_coefficients(self.part.fit, self.predictor.point)

    def assess(self, coefficients: Array, step: Array) -> Progress:
        return self.table.fold(_progress, Progress.merged, self.predictor, coefficients, step)

    def select(self, _chosen: Array) -> "_OneEquation":
        return self


def working_block(
    block: Block, predictor: Predictor, coefficients: Array, expected: bool, step: Array = None
) -> tuple[Array, Array]:
    """Return the targets and weights of a Newton step. Rows that `step` moves get no weight."""
    terms, raw, y, weights = predictor.score(block, coefficients)
    requests, weights = working_rows(predictor.family, raw, y, weights, expected=expected)
    targets = requests + (raw if block.offset is None else raw - block.offset.T)
    if step is not None:
        xp = namespace(raw)
        weights = xp.where(
            xp.abs(predictor.linear_part(terms, step)) > SEPARATED_FROM, 0.0, weights
        )
    return targets[0, :], weights[0, :]


def _progress(block: Block, predictor: Predictor, coefficients: Array, step: Array) -> Progress:
    terms, raw, y, weights = predictor.score(block, coefficients)
    return Progress.of(predictor.family, raw, predictor.linear_part(terms, step), y, weights)


def solve_equation(table: Table, start: Start, stopping: Stopping) -> tuple[Solution, Part, int]:
    """Fit one equation without a penalty. Return its `Statistics.part` and its rank too.

    The solver's steps are exact but dear, so `descend` goes first and they finish its work.
    """
    predictor = start.predictor
    coefficients, n_iter = start.coefficients, 0
    if Curvature.choose(table, 1).kind != "diagonal":
        closer = Stopping(stopping.tol / 10, stopping.max_iter // 2)
        coefficients, n_iter, _, _ = descend(table, start, 0.0, closer)
    equation = _OneEquation(table, predictor)
    rest = stopping._replace(max_iter=stopping.max_iter - n_iter)
    found = reweight(equation, coefficients, 0.0, rest)
    assert equation.part is not None
    part, rank = equation.part, equation.part.n_estimated
    status = CONVERGED if found.converged[0] else SEPARATED if found.separated[0] else UNFINISHED
    if status == SEPARATED or not predictor.family.is_canonical:
        step = found.step if status == SEPARATED else None
        part = table.least_squares(working_block, predictor, found.coefficients, True, step)
    objective = max(float(found.objective[0]) - start.least, 0.0)
    solution = Solution(found.coefficients, n_iter + int(found.n_iter[0]), status, objective)
    return solution, part, rank


def without_terms(table: Table, start: Start, stopping: Stopping) -> Solution:
    """Fit the null model: the intercept, if there is one, beside the offsets."""
    predictor = start.predictor._replace(point=None)
    start = start._replace(predictor=predictor, coefficients=start.coefficients[:, :1])
    return descend(table.select([]), start, 0.0, stopping)


def _fit_with_statistics(
    table: Table, start: Start, stopping: Stopping
) -> tuple[Solution, Statistics]:
    solution, part, rank = solve_equation(table, start, stopping)
    count, terms, checksums = table.sum(row_sums, start.predictor)
    deviance, n_rows = 2 * solution.objective, int(count)
    null_deviance = 2 * max(without_terms(table, start, Stopping(1e-4, 100)).objective, 0.0)
    likelihood = start.predictor.family.log_likelihood(deviance, float(terms), n_rows, start.weight)
    found = Statistics(part, n_rows, rank, deviance, null_deviance, float(likelihood), checksums)
    return solution, found


def row_sums(block: Block, predictor: Predictor) -> tuple[int, Array, Array]:
    """Count a block's rows, and sum their `likelihood_terms` and their `Statistics.checksums`."""
    place = place_of(block.y)
    xp, wide = place.xp, place.widest_float
    y = predictor.targets(block)[0, :]
    weights = xp.ones_like(y) if block.weights is None else block.weights
    offset = xp.zeros_like(y) if block.offset is None else block.offset[:, 0]
    terms = getattr(block.design, "matrix", None)
    terms = place.asarray(block.design, wide) if terms is None else terms.astype(wide)
    # Every addend is positive, so the sums agree closely in any order of the rows.
    factors = weights * (1 + xp.abs(y))
    of_rows = xp.stack(
        [xp.sum(v) for v in (weights, factors, factors * y * y, factors * offset**2)]
    )
    checksums = xp.concat([of_rows, times(factors[None, :], terms * terms)[0, :]])
    return y.shape[0], xp.sum(predictor.family.likelihood_terms(y, weights)), checksums

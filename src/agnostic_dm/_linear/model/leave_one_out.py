"""Choose a ridge penalty: by exact leave-one-out, or by the caller's folds.

Leave-one-out takes one more pass over the rows, since a row's left-out residual is its residual
divided by 1 - leverage. Where the leverage is too near 1 for that formula, the row is *doubtful*,
and the model is fitted again without it.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV, PredefinedSplit, check_cv

from ..._arrays import Array, exact_matmul, float_dtype, place_of, to_numpy
from ..._arrays.selection import gather
from ..._arrays.sparse import SparseTable
from ..._data.class_weights import class_factors
from ..._data.dataset import Dataset
from ..._data.matching import label_positions
from ..._model.links import INVERSE_LINKS
from ..._model.rows import RowCost, map_rows
from ..solver.parts import Parts
from .fitted import FittedLinearModel, Penalty, Plane, signed_scores
from .fitting import LinearParameters, as_linear_model, ridge_coefficients, solve_rows, without_row
from .predicting import nearest_probabilities
from .reading import refuse_gaps, with_known_categories
from .ridge import Spectrum
from .terms import Coding

_MOST_ROWS_ON_HOST = 2048  # in a block
# Doubtful rows are refitted until that has cost about this many operations, within these counts.
_WORK_OF_REFITS, _FEWEST_REFITS, _MOST_REFITS = 2**32, 2, 64
_WORK_OF_A_CALL = 2**23  # what a solve costs in Python, however small it is


class Candidates(NamedTuple):
    """The penalties to choose among, and how to score them, after their checks."""

    alphas: np.ndarray  # (alphas,)
    scoring: Any
    stores_results: bool
    per_target: bool  # whether each target gets its own penalty

    @property
    def needs_rows(self) -> bool:
        """Whether each row's residuals must be kept, and not only their sums."""
        return self.stores_results or self.scoring is not None


class DoubtfulRow(NamedTuple):
    """A row whose leverage is too near 1 for the formula. The least reliable sorts first."""

    reliability: float  # below 1
    row: int
    penalties: list[int]  # positions among the candidates


# A row's position, a penalty's position, and the fit under that penalty without that row.
Refits = list[tuple[int, int, Plane]]


class LeaveOneOutErrors(NamedTuple):
    """The leave-one-out errors of some rows, under each candidate penalty."""

    squares: Array  # (alphas, outputs): weighted sums of squares, in the spectrum's unit
    residuals: Array  # (rows, alphas, outputs), if they were kept
    observed: Array  # (rows, outputs): the targets, if they were kept
    doubtful_rows: list[DoubtfulRow]


def choose_penalty_in_memory(
    model: FittedLinearModel, data: Dataset, parameters: LinearParameters, candidates: Candidates
) -> FittedLinearModel:
    """Return the unpenalised `model` under the candidate with the best leave-one-out score."""

    def errors_of(spectrum: Spectrum, refits: Refits) -> LeaveOneOutErrors:
        return leave_one_out_errors(model, spectrum, refits, data, candidates.needs_rows)

    def fit_without(row: int) -> Parts:
        return solve_rows(without_row(data, row), model.coding, parameters, ())[0]

    return with_best_penalty(model, data, parameters, candidates, errors_of, fit_without)


def with_best_penalty(
    model: FittedLinearModel,
    data: Dataset,
    parameters: LinearParameters,
    candidates: Candidates,
    errors_of: Callable[[Spectrum, Refits], LeaveOneOutErrors],
    fit_without: Callable[[int], Parts],
) -> FittedLinearModel:
    """Score the candidates, and apply the best to `model`. Of equal ones, the first wins.

    The rows may be in memory or on Dask, so two functions reach them: `errors_of` makes a pass for
    the leave-one-out errors, and `fit_without` fits all the rows but one.
    """
    (part,) = model.parts
    if part.n_rows < 2:
        raise ValueError("Leave-one-out needs two rows with weight, and X has 1 sample. Pass more.")
    spectrum = Spectrum.of(part, candidates.alphas)
    if data.classes is not None:
        spectrum = spectrum._replace(
            mean_targets=signed_scores(spectrum.mean_targets),
            projections=signed_scores(spectrum.projections),
        )
    errors = errors_of(spectrum, [])
    refits: Refits = []
    for _, row, penalties in _rows_to_refit(
        errors.doubtful_rows, part.n_rows, spectrum.mean.shape[0]
    ):
        (others,) = fit_without(row)
        if data.classes is not None:
            others = others.select_targets(tuple(_present_classes(model, data).tolist()))
        for penalty in penalties:
            alpha = float(candidates.alphas[penalty])
            coefficients = ridge_coefficients(others, alpha, float_dtype(data.X), parameters.n_jobs)
            refits.append((row, penalty, coefficients))
    errors = errors_of(spectrum, refits) if refits else errors
    scores = -to_numpy(errors.squares) / part.n_rows
    results = None
    if candidates.scoring is not None:
        results = errors.observed[:, None, :] - errors.residuals
        scores = _scores(results, data, candidates, model)
    elif candidates.stores_results:
        roots = 1 if data.weights is None else data.weights[:, None, None] ** 0.5
        results = (errors.residuals * roots) ** 2
    scores = scores if candidates.per_target else scores.mean(axis=1, keepdims=True)
    if not np.isfinite(scores).any(axis=0).all():
        raise ValueError("No penalty has a finite score. Rescale X or y, or change scoring.")
    best = np.nanargmax(scores, axis=0)
    parameters = parameters._replace(alphas=tuple(candidates.alphas[best].tolist()))
    chosen = as_linear_model(
        data._replace(classes=model.classes), model.coding, parameters, model.parts, model.engine
    )
    if results is not None:
        results = results.mT if data.classes is not None or data.y.ndim > 1 else results[:, :, 0]
    unit = spectrum.unit if candidates.scoring is None else 1.0
    best_scores = tuple(score * unit * unit for score in np.nanmax(scores, axis=0).tolist())
    stored = results if candidates.stores_results else None
    return replace(chosen, penalty=Penalty(parameters.alphas, best_scores, stored))


def leave_one_out_errors(
    model: FittedLinearModel,
    spectrum: Spectrum,
    refits: Refits,
    data: Dataset,
    keeps_rows: bool,
    start: int = 0,
) -> LeaveOneOutErrors:
    """Compute the errors of the rows of `data`, by the formula or from `refits`.

    Classes are scored as +1 and -1, and two classes as one output. `start` is the position of the
    first row of `data` among all the training rows.
    """
    place = place_of(data.X)
    xp, wide = place.xp, place.widest_float
    rows = with_known_categories(data.X, data.weights, model.coding)
    present = None if data.classes is None else place.asarray(_present_classes(model, data))
    squares: Array = 0.0
    doubtful_rows: list[DoubtfulRow] = []

    def validate_block(block: Array, span: slice) -> tuple[Array, Array]:
        nonlocal squares
        weights = (
            place.full(block.shape[0], 1.0, wide) if data.weights is None else data.weights[span]
        )
        if present is None:
            targets = place.asarray(xp.reshape(data.y[span, ...], (block.shape[0], -1)), wide)
        else:
            targets = signed_scores(xp.astype(data.y[span][:, None] == present, wide))
        design, block_start = place.asarray(model.coding.design(block), wide), start + span.start
        scaled_targets = targets / spectrum.unit
        residuals, reliability = spectrum.leave_one_out_residuals(design, scaled_targets, weights)
        is_doubtful = xp.any(reliability < 1, axis=1)
        positions = (to_numpy(xp.nonzero(is_doubtful)[0]) + block_start).tolist()
        for position, by_penalty in zip(positions, to_numpy(reliability[is_doubtful]), strict=True):
            penalties = np.flatnonzero(by_penalty < 1).tolist()
            doubtful_rows.append(DoubtfulRow(float(by_penalty.min()), position, penalties))
        for position, penalty, (point, height, slopes) in refits:
            if 0 <= (row := position - block_start) < block.shape[0]:
                fitted = exact_matmul(design[row : row + 1, :] - point, slopes)[0, :] + height
                fitted = fitted if present is None else signed_scores(fitted)
                residuals[row, penalty, :] = (targets[row, :] - fitted) / spectrum.unit
        # A row without weight may hold numbers whose squares overflow.
        counted = residuals
        if data.weights is not None:
            counted = xp.where(weights[:, None, None] > 0, residuals, 0.0)
        squares = squares + xp.tensordot(weights, counted * counted, axes=1)
        if keeps_rows:
            return residuals * spectrum.unit, targets
        return xp.zeros_like(residuals[:, :0, :]), targets[:, :0]

    n_results = spectrum.shares.shape[0] * spectrum.projections.shape[1]
    cost = RowCost(1 + 16 * n_results * keeps_rows, 40 * n_results + 40 * spectrum.mean.shape[0])
    if place.is_host:
        cost = cost._replace(most_rows=_MOST_ROWS_ON_HOST)
    with np.errstate(all="ignore"):
        residuals, observed = map_rows(validate_block, rows, cost, False, "Validating")
    return LeaveOneOutErrors(squares, residuals, observed, doubtful_rows)


def _rows_to_refit(
    doubtful_rows: list[DoubtfulRow], n_rows: int, n_terms: int
) -> list[DoubtfulRow]:
    """Return as many of the least reliable rows as there is time to refit.

    For the others, the formula takes a leverage that rounds to 1 as exactly 1. That is right for a
    level's only row or a wide design. It is wrong for a far outlier, but those sort first.
    """
    short = min(n_rows, n_terms)
    n_penalties = max((len(row.penalties) for row in doubtful_rows), default=0)
    work = (n_rows + n_penalties * short) * n_terms * short + n_penalties * _WORK_OF_A_CALL
    return sorted(doubtful_rows)[: min(max(_WORK_OF_REFITS // work, _FEWEST_REFITS), _MOST_REFITS)]


def _present_classes(model: FittedLinearModel, data: Dataset) -> np.ndarray:
    """Return the positions of the model's classes among the data's, which may have more."""
    return np.array(label_positions(data.classes, to_numpy(model.classes)))


def _scores(
    predictions: Array, data: Dataset, candidates: Candidates, model: FittedLinearModel
) -> np.ndarray:
    """Score (rows, alphas, outputs) predictions with scikit-learn's scorer, on the host.

    The result is (alphas, outputs) if each target gets its own penalty, and (alphas, 1) otherwise.
    """
    y, predictions, stand_in = to_numpy(data.y), to_numpy(predictions), _PrecomputedRegressor()
    options = {}
    if data.weights is not None:
        weights = to_numpy(data.weights)
        is_used = weights > 0
        y, predictions = y[is_used], predictions[is_used]
        options["sample_weight"] = weights[is_used]
    if data.classes is not None:
        labels = labels_for_scorers(data.classes)
        y, stand_in = labels[y], PrecomputedClassifier(labels[_present_classes(model, data)])
    scorer = check_scoring(None, candidates.scoring)

    def score_penalty(predicted: np.ndarray) -> list[float]:
        if candidates.per_target and y.ndim > 1:
            pairs = zip(predicted.T, y.T, strict=True)
            return [scorer(stand_in, *pair, **options) for pair in pairs]
        predicted = predicted[:, 0] if predicted.shape[1] == 1 else predicted
        return [scorer(stand_in, predicted, y, **options)]

    return np.array(list(map(score_penalty, predictions.swapaxes(0, 1))))


class _PrecomputedRegressor(RegressorMixin, BaseEstimator):
    """A stand-in estimator for a scorer. It is passed its predictions as `X`, and returns them."""

    def predict(self, predictions: np.ndarray) -> np.ndarray:
        return predictions


class PrecomputedClassifier(ClassifierMixin, BaseEstimator):
    """A stand-in classifier for a scorer. It is passed its decision scores as `X`."""

    def __init__(self, classes_: np.ndarray, link: str = "identity") -> None:
        self.classes_ = classes_
        self.link = link

    def decision_function(self, scores: np.ndarray) -> np.ndarray:
        return scores

    def predict_proba(self, scores: np.ndarray) -> np.ndarray:
        if self.link != "identity":
            return INVERSE_LINKS[self.link](np, scores.reshape(len(scores), -1))
        return nearest_probabilities((scores if scores.ndim > 1 else np.c_[-scores, scores]) / 2)

    def predict(self, scores: np.ndarray) -> np.ndarray:
        return self.classes_[scores.argmax(axis=1) if scores.ndim > 1 else (scores > 0) * 1]


def labels_for_scorers(classes: Array) -> np.ndarray:
    """Return labels that scikit-learn accepts: dates and the like become their positions."""
    labels = to_numpy(classes)
    is_plain = labels.dtype.kind in "biuf" or all(isinstance(label, str) for label in labels)
    return labels if is_plain else np.arange(len(labels))


def best_penalty_by_folds(
    estimator: Any, data: Dataset, sample_weight: Array | None, candidates: Candidates, cv: Any
) -> tuple[float, float]:
    """Return the best penalty and its score, from scikit-learn's grid search over folds.

    `estimator` is the ridge estimator that takes one penalty. The weights of `data` include those
    of the classes, and `sample_weight` does not.
    """
    coding = Coding.learn(data.schema, estimator.fit_intercept)
    rows = with_known_categories(data.X, data.weights, coding)
    refuse_gaps(rows, data.schema, None)
    # The rows are coded once, since a fold may lack a rare level.
    design = rows.matrix if isinstance(rows, SparseTable) else coding.design(rows)
    y = to_numpy(data.y)
    if data.classes is not None:
        labels = labels_for_scorers(data.classes)
        y = labels[y]
        if estimator.class_weight not in (None, "balanced"):
            factors = class_factors(
                estimator.class_weight, data.classes, data.y, data.weights, ignore_weightless=True
            )
            factors = to_numpy(factors)[: len(labels)].tolist()
            estimator.set_params(class_weight=dict(zip(labels.tolist(), factors, strict=True)))
    is_used = np.full(len(y), True) if sample_weight is None else to_numpy(sample_weight) > 0
    splitter = check_cv(cv, y[is_used], classifier=data.classes is not None)
    folds = _folds(splitter, design, y, is_used)
    grid = {"alpha": candidates.alphas.tolist()}
    search = GridSearchCV(
        estimator, grid, scoring=candidates.scoring, cv=folds, refit=False, error_score="raise"
    )
    options = {} if sample_weight is None else {"sample_weight": to_numpy(sample_weight)}
    search.fit(design if isinstance(rows, SparseTable) else _IndexedByNumPy(design), y, **options)
    return search.best_params_["alpha"], float(search.best_score_)


class _IndexedByNumPy:
    """Lets scikit-learn take rows by NumPy indices, which the array API standard does not allow."""

    def __init__(self, rows: Array) -> None:
        self.rows, self.shape = rows, tuple(rows.shape)

    def __getitem__(self, key: tuple[np.ndarray, Any]) -> Array:
        return gather(self.rows, place_of(self.rows).asarray(key[0]))


def _folds(splitter: Any, design: Any, y: np.ndarray, is_used: np.ndarray) -> list[Any]:
    """Return each fold's training and test positions.

    Rows without weight are in no fold, and do not change the folds of the others.
    """
    used = np.flatnonzero(is_used)
    has_own_positions = isinstance(splitter, PredefinedSplit) or hasattr(splitter, "cv")
    if type(splitter).__module__.startswith("sklearn.") and not has_own_positions:
        return [(used[fit], used[test]) for fit, test in splitter.split(used, y[used])]
    # The caller's folds name rows by their positions among all.
    every = np.arange(len(y))
    folds = [[every[rows][is_used[rows]] for rows in pair] for pair in splitter.split(design, y)]
    return [(fit, test) for fit, test in folds if len(test)]

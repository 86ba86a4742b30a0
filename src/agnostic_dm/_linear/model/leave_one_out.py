"""Choosing a ridge penalty by exact leave-one-out, in one more pass over the rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV, PredefinedSplit, check_cv

from ..._arrays import Array, exact_matmul, float_dtype, place_of, to_numpy
from ..._arrays.sparse import SparseTable
from ..._data.dataset import Dataset
from ..._data.matching import label_positions
from ..._model.rows import RowCost, map_rows
from ..solver.merging import Parts
from .class_weights import class_factors
from .fitted import FittedLinearModel, Penalty, Plane, signed_scores
from .fitting import LinearParameters, as_linear_model, ridge_model, solve_rows, without_row
from .predicting import nearest_probabilities
from .reading import refuse_gaps, with_known_categories
from .ridge import Spectrum
from .terms import Coding

_MOST_ROWS_ON_HOST = 2048
# Rows are refitted until that has cost about this many operations, but within these counts.
_WORK_OF_REFITS, _FEWEST_REFITS, _MOST_REFITS = 2**32, 2, 64
_WORK_OF_A_CALL = 2**23  # what a solve costs in Python, however small it is


class Candidates(NamedTuple):
    """Checked."""

    alphas: np.ndarray
    scoring: Any
    stores_results: bool
    per_target: bool

    @property
    def needs_rows(self) -> bool:
        return self.stores_results or self.scoring is not None


class Doubt(NamedTuple):
    """A row whose leverage is too near 1 for the formula. The least trusted sorts first."""

    trust: float
    row: int
    penalties: list[int]  # positions among the candidates


# A row's position, a penalty's position, and the fit under that penalty without that row.
Refits = list[tuple[int, int, Plane]]


class Errors(NamedTuple):
    squares: Array  # (alphas, scored outputs), weighted, in the spectrum's unit
    misses: Array  # (rows, alphas, scored outputs), if they are needed
    observed: Array  # (rows, scored outputs)
    doubts: list[Doubt]


def leave_one_out_errors(
    model: FittedLinearModel,
    spectrum: Spectrum,
    refits: Refits,
    data: Dataset,
    keeps_rows: bool,
    start: int = 0,
) -> Errors:
    """Classes are scored as +1 and -1, and two classes as one output.

    `start` is the position of the first row of `data` among all the rows.
    """
    place = place_of(data.X)
    xp, wide = place.xp, place.widest_float
    rows = with_known_categories(data.X, data.weights, model.coding)
    present = None if data.classes is None else place.asarray(_present_classes(model, data))
    squares: Array = 0.0
    doubts: list[Doubt] = []

    def answer(block: Array, span: slice) -> tuple[Array, Array]:
        nonlocal squares
        weights = (
            place.full(block.shape[0], 1.0, wide) if data.weights is None else data.weights[span]
        )
        if present is None:
            targets = place.asarray(xp.reshape(data.y[span, ...], (block.shape[0], -1)), wide)
        else:
            targets = signed_scores(xp.astype(data.y[span][:, None] == present, wide))
        design, first = place.asarray(model.coding.design(block), wide), start + span.start
        misses, trust = spectrum.misses(design, targets / spectrum.unit, weights)
        is_doubted = xp.any(trust < 1, axis=1)
        positions = (to_numpy(xp.nonzero(is_doubted)[0]) + first).tolist()
        for position, own in zip(positions, to_numpy(trust[is_doubted]), strict=True):
            doubts.append(Doubt(float(own.min()), position, np.flatnonzero(own < 1).tolist()))
        for position, penalty, (point, height, slopes) in refits:
            if 0 <= (row := position - first) < block.shape[0]:
                fitted = exact_matmul(design[row : row + 1, :] - point, slopes)[0, :] + height
                fitted = fitted if present is None else signed_scores(fitted)
                misses[row, penalty, :] = (targets[row, :] - fitted) / spectrum.unit
        # A row without weight may hold numbers whose squares overflow.
        counted = (
            misses if data.weights is None else xp.where(weights[:, None, None] > 0, misses, 0.0)
        )
        squares = squares + xp.tensordot(weights, counted * counted, axes=1)
        return (
            (misses * spectrum.unit, targets)
            if keeps_rows
            else (xp.zeros_like(misses[:, :0, :]), targets[:, :0])
        )

    n_results = spectrum.shares.shape[0] * spectrum.projections.shape[1]
    cost = RowCost(1 + 16 * n_results * keeps_rows, 40 * n_results + 40 * spectrum.mean.shape[0])
    if place.is_host:
        cost = cost._replace(most_rows=_MOST_ROWS_ON_HOST)
    with np.errstate(all="ignore"):
        misses, observed = map_rows(answer, rows, cost, False, "Validating")
    return Errors(squares, misses, observed, doubts)


def _present_classes(model: FittedLinearModel, data: Dataset) -> np.ndarray:
    """The model's classes as positions among the data's, which include those without weight."""
    return np.array(label_positions(data.classes, to_numpy(model.classes)))


def validate_in_memory(
    model: FittedLinearModel, data: Dataset, given: LinearParameters, candidates: Candidates
) -> FittedLinearModel:
    def errors_of(spectrum: Spectrum, refits: Refits) -> Errors:
        return leave_one_out_errors(model, spectrum, refits, data, candidates.needs_rows)

    def fit_without(row: int) -> Parts:
        return solve_rows(without_row(data, row), model.coding, given, ())[0]

    return with_best_penalty(model, data, given, candidates, errors_of, fit_without)


def with_best_penalty(
    model: FittedLinearModel,
    data: Dataset,
    given: LinearParameters,
    candidates: Candidates,
    errors_of: Callable[[Spectrum, Refits], Errors],
    fit_without: Callable[[int], Parts],
) -> FittedLinearModel:
    """`model` has no penalty yet. Of equally good ones, the first wins."""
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
    for _, row, penalties in _affordable(errors.doubts, part.n_rows, spectrum.mean.shape[0]):
        (others,) = fit_without(row)
        if data.classes is not None:
            others = others.only(tuple(_present_classes(model, data).tolist()))
        for penalty in penalties:
            alpha = float(candidates.alphas[penalty])
            refits.append(
                (row, penalty, ridge_model(others, alpha, float_dtype(data.X), given.n_jobs))
            )
    errors = errors_of(spectrum, refits) if refits else errors
    scores = -to_numpy(errors.squares) / part.n_rows
    results = None
    if candidates.scoring is not None:
        results = errors.observed[:, None, :] - errors.misses
        scores = _scores(results, data, candidates, model)
    elif candidates.stores_results:
        roots = 1 if data.weights is None else data.weights[:, None, None] ** 0.5
        results = (errors.misses * roots) ** 2
    scores = scores if candidates.per_target else scores.mean(axis=1, keepdims=True)
    if not np.isfinite(scores).any(axis=0).all():
        raise ValueError("No penalty has a finite score. Rescale X or y, or change scoring.")
    best = np.nanargmax(scores, axis=0)
    chosen = as_linear_model(
        data._replace(classes=model.classes),
        model.coding,
        given._replace(alphas=tuple(candidates.alphas[best].tolist())),
        model.parts,
        model.engine,
    )
    if results is not None:
        results = results.mT if data.classes is not None or data.y.ndim > 1 else results[:, :, 0]
    assert chosen.penalty is not None
    unit = spectrum.unit if candidates.scoring is None else 1.0
    best_scores = tuple(score * unit * unit for score in np.nanmax(scores, axis=0).tolist())
    return replace(
        chosen,
        penalty=Penalty(
            chosen.penalty.alphas, best_scores, results if candidates.stores_results else None
        ),
    )


def _affordable(doubts: list[Doubt], n_rows: int, n_terms: int) -> list[Doubt]:
    """Those to settle by a refit. The formula takes a leverage that rounds to 1 as exactly 1.

    That is right for a lone level or a wide design, but not for a far outlier, which sorts first.
    """
    short = min(n_rows, n_terms)
    n_penalties = max((len(doubt.penalties) for doubt in doubts), default=0)
    work = (n_rows + n_penalties * short) * n_terms * short + n_penalties * _WORK_OF_A_CALL
    return sorted(doubts)[: min(max(_WORK_OF_REFITS // work, _FEWEST_REFITS), _MOST_REFITS)]


class _Echo(RegressorMixin, BaseEstimator):
    """A scorer wants an estimator. This one is handed its predictions."""

    def predict(self, predictions: np.ndarray) -> np.ndarray:
        return predictions


class _EchoOfClasses(ClassifierMixin, BaseEstimator):
    def __init__(self, classes_: np.ndarray) -> None:
        self.classes_ = classes_

    def decision_function(self, scores: np.ndarray) -> np.ndarray:
        return scores

    def predict_proba(self, scores: np.ndarray) -> np.ndarray:
        return nearest_probabilities((scores if scores.ndim > 1 else np.c_[-scores, scores]) / 2)

    def predict(self, scores: np.ndarray) -> np.ndarray:
        return self.classes_[scores.argmax(axis=1) if scores.ndim > 1 else (scores > 0) * 1]


def labels_for_scorers(classes: Array) -> np.ndarray:
    """scikit-learn takes numbers and text as labels. Dates and others become their positions."""
    labels = to_numpy(classes)
    is_plain = labels.dtype.kind in "biuf" or all(isinstance(label, str) for label in labels)
    return labels if is_plain else np.arange(len(labels))


def _scores(
    predictions: Array, data: Dataset, candidates: Candidates, model: FittedLinearModel
) -> np.ndarray:
    """(alphas, outputs or 1), by scikit-learn's scorer, on the host."""
    y, predictions, echo = to_numpy(data.y), to_numpy(predictions), _Echo()
    options = {}
    if data.weights is not None:
        weights = to_numpy(data.weights)
        y, predictions, options["sample_weight"] = (
            v[weights > 0] for v in (y, predictions, weights)
        )
    if data.classes is not None:
        labels = labels_for_scorers(data.classes)
        y, echo = labels[y], _EchoOfClasses(labels[_present_classes(model, data)])
    scorer = check_scoring(None, candidates.scoring)

    def of_penalty(found: np.ndarray) -> list[float]:
        if candidates.per_target and y.ndim > 1:
            return [scorer(echo, *pair, **options) for pair in zip(found.T, y.T, strict=True)]
        return [scorer(echo, found[:, 0] if found.shape[1] == 1 else found, y, **options)]

    return np.array(list(map(of_penalty, predictions.swapaxes(0, 1))))


# Choosing a ridge penalty by folds, with scikit-learn's search.


def best_penalty_by_folds(
    plain: Any, data: Dataset, sample_weight: Array | None, candidates: Candidates, cv: Any
) -> tuple[float, float]:
    """The penalty and its score. `plain` is the estimator that takes one penalty.

    The weights of `data` include the classes' factors, and `sample_weight` does not.
    """
    coding = Coding.learn(data.schema, None, intercept=plain.fit_intercept, interactions=None)
    rows = with_known_categories(data.X, data.weights, coding)
    refuse_gaps(rows, data.schema, False)
    # The rows are coded once, since a fold may lack a rare level.
    design = rows.matrix if isinstance(rows, SparseTable) else coding.design(rows)
    y = to_numpy(data.y)
    if data.classes is not None:
        labels = labels_for_scorers(data.classes)
        y = labels[y]
        if plain.class_weight not in (None, "balanced"):
            factors = class_factors(data, plain.class_weight).tolist()
            plain.set_params(class_weight=dict(zip(labels.tolist(), factors, strict=True)))
    is_used = np.full(len(y), True) if sample_weight is None else to_numpy(sample_weight) > 0
    folds = _folds(
        check_cv(cv, y[is_used], classifier=data.classes is not None), design, y, is_used
    )
    grid = {"alpha": candidates.alphas.tolist()}
    search = GridSearchCV(
        plain, grid, scoring=candidates.scoring, cv=folds, refit=False, error_score="raise"
    )
    options = {} if sample_weight is None else {"sample_weight": to_numpy(sample_weight)}
    search.fit(design, y, **options)
    return search.best_params_["alpha"], float(search.best_score_)


def _folds(splitter: Any, design: Any, y: np.ndarray, is_used: np.ndarray) -> list[Any]:
    """Pairs of positions. Rows without weight are in no fold, and do not shift the others."""
    used = np.flatnonzero(is_used)
    has_own_positions = isinstance(splitter, PredefinedSplit) or hasattr(splitter, "cv")
    if type(splitter).__module__.startswith("sklearn.") and not has_own_positions:
        return [(used[fit], used[test]) for fit, test in splitter.split(used, y[used])]
    # The caller's folds name rows by their positions among all.
    every = np.arange(len(y))
    folds = [[every[rows][is_used[rows]] for rows in pair] for pair in splitter.split(design, y)]
    return [(fit, test) for fit, test in folds if len(test)]

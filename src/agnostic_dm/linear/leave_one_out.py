"""Choosing a ridge penalty by exact leave-one-out, in one more pass over the rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import check_scoring

from .._arrays import Array, place_of, to_numpy
from .._data.dataset import Dataset
from .._model.rows import RowCost, map_rows
from .fitting import LinearParameters, as_plane
from .plane import FittedPlane, Penalty, signed_scores
from .predicting import nearest_probabilities
from .reading import with_known_categories
from .ridge import Spectrum

_MOST_ROWS_ON_HOST = 2048


class Candidates(NamedTuple):
    """Checked."""

    alphas: np.ndarray
    scoring: Any
    stores_results: bool
    per_target: bool

    @property
    def needs_rows(self) -> bool:
        return self.stores_results or self.scoring is not None


class Errors(NamedTuple):
    squares: Array  # (alphas, scored outputs), weighted, in the spectrum's unit
    misses: Array  # (rows, alphas, scored outputs), if they are needed
    observed: Array  # (rows, scored outputs)


def leave_one_out_errors(
    model: FittedPlane, spectrum: Spectrum, data: Dataset, keeps_rows: bool
) -> Errors:
    """Classes are scored as +1 and -1, and two classes as one output."""
    place = place_of(data.X)
    xp, wide = place.xp, place.widest_float
    rows = with_known_categories(data.X, data.weights, model.coding)
    present = None
    if data.classes is not None:  # A class that no row with weight has is not among the model's.
        is_present = np.isin(to_numpy(data.classes), to_numpy(model.classes))
        present = place.asarray(np.flatnonzero(is_present))
        changes = {
            name: signed_scores(getattr(spectrum, name)) for name in ("mean_targets", "projections")
        }
        spectrum = spectrum._replace(**changes)
    squares: Array = 0.0

    def answer(block: Array, span: slice) -> tuple[Array, Array]:
        nonlocal squares
        weights = (
            place.full(block.shape[0], 1.0, wide) if data.weights is None else data.weights[span]
        )
        if present is None:
            targets = place.asarray(xp.reshape(data.y[span, ...], (block.shape[0], -1)), wide)
        else:
            targets = signed_scores(xp.astype(data.y[span][:, None] == present, wide))
        misses = spectrum.misses(
            place.asarray(model.coding.design(block), wide), targets / spectrum.unit, weights
        )
        squares = squares + xp.tensordot(weights, misses * misses, axes=1)
        return (
            (misses * spectrum.unit, targets)
            if keeps_rows
            else (xp.zeros_like(misses[:, :0, :]), targets[:, :0])
        )

    n_results = spectrum.shares.shape[0] * spectrum.projections.shape[1]
    cost = RowCost(1 + 16 * n_results * keeps_rows, 24 * n_results + 40 * spectrum.mean.shape[0])
    if place.is_host:
        cost = cost._replace(most_rows=_MOST_ROWS_ON_HOST)
    with np.errstate(all="ignore"):
        misses, observed = map_rows(answer, rows, cost, False, "Validating")
    return Errors(squares, misses, observed)


def with_best_penalty(
    model: FittedPlane,
    data: Dataset,
    given: LinearParameters,
    candidates: Candidates,
    errors_of: Callable[[Spectrum], Errors],
) -> FittedPlane:
    """`model` has no penalty yet. Of equally good ones, the first wins."""
    (part,) = model.parts
    if part.n_rows < 2:
        raise ValueError("Leave-one-out needs two rows with weight, and X has 1 sample. Pass more.")
    spectrum = Spectrum.of(part, candidates.alphas)
    errors = errors_of(spectrum)
    scores = -to_numpy(errors.squares) / part.n_rows
    results = None
    if candidates.scoring is not None:
        results = errors.observed[:, None, :] - errors.misses
        scores = _scores(results, data, candidates, model)
    elif candidates.stores_results:
        results = errors.misses**2 * (1 if data.weights is None else data.weights[:, None, None])
    scores = scores if candidates.per_target else scores.mean(axis=1, keepdims=True)
    if not np.isfinite(scores).any(axis=0).all():
        raise ValueError("No penalty has a finite score. Rescale X or y, or change scoring.")
    best = np.nanargmax(scores, axis=0)
    chosen = as_plane(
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


def _scores(
    predictions: Array, data: Dataset, candidates: Candidates, model: FittedPlane
) -> np.ndarray:
    """(alphas, outputs or 1), by scikit-learn's scorer, on the host."""
    y, echo = to_numpy(data.y), _Echo()
    if data.classes is not None:
        y, echo = to_numpy(data.classes)[y], _EchoOfClasses(to_numpy(model.classes))
    scorer = check_scoring(None, candidates.scoring)
    options = {} if data.weights is None else {"sample_weight": to_numpy(data.weights)}

    def of_penalty(found: np.ndarray) -> list[float]:
        if candidates.per_target and y.ndim > 1:
            return [scorer(echo, *pair, **options) for pair in zip(found.T, y.T, strict=True)]
        return [scorer(echo, found[:, 0] if found.shape[1] == 1 else found, y, **options)]

    return np.array(list(map(of_penalty, to_numpy(predictions).swapaxes(0, 1))))

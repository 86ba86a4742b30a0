"""A fitted generalised linear model, and its predictions."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..._arrays import Array, float_dtype, namespace, place_of
from ..._data.targets import as_targets, warn_of_column_vector
from ..._model.links import INVERSE_LINKS, read_offset
from ..._model.rows import Run
from ..model.fitted import LinearPredictor
from ..model.predicting import map_raw_scores
from ..solver.parts import Part
from .families import Family

N_ROW_CHECKSUMS = 4  # of the weights, the targets and the offsets; those of the terms follow


class Statistics(NamedTuple):
    """What the summary of an unpenalised single equation needs, in place of the rows."""

    # The least-squares fit under Fisher's weights, without any separated rows. Its residual sum of
    # squares is Pearson's chi-squared.
    part: Part
    n_rows: int  # that have weight
    n_estimated: int  # the independent coefficients, with the intercept
    deviance: float
    null_deviance: float  # of the model without terms
    log_likelihood: float
    checksums: Array  # sums that tell whether two fits had the same rows and terms


class Search(NamedTuple):
    """The penalties that were cross-validated, as inverse strengths in ascending order."""

    candidates: tuple[float, ...]
    fold_scores: tuple[tuple[float, ...], ...]  # (folds, candidates)

    @property
    def Cs(self) -> np.ndarray:
        return np.array(self.candidates)

    @property
    def alphas(self) -> np.ndarray:
        return 1 / self.Cs

    @property
    def best_alpha(self) -> float:
        return 1 / self.best

    @property
    def scores(self) -> np.ndarray:
        return np.array(self.fold_scores)

    @property
    def best(self) -> float:
        """The candidate with the best mean score; of several, the strongest penalty."""
        return self.candidates[int(np.argmax(self.scores.mean(axis=0)))]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FittedGlm(LinearPredictor):
    family: Family
    n_iter: int
    status: str  # CONVERGED, SEPARATED or UNFINISHED
    statistics: Statistics | None  # None under a penalty, or with three classes or more
    search: Search | None = None

    @property
    def link(self) -> str:
        return self.family.link

    @property
    def n_iter_as_array(self) -> np.ndarray:
        return np.array([self.n_iter])


def predict_raw(model: FittedGlm, X: Any, offset: Any, run: Run) -> Array:
    """Return the raw scores, as (rows,) if there is one output."""

    def shaped(raw: Array) -> Array:
        return raw if raw.shape[1] > 1 else raw[:, 0]

    return map_raw_scores(model, X, None, run, shaped, model.family.n_outputs, offset=offset)[0]


def predict_means(model: FittedGlm, X: Any, offset: Any, run: Run) -> Array:
    """Return the (rows,) expected values, or the (rows, classes) probabilities."""

    def means(raw: Array) -> Array:
        found = INVERSE_LINKS[model.link](namespace(raw), raw)
        return found if model.n_classes else found[:, 0]

    return map_raw_scores(model, X, None, run, means, model.n_classes or 1, 4, offset)[0]


def predict_logarithms(model: FittedGlm, X: Any, offset: Any, run: Run) -> Array:
    """Return the (rows, classes) logarithms of the probabilities."""

    def logarithms(raw: Array) -> Array:
        xp = namespace(raw)
        raw = raw if raw.shape[1] > 1 else xp.concat([xp.zeros_like(raw), raw], axis=1)
        below_top = raw - xp.max(raw, axis=1, keepdims=True)
        return below_top - xp.log(xp.sum(xp.exp(below_top), axis=1, keepdims=True))

    return map_raw_scores(model, X, None, run, logarithms, model.n_classes, 6, offset)[0]


def predict_positions(model: FittedGlm, X: Any, offset: Any, run: Run) -> Array:
    """Return the (rows,) position of the most probable class."""

    def likeliest(raw: Array) -> Array:
        xp = namespace(raw)
        return xp.argmax(raw, axis=1) if raw.shape[1] > 1 else xp.astype(raw[:, 0] > 0, xp.int64)

    return map_raw_scores(model, X, None, run, likeliest, 1, offset=offset)[0]


def explained_deviance(
    family: Family, raw: Array, y: Any, weights: Array | None, offset: Any
) -> float:
    """Return D², the share that the raw scores explain of the deviance of a constant and offset."""
    place = place_of(raw)
    xp, wide = place.xp, place.widest_float
    if not raw.shape[0]:
        raise ValueError("X has no rows, so there is no deviance. Pass at least one row.")
    y = one_target(as_targets(y, raw))
    weights = place.full(raw.shape[0], 1.0, wide) if weights is None else weights
    offset = read_offset("offset", offset, raw, 1)
    offset = xp.zeros_like(raw) if offset is None else offset[:, 0]
    raw, y, weights, offset = (
        place.asarray(part[weights > 0], wide)[None, :] for part in (raw, y, weights, offset)
    )
    family.require_targets("y", y)
    loss = family.loss
    with np.errstate(all="ignore"):
        above, below = family.constant_sums(y, offset, weights)
        fitted, null = (
            float(xp.sum((loss.values(scores, y) - loss.least_values(y)) * weights[0, :]))
            for scores in (raw, family.raw_scores_of((above / below)[:, None]) + offset)
        )
    # As with R², a constant target scores 1 if it is met, and else 0.
    if xp.all(y == y[0, 0]) and not (xp.any(offset != offset[0, 0]) and null > 0):
        return float(fitted <= float(xp.finfo(float_dtype(raw)).eps) * float(xp.sum(weights)))
    return 1 - fitted / null if fitted == fitted else -np.inf


def one_target(y: Array) -> Array:
    if y.ndim > 1 and y.shape[1] > 1:
        raise ValueError(
            f"y should be a 1d array, but it has {y.shape[1]} targets. Fit one model for each."
        )
    if y.ndim > 1:
        warn_of_column_vector()
    return namespace(y).reshape(y, (-1,))

"""Choosing k by leave-one-out. The list for the largest k holds those for all the others."""

import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._arrays import Array, is_array, refuse_dask, to_numpy
from .._docstrings import documented
from .._parameters import bad_parameter, is_integer
from .._report import Report
from .docstrings import CV_MEANINGS
from .predictors import Averaging, Predictor, Voting

_DEFAULT_CANDIDATES = 30
# Scores this close differ only by the order of addition.
_TIE = 1e-12


@dataclass(frozen=True, eq=False, repr=False)
class LeaveOneOutCurve(Report):
    """Each candidate's score when every training row is predicted from the others.

    Attributes
    ----------
    n_neighbors, score
    assessment : {"accuracy", "squared_error"}
    best_n_neighbors : int
    """

    n_neighbors: Array
    score: Array
    assessment: str
    best_n_neighbors: int

    def _columns(self) -> dict[str, Any]:
        return {"n_neighbors": self.n_neighbors, self.assessment: self.score}

    def _notes(self) -> list[str]:
        return [f"Chosen number of neighbours: {self.best_n_neighbors}."]


class _ChoosingK(Predictor):
    n_neighbors_: int
    curve_: LeaveOneOutCurve

    @property
    def _k(self) -> int:
        return self.n_neighbors_

    def _check_count(self) -> None:
        self._candidates(1)

    def _candidates(self, n_others: int) -> list[int]:
        given = self.n_neighbors
        if given is None:
            return list(range(1, max(1, min(_DEFAULT_CANDIDATES, n_others)) + 1))
        counts = to_numpy(given).tolist() if is_array(given) else given
        counts = list(counts) if np.iterable(counts) else []
        if not counts or not all(is_integer(k) and k > 0 for k in counts):
            raise bad_parameter("n_neighbors", given, "None or a list of integers of at least 1")
        return sorted(set(map(int, counts)))

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Keep the rows, and choose the candidate with the best score; of several, the largest."""
        refuse_dask("X", X)
        model = Predictor.fit(copy.copy(self), X, y, sample_weight)  # A failure leaves self whole.
        place, rows, weights = model._place, model._rows, model._row_weights
        xp, searched = place.xp, rows if model._searched is None else model._searched
        candidates = self._candidates(searched.shape[0] - 1)
        merits, largest = np.zeros(len(candidates)), candidates[-1]
        with self._progress(rows):
            for found in model._search(rows, largest, True, model._bytes_per_neighbor(largest)):
                counts = 1.0 if weights is None else weights[found.span]
                totals = [xp.sum(counts * model._merits(found.first(k))) for k in candidates]
                merits += to_numpy(xp.stack(totals))
        merits /= rows.shape[0] if weights is None else float(xp.sum(weights))
        best = candidates[np.flatnonzero(merits >= merits.max() - _TIE * abs(merits.max()))[-1]]
        assessment = "accuracy" if isinstance(self, Voting) else "squared_error"
        curve = LeaveOneOutCurve(
            place.asarray(candidates), place.asarray(abs(merits)), assessment, best
        )
        self.__dict__.update(vars(model), n_neighbors_=best, curve_=curve)
        return self


@documented(CV_MEANINGS)
class KNeighborsClassifierCV(_ChoosingK, Voting):
    """`KNeighborsClassifier` with the k of the best leave-one-out accuracy, from one search.

    After `fit`, that k is `n_neighbors_`, and `curve_` has every candidate's score.
    """

    def __init__(
        self,
        n_neighbors: Any = None,
        *,
        weights: Any = "uniform",
        metric: str = "minkowski",
        p: float = 2,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._store_parameters(locals())


@documented(CV_MEANINGS)
class KNeighborsRegressorCV(_ChoosingK, Averaging):
    """`KNeighborsRegressor` with the k of the least leave-one-out squared error, from one search.

    After `fit`, that k is `n_neighbors_`, and `curve_` has every candidate's score.
    """

    def __init__(
        self,
        n_neighbors: Any = None,
        *,
        weights: Any = "uniform",
        degree: int = 0,
        metric: str = "minkowski",
        p: float = 2,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._store_parameters(locals())

"""Choosing a ridge penalty by folds, with scikit-learn's search."""

from typing import Any

import numpy as np
from sklearn.model_selection import GridSearchCV, PredefinedSplit, check_cv

from .._arrays import Array, to_numpy
from .._arrays.sparse import SparseTable
from .._data.dataset import Dataset
from .class_weights import class_factors
from .leave_one_out import Candidates, labels_for_scorers
from .reading import refuse_gaps, with_known_categories
from .terms import Coding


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

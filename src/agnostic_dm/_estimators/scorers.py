"""scikit-learn's scorers, for a boosted model that is still being fitted."""

from functools import partial
from typing import Any

from sklearn.metrics import check_scoring, get_scorer_names

from .._arrays import HOST, Array, call_back, caller_home, map_arrays, to_numpy
from .._data.targets import decode_labels
from .._runtime.parameters import bad_parameter
from ..boosting.model import FittedBoosting
from ..boosting.monitor import Scorer
from .base import holding


def read_scorer(estimator: Any) -> Scorer | None:
    """Return None if early stopping watches the loss."""
    scoring = estimator.scoring
    is_named = isinstance(scoring, str)
    if is_named and scoring == "loss":
        return None
    if not (scoring in get_scorer_names() if is_named else scoring is None or callable(scoring)):
        expected = '"loss", None, the name of a scorer of scikit-learn, or a callable'
        raise bad_parameter("scoring", scoring, expected)
    scorer = check_scoring(estimator, scoring)
    # scikit-learn's scorers and our own `score` only pass X on to the model.
    code = type(estimator).score if scoring is None else scorer
    reads_rows = not getattr(code, "__module__", "").startswith(("sklearn.", "agnostic_dm."))

    def score(model: FittedBoosting, X: Any, y: Array, weights: Array | None) -> float:
        if is_named and model.place != HOST:  # Most of them take only NumPy arrays.
            model = model.to(HOST)
            X, y, weights = map_arrays(to_numpy, (X, y, weights))
        y = y if model.classes is None else decode_labels(model.classes, y)
        if not reads_rows:
            return call(model, X, y, weights)
        return call_back(partial(call, model.with_home(caller_home())), X, y, weights)

    def call(model: FittedBoosting, X: Any, y: Any, weights: Any) -> float:
        options = {} if weights is None else {"sample_weight": weights}
        return float(scorer(holding(estimator, model), X, y, **options))

    return Scorer(score, reads_rows)

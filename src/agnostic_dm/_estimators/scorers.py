"""scikit-learn's scorers, for a boosted model that is still being fitted."""

from typing import Any

from sklearn.metrics import check_scoring, get_scorer_names

from .._arrays import HOST, Array, map_arrays, to_numpy
from .._data.targets import decode_labels
from .._model.fitted import Encoded
from .._runtime.parameters import bad_parameter
from ..boosting.model import FittedBoosting
from ..boosting.monitor import Scorer
from ..tree.fitted.predicting import RawScores
from .base import holding


def read_scorer(estimator: Any) -> Scorer | None:
    """None for the loss. A scorer's `X` only stands for the rows, whose raw scores are known."""
    scoring = estimator.scoring
    is_named = isinstance(scoring, str)
    if is_named and scoring == "loss":
        return None
    if not (scoring in get_scorer_names() if is_named else scoring is None or callable(scoring)):
        expected = '"loss", None, the name of a scorer of scikit-learn, or a callable'
        raise bad_parameter("scoring", scoring, expected)
    scorer = check_scoring(estimator, scoring)

    def score(model: FittedBoosting, raw: Array, y: Array, weights: Array | None) -> float:
        if is_named and model.place != HOST:  # Most of them take only NumPy arrays.
            model = model.to(HOST)
            raw, y, weights = map_arrays(to_numpy, (raw, y, weights))
        y = y if model.classes is None else decode_labels(model.classes, y)
        options = {} if weights is None else {"sample_weight": weights}
        return float(scorer(holding(estimator, model), Encoded(RawScores(raw)), y, **options))

    return score

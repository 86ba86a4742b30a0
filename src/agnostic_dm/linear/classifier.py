"""Classification by regression on the classes' indicators."""

from itertools import accumulate
from typing import Any, Self

from .._arrays import Array, is_dask, namespace, place_of
from .._arrays.elementwise import clip
from .._dask.blocks import RowBlocks
from .._dask.lazy import with_dask_form
from .._dask.surveys import survey_classes
from .._estimator import Classifier
from .._inputs import as_weights
from .._tables.learning import learn_table
from .._targets import decode_labels, encode_labels, match_labels
from .coding import Coding
from .model import READING, LinearModel


class LeastSquaresClassifier(Classifier, LinearModel):
    """One least-squares fit to each class's 0/1 indicator; the largest fitted value wins.

    Parameters
    ----------
    fit_intercept : bool, default=True
    n_jobs : int, optional
        Threads for ``fit`` on the host. The default is the available cores.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    coef_ : array of shape (n_classes, n_terms)
    intercept_ : array of shape (n_classes,)
    """

    def __init__(self, *, fit_intercept: bool = True, n_jobs: int | None = None) -> None:
        self.fit_intercept = fit_intercept
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the labels ``y`` to an array or a frame."""
        if is_dask(X):
            blocks = RowBlocks.read(X, y, sample_weight)
            return self._fit_blocks(blocks, classes_=survey_classes(blocks))
        rows, schema = learn_table(X, READING)
        classes, codes = encode_labels(y, rows)
        indicators = codes[:, None] == place_of(rows).arange(classes.shape[0])
        coding = Coding.learn(schema, None, intercept=self.fit_intercept)
        weights = as_weights(sample_weight, rows)
        return self._fit_rows(rows, indicators, weights, schema, coding, classes_=classes)

    def _block_targets(self, y: Array, rows: Array, fitted: dict[str, Any]) -> Array:
        classes = fitted["classes_"]
        return match_labels(classes, y, rows)[:, None] == place_of(rows).arange(classes.shape[0])

    def _example_targets(self, blocks: RowBlocks) -> Array:
        return blocks.place.zeros((1, 1), blocks.place.xp.bool)

    @with_dask_form
    def decision_function(self, X: Any) -> Array:
        """(rows, classes): the fitted values. For two classes, the second's less the first's."""
        fitted = self._fitted_values(X)
        return fitted[:, 1] - fitted[:, 0] if fitted.shape[1] == 2 else fitted

    @with_dask_form
    def predict(self, X: Any) -> Array:
        """The class with the largest fitted value; of several, the first in `classes_`."""
        fitted = self._fitted_values(X)
        return decode_labels(self.classes_, namespace(fitted).argmax(fitted, axis=1))

    @with_dask_form
    def predict_proba(self, X: Any) -> Array:
        """The nearest numbers to the fitted values that are at least 0 and sum to 1."""
        fitted = self._fitted_values(X)
        place = place_of(fitted)
        xp = place.xp
        fitted = fitted - xp.max(fitted, axis=1, keepdims=True)
        # If the largest j stay positive, all are lowered by their sum's excess over 1, over j.
        # No `cumulative_sum`: torch's deterministic mode refuses it for floats on a GPU.
        descending = xp.unstack(-xp.sort(-fitted, axis=1), axis=1)
        excess = xp.stack(list(accumulate(descending)), axis=1) - 1
        counts = place.asarray(place.arange(1, fitted.shape[1] + 1), fitted.dtype)
        return clip(fitted - xp.max(excess / counts, axis=1, keepdims=True), low=0.0)

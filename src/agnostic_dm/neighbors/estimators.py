"""The neighbour estimators: they keep the training rows, and search them to predict."""

from typing import Any, Self

from .._arrays import Array, float_dtype, namespace, place_of, scatter_add
from .._estimator import Classifier, Estimator, Regressor
from .._inputs import require_finite
from .._parameters import check_choice, check_flag, check_integer
from .._targets import as_targets, decode_labels, encode_labels
from .functions import check_neighbor_count
from .search import engine_for, find_neighbors


class _NeighborsEstimator(Estimator):
    n_neighbors: int
    n_jobs: int | None
    n_samples_fit_: int
    _rows: Array  # the training rows, not copied

    def _read_training_rows(self, X: Any) -> Array:
        check_integer("n_neighbors", self.n_neighbors, 1)
        X = super()._read_training_rows(X)
        require_finite("X", X)
        return X

    def _keep(self, X: Array, **attributes: Any) -> Self:
        engine = engine_for(X, X, self.n_jobs).name
        return self._set_fitted(X, engine, _rows=X, n_samples_fit_=X.shape[0], **attributes)

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Find the nearest training rows: nearest first, ties to the lower index.

        Parameters
        ----------
        X : array of shape (n, features), optional
            The queries. By default they are the training rows, each left out of its own list.
        n_neighbors : int, optional
            Overrides the model's.
        return_distance : bool

        Returns
        -------
        distances : array of shape (n, n_neighbors)
            Only if `return_distance` is true.
        indices : int64 array of shape (n, n_neighbors)
        """
        return_distance = check_flag("return_distance", return_distance)
        distances, indices, dtype = self._search(X, n_neighbors)
        if not return_distance:
            return indices
        return namespace(distances).astype(distances, dtype, copy=False), indices

    def _search(self, X: Any, n_neighbors: int | None = None) -> tuple[Array, Array, Any]:
        """Distances in the widest float, indices, and the dtype that results should have."""
        self._require_fitted()
        queries, rows = (self._rows, None) if X is None else (self._read_rows(X), self._rows)
        require_finite("X", queries)
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        k = check_neighbor_count("n_neighbors", k, self.n_samples_fit_, without_self=X is None)
        found = find_neighbors(queries, rows, k, self._place.widest_float, self.n_jobs)
        return *found, float_dtype(queries, self._rows)


class NearestNeighbors(_NeighborsEstimator):
    """Exact search for the nearest training rows, by Euclidean distance.

    Parameters
    ----------
    n_neighbors : int, default 5
    n_jobs : int, optional
        Threads on the host. The default is the available cores.
    """

    def __init__(self, *, n_neighbors: int = 5, n_jobs: int | None = None) -> None:
        self.n_neighbors = n_neighbors
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:  # noqa: ARG002 (pipelines pass y to every step)
        """Keep the rows of `X`, without copying them."""
        return self._keep(self._read_training_rows(X))


class _NeighborsPredictor(_NeighborsEstimator):
    def __init__(
        self, n_neighbors: int = 5, *, weights: str | None = "uniform", n_jobs: int | None = None
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.n_jobs = n_jobs

    def _weighting(self) -> str:
        weights = "uniform" if self.weights is None else self.weights
        return check_choice("weights", weights, ("uniform", "distance"))

    def _read_training_rows(self, X: Any) -> Array:
        self._weighting()
        return super()._read_training_rows(X)

    def _weigh(self, distances: Array) -> Array:
        """Weights in [0, 1], with 1 for the nearest. Exact matches leave the others none."""
        xp = namespace(distances)
        if self._weighting() == "uniform":
            return xp.ones_like(distances)
        nearest = distances[:, :1]
        is_nearest = distances == nearest
        return xp.where(is_nearest, 1.0, nearest / xp.where(is_nearest, 1.0, distances))


class KNeighborsClassifier(Classifier, _NeighborsPredictor):
    """A vote among the nearest training rows. A tied vote goes to the first class in `classes_`.

    Parameters
    ----------
    n_neighbors : int, default 5
    weights : {"uniform", "distance"}, default "uniform"
        "distance" weighs a neighbour by 1 / distance; if any lie at distance 0, only they count.
    n_jobs : int, optional
        Threads on the host. The default is the available cores.
    """

    _codes: Array  # each training row's position in classes_

    def fit(self, X: Any, y: Any) -> Self:
        """Keep the rows of `X`, without copying them, and their labels."""
        X = self._read_training_rows(X)
        classes, codes = encode_labels(y, X)
        return self._keep(X, classes_=classes, _codes=codes)

    def predict_proba(self, X: Any) -> Array:
        """Each class's share of the vote. `X=None` predicts each training row from the others."""
        distances, indices, dtype = self._search(X)
        place = place_of(indices)
        xp = place.xp
        (n_queries, k), n_classes = indices.shape, self.classes_.shape[0]
        # Votes in fixed point, so that the order of addition cannot break a tie.
        votes = xp.astype(self._weigh(distances) * 2.0 ** (62 - k.bit_length()), xp.int64)
        cells = _of_neighbors(self._codes, indices) + place.arange(n_queries)[:, None] * n_classes
        totals = scatter_add(
            xp.reshape(cells, (-1,)), xp.reshape(votes, (-1,)), n_queries * n_classes
        )
        shares = xp.astype(xp.reshape(totals, (n_queries, n_classes)), distances.dtype)
        shares /= xp.astype(xp.sum(votes, axis=1, keepdims=True), distances.dtype)
        return xp.astype(shares, dtype, copy=False)

    def predict(self, X: Any) -> Array:
        """The first class with the largest `predict_proba`."""
        shares = self.predict_proba(X)
        return decode_labels(self.classes_, namespace(shares).argmax(shares, axis=1))


class KNeighborsRegressor(Regressor, _NeighborsPredictor):
    """The mean target of the nearest training rows.

    Parameters
    ----------
    n_neighbors : int, default 5
    weights : {"uniform", "distance"}, default "uniform"
        "distance" weighs a neighbour by 1 / distance; if any lie at distance 0, only they count.
    n_jobs : int, optional
        Threads on the host. The default is the available cores.
    """

    _targets: Array  # (rows,) or (rows, targets)

    def fit(self, X: Any, y: Any) -> Self:
        """Keep the rows of `X` and their targets, without copying them."""
        X = self._read_training_rows(X)
        return self._keep(X, _targets=as_targets(y, X))

    def predict(self, X: Any) -> Array:
        """The neighbours' weighted mean. `X=None` predicts each training row from the others."""
        distances, indices, dtype = self._search(X)
        xp = namespace(indices)
        weights = self._weigh(distances)
        targets = xp.astype(_of_neighbors(self._targets, indices), weights.dtype, copy=False)
        if targets.ndim == 3:
            weights = weights[..., None]
        means = xp.sum(weights * targets, axis=1) / xp.sum(weights, axis=1)
        return xp.astype(means, xp.result_type(dtype, self._targets.dtype), copy=False)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _of_neighbors(values: Array, indices: Array) -> Array:
    """`values[indices]`, for values of the training rows."""
    xp = namespace(values)
    taken = xp.take(values, xp.reshape(indices, (-1,)), axis=0)
    return xp.reshape(taken, (*indices.shape, *values.shape[1:]))

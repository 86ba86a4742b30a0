"""Predicting from the neighbours' labels or targets."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

from .._arrays import Array, detach, float_dtype, is_dask, namespace, place_of, scatter_add
from .._arrays.selection import gather
from .._dask.blocks import RowBlocks
from .._dask.lazy import with_dask_form
from .._docstrings import documented
from .._estimator import Classifier, Regressor
from .._inputs import as_numbers, as_weights
from .._parameters import bad_parameter, check_integer
from .._targets import as_targets, decode_labels, encode_labels
from .docstrings import MEANINGS
from .found import Found
from .local_linear import plane_at_queries
from .measures import metric_name
from .model import NeighborsModel


class Predictor(NeighborsModel, ABC):
    weights: Any
    _targets: Array  # numbers (rows,) or (rows, targets), or each row's position in classes_
    _row_weights: Array | None

    @abstractmethod
    def _read_targets(self, y: Any, rows: Array) -> dict[str, Any]: ...

    @abstractmethod
    def _bytes_per_neighbor(self, k: int) -> int: ...

    @abstractmethod
    def _merits(self, found: Found) -> Array:
        """(queries,): how well training rows are predicted. Higher is better."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Keep the rows of `X` and their targets. Arrays are not copied.

        A row's weight multiplies its vote, and a row of weight 0 is never a neighbour.
        """
        self._check_count()
        self._check_weighting()
        if is_dask(X):
            return self._keep_blocks(RowBlocks.read(X, y, sample_weight), supervised=True)
        rows, schema = self._learn_rows(X)
        fitted, weights = self._read_targets(y, rows), as_weights(sample_weight, rows)
        xp, searched = namespace(rows), None
        if weights is not None:
            weights = weights / xp.max(weights)
            searched = None if xp.all(weights > 0) else xp.nonzero(weights > 0)[0]
        return self._keep(rows, schema, searched, _row_weights=weights, **fitted)

    def _check_weighting(self) -> None:
        if not (callable(self.weights) or self.weights in (None, "uniform", "distance")):
            raise bad_parameter("weights", self.weights, '"uniform", "distance" or a function')
        if self.weights == "distance" and self.metric == "inner_product":
            raise ValueError(
                'weights="distance" would favour the smallest inner products. Pass a function.'
            )

    def _weigh(self, found: Found) -> Array:
        """(queries, k), with 1 for the heaviest. Exact matches leave the others none."""
        distances, place = found.distances, self._place
        xp = place.xp
        if self.weights == "distance":
            nearest = distances[:, :1]
            is_nearest = distances == nearest
            weights = xp.where(is_nearest, 1.0, nearest / xp.where(is_nearest, 1.0, distances))
        elif callable(self.weights):
            weights = _given_weights(self.weights, distances)
        else:
            weights = xp.ones_like(distances)
        if self._row_weights is not None:
            weights = weights * gather(self._row_weights, found.indices)
        return weights / xp.max(weights, axis=1, keepdims=True)

    def _predict(self, X: Any, result: Callable[[Found], Array]) -> Array:
        queries = self._queries(X)
        self._check_weighting()
        k = check_integer("n_neighbors", self._k, 1)
        return self._collect(
            queries,
            k,
            lambda found: (result(found),),
            without_self=X is None,
            bytes_per_neighbor=self._bytes_per_neighbor(k),
        )[0]


def _given_weights(function: Callable[[Array], Any], distances: Array) -> Array:
    place = place_of(distances)
    xp = place.xp
    given = detach(as_numbers("The result of weights", function(xp.asarray(distances, copy=True))))
    weights = place.asarray(given, distances.dtype)
    if weights.shape != distances.shape or not xp.all(weights >= 0):
        raise ValueError(
            f"weights must return a number of at least 0 for each of the {tuple(distances.shape)} "
            f"distances; got shape {tuple(weights.shape)}, with {float(xp.min(weights))} the least."
        )
    if not xp.all(xp.any(weights > 0, axis=1)):
        raise ValueError("weights gave 0 to all the neighbours of a query. Widen its kernel.")
    is_infinite = xp.isinf(weights)
    only_those = xp.astype(is_infinite, weights.dtype)
    return xp.where(xp.any(is_infinite, axis=1, keepdims=True), only_those, weights)


class Voting(Classifier, Predictor):
    def _read_targets(self, y: Any, rows: Array) -> dict[str, Any]:
        return dict(zip(("classes_", "_targets"), encode_labels(y, rows), strict=True))

    def _bytes_per_neighbor(self, k: int) -> int:
        return 32 * self.classes_.shape[0] // k

    def _shares(self, found: Found) -> Array:
        place, (n_queries, k), n_classes = self._place, found.indices.shape, self.classes_.shape[0]
        xp, wide = place.xp, place.widest_float
        # Votes in fixed point, so that the order of addition cannot break a tie.
        votes = xp.astype(self._weigh(found) * 2.0 ** (62 - k.bit_length()), xp.int64)
        cells = gather(self._targets, found.indices)
        cells = xp.reshape(cells + place.arange(n_queries)[:, None] * n_classes, (-1,))
        totals = scatter_add(cells, xp.reshape(votes, (-1,)), n_queries * n_classes)
        shares = xp.astype(xp.reshape(totals, (n_queries, n_classes)), wide)
        shares /= xp.astype(xp.sum(votes, axis=1, keepdims=True), wide)
        return xp.astype(shares, float_dtype(found.queries, self._rows), copy=False)

    def _winners(self, found: Found) -> Array:
        return self._place.xp.argmax(self._shares(found), axis=1)

    def _merits(self, found: Found) -> Array:
        is_right = self._winners(found) == self._targets[found.span]
        return self._place.asarray(is_right, self._place.widest_float)

    @with_dask_form
    def predict_proba(self, X: Any) -> Array:
        """Each class's share of the vote. `X=None` predicts each training row from the others."""
        return self._predict(X, self._shares)

    @with_dask_form
    def predict(self, X: Any) -> Array:
        """The first class with the largest `predict_proba`."""
        winners = self._predict(X, self._winners)
        return decode_labels(self.classes_, winners)


class Averaging(Regressor, Predictor):
    degree: Any

    def _read_targets(self, y: Any, rows: Array) -> dict[str, Any]:
        return {"_targets": as_targets(y, rows)}

    def _check_weighting(self) -> None:
        super()._check_weighting()
        name = metric_name(self.metric, self.p)
        if check_integer("degree", self.degree, 0, 1) and name in (
            "gower",
            "hamming",
            "precomputed",
        ):
            raise ValueError(f"degree=1 needs coordinates, which metric={name!r} lacks. Use 0.")

    def _bytes_per_neighbor(self, _k: int) -> int:
        n_targets = self._targets.shape[1] if self._targets.ndim == 2 else 1
        return 32 * (n_targets + self.degree * self.n_features_in_)

    def _estimates(self, found: Found) -> Array:
        """(queries, targets), in the widest float."""
        place, weights = self._place, self._weigh(found)
        xp, wide = place.xp, place.widest_float
        targets = place.asarray(gather(self._targets, found.indices), wide)
        targets = xp.reshape(targets, (*weights.shape, -1))
        if self.degree == 0:
            return xp.sum(weights[:, :, None] * targets, axis=1) / xp.sum(weights, axis=1)[:, None]
        neighbors = place.asarray(gather(self._rows, found.indices), wide)
        offsets = neighbors - place.asarray(found.queries, wide)[:, None, :]
        return plane_at_queries(offsets, targets, weights)

    def _merits(self, found: Found) -> Array:
        xp, estimates = self._place.xp, self._estimates(found)
        errors = estimates - xp.reshape(self._targets[found.span, ...], estimates.shape)
        return -xp.mean(errors * errors, axis=1)

    @with_dask_form
    def predict(self, X: Any) -> Array:
        """From the neighbours' targets. `X=None` predicts each training row from the others."""

        def result(found: Found) -> Array:
            dtype = float_dtype(found.queries, self._rows, self._targets)
            estimates = self._place.asarray(self._estimates(found), dtype)
            return estimates if self._targets.ndim == 2 else estimates[:, 0]

        return self._predict(X, result)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


@documented(MEANINGS)
class KNeighborsClassifier(Voting):
    """A vote among the nearest training rows. A tied vote goes to the first class in `classes_`."""

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Any = "uniform",
        metric: str = "minkowski",
        p: float = 2,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._store_parameters(locals())


@documented(MEANINGS)
class KNeighborsRegressor(Averaging):
    """The mean target of the nearest training rows, or a plane through them."""

    def __init__(
        self,
        n_neighbors: int = 5,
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

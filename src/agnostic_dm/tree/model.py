"""What single trees and forests share: fitting, routing rows, and averaging leaves."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

from .._arrays import Array, Place, float_dtype, is_dask, namespace, place_of, require_room
from .._dask.lazy import with_dask_form
from .._engines import Engine, choose_engine
from .._engines.trees.state import Targets
from .._estimator import Classifier, Estimator, Regressor
from .._inputs import as_weights, require_finite
from .._tables.learning import learn_table
from .._tables.schema import Schema
from .._targets import decode_labels, match_labels
from .._threads import even_spans, thread_map
from .class_weights import weigh_classes
from .importance import impurity_importances
from .nodes import Trees, as_routes, count_trees, routes_of, with_thresholds_for
from .parameters import read_growth, read_max_bins, table_reading
from .training import Training, class_targets, read_classes, read_numbers

# Up to this many steps down a tree, array code is done before kernels could load.
_SMALL_PREDICTION = 5_000_000
# On the host a block of rows should stay in cache beside one tree after another.
_MOST_ROWS_ON_HOST = 8192
_STEPS_WORTH_A_THREAD = 2**18

# What only some fits leave behind.
_OPTIONAL = ("cv_path_", "oob_score_", "oob_prediction_", "oob_decision_function_", "_oob_error")


class TreeModel(Estimator, ABC):
    max_bins: Any
    categorical_features: Any
    random_state: Any
    n_outputs_: int
    _trees: Trees
    _schema: Schema
    _seed: int
    _n_rows: int
    _float32_will_do: bool  # for the values of the targets

    @staticmethod
    @abstractmethod
    def _read_targets(y: Any, X: Array) -> tuple[Targets, dict[str, Any]]: ...

    @abstractmethod
    def _match_targets(self, y: Any, rows: Array) -> Targets:
        """The targets of other rows, for a fitted model. One more class takes unseen labels."""

    def _weigh(
        self, weights: Array | None, _targets: Targets, _fitted: dict[str, Any]
    ) -> Array | None:
        """The weights that the trees are grown with."""
        return weights

    @property
    def _n_classes(self) -> int:
        """0 for a regressor."""
        return getattr(self, "n_classes_", 0)

    @abstractmethod
    def _grow(self, training: Training) -> tuple[Engine, dict[str, Any]]:
        """The engine that grew them, and `_trees`, `_seed` and any other fitted state."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the model where `X` lives.

        Parameters
        ----------
        X : (rows, features) array, or pandas or Polars frame
            NaN and null mark a missing value.
        y : (rows,) labels or numbers
        sample_weight : (rows,) array, optional
            Rows of weight 0 take no part.
        """
        if is_dask(X):
            return self._fit_blocks(X, y, sample_weight)
        X, schema = learn_table(X, table_reading(self.categorical_features, self.max_bins))
        targets, of_targets = self._read_targets(y, X)
        weights = self._weigh(as_weights(sample_weight, X), targets, of_targets)
        growth = read_growth(targets, X.shape, **vars(self))
        max_bins = read_max_bins(self.max_bins, X.shape[0])
        engine, state = self._grow(
            Training(X, schema, targets, of_targets, weights, growth, max_bins)
        )
        state |= {"_schema": schema, "_n_rows": X.shape[0], "max_features_": growth.rules.n_drawn}
        return self._keep_trees(X, engine.name, **of_targets, **state)

    def _fit_blocks(self, _X: Any, _y: Any, _sample_weight: Any) -> Self:
        raise TypeError(
            "Fitting one tree has no Dask form. Fit a forest, or pass rows that fit in memory."
        )

    def _keep_trees(self, like: Array, engine: str, **state: Any) -> Self:
        for name in _OPTIONAL:
            self.__dict__.pop(name, None)
        return self._set_fitted(like, engine, n_outputs_=state["_trees"].value.shape[1], **state)

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of the decrease in impurity, averaged over the trees."""
        self._require_fitted()
        return impurity_importances(self._trees, self.n_features_in_)

    def to_torch(self) -> Any:
        """A `torch.nn.Module` that gives `predict_proba`, or a regressor's `predict`."""
        from .._torch_export import TreesModule

        place, trees = self._place, self._trees
        is_one_number = not self._n_classes and self.n_outputs_ == 1
        shape = (trees.node_count,) if is_one_number else (trees.node_count, -1)
        values = place.xp.reshape(trees.value, shape)
        return TreesModule(self._schema, as_routes(trees), values, self._float32_will_do).at(place)

    def _map_leaves(
        self, X: Array, function: Callable[[Engine, Trees, Array], Array], width: int
    ) -> Array:
        """Join `function(engine, trees, leaves)` over blocks of rows.

        `leaves` is (trees, rows), and the result has `width` values a row.
        """
        what, way_out = f"{X.shape[0]:,} rows of {width:,} results", "Pass X in blocks of rows"
        require_room(place_of(X), 8 * X.shape[0] * width, what, way_out)
        require_finite("X", X, allow_nan=True)
        n_rows, n_trees = X.shape[0], count_trees(self._trees)
        steps_per_row = n_trees * (self._trees.max_depth + 1)
        engine = choose_engine(
            "trees",
            place_of(X),
            small=n_rows * steps_per_row <= _SMALL_PREDICTION,
            n_jobs=getattr(self, "n_jobs", None),
        )
        X, trees = engine.enter(X), engine.enter(self._trees)
        routes = routes_of(engine, self._trees)

        bytes_per_row = 80 * n_trees + 8 * X.shape[1] + 16 * width
        step = engine.memory_limit // (engine.n_threads * bytes_per_row)
        if engine.place.is_host:
            step = min(step, max(_MOST_ROWS_ON_HOST, _STEPS_WORTH_A_THREAD // steps_per_row))
        n_threads = min(engine.n_threads, 1 + n_rows * steps_per_row // _STEPS_WORTH_A_THREAD)

        def map_block(block: slice) -> Array:
            return function(
                engine, trees, engine.primitives.find_leaves(engine, routes, X[block, :])
            )

        blocks = thread_map(map_block, even_spans(n_rows, step, n_threads), n_threads)
        return engine.leave(engine.place.xp.concat(blocks))

    def _leaves(self, X: Any) -> Array:
        """(rows, trees)"""
        rows, n_trees = self._read_rows(X), count_trees(self._trees)
        return self._map_leaves(rows, lambda _, trees, at: at.T - trees._starts[:-1], n_trees)

    def _value_dtype(self, X: Array) -> Any:
        return float_dtype(X) if self._float32_will_do else place_of(X).widest_float

    def _mean_value(self, X: Array) -> Array:
        """(rows, classes or targets)"""
        is_narrow = self._value_dtype(X) == namespace(X).float32

        def mean(engine: Engine, trees: Trees, leaves: Array) -> Array:
            xp = engine.place.xp
            values = xp.reshape(trees.value, (trees.node_count, -1))
            total = engine.primitives.sum_leaves(engine, values, leaves)
            # An array, because some devices divide by a scalar through its reciprocal.
            total /= engine.place.full(1, leaves.shape[0], total.dtype)
            return engine.place.asarray(
                total, xp.float32 if is_narrow else engine.place.widest_float
            )

        return self._map_leaves(X, mean, self._n_classes or self.n_outputs_)

    def _moved(self, state: Any, place: Place) -> Any:
        if isinstance(state, Trees):
            state = with_thresholds_for(state, place)
        return super()._moved(state, place)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class TreeClassifier(Classifier, TreeModel):
    class_weight: Any
    _read_targets = staticmethod(read_classes)

    def _match_targets(self, y: Any, rows: Array) -> Targets:
        return class_targets(match_labels(self.classes_, y, rows), self._n_classes + 1)

    def _weigh(
        self, weights: Array | None, targets: Targets, fitted: dict[str, Any]
    ) -> Array | None:
        # As in scikit-learn, "balanced" goes by rows in a single tree, and by weight in a forest.
        classes, codes = fitted["classes_"], targets.classes
        return weigh_classes(self.class_weight, classes, codes, weights, by_weight=False)

    @with_dask_form
    def predict_proba(self, X: Any) -> Array:
        """(rows, classes): the classes' shares of each row's leaf, averaged over the trees."""
        return self._mean_value(self._read_rows(X))

    @with_dask_form
    def predict_log_proba(self, X: Any) -> Array:
        """The natural logarithm of `predict_proba`."""
        shares = self.predict_proba(X)
        xp = namespace(shares)
        return xp.where(shares > 0, xp.log(xp.where(shares > 0, shares, 1.0)), -xp.inf)

    @with_dask_form
    def predict(self, X: Any) -> Array:
        """The most probable class of each row; of several, the first in `classes_`."""
        shares = self.predict_proba(X)
        return decode_labels(self.classes_, namespace(shares).argmax(shares, axis=1))


class TreeRegressor(Regressor, TreeModel):
    _read_targets = staticmethod(read_numbers)

    def _match_targets(self, y: Any, rows: Array) -> Targets:
        targets = read_numbers(y, rows)[0]
        if (found := targets.numbers.shape[0]) != self.n_outputs_:
            raise ValueError(f"y has {found} targets, but the model predicts {self.n_outputs_}.")
        return targets

    @with_dask_form
    def predict(self, X: Any) -> Array:
        """The mean target in each row's leaf, averaged over the trees."""
        means = self._mean_value(self._read_rows(X))
        return means if self.n_outputs_ > 1 else means[:, 0]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

"""The forest estimators."""

from typing import Any

from .._arrays import Array
from .._trees.forest.quantiles import predict_quantiles
from .base import FittedAttribute
from .docstrings import TreeDescriptions, documented
from .forest_base import Forest
from .tree_base import TreeClassifier, TreeRegressor
from .trees import DecisionTreeClassifier, DecisionTreeRegressor


@documented(TreeDescriptions)
class RandomForestClassifier(TreeClassifier, Forest):
    """A random forest that averages its trees' class probabilities.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> X, y = [[i, i % 2] for i in range(20)], ["a"] * 10 + ["b"] * 10
    >>> forest = adm.RandomForestClassifier(10, random_state=0).fit(X, y)
    >>> forest.predict([[2, 0], [17, 1]]).tolist()
    ['a', 'b']
    """

    _member_class = DecisionTreeClassifier
    oob_decision_function_ = FittedAttribute("out_of_bag.predictions")

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_p_value: float | None = None,
        bonferroni: bool = False,
        max_leaf_nodes: int | None = None,
        ccp_alpha: float = 0.0,
        max_features: float | str | None = "sqrt",
        skip_constant_features: bool = False,
        max_bins: int | str | None = "auto",
        categorical_features: Any = "from_dtype",
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: Any = False,
        warm_start: bool = False,
        n_shards: int = 1,
        n_jobs: int | None = None,
        verbose: bool = False,
        class_weight: Any = None,
        monotonic_cst: Any = None,
        random_state: Any = None,
    ) -> None:
        self._store_parameters(locals())


@documented(TreeDescriptions)
class RandomForestRegressor(TreeRegressor, Forest):
    """A random forest that averages its trees' predictions of one target or several.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> X, y = [[i] for i in range(20)], [1.0] * 10 + [5.0] * 10
    >>> forest = adm.RandomForestRegressor(10, random_state=0).fit(X, y)
    >>> forest.predict([[2], [17]]).round(2).tolist()
    [1.0, 5.0]
    """

    _member_class = DecisionTreeRegressor
    oob_prediction_ = FittedAttribute("out_of_bag.predictions")

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_p_value: float | None = None,
        bonferroni: bool = False,
        max_leaf_nodes: int | None = None,
        ccp_alpha: float = 0.0,
        max_features: float | str | None = 1.0,
        skip_constant_features: bool = False,
        max_bins: int | str | None = "auto",
        categorical_features: Any = "from_dtype",
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: Any = False,
        warm_start: bool = False,
        n_shards: int = 1,
        n_jobs: int | None = None,
        verbose: bool = False,
        monotonic_cst: Any = None,
        random_state: Any = None,
    ) -> None:
        self._store_parameters(locals())

    def predict_quantiles(
        self, X: Any, q: Any, *, X_train: Any, y_train: Any, target: int | None = None
    ) -> Array:
        """Quantiles of the target for each row, as in Meinshausen's quantile regression forests.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            Rows with the columns that `fit` saw.
        q : float or list of float
            Shares from 0 to 1.
        X_train : array or frame of shape (n_train, n_features)
            The training rows, of which the forest keeps no copy.
        y_train : array of shape (n_train,) or (n_train, n_targets)
            Their targets.
        target : int, optional
            Which of several targets.

        Returns
        -------
        array of shape (n_samples, len(q)), or (n_samples,) for one share
            Each quantile is one of the training targets.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[0]] * 5 + [[1]] * 5, [1, 2, 3, 4, 5, 11, 12, 13, 14, 15]
        >>> forest = adm.RandomForestRegressor(10, random_state=0).fit(X, y)
        >>> forest.predict_quantiles([[1]], [0.1, 0.5, 0.9], X_train=X, y_train=y).tolist()
        [[11.0, 13.0, 15.0]]
        """
        return predict_quantiles(self._fitted, X, q, (X_train, y_train), target, self._run)


@documented(TreeDescriptions)
class ExtraTreesClassifier(TreeClassifier, Forest):
    """A forest whose trees draw their thresholds at random, and by default see all the rows.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> X, y = [[i, i % 2] for i in range(20)], ["a"] * 10 + ["b"] * 10
    >>> forest = adm.ExtraTreesClassifier(10, random_state=0).fit(X, y)
    >>> forest.predict([[2, 0], [17, 1]]).tolist()
    ['a', 'b']
    """

    _member_class = DecisionTreeClassifier
    oob_decision_function_ = FittedAttribute("out_of_bag.predictions")
    splitter = "random"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_p_value: float | None = None,
        bonferroni: bool = False,
        max_leaf_nodes: int | None = None,
        ccp_alpha: float = 0.0,
        max_features: float | str | None = "sqrt",
        skip_constant_features: bool = False,
        max_bins: int | str | None = "auto",
        categorical_features: Any = "from_dtype",
        bootstrap: bool = False,
        max_samples: float | None = None,
        oob_score: Any = False,
        warm_start: bool = False,
        n_shards: int = 1,
        n_jobs: int | None = None,
        verbose: bool = False,
        class_weight: Any = None,
        monotonic_cst: Any = None,
        random_state: Any = None,
    ) -> None:
        self._store_parameters(locals())


@documented(TreeDescriptions)
class ExtraTreesRegressor(TreeRegressor, Forest):
    """A regression forest whose trees draw their thresholds, and by default see all the rows.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> X, y = [[i] for i in range(20)], [1.0] * 10 + [5.0] * 10
    >>> forest = adm.ExtraTreesRegressor(10, random_state=0).fit(X, y)
    >>> forest.predict([[2], [17]]).round(2).tolist()
    [1.0, 5.0]
    """

    _member_class = DecisionTreeRegressor
    oob_prediction_ = FittedAttribute("out_of_bag.predictions")
    predict_quantiles = RandomForestRegressor.predict_quantiles
    splitter = "random"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_p_value: float | None = None,
        bonferroni: bool = False,
        max_leaf_nodes: int | None = None,
        ccp_alpha: float = 0.0,
        max_features: float | str | None = 1.0,
        skip_constant_features: bool = False,
        max_bins: int | str | None = "auto",
        categorical_features: Any = "from_dtype",
        bootstrap: bool = False,
        max_samples: float | None = None,
        oob_score: Any = False,
        warm_start: bool = False,
        n_shards: int = 1,
        n_jobs: int | None = None,
        verbose: bool = False,
        monotonic_cst: Any = None,
        random_state: Any = None,
    ) -> None:
        self._store_parameters(locals())

"""The forest estimators."""

from typing import Any

from .docstrings import TreeDescriptions, documented
from .forest_base import ForestClassifier, ForestRegressor


@documented(TreeDescriptions)
class RandomForestClassifier(ForestClassifier):
    """A random forest that averages its trees' class probabilities.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> X, y = [[i, i % 2] for i in range(20)], ["a"] * 10 + ["b"] * 10
    >>> forest = adm.RandomForestClassifier(10, random_state=0).fit(X, y)
    >>> forest.predict([[2, 0], [17, 1]]).tolist()
    ['a', 'b']
    """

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
class RandomForestRegressor(ForestRegressor):
    """A random forest that averages its trees' predictions of one target or several.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> X, y = [[i] for i in range(20)], [1.0] * 10 + [5.0] * 10
    >>> forest = adm.RandomForestRegressor(10, random_state=0).fit(X, y)
    >>> forest.predict([[2], [17]]).round(2).tolist()
    [1.0, 5.0]
    """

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


@documented(TreeDescriptions)
class ExtraTreesClassifier(ForestClassifier):
    """A forest whose trees draw their thresholds at random, and by default see all the rows.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> X, y = [[i, i % 2] for i in range(20)], ["a"] * 10 + ["b"] * 10
    >>> forest = adm.ExtraTreesClassifier(10, random_state=0).fit(X, y)
    >>> forest.predict([[2, 0], [17, 1]]).tolist()
    ['a', 'b']
    """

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
class ExtraTreesRegressor(ForestRegressor):
    """A regression forest whose trees draw their thresholds, and by default see all the rows.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> X, y = [[i] for i in range(20)], [1.0] * 10 + [5.0] * 10
    >>> forest = adm.ExtraTreesRegressor(10, random_state=0).fit(X, y)
    >>> forest.predict([[2], [17]]).round(2).tolist()
    [1.0, 5.0]
    """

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

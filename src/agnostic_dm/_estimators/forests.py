"""Random forests and extra trees. Their methods are in `forest_base.py`."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .._arrays import Array
from .forest_base import ForestClassifier, ForestRegressor
from .tree_base import Seed


class RandomForestClassifier(ForestClassifier):
    """A random forest that averages its trees' class probabilities.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : str, default="gini"
        "gini", "entropy" or "log_loss" (both in bits), "deviance", or "logworth", which takes the
        split with the smallest p-value in a chi-square test.
    max_depth : int or None, default=None
        The most splits on a path from the root.
    min_samples_split : int or float, default=2
        A node with fewer rows is a leaf. A float is a share of all rows.
    min_samples_leaf : int or float, default=1
        The fewest rows in a leaf. A float is a share of all rows.
    min_weight_fraction_leaf : float, default=0.0
        The least share of the total weight in a leaf.
    min_impurity : float, default=0.0
        A node with at most this impurity is a leaf.
    min_impurity_decrease : float, default=0.0
        The least fall in the whole tree's impurity that a split must bring.
    max_p_value : float or None, default=None
        A node is a leaf if its best split has a larger p-value, under any criterion.
    bonferroni : bool, default=False
        Whether a split's p-value is multiplied by the number of candidate splits of its input.
    max_leaf_nodes : int or None, default=None
        The most leaves of a tree. The leaf that gains most is split first.
    ccp_alpha : float, default=0.0
        Prune to the subtree that minimises ``impurity + ccp_alpha * leaves``.
    max_features : int, float, str or None, default="sqrt"
        How many inputs are drawn for each node: a count, a share, "sqrt", "log2", or None for all.
        More are drawn until one of them varies in the node.
    skip_constant_features : bool, default=False
        Whether only inputs that vary in the node count towards `max_features`. It often lowers the
        error on one-hot or sparse columns, and takes longer.
    max_bins : int, "auto" or None, default="auto"
        An input with more distinct values is split between this many bins. None makes every split
        exact. "auto" is None up to 10,000 rows, and 255 beyond.
    categorical_features : list or "from_dtype", default="from_dtype"
        Further nominal columns, by name, position or one flag a column. In a frame, text, booleans
        and unordered categories always are.
    bootstrap : bool, default=True
        Whether each tree gets rows drawn with replacement, with the weights as probabilities, or
        all the rows.
    max_samples : int, float or None, default=None
        How many rows each tree draws: a count, a share of the rows (with weights, of their sum), or
        None for as many as there are.
    oob_score : bool or callable, default=False
        Whether to score each row by the trees that did not draw it: by accuracy or R², or by a
        function of the targets and predictions.
    warm_start : bool, default=False
        Whether `fit` on the same data keeps the fitted trees and adds more.
    n_shards : int, default=1
        For a Dask array that is too large for one worker even when binned: the rows are dealt into
        this many random parts, and each tree grows on one.
    n_jobs : int or None, default=None
        The number of threads on the host. None follows `config_context`, or else uses all available
        cores. -1 means all cores, -2 all but one, and so on.
    verbose : bool, default=False
        Whether growing, predicting and the out-of-bag methods show a progress bar.
    class_weight : dict, str or None, default=None
        A factor on the weights of each class's rows: a dict by label, "balanced", or
        "balanced_subsample", which balances each bootstrap sample.
    monotonic_cst : list, dict or None, default=None
        1 for an input with which predictions may only rise, -1 for one with which they may only
        fall, and 0 for a free one: one entry a column, or a dict by name. For one target, or for
        the probability of the second of two classes.
    random_state : int, NumPy Generator or RandomState, or None, default=None
        The seed of the draws of rows and inputs. None takes one from NumPy's global generator.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The labels, sorted.
    n_features_in_ : int
        The number of columns of `X`.
    feature_names_in_ : NumPy array of shape (n_features,)
        The names of the columns. Only after a fit on a frame.
    engine_ : str
        The engine that fitted the model.
    n_classes_ : int
        The number of classes.
    n_outputs_ : int
        The number of targets; 1 for a classifier.
    is_categorical_ : NumPy array of shape (n_features,), or None
        Which inputs are nominal.
    max_features_ : int
        `max_features` as a count.
    feature_importances_ : array of shape (n_features,)
        Each input's share of the decrease in impurity.
    estimator : decision tree
        An unfitted tree of the forest's kind.
    estimator_params : tuple of str
        The names of the parameters that the forest passes on to its trees.
    estimator_ : decision tree
        An unfitted tree with the forest's parameters.
    estimators_ : sequence of decision trees
        The trees, as fitted estimators.
    estimators_samples_ : sequence of arrays
        The rows that each tree drew.
    oob_score_ : float
        The score of the out-of-bag predictions. Only with `oob_score`.
    oob_decision_function_ : array of shape (n_samples, n_classes)
        Each training row's probabilities, from the trees that did not draw it; NaN if all did. Only
        with `oob_score`.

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
        categorical_features: Iterable[str | int] | None = "from_dtype",
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: bool | Callable[[Array, Array], float] = False,
        warm_start: bool = False,
        n_shards: int = 1,
        n_jobs: int | None = None,
        verbose: bool = False,
        class_weight: Mapping[Any, float] | str | None = None,
        monotonic_cst: Iterable[int] | Mapping[str, int] | None = None,
        random_state: Seed = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.min_impurity = min_impurity
        self.min_impurity_decrease = min_impurity_decrease
        self.max_p_value = max_p_value
        self.bonferroni = bonferroni
        self.max_leaf_nodes = max_leaf_nodes
        self.ccp_alpha = ccp_alpha
        self.max_features = max_features
        self.skip_constant_features = skip_constant_features
        self.max_bins = max_bins
        self.categorical_features = categorical_features
        self.bootstrap = bootstrap
        self.max_samples = max_samples
        self.oob_score = oob_score
        self.warm_start = warm_start
        self.n_shards = n_shards
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.class_weight = class_weight
        self.monotonic_cst = monotonic_cst
        self.random_state = random_state


class RandomForestRegressor(ForestRegressor):
    """A random forest that averages its trees' predictions of one target or several.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : str, default="squared_error"
        "squared_error", "poisson" for counts and rates, or "logworth", which takes the split with
        the smallest p-value in an F test.
    max_depth : int or None, default=None
        The most splits on a path from the root.
    min_samples_split : int or float, default=2
        A node with fewer rows is a leaf. A float is a share of all rows.
    min_samples_leaf : int or float, default=1
        The fewest rows in a leaf. A float is a share of all rows.
    min_weight_fraction_leaf : float, default=0.0
        The least share of the total weight in a leaf.
    min_impurity : float, default=0.0
        A node with at most this impurity is a leaf.
    min_impurity_decrease : float, default=0.0
        The least fall in the whole tree's impurity that a split must bring.
    max_p_value : float or None, default=None
        A node is a leaf if its best split has a larger p-value, under any criterion.
    bonferroni : bool, default=False
        Whether a split's p-value is multiplied by the number of candidate splits of its input.
    max_leaf_nodes : int or None, default=None
        The most leaves of a tree. The leaf that gains most is split first.
    ccp_alpha : float, default=0.0
        Prune to the subtree that minimises ``impurity + ccp_alpha * leaves``.
    max_features : int, float, str or None, default=1.0
        How many inputs are drawn for each node: a count, a share, "sqrt", "log2", or None for all.
        More are drawn until one of them varies in the node.
    skip_constant_features : bool, default=False
        Whether only inputs that vary in the node count towards `max_features`. It often lowers the
        error on one-hot or sparse columns, and takes longer.
    max_bins : int, "auto" or None, default="auto"
        An input with more distinct values is split between this many bins. None makes every split
        exact. "auto" is None up to 10,000 rows, and 255 beyond.
    categorical_features : list or "from_dtype", default="from_dtype"
        Further nominal columns, by name, position or one flag a column. In a frame, text, booleans
        and unordered categories always are.
    bootstrap : bool, default=True
        Whether each tree gets rows drawn with replacement, with the weights as probabilities, or
        all the rows.
    max_samples : int, float or None, default=None
        How many rows each tree draws: a count, a share of the rows (with weights, of their sum), or
        None for as many as there are.
    oob_score : bool or callable, default=False
        Whether to score each row by the trees that did not draw it: by accuracy or R², or by a
        function of the targets and predictions.
    warm_start : bool, default=False
        Whether `fit` on the same data keeps the fitted trees and adds more.
    n_shards : int, default=1
        For a Dask array that is too large for one worker even when binned: the rows are dealt into
        this many random parts, and each tree grows on one.
    n_jobs : int or None, default=None
        The number of threads on the host. None follows `config_context`, or else uses all available
        cores. -1 means all cores, -2 all but one, and so on.
    verbose : bool, default=False
        Whether growing, predicting and the out-of-bag methods show a progress bar.
    monotonic_cst : list, dict or None, default=None
        1 for an input with which predictions may only rise, -1 for one with which they may only
        fall, and 0 for a free one: one entry a column, or a dict by name. For one target, or for
        the probability of the second of two classes.
    random_state : int, NumPy Generator or RandomState, or None, default=None
        The seed of the draws of rows and inputs. None takes one from NumPy's global generator.

    Attributes
    ----------
    n_features_in_ : int
        The number of columns of `X`.
    feature_names_in_ : NumPy array of shape (n_features,)
        The names of the columns. Only after a fit on a frame.
    engine_ : str
        The engine that fitted the model.
    n_outputs_ : int
        The number of targets; 1 for a classifier.
    is_categorical_ : NumPy array of shape (n_features,), or None
        Which inputs are nominal.
    max_features_ : int
        `max_features` as a count.
    feature_importances_ : array of shape (n_features,)
        Each input's share of the decrease in impurity.
    estimator : decision tree
        An unfitted tree of the forest's kind.
    estimator_params : tuple of str
        The names of the parameters that the forest passes on to its trees.
    estimator_ : decision tree
        An unfitted tree with the forest's parameters.
    estimators_ : sequence of decision trees
        The trees, as fitted estimators.
    estimators_samples_ : sequence of arrays
        The rows that each tree drew.
    oob_score_ : float
        The score of the out-of-bag predictions. Only with `oob_score`.
    oob_prediction_ : array of shape (n_samples,) or (n_samples, n_targets)
        Each training row's prediction, from the trees that did not draw it; NaN if all did. Only
        with `oob_score`.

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
        categorical_features: Iterable[str | int] | None = "from_dtype",
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: bool | Callable[[Array, Array], float] = False,
        warm_start: bool = False,
        n_shards: int = 1,
        n_jobs: int | None = None,
        verbose: bool = False,
        monotonic_cst: Iterable[int] | Mapping[str, int] | None = None,
        random_state: Seed = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.min_impurity = min_impurity
        self.min_impurity_decrease = min_impurity_decrease
        self.max_p_value = max_p_value
        self.bonferroni = bonferroni
        self.max_leaf_nodes = max_leaf_nodes
        self.ccp_alpha = ccp_alpha
        self.max_features = max_features
        self.skip_constant_features = skip_constant_features
        self.max_bins = max_bins
        self.categorical_features = categorical_features
        self.bootstrap = bootstrap
        self.max_samples = max_samples
        self.oob_score = oob_score
        self.warm_start = warm_start
        self.n_shards = n_shards
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.monotonic_cst = monotonic_cst
        self.random_state = random_state


class ExtraTreesClassifier(ForestClassifier):
    """A forest whose trees draw their thresholds at random, and by default see all the rows.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : str, default="gini"
        "gini", "entropy" or "log_loss" (both in bits), "deviance", or "logworth", which takes the
        split with the smallest p-value in a chi-square test.
    max_depth : int or None, default=None
        The most splits on a path from the root.
    min_samples_split : int or float, default=2
        A node with fewer rows is a leaf. A float is a share of all rows.
    min_samples_leaf : int or float, default=1
        The fewest rows in a leaf. A float is a share of all rows.
    min_weight_fraction_leaf : float, default=0.0
        The least share of the total weight in a leaf.
    min_impurity : float, default=0.0
        A node with at most this impurity is a leaf.
    min_impurity_decrease : float, default=0.0
        The least fall in the whole tree's impurity that a split must bring.
    max_p_value : float or None, default=None
        A node is a leaf if its best split has a larger p-value, under any criterion.
    bonferroni : bool, default=False
        Whether a split's p-value is multiplied by the number of candidate splits of its input.
    max_leaf_nodes : int or None, default=None
        The most leaves of a tree. The leaf that gains most is split first.
    ccp_alpha : float, default=0.0
        Prune to the subtree that minimises ``impurity + ccp_alpha * leaves``.
    max_features : int, float, str or None, default="sqrt"
        How many inputs are drawn for each node: a count, a share, "sqrt", "log2", or None for all.
        More are drawn until one of them varies in the node.
    skip_constant_features : bool, default=False
        Whether only inputs that vary in the node count towards `max_features`. It often lowers the
        error on one-hot or sparse columns, and takes longer.
    max_bins : int, "auto" or None, default="auto"
        An input with more distinct values is split between this many bins. None makes every split
        exact. "auto" is None up to 10,000 rows, and 255 beyond.
    categorical_features : list or "from_dtype", default="from_dtype"
        Further nominal columns, by name, position or one flag a column. In a frame, text, booleans
        and unordered categories always are.
    bootstrap : bool, default=False
        Whether each tree gets rows drawn with replacement, with the weights as probabilities, or
        all the rows.
    max_samples : int, float or None, default=None
        How many rows each tree draws: a count, a share of the rows (with weights, of their sum), or
        None for as many as there are.
    oob_score : bool or callable, default=False
        Whether to score each row by the trees that did not draw it: by accuracy or R², or by a
        function of the targets and predictions.
    warm_start : bool, default=False
        Whether `fit` on the same data keeps the fitted trees and adds more.
    n_shards : int, default=1
        For a Dask array that is too large for one worker even when binned: the rows are dealt into
        this many random parts, and each tree grows on one.
    n_jobs : int or None, default=None
        The number of threads on the host. None follows `config_context`, or else uses all available
        cores. -1 means all cores, -2 all but one, and so on.
    verbose : bool, default=False
        Whether growing, predicting and the out-of-bag methods show a progress bar.
    class_weight : dict, str or None, default=None
        A factor on the weights of each class's rows: a dict by label, "balanced", or
        "balanced_subsample", which balances each bootstrap sample.
    monotonic_cst : list, dict or None, default=None
        1 for an input with which predictions may only rise, -1 for one with which they may only
        fall, and 0 for a free one: one entry a column, or a dict by name. For one target, or for
        the probability of the second of two classes.
    random_state : int, NumPy Generator or RandomState, or None, default=None
        The seed of the draws of rows and inputs. None takes one from NumPy's global generator.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The labels, sorted.
    n_features_in_ : int
        The number of columns of `X`.
    feature_names_in_ : NumPy array of shape (n_features,)
        The names of the columns. Only after a fit on a frame.
    engine_ : str
        The engine that fitted the model.
    n_classes_ : int
        The number of classes.
    n_outputs_ : int
        The number of targets; 1 for a classifier.
    is_categorical_ : NumPy array of shape (n_features,), or None
        Which inputs are nominal.
    max_features_ : int
        `max_features` as a count.
    feature_importances_ : array of shape (n_features,)
        Each input's share of the decrease in impurity.
    estimator : decision tree
        An unfitted tree of the forest's kind.
    estimator_params : tuple of str
        The names of the parameters that the forest passes on to its trees.
    estimator_ : decision tree
        An unfitted tree with the forest's parameters.
    estimators_ : sequence of decision trees
        The trees, as fitted estimators.
    estimators_samples_ : sequence of arrays
        The rows that each tree drew.
    oob_score_ : float
        The score of the out-of-bag predictions. Only with `oob_score`.
    oob_decision_function_ : array of shape (n_samples, n_classes)
        Each training row's probabilities, from the trees that did not draw it; NaN if all did. Only
        with `oob_score`.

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
        categorical_features: Iterable[str | int] | None = "from_dtype",
        bootstrap: bool = False,
        max_samples: float | None = None,
        oob_score: bool | Callable[[Array, Array], float] = False,
        warm_start: bool = False,
        n_shards: int = 1,
        n_jobs: int | None = None,
        verbose: bool = False,
        class_weight: Mapping[Any, float] | str | None = None,
        monotonic_cst: Iterable[int] | Mapping[str, int] | None = None,
        random_state: Seed = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.min_impurity = min_impurity
        self.min_impurity_decrease = min_impurity_decrease
        self.max_p_value = max_p_value
        self.bonferroni = bonferroni
        self.max_leaf_nodes = max_leaf_nodes
        self.ccp_alpha = ccp_alpha
        self.max_features = max_features
        self.skip_constant_features = skip_constant_features
        self.max_bins = max_bins
        self.categorical_features = categorical_features
        self.bootstrap = bootstrap
        self.max_samples = max_samples
        self.oob_score = oob_score
        self.warm_start = warm_start
        self.n_shards = n_shards
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.class_weight = class_weight
        self.monotonic_cst = monotonic_cst
        self.random_state = random_state


class ExtraTreesRegressor(ForestRegressor):
    """A regression forest whose trees draw their thresholds, and by default see all the rows.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : str, default="squared_error"
        "squared_error", "poisson" for counts and rates, or "logworth", which takes the split with
        the smallest p-value in an F test.
    max_depth : int or None, default=None
        The most splits on a path from the root.
    min_samples_split : int or float, default=2
        A node with fewer rows is a leaf. A float is a share of all rows.
    min_samples_leaf : int or float, default=1
        The fewest rows in a leaf. A float is a share of all rows.
    min_weight_fraction_leaf : float, default=0.0
        The least share of the total weight in a leaf.
    min_impurity : float, default=0.0
        A node with at most this impurity is a leaf.
    min_impurity_decrease : float, default=0.0
        The least fall in the whole tree's impurity that a split must bring.
    max_p_value : float or None, default=None
        A node is a leaf if its best split has a larger p-value, under any criterion.
    bonferroni : bool, default=False
        Whether a split's p-value is multiplied by the number of candidate splits of its input.
    max_leaf_nodes : int or None, default=None
        The most leaves of a tree. The leaf that gains most is split first.
    ccp_alpha : float, default=0.0
        Prune to the subtree that minimises ``impurity + ccp_alpha * leaves``.
    max_features : int, float, str or None, default=1.0
        How many inputs are drawn for each node: a count, a share, "sqrt", "log2", or None for all.
        More are drawn until one of them varies in the node.
    skip_constant_features : bool, default=False
        Whether only inputs that vary in the node count towards `max_features`. It often lowers the
        error on one-hot or sparse columns, and takes longer.
    max_bins : int, "auto" or None, default="auto"
        An input with more distinct values is split between this many bins. None makes every split
        exact. "auto" is None up to 10,000 rows, and 255 beyond.
    categorical_features : list or "from_dtype", default="from_dtype"
        Further nominal columns, by name, position or one flag a column. In a frame, text, booleans
        and unordered categories always are.
    bootstrap : bool, default=False
        Whether each tree gets rows drawn with replacement, with the weights as probabilities, or
        all the rows.
    max_samples : int, float or None, default=None
        How many rows each tree draws: a count, a share of the rows (with weights, of their sum), or
        None for as many as there are.
    oob_score : bool or callable, default=False
        Whether to score each row by the trees that did not draw it: by accuracy or R², or by a
        function of the targets and predictions.
    warm_start : bool, default=False
        Whether `fit` on the same data keeps the fitted trees and adds more.
    n_shards : int, default=1
        For a Dask array that is too large for one worker even when binned: the rows are dealt into
        this many random parts, and each tree grows on one.
    n_jobs : int or None, default=None
        The number of threads on the host. None follows `config_context`, or else uses all available
        cores. -1 means all cores, -2 all but one, and so on.
    verbose : bool, default=False
        Whether growing, predicting and the out-of-bag methods show a progress bar.
    monotonic_cst : list, dict or None, default=None
        1 for an input with which predictions may only rise, -1 for one with which they may only
        fall, and 0 for a free one: one entry a column, or a dict by name. For one target, or for
        the probability of the second of two classes.
    random_state : int, NumPy Generator or RandomState, or None, default=None
        The seed of the draws of rows and inputs. None takes one from NumPy's global generator.

    Attributes
    ----------
    n_features_in_ : int
        The number of columns of `X`.
    feature_names_in_ : NumPy array of shape (n_features,)
        The names of the columns. Only after a fit on a frame.
    engine_ : str
        The engine that fitted the model.
    n_outputs_ : int
        The number of targets; 1 for a classifier.
    is_categorical_ : NumPy array of shape (n_features,), or None
        Which inputs are nominal.
    max_features_ : int
        `max_features` as a count.
    feature_importances_ : array of shape (n_features,)
        Each input's share of the decrease in impurity.
    estimator : decision tree
        An unfitted tree of the forest's kind.
    estimator_params : tuple of str
        The names of the parameters that the forest passes on to its trees.
    estimator_ : decision tree
        An unfitted tree with the forest's parameters.
    estimators_ : sequence of decision trees
        The trees, as fitted estimators.
    estimators_samples_ : sequence of arrays
        The rows that each tree drew.
    oob_score_ : float
        The score of the out-of-bag predictions. Only with `oob_score`.
    oob_prediction_ : array of shape (n_samples,) or (n_samples, n_targets)
        Each training row's prediction, from the trees that did not draw it; NaN if all did. Only
        with `oob_score`.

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
        categorical_features: Iterable[str | int] | None = "from_dtype",
        bootstrap: bool = False,
        max_samples: float | None = None,
        oob_score: bool | Callable[[Array, Array], float] = False,
        warm_start: bool = False,
        n_shards: int = 1,
        n_jobs: int | None = None,
        verbose: bool = False,
        monotonic_cst: Iterable[int] | Mapping[str, int] | None = None,
        random_state: Seed = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.min_impurity = min_impurity
        self.min_impurity_decrease = min_impurity_decrease
        self.max_p_value = max_p_value
        self.bonferroni = bonferroni
        self.max_leaf_nodes = max_leaf_nodes
        self.ccp_alpha = ccp_alpha
        self.max_features = max_features
        self.skip_constant_features = skip_constant_features
        self.max_bins = max_bins
        self.categorical_features = categorical_features
        self.bootstrap = bootstrap
        self.max_samples = max_samples
        self.oob_score = oob_score
        self.warm_start = warm_start
        self.n_shards = n_shards
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.monotonic_cst = monotonic_cst
        self.random_state = random_state

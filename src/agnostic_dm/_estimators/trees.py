"""Single decision trees, with the methods that prune and read them."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

from scipy.sparse import csr_matrix
from sklearn.base import clone

from .._arrays import Array, is_dask
from .._data.dataset import Task, read_dataset, with_targets
from .._export.sql import tree_to_sql
from .._runtime.parameters import check_integer
from .._trees.fitted.model import FittedTrees
from .._trees.fitted.nodes import Trees
from .._trees.fitted.predicting import apply, decision_path
from .._trees.growing.parameters import tree_reading
from .._trees.growing.training import fit_tree
from .._trees.pruning.cross_validation import cost_complexity_path, prune_by_folds
from .._trees.pruning.results import CrossValidatedPath, PruningPath, SubtreeSequence
from .._trees.pruning.validation import prune, subtree_sequence
from .._trees.reading.outline import Outline, as_dot, as_text
from .._trees.reading.rules import LeafRules, leaf_rules
from .._trees.reading.split_report import SplitReport, split_report
from .attributes import FittedAttribute
from .base import fitted_model, holding, with_dask_form
from .tree_base import Seed, TreeClassifier, TreeEstimator, TreeRegressor


class DecisionTree(TreeEstimator):
    tree_ = FittedAttribute[Trees]("trees")
    cv_path_ = FittedAttribute[CrossValidatedPath]("cv_path")

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree where `X` lives.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            A frame is pandas's or Polars's. NaN and null mark a missing value.
        y : array of shape (n_samples,) or (n_samples, n_targets)
            Labels, or one numeric target or several.
        sample_weight : array of shape (n_samples,), optional
            Rows of weight 0 take no part.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[0], [1], [2], [3]], ["a", "a", "b", "b"]
        >>> tree = adm.DecisionTreeClassifier().fit(X, y)
        >>> float(tree.tree_.threshold[0])
        1.5
        """
        if is_dask(X):
            raise TypeError(
                "Fitting one tree has no Dask form. Fit a forest, or pass rows that fit in memory."
            )
        data = read_dataset(X, y, sample_weight, Task(self._kind), tree_reading(self._parameters))
        return self._set_fitted(fit_tree(data, self._parameters))

    @with_dask_form
    def apply(self, X: Any) -> Array:
        """Each row's leaf.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            Rows with the columns that `fit` saw. A Dask array gets a lazy answer.

        Returns
        -------
        integer array of shape (n_samples,)
            Node numbers, as in `tree_`.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[0], [1], [2], [3]], ["a", "a", "b", "b"]
        >>> tree = adm.DecisionTreeClassifier().fit(X, y)
        >>> tree.apply(X).tolist()
        [1, 1, 2, 2]
        """
        return apply(self._fitted, X)[:, 0]

    def get_depth(self) -> int:
        """The number of splits on the longest path from the root.

        Returns
        -------
        int
            0 for a tree that is only a root.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[0], [1], [2], [3]], [1.0, 2.0, 6.0, 7.0]
        >>> tree = adm.DecisionTreeRegressor().fit(X, y)
        >>> tree.get_depth()
        2
        """
        return self._fitted.trees.max_depth

    def get_n_leaves(self) -> int:
        """The number of leaves.

        Returns
        -------
        int
            One more than the number of splits.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[0], [1], [2], [3]], [1.0, 2.0, 6.0, 7.0]
        >>> tree = adm.DecisionTreeRegressor().fit(X, y)
        >>> tree.get_n_leaves()
        4
        """
        return self._fitted.trees.n_leaves

    def decision_path(self, X: Any) -> csr_matrix:
        """The nodes that each row passes.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            Rows with the columns that `fit` saw.

        Returns
        -------
        SciPy csr_matrix of shape (n_samples, n_nodes)
            1 where the row passes through the node.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[0], [1], [2], [3]], ["a", "a", "b", "b"]
        >>> tree = adm.DecisionTreeClassifier().fit(X, y)
        >>> tree.decision_path([[3]]).toarray().tolist()
        [[1, 0, 1]]
        """
        return decision_path(self._fitted, X)

    def subtree_sequence(
        self,
        X_valid: Any,
        y_valid: Any,
        *,
        assessment: str = "squared_error",
        sample_weight: Any = None,
        verbose: bool = False,
    ) -> SubtreeSequence:
        """For each number of leaves, the subtree that does best on the validation rows.

        Time grows with the square of the number of leaves.

        Parameters
        ----------
        X_valid : array or frame of shape (n_samples, n_features)
            Rows that the tree was not grown on.
        y_valid : array of shape (n_samples,) or (n_samples, n_targets)
            Their labels or targets.
        assessment : str, default="squared_error"
            "squared_error", "accuracy", "misclassification" or "concordance", as in `adm.metrics`.
            The search is exact, except for concordance: there the splits are removed one at a time,
            always the one whose loss costs least.
        sample_weight : array of shape (n_samples,), optional
            The validation rows' weights.
        verbose : bool, default=False
            Whether to show a progress bar.

        Returns
        -------
        SubtreeSequence
            From the whole tree down to its root. `adm.plot.subtree_sequence` draws it.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[0], [1], [2], [3]], [1.0, 2.0, 6.0, 7.0]
        >>> tree = adm.DecisionTreeRegressor().fit(X, y)
        >>> sequence = tree.subtree_sequence([[0], [3]], [2.0, 6.0])
        >>> sequence.n_leaves.tolist(), sequence.best_n_leaves
        ([4, 3, 2, 1], 2)
        """
        data = self._fitted.read(X_valid, y_valid, sample_weight)
        return subtree_sequence(self._fitted, data, assessment, verbose)

    def prune(
        self,
        X_valid: Any,
        y_valid: Any,
        *,
        assessment: str = "squared_error",
        n_leaves: int | None = None,
        sample_weight: Any = None,
        verbose: bool = False,
    ) -> Self:
        """Return a new estimator: the simplest subtree with the best validation assessment.

        For concordance, or with `n_leaves`, time grows up to the square of the number of leaves.

        Parameters
        ----------
        X_valid : array or frame of shape (n_samples, n_features)
            Rows that the tree was not grown on.
        y_valid : array of shape (n_samples,) or (n_samples, n_targets)
            Their labels or targets.
        assessment : str, default="squared_error"
            As in `subtree_sequence`.
        n_leaves : int, optional
            Take the subtree of this size from `subtree_sequence` instead.
        sample_weight : array of shape (n_samples,), optional
            The validation rows' weights.
        verbose : bool, default=False
            Whether to show a progress bar.

        Returns
        -------
        estimator
            Of the same class. Its leaves still predict from the training rows.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[0], [1], [2], [3]], [1.0, 2.0, 6.0, 7.0]
        >>> tree = adm.DecisionTreeRegressor().fit(X, y)
        >>> tree.prune([[0], [3]], [2.0, 6.0]).predict(X).tolist()
        [1.5, 1.5, 6.5, 6.5]
        """
        data = self._fitted.read(X_valid, y_valid, sample_weight)
        return holding(self, prune(self._fitted, data, assessment, n_leaves, verbose))

    def cost_complexity_pruning_path(
        self, X: Any, y: Any, sample_weight: Any = None
    ) -> PruningPath:
        """Grow an unpruned tree, and list the values of `ccp_alpha` at which it loses a branch.

        This estimator need not be fitted, and does not change.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            The rows to grow on, as in `fit`.
        y : array of shape (n_samples,) or (n_samples, n_targets)
            Labels, or one numeric target or several.
        sample_weight : array of shape (n_samples,), optional
            The rows' weights.

        Returns
        -------
        PruningPath
            The `ccp_alphas`, with the `impurities` and `n_leaves` of their subtrees.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[0], [1], [2], [3]], ["a", "a", "b", "b"]
        >>> adm.DecisionTreeClassifier().cost_complexity_pruning_path(X, y).ccp_alphas.tolist()
        [0.0, 0.5]
        """
        return cost_complexity_path(fitted_model(self._unpruned().fit(X, y, sample_weight)))

    def prune_cv(
        self,
        X: Any,
        y: Any,
        *,
        cv: Any = 10,
        assessment: str = "squared_error",
        sample_weight: Any = None,
        verbose: bool = False,
    ) -> Self:
        """Return a new estimator grown on `X`, with `ccp_alpha` chosen by cross-validation.

        This estimator need not be fitted, and does not change. For concordance, each fold takes
        time that grows with the square of the number of leaves.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            The rows to grow on, as in `fit`.
        y : array of shape (n_samples,) or (n_samples, n_targets)
            Labels, or one numeric target or several.
        cv : int, scikit-learn splitter, or pairs of row indices, default=10
            A number gives that many shuffled folds, stratified for a classifier.
        assessment : str, default="squared_error"
            As in `subtree_sequence`.
        sample_weight : array of shape (n_samples,), optional
            The rows' weights.
        verbose : bool, default=False
            Whether to show a progress bar.

        Returns
        -------
        estimator
            The simplest tree within one standard error of the best. Its `cv_path_` is the table
            of all the candidates.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[i] for i in range(20)], [0.0, 1.0] * 5 + [8.0, 9.0] * 5
        >>> adm.DecisionTreeRegressor().prune_cv(X, y, cv=5).get_n_leaves()
        2
        """
        grown = self._unpruned().fit(X, y, sample_weight)
        model = fitted_model(grown)

        def grow_fold(weights: Array) -> FittedTrees:
            return fitted_model(self._unpruned(random_state=model.seed).fit(X, y, weights))

        rows = X, y, sample_weight
        alpha, pruned = prune_by_folds(model, grow_fold, rows, cv, assessment, verbose)
        return holding(grown, pruned).set_params(ccp_alpha=alpha)

    def _unpruned(self, **parameters: Any) -> Self:
        """Return an unfitted clone with cost-complexity pruning turned off."""
        return clone(self).set_params(ccp_alpha=0.0, **parameters)

    def rules(
        self,
        X: Any = None,
        y: Any = None,
        *,
        sample_weight: Any = None,
        feature_names: Any = None,
        plain: bool = False,
    ) -> LeafRules:
        """One rule for each leaf, with its size, prediction and purity.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features), optional
            The rows to count, instead of the training rows. They need `y`.
        y : array of shape (n_samples,) or (n_samples, n_targets), optional
            Their labels or targets.
        sample_weight : array of shape (n_samples,), optional
            Their weights. `class_weight` counts too, as in `fit`.
        feature_names : list of str, optional
            By default a frame's column names, or x0, x1 and so on.
        plain : bool, default=False
            Whether to leave out "or missing" for a column that had no null in training.

        Returns
        -------
        LeafRules
            It prints as a table. A regressor's has `rmse` in place of `purity`.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[0], [1], [2], [3]], ["a", "a", "b", "b"]
        >>> tree = adm.DecisionTreeClassifier().fit(X, y)
        >>> tree.rules(feature_names=["age"]).rule
        ('age <= 1.5', '(age > 1.5 or missing)')
        """
        class_weight = self._parameters.class_weight
        return leaf_rules(self._fitted, (X, y, sample_weight), class_weight, feature_names, plain)

    def export_text(
        self,
        *,
        max_depth: int | None = None,
        feature_names: Any = None,
        class_names: Any = None,
        plain: bool = False,
    ) -> str:
        """The tree as indented text.

        Parameters
        ----------
        max_depth : int, optional
            The deepest nodes to show. By default all are shown.
        feature_names : list of str, optional
            By default a frame's column names, or x0, x1 and so on.
        class_names : list of str, optional
            In the order of `classes_`. By default the labels.
        plain : bool, default=False
            Whether to leave out "or missing" for a column that had no null in training.

        Returns
        -------
        str
            A line for each node. A star marks a leaf.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[0], [1], [2], [3]], ["a", "a", "b", "b"]
        >>> tree = adm.DecisionTreeClassifier().fit(X, y)
        >>> print(tree.export_text())
        [0] all rows -> a (50% of 4 rows)
        |  [1] x0 <= 1.5 -> a (100% of 2 rows) *
        |  [2] (x0 > 1.5 or missing) -> b (100% of 2 rows) *
        """
        return as_text(Outline.of(self._fitted, feature_names, class_names, plain), max_depth)

    def export_graphviz(
        self,
        *,
        max_depth: int | None = None,
        feature_names: Any = None,
        class_names: Any = None,
        plain: bool = True,
    ) -> str:
        """The tree in Graphviz's DOT language.

        Parameters
        ----------
        max_depth : int, optional
            The deepest nodes to show. By default all are shown.
        feature_names : list of str, optional
            By default a frame's column names, or x0, x1 and so on.
        class_names : list of str, optional
            In the order of `classes_`. By default the labels.
        plain : bool, default=True
            Whether to leave out "or missing" for a column that had no null in training.

        Returns
        -------
        str
            The source of the graph. Thresholds are rounded to six digits.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[0], [1], [2], [3]], ["a", "a", "b", "b"]
        >>> tree = adm.DecisionTreeClassifier().fit(X, y)
        >>> tree.export_graphviz().splitlines()[0]
        'digraph tree {'
        """
        return as_dot(Outline.of(self._fitted, feature_names, class_names, plain), max_depth)

    def to_sql(
        self,
        output: str = "prediction",
        *,
        target: Any = None,
        feature_names: Any = None,
        dialect: str | None = None,
    ) -> str:
        """The tree as one SQL CASE expression.

        Parameters
        ----------
        output : {"prediction", "probability", "leaf"}, default="prediction"
            What the expression gives: the prediction, a class's probability or the leaf's number.
        target : label or int, optional
            The class whose probability is wanted, by default the second of two; or the position of
            one of a regressor's several targets.
        feature_names : list of str, optional
            The columns' names in the database.
        dialect : {"sqlite", "duckdb", "postgres", "mysql", "spark"}, optional
            The database to write for. Without it the SQL is for SQLite and DuckDB, and MariaDB and
            Spark refuse it.

        Returns
        -------
        str
            It routes rows as `predict` does, with NULL or NaN for a missing value.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[0], [1], [2], [3]], ["a", "a", "b", "b"]
        >>> tree = adm.DecisionTreeClassifier().fit(X, y)
        >>> print(tree.to_sql(feature_names=["age"], dialect="duckdb"))
        CASE
          WHEN CAST("age" AS DOUBLE PRECISION) <= 1.5e0 THEN 'a'
          ELSE 'b'
        END
        """
        return tree_to_sql(self._fitted, output, target, feature_names, dialect)

    def split_report(
        self, X: Any, y: Any, node: int = 0, *, sample_weight: Any = None
    ) -> SplitReport:
        """Each input's best split of the rows of `X` that reach `node`, best first.

        The search has this model's criterion, bins, class weights and leaf sizes.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            Rows with the columns that `fit` saw.
        y : array of shape (n_samples,) or (n_samples, n_targets)
            Their labels or targets.
        node : int, default=0
            Its number in `tree_`. The root is 0.
        sample_weight : array of shape (n_samples,), optional
            The rows' weights.

        Returns
        -------
        SplitReport
            It prints as a table, with each split's gain, logworth and quality.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[0], [1], [2], [3]], ["a", "a", "b", "b"]
        >>> tree = adm.DecisionTreeClassifier().fit(X, y)
        >>> tree.split_report(X, y).gain.tolist()
        [0.5]
        """
        model = self._fitted
        node = check_integer("node", node, 0, model.trees.node_count - 1)
        rows = model.read_rows(X, allow_none=False)
        data = with_targets(rows, model.schema, y, sample_weight, Task(self._kind))
        return split_report(model, data, self._parameters, node)


class DecisionTreeClassifier(TreeClassifier, DecisionTree):
    """A classification tree, to predict with, prune and read.

    Parameters
    ----------
    criterion : str, default="gini"
        "gini", "entropy" or "log_loss" (both in bits), "deviance", or "logworth", which takes the
        split with the smallest p-value in a chi-square test.
    splitter : {"best", "random"}, default="best"
        "random" tries one threshold for each input, drawn evenly between its values in the node.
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
    max_features : int, float, str or None, default=None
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
    class_weight : dict, "balanced" or None, default=None
        A factor on the weights of each class's rows. A dict maps labels to factors.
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
    tree_ : Trees
        The nodes, numbered breadth first.
    cv_path_ : CrossValidatedPath
        The candidates and their assessments. Only on a tree that `prune_cv` returned.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> X, y = [[0], [1], [2], [3]], ["a", "a", "b", "b"]
    >>> tree = adm.DecisionTreeClassifier().fit(X, y)
    >>> tree.predict([[2.5]]).tolist()
    ['b']
    """

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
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
        max_features: float | str | None = None,
        skip_constant_features: bool = False,
        max_bins: int | str | None = "auto",
        categorical_features: Iterable[str | int] | None = "from_dtype",
        class_weight: Mapping[Any, float] | str | None = None,
        monotonic_cst: Iterable[int] | Mapping[str, int] | None = None,
        random_state: Seed = None,
    ) -> None:
        self.criterion = criterion
        self.splitter = splitter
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
        self.class_weight = class_weight
        self.monotonic_cst = monotonic_cst
        self.random_state = random_state


class DecisionTreeRegressor(TreeRegressor, DecisionTree):
    """A regression tree for one target or several, to predict with, prune and read.

    Parameters
    ----------
    criterion : str, default="squared_error"
        "squared_error", "poisson" for counts and rates, or "logworth", which takes the split with
        the smallest p-value in an F test.
    splitter : {"best", "random"}, default="best"
        "random" tries one threshold for each input, drawn evenly between its values in the node.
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
    max_features : int, float, str or None, default=None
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
    tree_ : Trees
        The nodes, numbered breadth first.
    cv_path_ : CrossValidatedPath
        The candidates and their assessments. Only on a tree that `prune_cv` returned.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> X, y = [[0], [1], [2], [3]], [1.0, 2.0, 6.0, 7.0]
    >>> adm.DecisionTreeRegressor(max_depth=1).fit(X, y).predict([[0], [3]]).tolist()
    [1.5, 6.5]
    """

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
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
        max_features: float | str | None = None,
        skip_constant_features: bool = False,
        max_bins: int | str | None = "auto",
        categorical_features: Iterable[str | int] | None = "from_dtype",
        monotonic_cst: Iterable[int] | Mapping[str, int] | None = None,
        random_state: Seed = None,
    ) -> None:
        self.criterion = criterion
        self.splitter = splitter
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
        self.monotonic_cst = monotonic_cst
        self.random_state = random_state

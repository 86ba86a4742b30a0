"""The single-tree estimators."""

from typing import Any, Self

from scipy.sparse import csr_matrix
from sklearn.base import clone

from .._arrays import Array, is_dask
from .._data.dataset import Task, with_targets
from .._runtime.parameters import check_integer
from ..tree.fitted.model import FittedTrees
from ..tree.fitted.paths import decision_path
from ..tree.fitted.predicting import apply
from ..tree.growing.single import fit_tree
from ..tree.pruning.cross_validation import cost_complexity_path, prune_by_folds
from ..tree.pruning.results import PruningPath, SubtreeSequence
from ..tree.pruning.validation import prune, subtree_sequence
from ..tree.reading.exports import as_dot, as_text
from ..tree.reading.outline import Outline
from ..tree.reading.rules import LeafRules, leaf_rules
from ..tree.reading.split_report import SplitReport, split_report
from ..tree.reading.sql import tree_to_sql
from .base import FittedAttribute, fitted_model, holding, with_dask_form
from .docstrings import TREE_MEANINGS, documented
from .tree_base import TreeClassifier, TreeEstimator, TreeRegressor


class DecisionTree(TreeEstimator):
    tree_ = FittedAttribute("trees")
    cv_path_ = FittedAttribute("cv_path")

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
            raise TypeError(
                "Fitting one tree has no Dask form. Fit a forest, or pass rows that fit in memory."
            )
        return self._keep(fit_tree(self._read(X, y, sample_weight), self._parameters))

    @with_dask_form
    def apply(self, X: Any) -> Array:
        """(rows,): the node number of each row's leaf."""
        return apply(self._fitted, X)[:, 0]

    def get_depth(self) -> int:
        """The number of splits on the longest path from the root."""
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """The number of leaves."""
        return self.tree_.n_leaves

    def decision_path(self, X: Any) -> csr_matrix:
        """A SciPy sparse matrix, rows by nodes, with a 1 where the row passes through the node."""
        return decision_path(self._fitted, X)

    def subtree_sequence(
        self,
        X_valid: Any,
        y_valid: Any,
        *,
        assessment: str = "squared_error",
        sample_weight: Any = None,
    ) -> SubtreeSequence:
        """For each number of leaves, the subtree that does best on the validation rows.

        Time grows with the square of the number of leaves.

        Parameters
        ----------
        X_valid, y_valid, sample_weight
            Rows that the tree was not grown on.
        assessment : {"squared_error", "accuracy", "misclassification", "concordance"}
            As in `agnostic_dm.metrics`. The search is exact, except for concordance: there the
            split that is missed least is removed, one at a time.
        """
        data = self._fitted.read(X_valid, y_valid, sample_weight)
        return subtree_sequence(self._fitted, data, assessment)

    def prune(
        self,
        X_valid: Any,
        y_valid: Any,
        *,
        assessment: str = "squared_error",
        n_leaves: int | None = None,
        sample_weight: Any = None,
    ) -> Self:
        """Return a new estimator: the simplest subtree with the best validation assessment.

        Its leaves still predict from the training rows. `n_leaves` picks the subtree of that size
        from `subtree_sequence` instead, which describes the other arguments.
        """
        data = self._fitted.read(X_valid, y_valid, sample_weight)
        return holding(self, prune(self._fitted, data, assessment, n_leaves))

    def cost_complexity_pruning_path(
        self, X: Any, y: Any, sample_weight: Any = None
    ) -> PruningPath:
        """Grow an unpruned tree, and list the values of `ccp_alpha` at which it loses a branch."""
        return cost_complexity_path(fitted_model(self._unpruned().fit(X, y, sample_weight)))

    def prune_cv(
        self,
        X: Any,
        y: Any,
        *,
        cv: Any = 10,
        assessment: str = "squared_error",
        sample_weight: Any = None,
    ) -> Self:
        """Return a new estimator grown on `X`, with `ccp_alpha` chosen by cross-validation.

        It is the simplest tree within one standard error of the best. Its `cv_path_` is the table
        of all the candidates. This estimator need not be fitted.

        Parameters
        ----------
        cv : int, scikit-learn splitter, or pairs of row indices
            A number gives that many shuffled folds, stratified for a classifier.
        assessment
            As in `subtree_sequence`.
        """
        grown = self._unpruned().fit(X, y, sample_weight)
        model = fitted_model(grown)

        def grow_fold(weights: Array) -> FittedTrees:
            return fitted_model(self._unpruned(random_state=model.seed).fit(X, y, weights))

        alpha, pruned = prune_by_folds(model, grow_fold, (X, y, sample_weight), cv, assessment)
        return holding(grown, pruned).set_params(ccp_alpha=alpha)

    def _unpruned(self, **parameters: Any) -> Self:
        return clone(self).set_params(ccp_alpha=0.0, **parameters)

    def rules(
        self, X: Any = None, y: Any = None, *, sample_weight: Any = None, feature_names: Any = None
    ) -> LeafRules:
        """One rule for each leaf, with its size, prediction and purity.

        Parameters
        ----------
        X, y, sample_weight : optional
            The rows to count, instead of the training rows.
        feature_names : list of str, optional
            By default a frame's column names, or x0, x1 and so on.
        """
        return leaf_rules(self._fitted, X, y, sample_weight, feature_names)

    def export_text(
        self, *, max_depth: int | None = None, feature_names: Any = None, class_names: Any = None
    ) -> str:
        """The tree as text, a line for each node down to `max_depth`. A star marks a leaf."""
        return as_text(Outline.of(self._fitted, feature_names, class_names), max_depth)

    def export_graphviz(
        self, *, max_depth: int | None = None, feature_names: Any = None, class_names: Any = None
    ) -> str:
        """The tree down to `max_depth`, in Graphviz's DOT language."""
        return as_dot(Outline.of(self._fitted, feature_names, class_names), max_depth)

    def to_sql(
        self, output: str = "prediction", *, target: Any = None, feature_names: Any = None
    ) -> str:
        """The tree as a standard SQL CASE expression.

        Parameters
        ----------
        output : {"prediction", "probability", "leaf"}
        target : optional
            The class whose probability is wanted, by default the second of two; or the position of
            one of a regressor's several targets.
        feature_names : list of str, optional
            The columns' names in the database.
        """
        return tree_to_sql(self._fitted, output, target, feature_names)

    def split_report(
        self, X: Any, y: Any, node: int = 0, *, sample_weight: Any = None
    ) -> SplitReport:
        """Each input's best split of the rows of `X` that reach `node`, best first.

        The search has this model's criterion, bins, class weights and leaf sizes.
        """
        model = self._fitted
        node = check_integer("node", node, 0, model.trees.node_count - 1)
        data = with_targets(model.read_rows(X), model.schema, y, sample_weight, Task(self._kind))
        return split_report(model, data, self._parameters, node)


@documented(TREE_MEANINGS)
class DecisionTreeClassifier(TreeClassifier, DecisionTree):
    """A classification tree, to predict with, prune and read."""

    def __init__(
        self,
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
        max_features: float | str | None = None,
        skip_constant_features: bool = False,
        max_bins: int | str | None = "auto",
        categorical_features: Any = "from_dtype",
        class_weight: Any = None,
        random_state: Any = None,
    ) -> None:
        self._store_parameters(locals())


@documented(TREE_MEANINGS)
class DecisionTreeRegressor(TreeRegressor, DecisionTree):
    """A regression tree for one target or several, to predict with, prune and read."""

    def __init__(
        self,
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
        max_features: float | str | None = None,
        skip_constant_features: bool = False,
        max_bins: int | str | None = "auto",
        categorical_features: Any = "from_dtype",
        random_state: Any = None,
    ) -> None:
        self._store_parameters(locals())

"""A single tree's methods of pruning."""

from typing import Any, Self

from sklearn.base import clone

from .._arrays import Array
from ..tree.fitted.model import FittedTrees
from ..tree.pruning.cross_validation import cost_complexity_path, prune_by_folds
from ..tree.pruning.results import PruningPath, SubtreeSequence
from ..tree.pruning.validation import prune, subtree_sequence
from .base import FittedAttribute, fitted_model, holding
from .tree_base import TreeEstimator


class PrunableTree(TreeEstimator):
    cv_path_ = FittedAttribute("cv_path")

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
            The search is exact, except for concordance: there the split that is missed least is
            removed, one at a time.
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
        return clone(self).set_params(ccp_alpha=0.0, **parameters)

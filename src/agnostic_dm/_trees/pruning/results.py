"""The tables that pruning returns, and the model that `prune_cv` fits."""

from dataclasses import dataclass
from typing import Any

from ..._arrays import Array, RoundedUp, is_array, to_numpy
from ..._model.report import Report
from ..fitted.model import FittedTrees


@dataclass(frozen=True, eq=False, repr=False)
class _SubtreeTable(Report):
    """A table with a row for each subtree, in which the chosen one is marked."""

    def _columns(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if is_array(value)}

    def _marked_row(self) -> int | None:
        best = getattr(self, "best_n_leaves", None)
        return best and to_numpy(self._columns()["n_leaves"]).tolist().index(best)

    def _shown_columns(self) -> dict[str, Any]:
        columns, marked = self._columns(), self._marked_row()
        marks = ["<- chosen" * (row == marked) for row in range(columns["n_leaves"].shape[0])]
        return columns if marked is None else columns | {"": marks}


@dataclass(frozen=True, eq=False, repr=False)
class SubtreeSequence(_SubtreeTable):
    """The best subtree of each size, from the whole tree down to its root.

    Attributes
    ----------
    n_leaves : array of shape (subtrees,)
        The sizes.
    impurity : array of shape (subtrees,)
        The weighted mean of the leaves' impurities on the training rows.
    training, validation : array of shape (subtrees,)
        The assessment on each set of rows.
    assessment : {"squared_error", "accuracy", "misclassification", "concordance"}
        What was measured.
    best_n_leaves : int
        The size of the simplest subtree with the best validation assessment.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> tree = adm.DecisionTreeClassifier(max_depth=2).fit(X[::2], y[::2])
    >>> sequence = tree.subtree_sequence(X[1::2], y[1::2], assessment="accuracy")
    >>> sequence.n_leaves.tolist()
    [3, 2, 1]
    >>> sequence.validation.round(2).tolist()
    [0.95, 0.67, 0.33]
    """

    n_leaves: Array
    impurity: Array
    training: Array
    validation: Array
    assessment: str
    best_n_leaves: int

    def _notes(self) -> list[str]:
        notes = [f"Assessment: {self.assessment}. Best number of leaves: {self.best_n_leaves}."]
        if self.assessment == "concordance":
            notes.append("Splits were removed one at a time; a better subtree may exist.")
        return notes


@dataclass(frozen=True, eq=False, repr=False)
class PruningPath(_SubtreeTable):
    """The alphas at which cost-complexity pruning removes a link, and what is then left.

    Attributes
    ----------
    ccp_alphas : array of shape (subtrees,)
        Ascending, from 0 for the whole tree.
    impurities : array of shape (subtrees,)
        The weighted mean of the leaves' impurities.
    n_leaves : array of shape (subtrees,)
        The sizes.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> path = adm.DecisionTreeClassifier(max_depth=2).cost_complexity_pruning_path(X, y)
    >>> path.ccp_alphas.round(3).tolist()
    [0.0, 0.26, 0.333]
    >>> path.n_leaves.tolist()
    [3, 2, 1]
    """

    ccp_alphas: RoundedUp
    impurities: Array
    n_leaves: Array

    def __getitem__(self, name: str) -> Array:
        """scikit-learn's result can be read by key, too."""
        return self._columns()[name]


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidatedPath(_SubtreeTable):
    """The cross-validated assessment of each subtree of the cost-complexity path.

    Attributes
    ----------
    ccp_alphas, n_leaves : array of shape (subtrees,)
        The alpha that gives each subtree, and its size.
    validation, standard_error : array of shape (subtrees,)
        The mean over the folds, and its standard error.
    assessment : {"squared_error", "accuracy", "misclassification", "concordance"}
        What was measured.
    best_n_leaves : int
        The size of the simplest subtree within one standard error of the best.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> path = adm.DecisionTreeClassifier(max_depth=2).prune_cv(X, y, cv=5).cv_path_
    >>> path.n_leaves.tolist()
    [3, 2, 1]
    >>> path.best_n_leaves
    3
    """

    ccp_alphas: RoundedUp
    n_leaves: Array
    validation: Array
    standard_error: Array
    assessment: str
    best_n_leaves: int

    def _notes(self) -> list[str]:
        return [f"Assessment: {self.assessment}. Chosen number of leaves: {self.best_n_leaves}."]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CrossValidatedTree(FittedTrees):
    cv_path: CrossValidatedPath

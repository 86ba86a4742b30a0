"""What pruning returns."""

from dataclasses import dataclass
from typing import Any

from ..._arrays import Array, is_array
from ..._model.report import Report
from ..fitted.model import FittedTrees


@dataclass(frozen=True, eq=False, repr=False)
class _Arrays(Report):
    def _columns(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if is_array(value)}


@dataclass(frozen=True, eq=False, repr=False)
class SubtreeSequence(_Arrays):
    """The best subtree of each size, from the whole tree down to its root.

    Attributes
    ----------
    n_leaves
    impurity
        The weighted mean of the leaves' impurities on the training rows.
    training, validation
        The assessment on each set of rows.
    assessment : str
    best_n_leaves : int
        The size of the simplest subtree with the best validation assessment.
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
class PruningPath(_Arrays):
    """The alphas at which cost-complexity pruning removes a link, and what is then left.

    Attributes
    ----------
    ccp_alphas, impurities, n_leaves
    """

    ccp_alphas: Array
    impurities: Array
    n_leaves: Array

    def __getitem__(self, name: str) -> Array:
        """scikit-learn's result can be read by key, too."""
        return self._columns()[name]


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidatedPath(_Arrays):
    """The cross-validated assessment of each subtree of the cost-complexity path.

    Attributes
    ----------
    ccp_alphas, n_leaves
    validation, standard_error
        The mean over the folds, and its standard error.
    assessment : str
    best_n_leaves : int
        The size of the simplest subtree within one standard error of the best.
    """

    ccp_alphas: Array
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

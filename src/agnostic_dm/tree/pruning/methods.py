"""The pruning methods of a single tree."""

import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from ..._arrays import Array, Place, map_arrays, namespace, to_numpy
from ..._arrays.powers import power_of_two_floor
from ..._inputs import as_weights
from ..._parameters import check_integer
from ..node_sums import NodeSums, count_nodes, training_sums
from ..single import SingleTree
from ..skeleton import Skeleton
from .additive import BestBySize, simplest_best
from .assessments import as_assessment, check_assessment, node_losses
from .concordance import Ranking, Removals, remove_one_at_a_time
from .cost_complexity import pruning_path, splits_worth
from .cross_validation import PathAssessor, folds
from .results import CrossValidatedPath, PruningPath, SubtreeSequence


class PrunableTree(SingleTree):
    ccp_alpha: Any
    cv_path_: CrossValidatedPath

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
        skeleton, training, validation = self._assess(X_valid, y_valid, sample_weight, assessment)
        n_leaves = self._trees.n_leaves
        if assessment == "concordance":
            removals = _removals(skeleton, training, validation)
            gains = np.append(0, skeleton.gain[removals.order[::-1]])
            impurity = np.maximum(skeleton.cost[0] - np.cumsum(gains), 0)
            on_training, on_validation, best = *removals[1:], removals.best_size()
        else:
            amounts = _amounts(assessment, skeleton, training, validation)
            totals = BestBySize(skeleton, amounts, n_leaves).totals
            impurity, (on_validation, on_training) = (
                totals[1],
                as_assessment(assessment, totals[::2]),
            )
            best = (1 + int(skeleton.reached(simplest_best(skeleton, amounts[0])).sum())) // 2
        columns = (np.arange(1, n_leaves + 1), impurity, on_training, on_validation)
        sizes, impurity, on_training, on_validation = (
            self._place.asarray(c[::-1]) for c in columns
        )
        return SubtreeSequence(sizes, impurity, on_training, on_validation, assessment, best)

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
        if n_leaves is not None:
            n_leaves = check_integer("n_leaves", n_leaves, 1, self.get_n_leaves())
        skeleton, training, validation = self._assess(X_valid, y_valid, sample_weight, assessment)
        if assessment == "concordance":
            removals = _removals(skeleton, training, validation)
            return self._with_splits(skeleton, removals.splits(n_leaves or removals.best_size()))
        amounts = _amounts(assessment, skeleton, training, validation)
        if n_leaves is None:
            return self._with_splits(skeleton, simplest_best(skeleton, amounts[0]))
        return self._with_splits(skeleton, BestBySize(skeleton, amounts, n_leaves).splits(n_leaves))

    def cost_complexity_pruning_path(
        self, X: Any, y: Any, sample_weight: Any = None
    ) -> PruningPath:
        """Grow an unpruned tree, and list the values of `ccp_alpha` at which it loses a branch."""
        grown = self._unpruned().fit(X, y, sample_weight)
        place, (alphas, *others) = grown._place, pruning_path(Skeleton.of(grown._trees))
        return PruningPath(*map(place.asarray, (_alphas_for(place, alphas), *others)))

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
        rows, place, skeleton = grown._read_rows(X), grown._place, Skeleton.of(grown._trees)
        targets = grown._match_targets(y, rows)
        weights: Any = as_weights(1.0 if sample_weight is None else sample_weight, rows)
        assessor = PathAssessor(skeleton, check_assessment(assessment, grown._n_classes))
        classes = to_numpy(targets.classes) if targets.n_classes else None
        unit = _unit_of(weights)
        for parts in folds(cv, rows.shape[0], classes):
            # Rows of weight 0 take no part, so no fold needs a copy of the table.
            to_grow, held_out = (weights * place.asarray(part, weights.dtype) for part in parts)
            if not place.xp.any(to_grow > 0):
                raise ValueError("A fold of cv has no row with weight to grow on. Use other folds.")
            if place.xp.any(held_out > 0):
                fold = self._unpruned().set_params(random_state=grown._seed).fit(X, y, to_grow)
                of_fold = Skeleton.of(fold._trees)
                assessor.add_fold(of_fold, fold._count_nodes(of_fold, X, y, held_out / unit))
        alpha, table = assessor.choose()
        table = replace(table, ccp_alphas=_alphas_for(place, table.ccp_alphas))
        pruned = grown._with_splits(skeleton, splits_worth(skeleton, alpha))
        pruned.ccp_alpha, pruned.cv_path_ = alpha, map_arrays(place.asarray, table)
        return pruned

    def _unpruned(self) -> Self:
        return clone(self).set_params(ccp_alpha=0.0)

    def _assess(
        self, X: Any, y: Any, sample_weight: Any, assessment: Any
    ) -> tuple[Skeleton, NodeSums, NodeSums]:
        skeleton = Skeleton.of(self.tree_)
        check_assessment(assessment, self._n_classes)
        leaves = self.apply(X)
        targets, weights = self._match_targets(y, leaves), as_weights(sample_weight, leaves)
        weights = None if weights is None else weights / _unit_of(weights)
        validation = count_nodes(skeleton, leaves, targets, weights)
        if self._n_classes and not validation.of_class[0, :-1].any():
            raise ValueError(
                "None of the labels in y_valid is among the model's classes. Code them as in fit."
            )
        weight = skeleton.trees.weighted_n_node_samples
        rescaled = replace(skeleton.trees, weighted_n_node_samples=weight / _unit_of(weight))
        training = training_sums(Skeleton(rescaled), for_classes=self._n_classes > 0)
        return skeleton, training, validation

    def _with_splits(self, skeleton: Skeleton, kept: np.ndarray) -> Self:
        pruned = copy.copy(self)
        pruned.__dict__.update(copy.deepcopy(self.get_params(deep=False)))
        pruned._trees = skeleton.cut(kept, like=self._trees)
        pruned.__dict__.pop("cv_path_", None)
        return pruned


def _unit_of(weights: Array) -> Array:
    """Dividing by it is exact, and keeps weights times squared errors in range."""
    return power_of_two_floor(namespace(weights).max(weights, keepdims=True))


def _alphas_for(place: Place, alphas: np.ndarray) -> np.ndarray:
    """For a device without float64, round up, so that each alpha still removes its link."""
    if place.widest_float != place.xp.float32:
        return alphas
    nearest = alphas.astype(np.float32)
    return np.where(nearest < alphas, np.nextafter(nearest, np.float32(np.inf)), nearest)


def _amounts(
    assessment: str, skeleton: Skeleton, training: NodeSums, validation: NodeSums
) -> np.ndarray:
    """Of subtrees that tie on validation, the purer one is the better."""
    on_validation, on_training = (
        node_losses(assessment, skeleton, s) for s in (validation, training)
    )
    return np.stack([on_validation, skeleton.cost, on_training])


def _removals(skeleton: Skeleton, training: NodeSums, validation: NodeSums) -> Removals:
    return remove_one_at_a_time(
        skeleton, Ranking(skeleton, training), Ranking(skeleton, validation)
    )

"""Choosing a subtree on rows that the tree was not grown on."""

from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import numpy as np

from ..._arrays.elementwise import unit_of
from ..._data.dataset import Dataset
from ..._runtime.parameters import check_integer
from ..._runtime.progress import advance, progress
from ..fitted.model import FittedTrees
from ..fitted.skeleton import Skeleton
from ..fitted.statistics import NodeStatistics, count_nodes, training_statistics
from .assessments import BestBySize, as_assessment, check_assessment, node_losses, simplest_best
from .concordance import remove_one_at_a_time
from .results import SubtreeSequence


def _progress_bar(model: FittedTrees, verbose: Any) -> AbstractContextManager[None]:
    return progress(verbose, "Pruning", model.trees.n_leaves - 1, "splits")


def subtree_sequence(
    model: FittedTrees, data: Dataset, assessment: str, verbose: Any
) -> SubtreeSequence:
    skeleton, training, validation = _sums_by_node(model, data, assessment)
    n_leaves = model.trees.n_leaves
    if assessment == "concordance":
        with _progress_bar(model, verbose):
            removals = remove_one_at_a_time(skeleton, training, validation)
        gains = np.append(0, skeleton.gain[removals.order[::-1]])
        impurity = np.maximum(skeleton.cost[0] - np.cumsum(gains), 0)
        _, on_training, on_validation = removals
        best = removals.best_size()
    else:
        amounts = _amounts(assessment, skeleton, training, validation)
        with _progress_bar(model, verbose):
            totals = BestBySize(skeleton, amounts, n_leaves).totals
        impurity = totals[1]
        on_validation, on_training = as_assessment(assessment, totals[::2])
        best = (1 + int(skeleton.reached(simplest_best(skeleton, amounts[0])).sum())) // 2
    columns = (np.arange(1, n_leaves + 1), impurity, on_training, on_validation)
    sizes, impurity, on_training, on_validation = (model.place.asarray(c[::-1]) for c in columns)
    return SubtreeSequence(sizes, impurity, on_training, on_validation, assessment, best)


def prune(
    model: FittedTrees, data: Dataset, assessment: str, n_leaves: int | None, verbose: Any
) -> FittedTrees:
    if n_leaves is not None:
        n_leaves = check_integer("n_leaves", n_leaves, 1, model.trees.n_leaves)
    skeleton, training, validation = _sums_by_node(model, data, assessment)
    with _progress_bar(model, verbose):
        if assessment == "concordance":
            removals = remove_one_at_a_time(skeleton, training, validation)
            kept = removals.splits(n_leaves or removals.best_size())
        elif n_leaves is None:
            kept = simplest_best(skeleton, node_losses(assessment, skeleton, validation))
            advance(len(skeleton.splits))
        else:
            amounts = _amounts(assessment, skeleton, training, validation)
            kept = BestBySize(skeleton, amounts, n_leaves).splits(n_leaves)
    return model.with_tree(skeleton.cut(kept, like=model.trees))


def _sums_by_node(
    model: FittedTrees, data: Dataset, assessment: Any
) -> tuple[Skeleton, NodeStatistics, NodeStatistics]:
    """Return the tree on the host, and each node's sums of the training and validation rows."""
    check_assessment(assessment, model.n_classes)
    skeleton = Skeleton.of(model.trees)
    if data.weights is not None:
        data = data._replace(weights=data.weights / unit_of(data.weights))
    validation = count_nodes(model, skeleton, data)
    if model.n_classes and not validation.of_class[0, :-1].any():
        raise ValueError(
            "None of the labels in y_valid is among the model's classes. Code them as in fit."
        )
    weight = skeleton.trees.weighted_n_node_samples
    rescaled = Skeleton(replace(skeleton.trees, weighted_n_node_samples=weight / unit_of(weight)))
    return skeleton, training_statistics(rescaled, for_classes=model.n_classes > 0), validation


def _amounts(
    assessment: str, skeleton: Skeleton, training: NodeStatistics, validation: NodeStatistics
) -> np.ndarray:
    """Stack each node's validation loss, impurity and training loss, for `BestBySize`.

    The impurity comes second, so that the purer of two subtrees wins a tie on validation.
    """
    on_validation = node_losses(assessment, skeleton, validation)
    return np.stack([on_validation, skeleton.cost, node_losses(assessment, skeleton, training)])

"""Curves and bars."""

import textwrap
from typing import Any

import numpy as np

from .._arrays import map_arrays, to_numpy
from .._parameters import check_integer
from ..neighbors.choosing_k import LeaveOneOutCurve
from ..tree.pruning.results import CrossValidatedPath, SubtreeSequence
from ..tree.reading.outline import read_names
from ..tree.reading.words import printable
from ._canvas import PLAIN, axes

_MOST_MARKERS = 60


def subtree_sequence(sequence: Any, *, ax: Any = None) -> Any:
    """Draw the assessment against the number of leaves.

    `sequence` is the result of a tree's `subtree_sequence`, or the `cv_path_` left by `prune_cv`.
    """
    if not isinstance(sequence, SubtreeSequence | CrossValidatedPath):
        raise TypeError(
            "sequence must be model.subtree_sequence(X_valid, y_valid) or model.cv_path_; "
            f"got {type(sequence).__name__}."
        )
    ax, table = axes(ax), map_arrays(to_numpy, sequence)
    style = {"marker": "o" if len(table.n_leaves) <= _MOST_MARKERS else "", "markersize": 3}
    if isinstance(table, SubtreeSequence):
        ax.plot(table.n_leaves, table.training, label="training", **style)
        ax.plot(table.n_leaves, table.validation, label="validation", **style)
    else:
        label = "cross-validation, with one standard error"
        ax.errorbar(table.n_leaves, table.validation, table.standard_error, label=label, **style)
    ax.axvline(table.best_n_leaves, c="0.4", ls=":", label=f"chosen: {table.best_n_leaves}")
    ax.set(xlabel="number of leaves", ylabel=table.assessment.replace("_", " "))
    ax.locator_params("x", integer=True)
    ax.legend()
    return ax


def neighbors_curve(model: Any, *, ax: Any = None) -> Any:
    """Draw the leave-one-out score against k, for a fitted `KNeighbors...CV` or its `curve_`."""
    curve = getattr(model, "curve_", model)
    if not isinstance(curve, LeaveOneOutCurve):
        raise TypeError(f"model must be a fitted estimator that chooses k; got {model!r}.")
    ax, curve = axes(ax), map_arrays(to_numpy, curve)
    ax.plot(curve.n_neighbors, curve.score, marker="o", markersize=3, label="leave-one-out")
    ax.axvline(curve.best_n_neighbors, c="0.4", ls=":", label=f"chosen: {curve.best_n_neighbors}")
    ax.set(xlabel="number of neighbours", ylabel=curve.assessment.replace("_", " "))
    ax.locator_params("x", integer=True)
    ax.legend()
    return ax


def importances(model: Any, *, ax: Any = None, top: int = 20, feature_names: Any = None) -> Any:
    """Draw the `top` inputs of a tree or forest by their share of the decrease in impurity."""
    shares = to_numpy(model.feature_importances_)
    names = read_names("feature_names", feature_names, model._schema.names)
    order = np.argsort(-shares, kind="stable")[: check_integer("top", top, 1)]
    labels = [textwrap.fill(printable(names[index]), 40) for index in order]
    n_lines = 1 + max(label.count("\n") for label in labels)
    ax = axes(ax, (6.4, 0.9 + (0.12 + 0.17 * n_lines) * len(order)))
    ax.barh(np.arange(len(order)), shares[order])
    ax.set_yticks(np.arange(len(order)), labels, **PLAIN)
    ax.set(xlabel="share of the decrease in impurity", ylim=(len(order) - 0.4, -0.6))
    return ax

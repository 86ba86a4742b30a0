"""A model at a glance: its size, and each input's importance by the decrease in impurity."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._arrays import Array, to_numpy
from ..._data.schema import Column
from ..._model.report import Report
from ..fitted.model import FittedTrees
from ..fitted.skeleton import Skeleton

_MOST_CLASSES_NAMED = 10


@dataclass(frozen=True, eq=False, repr=False)
class Description(Report):
    """The inputs, most important first, and the size and error of the model.

    Attributes
    ----------
    model : str
        The estimator's name.
    classes : tuple of str
        Empty for a regressor.
    n_rows : int
        Of the training data.
    inputs, kinds : tuple of str
        Each input's name, and the kind of its values.
    n_splits, importances : NumPy array of shape (inputs,)
        The splits on each input, and their share of the decrease in impurity.
    n_leaves, depths : NumPy array of shape (trees,)
        The size of each tree.
    oob_error : float or None
        Misclassification or mean squared error, for a forest with `oob_score`.
    n_rounds : int or None
        Of a boosted model.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> description = adm.DecisionTreeClassifier(max_depth=2).fit(X, y).describe()
    >>> description.inputs
    ('x2', 'x3', 'x0', 'x1')
    >>> description.importances.round(2).tolist()
    [0.56, 0.44, 0.0, 0.0]
    """

    model: str
    classes: tuple[str, ...]
    n_rows: int
    inputs: tuple[str, ...]
    kinds: tuple[str, ...]
    n_splits: np.ndarray
    importances: np.ndarray
    n_leaves: np.ndarray
    depths: np.ndarray
    oob_error: float | None
    n_rounds: int | None = None

    def _columns(self) -> dict[str, Any]:
        return {
            "input": self.inputs,
            "kind": self.kinds,
            "splits": self.n_splits,
            "importance": self.importances,
        }

    def _notes(self) -> list[str]:
        notes = [f"{self.model} on {self.n_rows:,} rows of {len(self.inputs):,} inputs"]
        if self.classes:
            more = ", ..." * (len(self.classes) > _MOST_CLASSES_NAMED)
            named = ", ".join(self.classes[:_MOST_CLASSES_NAMED])
            notes.append(f"{len(self.classes)} classes: {named}{more}")
        notes.append(
            f"Trees: {len(self.depths):,}. Leaves: {_range(self.n_leaves)}. "
            f"Depth: {_range(self.depths)}."
        )
        if self.oob_error is not None and self.classes:
            notes.append(f"Out-of-bag error: {self.oob_error:.2%} misclassified")
        elif self.oob_error is not None:
            notes.append(f"Out-of-bag error: {self.oob_error:.6g} (mean square)")
        elif self.n_rounds is not None:
            notes.append(f"Rounds of boosting: {self.n_rounds:,}")
        elif len(self.depths) > 1:
            notes.append("Fit with oob_score=True for the out-of-bag error.")
        return notes


def describe(model: FittedTrees, name: str, oob_error: float | None) -> Description:
    importances = to_numpy(impurity_importances(model))
    trees = model.trees
    order = np.argsort(-importances, kind="stable")
    feature = to_numpy(trees.feature)
    columns = [model.schema.columns[index] for index in order]
    return Description(
        model=name,
        classes=tuple(model.class_names),
        n_rows=model.n_rows,
        inputs=tuple(column.name for column in columns),
        kinds=tuple(map(_kind, columns)),
        n_splits=np.bincount(feature[feature >= 0], minlength=len(order))[order],
        importances=importances[order],
        n_leaves=(np.diff(to_numpy(trees.starts)) + 1) // 2,
        depths=np.array(trees.depths),
        oob_error=oob_error,
        n_rounds=getattr(model, "n_rounds", None),
    )


def impurity_importances(model: FittedTrees) -> Array:
    """Return each input's share of the decrease in impurity, or zeros if no split gains.

    A forest's trees count equally. Boosted trees count by how much they gain.
    """
    skeleton = Skeleton.of(model.trees)
    tree = skeleton.tree[skeleton.splits]
    gain = (
        _gains_of_means(skeleton)
        if _has_tiny_targets(model, skeleton)
        else skeleton.gain[skeleton.splits]
    )
    of_tree = np.ones_like(gain) if model.is_boosted else np.bincount(tree, gain)[tree]
    feature = skeleton.trees.feature[skeleton.splits]
    shares = np.bincount(feature, gain / np.where(of_tree > 0, of_tree, 1), model.n_features)
    return model.place.asarray(shares / (shares.sum() or 1.0))


def _has_tiny_targets(model: FittedTrees, skeleton: Skeleton) -> bool:
    """Say whether impurities, which are squares of the targets, may have underflowed."""
    impurity = skeleton.trees.impurity
    return model.classes is None and impurity.max() < np.finfo(impurity.dtype).tiny ** 0.5


def _gains_of_means(skeleton: Skeleton) -> np.ndarray:
    """Return numbers in proportion to the splits' gains, from the gaps between child means."""
    nodes = skeleton.splits
    left = skeleton.left[nodes]
    weight = skeleton.trees.weighted_n_node_samples.astype(np.float64)
    share = weight / weight[skeleton.roots][skeleton.tree]
    means = skeleton.trees.values.astype(np.float64)
    gap = means[left] - means[left + 1]
    gap /= np.abs(gap).max(initial=0) or 1.0
    return share[left] * share[left + 1] / share[nodes] * np.sum(gap * gap, axis=1)


def _range(counts: np.ndarray) -> str:
    low = counts.min()
    high = counts.max()
    return f"{low:,}" if low == high else f"{low:,} to {high:,}, on average {counts.mean():,.1f}"


def _kind(column: Column) -> str:
    levels = f", {len(column.categories):,} levels" if column.categories else ""
    return column.time or column.kind + levels

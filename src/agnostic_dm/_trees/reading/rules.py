"""A tree as a table with one rule for each leaf."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._arrays import Array
from ..._data.class_weights import weigh_classes
from ..._data.targets import decode_labels
from ..._engines.contract.tree_state import LEAF
from ..._model.report import Report
from ..fitted.model import FittedTrees
from ..fitted.statistics import count_nodes, training_statistics
from .conditions import in_words
from .outline import Outline


@dataclass(frozen=True, eq=False, repr=False)
class LeafRules(Report):
    """The leaves from left to right, from a tree's `rules`. A row meets exactly one rule.

    Attributes
    ----------
    leaf : array of shape (leaves,)
        The node number, as `apply` gives it.
    n_rows : array of shape (leaves,)
        The rows that meet the rule.
    prediction : array of shape (leaves,) or (leaves, targets)
        Always from the training rows.
    purity : array of shape (leaves,), or None
        For a classifier, the share of the rows' weight that has the predicted class.
    rmse : array of shape (leaves,), or None
        For a regressor, the rows' root mean squared error. Both are NaN without rows.
    rule : tuple of str
        The conditions on the path to the leaf.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> rules = adm.DecisionTreeClassifier(max_depth=2).fit(X, y).rules()
    >>> for rule in rules.rule:
    ...     print(rule)
    x2 <= 2.45
    (x2 > 2.45 or missing) and (x3 <= 1.75 or missing)
    (x2 > 2.45 or missing) and x3 > 1.75
    >>> rules.purity.round(2).tolist()
    [1.0, 0.91, 0.98]
    """

    leaf: Array
    n_rows: Array
    prediction: Array
    purity: Array | None
    rmse: Array | None
    rule: tuple[str, ...]

    def _columns(self) -> dict[str, Any]:
        predictions = {"prediction": self.prediction}
        if self.prediction.ndim == 2:
            targets = range(self.prediction.shape[1])
            predictions = {f"prediction_{target}": self.prediction[:, target] for target in targets}
        fit = {"rmse": self.rmse} if self.purity is None else {"purity": self.purity}
        return {"leaf": self.leaf, "n_rows": self.n_rows, **predictions, **fit, "rule": self.rule}


def leaf_rules(
    model: FittedTrees, rows: Any, class_weight: Any, names: Any, plain: Any
) -> LeafRules:
    """Count the rules on `rows`, which is (X, y, weights). Three Nones mean the training rows."""
    X, y, sample_weight = rows
    outline = Outline.of(model, names, plain=plain)
    if X is None and y is None and sample_weight is None:
        sums = training_statistics(outline.skeleton, for_classes=model.n_classes > 0)
    elif X is None or y is None:
        raise ValueError("To count the rules on other rows, pass both X and y.")
    else:
        data = weigh_classes(model.read(X, y, sample_weight), class_weight, by_weight=False)
        sums = count_nodes(model, outline.skeleton, data)
    place = model.place
    texts = _rule_texts(outline)
    leaves = np.array(list(texts))
    values = outline.values[leaves]
    weight = np.where(sums.weight > 0, sums.weight, np.nan)[leaves]
    purity = rmse = None
    if model.classes is None:
        bias = np.mean((sums.mean[leaves] - values) ** 2, axis=1)
        rmse = place.asarray(np.sqrt(sums.squares[leaves] / weight + bias))
        prediction = place.asarray(values if values.shape[1] > 1 else values[:, 0])
    else:
        purity = place.asarray(sums.of_class[leaves, values.argmax(axis=1)] / weight)
        prediction = decode_labels(model.classes, values.argmax(axis=1))
    sizes = place.asarray(sums.n_rows[leaves], place.xp.int64)
    return LeafRules(place.asarray(leaves), sizes, prediction, purity, rmse, tuple(texts.values()))


def _rule_texts(outline: Outline) -> dict[int, str]:
    """Return each leaf's rule. A path's tests of one input are merged into one condition."""
    texts = {}
    path: list[dict[int, Any]] = []  # at each depth, the condition on each input so far
    for node, parent, depth in outline.walk():
        conditions = dict(path[depth - 1]) if depth else {}
        if parent != LEAF:
            feature, condition = outline.step(parent, node)
            conditions[feature] = conditions.get(feature, condition).intersect(condition)
        path[depth:] = [conditions]
        if not outline.children(node):
            parts = [
                in_words(outline.columns[f], c, plain=outline.plain) for f, c in conditions.items()
            ]
            texts[node] = " and ".join(parts) or "all rows"
    return texts

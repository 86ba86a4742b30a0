"""Subtrees by enumeration, assessed row by row. A subtree is the frozenset of its leaves."""

from dataclasses import dataclass

import numpy as np
import pytest

from agnostic_dm._arrays import to_numpy

from ..tree.helpers import classes_of, one_decimal_table


def close(expected):
    return pytest.approx(expected, rel=1e-10, abs=1e-13)


@dataclass
class Rows:
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None = None

    def __getitem__(self, rows):
        weights = None if self.weights is None else self.weights[rows]
        return Rows(self.X[rows], self.y[rows], weights)

    def on(self, backend):
        return backend.asarray(self.X), backend.asarray(self.y)


def random_rows(seed, n_rows, *, n_classes=0, n_targets=1, weighted=False):
    X, y = one_decimal_table(seed, n_rows, 3, missing=0.05)
    rng = np.random.default_rng(seed)
    if n_classes:
        y = 5 * classes_of(y, n_classes) - 3
    elif n_targets > 1:
        y = y[:, None] * rng.normal(size=n_targets) + rng.normal(size=(n_rows, n_targets))
    return Rows(X, y, rng.random(n_rows) * (rng.random(n_rows) > 0.1) if weighted else None)


def loss_of(assessment, y, predicted, weights, classes):
    """Lower is better. `predicted` is (rows, classes or targets)."""
    y, weights = np.asarray(y), np.ones(len(y)) if weights is None else weights
    if assessment == "concordance":
        high, low = y == classes[1], y == classes[0]
        out_of_order = (1 + np.sign(predicted[low, 1] - predicted[high, 1, None])) / 2
        return np.average(out_of_order, weights=np.outer(weights[high], weights[low]))
    if assessment != "squared_error":
        return np.average(classes[predicted.argmax(axis=1)] != y, weights=weights)
    targets = y.reshape(len(y), -1) if classes is None else y[:, None] == classes
    return np.average(((targets - predicted) ** 2).mean(axis=1), weights=weights)


def as_loss(assessment, values):
    return 1 - values if assessment in ("accuracy", "concordance") else values


def labels_of(model):
    return to_numpy(model.classes_) if hasattr(model, "classes_") else None


def predictions(model, X):
    predicted = to_numpy(getattr(model, "predict_proba", model.predict)(X))
    return predicted.reshape(len(predicted), -1)


class Subtrees:
    def __init__(self, model):
        self.model, tree = model, model.tree_
        self.left, self.right = to_numpy(tree.children_left), to_numpy(tree.children_right)
        self.value = to_numpy(tree.value).reshape(len(self.left), -1)
        weight = to_numpy(tree.weighted_n_node_samples)
        self.cost = to_numpy(tree.impurity) * weight / weight[0]
        splits = np.flatnonzero(self.left >= 0).tolist()
        self.parent = {side[node]: node for node in splits for side in (self.left, self.right)}

    def all(self, node=0):
        if self.left[node] < 0:
            return [frozenset([node])]
        left, right = self.all(self.left[node]), self.all(self.right[node])
        return [frozenset([node])] + [a | b for a in left for b in right]

    def impurity(self, subtree):
        return self.cost[list(subtree)].sum()

    def assessor(self, assessment, X, rows):
        """A function from a subtree to its loss on `rows`, whose inputs the model reads as `X`."""
        ends, classes = to_numpy(self.model.apply(X)).tolist(), labels_of(self.model)

        def loss(subtree):
            predicted = self.value[[self._leaf_above(node, subtree) for node in ends]]
            return loss_of(assessment, rows.y, predicted, rows.weights, classes)

        return loss

    def _leaf_above(self, node, subtree):
        while node not in subtree:
            node = self.parent[node]
        return node

    def find(self, pruned):
        """A pruned model as a subtree, after checking that its nodes are the original's."""
        ours, theirs = (_node_arrays(model.tree_) for model in (pruned, self.model))
        leaves, waiting = set(), [(0, 0)]
        while waiting:
            new, old = waiting.pop()
            is_leaf = ours["children_left"][new] < 0
            for name in _OF_ANY_NODE if is_leaf else _OF_ANY_NODE + _OF_A_SPLIT:
                np.testing.assert_array_equal(ours[name][new], theirs[name][old], err_msg=name)
            if is_leaf:
                blank = [ours[name][new] for name in _OF_A_SPLIT]
                np.testing.assert_array_equal(blank, [-2, -2, False, np.nan])
                leaves.add(old)
            else:
                waiting += [(ours[side][new], theirs[side][old]) for side in _SIDES]
        assert pruned.tree_.node_count == 2 * len(leaves) - 1
        return frozenset(leaves)

    def greedy(self, loss):
        """From the whole tree to its root. Of equal losses, the lowest impurity wins."""
        sequence = [frozenset(np.flatnonzero(self.left < 0).tolist())]
        while len(last := sequence[-1]) > 1:
            pairs = {n: {self.left[n], self.right[n]} for n in sorted(set(self.parent.values()))}
            options = [last - pair | {node} for node, pair in pairs.items() if pair <= last]
            sequence.append(least(options, loss, self.impurity))
        return sequence


def least(options, *keys):
    """The first option that is least by each key in turn, up to rounding."""
    for key in keys:
        values = [key(option) for option in options]
        bar = min(values) + 1e-12
        options = [option for option, value in zip(options, values, strict=True) if value <= bar]
    return options[0]


_SIDES = ("children_left", "children_right")
_OF_ANY_NODE = ("value", "impurity", "n_node_samples", "weighted_n_node_samples")
_OF_A_SPLIT = ("feature", "threshold", "missing_go_to_left", "logworth")


def _node_arrays(tree):
    return {name: to_numpy(getattr(tree, name)) for name in _SIDES + _OF_ANY_NODE + _OF_A_SPLIT}

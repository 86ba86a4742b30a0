"""CART as the textbook has it, by loops over exact rationals."""

import math
from collections import Counter, deque
from fractions import Fraction
from itertools import pairwise

import numpy as np


def total_impurity(criterion, y, weights):
    """The rows' weight times their impurity."""
    total = sum(weights)
    if criterion == "squared_error":
        mean = sum(w * Fraction(float(v)) for v, w in zip(y, weights, strict=True)) / total
        return sum(w * (Fraction(float(v)) - mean) ** 2 for v, w in zip(y, weights, strict=True))
    of_class = Counter()
    for label, weight in zip(y, weights, strict=True):
        of_class[label] += weight
    if criterion == "gini":
        return total - sum(w * w for w in of_class.values()) / total
    return -math.fsum(w * math.log2(w / total) for w in of_class.values())


def candidates(column):
    """(threshold, missing_left, goes_left), in the order that breaks ties."""
    missing = np.isnan(column)
    values = np.unique(column[~missing])
    for low, high in pairwise(values):
        yield (low + high) / 2, False, column <= low
        if missing.any():
            yield (low + high) / 2, True, (column <= low) | missing
    if missing.any() and len(values):
        yield np.inf, False, ~missing


def best_split(column, y, weights, criterion, min_leaf=1):
    """(gain, threshold, missing_left, goes_left), or None."""
    best, parent = None, total_impurity(criterion, y, weights)
    for threshold, missing_left, left in candidates(column):
        if min(left.sum(), (~left).sum()) < min_leaf:
            continue
        children = sum(total_impurity(criterion, y[side], weights[side]) for side in (left, ~left))
        if not np.isnan(column).any():
            missing_left = weights[left].sum() > weights[~left].sum()
        if best is None or beats(parent - children, best[0]):
            best = (parent - children, threshold, missing_left, left)
    return best


def beats(gain, other):
    return gain > other + (1e-9 if isinstance(gain, float) else 0)


def exact(weights):
    return np.array([Fraction(float(weight)) for weight in weights], dtype=object)


def grow(
    X,
    y,
    weights,
    criterion,
    max_depth=None,
    min_samples_split=2,
    min_samples_leaf=1,
    min_impurity_decrease=0.0,
):
    """The nodes, breadth-first, as dicts with the names of `tree_`."""
    weights = exact(weights)
    nodes, queue = [], deque([(np.flatnonzero(weights > 0), 0)])
    while queue:
        rows, depth = queue.popleft()
        weight = weights[rows].sum()
        node = {
            "feature": -2,
            "threshold": -2.0,
            "children_left": -1,
            "missing_go_to_left": False,
            "n_node_samples": len(rows),
            "weighted_n_node_samples": float(weight),
            "impurity": float(total_impurity(criterion, y[rows], weights[rows]) / weight),
            "rows": rows,
        }
        nodes.append(node)
        if depth == max_depth or len(rows) < min_samples_split or len(set(y[rows])) == 1:
            continue
        best = None
        for feature in range(X.shape[1]):
            found = best_split(
                X[rows, feature], y[rows], weights[rows], criterion, min_samples_leaf
            )
            if found and (best is None or beats(found[0], best[0])):
                best = (*found, feature)
        if best is None or best[0] / weights.sum() < min_impurity_decrease - 1e-12:
            continue
        _, node["threshold"], node["missing_go_to_left"], left, node["feature"] = best
        node["children_left"] = len(nodes) + len(queue)
        queue.extend([(rows[left], depth + 1), (rows[~left], depth + 1)])
    return nodes

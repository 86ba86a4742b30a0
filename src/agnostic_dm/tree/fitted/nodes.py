"""Fitted trees as flat arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ..._arrays import Array, Place, map_arrays, namespace, place_of, to_numpy
from ..._engines import Engine
from ..._engines.contract.trees.state import CATEGORY_BITS, LEAF, Routes
from ..._runtime.threads import thread_map
from .significance import chi_square_logworth, class_effect, f_logworth, number_effect

PER_NODE = (
    "feature",
    "threshold",
    "children_left",
    "missing_go_to_left",
    "value",
    "impurity",
    "n_node_samples",
    "weighted_n_node_samples",
    "bonferroni_adjustments",
)


@dataclass(frozen=True, eq=False, repr=False)
class Trees:
    """One tree, as in ``model.tree_``, or several one after another.

    A tree's nodes are numbered breadth-first from 0, and a right child follows its sibling.

    Attributes
    ----------
    feature, threshold : (nodes,)
        A row goes left if ``x[feature] <= threshold``. Both are -2 at a leaf. The threshold is
        NaN at a nominal split, and infinite where only missing values go right.
    children_left, children_right : (nodes,)
        -1 at a leaf.
    missing_go_to_left : (nodes,)
    value : (nodes, 1, classes) or (nodes, targets, 1)
        The weighted shares of the classes, or the weighted means of the targets.
    impurity, n_node_samples, weighted_n_node_samples : (nodes,)
    logworth : (nodes,)
        -log10 p of each split, adjusted if ``bonferroni=True``. NaN at a leaf, and for several
        targets.
    """

    feature: Array
    threshold: Array
    children_left: Array
    missing_go_to_left: Array
    value: Array
    impurity: Array
    n_node_samples: Array
    weighted_n_node_samples: Array
    # The rest is no part of the public interface.
    bonferroni_adjustments: Array  # what Bonferroni takes off each logworth; empty if it is off
    category_keys: (
        Array  # sorted category keys: the categories that do not go the way of missing values
    )
    starts: Array  # (trees + 1,) where each tree's nodes begin
    depths: tuple[int, ...]

    @property
    def children_right(self) -> Array:
        left = self.children_left
        return namespace(left).where(left == LEAF, LEAF, left + 1)

    @property
    def logworth(self) -> Array:
        logworth = np.full(self.node_count, np.nan)
        if self.value.shape[1] == 1:
            nodes = np.flatnonzero(to_numpy(self.children_left) != LEAF)
            logworth[nodes] = _logworths(map_arrays(to_numpy, self), nodes)
        return place_of(self.feature).asarray(logworth)

    @property
    def n_trees(self) -> int:
        return len(self.depths)

    @property
    def node_count(self) -> int:
        return self.feature.shape[0]

    @property
    def n_leaves(self) -> int:
        return (self.node_count + self.n_trees) // 2

    @property
    def max_depth(self) -> int:
        return max(self.depths)

    @property
    def values(self) -> Array:
        """(nodes, classes or targets)"""
        return namespace(self.value).reshape(self.value, (self.node_count, -1))

    def __repr__(self) -> str:
        return f"<Trees: {self.n_trees}, with {self.n_leaves} leaves, {self.max_depth} deep>"


_prepared_routes: WeakKeyDictionary[Trees, dict[str, Any]] = WeakKeyDictionary()


def _logworths(trees: Trees, nodes: np.ndarray) -> np.ndarray:
    root = trees.starts[np.searchsorted(trees.starts, nodes, side="right") - 1]
    left = root + trees.children_left[nodes]
    weight, value = (a.astype(float) for a in (trees.weighted_n_node_samples, trees.value[:, 0].T))
    balance = (weight[left] / weight[nodes]) * (weight[left + 1] / weight[nodes])
    size = weight[nodes] / weight[root] * trees.n_node_samples[root]
    gap = value[:, left] - value[:, left + 1]
    shares = value[:, nodes]
    if len(value) > 1:
        effect = class_effect(balance, gap, shares)
        logworth = chi_square_logworth(effect, size, np.count_nonzero(shares, axis=0))
    else:
        variance = trees.impurity.astype(float)
        effect = number_effect(balance, gap[0], variance[nodes])
        # Near 1 it is the rest that counts, which the means of a target far from 0 have lost.
        within = sum(weight[side] / weight[nodes] * variance[side] for side in (left, left + 1))
        rest = within / np.where(variance[nodes] > 0, variance[nodes], 1.0)
        logworth = f_logworth(np.where(effect > 0.5, 1 - rest, effect), size)
    return (
        np.maximum(logworth - trees.bonferroni_adjustments[nodes], 0)
        if trees.bonferroni_adjustments.size
        else logworth
    )


def as_routes(trees: Trees) -> Routes:
    splits = trees.feature, trees.threshold, trees.children_left, trees.missing_go_to_left
    return Routes(trees.starts, *splits, trees.category_keys, trees.max_depth)


def routes_of(engine: Engine, trees: Trees) -> Any:
    """As the engine takes them. They are kept as long as the trees."""
    known = _prepared_routes.setdefault(trees, {})
    if engine.name not in known:
        known[engine.name] = engine.trees.prepare_routes(engine.enter(as_routes(trees)))
    return known[engine.name]


def take_tree(trees: Trees, index: int) -> Trees:
    """One of the trees, sharing their memory."""
    start, stop = int(trees.starts[index]), int(trees.starts[index + 1])
    bounds = trees.starts[index : index + 2]
    first, last = to_numpy(
        namespace(bounds).searchsorted(trees.category_keys, bounds << CATEGORY_BITS)
    )
    return Trees(
        **{
            name: values[start:stop, ...] if values.shape[0] else values
            for name, values in ((name, getattr(trees, name)) for name in PER_NODE)
        },
        category_keys=trees.category_keys[int(first) : int(last)] - (start << CATEGORY_BITS),
        starts=bounds - start,
        depths=(trees.depths[index],),
    )


def join_trees(groups: Sequence[Trees], n_threads: int = 1) -> Trees:
    if len(groups) == 1:
        return groups[0]
    xp = namespace(groups[0].feature)
    offsets = np.cumsum([0] + [group.node_count for group in groups[:-1]]).tolist()
    placed = list(zip(groups, offsets, strict=True))

    def join(name: str) -> Array:
        return xp.concat([getattr(group, name) for group in groups])

    return Trees(
        **dict(zip(PER_NODE, thread_map(join, PER_NODE, n_threads), strict=True)),
        category_keys=xp.concat(
            [group.category_keys + (offset << CATEGORY_BITS) for group, offset in placed]
        ),
        starts=xp.concat([groups[0].starts[:1]] + [group.starts[1:] + at for group, at in placed]),
        depths=tuple(depth for group in groups for depth in group.depths),
    )


def with_thresholds_for(trees: Trees, place: Place) -> Trees:
    """For a device without float64, round down, so that float32 rows keep their way."""
    if place.widest_float != place.xp.float32:
        return trees
    exact = to_numpy(trees.threshold)
    with np.errstate(over="ignore"):
        nearest = exact.astype(np.float32)
        below = np.nextafter(nearest, np.float32(-np.inf))
    return replace(trees, threshold=np.where(nearest > exact, below, nearest))

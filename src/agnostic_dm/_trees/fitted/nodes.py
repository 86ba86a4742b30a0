"""Fitted trees as flat arrays with an entry for each node, and ways to slice and join them.

A nominal split lists the categories that do not go the way of missing values. Each is stored as a
category key, which has the node's number in its high bits and the category in its low bits. One
sorted array of keys so holds the lists of all the splits.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from ..._arrays import (
    Array,
    Internal,
    Place,
    RoundedDown,
    home_of,
    map_arrays,
    namespace,
    on_own_device,
    place_of,
    public_call,
    to_numpy,
    viewed,
)
from ..._arrays.dtypes import as_float32
from ..._arrays.segments import segment_bounds
from ..._engines import Engine
from ..._engines.contract.tree_state import (
    CATEGORY_BITS,
    CATEGORY_MASK,
    LEAF,
    NO_FEATURE,
    Routes,
    SparseShares,
)
from ..._model.kept import kept
from ..._runtime.forks import import_whole
from ..._runtime.threads import thread_map
from .significance import class_logworth, explained_variance, f_logworth

_on_device_of_nodes = partial(on_own_device, array_of_model=attrgetter("feature"))
_public_method = partial(
    public_call,
    array_of_model=lambda tree: viewed(tree.feature),
    home_of_model=lambda tree: home_of(tree.feature),
)


@dataclass(frozen=True, eq=False, repr=False)
class Trees:
    """One tree, as in ``model.tree_``, or several one after another.

    A tree's nodes are numbered breadth-first from 0, and a right child follows its sibling.

    Attributes
    ----------
    feature, threshold : array of shape (nodes,)
        A row goes left if ``x[feature] <= threshold``. Both are -2 at a leaf. The threshold is
        NaN at a nominal split, and infinite where only missing values go right.
    children_left, children_right : array of shape (nodes,)
        Counted from the tree's root; -1 at a leaf.
    missing_go_to_left : bool array of shape (nodes,)
        The way of a missing value.
    value : array of shape (nodes, 1, classes) or (nodes, targets, 1)
        The weighted shares of the classes, or the weighted means of the targets.
    values : array of shape (nodes, classes or targets)
        The same, without the axis of length 1.
    impurity, n_node_samples, weighted_n_node_samples : array of shape (nodes,)
        The impurity, number and weight of each node's training rows.
    logworth : array of shape (nodes,)
        -log10 p of each split, adjusted if ``bonferroni=True``. NaN at a leaf, and for several
        targets.
    n_trees, node_count, n_leaves : int
        In all.
    max_depth : int
        Of the deepest tree.
    n_features, n_outputs, max_n_classes, capacity : int
        The model's inputs; the last two axes of `value`; and `node_count` again.
    n_classes : NumPy array of shape (n_outputs,)
        `max_n_classes` for each output.
    bonferroni_adjustments, variances, category_keys, starts, depths, shares : internal
        For the library's own use; they may change.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> tree = adm.DecisionTreeClassifier(max_depth=2).fit(X, y).tree_
    >>> tree.children_left.tolist()
    [1, -1, 3, -1, -1]
    >>> tree.threshold.tolist()
    [2.45, -2.0, 1.75, -2.0, -2.0]
    """

    feature: Array
    threshold: RoundedDown
    children_left: Array
    missing_go_to_left: Array
    value: Array
    impurity: Array
    n_node_samples: Array
    weighted_n_node_samples: Array
    # The rest is no part of the public interface.
    bonferroni_adjustments: Array  # (nodes,) taken off each logworth; empty if that is off
    category_keys: Internal  # sorted: the categories that do not go the way of missing values
    starts: Array  # (trees + 1,) where each tree's nodes begin
    depths: tuple[int, ...]  # of each tree
    # An old pickle of a bare `tree_` lacks these, and gets the defaults.
    variances: Array = None  # (nodes,) of numeric targets; empty if the impurity is the variance
    n_features: int = 0
    # A forest of many classes keeps these, and a `value` of no nodes. `take_trees` writes it out.
    shares: SparseShares | None = None

    @property
    @_on_device_of_nodes
    def children_right(self) -> Array:
        left = self.children_left
        return namespace(left).where(left == LEAF, LEAF, left + 1)

    @property
    @_on_device_of_nodes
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
    @_on_device_of_nodes
    def values(self) -> Array:
        """The values as (nodes, classes or targets)."""
        if self.shares:
            return self.shares.at(place_of(self.value).arange(self.node_count))
        return namespace(self.value).reshape(self.value, (self.node_count, -1))

    @property
    def n_outputs(self) -> int:
        return self.value.shape[1]

    @property
    def max_n_classes(self) -> int:
        return self.value.shape[2]

    @property
    def n_classes(self) -> np.ndarray:
        return np.full(self.n_outputs, self.max_n_classes)

    @property
    def capacity(self) -> int:
        return self.node_count

    @_public_method
    def apply(self, X: Any) -> Array:
        """Each row's leaf.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)
            Numbers; for a nominal input, the position of the level among the model's.

        Returns
        -------
        integer array of shape (n_samples,)
            Node numbers.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> tree = adm.DecisionTreeRegressor().fit([[0], [1]], [2.0, 4.0]).tree_
        >>> tree.apply([[1]]).tolist()
        [2]
        """
        return _lone_tree().leaves(self, X)

    @_public_method
    def predict(self, X: Any) -> Array:
        """The `value` of each row's leaf.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)
            Numbers; for a nominal input, the position of the level among the model's.

        Returns
        -------
        array of shape (n_samples, max_n_classes) or (n_samples, n_outputs, 1)
            The second form is for several targets.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> tree = adm.DecisionTreeRegressor().fit([[0], [1]], [2.0, 4.0]).tree_
        >>> tree.predict([[1]]).tolist()
        [[4.0]]
        """
        return _lone_tree().values(self, X)

    @_public_method
    def decision_path(self, X: Any) -> csr_matrix:
        """The nodes that each row passes.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)
            Numbers; for a nominal input, the position of the level among the model's.

        Returns
        -------
        SciPy csr_matrix of shape (n_samples, node_count)
            1 where the row passes through the node.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> tree = adm.DecisionTreeRegressor().fit([[0], [1]], [2.0, 4.0]).tree_
        >>> tree.decision_path([[1]]).toarray().tolist()
        [[1, 0, 1]]
        """
        return _lone_tree().paths(self, X)

    @_public_method
    def compute_node_depths(self) -> Array:
        """Each node's depth.

        Returns
        -------
        integer array of shape (node_count,)
            As in scikit-learn, the root's is 1.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> tree = adm.DecisionTreeRegressor().fit([[0], [1]], [2.0, 4.0]).tree_
        >>> tree.compute_node_depths().tolist()
        [1, 2, 2]
        """
        return _lone_tree().depths(self)

    @_public_method
    def compute_feature_importances(self, normalize: bool = True) -> Array:
        """The fall in the tree's impurity by each input.

        Parameters
        ----------
        normalize : bool, default=True
            Whether they are scaled to sum to 1.

        Returns
        -------
        array of shape (n_features,)
            All 0 if no split gains anything.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> tree = adm.DecisionTreeRegressor().fit([[0], [1]], [2.0, 4.0]).tree_
        >>> tree.compute_feature_importances(normalize=False).tolist()
        [1.0]
        """
        return _lone_tree().importances(self, normalize)

    def __repr__(self) -> str:
        return f"<Trees: {self.n_trees}, with {self.n_leaves} leaves, {self.max_depth} deep>"


_NOT_PER_NODE = ("category_keys", "starts", "depths", "n_features", "shares")
PER_NODE = tuple(field.name for field in fields(Trees) if field.name not in _NOT_PER_NODE)


def take_tree(trees: Trees, index: int) -> Trees:
    return take_trees(trees, index, index + 1)


def take_trees(trees: Trees, first_tree: int, stop_tree: int) -> Trees:
    """Return the trees from `first_tree` up to `stop_tree`, sharing their memory."""
    bounds = trees.starts[first_tree : stop_tree + 1]
    start, stop = int(bounds[0]), int(bounds[-1])
    keys = trees.category_keys
    first, *_, last = to_numpy(namespace(keys).searchsorted(keys, bounds << CATEGORY_BITS)).tolist()
    keys = keys[first:last] - (start << CATEGORY_BITS)
    depths = trees.depths[first_tree:stop_tree]
    nodes = slice(start, stop)
    return take_nodes(trees, nodes, category_keys=keys, starts=bounds - start, depths=depths)


def take_nodes(trees: Trees, chosen: Any, **others: Any) -> Trees:
    """Keep the `chosen` nodes in each per-node array. `others` replaces the remaining fields."""
    arrays = {name: getattr(trees, name) for name in PER_NODE}
    taken = {name: array[chosen, ...] for name, array in arrays.items() if array.shape[0]}
    if trees.shares:
        taken["value"] = trees.shares.at(_positions(trees, chosen))[:, None, :]
    return replace(trees, **taken, **others, shares=None)


def _positions(trees: Trees, chosen: Any) -> Array:
    place = place_of(trees.feature)
    if isinstance(chosen, slice):
        return place.arange(chosen.start, chosen.stop)
    return place.arange(trees.node_count)[chosen]


def with_dense_values(trees: Trees) -> Trees:
    return replace(trees, value=trees.values[:, None, :], shares=None) if trees.shares else trees


def n_values(trees: Trees) -> int:
    """Return the number of values in a node."""
    return trees.n_outputs * trees.max_n_classes


def join_trees(groups: Sequence[Trees], n_threads: int = 1) -> Trees:
    """Put groups of trees one after another."""
    if len(groups) == 1:
        return groups[0]
    shares = [group.shares for group in groups if group.shares]
    if len(shares) < len(groups):
        groups, shares = list(map(with_dense_values, groups)), []
    xp = namespace(groups[0].feature)
    offsets = np.cumsum([0] + [group.node_count for group in groups[:-1]]).tolist()
    placed = list(zip(groups, offsets, strict=True))

    def join(name: str) -> Array:
        return xp.concat([getattr(group, name) for group in groups])

    return Trees(
        **dict(zip(PER_NODE, thread_map(join, PER_NODE, n_threads), strict=True)),
        category_keys=xp.concat(
            [part.category_keys + (at << CATEGORY_BITS) for part, at in placed]
        ),
        starts=xp.concat([groups[0].starts[:1]] + [part.starts[1:] + at for part, at in placed]),
        depths=tuple(depth for group in groups for depth in group.depths),
        n_features=groups[0].n_features,
        shares=join_shares(shares) if shares else None,
    )


def join_shares(parts: Sequence[SparseShares]) -> SparseShares:
    starts, classes, values, n_classes = zip(*parts, strict=True)
    xp = namespace(starts[0])
    sizes = xp.concat([each[1:] - each[:-1] for each in starts])
    return SparseShares(segment_bounds(sizes), xp.concat(classes), xp.concat(values), n_classes[0])


def single_leaf_trees(place: Place, count: int) -> Trees:
    """Return `count` trees that have no split and the value 0."""
    xp = place.xp
    zeros = place.zeros(count, place.widest_float)
    return Trees(
        feature=place.full(count, NO_FEATURE, xp.int32),
        threshold=zeros + NO_FEATURE,
        children_left=place.full(count, LEAF, xp.int32),
        missing_go_to_left=place.zeros(count, xp.bool),
        value=zeros[:, None, None],
        impurity=zeros,
        n_node_samples=place.zeros(count, xp.int32),
        weighted_n_node_samples=zeros,
        bonferroni_adjustments=zeros[:0],
        variances=zeros[:0],
        category_keys=place.zeros(0, xp.int64),
        starts=place.arange(count + 1),
        depths=(0,) * count,
    )


def left_children(is_split: Array, tree: Array, starts: Array) -> Array:
    """Return `children_left` for nodes in breadth-first order. `tree` holds each node's tree.

    A tree's split number s has the children 2s + 1 and 2s + 2.
    """
    xp = namespace(tree)
    splits_before = segment_bounds(is_split)
    split_number = splits_before[:-1] - splits_before[starts][tree]
    return xp.astype(xp.where(is_split, 2 * split_number + 1, LEAF), xp.int32)


def as_routes(trees: Trees) -> Routes:
    """Return the arrays that are needed to send a row to its leaf."""
    splits = trees.feature, trees.threshold, trees.children_left, trees.missing_go_to_left
    return Routes(trees.starts, *splits, trees.category_keys, trees.max_depth)


def routes_of(engine: Engine, trees: Trees) -> Any:
    """Return the routes in the engine's own layout."""

    def prepare() -> Any:
        return engine.trees.prepare_routes(engine.enter(as_routes(trees)))

    return kept(trees, ("routes", engine.name), engine.place, prepare)


def categories_of(keys: np.ndarray, owner: int) -> np.ndarray:
    """Return the categories that the sorted category `keys` list for the split `owner`."""
    first, last = np.searchsorted(keys, np.array([owner, owner + 1]) << CATEGORY_BITS)
    return keys[first:last] & CATEGORY_MASK


def renumber_category_keys(keys: Array, new_numbers: Array) -> Array:
    """Return the category keys after each node i has become node `new_numbers[i]`."""
    return new_numbers[keys >> CATEGORY_BITS] << CATEGORY_BITS | keys & CATEGORY_MASK


def variances_of(trees: Trees) -> Array:
    """Return the (nodes,) variances of a regression tree's targets."""
    has_own = trees.variances is not None and trees.variances.shape[0]
    return trees.variances if has_own else trees.impurity


def rounded_down_for(place: Place, exact: Array) -> Array:
    """Round values down to float32 if `place` has no float64, and else leave them alone."""
    if place.widest_float != place.xp.float32:
        return exact
    return as_float32(to_numpy(exact), -np.inf)


def _logworths(trees: Trees, nodes: np.ndarray) -> np.ndarray:
    """Work out -log10 p of the splits at `nodes`, from the figures of trees on the host."""
    root = trees.starts[np.searchsorted(trees.starts, nodes, side="right") - 1]
    left = root + trees.children_left[nodes]
    weight = trees.weighted_n_node_samples.astype(float)
    value = trees.values.T.astype(float)
    balance = (weight[left] / weight[nodes]) * (weight[left + 1] / weight[nodes])
    size = weight[nodes] / weight[root] * trees.n_node_samples[root]
    gap = value[:, left] - value[:, left + 1]
    if len(value) > 1:
        logworth = class_logworth(balance, gap, value[:, nodes], size)
    else:
        variance = variances_of(trees).astype(float)
        effect = explained_variance(balance, gap[0], variance[nodes])
        # Near 1, p depends on the unexplained share. The means of a target far from 0 have lost
        # those digits, so the share comes from the children's variances.
        within = sum(weight[side] / weight[nodes] * variance[side] for side in (left, left + 1))
        rest = within / np.where(variance[nodes] > 0, variance[nodes], 1.0)
        logworth = f_logworth(np.where(effect > 0.5, 1 - rest, effect), size)
        # A node that was split is impure, so a variance of 0 has underflowed, and p is unknown.
        logworth[variance[nodes] < np.finfo(trees.impurity.dtype).tiny] = np.nan
    adjustments = trees.bonferroni_adjustments
    return np.maximum(logworth - adjustments[nodes], 0) if adjustments.size else logworth


def _lone_tree() -> Any:
    """Import `lone_tree` on first use, because that module imports this one."""
    return import_whole(f"{__package__}.lone_tree")

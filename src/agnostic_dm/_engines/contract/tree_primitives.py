"""The inner loops of growing, routing and explaining trees, and helpers that engines share.

All engines give the same results to the bit, except that Shapley values agree to rounding.
"""

from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..._arrays import Array, namespace, place_of, scatter_max, to_numpy
from .tree_rules import category_key
from .tree_state import (
    CATEGORY_BITS,
    CATEGORY_MASK,
    Binned,
    Descent,
    Frontier,
    NodeSums,
    Routes,
    Search,
    Splits,
    Subtrees,
    Targets,
    Unfinished,
)
from .tuning import Resources

# A function of splits and their nodes that ranks the splits in place of their scores.
Merit = Callable[[Splits, Array], Array]


class Paths(NamedTuple):
    """The edge that leads to each node, for path-dependent Shapley values. It is on the host.

    Of the training weight, a share z passes all the tests of one input on the path to a leaf; the
    row passes them (o = 1) or not (o = 0). If each input is known with probability t, the row
    reaches the leaf with probability P(t), the product over the inputs of f(t) = t o + (1 - t) z.
    The leaf adds

        its value x the integral from 0 to 1 of P(t) (o - z) / f(t)

    to that input's Shapley value. The integrand is a polynomial, so Gauss-Legendre points are
    exact. Each edge adds the change that it makes in (o - z) / f, for all the leaves below it at
    once. Nodes are numbered through all the trees.
    """

    routes: Routes
    depth: Array  # (nodes,)
    earlier: Array  # (nodes,) the nearest ancestor whose edge tests the same input, or the root
    fraction: Array  # (nodes,) the node's share of its parent's weight
    share: Array  # (nodes,) z, including this edge
    cell: Array  # (nodes,) the edge's input x trees in a round + the tree's place in its round
    values: Array  # (nodes, outputs of a tree)
    points: Array  # (points,) the values of t
    weights: Array  # (points,) their Gauss-Legendre weights
    n_cells: int


class TreePrimitives(Protocol):
    """The functions that each engine's `trees` package provides."""

    def assign_bins(
        self, engine: Resources, X: Array, edges: Array, nominal: Array, dtype: Any, n: int, /
    ) -> tuple[Array, Array, Array]:
        """Return the (rows, features) codes, and the least and greatest value in `n` bins.

        `edges` is (features, bins), padded with infinity; bin b holds
        `edges[b - 2] < x <= edges[b - 1]`. The ranges are (features, n) and cover the first `n`
        bins. They mean nothing for missing values and categories.
        """

    def sum_nodes(self, engine: Resources, targets: Targets, frontier: Frontier, /) -> NodeSums:
        """Put each node's weights and targets in fixed point, and add them up."""

    def feature_splits(
        self, engine: Resources, search: Search, nodes: Array, features: Array, /
    ) -> Splits:
        """Return the best split for each entry of the (nodes, columns) `features`, row by row."""

    def best_splits(
        self, engine: Resources, search: Search, nodes: Array, merit: Merit | None, /
    ) -> Splits:
        """Return each node's best split among the features that it draws."""

    def partition(
        self, engine: Resources, table: Binned, frontier: Frontier, nodes: Array, splits: Splits, /
    ) -> tuple[Array, Array, Array]:
        """Return the rows and weights of the children of `nodes`, and each child's size.

        rows  | a b c | d e | f g h |     nodes 0 and 2 split; b, f and h go left
        ->    | b | a c | f h | g |       sizes 1, 2, 2, 1

        The order within a child is up to the engine.
        """

    def finish_subtrees(self, engine: Resources, task: Unfinished, /) -> Iterable[Subtrees] | None:
        """Grow the frontier to its leaves. List parents first, and left before right.

        An engine may decline by returning None. The grower then goes on a depth at a time.
        """

    def prepare_routes(self, routes: Routes, /) -> Any:
        """Convert a model's routes, once, to the form that `find_leaves` and `descend` take."""

    def find_leaves(self, engine: Resources, routes: Any, X: Array, /) -> Array:
        """Return the (trees, rows) leaves that the rows reach, numbered through all the trees.

        On the host, `X` may be a `SparseTable`.
        """

    def descend(
        self, engine: Resources, routes: Any, tree: int, X: Array, descent: Descent, /
    ) -> Array:
        """Return the leaves that some rows reach from their starting nodes in one tree."""

    def sum_leaves(
        self, engine: Resources, routes: Any, values: Array, cycle: int, X: Array, /
    ) -> Array:
        """Return the (rows, cycle x outputs) sums of the (nodes, outputs) values of the leaves.

        Tree t adds to the outputs at t % cycle. Each sum runs from the first tree to the last. On
        the host, `values` may be `SparseShares`.
        """

    def bytes_to_sum_leaves(self, n_trees: int, /) -> int:
        """Return the scratch space that `sum_leaves` takes for each row."""

    def prepare_paths(self, engine: Resources, paths: Paths, /) -> Any:
        """Convert the paths to the form that `shapley_values` takes, at the engine's place."""

    def shapley_values(self, engine: Resources, paths: Any, routes: Any, X: Array, /) -> Array:
        """Return the (rows, cells, outputs of a tree) Shapley values, summed over the trees."""


def take_splits(splits: Splits, index: Array) -> Splits:
    """Return the splits at `index`, which must have no repeats."""
    place = place_of(index)
    xp = place.xp
    categories = splits.categories
    if categories.shape[0]:
        moved_to = scatter_max(index, place.arange(index.shape[0]), splits.score.shape[0], -1)
        owner = moved_to[categories >> CATEGORY_BITS]
        categories = xp.sort(category_key(owner, categories & CATEGORY_MASK)[owner >= 0])
    fields = {name: getattr(splits, name)[index] for name in Splits._fields[:-2]}
    return Splits(**fields, left=xp.take(splits.left, index, axis=1), categories=categories)


def join_splits(parts: list[Splits]) -> Splits:
    """Concatenate splits, and renumber the owners of their categories to match."""
    if len(parts) == 1:
        return parts[0]
    xp = namespace(parts[0].score)
    offsets = np.cumsum([0] + [part.score.shape[0] for part in parts[:-1]]).tolist()
    shifted = [
        part._replace(categories=part.categories + (offset << CATEGORY_BITS))
        for part, offset in zip(parts, offsets, strict=True)
    ]
    return Splits(*(xp.concat(field, axis=-1) for field in zip(*shifted, strict=True)))


def node_sizes(search: Search, nodes: Array) -> Array:
    """Return the number of rows in each of `nodes`."""
    return search.frontier.bounds[nodes + 1] - search.frontier.bounds[nodes]


def node_spans(sizes: Array, rows_per_span: int) -> list[slice]:
    """Cut nodes into runs of about `rows_per_span` rows. A larger node is a run by itself."""
    ends = np.cumsum(to_numpy(sizes))
    if ends[-1] <= rows_per_span:
        return [slice(0, len(ends))]
    large = np.flatnonzero(np.diff(ends, prepend=0) > rows_per_span)
    filled = np.flatnonzero(np.diff(ends // max(1, rows_per_span))) + 1
    cuts = np.unique(np.concatenate([[0, len(ends)], filled, large, large + 1])).tolist()
    return [slice(start, stop) for start, stop in pairwise(cuts)]


def edge_terms(earlier: Array, share: Array, t: Array, weight: Array) -> tuple[Array, ...]:
    """Return an edge's effect on a row that has passed the input's earlier tests.

    `earlier` and `share` are z before and after the edge. The results are the factors on P if the
    row passes this test and if it fails, and then the weighted changes in (o - z) / f for those two
    cases. For a row that failed earlier, the factor is the edge's `fraction`, and nothing changes.
    """
    before = t + (1 - t) * earlier
    after = t + (1 - t) * share
    so_far = (1 - earlier) / before
    return (
        after / before,
        (1 - t) * share / before,
        weight * ((1 - share) / after - so_far),
        weight * (-1 / (1 - t) - so_far),
    )

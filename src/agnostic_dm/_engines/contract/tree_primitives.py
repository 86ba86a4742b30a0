"""The inner loops of growing and routing. All engines give the same results, to the bit."""

from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..._arrays import Array, namespace, place_of, scatter_max, to_numpy
from ..._runtime.threads import spans
from .tree_rules import category_key
from .tree_state import (
    CATEGORY_BITS,
    CATEGORY_MASK,
    BestFirst,
    BestTrees,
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

# Path-dependent Shapley values as an integral, edge by edge.
#
# Of the training weight, a share z passes all the tests of one input on the path to a leaf; the row
# passes them (o = 1) or not (o = 0). If each input is known with probability t, the row reaches the
# leaf with probability P(t), the product over the inputs of f(t) = t o + (1 - t) z. The leaf adds
#
#     its value x the integral from 0 to 1 of P(t) (o - z) / f(t)
#
# to that input's Shapley value. The integrand is a polynomial, so Gauss-Legendre points are exact.
# Each edge adds the change that it makes in (o - z) / f, for all the leaves below it at once.


class Paths(NamedTuple):
    """By node, counted through all the trees: the edge that leads to it. On the host."""

    routes: Routes
    depth: Array
    earlier: Array  # the nearest ancestor whose edge tests the same input, or else the root
    fraction: Array  # of its parent's weight
    share: Array  # z, with this edge
    cell: Array  # the input of the edge x the trees in a round + the tree's place in its round
    values: Array  # (nodes, outputs of a tree)
    points: Array  # t
    weights: Array  # of the points
    n_cells: int


def edge_terms(earlier: Array, share: Array, t: Array, weight: Array) -> tuple[Array, ...]:
    """For a row that has passed the input's earlier tests, whose z is `earlier`.

    The factors on P if it passes this one too, and if it fails; then the two weighted changes. For
    any other row the factor is the edge's `fraction`, and nothing changes.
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


# Picking and joining splits, and cutting a search into pieces.

Tasks = list[tuple[slice, slice]]  # of nodes, and of columns


def take_splits(splits: Splits, index: Array) -> Splits:
    """The splits at `index`, which has no repeats."""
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
    return search.frontier.bounds[nodes + 1] - search.frontier.bounds[nodes]


def node_spans(sizes: Array, rows_per_span: int) -> list[slice]:
    """Runs of nodes with about `rows_per_span` rows in all. A larger node is a run by itself."""
    ends = np.cumsum(to_numpy(sizes))
    if ends[-1] <= rows_per_span:
        return [slice(0, len(ends))]
    large = np.flatnonzero(np.diff(ends, prepend=0) > rows_per_span)
    filled = np.flatnonzero(np.diff(ends // max(1, rows_per_span))) + 1
    cuts = np.unique(np.concatenate([[0, len(ends)], filled, large, large + 1])).tolist()
    return [slice(start, stop) for start, stop in pairwise(cuts)]


def search_tasks(sizes: Array, n_columns: int, values_per_task: int) -> Tasks:
    """Cut nodes x features into (nodes, columns) pieces whose results follow one another."""
    sizes = to_numpy(sizes)
    tasks = []
    for span in node_spans(sizes, values_per_task // n_columns):
        alone = span.stop - span.start == 1
        step = values_per_task // int(sizes[span.start]) if alone else n_columns
        tasks += [(span, columns) for columns in spans(n_columns, step)]
    return tasks


# How good splits are, given their nodes, where that is not their score.
Merit = Callable[[Splits, Array], Array]


class TreePrimitives(Protocol):
    def assign_bins(
        self, engine: Resources, X: Array, edges: Array, nominal: Array, dtype: Any, n: int, /
    ) -> tuple[Array, Array, Array]:
        """The codes (rows, features), and the least and greatest value in the first `n` bins.

        `edges` is (features, bins), padded with infinity; bin b holds
        `edges[b - 2] < x <= edges[b - 1]`. The ranges are (features, n), and mean nothing for
        missing values and categories.
        """

    def sum_nodes(self, engine: Resources, targets: Targets, frontier: Frontier, /) -> NodeSums:
        """Put each node's weights and targets in fixed point, and add them up."""

    def feature_splits(
        self, engine: Resources, search: Search, nodes: Array, features: Array, /
    ) -> Splits:
        """The best split for each entry of `features`, which is (nodes, columns), row after row."""

    def best_splits(
        self, engine: Resources, search: Search, nodes: Array, merit: Merit | None, /
    ) -> Splits:
        """Each node's best split among the features that it draws."""

    def partition(
        self, engine: Resources, table: Binned, frontier: Frontier, nodes: Array, splits: Splits, /
    ) -> tuple[Array, Array, Array]:
        """The rows and weights of the children of `nodes`, and each child's size.

        rows  | a b c | d e | f g h |     nodes 0 and 2 split; b, f and h go left
        ->    | b | a c | f h | g |       sizes 1, 2, 2, 1

        The order within a child is up to the engine.
        """

    def finish_subtrees(self, engine: Resources, task: Unfinished, /) -> Iterable[Subtrees] | None:
        """The frontier's nodes and all below: each before its children, and left before right.

        None leaves it to the grower to go on a depth at a time, as array code always does.
        """

    def grow_best_first(self, engine: Resources, task: BestFirst, /) -> BestTrees | None:
        """Split the leaf that gains most, until a tree has `max_leaves` or no split gains.

        None leaves it to the grower, which goes a depth at a time and cuts back.
        """

    def exp(self, values: Array, /) -> Array:
        """As in `elementary.py`."""

    def log(self, values: Array, /) -> Array:
        """Likewise."""

    def fixed_point(self, hessians: Array, gradients: Array, /) -> tuple[Array, float, float]:
        """From two (trees, rows) arrays: the amounts of `Gradients`, and the unit of each."""

    def prepare_routes(self, routes: Routes, /) -> Any:
        """The form that `find_leaves` and `descend` take. It is made once for a model."""

    def find_leaves(self, engine: Resources, routes: Any, X: Array, /) -> Array:
        """(trees, rows): the leaf that each row reaches, counted through all the trees."""

    def descend(
        self, engine: Resources, routes: Any, tree: int, X: Array, descent: Descent, /
    ) -> Array:
        """The leaves that some rows reach from given nodes of one tree."""

    def sum_leaves(self, engine: Resources, values: Array, leaves: Array, /) -> Array:
        """(rows, outputs): the sum of `values[leaves]` over the trees, added first to last."""

    def prepare_paths(self, engine: Resources, paths: Paths, /) -> Any:
        """The form that `shapley_values` takes, at the engine's place."""

    def shapley_values(self, engine: Resources, paths: Any, routes: Any, X: Array, /) -> Array:
        """(rows, cells, outputs of a tree), summed over the trees. Engines agree to rounding."""

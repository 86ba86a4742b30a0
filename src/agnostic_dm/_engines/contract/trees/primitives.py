"""The inner loops of growing and routing. All engines give the same results, to the bit."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol

from ...._arrays import Array
from ..resources import Resources
from .shapley import Paths
from .state import (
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

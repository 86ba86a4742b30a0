"""The inner loops of boosting: growing a round's trees leaf by leaf, and `exp` and `log`.

Every engine grows a tree by the same loop, and gives the same bits:

    choose the leaf that gains most -> part its rows -> count the smaller child's histogram
    -> subtract it from the parent's to get the larger child's -> scan both for their best splits

All sums are int64, so histograms subtract exactly and rows can be counted in any order. A sum has
two words. The *counted hessian* is `hessian << count_bits | number of rows`, and the *descent* is
minus the gradient. A row's words are its *amounts*. In a *long* table the count would leave the
hessian too few bits. There `count_bits` is 0, and the number of rows is a third word.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from ..._arrays import Array, namespace
from ..._arrays.elementwise import clip, power_of_two_floor
from ..._arrays.hashing import random_bits
from .tree_rules import where
from .tree_state import CATEGORY_BITS, Binned
from .tuning import Resources

# A node is a record of int64. The first fields describe its best split, whether it is made or not.
FEATURE = 0
LAST_LEFT = 1  # the highest occupied bin on the left; 0 for a nominal feature
FIRST_RIGHT = 2  # the lowest on the right; 0 for a nominal feature, or if only missing go there
MISSING_LEFT = 3  # 1 if missing values go left
LEFT_COUNTED, LEFT_DESCENT = 4, 5  # the left child's sums
N_SPLIT_FIELDS = 6
LEFT_CHILD = 6  # counted from the root, and 0 at a leaf; the right child is the next node
COUNTED, DESCENT = 7, 8  # the node's own sums; in a long table, `COUNTED` is the count alone
DEPTH = 9
START = 10  # the number of rows to its left; equal gains go by depth, and then by this
KEY = 11  # the hash that seeds its draws of features
N_FIELDS = 12

_MOST_COUNT_BITS = 26  # They leave an average row's hessian 10 bits.
# With this many bits, any sum of a tree's hessians or descents is exact as a float64.
_EXACT_BITS = 52
# A gain below this share of its score is rounding noise.
_NOISE = 1e-12


class LeafRules(NamedTuple):
    """What shapes the trees of every round. It is on the host, in the loss's own units."""

    max_leaves: int  # no more than the rows and the depth allow
    max_depth: int
    min_samples_leaf: int
    max_features: int  # features are drawn until this many were seen, and one of them varies
    directions: np.ndarray  # (features,) 1.0 where steps must rise with a feature, -1.0 where fall
    groups: np.ndarray  # (groups, features) flags: a path uses one group; none if that is free
    most_features: int  # on one path
    penalty: float  # added to a node's hessian, to shrink its step
    learning_rate: float
    seed: int
    least_hessian: float = 0.0  # of a leaf
    largest_step: float = np.inf

    @property
    def max_nodes(self) -> int:
        return 2 * self.max_leaves - 1


class Units(NamedTuple):
    """What 1 is worth in a round's integers. Both are powers of two, as scalars or (1,) arrays."""

    hessian: Array
    descent: Array

    def limits(self, rules: LeafRules) -> tuple[Array, Array, Array]:
        """Return the penalty, the least hessian and the largest value, in the round's integers."""
        with np.errstate(divide="ignore", over="ignore"):
            largest_value = rules.largest_step / self._of_step(rules)
            return rules.penalty / self.hessian, rules.least_hessian / self.hessian, largest_value

    def steps_and_changes(
        self, rules: LeafRules, nodes: Array, values: Array
    ) -> tuple[Array, Array]:
        """Return those fields of `Round`. A node's value is its descent over its hessian."""
        descents = namespace(values).astype(nodes[:, DESCENT], values.dtype) * self.descent
        changes = descents * (values * (self.descent / self.hessian)) * -0.5
        return values * self._of_step(rules), changes

    def _of_step(self, rules: LeafRules) -> Array:
        return self.descent / self.hessian * rules.learning_rate


class Round(NamedTuple):
    """The trees of one round, one after another. Each has its nodes in the order they were made.

    All take the same number of records, and the spare ones are 0.
    """

    nodes: Array  # (nodes, N_FIELDS)
    steps: Array  # (nodes,) Newton's steps within their bounds, times the learning rate
    changes: Array  # (nodes,) of the loss, to second order, if the node takes its whole step
    categories: Array  # keys of those that go against missing values; a negative one is padding
    n_trees: int
    depth: int  # no tree is deeper


class LeafGrower(Protocol):
    """Grows round after round on one table."""

    rounds_ahead: int  # how many rounds it pays to issue before looking at their scores

    def grow(self, hessians: Array, descents: Array, first_tree: int) -> tuple[Round, Array]:
        """Grow a tree for each row of the (trees, rows) derivatives. Also return each row's leaf.

        `first_tree` counts the trees of the earlier rounds.
        """


class Paths(NamedTuple):
    """The splits that a round has tried so far, for rows that lie elsewhere. Tree t's root is t."""

    feature: Array  # (nodes,)
    left_child: Array  # (nodes,) 0 at a leaf; the right child is the next node
    goes_right: Array  # (nodes, bins) uint8
    slot: Array  # (nodes,) the histogram in which a leaf's rows are to be counted, or -1


class Elementary(Protocol):
    """The two functions that losses are built from."""

    def exp(self, values: Array, /) -> Array: ...

    def log(self, values: Array, /) -> Array: ...


class BoostingPrimitives(Elementary, Protocol):
    """What each engine's `boosting` package provides. `exp` and `log` have `elementary`'s bits."""

    def leaf_grower(
        self, engine: Resources, table: Binned, rules: LeafRules, n_trees: int, /
    ) -> LeafGrower:
        """Prepare to grow rounds of `n_trees` trees."""

    def coarse_sums(self, hessians: Array, coarse: Array, /) -> Array:
        """Do what the function of this name does."""

    def write_amounts(
        self, hessians: Array, descents: Array, units: Units, n_rows: int, out: Array, /
    ) -> Array:
        """Write `as_amounts` into the (trees, rows, words) `out`. Return (words, trees) sums."""

    def follow_paths(
        self,
        engine: Resources,
        codes: Array,
        paths: Paths,
        nodes: Array,
        amounts: Array,
        out: Array,
        /,
    ) -> None:
        """Move one tree's (rows,) `nodes` down to their leaves, and count the rows there.

        Their (rows, words) `amounts` are added to the (slots, features, bins, words) `out`.
        """


def count_bits(n_rows: int) -> int:
    """Return the low bits of a counted hessian, which count the rows."""
    return n_rows.bit_length() if n_rows.bit_length() <= _MOST_COUNT_BITS else 0


def n_words(n_rows: int) -> int:
    return 2 if count_bits(n_rows) else 3


def rows_in(sums: Array, count_bits: int) -> Array:
    """Return the number of rows in sums whose first axis has the words."""
    return sums[0, ...] & ((1 << count_bits) - 1) if count_bits else sums[2, ...]


def node_sizes(nodes: Array, n_rows: int) -> Array:
    """Return the number of rows in each of some records."""
    return nodes[:, COUNTED] & ((1 << n_rows.bit_length()) - 1)


def unit_scales(n_rows: int) -> tuple[float, float]:
    """Return the scales of `fixed_point_unit` for the largest row, and for a sum of hessians.

    The hessians' unit follows from their sum, so that a few large ones cost the others no digits.
    One bit is left spare, because each row's hessian is rounded, and raised to at least 1.
    """
    bits_of_row = _EXACT_BITS - n_rows.bit_length()
    return 2.0 ** (1 - bits_of_row), 2.0 ** (1 - min(_EXACT_BITS, 62 - count_bits(n_rows)))


def fixed_point_unit(bound: Array, scale: float) -> Array:
    """Return a power of two in which `bound` is under `2 / scale` units."""
    return power_of_two_floor(power_of_two_floor(where(bound > 0, bound, 0.5)) * scale)


def to_fixed_point(hessians: Array, descents: Array) -> tuple[Array, Units]:
    """Return the (words, trees, rows) amounts and their units, without waiting for the device."""
    n_rows = hessians.shape[1]
    coarse = row_unit(largest(hessians), n_rows)
    largest_sum = largest(coarse_sums(hessians, coarse))
    units = units_of(coarse, largest_sum, largest(namespace(descents).abs(descents)), n_rows)
    return namespace(hessians).stack(as_amounts(hessians, descents, units, n_rows)), units


def largest(values: Array) -> Array:
    xp = namespace(values)
    return xp.max(xp.reshape(values, (-1,)), keepdims=True)


def row_unit(largest_value: Array, n_rows: int) -> Array:
    """Return the unit in which any sum of the rows' values is exact."""
    return fixed_point_unit(largest_value, unit_scales(n_rows)[0])


def coarse_sums(hessians: Array, coarse: Array) -> Array:
    """Return each tree's sum of hessians, counted in their `row_unit`."""
    return namespace(hessians).sum(_whole(hessians, coarse), axis=1)


def units_of(coarse: Array, largest_sum: Array, largest_descent: Array, n_rows: int) -> Units:
    bound = namespace(coarse).astype(largest_sum, coarse.dtype) * coarse
    return Units(fixed_point_unit(bound, unit_scales(n_rows)[1]), row_unit(largest_descent, n_rows))


def as_amounts(hessians: Array, descents: Array, units: Units, n_rows: int) -> list[Array]:
    """Return each word of the amounts, for some of a table's `n_rows` rows."""
    hessians = clip(_whole(hessians, units.hessian), low=1)
    descents = _whole(descents, units.descent)
    if bits := count_bits(n_rows):
        return [hessians << bits | 1, descents]
    return [hessians, descents, namespace(hessians).ones_like(hessians)]


def write_amounts(hessians: Array, descents: Array, units: Units, n_rows: int, out: Array) -> Array:
    for word, values in enumerate(as_amounts(hessians, descents, units, n_rows)):
        out[..., word] = values
    return namespace(out).sum(out, axis=1).T


def _whole(values: Array, unit: Array) -> Array:
    xp = namespace(values)
    return xp.astype(xp.round(values / unit), xp.int64)


def root_key(seed: Array, tree: Array) -> Array:
    """Hash the key of the root of the fit's tree number `tree`."""
    return random_bits(seed, tree + 1)


def newton_value(descent: Array, hessian: Array, penalty: Array) -> Array:
    """Return a node's value before it is clipped to its bounds: -G / (H + λ)."""
    return descent / (hessian + penalty)


def newton_score(left: Array, right: Array, left_value: Array, right_value: Array) -> Array:
    """Score a split by its children's descents: the sum of G² / (H + λ), if none was clipped."""
    return left * left_value + right * right_value


def is_gain(gain: Array, score: Array) -> Array:
    """Return whether a gain is too large to be rounding noise in its score."""
    return gain > _NOISE * abs(score)


class HostTree(NamedTuple):
    """A tree that was grown from the host, with its nodes counted from its own root."""

    nodes: np.ndarray  # (nodes, N_FIELDS)
    values: np.ndarray  # (nodes,)
    categories: np.ndarray  # as in `Round`


def round_of_trees(trees: Sequence[HostTree], units: Units, rules: LeafRules) -> Round:
    """Lay trees side by side as a `Round` of NumPy arrays."""
    nodes, values, categories = trees[0]
    if len(trees) > 1:
        length = max(len(tree.nodes) for tree in trees)
        nodes = np.zeros((len(trees) * length, N_FIELDS), np.int64)
        values = np.zeros(len(nodes))
        keys = []
        for root, tree in zip(range(0, len(nodes), length), trees, strict=True):
            nodes[root : root + len(tree.nodes)] = tree.nodes
            values[root : root + len(tree.nodes)] = tree.values
            keys.append(tree.categories + (root << CATEGORY_BITS))
        categories = np.concatenate(keys)
    steps, changes = units.steps_and_changes(rules, nodes, values)
    return Round(nodes, steps, changes, categories, len(trees), int(nodes[:, DEPTH].max()))

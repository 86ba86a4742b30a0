"""Path-dependent Shapley values as an integral, edge by edge.

Of the training weight, a share z passes all the tests of one input on the path to a leaf; the row
passes them (o = 1) or not (o = 0). If each input is known with probability t, the row reaches the
leaf with probability P(t), the product over the inputs of f(t) = t o + (1 - t) z. The leaf adds

    its value x the integral from 0 to 1 of P(t) (o - z) / f(t)

to that input's Shapley value. The integrand is a polynomial, so Gauss-Legendre points are exact.
Each edge adds the change that it makes in (o - z) / f, for all the leaves below it at once.
"""

from typing import NamedTuple

from ...._arrays import Array
from .state import Routes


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

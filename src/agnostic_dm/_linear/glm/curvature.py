"""Inverses of the objective's hessian, exact or approximate, which turn gradients into steps.

There are four kinds, from the best and dearest to the cheapest. With q unknowns for each of k
outputs, they keep:

- the whole hessian, of side k q
- for each output, the Gram matrix of the rows weighted by its hessians
- one such Gram matrix, for the mean of the outputs' hessians
- the diagonal of each output's Gram matrix, after centring, and all of it for a few large terms
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from ..._arrays import Array, exact_matmul, memory_limit_at, namespace, place_of
from ..._arrays.elementwise import clip
from ..._arrays.linalg import cholesky_and_inverse, diagonal_matrices
from ..._model.links import INVERSE_LINKS
from .tables import Block, Predictor, Scored, Table

WHOLE, BY_OUTPUT, SHARED, DIAGONAL = "whole", "by output", "shared", "diagonal"
# A kind is taken if it costs at most this many passes over the rows, which it then tends to save.
_MOST_PASSES = {WHOLE: 4, BY_OUTPUT: 16, SHARED: 100}
# Work is counted in multiplications. A pass also calls Python, and finds each raw score's loss.
_WORK_OF_CALLS, _WORK_OF_LOSS = 2e7, 200
# With fewer outputs than this, a pass waits for memory as long as if it had this many.
_OUTPUTS_AT_MEMORY_SPEED = 8
_COPIES_OF_MATRICES = 8
# An approximate hessian serves for many steps, in which a row that had no curvature can regain it.
# Each row is therefore given this share of the mean curvature.
_DAMPING = 0.01
# The penalty bounds how slowly correlated terms converge, unless their variance is this many times
# larger, as that of timestamps is. So many of those terms get their whole Gram matrix.
_LARGE_FROM, _MOST_LARGE_TERMS = 1e6, 64


class Curvature(NamedTuple):
    """The kind of hessian that suits a table."""

    kind: str
    cost: float  # in passes over the rows
    damping: float = _DAMPING

    @classmethod
    def choose(cls, table: Table, n_outputs: int) -> "Curvature":
        n_rows, size = table.n_rows, table.n_terms + 1
        of_products = 4 * table.values_per_row * max(n_outputs, _OUTPUTS_AT_MEMORY_SPEED)
        of_pass = _WORK_OF_CALLS + n_rows * (of_products + _WORK_OF_LOSS * n_outputs)
        shapes = {WHOLE: (1, n_outputs * size), BY_OUTPUT: (n_outputs, size), SHARED: (1, size)}
        for kind, (count, side) in shapes.items():
            cost = count * side**2 * (n_rows + 4 * side) / of_pass
            n_bytes = 8 * _COPIES_OF_MATRICES * count * side**2
            if cost <= _MOST_PASSES[kind] and n_bytes <= memory_limit_at(table.place):
                return cls(kind, cost)
        return cls(DIAGONAL, 1.0)

    def invert(
        self, table: Table, predictor: Predictor, coefficients: Array, penalties: Array
    ) -> Callable[[Array], Array]:
        """Return the function that multiplies a gradient by the inverse at these coefficients.

        `penalties` is the (1 + terms,) diagonal of the penalty's hessian.
        """
        is_softmax = predictor.family.link == "softmax"
        if self.kind == DIAGONAL:
            solve = _diagonal_solver(table, penalties, predictor, coefficients, self.damping)
        else:
            damping = 0.0 if self.kind == WHOLE else self.damping
            (grams,) = table.sum(_grams, self.kind, predictor, coefficients, damping)
            solve = _gram_solver(grams, penalties, is_softmax and self.kind == WHOLE)
        return partial(_summing_to_zero, solve) if is_softmax else solve


def _summing_to_zero(solve: Callable[[Array], Array], gradient: Array) -> Array:
    """Keep the classes' coefficients summing to 0. A shift of them all changes no probability."""
    step = solve(gradient)
    return step - namespace(step).mean(step, axis=0, keepdims=True)


def _weighted_hessians(predictor: Predictor, scored: Scored, damping: float) -> Array:
    hessians = predictor.family.derivatives(scored.raw, scored.y).hessians
    if damping:
        hessians = hessians + damping * namespace(hessians).mean(hessians, axis=1, keepdims=True)
    return hessians * scored.weights


def _grams(
    block: Block, kind: str, predictor: Predictor, coefficients: Array, damping: float
) -> tuple[Array]:
    """Return a block's part of the (count, side, side) matrices of this kind."""
    scored = predictor.score(block, coefficients)
    place = place_of(scored.raw)
    xp, wide = place.xp, place.widest_float
    terms = scored.terms.toarray() if hasattr(scored.terms, "toarray") else scored.terms
    ones = place.full((terms.shape[0], 1), float(predictor.fit_intercept), wide)
    design = xp.concat([ones, xp.astype(terms, wide, copy=False)], axis=1)
    hessians = _weighted_hessians(predictor, scored, damping)
    if kind == SHARED:
        hessians = xp.mean(hessians, axis=0, keepdims=True)
    grams = xp.stack([_gram(design * xp.sqrt(row)[:, None]) for row in xp.unstack(hessians)])
    if kind != WHOLE or predictor.family.link != "softmax":
        return (grams,)
    # Between two classes, a row's second derivative is minus the product of their probabilities.
    count, size, _ = grams.shape
    shares = INVERSE_LINKS["softmax"](xp, scored.raw.T) * xp.sqrt(scored.weights)[:, None]
    whole = 0.0
    step = max(
        1, design.shape[0] // count
    )  # So many rows of all classes fill one copy of the block.
    for start in range(0, design.shape[0], step):
        rows = slice(start, min(start + step, design.shape[0]))
        spread = shares[rows, :, None] * design[rows, None, :]
        whole = whole - _gram(xp.reshape(spread, (-1, count * size)))
    is_own = place.arange(count)[:, None, None, None] == place.arange(count)[:, None]
    whole = xp.where(is_own, grams[:, :, None, :], xp.reshape(whole, (count, size, count, size)))
    return (xp.reshape(whole, (1, count * size, count * size)),)


def _gram(rows: Array) -> Array:
    return exact_matmul(rows.mT, rows)


def _gram_solver(grams: Array, penalties: Array, joins_classes: bool) -> Callable[[Array], Array]:
    """Factor the matrices, scaled to a unit diagonal so that the columns' units do not matter."""
    xp = namespace(grams)
    side, size = grams.shape[1], penalties.shape[0]
    grams = grams + diagonal_matrices(xp.tile(penalties, (side // size,)))
    if joins_classes:  # Give the shift of all classes, which no gradient has, some curvature.
        diagonals = xp.reshape(xp.linalg.diagonal(grams), (-1, size))
        shift = diagonal_matrices(xp.min(diagonals, axis=0) / diagonals.shape[0])
        grams = grams + xp.tile(shift, (side // size, side // size))
    diagonals = xp.linalg.diagonal(grams)
    scales = 1 / xp.sqrt(xp.where(diagonals > 0, diagonals, 1.0))[:, :, None]
    # Collinear terms make a matrix singular. This much on its diagonal outweighs the rounding.
    floor = xp.full_like(diagonals, 64 * side * float(xp.finfo(grams.dtype).eps))
    roots = scales * cholesky_and_inverse(grams * scales * scales.mT + diagonal_matrices(floor))[1]
    inverses = exact_matmul(roots, roots.mT)

    def solve(gradient: Array) -> Array:
        rows = xp.reshape(gradient, (inverses.shape[0], -1, side))
        return xp.reshape(exact_matmul(rows, inverses), gradient.shape)

    return solve


def absolute_sums(block: Block, predictor: Predictor, coefficients: Array) -> tuple[Array, Array]:
    """Return each output's weighted sums of the terms' absolute values and absolute signs."""
    scored = predictor.score(block, coefficients)
    hessians, terms = _weighted_hessians(predictor, scored, 0.0), scored.terms
    # With two copies of the block at once, the allocator would ask for new pages at every block.
    sizes = predictor.column_sums(hessians, abs(terms))
    flags = terms != 0
    flags = flags if hasattr(terms, "tocsr") else namespace(terms).astype(flags, terms.dtype)
    return sizes, predictor.column_sums(hessians, flags)


def _diagonal_sums(
    block: Block, predictor: Predictor, coefficients: Array, damping: float
) -> tuple[Array, Array]:
    """Return each output's weighted sums of the terms and of their squares."""
    scored = predictor.score(block, coefficients)
    hessians = _weighted_hessians(predictor, scored, damping)
    terms = scored.terms
    return predictor.column_sums(hessians, terms), predictor.column_sums(hessians, terms * terms)


def _centred_grams(
    block: Block,
    chosen: Array,
    means: Array,
    predictor: Predictor,
    coefficients: Array,
    damping: float,
) -> tuple[Array]:
    """Return each output's Gram matrix of the chosen terms, about its own means of them."""
    scored = predictor.score(block, coefficients)
    xp, terms = namespace(means), scored.terms
    terms = (
        terms[:, chosen].toarray() if hasattr(terms, "tocsr") else xp.take(terms, chosen, axis=1)
    )
    roots = xp.unstack(xp.sqrt(_weighted_hessians(predictor, scored, damping)))
    terms = xp.astype(terms, means.dtype)
    return (
        xp.stack([_gram((terms - means[k, :]) * root[:, None]) for k, root in enumerate(roots)]),
    )


def _diagonal_solver(table: Table, penalties: Array, *weighing: Any) -> Callable[[Array], Array]:
    """Take all but the large terms as uncorrelated. With an intercept, they are centred."""
    xp = table.place.xp
    sums, squares = table.sum(_diagonal_sums, *weighing)
    totals = xp.where(sums[:, :1] > 0, sums[:, :1], xp.inf)
    means = sums[:, 1:] / totals
    spreads = clip(squares[:, 1:] - means * sums[:, 1:], low=0.0)
    sizes = xp.max(squares[:, 1:], axis=0)
    is_large = sizes > _LARGE_FROM * penalties[1:]
    if int(xp.count_nonzero(is_large)) > _MOST_LARGE_TERMS:
        is_large &= sizes > xp.sort(sizes)[-_MOST_LARGE_TERMS - 1]
    if n_large := (large := xp.nonzero(is_large)[0]).shape[0]:
        (grams,) = table.sum(_centred_grams, large, xp.take(means, large, axis=1), *weighing)
        solve_large = _gram_solver(grams, xp.take(penalties[1:], large), False)
        places = clip(xp.cumulative_sum(xp.astype(is_large, xp.int64)) - 1, low=0)
    # The variance of a constant term is mere rounding, and must not be divided by.
    spreads = spreads + 1e-6 * squares[:, 1:] + penalties[1:]
    spreads = xp.where(spreads > 0, spreads, 1.0)

    def solve(gradient: Array) -> Array:
        centred = gradient[:, 1:] - gradient[:, :1] * means
        slopes = centred / spreads
        if n_large:
            of_large = solve_large(xp.take(centred, large, axis=1))
            slopes = xp.where(is_large, xp.take(of_large, places, axis=1), slopes)
        height = gradient[:, :1] / totals - xp.sum(means * slopes, axis=1, keepdims=True)
        return xp.concat([height, slopes], axis=1)

    return solve

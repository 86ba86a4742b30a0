"""Where the solution of least norm lies, when the columns differ in scale.

With `V` a basis of the row space of the scaled design, `x` has least norm when it lies in the span
of `scales * V`; the scaled unknowns `z = scales * x` then lie in the span of `scales**2 * V`.
"""

import math

from .._arrays import Array, copy_of, exact_matmul, namespace
from .._arrays.elementwise import clip

# The rounding errors of V grow by the squared ratio of the scales: up to here, by three digits.
_HARMLESS_RATIO = 32.0


def minimum_norm_basis(row_space: Array, scales: Array, noise: Array) -> Array:
    """A well-conditioned basis of the span of `scales**2 * row_space`.

    `row_space` (m, p, rank) has orthonormal columns, with errors of up to `noise` (m, 1, 1).
    `scales` (m, p, 1) is zero for a column of zeros.
    """
    xp = namespace(row_space)
    relative = scales / xp.max(scales, axis=1, keepdims=True)
    is_graded = xp.any((scales > 0) & (relative < 1 / _HARMLESS_RATIO), axis=1, keepdims=True)
    plain = relative**2 * row_space
    if not xp.any(is_graded):
        return plain
    return xp.where(is_graded, _staircase_basis(row_space, scales, noise), plain)


def _staircase_basis(row_space: Array, scales: Array, noise: Array) -> Array:
    """Gram-Schmidt on the rows, the largest in the caller's units first.

    A row of which only noise remains depends on the earlier ones, and is set to exactly zero.
    Otherwise the noise in two copies of a huge column would outweigh all of a tiny column.
    """
    xp = namespace(row_space)
    _, n_columns, rank = row_space.shape
    # Until the last step some row is longer than 1 / sqrt(p), and must survive.
    noise = clip(noise, high=0.01 / math.sqrt(n_columns))
    remainder = copy_of(row_space)
    basis = []
    for _ in range(rank):
        lengths = xp.sqrt(xp.vecdot(remainder, remainder))[:, :, None]
        live_scales = xp.where(lengths > noise, scales, 0.0)
        pivot = xp.argmax(lengths * live_scales, axis=1, keepdims=True)
        row, length, scale = (
            xp.take_along_axis(part, pivot, axis=1) for part in (remainder, lengths, scales)
        )
        direction = row / length
        components = exact_matmul(remainder, direction.mT)
        basis.append((live_scales / scale) ** 2 * components)
        remainder -= components * direction
    return xp.concat(basis, axis=2)

"""Linear algebra that the standard lacks. Each function takes a stack of matrices (3-D)."""

import math
import sys

import numpy as np
from scipy.linalg import lapack

from .elementwise import clip
from .place import Array, place_of
from .powers import power_of_two_floor
from .torch_modes import exact_matmul

# From this size on, one LAPACK call a matrix beats one array operation a column.
_LAPACK_FROM = 24


def diagonal_matrices(diagonals: Array) -> Array:
    """(..., p) -> (..., p, p)."""
    place = place_of(diagonals)
    index = place.arange(diagonals.shape[-1])
    return place.xp.where(index[:, None] == index, diagonals[..., None], 0.0)


def power_of_two_below(magnitudes: Array) -> Array:
    """A divisor that brings each magnitude to about [1, 2) without rounding; 1 for zero."""
    xp = place_of(magnitudes).xp
    limits = xp.finfo(magnitudes.dtype)
    usable = clip(magnitudes, high=float(limits.max) / 4)
    return power_of_two_floor(xp.where(magnitudes > 0, usable, 1.0))


def cholesky_and_inverse(matrices: Array) -> tuple[Array, Array]:
    """Upper triangular `R` with `R.mT @ R == matrices`, and its inverse.

    Where the libraries raise for the whole stack, this leaves NaN or infinity in the inverse of
    each member that is not positive definite.
    """
    place = place_of(matrices)
    xp = place.xp
    size = matrices.shape[-1]
    identity = xp.broadcast_to(
        xp.eye(size, dtype=matrices.dtype, device=place.device), matrices.shape
    )
    if place.library == "torch":
        factor, status = xp.linalg.cholesky_ex(matrices, upper=True)
        inverse = xp.linalg.solve_triangular(factor, identity, upper=True)
        return factor, xp.where(status[:, None, None] == 0, inverse, math.nan)
    if xp is np and size >= _LAPACK_FROM:
        factor, inverse = np.empty_like(matrices), np.empty_like(matrices)
        for member, matrix in enumerate(matrices):
            factor[member], failed = lapack.dpotrf(matrix)
            inverse[member] = math.nan if failed else lapack.dtrtri(factor[member])[0]
        return factor, inverse
    # The row operations that turn a matrix into R turn the identity beside it into inv(R).mT.
    work = xp.concat([matrices, identity], axis=2)
    for row in range(size):
        band = slice(row, size + row + 1)
        explained = exact_matmul(work[:, None, :row, row], work[:, :row, band])
        remainder = work[:, row, band] - explained[:, 0, :]
        work[:, row, band] = remainder / xp.sqrt(remainder[:, :1])
    return xp.triu(work[:, :, :size]), work[:, :, size:].mT


def triangularize(design: Array, targets: Array) -> tuple[Array, Array, Array]:
    """`R`, `Q.mT @ targets`, and each target's sum of squares outside the span of `Q`.

    `Q @ R` is the reduced QR factorisation of `design`.
    """
    place = place_of(design)
    xp = place.xp
    n_columns = design.shape[2]
    size = min(design.shape[1:])
    # Factoring the targets as further columns saves forming Q, but is quadratic in their number.
    if place.library in ("numpy", "torch", "cupy") and targets.shape[2] <= n_columns:
        # The standard's wrapper of CuPy's `qr` would unpack a lone R into Q and R.
        linalg = (sys.modules["cupy"] if place.library == "cupy" else xp).linalg
        result = linalg.qr(xp.concat([design, targets], axis=2), mode="r")
        joint = result.R if place.library == "torch" else result
        triangle, reached = joint[:, :size, :n_columns], joint[:, :size, n_columns:]
        outside = joint[:, size:, n_columns:]
    else:
        orthogonal, triangle = xp.linalg.qr(design)
        reached = exact_matmul(orthogonal.mT, targets)
        outside = targets - exact_matmul(orthogonal, reached)
    return triangle, reached, xp.sum(outside * outside, axis=1)


def solve_upper(triangles: Array, targets: Array) -> Array:
    """Back substitution. A zero on the diagonal counts as 1, so that no member stops the rest."""
    place = place_of(triangles)
    xp = place.xp
    is_zero = xp.astype(xp.linalg.diagonal(triangles) == 0, triangles.dtype)
    regular = triangles + diagonal_matrices(is_zero)
    if place.library == "torch":
        return xp.linalg.solve_triangular(regular, targets, upper=True)
    return xp.linalg.solve(regular, targets)  # LU finds nothing to pivot or eliminate.

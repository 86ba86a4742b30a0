"""Linear algebra that the standard lacks. Each function takes a stack of matrices (3-D)."""

import math
import sys

import numpy as np
from scipy.linalg import lapack

from .elementwise import clip
from .householder import reflect_columns
from .mps import is_mps
from .place import Array, copy_of, place_of
from .powers import power_of_two_floor
from .torch_modes import exact_matmul

# From this size on, one LAPACK call a matrix beats one array operation a column.
_LAPACK_FROM = 24
# A larger matrix keeps a GPU busy for longer than it takes to call cuSOLVER for it.
_MOST_VALUES_REFLECTED = 2**16
# Up to this height torch on CUDA finds the triangles of a stack in one call.
_TALLEST_IN_TORCHS_BATCH = 256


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
    forms_q = place.library not in ("numpy", "torch", "cupy") or targets.shape[2] > n_columns
    if _reflections_pay(design, forms_q):
        joint = xp.concat([design, targets], axis=2)
        reflect_columns(joint, size)
    elif forms_q:
        orthogonal, triangle = xp.linalg.qr(design)
        reached = exact_matmul(orthogonal.mT, targets)
        outside = targets - exact_matmul(orthogonal, reached)
        return triangle, reached, xp.sum(outside * outside, axis=1)
    else:
        joint = _triangles(xp.concat([design, targets], axis=2))
    outside = joint[:, size:, n_columns:]
    # A view would keep all the reflected rows in memory.
    top = copy_of(joint[:, :size, :])
    return top[:, :, :n_columns], top[:, :, n_columns:], xp.sum(outside * outside, axis=1)


def _reflections_pay(design: Array, forms_q: bool) -> bool:
    """Whether the library's QR would make one call for each of many small matrices."""
    place = place_of(design)
    count, n_rows, n_columns = design.shape
    if is_mps(place):  # Its QR is missing from older releases, and forms a square Q.
        return True
    if place.library == "torch":
        goes_one_by_one = not place.is_host and (forms_q or n_rows > _TALLEST_IN_TORCHS_BATCH)
    else:
        goes_one_by_one = place.library == "cupy"
    return goes_one_by_one and count > n_columns and n_rows * n_columns <= _MOST_VALUES_REFLECTED


def _triangles(matrices: Array) -> Array:
    """`R` without `Q`."""
    place = place_of(matrices)
    # The standard's wrapper of CuPy's `qr` would unpack a lone R into Q and R.
    linalg = (sys.modules["cupy"] if place.library == "cupy" else place.xp).linalg
    result = linalg.qr(matrices, mode="r")
    return result.R if place.library == "torch" else result


def singular_values(matrices: Array) -> Array:
    """MPS has no SVD, so there it runs on the host. Only small factors come here."""
    place = place_of(matrices)
    return place.asarray(place.xp.linalg.svdvals(matrices.cpu() if is_mps(place) else matrices))


def thin_svd(matrices: Array) -> list[Array]:
    """`U`, the singular values and `V.mT`, at the same place as `singular_values`."""
    place = place_of(matrices)
    parts = place.xp.linalg.svd(matrices.cpu() if is_mps(place) else matrices, full_matrices=False)
    return [place.asarray(part) for part in parts]


def solve_upper(triangles: Array, targets: Array) -> Array:
    """Back substitution. A zero on the diagonal counts as 1, so that no member stops the rest."""
    place = place_of(triangles)
    xp = place.xp
    is_zero = xp.astype(xp.linalg.diagonal(triangles) == 0, triangles.dtype)
    regular = triangles + diagonal_matrices(is_zero)
    if place.library == "torch":
        return xp.linalg.solve_triangular(regular, targets, upper=True)
    return xp.linalg.solve(regular, targets)  # LU finds nothing to pivot or eliminate.

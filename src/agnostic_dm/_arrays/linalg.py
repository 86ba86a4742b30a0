"""Linear algebra that the standard lacks: Cholesky, QR, SVD and pairwise norms.

Each function takes a stack of matrices, which is a 3-D array. A *member* is one of its matrices.
"""

import math
import sys

import numpy as np
from scipy.linalg import lapack
from scipy.spatial import distance

from .._runtime.threads import spans
from .elementwise import power_of_two_floor
from .place import Array, Place, copy_of, namespace, place_of
from .torch_quirks import exact_matmul, is_mps

# `cdist` reads all of its second argument again for each row of its first, so that goes in blocks.
_NORM_VALUES_IN_CACHE = 2**16

# From this size on, one LAPACK call a matrix beats one array operation a column.
_LAPACK_FROM = 24
# A larger matrix keeps a GPU busy for longer than it takes to call cuSOLVER for it.
_MOST_VALUES_REFLECTED = 2**16
# Up to this height torch on CUDA finds the triangles of a stack in one call.
_TALLEST_IN_TORCHS_BATCH = 256


def cholesky_and_inverse(matrices: Array) -> tuple[Array, Array]:
    """Return upper triangular `R` with `R.mT @ R == matrices`, and its inverse.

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
    """Return `R`, `Q.mT @ targets`, and each target's sum of squares outside the span of `Q`.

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
        rotated = exact_matmul(orthogonal.mT, targets)
        outside = targets - exact_matmul(orthogonal, rotated)
        return triangle, rotated, xp.sum(outside * outside, axis=1)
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
    """Return the `R` of each matrix's QR, without forming `Q`."""
    place = place_of(matrices)
    # The standard's wrapper of CuPy's `qr` would unpack a lone R into Q and R.
    linalg = (sys.modules["cupy"] if place.library == "cupy" else place.xp).linalg
    result = linalg.qr(matrices, mode="r")
    return result.R if place.library == "torch" else result


def reflect_columns(matrices: Array, n_columns: int) -> None:
    """Triangularize the first columns of each matrix in place, by Householder reflections.

    This is QR for libraries that would take a stack one matrix at a time: the number of calls grows
    with `n_columns`, and not with the stack. The signs are LAPACK's.
    """
    for column in range(n_columns):
        diagonal, vector, tau = _reflection(matrices[:, column:, column : column + 1])
        others = matrices[:, column:, column + 1 :]
        matrices[:, column:, column + 1 :] -= vector * (tau * exact_matmul(vector.mT, others))
        matrices[:, column:, column] = 0.0
        matrices[:, column, column] = diagonal[:, 0, 0]


def _reflection(columns: Array) -> tuple[Array, Array, Array]:
    """Return `diagonal`, `vector` and `tau` of each column's Householder reflection.

    `I - tau * vector @ vector.mT` turns the column into `diagonal` followed by zeros.
    """
    xp = namespace(columns)
    # On this scale the squares neither overflow nor vanish.
    unit = power_of_two_floor(xp.max(xp.abs(columns), axis=1)[:, 0])[:, None, None]
    scaled = columns / unit
    head, tail = scaled[:, :1, :], scaled[:, 1:, :]
    is_done = xp.all(tail == 0, axis=1, keepdims=True)
    length = xp.sqrt(xp.sum(scaled * scaled, axis=1, keepdims=True))
    # With the sign opposite to the head's, the subtraction below cannot cancel.
    diagonal = xp.where(is_done, head, -xp.copysign(length, head))
    pivot = head - diagonal
    vector = xp.concat([xp.ones_like(head), tail / xp.where(is_done, 1.0, pivot)], axis=1)
    tau = -pivot / xp.where(is_done, 1.0, diagonal)
    return diagonal * unit, vector, tau


def solve_upper(triangles: Array, targets: Array) -> Array:
    """Solve by back substitution. A zero on the diagonal counts as 1, so that no member raises."""
    place = place_of(triangles)
    xp = place.xp
    is_zero = xp.astype(xp.linalg.diagonal(triangles) == 0, triangles.dtype)
    regular = triangles + diagonal_matrices(is_zero)
    if place.library == "torch":
        return xp.linalg.solve_triangular(regular, targets, upper=True)
    return xp.linalg.solve(regular, targets)  # LU finds nothing to pivot or eliminate.


def singular_values(matrices: Array) -> Array:
    """Return each matrix's singular values. MPS has no SVD, so its small factors visit the host."""
    place = place_of(matrices)
    return place.asarray(place.xp.linalg.svdvals(matrices.cpu() if is_mps(place) else matrices))


def thin_svd(matrices: Array) -> list[Array]:
    """Return `U`, the singular values and `V.mT`. For MPS the work is done on the host."""
    place = place_of(matrices)
    parts = place.xp.linalg.svd(matrices.cpu() if is_mps(place) else matrices, full_matrices=False)
    return [place.asarray(part) for part in parts]


def diagonal_matrices(diagonals: Array) -> Array:
    """Turn (..., p) diagonals into (..., p, p) matrices."""
    place = place_of(diagonals)
    index = place.arange(diagonals.shape[-1])
    return place.xp.where(index[:, None] == index, diagonals[..., None], 0.0)


def has_fused_norms(place: Place) -> bool:
    return place.library in ("numpy", "torch")


def fused_norms(a: Array, b: Array, p: float) -> Array:
    """Return the p-norms of all differences of rows, without forming the differences.

    `a` is (members, n, d), `b` is (members, m, d), and the result is (members, n, m). Terms are
    added in any order. With `p` of 0 it counts the coordinates that differ.
    """
    place = place_of(a)
    step = (
        max(1, _NORM_VALUES_IN_CACHE // (b.shape[0] * b.shape[2])) if place.is_host else b.shape[1]
    )
    parts = [_norms(a, b[:, span, :], p) for span in spans(b.shape[1], step)]
    return place.xp.concat(parts, axis=2) if len(parts) > 1 else parts[0]


def _norms(a: Array, b: Array, p: float) -> Array:
    place = place_of(a)
    if place.library == "torch":
        return place.xp.cdist(a, b, p)
    if p == 0:
        shares = [distance.cdist(*pair, "hamming") for pair in zip(a, b, strict=True)]
        return np.round(np.stack(shares) * a.shape[2])
    named = {1.0: {"metric": "cityblock"}, math.inf: {"metric": "chebyshev"}}
    options = named.get(p, {"metric": "minkowski", "p": p})
    return np.stack([distance.cdist(*pair, **options) for pair in zip(a, b, strict=True)])

"""The covariance of a fit's coefficients, and the variances that the residuals cannot estimate.

Everything here is on the host. *Whitened* coordinates are the r coordinates in which the weighted
design has orthonormal columns, so that the classical covariance is sigma² times the identity.
"""

from typing import NamedTuple

import numpy as np

from ..._arrays import to_numpy
from ..model.rounding import leverage_error, precision, residual_noise
from ..solver.parts import Part

# The reasons that a printed result gives for a statistic that is NaN.
NO_SPARE_ROWS = "the fit has as many terms as rows, so no degrees of freedom are left"
EXACT_FIT = "the fit is exact up to rounding, so there is no error to compare with"
LONE_ROW = "a row of leverage 1, such as the only row of a level, has no residual to show its error"
LONE_CLUSTER = (
    "some terms set one cluster apart, so its residuals sum to 0 and cannot show its error"
)
_NO_VARIANCE = "the robust variance is 0, as with too few clusters or rows that are met exactly"
_NEGATIVE = "the two-way variance is negative, as can happen with few clusters"


class WhitenedCovariance(NamedTuple):
    """The covariance of the whitened coefficients, in the fit's units."""

    matrix: np.ndarray  # (r, r)
    floor: float = 0.0  # A variance up to this is mere rounding.
    # (any, r): directions in which the fit absorbs the errors, so that no residual shows them.
    # They are scaled so that a product above 1 with a unit vector is more than rounding.
    absorbed: np.ndarray | None = None
    why_absorbed: str = ""  # the reason to give for a variance in such a direction

    @classmethod
    def robust(
        cls, part: Part, matrix: np.ndarray, size: float, absorbed: np.ndarray, why_absorbed: str
    ) -> "WhitenedCovariance":
        """Wrap a sandwich estimate, with the size of its rounding errors.

        `size` bounds the entries of the matrices that were summed to give `matrix`.
        """
        if not float(part.fit.squares[0, 0]):
            return cls(np.zeros_like(matrix))
        eps, noise = precision(part), residual_noise(part)
        of_whitening = (eps * float(part.fit.condition[0])) ** 2
        floor = (64 * eps + of_whitening) * size + noise.of_arithmetic + noise.of_data / part.n_rows
        return cls(matrix, floor, absorbed / leverage_error(part) ** 0.5, why_absorbed)

    def why_no_variance(self, directions: np.ndarray) -> str:
        """Say why some combination of these orthonormal rows has no variance, if one has none."""
        if not np.isfinite(self.matrix).all():
            return NO_SPARE_ROWS
        least = np.linalg.eigvalsh(directions @ self.matrix @ directions.T)[0]
        return self._reason(least, bool(self._is_absorbed(directions).any()))

    def why_no_variances(self, directions: np.ndarray) -> list[str]:
        """For each of these unit rows by itself, say why it has no variance, if it has none."""
        if not np.isfinite(self.matrix).all():
            return [NO_SPARE_ROWS] * len(directions)
        variances = np.sum(directions @ self.matrix * directions, axis=1)
        return list(map(self._reason, variances, self._is_absorbed(directions)))

    def _is_absorbed(self, directions: np.ndarray) -> np.ndarray:
        absorbed = directions[:0] if self.absorbed is None else self.absorbed
        return np.linalg.norm(directions @ absorbed.T, axis=1) > 1

    def _reason(self, variance: float, is_absorbed: bool) -> str:
        if is_absorbed:
            return self.why_absorbed
        if variance > self.floor:
            return ""
        if variance < -self.floor:
            return _NEGATIVE
        return _NO_VARIANCE if self.floor or self.matrix.any() else EXACT_FIT


class KeptCovariance(NamedTuple):
    """What a `Summary` keeps for its tests. The covariance is `root @ matrix @ root.T`."""

    root: np.ndarray  # (terms, r), from whitened coordinates to the coefficients
    matrix: np.ndarray  # (r, r), the whitened covariance
    null_space: np.ndarray  # (terms, any): changes to the coefficients that move no fitted value
    df_residual: float  # the residual degrees of freedom for tests; infinite for z tests
    inputs: tuple[tuple[str, tuple[int, ...]], ...]  # each input's name and its terms' positions
    limits: tuple = ()  # the fields of `WhitenedCovariance` after its matrix

    @property
    def covariance(self) -> WhitenedCovariance:
        return WhitenedCovariance(self.matrix, *self.limits)


def wide_on_host(array: object) -> np.ndarray:
    """Copy an array to the host, with any floats as float64."""
    values = to_numpy(array)
    return values.astype(np.float64) if values.dtype.kind == "f" else values

"""The covariance of a fit's coefficients, and which variances the residuals cannot give.

All is on the host, in whitened coordinates: those in which the design has orthonormal columns.
"""

from typing import NamedTuple

import numpy as np

from ..._arrays import to_numpy
from ..model.rounding import leverage_error, precision, residual_noise
from ..solver.merging import Part

NO_SPARE_ROWS = "the fit has as many terms as rows, so no degrees of freedom are left"
EXACT_FIT = "the fit is exact up to rounding, so there is no error to compare with"
LONE_ROW = "a row of leverage 1, such as the only row of a level, has no residual to show its error"
LONE_CLUSTER = (
    "some terms set one cluster apart, so its residuals sum to 0 and cannot show its error"
)
_NO_VARIANCE = "the robust variance is 0, as with too few clusters or rows that are met exactly"
_NEGATIVE = "the two-way variance is negative, as can happen with few clusters"


class Scatter(NamedTuple):
    """The covariance of the whitened coefficients, in the fit's units."""

    matrix: np.ndarray  # (r, r)
    floor: float = 0.0  # A variance up to this is rounding.
    # (any, r): directions in which the fit absorbs the errors, so that no residual shows them.
    # They are scaled so that a product above 1 with a unit vector is more than rounding.
    blind: np.ndarray | None = None
    why_blind: str = ""

    @classmethod
    def robust(
        cls, part: Part, matrix: np.ndarray, size: float, blind: np.ndarray, why_blind: str
    ) -> "Scatter":
        """`size` bounds the entries of the matrices that were added up to `matrix`."""
        if not float(part.fit.squares[0, 0]):
            return cls(np.zeros_like(matrix))
        eps, noise = precision(part), residual_noise(part)
        of_whitening = (eps * float(part.fit.condition[0])) ** 2
        floor = (64 * eps + of_whitening) * size + noise.of_arithmetic + noise.of_data / part.n_rows
        return cls(matrix, floor, blind / leverage_error(part) ** 0.5, why_blind)

    def obstacle(self, directions: np.ndarray) -> str:
        """Why some combination of these orthonormal rows has no variance, or "" if all have."""
        if not np.isfinite(self.matrix).all():
            return NO_SPARE_ROWS
        least = np.linalg.eigvalsh(directions @ self.matrix @ directions.T)[0]
        return self._reason(least, bool(self._is_blind(directions).any()))

    def obstacles(self, directions: np.ndarray) -> list[str]:
        """`obstacle` for each row of length 1 by itself."""
        if not np.isfinite(self.matrix).all():
            return [NO_SPARE_ROWS] * len(directions)
        variances = np.sum(directions @ self.matrix * directions, axis=1)
        return list(map(self._reason, variances, self._is_blind(directions)))

    def _is_blind(self, directions: np.ndarray) -> np.ndarray:
        blind = directions[:0] if self.blind is None else self.blind
        return np.linalg.norm(directions @ blind.T, axis=1) > 1

    def _reason(self, variance: float, is_blind: bool) -> str:
        if is_blind:
            return self.why_blind
        if variance > self.floor:
            return ""
        if variance < -self.floor:
            return _NEGATIVE
        return _NO_VARIANCE if self.floor or self.matrix.any() else EXACT_FIT


class Spread(NamedTuple):
    """The coefficients' covariance is `root @ matrix @ root.T`."""

    root: np.ndarray
    matrix: np.ndarray
    null_space: np.ndarray  # (terms, changes to the coefficients that change no fitted value)
    freedom: int
    inputs: tuple[tuple[str, tuple[int, ...]], ...]  # each one's name, and its terms' positions
    limits: tuple = ()  # the other fields of `Scatter`; older pickles lack them

    @property
    def scatter(self) -> Scatter:
        return Scatter(self.matrix, *self.limits)


def wide_on_host(array: object) -> np.ndarray:
    values = to_numpy(array)
    return values.astype(np.float64) if values.dtype.kind == "f" else values

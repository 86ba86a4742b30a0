"""The two passes over the rows that least squares needs. Engines agree to rounding."""

from typing import Protocol

from .problems import Factor, Fit, Problems, Settings


class LinearPrimitives(Protocol):
    def solve_normal_equations(self, problems: Problems, settings: Settings, /) -> Fit:
        """Solve each problem as if it had full rank, by Cholesky's factor and one refinement.

        The fit's condition says how far to trust it. It is an upper bound on the condition number
        of the working design with its columns scaled to unit length. It is NaN or infinite where
        the data was, and where the arithmetic left the range of the floats.
        """

    def triangular_factor(self, problems: Problems, settings: Settings, /) -> Factor:
        """Reduce each problem by QR."""

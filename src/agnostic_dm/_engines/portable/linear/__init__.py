"""The two primitives of least squares, and the types that they share with the solver."""

from .normal_equations import solve_normal_equations
from .problems import Fit, Problems, Settings
from .triangular_factor import Factor, triangular_factor

__all__ = [
    "Factor",
    "Fit",
    "Problems",
    "Settings",
    "solve_normal_equations",
    "triangular_factor",
]

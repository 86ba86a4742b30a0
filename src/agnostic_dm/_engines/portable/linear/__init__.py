"""`LinearPrimitives` in array code."""

from .normal_equations import solve_normal_equations
from .qr import triangular_factor

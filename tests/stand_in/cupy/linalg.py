"""The stand-in's `cupy.linalg`. Like CuPy's, it has no `svdvals` and returns plain tuples."""

import numpy as np

from ._core import copying

__all__ = ["lstsq", "qr", "solve", "svd"]

lstsq = copying(np.linalg.lstsq)
qr = copying(np.linalg.qr)
svd = copying(np.linalg.svd)


@copying
def solve(a, b):
    """It does not broadcast, and a singular matrix gives invalid numbers in place of an error."""
    if b.ndim > 1 and a.shape[:-1] != b.shape[:-1]:
        raise ValueError("a must have (..., M, M) shape and b must have (..., M, K)")
    is_singular = (np.linalg.slogdet(a).sign == 0)[..., None, None]
    regular = np.where(is_singular, np.eye(a.shape[-1], dtype=a.dtype), a)
    solution = np.linalg.solve(regular, b)
    return np.where(is_singular[..., 0] if b.ndim == 1 else is_singular, np.nan, solution)

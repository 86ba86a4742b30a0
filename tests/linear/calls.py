"""`lstsq` on the back end under test, with NumPy on both sides."""

import agnostic_dm as adm
from agnostic_dm._arrays import map_arrays


def solve(backend, A, b, weights=None, **options):
    weights = None if weights is None else backend.asarray(weights)
    result = adm.lstsq(backend.asarray(A), backend.asarray(b), weights=weights, **options)
    return map_arrays(backend.numpy, result)


def solve_twice(backend, A, b, weights=None, **options):
    """One problem alone, and as a member of a batch, which is what reaches the kernels."""
    pair = solve(backend, [A, A], [b, b], weights, **options)
    member = map_arrays(lambda values: values[1], pair)
    return solve(backend, A, b, weights, **options), member

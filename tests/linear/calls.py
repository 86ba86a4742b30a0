"""`lstsq` on the back end under test, with NumPy on both sides."""

import agnostic_dm as adm


def solve(backend, A, b, weights=None, **options):
    weights = None if weights is None else backend.asarray(weights)
    result = adm.lstsq(backend.asarray(A), backend.asarray(b), weights=weights, **options)
    return type(result)(*map(backend.numpy, (result.solution, result.intercept, result.rank)))


def solve_twice(backend, A, b, weights=None, **options):
    """One problem alone, and as a member of a batch, which is what reaches the kernels."""
    pair = solve(backend, [A, A], [b, b], weights, **options)
    member = type(pair)(pair.solution[1], pair.intercept[1], pair.rank[1])
    return solve(backend, A, b, weights, **options), member

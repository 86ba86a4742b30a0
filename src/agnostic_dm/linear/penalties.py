"""A ridge for each problem, or one with a gradient: dividing the weights by it makes it 1."""

from collections.abc import Callable
from typing import Any

from .._arrays import Array, Place, is_array, needs_gradient, place_of
from .._data.arrays import as_numbers
from .batch import Fields


def read_penalties(ridge: Any, shape: tuple[int, ...], place: Place) -> Any:
    if isinstance(ridge, float):
        return ridge
    xp = place.xp
    if isinstance(ridge, list) and ridge and all(map(is_array, ridge)):
        ridge = xp.stack([place.asarray(one) for one in ridge])
    penalties = place.asarray(as_numbers("ridge", ridge, place), place.widest_float)
    own = tuple(penalties.shape)
    if len(own) > len(shape) or any(
        1 not in (a, b) and a != b for a, b in zip(own[::-1], shape[::-1], strict=False)
    ):
        raise ValueError(
            f"ridge has shape {own}, which does not fit the batch axes {shape}. To share A and b "
            "among several penalties, give them a batch axis of length 1."
        )
    if not xp.all((penalties >= 0) & xp.isfinite(penalties)):
        raise ValueError("Every value of ridge must be finite and at least 0.")
    if needs_gradient(penalties) and xp.any(penalties == 0):
        raise ValueError("A ridge that needs a gradient must be above 0. Learn its logarithm.")
    return penalties


def solve_with_penalties(
    solve: Callable[..., Fields], problem: tuple[Array, Array, Any], penalties: Array
) -> Fields:
    A, b, weights = problem
    place = place_of(A)
    xp = place.xp
    is_penalized = penalties > 0
    divisors = xp.where(is_penalized, penalties, 1.0)[..., None]
    given = (
        place.full(A.shape[-2], 1.0, divisors.dtype)
        if weights is None
        else place.asarray(weights, divisors.dtype)
    )
    found = solve(A, b, given / divisors, 1.0)
    squares = found["residual_sum_of_squares"]
    found["residual_sum_of_squares"] = xp.astype(squares * divisors, squares.dtype)
    if xp.all(is_penalized):
        return found
    plain = solve(A, b, weights, 0.0)
    by_target = is_penalized[..., None]
    return {
        name: xp.where(
            by_target[..., None] if name == "solution" else by_target, values, plain[name]
        )
        for name, values in found.items()
    }

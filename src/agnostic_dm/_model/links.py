"""Links: how a model's raw scores become predictions, and the offsets that are added to them."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np

from .._arrays import Array, detach, place_of
from .._data.arrays import as_numbers, require_finite


def _softmax(xp: Any, raw: Array) -> Array:
    odds = xp.exp(raw - xp.max(raw, axis=-1, keepdims=True))
    return odds / xp.sum(odds, axis=-1, keepdims=True)


def _binary_probabilities(xp: Any, log_odds: Array) -> Array:
    """Give each of two classes its own exponential, so that a small probability stays precise."""
    negated = xp.concat([log_odds, -log_odds], axis=-1)
    with np.errstate(over="ignore") if xp is np else nullcontext():
        return 1 / (1 + xp.exp(negated))


# Each turns (rows, outputs) raw scores into predictions, with the functions of the library `xp`.
INVERSE_LINKS: dict[str, Callable[[Any, Array], Array]] = {
    "identity": lambda _xp, raw: raw,
    "log": lambda xp, raw: xp.exp(raw),
    "sorted": lambda xp, raw: xp.sort(raw, axis=-1),  # so that quantiles never cross
    "logit": _binary_probabilities,
    "softmax": _softmax,
}


def read_offset(name: str, value: Any, X: Array, n_outputs: int) -> Array | None:
    """Return the (rows, outputs) offsets of the rows `X`, at their place."""
    if value is None:
        return None
    place = place_of(X)
    offset = place.asarray(detach(as_numbers(name, value)), place.widest_float)
    shape = (X.shape[0], n_outputs)
    expected = shape if n_outputs > 1 else shape[:1]
    if tuple(offset.shape) not in (shape, expected):
        hint = " For two classes, pass the log-odds of the second." * (offset.shape[1:] == (2,))
        raise ValueError(
            f"{name} must have the shape of the raw scores, {expected}; got "
            f"{tuple(offset.shape)}.{hint}"
        )
    require_finite(name, offset)
    return place.xp.reshape(offset, shape)

"""Assign each value of a table to its bin, by a binary search among the bins' edges."""

from typing import Any

import triton
import triton.language as tl

from ...._arrays import Array, as_float
from ...contract.tuning import Resources
from ..launcher import dense, launch
from .rules import MISSING_BIN

_BLOCK = 1024


def assign_bins(
    engine: Resources, X: Array, edges: Array, is_nominal: Array, dtype: Any, n_measured: int
) -> tuple[Array, Array, Array]:
    """Return each value's code, and the range of the values in the first `n_measured` bins."""
    place = engine.place
    n_rows, n_features = X.shape
    n_edges = edges.shape[1]
    codes = place.zeros((n_rows, n_features), dtype)
    low = place.full((n_features, n_measured), place.xp.inf, edges.dtype)
    high = -low
    n_values = n_rows * n_features
    inputs = dense((as_float(X), edges, is_nominal))
    sizes = (n_values, n_features, n_edges, n_edges.bit_length(), n_measured)
    n_programs = triton.cdiv(n_values, _BLOCK)
    launch(_assign, place, n_programs, inputs, codes, low, high, sizes, BLOCK=_BLOCK)
    return codes, low, high


@triton.jit
def _assign(
    inputs: tl.tuple,
    codes: tl.tensor,
    low: tl.tensor,
    high: tl.tensor,
    sizes: tl.tuple,
    BLOCK: tl.constexpr,
) -> None:
    """Write the codes of one block of values, and widen their bins' ranges."""
    X, edges, is_nominal = inputs
    n_values, n_features, n_edges, n_steps, n_measured = sizes
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = at < n_values
    feature = at % n_features
    value = tl.load(X + at, inside, 0).to(tl.float64)
    is_present = inside & (value == value)
    nominal = tl.load(is_nominal + feature)
    is_ordered = is_present & (nominal == 0)
    below = count_below(edges + feature * n_edges, n_edges, n_steps, value, is_ordered)
    category = tl.where(is_present & (nominal != 0), value, 0.0).to(tl.int64)
    code = tl.where(is_present, below + category + 1, MISSING_BIN)
    tl.store(codes + at, code.to(codes.dtype.element_ty), inside)  # Each lane has its own value.

    # A range only widens, so a stale read can cause an idle atomic, but never skip a needed one.
    cell = feature * n_measured + code
    is_measured = is_ordered & (code < n_measured)
    is_lower = is_measured & (value < tl.load(low + cell, is_measured, 0))
    tl.atomic_min(low + cell, value, is_lower, sem="relaxed")
    is_higher = is_measured & (value > tl.load(high + cell, is_measured, 0))
    tl.atomic_max(high + cell, value, is_higher, sem="relaxed")


@triton.jit
def count_below(
    keys: tl.tensor, length: tl.tensor, n_steps: tl.tensor, sought: tl.tensor, mask: tl.tensor
) -> tl.tensor:
    """Count the sorted keys below `sought`, by a binary search of `length.bit_length()` steps."""
    count = tl.zeros(sought.shape, tl.int64)
    for step in range(n_steps):
        further = count + (1 << (n_steps - 1 - step))
        inside = mask & (further <= length)
        count = tl.where(inside & (tl.load(keys + further - 1, inside, 0) < sought), further, count)
    return count

"""The contract's `exp` and `log` in one launch each. As array code they take dozens of calls."""

from typing import Any

import triton
import triton.language as tl

from ...._arrays import Array, place_of
from ...contract import elementary
from ..launcher import dense, launch
from ..trees.rules import compiled

_BLOCK = 1024
_BIAS, _MANTISSA_BITS = tl.constexpr(1023), tl.constexpr(52)
# Adding this leaves a float64 no bits for a fraction.
_SHIFTER = tl.constexpr(1.5 * 2.0**52)


def exp(values: Array) -> Array:
    return _apply(_exp, values)


def log(values: Array) -> Array:
    return _apply(_log, values)


def _apply(function: Any, values: Array) -> Array:
    place = place_of(values)
    values = dense(values)
    results = place.xp.empty_like(values)
    n_values = place.xp.reshape(values, (-1,)).shape[0]
    n_programs = triton.cdiv(n_values, _BLOCK)
    launch(_map, place, n_programs, values, results, n_values, FUNCTION=function, BLOCK=_BLOCK)
    return results


@triton.jit
def _map(
    values: tl.tensor,
    results: tl.tensor,
    n_values: tl.tensor,
    FUNCTION: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    tl.store(results + at, FUNCTION(tl.load(values + at, at < n_values, 1.0)), at < n_values)


@triton.jit
def _series(x: tl.tensor, TERMS: tl.constexpr) -> tl.tensor:
    total = x * TERMS[0]
    for index in tl.static_range(1, len(TERMS) - 1):
        total = (total + TERMS[index]) * x
    return total


@triton.jit
def _clip(x: tl.tensor, LOW: tl.constexpr, HIGH: tl.constexpr) -> tl.tensor:
    return tl.where(x < LOW, LOW, tl.where(x > HIGH, HIGH, x))


@triton.jit
def _rounded(x: tl.tensor) -> tl.tensor:
    return (x + _SHIFTER) - _SHIFTER


@triton.jit
def _power_of_two(exponent: tl.tensor) -> tl.tensor:
    return ((exponent.to(tl.int64) + _BIAS) << _MANTISSA_BITS).to(tl.float64, bitcast=True)


@triton.jit
def _exponent_of(x: tl.tensor) -> tl.tensor:
    return ((x.to(tl.int64, bitcast=True) >> _MANTISSA_BITS) - _BIAS).to(tl.float64)


_CALLEES = {"series": _series, "power_of_two": _power_of_two}
_exp = compiled(elementary.exp, clip=_clip, rounded=_rounded, **_CALLEES)
_log = compiled(elementary.log, exponent_of=_exponent_of, **_CALLEES)

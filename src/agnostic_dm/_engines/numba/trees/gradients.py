"""The passes over all the rows between two rounds of boosting."""

from typing import Any

import numpy as np

from ...._arrays import Array
from ...contract.trees import elementary
from ...contract.trees.fixed_point import coarse_hessian_unit, gradient_unit, hessian_unit
from ...contract.tuning import rebound
from ..compiler import inlined, kernel, read_only
from .loops import bits_float, float_bits, whole
from .rules import clipped

_BIAS, _MANTISSA_BITS = 1023, 52
# Added to a smaller whole float, it leaves that in the low bits: a conversion that vectorises.
_SHIFTER = 1.5 * 2.0**52


@inlined
def _power_of_two(exponent: float) -> float:
    return bits_float(float_bits(exponent + _BIAS + _SHIFTER) << _MANTISSA_BITS)


@inlined
def _exponent_of(value: float) -> float:
    return np.int32(float_bits(value) >> _MANTISSA_BITS) - float(_BIAS)


_CALLEES: dict[str, Any] = {"clip": clipped, "rounded": np.rint}
_CALLEES |= {"power_of_two": _power_of_two, "exponent_of": _exponent_of}
_exp, _log = (
    inlined(rebound(function, **_CALLEES)) for function in (elementary.exp, elementary.log)
)


def exp(values: Array) -> Array:
    return _apply(_exp_of_all, values)


def log(values: Array) -> Array:
    return _apply(_log_of_all, values)


def _apply(function: Any, values: np.ndarray) -> np.ndarray:
    results = np.empty(values.shape)
    function(read_only(values).reshape(-1), results.reshape(-1))
    return results


@kernel
def _exp_of_all(values: np.ndarray, results: np.ndarray) -> None:
    for i in range(len(values)):
        results[i] = _exp(values[i])


@kernel
def _log_of_all(values: np.ndarray, results: np.ndarray) -> None:
    for i in range(len(values)):
        results[i] = _log(values[i])


def fixed_point(hessians: Array, gradients: Array) -> tuple[Array, float, float]:
    hessians, gradients = read_only(hessians), read_only(gradients)
    n_rows = hessians.shape[1]
    coarse = coarse_hessian_unit(_largest_size(hessians.reshape(-1)), n_rows)
    of_hessians = hessian_unit(coarse, _largest_sum(hessians, 1 / coarse), n_rows)
    of_gradients = gradient_unit(_largest_size(gradients.reshape(-1)), n_rows)
    amounts = np.empty((*hessians.shape, 2), np.int64)
    _fill((hessians, 1 / of_hessians), (gradients, 1 / of_gradients), amounts)
    return amounts, of_hessians, of_gradients


@kernel
def _largest_size(values: np.ndarray) -> float:
    top = 0
    for i in range(len(values)):  # Positive floats are ordered like their bits, which vectorise.
        top = max(top, float_bits(abs(values[i])))
    return bits_float(top)


@kernel
def _largest_sum(values: np.ndarray, factor: float) -> int:
    top = 0
    for tree in range(len(values)):
        total = 0
        for row in range(values.shape[1]):
            total += whole(np.rint(values[tree, row] * factor))
        top = max(top, total)
    return top


@kernel
def _fill(hessians: tuple, gradients: tuple, amounts: np.ndarray) -> None:
    for tree in range(len(amounts)):
        for row in range(amounts.shape[1]):
            amounts[tree, row, 0] = max(np.int64(np.rint(hessians[0][tree, row] * hessians[1])), 1)
            amounts[tree, row, 1] = np.int64(np.rint(gradients[0][tree, row] * gradients[1]))

"""Kernels for a loss's derivatives: `exp` and `log`, and the conversion to fixed point."""

from typing import Any

import numpy as np

from ...._arrays import Array
from ...contract import boosting as contract, elementary
from ...contract.boosting import Units
from ...contract.tuning import rebound
from ..background import instead_of
from ..compiler import inlined, kernel, read_only
from ..trees.rules import bits_float, clipped, compiled, float_bits, int64

_BIAS, _MANTISSA_BITS = 1023, 52
# Adding this to a small integer-valued float puts the integer in the low bits, and vectorises.
_SHIFTER = 1.5 * 2.0**52

_fixed_point_unit = compiled(contract.fixed_point_unit)


@instead_of(lambda *derivatives: contract.to_fixed_point(*derivatives)[1])
def find_units(hessians: np.ndarray, descents: np.ndarray) -> Units:
    """Return the units of the (trees, rows) derivatives. `fill_amounts` then converts them."""
    return Units(*_units(hessians, descents, contract.unit_scales(hessians.shape[1])))


@kernel
def _units(hessians: np.ndarray, descents: np.ndarray, scales: tuple) -> tuple[float, float]:
    """Find the units as `contract.to_fixed_point` does."""
    of_row, of_sum = scales
    coarse = _fixed_point_unit(_largest_magnitude(hessians), of_row)
    largest_sum = 0
    for tree in range(len(hessians)):
        largest_sum = max(largest_sum, _coarse_sum(hessians[tree], coarse))
    hessian_unit = _fixed_point_unit(largest_sum * coarse, of_sum)
    return hessian_unit, _fixed_point_unit(_largest_magnitude(descents), of_row)


@inlined
def _coarse_sum(hessians: np.ndarray, coarse: float) -> int:
    total = 0
    for row in range(len(hessians)):
        total += int64(np.rint(hessians[row] * (1 / coarse)))
    return total


@instead_of(contract.coarse_sums)
def coarse_sums(hessians: np.ndarray, coarse: np.ndarray) -> np.ndarray:
    return np.array([_sum_of_tree(of_tree, coarse.item()) for of_tree in read_only(hessians)])


@kernel
def _sum_of_tree(hessians: np.ndarray, coarse: float) -> int:
    return _coarse_sum(hessians, coarse)


@instead_of(contract.write_amounts)
def write_amounts(
    hessians: np.ndarray, descents: np.ndarray, units: Units, n_rows: int, out: np.ndarray
) -> np.ndarray:
    bits, scalars = contract.count_bits(n_rows), [unit.item() for unit in units]
    trees = zip(read_only(hessians), read_only(descents), out, strict=True)
    sums = [_write_tree((h, d, *scalars), bits, amounts) for h, d, amounts in trees]
    if out.shape[2] == 3:  # The third word counts the rows.
        out[..., 2] = 1
        sums = [(*of_tree, out.shape[1]) for of_tree in sums]
    return np.transpose(sums)


@kernel
def _write_tree(derivatives: tuple, count_bits: int, amounts: np.ndarray) -> tuple[int, int]:
    return fill_amounts(derivatives, count_bits, amounts)


@inlined
def _largest_magnitude(values: np.ndarray) -> float:
    top = 0
    for tree in range(len(values)):
        for row in range(values.shape[1]):  # Positive floats are ordered like their bits.
            top = max(top, float_bits(abs(values[tree, row])))
    return bits_float(top)


@inlined
def fill_amounts(derivatives: tuple, count_bits: int, amounts: np.ndarray) -> tuple[int, int]:
    """Write the first two words of one tree's (rows, words) amounts, and return their sums."""
    hessians, descents, hessian_unit, descent_unit = derivatives
    all_counted = all_descent = 0
    for row in range(len(amounts)):
        hessian = max(int64(np.rint(hessians[row] * (1 / hessian_unit))), 1)
        counted = hessian << count_bits | (count_bits > 0)
        descent = int64(np.rint(descents[row] * (1 / descent_unit)))
        amounts[row, 0], amounts[row, 1] = counted, descent
        all_counted += counted
        all_descent += descent
    return all_counted, all_descent


@instead_of(elementary.exp)
def exp(values: Array) -> Array:
    return _apply(_exp_of_all, values)


@instead_of(elementary.log)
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


@inlined
def _power_of_two(exponent: float) -> float:
    return bits_float(float_bits(exponent + _BIAS + _SHIFTER) << _MANTISSA_BITS)


@inlined
def _exponent_of(value: float) -> float:
    return np.int32(float_bits(value) >> _MANTISSA_BITS) - float(_BIAS)


_CALLEES = {"series": inlined(elementary.series), "power_of_two": _power_of_two}
_exp = inlined(rebound(elementary.exp, clip=clipped, rounded=np.rint, **_CALLEES))
_log = inlined(rebound(elementary.log, exponent_of=_exponent_of, **_CALLEES))

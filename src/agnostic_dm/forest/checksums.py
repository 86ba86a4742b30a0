"""A few numbers by which a forest knows its training data again, without a copy of it."""

import math

import numpy as np

from .._arrays import Array, exact_matmul, place_of, to_numpy
from .._arrays.hashing import random_bits
from .._arrays.sparse import SparseTable
from .._engines.contract.trees.state import Targets
from .._runtime.threads import serial_blas, spans, thread_map

_VALUES_AT_A_TIME = {True: 2**16, False: 2**23}  # on the host, and on a device


def target_table(targets: Targets) -> Array:
    return targets.classes[:, None] if targets.n_classes else targets.numbers.T


def checksums(
    table: Array, n_threads: int, *, absolute: bool = False, first_row: int = 0
) -> np.ndarray:
    """(2, columns): sums of the values and of the flags of missing ones, with a factor by row."""
    place = place_of(table)
    xp = place.xp
    wide = place.widest_float
    hashes = random_bits(place.arange(1), first_row + place.arange(table.shape[0])) >> 43
    factors = xp.astype(hashes + 2**20, wide)[None, :] * 2.0**-21

    if isinstance(table, SparseTable):
        data = table.matrix.data.astype(wide)
        parts = np.where(np.isnan(data), 0.0, np.abs(data) if absolute else data), np.isnan(data)
        return np.concatenate([factors @ table.with_data(part).matrix for part in parts])

    def of_block(rows: slice) -> Array:
        values = place.asarray(table[rows, :], wide)
        values = xp.abs(values) if absolute else values
        if place.is_host:  # A device would wait, block after block, to learn of the shortcut.
            sums = exact_matmul(factors[:, rows], values)
            if not xp.any(xp.isnan(sums)):
                return xp.concat([sums, xp.zeros_like(sums)])
        parts = (xp.where(xp.isnan(values), 0.0, values), xp.astype(xp.isnan(values), wide))
        return xp.concat([exact_matmul(factors[:, rows], part) for part in parts])

    blocks = spans(table.shape[0], _VALUES_AT_A_TIME[place.is_host] // table.shape[1])
    with np.errstate(all="ignore"), serial_blas():
        return to_numpy(sum(thread_map(of_block, blocks, n_threads if xp is np else 1)))


def same_checksums(table: Array, expected: Array, n_threads: int) -> bool:
    """To the rounding of sums, whose order differs between libraries."""
    expected = to_numpy(expected)
    found, sizes = (checksums(table, n_threads, absolute=flag) for flag in (False, True))
    if found.shape != expected.shape:
        return False
    eps = max(np.finfo(sums.dtype).eps for sums in (found, expected))
    with np.errstate(all="ignore"):
        tolerance = 8 * eps * math.log2(4 * table.shape[0]) * sizes
        return not (np.abs(found - expected) > tolerance).any()

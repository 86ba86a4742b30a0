"""Leaving out identical rows. Ties go to the lower index, so only the first k copies count."""

import math

import numpy as np

from ..._arrays import Array, namespace, place_of
from ..._arrays.hashing import float_bits, random_bits
from ..._arrays.selection import gather
from ..._runtime.threads import checkpoint, spans

# The sample has 4 sqrt(m) of m rows. Each copy that a typical row has then shows as 8 equal pairs.
_SAMPLE_FACTOR = 4
_BYTES_PER_VALUE = 48
_BYTES_IN_CACHE = 2**21


def first_copies(rows: Array, k: int, memory: int) -> Array | None:
    """Return the positions of the rows (m, d) that have fewer than `k` earlier copies.

    None means that too few rows would be left out to be worth the work.
    """
    place = place_of(rows)
    xp = place.xp
    n_rows, n_features = rows.shape
    memory = min(memory, _BYTES_IN_CACHE) if place.is_host else memory
    step = memory // (_BYTES_PER_VALUE * n_features)
    if _typical_copies(rows, step) < k:
        return None

    # Copies end up side by side in the order of their indices. Different rows that share a hash
    # may break up a run, which only keeps some copies more.
    order = xp.argsort(_hashes(rows, place.arange(n_rows), step), stable=True)
    differs = [place.full(1, True, xp.bool)]
    for span in spans(n_rows - 1, step):
        run = _comparable(rows, order[span.start : span.stop + 1])
        differs.append(xp.any(run[1:, :] != run[:-1, :], axis=1))
    runs = xp.cumulative_sum(xp.astype(xp.concat(differs), xp.int64))
    kept = xp.sort(order[_earlier_equals(runs) < k])
    return kept if kept.shape[0] < n_rows else None


def _typical_copies(rows: Array, step: int) -> float:
    """Estimate how many copies a row has on average, from the equal pairs in a sample."""
    place = place_of(rows)
    n_rows = rows.shape[0]
    size = min(n_rows, _SAMPLE_FACTOR * math.isqrt(n_rows))
    # Evenly spaced rows would miss copies that lie side by side, or that come round in a period.
    sample = place.asarray(np.random.default_rng(0).choice(n_rows, size, replace=False))
    n_pairs = int(place.xp.sum(_earlier_equals(place.xp.sort(_hashes(rows, sample, step)))))
    return (n_rows - 1) * n_pairs / max(1, math.comb(size, 2))


def _earlier_equals(ascending: Array) -> Array:
    """Count, for each of the sorted values, the equal ones before it."""
    place = place_of(ascending)
    return place.arange(ascending.shape[0]) - place.xp.searchsorted(ascending, ascending)


def _hashes(rows: Array, positions: Array, step: int) -> Array:
    """Hash the bits of some rows, so that no column's scale can hide another's differences."""
    place = place_of(rows)
    columns = place.arange(rows.shape[1])
    hashes = place.zeros(positions.shape[0], place.xp.int64)
    for span in spans(positions.shape[0], step):
        checkpoint()
        bits = float_bits(_comparable(rows, positions[span]))
        hashes[span] = place.xp.sum(random_bits(bits, columns), axis=1)
    return hashes


def _comparable(rows: Array, positions: Array) -> Array:
    """Return some rows as the metrics see them, with one form of zero and infinity for NaN."""
    xp = namespace(rows)
    values = xp.astype(gather(rows, positions), place_of(rows).widest_float, copy=False)
    return xp.where(values == values, values + 0.0, xp.inf)

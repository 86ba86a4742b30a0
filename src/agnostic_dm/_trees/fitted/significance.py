"""The logworth, -log10 p, of a split by Pearson's chi-square test or by the F test.

A test needs only a few numbers for each split. It is worked out on the host, where SciPy has the
distributions and every array library gets the same digits.
"""

import math
from functools import partial

import numpy as np
from scipy import special

from ..._arrays import Array, namespace, to_numpy
from ..._arrays.segments import ordered_sum

# Below this p, the distributions give way to their asymptotic series.
_SMALLEST_P = 1e-280
_SERIES_TERMS = 100
# A smaller share of unexplained variance is rounding. The floor keeps a perfect split finite.
_LEAST_UNEXPLAINED = 2.0**-46
# These call the C library's logarithms. The last digit of NumPy's own depends on the CPU, which
# would break ties differently on different machines.
_log = partial(special.xlogy, 1.0)
_log1p = partial(special.xlog1py, 1.0)


def class_logworth(balance: Array, gap: Array, shares: Array, size: np.ndarray) -> np.ndarray:
    """Return the chi-square logworth of splits of `size` rows.

    `balance` is the product of the two children's shares of the node's weight. `gap` is the
    difference between the children's class shares, and `shares` holds the node's own. Both are
    (classes, splits).
    """
    xp = namespace(gap)
    per_row = balance * ordered_sum(gap * gap / xp.where(shares > 0, shares, 1.0))
    return chi_square_logworth(to_numpy(per_row), size, to_numpy(xp.count_nonzero(shares, axis=0)))


def chi_square_logworth(effect: np.ndarray, size: np.ndarray, n_classes: np.ndarray) -> np.ndarray:
    """Return the logworth of the statistic `effect * size`, for a table of 2 x `n_classes`."""
    a = np.maximum(n_classes - 1, 1) / 2
    x = effect * size / 2
    p = special.gammaincc(a, x)
    log_p = _log(np.maximum(p, _SMALLEST_P))
    far = p < _SMALLEST_P
    if far.any():
        a, x = a[far], x[far]
        ratios = (a - np.arange(1, _SERIES_TERMS)[:, None]) / x
        log_p[far] = (a - 1) * _log(x) - x - special.gammaln(a) + _log_series(ratios)
    return 0.0 - log_p / math.log(10)


def explained_variance(balance: Array, gap: Array, variance: Array) -> Array:
    """Return the share of a node's `variance` that each split explains.

    `balance` is the product of the two children's shares of the node's weight, and `gap` is the
    difference between their means.
    """
    return balance * (gap * gap) / namespace(gap).where(variance > 0, variance, 1.0)


def f_logworth(effect: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Return the logworth of splits of `size` rows that explain `effect` of the variance.

    F has 1 and `size - 2` degrees of freedom, so with two rows or fewer p is 1.
    """
    testable = size > 2 + 1e-9
    a = np.where(testable, size - 2, 1.0) / 2
    explained = np.minimum(effect, 1 - _LEAST_UNEXPLAINED)
    p = np.where(testable, special.betaincc(0.5, a, explained), 1.0)
    log_p = _log(np.maximum(p, _SMALLEST_P))
    far = p < _SMALLEST_P
    if far.any():
        a, explained = a[far], explained[far]
        k = np.arange(1, _SERIES_TERMS)[:, None]
        ratios = (0.5 - k) / (a + k) * (1 - explained) / explained
        log_p[far] = (
            a * _log1p(-explained)
            - _log(a * np.sqrt(explained))
            - special.betaln(a, 0.5)
            + _log_series(ratios)
        )
    return 0.0 - log_p / math.log(10)


def log_candidates(n_groups: np.ndarray, nominal: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """Return log10 of the number of candidate splits, which is Bonferroni's adjustment.

    `n_groups` counts a feature's occupied bins, with the bin of missing values among them.
    """
    c = np.maximum(n_groups, 2)
    subsets = (c - 1) * math.log10(2) + _log10(1 - np.ldexp(1.0, 1 - c))
    return np.where(nominal & (c > 2), subsets, _log10(np.where(missing, 2 * c - 3, c - 1)))


def _log_series(ratios: np.ndarray) -> np.ndarray:
    """Return log(1 + r1 + r1 r2 + ...), for ratios r down the first axis."""
    return _log1p(np.cumprod(ratios, axis=0).sum(axis=0))


def _log10(values: np.ndarray) -> np.ndarray:
    """Take logarithms with the C library, once for each distinct value."""
    distinct, position = np.unique(values, return_inverse=True)
    return np.array(list(map(math.log10, distinct.tolist())))[position]

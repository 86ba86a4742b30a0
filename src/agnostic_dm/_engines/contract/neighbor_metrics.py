"""The base class of all metrics, and the metrics that are computed feature by feature.

A search ranks rows by their *key*, a number that rises with the distance but may be cheaper, such
as its square. Only the nearest rows' keys are turned into distances. A *member* is one search of a
batch, and a *tile* holds the keys of some queries against some rows.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from operator import add, mul
from typing import NamedTuple

from ..._arrays import Array, namespace
from ..._arrays.elementwise import clip

# Beyond this power, the keys of near and far rows no longer fit the range of a float together.
_HIGHEST_PLAIN_POWER = 8

# Each metric's numerator and denominator, from the counts of the features that both rows have, that
# only the first has (a), that only the second has (b), and that neither has.
OVERLAPS: dict[str, Callable[..., tuple[Array, Array]]] = {
    "jaccard": lambda both, a, b, _: (a + b, both + a + b),
    "dice": lambda both, a, b, _: (a + b, 2 * both + a + b),
    "sokalsneath": lambda both, a, b, _: (2 * (a + b), both + 2 * (a + b)),
    "rogerstanimoto": lambda both, a, b, neither: (2 * (a + b), both + neither + 2 * (a + b)),
    "russellrao": lambda both, a, b, neither: (a + b + neither, both + a + b + neither),
    "yule": lambda both, a, b, neither: (2 * a * b, both * neither + a * b),
}


class Scaling(NamedTuple):
    """The coordinates of one search, in the widest float.

    Keys are taken between points `x * scale`, and bounds between `(x * scale - centre) * zoom`.
    """

    scale: Array  # (members, 1, 1), powers of two
    centre: Array  # (members, 1, features)
    zoom: Array  # (members, 1, 1)


class Metric(ABC):
    """A way to rank rows by keys, and to turn those keys into distances."""

    @property
    def degree(self) -> float:
        """The highest power of a coordinate in a key, or 0 if points must not be scaled."""
        return 0.0

    @abstractmethod
    def distances(self, keys: Array, scale: Array) -> Array:
        """Turn keys between points that were multiplied by `scale` into true distances."""

    def relative_distances(self, keys: Array) -> Array:
        """Turn each ascending list of keys into distances, in a unit that keeps them in range."""
        return self.distances(keys, namespace(keys).ones_like(keys[..., :1]))


class DirectMetric(Metric):
    """A metric that no matrix product bounds, so that every pair of points gets its key."""

    @abstractmethod
    def tile(self, queries: Array, rows: Array, scale: Array) -> Array:
        """Return the (members, n, m) keys of (members, n, d) queries and (members, m, d) rows."""

    def distances(self, keys: Array, scale: Array) -> Array:
        return keys / scale


class Manhattan(DirectMetric):
    degree = 1.0

    def tile(self, queries: Array, rows: Array, scale: Array) -> Array:
        return reduce(add, gaps(queries, rows, scale))


class Chebyshev(DirectMetric):
    degree = 1.0

    def tile(self, queries: Array, rows: Array, scale: Array) -> Array:
        return reduce(namespace(rows).maximum, gaps(queries, rows, scale))


@dataclass(frozen=True)
class Minkowski(DirectMetric):
    """The key is the sum of the gaps' powers or, for a high power, the distance itself."""

    p: float

    @property
    def degree(self) -> float:
        return max(self.p, 1.0) if self.p <= _HIGHEST_PLAIN_POWER else 1.0

    def tile(self, queries: Array, rows: Array, scale: Array) -> Array:
        if self.p <= _HIGHEST_PLAIN_POWER:
            return reduce(add, map(self._power, gaps(queries, rows, scale)))
        widest = Chebyshev().tile(queries, rows, scale)
        unit = namespace(rows).where(widest > 0, widest, 1.0)
        shares = ((gap / unit) ** self.p for gap in gaps(queries, rows, scale))
        return widest * reduce(add, shares) ** (1 / self.p)

    def _power(self, values: Array) -> Array:
        """Take an integer power by multiplying, which unlike `pow` rounds alike everywhere."""
        return values**self.p if self.p % 1 else reduce(mul, [values] * int(self.p))

    def distances(self, keys: Array, scale: Array) -> Array:
        if self.p > _HIGHEST_PLAIN_POWER:
            return keys / scale
        if self.p < 1:
            return (keys / scale**self.p) ** (1 / self.p)
        # Rounding 1 / p costs the root of a large key three digits; a Newton step restores them.
        root = keys ** (1 / self.p)
        power = namespace(keys).where(keys > 0, self._power(root), 1.0)
        return (root + root * (keys / power - 1) / self.p) / scale

    def relative_distances(self, keys: Array) -> Array:
        if self.p >= 1:
            return super().relative_distances(keys)
        last = keys[..., -1:]  # Here the root is a high power, which could overflow.
        return (keys / namespace(keys).where(last > 0, last, 1.0)) ** (1 / self.p)


@dataclass(frozen=True)
class Hamming(DirectMetric):
    """The key counts the features that differ, and the distance is their share."""

    n_features: int

    def tile(self, queries: Array, rows: Array, scale: Array) -> Array:
        return reduce(add, map(namespace(rows).sign, gaps(queries, rows, scale)))

    def distances(self, keys: Array, scale: Array) -> Array:
        return keys / (scale * self.n_features)


class NanEuclidean(DirectMetric):
    """Euclidean distance over the features that both rows have, scaled up to all features.

    Rows that have no feature in common are infinitely far apart, which the largest key stands for.
    """

    degree = 2.0

    def tile(self, queries: Array, rows: Array, scale: Array) -> Array:
        xp = namespace(rows)
        total = count = 0.0
        for gap in gaps(queries, rows, scale):
            is_known = gap == gap
            total = total + xp.square(xp.where(is_known, gap, 0.0))
            count = count + xp.astype(is_known, gap.dtype)
        keys = total * rows.shape[-1] / clip(count, low=1.0)
        return xp.where(count > 0, keys, float(xp.finfo(keys.dtype).max))

    def distances(self, keys: Array, scale: Array) -> Array:
        xp = namespace(keys)
        return xp.where(keys < float(xp.finfo(keys.dtype).max), xp.sqrt(keys) / scale, xp.inf)


@dataclass(frozen=True, eq=False)
class Gower(DirectMetric):
    """The mean of `min(gap / range, cap)` over the features that both rows have; 1 if none.

    Keys must be finite, so the largest float stands for a mean that overflows.
    """

    ranges: Array  # (d,); 1 for a nominal feature, and infinite for a constant one
    caps: Array  # (d,); 1 for a nominal feature, whose categories are numbered
    factors: Array  # (d,) on the values, and so in the ranges: 1, or 1/2 where gaps could overflow

    def tile(self, queries: Array, rows: Array, scale: Array) -> Array:
        xp = namespace(rows)
        weight = term_weight(rows.shape[2])
        total = count = 0.0
        for feature in range(rows.shape[2]):
            own = slice(feature, feature + 1)
            (gap,) = gaps(queries[:, :, own], rows[:, :, own], scale * self.factors[own])
            is_known = gap == gap
            share = xp.where(is_known, gap, 0.0) / self.ranges[own]
            total = total + xp.minimum(share, self.caps[own]) * weight
            count = count + xp.astype(is_known, gap.dtype)
        mean = xp.where(count > 0, total / xp.where(count > 0, count * weight, 1.0), 1.0)
        return clip(mean, high=float(xp.finfo(mean.dtype).max))

    def distances(self, keys: Array, _scale: Array) -> Array:
        xp = namespace(keys)
        return xp.where(keys < float(xp.finfo(keys.dtype).max), keys, xp.inf)


class Precomputed(DirectMetric):
    """A query holds its distances to all rows, and a row only its position. Positions ascend."""

    def tile(self, queries: Array, rows: Array, scale: Array) -> Array:
        first, last = int(rows[0, 0, 0]), int(rows[0, -1, 0])
        window = queries[:, :, first : last + 1]  # NumPy's `take` copies all of a strided array.
        return scaled(namespace(rows).take(window, rows[0, :, 0] - first, axis=2), scale)


class RatioMetric(DirectMetric):
    """A ratio without a unit, whose key is the distance itself.

    Keys must be finite, so the largest float stands for infinity.
    """

    def distances(self, keys: Array, _scale: Array) -> Array:
        xp = namespace(keys)
        return xp.where(keys < float(xp.finfo(keys.dtype).max), keys, xp.inf)


class Canberra(RatioMetric):
    degree = 1.0

    def tile(self, queries: Array, rows: Array, scale: Array) -> Array:
        return sum(_ratio(abs(a - b), abs(a) + abs(b)) for a, b in _columns(queries, rows, scale))


class BrayCurtis(RatioMetric):
    degree = 1.0

    def tile(self, queries: Array, rows: Array, scale: Array) -> Array:
        sizes = sum(abs(a + b) for a, b in _columns(queries, rows, scale))
        return _ratio(sum(gaps(queries, rows, scale)), sizes)


@dataclass(frozen=True)
class Overlap(RatioMetric):
    """A distance between sets, where a row is the set of its features that are not 0."""

    name: str

    def tile(self, queries: Array, rows: Array, scale: Array) -> Array:
        xp = namespace(rows)
        a, b = (xp.astype(xp.astype(points, xp.bool), scale.dtype) for points in (queries, rows))
        both = a @ b.mT  # Products of 0 and 1 count exactly.
        only_a = xp.sum(a, axis=-1)[..., None] - both
        only_b = xp.sum(b, axis=-1)[..., None, :] - both
        neither = rows.shape[-1] - both - only_a - only_b
        return _ratio(*OVERLAPS[self.name](both, only_a, only_b, neither))


def scaled(points: Array, scale: Array) -> Array:
    """Return `points * scale` in the dtype of `scale`."""
    return namespace(points).astype(points, scale.dtype, copy=False) * scale


def term_weight(n_terms: int) -> float:
    """Return a power of two that keeps a sum of `n_terms` finite, and changes no mean's bits."""
    return 2.0 ** -n_terms.bit_length()


def gaps(queries: Array, rows: Array, scale: Array) -> Iterator[Array]:
    """Yield the (members, n, m) absolute differences in each feature."""
    return (abs(a - b) for a, b in _columns(queries, rows, scale))


def _ratio(numerator: Array, denominator: Array) -> Array:
    """Divide, taking 0 / 0 as 0 and any other division by 0 as the largest float."""
    xp = namespace(numerator)
    largest = float(xp.finfo(numerator.dtype).max)
    ratio = clip(numerator / xp.where(denominator > 0, denominator, 1.0), high=largest)
    return xp.where((denominator > 0) | (numerator == 0), ratio, largest)


def _columns(queries: Array, rows: Array, scale: Array) -> Iterator[tuple[Array, Array]]:
    """Yield each feature's scaled values, as a column of queries and a row of rows."""
    for feature in range(queries.shape[-1]):
        yield scaled(queries[..., feature, None], scale), scaled(rows[..., None, :, feature], scale)

"""Metrics that are ratios, and so have no unit: of differences to sizes, or of counts."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ...._arrays import Array, namespace
from ...._arrays.elementwise import clip
from .direct_metrics import DirectMetric
from .metric import scaled

# By the features that both rows have, only the first, only the second, and neither.
OVERLAPS: dict[str, Callable[..., tuple[Array, Array]]] = {
    "jaccard": lambda both, a, b, _: (a + b, both + a + b),
    "dice": lambda both, a, b, _: (a + b, 2 * both + a + b),
    "sokalsneath": lambda both, a, b, _: (2 * (a + b), both + 2 * (a + b)),
    "rogerstanimoto": lambda both, a, b, neither: (2 * (a + b), both + neither + 2 * (a + b)),
    "russellrao": lambda both, a, b, neither: (a + b + neither, both + a + b + neither),
    "yule": lambda both, a, b, neither: (2 * a * b, both * neither + a * b),
}


class RatioMetric(DirectMetric):
    """The key is the distance. Keys must be finite, so the largest float stands for infinity."""

    def distances(self, keys: Array, _scale: Array) -> Array:
        xp = namespace(keys)
        return xp.where(keys < float(xp.finfo(keys.dtype).max), keys, xp.inf)


def _ratio(above: Array, below: Array) -> Array:
    """0 / 0 is 0."""
    xp = namespace(above)
    largest = float(xp.finfo(above.dtype).max)
    ratio = clip(above / xp.where(below > 0, below, 1.0), high=largest)
    return xp.where((below > 0) | (above == 0), ratio, largest)


def _columns(queries: Array, rows: Array, scale: Array) -> Iterator[tuple[Array, Array]]:
    for feature in range(queries.shape[-1]):
        yield scaled(queries[..., feature, None], scale), scaled(rows[..., None, :, feature], scale)


class Canberra(RatioMetric):
    degree = 1.0

    def tile(self, queries: Array, rows: Array, scale: Array) -> Array:
        return sum(_ratio(abs(a - b), abs(a) + abs(b)) for a, b in _columns(queries, rows, scale))


class BrayCurtis(RatioMetric):
    degree = 1.0

    def tile(self, queries: Array, rows: Array, scale: Array) -> Array:
        gaps = sum(abs(a - b) for a, b in _columns(queries, rows, scale))
        return _ratio(gaps, sum(abs(a + b) for a, b in _columns(queries, rows, scale)))


@dataclass(frozen=True)
class Overlap(RatioMetric):
    """A row is the set of its features that are not 0. Products of 0 and 1 count exactly."""

    name: str

    def tile(self, queries: Array, rows: Array, scale: Array) -> Array:
        xp = namespace(rows)
        a, b = (xp.astype(xp.astype(points, xp.bool), scale.dtype) for points in (queries, rows))
        both = a @ b.mT
        only_a, only_b = (
            xp.sum(a, axis=-1)[..., None] - both,
            xp.sum(b, axis=-1)[..., None, :] - both,
        )
        neither = rows.shape[-1] - both - only_a - only_b
        return _ratio(*OVERLAPS[self.name](both, only_a, only_b, neither))

"""What every metric has. Keys rank the rows; distances are what the caller gets."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from ...._arrays import Array, namespace


class Scaling(NamedTuple):
    """The coordinates of one search, in the widest float.

    Keys are taken between points `x * scale`, and bounds between `(x * scale - centre) * zoom`.
    """

    scale: Array  # (members, 1, 1), powers of two
    centre: Array  # (members, 1, features)
    zoom: Array  # (members, 1, 1)


class Metric(ABC):
    @property
    def degree(self) -> float:
        """The highest power of a coordinate on the way to a key; 0 if they must not be scaled."""
        return 0.0

    @abstractmethod
    def distances(self, keys: Array, scale: Array) -> Array: ...

    def relative_distances(self, keys: Array) -> Array:
        """Of ascending lists, each in a unit in which they neither overflow nor underflow."""
        return self.distances(keys, namespace(keys).ones_like(keys[..., :1]))


def scaled(points: Array, scale: Array) -> Array:
    return namespace(points).astype(points, scale.dtype, copy=False) * scale

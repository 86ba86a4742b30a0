"""Searching the training rows, by count or by radius."""

import math
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_matrix

from .._arrays import Array, float_dtype, is_dask, to_numpy
from .._arrays.selection import gather
from .._dask.blocks import RowBlocks
from .._docstrings import documented
from .._parameters import bad_parameter, check_choice, check_flag, is_real
from .docstrings import MEANINGS
from .model import GRAPH_MODES, NeighborsModel

# A radius is searched with lists of this length, and of so many times more for those that fill up.
_FIRST_LIST, _GROWTH = 32, 8


@documented(MEANINGS)
class NearestNeighbors(NeighborsModel):
    """Exact search for the nearest training rows."""

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        metric: str = "minkowski",
        p: float = 2,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._store_parameters(locals())

    def fit(self, X: Any, y: Any = None) -> Self:  # noqa: ARG002 (pipelines pass y to every step)
        """Keep the rows of `X`. An array is not copied."""
        self._check_count()
        self._check_radius(None)
        if is_dask(X):
            return self._keep_blocks(RowBlocks.read(X), supervised=False)
        return self._keep(*self._learn_rows(X), None)

    def radius_neighbors(
        self,
        X: Any = None,
        radius: float | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Find the training rows at a distance of at most `radius`; or at least that product.

        Each result is a NumPy array of objects, with an array for each query on the model's device.
        Rows come by index, or nearest first with `sort_results`. The rest is as in `kneighbors`.
        """
        return_distance = check_flag("return_distance", return_distance)
        *flat, bounds = self._within(X, radius, sort_results)
        pieces = [slice(*ends) for ends in pairwise(bounds.tolist())]
        distances, indices = (
            np.fromiter((v[p] for p in pieces), object, len(pieces)) for v in flat
        )
        return (distances, indices) if return_distance else indices

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: float | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> csr_matrix:
        """`radius_neighbors` as a SciPy matrix, like `kneighbors_graph`."""
        check_choice("mode", mode, GRAPH_MODES)
        distances, indices, bounds = map(to_numpy, self._within(X, radius, sort_results))
        return self._graph(distances, indices, bounds, mode)

    def _check_radius(self, radius: Any) -> float:
        radius = vars(self)["radius"] if radius is None else radius
        if not (is_real(radius) and radius >= (-math.inf if self.metric == "inner_product" else 0)):
            raise bad_parameter("radius", radius, "a number of at least 0")
        return float(radius)

    def _within(self, X: Any, radius: Any, by_distance: Any) -> tuple[Array, Array, np.ndarray]:
        """Distances and indices, query after query, and where each query's begin."""
        radius, by_distance = self._check_radius(radius), check_flag("sort_results", by_distance)
        queries, place = self._queries(X), self._place
        xp, n_others = place.xp, self.n_samples_fit_ - (X is None)
        sign = -1 if self.effective_metric_ == "inner_product" else 1
        none = place.zeros(0, xp.int64)
        parts = [(none, place.zeros(0, place.widest_float), none)]
        pending, block, k = place.arange(queries.shape[0]), queries, min(_FIRST_LIST, n_others)
        while k and pending.shape[0]:
            unfinished = []
            with self._progress(block):
                for found in self._search(block, k, pending if X is None else False):
                    inside, owners = sign * found.distances <= sign * radius, pending[found.span]
                    goes_on = inside[:, -1] & (k < n_others)
                    inside = inside & ~goes_on[:, None]
                    owner = xp.broadcast_to(owners[:, None], inside.shape)
                    parts.append((owner[inside], found.distances[inside], found.indices[inside]))
                    unfinished.append(owners[goes_on])
            pending, k = xp.concat(unfinished), min(k * _GROWTH, n_others)
            block = gather(queries, pending)
        owner, distances, indices = (xp.concat(field) for field in zip(*parts, strict=True))
        order = xp.argsort(owner if by_distance else owner * (n_others + 1) + indices, stable=True)
        bounds = xp.searchsorted(owner[order], place.arange(queries.shape[0] + 1))
        distances = xp.astype(distances[order], float_dtype(queries, self._rows))
        return distances, indices[order], to_numpy(bounds)

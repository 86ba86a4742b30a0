"""Drawing each tree's rows. The draws follow from the tree's seed, so they can be repeated."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._arrays import Array, Place, place_of, scatter_add
from ..._arrays.elementwise import as_integer_weights
from ..._arrays.hashing import random_bits
from ..._arrays.segments import distinct_keys, segment_ids
from ..._data.class_weights import balancing_factors
from ..._engines import Engine
from ..._engines.contract.tree_state import Frontier, Targets
from ..._runtime.parameters import bad_parameter, check_flag, is_integer, is_real
from ..._runtime.threads import spans
from ..fitted.targets import Sample, sample_of_all_rows
from ..growing.grower import root_frontier, root_keys

_DRAWS_AT_A_TIME = 2**22
_MOST_DRAWS = 2**31
# A draw is a random number modulo the total weight. With far fewer bits in the total, it is
# uniform.
_WEIGHT_BITS = 52


@dataclass(frozen=True)
class Sampler:
    """Draws the rows of a tree from its seed."""

    anchor: Array  # an empty array that marks the place; a `Place` cannot be sent to a Dask worker
    n_rows: int
    n_draws: int | None  # None without a bootstrap
    weights: Array | None  # (rows,)
    cumulative_weights: Array | None  # (rows,) int64, for a weighted bootstrap
    balanced: Targets | None = None  # whose classes get equal weight in each bootstrap sample

    @classmethod
    def create(
        cls, place: Place, n_rows: int, n_draws: int | None, weights: Array | None
    ) -> "Sampler":
        cumulative = None
        if weights is not None and n_draws is not None:
            cumulative = place.xp.cumulative_sum(as_integer_weights(weights, _WEIGHT_BITS)[0])
        return cls(place.arange(0), n_rows, n_draws, weights, cumulative)

    @property
    def place(self) -> Place:
        return place_of(self.anchor)

    def counts(self, seed: int) -> Array:
        """Return how often the tree's bootstrap draws each row, as (rows,) integers."""
        place = self.place
        xp = place.xp
        key = place.full(1, ~seed, xp.int64)  # not the key from which the tree draws its features
        counts = place.zeros(self.n_rows, xp.int64)
        for span in spans(self.n_draws or 0, max(_DRAWS_AT_A_TIME, self.n_rows)):
            rows = self._drawn_rows(random_bits(key, place.arange(span.start, span.stop)))
            counts += scatter_add(rows, xp.ones_like(rows), self.n_rows)
        return counts

    def drawn(self, seed: int) -> Array:
        """Return the tree's rows, ascending and with their repeats."""
        return self.sample(seed).rows if self.n_draws is None else segment_ids(self.counts(seed))

    def _drawn_rows(self, bits: Array) -> Array:
        """Turn random integers into rows, with chances in proportion to the weights."""
        if self.cumulative_weights is None:
            return bits % self.n_rows
        points = bits % self.cumulative_weights[-1:]
        return self.place.xp.searchsorted(self.cumulative_weights, points, side="right")

    def roots(self, engine: Engine, seeds: list[int]) -> Frontier:
        """Return the first frontier of a group of trees: each tree's sample as one node.

        A device draws all the samples together, so that the host waits for it only once.
        """
        place = self.place
        xp = place.xp
        draws_exceed_rows = (self.n_draws or 0) > self.n_rows
        if place.is_host or draws_exceed_rows or self.balanced is not None:
            return root_frontier(engine, map(self.sample, seeds))
        device_seeds = place.asarray(seeds, xp.int64)
        tree_bounds = place.arange(len(seeds) + 1)
        if self.n_draws is None:
            rows, weights, _ = self.sample(0)
            bounds = tree_bounds * rows.shape[0]
            rows, weights = (xp.tile(array, (len(seeds),)) for array in (rows, weights))
        else:
            bits = random_bits(~device_seeds[:, None], place.arange(self.n_draws))
            drawn = self._drawn_rows(bits) + tree_bounds[:-1][:, None] * self.n_rows
            distinct, position = distinct_keys(xp.reshape(drawn, (-1,)), len(seeds) * self.n_rows)
            counts = scatter_add(position, xp.ones_like(position), distinct.shape[0])
            rows = distinct % self.n_rows
            weights = xp.astype(counts, place.widest_float)
            bounds = xp.searchsorted(distinct, tree_bounds * self.n_rows)
        return Frontier(rows, weights, bounds, root_keys(device_seeds))

    def sample(self, seed: int) -> Sample:
        """Return the tree's distinct rows. Under a bootstrap, their weights are their counts."""
        if self.n_draws is None:
            return sample_of_all_rows(self.place, self.n_rows, self.weights, seed)
        counts = self.place.asarray(self.counts(seed), self.place.widest_float)
        if self.balanced is not None:
            classes, _, n_classes = self.balanced
            counts = counts * balancing_factors(classes, n_classes, counts)[classes]
        return sample_of_all_rows(self.place, self.n_rows, counts, seed)


def tree_seeds(seed: int, n_trees: int) -> list[int]:
    """Return a seed for each tree. A larger forest begins with the same seeds as a smaller one."""
    return (random_bits(np.full(1, seed), ~np.arange(n_trees)) >> 31).tolist()


def read_sample_size(
    bootstrap: Any, max_samples: Any, n_rows: int, weights: Array | None
) -> int | None:
    """Check `max_samples`, and return the size of a bootstrap sample, or None without one."""
    if not check_flag("bootstrap", bootstrap):
        if max_samples is not None:
            raise bad_parameter("max_samples", max_samples, "None when bootstrap=False")
        return None
    if max_samples is None:
        return n_rows
    if not (is_real(max_samples) and 0 < max_samples < float("inf")):
        raise bad_parameter("max_samples", max_samples, "None, a count of rows or a share above 0")
    n_draws = max_samples
    if not is_integer(max_samples):
        n_draws = max_samples * (n_rows if weights is None else _total_weight(weights))
    if n_draws > _MOST_DRAWS:
        raise ValueError(
            f"max_samples={max_samples} asks for {n_draws:.3g} draws a tree, and the limit is "
            f"{_MOST_DRAWS}. A share counts the sum of sample_weight; pass a count of rows instead."
        )
    return max(1, int(n_draws))


def _total_weight(weights: Array) -> float:
    """Sum the weights as integers, so that every library gets the same total."""
    integer_weights, unit = as_integer_weights(weights)
    return int(place_of(integer_weights).xp.sum(integer_weights)) * float(unit[0])

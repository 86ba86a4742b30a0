"""Which rows each tree gets. It follows from the seed, so that it can be worked out again."""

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
from ..fitted.targets import Sample, whole_sample
from ..growing.grower import root_keys, roots

_DRAWS_AT_A_TIME = 2**22
_MOST_DRAWS = 2**31
_WEIGHT_BITS = 52  # far fewer than the random bits, so that their remainder is uniform


def tree_seeds(seed: int, n_trees: int) -> list[int]:
    """A larger forest from the same seed begins with the same trees."""
    return (random_bits(np.full(1, seed), ~np.arange(n_trees)) >> 31).tolist()


def read_draws(bootstrap: Any, max_samples: Any, n_rows: int, weights: Array | None) -> int | None:
    """The size of a bootstrap sample; None if every tree gets every row."""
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
        n_draws = max_samples * (n_rows if weights is None else _total(weights))
    if n_draws > _MOST_DRAWS:
        raise ValueError(
            f"max_samples={max_samples} asks for {n_draws:.3g} draws a tree, and the limit is "
            f"{_MOST_DRAWS}. A share counts the sum of sample_weight; pass a count of rows instead."
        )
    return max(1, int(n_draws))


def _total(weights: Array) -> float:
    integer_weights, worth = as_integer_weights(weights)
    return int(place_of(integer_weights).xp.sum(integer_weights)) * float(worth[0])


@dataclass(frozen=True)
class Sampler:
    anchor: Array  # empty: unlike a place, it can be sent to a Dask worker
    n_rows: int
    n_draws: int | None
    weights: Array | None
    cumulative_weights: Array | None  # as integers, for a weighted bootstrap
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
        """(rows,) how often the bootstrap of this tree draws each row."""
        place = self.place
        xp = place.xp
        key = place.full(1, ~seed, xp.int64)  # not the key from which the tree draws its features
        counts = place.zeros(self.n_rows, xp.int64)
        for span in spans(self.n_draws or 0, max(_DRAWS_AT_A_TIME, self.n_rows)):
            rows = self._drawn_rows(random_bits(key, place.arange(span.start, span.stop)))
            counts += scatter_add(rows, xp.ones_like(rows), self.n_rows)
        return counts

    def drawn(self, seed: int) -> Array:
        """The rows of this tree, ascending and with their repeats."""
        return self.sample(seed).rows if self.n_draws is None else segment_ids(self.counts(seed))

    def _drawn_rows(self, bits: Array) -> Array:
        if self.cumulative_weights is None:
            return bits % self.n_rows
        points = bits % self.cumulative_weights[-1:]
        return self.place.xp.searchsorted(self.cumulative_weights, points, side="right")

    def roots(self, engine: Engine, seeds: list[int]) -> Frontier:
        """The samples of a group of trees. A device draws them all at once, and so waits once."""
        place = self.place
        xp = place.xp
        outgrows_group = (self.n_draws or 0) > self.n_rows
        if place.is_host or outgrows_group or self.balanced is not None:
            return roots(engine, map(self.sample, seeds))
        on_device = place.asarray(seeds, xp.int64)
        each = place.arange(len(seeds) + 1)
        if self.n_draws is None:
            rows, weights, _ = self.sample(0)
            bounds = each * rows.shape[0]
            rows, weights = (xp.tile(array, (len(seeds),)) for array in (rows, weights))
        else:
            bits = random_bits(~on_device[:, None], place.arange(self.n_draws))
            drawn = self._drawn_rows(bits) + each[:-1][:, None] * self.n_rows
            distinct, position = distinct_keys(xp.reshape(drawn, (-1,)), len(seeds) * self.n_rows)
            counts = scatter_add(position, xp.ones_like(position), distinct.shape[0])
            rows = distinct % self.n_rows
            weights = xp.astype(counts, place.widest_float)
            bounds = xp.searchsorted(distinct, each * self.n_rows)
        return Frontier(rows, weights, bounds, root_keys(on_device))

    def sample(self, seed: int) -> Sample:
        if self.n_draws is None:
            return whole_sample(self.place, self.n_rows, self.weights, seed)
        counts = self.place.asarray(self.counts(seed), self.place.widest_float)
        if self.balanced is not None:
            classes, _, n_classes = self.balanced
            counts = counts * balancing_factors(classes, n_classes, counts)[classes]
        return whole_sample(self.place, self.n_rows, counts, seed)

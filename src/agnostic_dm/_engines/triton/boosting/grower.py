"""Grow a round's trees leaf by leaf on a GPU, without a wait.

Nodes, histograms and the queue of leaves stay on the device. A round always takes as many *steps*
as a tree may have leaves, and no shape depends on a value. Step s has made the nodes 2s - 1 and 2s,
and step 0 the root. A tree that is complete early makes no more nodes, and its programs do nothing.
The trees of a round share every launch.
"""

import triton
import triton.language as tl

from ...._arrays import Array
from ...._arrays.segments import segment_bounds
from ...contract import boosting as contract
from ...contract.boosting import LeafGrower, LeafRules, Round
from ...contract.tree_state import Binned
from ...contract.tuning import Resources, instead_of
from ...portable import boosting as portable
from ..launcher import dense, launch
from .choice import choose_leaf, plant
from .histograms import count_smaller_child, route_rows, scan_children
from .state import N_FIGURES, N_FOUND, VALUE, Job

# A program holds a value for each bin, feature or node in its registers.
_MOST_BINS, _MOST_FEATURES, _MOST_LEAVES = 1024, 4096, 1024
_ROWS_TO_ROUTE = 1024
_ROWS_TO_COUNT, _FEATURES_TO_COUNT = 32, 16
_MOST_COUNTING_PROGRAMS = 1024  # several for each multiprocessor of a large GPU


def _has_kernel(engine: Resources, table: Binned, rules: LeafRules, n_trees: int) -> bool:
    """Return whether the round fits the kernels, which keep a histogram for every node."""
    n_bytes = 16 * n_trees * rules.max_nodes * int(engine.place.xp.sum(table.n_bins))
    fits = table.width <= _MOST_BINS and table.codes.shape[1] <= _MOST_FEATURES
    fits = fits and contract.n_words(table.codes.shape[0]) == 2
    return fits and rules.max_leaves <= _MOST_LEAVES and n_bytes <= engine.memory_limit


@instead_of(portable.leaf_grower, when=_has_kernel)
def leaf_grower(engine: Resources, table: Binned, rules: LeafRules, n_trees: int) -> LeafGrower:
    return _Grower(engine, table, rules, n_trees)


class _Grower:
    """Implements `LeafGrower` with four launches for each split."""

    rounds_ahead = 10

    def __init__(self, engine: Resources, table: Binned, rules: LeafRules, n_trees: int) -> None:
        self.place = place = engine.place
        self.rules, self.n_trees = rules, n_trees
        xp = place.xp
        n_rows, n_features = table.codes.shape
        first_cells = segment_bounds(table.n_bins)
        self.roots = place.arange(n_trees)[:, None] * rules.max_nodes
        self.seed = place.full(1, rules.seed, xp.int64)
        n_cells = int(first_cells[-1])
        # These are the fields of `Job` that stay the same from round to round.
        self.lasting = {
            "codes": dense(table.codes),
            "first_cells": first_cells,
            "is_nominal": dense(table.is_nominal),
            "directions": place.asarray(rules.directions),
            "groups": dense(place.asarray(rules.groups)),
            "smaller_rows": place.zeros((n_trees, n_rows), xp.int32),
            "scores": place.zeros((n_trees, 2, n_features), xp.float64),
            "found": place.zeros((n_trees, 2, n_features, N_FOUND.value), xp.int64),
            "is_listed": place.zeros((n_trees, 2, n_cells), xp.int8),
            "n_rows": n_rows,
            "n_features": n_features,
            "n_cells": n_cells,
            "n_nodes": rules.max_nodes,
            "n_groups": len(rules.groups),
            "most_categories": table.most_categories,
            "count_bits": contract.count_bits(n_rows),
            "min_samples_leaf": rules.min_samples_leaf,
            "max_depth": rules.max_depth,
            "max_features": rules.max_features,
            "most_features": rules.most_features,
            "BINS": _vector_for(table.width),
            "FEATURES": _vector_for(n_features),
            "NODES": _vector_for(rules.max_nodes),
        }

    def grow(self, hessians: Array, descents: Array, first_tree: int) -> tuple[Round, Array]:
        place, rules, n_trees = self.place, self.rules, self.n_trees
        xp = place.xp
        amounts, units = contract.to_fixed_point(hessians, descents)
        job = self._new_job(amounts, xp.concat(units.limits(rules)))
        n_to_route = n_trees * triton.cdiv(job.n_rows, _ROWS_TO_ROUTE)
        n_counters = min(triton.cdiv(job.n_rows, 4 * _ROWS_TO_COUNT), _MOST_COUNTING_PROGRAMS)
        tile = {"ROWS": _ROWS_TO_COUNT, "COLUMNS": _FEATURES_TO_COUNT}

        launch(plant, place, n_trees, job, xp.sum(job.amounts, axis=1), self.seed, first_tree)
        for step in range(rules.max_leaves - 1):
            launch(count_smaller_child, place, n_trees * n_counters, job, step, n_counters, **tile)
            launch(scan_children, place, n_trees * 2 * job.n_features, job, step)
            launch(choose_leaf, place, n_trees, job, step)
            launch(route_rows, place, n_to_route, job, step + 1, ROWS=_ROWS_TO_ROUTE)

        steps, changes = units.steps_and_changes(rules, job.nodes, job.figures[:, VALUE.value])
        categories = xp.reshape(job.categories, (-1,))
        return Round(job.nodes, steps, changes, categories, n_trees, rules.max_depth), job.leaves

    def _new_job(self, amounts: Array, limits: Array) -> Job:
        """Add the arrays that start afresh in each round to those that last."""
        place = self.place
        xp = place.xp
        n_nodes = self.n_trees * self.rules.max_nodes
        n_constrained = self.rules.groups.shape[1] if len(self.rules.groups) else 0
        return Job(
            amounts=xp.stack(xp.unstack(amounts), axis=2),
            limits=limits,
            nodes=place.zeros((n_nodes, contract.N_FIELDS), xp.int64),
            parents=place.zeros(n_nodes, xp.int64),
            n_listed=place.zeros(n_nodes, xp.int32),
            figures=place.zeros((n_nodes, N_FIGURES.value), xp.float64),
            categories=place.full((n_nodes, self.lasting["most_categories"]), -1, xp.int64),
            used=place.zeros((n_nodes, n_constrained), xp.int8),
            histograms=place.zeros((n_nodes, self.lasting["n_cells"], 2), xp.int64),
            leaves=xp.tile(self.roots, (1, amounts.shape[2])),
            **self.lasting,
        )


def _vector_for(length: int) -> tl.constexpr:
    """Round a length up to a power of two. All up to 256 get 256, and so share compiled kernels."""
    return tl.constexpr(max(256, triton.next_power_of_2(length)))

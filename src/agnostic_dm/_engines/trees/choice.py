"""From each feature's best split to each node's: the draw of features, and the choice."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from ..._arrays import Array, namespace, place_of, scatter_max, scatter_min, to_numpy
from ..._arrays.hashing import random_bits
from ..._threads import spans
from .. import Engine
from .state import LEVEL_BITS, LEVEL_MASK, Search, Splits

# How good splits are, given their nodes. The search's own score is the default.
Merit = Callable[[Splits, Array], Array]


def feature_order(keys: Array, n_features: int) -> Array:
    """(nodes, features): the order in which each node meets the features.

    A node makes `n_features` random draws and skips the repeats, then sweeps up the rest from a
    random start. A kernel can stop early, and pays only for the features that it needs.
    """
    place = place_of(keys)
    xp = place.xp
    n_nodes, every = keys.shape[0], place.arange(n_features)
    draws = ((random_bits(keys[:, None], place.arange(n_features + 1)) >> 32) * n_features) >> 31
    cells = place.arange(n_nodes)[:, None] * n_features + draws[:, :-1]
    turns = xp.reshape(xp.broadcast_to(every, cells.shape), (-1,))
    drawn_at = scatter_min(xp.reshape(cells, (-1,)), turns, turns.shape[0], 2 * n_features)
    swept_at = n_features + (every - draws[:, -1:]) % n_features
    return xp.argsort(xp.minimum(xp.reshape(drawn_at, cells.shape), swept_at), axis=1, stable=False)


def choose_among_features(
    engine: Engine, search: Search, nodes: Array, merit: Merit = lambda splits, _: splits.score
) -> Splits:
    """Each node's best split, from the engine's `feature_splits`. Ties go to the first drawn."""
    n_features, n_channels = search.table.codes.shape[1], search.tally.totals.shape[0]
    step = engine.memory_limit // (n_features * (160 + 16 * n_channels))
    parts = spans(nodes.shape[0], step)
    return join_splits([_choose(engine, search, nodes[part], merit) for part in parts])


def _choose(engine: Engine, search: Search, nodes: Array, merit: Merit) -> Splits:
    place, rules = engine.place, search.rules
    xp = place.xp
    n_nodes, n_features = nodes.shape[0], search.table.codes.shape[1]
    if rules.shuffle:
        order = feature_order(search.frontier.keys[nodes], n_features)
    else:
        order = xp.broadcast_to(place.arange(n_features), (n_nodes, n_features))

    rounds: list[Splits] = []
    pending, varying = place.arange(n_nodes), place.zeros(n_nodes, xp.int64)
    choice, n_winners = pending, 0  # where each node's best lies among the winners of all rounds
    best = place.full(n_nodes, -xp.inf, place.widest_float)
    start, stop = 0, rules.n_drawn
    while pending.shape[0]:
        features = xp.take(order[:, start:stop], pending, axis=0)
        found = engine.primitives.feature_splits(engine, search, nodes[pending], features)
        owners = xp.reshape(xp.broadcast_to(nodes[pending][:, None], features.shape), (-1,))
        merits = xp.reshape(merit(found, owners), features.shape)
        varies = xp.astype(xp.reshape(found.n_groups > 1, features.shape), xp.int64)
        seen = varying[:, None] + xp.cumulative_sum(varies, axis=1, include_initial=True)
        if start:  # Later rounds look ahead; what lies past the end of the draw does not count.
            merits = xp.where(seen[:, :-1] < rules.n_varying, merits, -xp.inf)

        each = place.arange(pending.shape[0])
        rounds.append(take_splits(found, each * (stop - start) + xp.argmax(merits, axis=1)))
        top = scatter_max(pending, xp.max(merits, axis=1), n_nodes, -xp.inf)
        choice = xp.where(top > best, scatter_max(pending, each + n_winners, n_nodes, 0), choice)
        best, n_winners = xp.maximum(top, best), n_winners + each.shape[0]

        if stop >= n_features:
            break
        (goes_on,) = xp.nonzero(seen[:, -1] < rules.n_varying)
        pending, varying = pending[goes_on], seen[:, -1][goes_on]
        start, stop = stop, min(2 * stop, n_features)
    return take_splits(join_splits(rounds), choice) if len(rounds) > 1 else rounds[0]


def take_splits(splits: Splits, index: Array) -> Splits:
    """The splits at `index`, which has no repeats."""
    place = place_of(index)
    xp = place.xp
    levels = splits.levels
    if levels.shape[0]:
        moved_to = scatter_max(index, place.arange(index.shape[0]), splits.score.shape[0], -1)
        owner = moved_to[levels >> LEVEL_BITS]
        levels = xp.sort((owner << LEVEL_BITS | levels & LEVEL_MASK)[owner >= 0])
    fields = {name: getattr(splits, name)[index] for name in Splits._fields[:-2]}
    return Splits(**fields, left=xp.take(splits.left, index, axis=1), levels=levels)


def join_splits(parts: list[Splits]) -> Splits:
    if len(parts) == 1:
        return parts[0]
    xp = namespace(parts[0].score)
    offsets = np.cumsum([0] + [part.score.shape[0] for part in parts[:-1]]).tolist()
    shifted = [
        part._replace(levels=part.levels + (offset << LEVEL_BITS))
        for part, offset in zip(parts, offsets, strict=True)
    ]
    return Splits(*(xp.concat(field, axis=-1) for field in zip(*shifted, strict=True)))


def node_sizes(search: Search, nodes: Array) -> Array:
    return search.frontier.bounds[nodes + 1] - search.frontier.bounds[nodes]


def node_spans(sizes: Array, rows_per_span: int) -> list[slice]:
    """Runs of nodes with about `rows_per_span` rows in all. A larger node is a run by itself."""
    ends = np.cumsum(to_numpy(sizes))
    if ends[-1] <= rows_per_span:
        return [slice(0, len(ends))]
    large = np.flatnonzero(np.diff(ends, prepend=0) > rows_per_span)
    filled = np.flatnonzero(np.diff(ends // max(1, rows_per_span))) + 1
    cuts = np.unique(np.concatenate([[0, len(ends)], filled, large, large + 1])).tolist()
    return [slice(start, stop) for start, stop in pairwise(cuts)]


def search_tasks(sizes: Array, n_columns: int, values_per_task: int) -> list[tuple[slice, slice]]:
    """Cut nodes x features into (nodes, columns) pieces whose results follow one another."""
    sizes = to_numpy(sizes)
    tasks = []
    for span in node_spans(sizes, values_per_task // n_columns):
        alone = span.stop - span.start == 1
        step = values_per_task // int(sizes[span.start]) if alone else n_columns
        tasks += [(span, columns) for columns in spans(n_columns, step)]
    return tasks

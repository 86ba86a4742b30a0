"""Draw each node's features at random, and choose the best of their splits."""

from collections.abc import Callable

from ...._arrays import Array, place_of, scatter_max, scatter_min
from ...._runtime.threads import spans
from ...contract.tree_primitives import Merit, join_splits, take_splits
from ...contract.tree_rules import beats, drawn_feature
from ...contract.tree_state import Search, Splits
from ...contract.tuning import Resources

_FeatureSearch = Callable[[Resources, Search, Array, Array], Splits]


def choose_among_features(
    splits_of: _FeatureSearch, engine: Resources, search: Search, nodes: Array, merit: Merit | None
) -> Splits:
    """Implement `best_splits` with any engine's `feature_splits`, passed as `splits_of`."""
    n_features = search.table.n_features
    step = engine.memory_limit // (n_features * (160 + 16 * search.node_sums.totals.shape[0]))
    parts = spans(nodes.shape[0], step)
    return join_splits([_choose(splits_of, engine, search, merit, nodes[part]) for part in parts])


def _choose(
    splits_of: _FeatureSearch, engine: Resources, search: Search, merit: Merit | None, nodes: Array
) -> Splits:
    """Search `max_features` features of each node, and keep the best split.

    A node that has met too few features that vary stays pending, and searches twice as far into its
    order in the next round.
    """
    place = engine.place
    rules = search.rules
    xp = place.xp
    n_nodes = nodes.shape[0]
    n_features = search.table.n_features

    rounds: list[Splits] = []
    pending = place.arange(n_nodes)
    varying = place.zeros(n_nodes, xp.int64)
    choice = pending  # where each node's best lies among the winners of all rounds
    n_winners = 0
    best = place.full(n_nodes, -xp.inf, place.widest_float)
    start = 0
    stop = rules.max_features
    while pending.shape[0]:
        if rules.shuffle:
            keys = search.frontier.keys[nodes[pending]]
            features = first_features(keys, n_features, stop)[:, start:]
        else:
            features = xp.broadcast_to(place.arange(start, stop), (pending.shape[0], stop - start))
        found = splits_of(engine, search, nodes[pending], features)
        owners = xp.reshape(xp.broadcast_to(nodes[pending][:, None], features.shape), (-1,))
        merits = xp.reshape(merit(found, owners) if merit else found.score, features.shape)
        varies = xp.astype(xp.reshape(found.n_groups > 1, features.shape), xp.int64)
        seen = varying[:, None] + xp.cumulative_sum(varies, axis=1, include_initial=True)
        if start:  # Later rounds look ahead; what lies past the end of the draw does not count.
            merits = xp.where(seen[:, :-1] < rules.min_varying_features, merits, -xp.inf)

        each = place.arange(pending.shape[0])
        rounds.append(take_splits(found, each * (stop - start) + xp.argmax(merits, axis=1)))
        top = scatter_max(pending, xp.max(merits, axis=1), n_nodes, -xp.inf)
        latest = scatter_max(pending, each + n_winners, n_nodes, 0)
        choice = xp.where(beats(top, best), latest, choice)
        best = xp.maximum(top, best)
        n_winners += each.shape[0]

        if stop >= n_features:
            break
        (goes_on,) = xp.nonzero(seen[:, -1] < rules.min_varying_features)
        pending, varying = pending[goes_on], seen[:, -1][goes_on]
        start = stop
        stop = min(2 * stop, n_features)
    return take_splits(join_splits(rounds), choice) if len(rounds) > 1 else rounds[0]


def feature_order(keys: Array, n_features: int) -> Array:
    """Return the (nodes, features) order in which each node meets the features.

    A node makes `n_features` random draws and skips the repeats, then sweeps up the rest from a
    random start. A kernel can stop early, and pays only for the features that it needs.
    """
    place = place_of(keys)
    xp = place.xp
    n_nodes = keys.shape[0]
    every = place.arange(n_features)
    draws = drawn_feature(keys[:, None], place.arange(n_features + 1), n_features)
    pairs = place.arange(n_nodes)[:, None] * n_features + draws[:, :-1]
    turns = xp.reshape(xp.broadcast_to(every, pairs.shape), (-1,))
    drawn_at = scatter_min(xp.reshape(pairs, (-1,)), turns, turns.shape[0], 2 * n_features)
    swept_at = n_features + (every - draws[:, -1:]) % n_features
    return xp.argsort(xp.minimum(xp.reshape(drawn_at, pairs.shape), swept_at), axis=1, stable=False)


def first_features(keys: Array, n_features: int, count: int) -> Array:
    """Return `feature_order(keys, n_features)[:, :count]`, from only a few draws if possible."""
    place = place_of(keys)
    xp = place.xp
    n_turns = 2 * count + 4
    if 2 * n_turns <= n_features:
        turns = place.arange(n_turns)
        draws = drawn_feature(keys[:, None], turns, n_features)
        by_feature = xp.sort(draws * n_turns + turns, axis=1, stable=False)
        feature = by_feature // n_turns
        earlier = xp.concat([xp.full_like(feature[:, :1], -1), feature[:, :-1]], axis=1)
        turn = xp.where(feature == earlier, n_turns, by_feature - feature * n_turns)  # repeats last
        by_turn = xp.sort(turn * n_features + feature, axis=1, stable=False)[:, :count]
        if xp.all(by_turn[:, -1] < n_turns * n_features):
            return by_turn % n_features
    return feature_order(keys, n_features)[:, :count]

"""Each feature's best split in each node."""

from ...._arrays import Array, place_of, to_numpy
from ...._arrays.segments import segment_argmax
from ...._runtime.threads import thread_map
from ...contract.resources import Resources
from ...contract.trees.primitives import Merit
from ...contract.trees.rules import beats
from ...contract.trees.splits import join_splits, node_sizes, search_tasks
from ...contract.trees.state import MISSING_BIN, Search, Splits, Subtrees, Unfinished
from .choice import choose_among_features
from .histograms import OccupiedBins, build_histograms
from .nominal import finish_nominal, order_categories
from .scores import left_is_heavier, score_candidates

# On the host, pieces whose temporaries stay in cache beat fewer, larger ones.
_MOST_VALUES_ON_HOST = 2**17


def feature_splits(engine: Resources, search: Search, nodes: Array, features: Array) -> Splits:
    bytes_per_value = 200 + 40 * search.node_sums.totals.shape[0]
    values = engine.memory_limit // (engine.n_threads * bytes_per_value)
    if engine.place.is_host:
        values = min(values, _MOST_VALUES_ON_HOST)

    sizes = to_numpy(node_sizes(search, nodes))

    def search_piece(task: tuple[slice, slice]) -> Splits:
        span = task[0]
        occupied = build_histograms(search, nodes[span], features[task], int(sizes[span].sum()))
        if not search.table.most_categories:
            return _best_cuts(search, occupied)[0]
        occupied = order_categories(search, occupied)
        return finish_nominal(engine, search, occupied, *_best_cuts(search, occupied))

    tasks = search_tasks(sizes, features.shape[1], values)
    return join_splits(thread_map(search_piece, tasks, engine.n_threads))


def best_splits(engine: Resources, search: Search, nodes: Array, merit: Merit | None) -> Splits:
    return choose_among_features(feature_splits, engine, search, nodes, merit)


def finish_subtrees(_engine: Resources, _task: Unfinished, /) -> list[Subtrees] | None:
    return None


def _best_cuts(search: Search, occupied: OccupiedBins) -> tuple[Splits, Array]:
    """Try a cut after every cell. Returns the best of each pair, and the cell that it follows."""
    place = place_of(occupied.pair)
    xp = place.xp
    n_cells = occupied.pair.shape[0]
    n_pairs = occupied.node.shape[0]
    firsts, ends = occupied.bounds[:-1], occupied.bounds[1:]
    nodes = occupied.node[occupied.pair]

    # The running sum may wrap around from node to node; its differences are right all the same.
    running = xp.cumulative_sum(occupied.sums, axis=1, include_initial=True)
    left = running[:, 1:] - xp.take(running, firsts[occupied.pair], axis=1)
    score = score_candidates(search, nodes, left)

    # Missing values come first, so they have been on the left so far. Try them on the right.
    has_missing = (occupied.bin[firsts] == MISSING_BIN) & ~search.table.is_nominal[occupied.feature]
    sent_left = place.zeros(n_cells, xp.bool)
    if xp.any(has_missing):
        missing = xp.where(has_missing, xp.take(occupied.sums, firsts, axis=1), 0)
        without = left - xp.take(missing, occupied.pair, axis=1)
        other_score = score_candidates(search, nodes, without)
        sent_left = beats(score, other_score) & (occupied.bin != MISSING_BIN)
        score, left = xp.where(sent_left, score, other_score), xp.where(sent_left, left, without)

    cut = segment_argmax(occupied.pair, score, n_pairs)
    left = xp.take(left[: search.node_sums.totals.shape[0], :], cut, axis=1)
    is_heavier = left_is_heavier(search, occupied.node, left)
    is_last = cut + 1 == ends
    splits = Splits(
        score=score[cut],
        feature=occupied.feature,
        last_left=occupied.bin[cut],
        first_right=xp.where(is_last, MISSING_BIN, occupied.bin[xp.where(is_last, cut, cut + 1)]),
        missing_left=xp.where(has_missing, sent_left[cut], is_heavier),
        has_missing=has_missing,
        n_groups=ends - firsts,
        left=left,
        categories=place.zeros(0, xp.int64),
    )
    return splits, cut

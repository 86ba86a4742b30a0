"""Each feature's best split in each node."""

from ...._arrays import Array, place_of, to_numpy
from ...._arrays.segments import segment_argmax
from ...._runtime.threads import thread_map
from ...contract.resources import Resources
from ...contract.trees.node_sums import weight_of
from ...contract.trees.primitives import Merit
from ...contract.trees.rules import beats, is_heavier
from ...contract.trees.splits import join_splits, node_sizes, search_tasks
from ...contract.trees.state import MISSING_BIN, Search, Splits, Subtrees, Unfinished
from .choice import choose_among_features
from .histograms import Histograms, build_histograms
from .nominal import finish_nominal, order_categories
from .scores import score_candidates

# On the host, pieces whose temporaries stay in cache beat fewer, larger ones.
_MOST_VALUES_ON_HOST = 2**17


def feature_splits(engine: Resources, search: Search, nodes: Array, features: Array) -> Splits:
    bytes_per_value = 200 + 40 * search.node_sums.totals.shape[0]
    values = engine.memory_limit // (engine.n_threads * bytes_per_value)
    if engine.place.is_host:
        values = min(values, _MOST_VALUES_ON_HOST)

    sizes = to_numpy(node_sizes(search, nodes))

    def search_piece(task: tuple[slice, slice]) -> Splits:
        cells = build_histograms(search, nodes[task[0]], features[task], int(sizes[task[0]].sum()))
        if not search.table.most_categories:
            return _best_cuts(search, cells)[0]
        cells = order_categories(search, cells)
        return finish_nominal(engine, search, cells, *_best_cuts(search, cells))

    tasks = search_tasks(sizes, features.shape[1], values)
    return join_splits(thread_map(search_piece, tasks, engine.n_threads))


def best_splits(engine: Resources, search: Search, nodes: Array, merit: Merit | None) -> Splits:
    return choose_among_features(feature_splits, engine, search, nodes, merit)


def finish_subtrees(_engine: Resources, _task: Unfinished, /) -> list[Subtrees] | None:
    return None


def _best_cuts(search: Search, cells: Histograms) -> tuple[Splits, Array]:
    """Try a cut after every cell. Returns the best of each pair, and the cell that it follows."""
    place = place_of(cells.pair)
    xp = place.xp
    n_cells, n_pairs = cells.pair.shape[0], cells.node.shape[0]
    firsts, ends, nodes = cells.bounds[:-1], cells.bounds[1:], cells.node[cells.pair]

    # The running sum may wrap around from node to node; its differences are right all the same.
    running = xp.cumulative_sum(cells.sums, axis=1, include_initial=True)
    left = running[:, 1:] - xp.take(running, firsts[cells.pair], axis=1)
    score = score_candidates(search, nodes, left)

    # Missing values come first, so they have been on the left so far. Try them on the right.
    has_missing = (cells.bin[firsts] == MISSING_BIN) & ~search.table.is_nominal[cells.feature]
    sent_left = place.zeros(n_cells, xp.bool)
    if xp.any(has_missing):
        missing = xp.where(has_missing, xp.take(cells.sums, firsts, axis=1), 0)
        without = left - xp.take(missing, cells.pair, axis=1)
        other_score = score_candidates(search, nodes, without)
        sent_left = beats(score, other_score) & (cells.bin != MISSING_BIN)
        score, left = xp.where(sent_left, score, other_score), xp.where(sent_left, left, without)

    cut = segment_argmax(cells.pair, score, n_pairs)
    left = xp.take(left[: search.node_sums.totals.shape[0], :], cut, axis=1)
    weight = weight_of(
        xp.take(search.node_sums.totals, cells.node, axis=1), search.rules.n_weight_channels
    )
    left_is_heavier = is_heavier(weight_of(left, search.rules.n_weight_channels), weight)
    is_last = cut + 1 == ends
    splits = Splits(
        score=score[cut],
        feature=cells.feature,
        last_left=cells.bin[cut],
        first_right=xp.where(is_last, MISSING_BIN, cells.bin[xp.where(is_last, cut, cut + 1)]),
        missing_left=xp.where(has_missing, sent_left[cut], left_is_heavier),
        has_missing=has_missing,
        n_groups=ends - firsts,
        left=left,
        categories=place.zeros(0, xp.int64),
    )
    return splits, cut

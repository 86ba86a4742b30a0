"""The scratch arrays of one thread's split search."""

from typing import NamedTuple

import numpy as np

from ...trees.state import MOST_LEVELS_FOR_SUBSETS, Search

# Features copied out of the table in one visit to a node's rows.
FEATURES_PER_GATHER = 16


class Workspace(NamedTuple):
    features: np.ndarray  # (FEATURES_PER_GATHER,)
    drawn_by: np.ndarray  # (features,) the last node that drew each feature
    columns: np.ndarray  # (FEATURES_PER_GATHER, rows) the node's codes of those features
    channels: np.ndarray  # (channels + 1,) those in use in the node; the last one counts rows
    histogram: np.ndarray  # (channels + 1, bins), all zero between features
    bin_marks: np.ndarray  # a bit for each occupied bin, all zero between features
    word_marks: np.ndarray  # a bit for each word of bin_marks that is not zero
    bins: np.ndarray  # (candidates,) the occupied bins
    means: np.ndarray  # (candidates,) of the levels of a nominal feature
    left: np.ndarray  # (channels + 1, candidates) the left child's sums
    left_amount: np.ndarray  # (candidates,)
    scores: np.ndarray  # (candidates,)


def make_workspace(search: Search, most_rows: int) -> Workspace:
    table, n_channels = search.table, len(search.tally.totals) + 1
    n_candidates = min(table.width, most_rows) + 1
    if table.most_levels and search.rules.use_subsets:
        n_candidates = max(n_candidates, 2 ** (MOST_LEVELS_FOR_SUBSETS - 1))
    n_features = table.codes.shape[1]
    return Workspace(
        features=np.empty(FEATURES_PER_GATHER, np.int64),
        drawn_by=np.full(n_features, -1),
        columns=np.empty((min(FEATURES_PER_GATHER, n_features), most_rows), table.codes.dtype),
        channels=np.empty(n_channels, np.uint64),
        histogram=np.zeros((n_channels, table.width), np.int64),
        bin_marks=np.zeros(table.width // 64 + 4, np.uint64),
        word_marks=np.zeros(table.width // 64**2 + 1, np.uint64),
        bins=np.empty(n_candidates, np.uint64),
        means=np.empty(n_candidates),
        left=np.empty((n_channels, n_candidates), np.int64),
        left_amount=np.empty(n_candidates, np.int64),
        scores=np.empty(n_candidates),
    )

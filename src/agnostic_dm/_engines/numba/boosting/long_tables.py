"""Grow trees on a table so long that its sums have three words.

The kernel that grows a whole tree takes two. So the threads here do what a cluster's workers do:
each moves its rows down the splits and counts them, and array code scans the histograms.
"""

from functools import partial

import numpy as np

from ...._runtime.threads import even_spans
from ...contract.boosting import LeafRules, Paths, Round, Units
from ...contract.tree_state import Binned
from ...contract.tuning import Resources
from ...portable.boosting.remote_grower import RemoteGrower, RoutedRows, count_blocks
from ..compiler import read_only
from .derivatives import find_units, write_amounts
from .paths import follow_paths

_ROWS_AT_ONCE = 2**18


class LongGrower(RemoteGrower):
    def __init__(self, engine: Resources, table: Binned, rules: LeafRules, n_trees: int) -> None:
        self.codes = table.codes
        n_rows = len(table.codes)
        least = table._replace(codes=table.codes.min(axis=0, keepdims=True))
        super().__init__(engine, least, rules, n_trees, n_rows)
        self.amounts = np.empty((n_trees, n_rows, self.n_words), np.int64)
        self.node_of_row = np.empty((n_trees, n_rows), np.int32)

    def grow(
        self, hessians: np.ndarray, descents: np.ndarray, first_tree: int
    ) -> tuple[Round, np.ndarray]:
        units = Units(*map(np.ravel, find_units(read_only(hessians), read_only(descents))))
        totals = write_amounts(hessians, descents, units, self.n_rows, self.amounts)
        self.node_of_row[:] = np.arange(len(hessians))[:, None]
        grown, paths, records = self.grow_from(totals, units, first_tree, self._follow)
        self._follow(paths)
        return grown, records[self.node_of_row]

    def _follow(self, paths: Paths) -> np.ndarray:
        n_threads = self.engine.n_threads
        blocks = [
            RoutedRows(self.codes[rows], self.node_of_row[:, rows], self.amounts[:, rows])
            for rows in even_spans(self.n_rows, _ROWS_AT_ONCE, n_threads)
        ]
        return count_blocks(partial(follow_paths, self.engine), paths, blocks, n_threads)

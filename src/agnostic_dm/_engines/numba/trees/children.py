"""Reordering a node's binned rows into its two children."""

import numpy as np

from ...._arrays import Array
from ...._arrays.segments import segment_bounds
from ...._runtime.threads import thread_map
from ...contract.resources import Resources
from ...contract.trees.state import CATEGORY_MASK, MISSING_BIN, Binned, Frontier, Splits
from ..compiler import inlined, kernel
from ..intrinsics import prefetch
from .loops import LOOK_AHEAD, thread_spans, whole
from .rules import category_key, goes_left
from .workspace import Slot


def partition(
    engine: Resources, table: Binned, frontier: Frontier, nodes: Array, splits: Splits
) -> tuple[Array, Array, Array]:
    sizes = frontier.bounds[nodes + 1] - frontier.bounds[nodes]
    bounds = segment_bounds(sizes)
    rows, weights = np.empty(bounds[-1], np.int64), np.empty(bounds[-1])
    child_sizes = np.empty(2 * len(nodes), np.int64)
    splits = Splits(*map(np.ascontiguousarray, splits))
    out = (rows, weights, bounds, child_sizes)

    def run(span: slice) -> None:
        listed = np.zeros(table.most_categories, np.bool_)
        _partition(table, frontier, (nodes, splits, span.start, span.stop), listed, out)

    thread_map(run, thread_spans(engine, sizes), engine.n_threads)
    return rows, weights, child_sizes


@inlined
def count_below(keys: Array, key: int) -> int:
    low = 0
    high = len(keys)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if keys[middle] < key else (low, middle)
    return low


@kernel
def _partition(table: Binned, frontier: Frontier, task: tuple, listed: Array, out: tuple) -> None:
    nodes, splits, first, last = task
    new_rows, new_weights, new_bounds, child_sizes = out
    for split in range(first, last):
        start, stop = frontier.bounds[nodes[split]], frontier.bounds[nodes[split] + 1]
        parent = frontier.rows[start:stop], frontier.weights[start:stop]
        children = new_rows[new_bounds[split] :], new_weights[new_bounds[split] :]
        keys = splits.categories[count_below(splits.categories, category_key(split, whole(0))) :]
        keys = keys[: count_below(keys, category_key(split + 1, whole(0)))]
        n_left = partition_rows(table, Slot(splits, split, keys), parent, children, listed)
        child_sizes[2 * split] = n_left
        child_sizes[2 * split + 1] = stop - start - n_left


@inlined
def partition_rows(table: Binned, slot: Slot, parent: tuple, children: tuple, listed: Array) -> int:
    """Returns the size of the left child. `listed` is all false before and after."""
    splits, split, categories = slot
    rows, weights = parent
    new_rows, new_weights = children
    feature = np.uint64(splits.feature[split])
    last_left = splits.last_left[split]
    missing_left = splits.missing_left[split]
    nominal = table.is_nominal[feature]
    for key in categories:
        listed[(key & CATEGORY_MASK) + 1] = True
    # The left child fills from the front and the right from the back. Each row is written to
    # both, and only one end moves on: there is no branch to mispredict.
    front, back = np.uint64(0), np.uint64(len(rows) - 1)
    for i in range(len(rows)):
        ahead = np.uint64(rows[min(i + 2 * LOOK_AHEAD, len(rows) - 1)])
        prefetch(table.codes, ahead * np.uint64(table.codes.shape[1]) + feature)
        row, weight = rows[i], weights[i]
        code = table.codes[np.uint64(row), feature]
        if nominal:
            is_left = goes_left(False, False, listed[code], missing_left)
        else:
            is_left = goes_left(code != MISSING_BIN, code <= last_left, False, missing_left)
        new_rows[front] = new_rows[back] = row
        new_weights[front] = new_weights[back] = weight
        front += np.uint64(is_left)
        back -= np.uint64(not is_left)
    for key in categories:
        listed[(key & CATEGORY_MASK) + 1] = False
    return whole(front)

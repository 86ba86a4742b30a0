"""Send the binned rows of a growing tree down its newest splits."""

import numpy as np

from ...._arrays import Array
from ...._arrays.segments import segment_bounds
from ...._runtime.threads import thread_map
from ...contract.tree_state import (
    CATEGORY_MASK,
    MISSING_BIN,
    Binned,
    Frontier,
    Splits,
)
from ...contract.tuning import Resources
from ...portable import trees as portable
from ..background import instead_of
from ..compiler import inlined, kernel
from ..intrinsics import prefetch
from .routing import count_below
from .rules import (
    LOOK_AHEAD,
    category_key,
    goes_left,
    int64,
    thread_spans,
)
from .stored import fill_column
from .workspace import Slot


@instead_of(portable.partition)
def partition(
    engine: Resources, table: Binned, frontier: Frontier, nodes: Array, splits: Splits
) -> tuple[Array, Array, Array]:
    """Reorder each node's rows by child. Return the rows, their weights and the child sizes."""
    sizes = frontier.bounds[nodes + 1] - frontier.bounds[nodes]
    bounds = segment_bounds(sizes)
    rows, weights = np.empty(bounds[-1], np.int64), np.empty(bounds[-1])
    child_sizes = np.empty(2 * len(nodes), np.int64)
    splits = Splits(*map(np.ascontiguousarray, splits))
    out = (rows, weights, bounds, child_sizes)

    def run(span: slice) -> None:
        _partition(
            table, frontier, (nodes, splits, span.start, span.stop), partition_scratch(table), out
        )

    thread_map(run, thread_spans(engine, sizes), engine.n_threads)
    return rows, weights, child_sizes


@kernel
def _partition(table: Binned, frontier: Frontier, task: tuple, scratch: tuple, out: tuple) -> None:
    nodes, splits, first, last = task
    new_rows, new_weights, new_bounds, child_sizes = out
    for split in range(first, last):
        start, stop = frontier.bounds[nodes[split]], frontier.bounds[nodes[split] + 1]
        parent = frontier.rows[start:stop], frontier.weights[start:stop]
        children = new_rows[new_bounds[split] :], new_weights[new_bounds[split] :]
        keys = splits.categories[count_below(splits.categories, category_key(split, int64(0))) :]
        keys = keys[: count_below(keys, category_key(split + 1, int64(0)))]
        n_left = partition_rows(table, Slot(splits, split, keys), parent, children, scratch)
        child_sizes[2 * split] = n_left
        child_sizes[2 * split + 1] = stop - start - n_left


def partition_scratch(table: Binned) -> tuple[np.ndarray, np.ndarray]:
    """Return flags for a split's categories, and room for a sparse table's column of codes."""
    column = np.empty(len(table.codes) * table.is_sparse, table.codes.dtype)
    return np.zeros(table.most_categories, np.bool_), column


@inlined
def partition_rows(
    table: Binned, slot: Slot, parent: tuple, children: tuple, scratch: tuple
) -> int:
    """Write one node's rows and weights into `children`, and return the left child's size.

    `scratch` is from `partition_scratch`. Its flags are all False before and after.
    """
    splits, split, categories = slot
    rows, weights = parent
    new_rows, new_weights = children
    feature = np.uint64(splits.feature[split])
    last_left = splits.last_left[split]
    missing_left = splits.missing_left[split]
    nominal = table.is_nominal[feature]
    listed, column = scratch
    if len(column):
        fill_column(table.stored, feature, rows, column)
    for key in categories:
        listed[(key & CATEGORY_MASK) + 1] = True
    # The left child fills from the front and the right from the back. Each row is written to
    # both, and only one end moves on: there is no branch to mispredict.
    front, back = np.uint64(0), np.uint64(len(rows) - 1)
    for i in range(len(rows)):
        row, weight = rows[i], weights[i]
        if len(column):
            code = column[np.uint64(row)]
        else:
            ahead = np.uint64(rows[min(i + 2 * LOOK_AHEAD, len(rows) - 1)])
            prefetch(table.codes, ahead * np.uint64(table.codes.shape[1]) + feature)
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
    return int64(front)

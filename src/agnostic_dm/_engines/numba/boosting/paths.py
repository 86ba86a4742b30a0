"""Move a block of rows down the splits that a round has tried, and count them in their leaves."""

import numpy as np

from ...contract.boosting import Paths
from ...contract.tuning import Resources
from ...portable import boosting as portable
from ..background import instead_of
from ..compiler import inlined, kernel, read_only, subroutine
from ..intrinsics import add_pair, prefetch
from ..trees.rules import LOOK_AHEAD, int64


@instead_of(portable.follow_paths)
def follow_paths(
    _engine: Resources,
    codes: np.ndarray,
    paths: Paths,
    nodes: np.ndarray,
    amounts: np.ndarray,
    out: np.ndarray,
) -> None:
    """Move the rows' nodes down to their leaves, and add the rows to those leaves' histograms."""
    scratch = *np.empty((2, len(nodes)), np.uint32), np.zeros(len(out) + 1, np.int64)
    _follow(read_only(codes), Paths(*map(read_only, paths)), nodes, amounts, scratch, out)


@kernel
def _follow(
    codes: np.ndarray,
    paths: Paths,
    nodes: np.ndarray,
    amounts: np.ndarray,
    scratch: tuple,
    out: np.ndarray,
) -> None:
    """Sort the rows by slot before they are counted, so that one histogram at a time is in use."""
    counted, by_slot, ends = scratch
    _move_down(codes, paths, nodes, counted)
    count = np.uint64(0)
    for row in range(len(nodes) if len(out) else 0):
        counted[count] = row
        count += np.uint64(paths.slot[np.uint64(nodes[row])] >= 0)
    if len(out) == 1:
        _add_rows(codes, counted[:count], amounts, out[0])
        return
    for row in counted[:count]:
        ends[np.uint64(paths.slot[np.uint64(nodes[row])])] += 1
    for slot in range(len(out)):
        ends[slot + 1] += ends[slot]
    for row in counted[:count][::-1]:  # Each end moves down to its slot's start.
        own = np.uint64(paths.slot[np.uint64(nodes[row])])
        ends[own] -= 1
        by_slot[np.uint64(ends[own])] = row
    for slot in range(len(out)):
        _add_rows(codes, by_slot[ends[slot] : ends[slot + 1]], amounts, out[slot])


@inlined
def _move_down(codes: np.ndarray, paths: Paths, nodes: np.ndarray, moving: np.ndarray) -> None:
    """Take all the moving rows one step at a time, which leaves no branch to mispredict."""
    count = np.uint64(0)
    for row in range(len(nodes)):
        moving[count] = row
        count += np.uint64(paths.left_child[np.uint64(nodes[row])] > 0)
    while count:
        rows, count = moving[:count], np.uint64(0)
        for i in range(len(rows)):
            prefetch(codes, int64(rows[min(i + 4 * LOOK_AHEAD, len(rows) - 1)]) * codes.shape[1])
            moved = rows[i]
            node = np.uint64(nodes[moved])
            code = np.uint64(codes[moved, np.uint64(paths.feature[node])])
            child = paths.left_child[node] + paths.goes_right[node, code]
            nodes[moved], moving[count] = child, moved
            count += np.uint64(paths.left_child[np.uint64(child)] > 0)


@subroutine
def _add_rows(codes: np.ndarray, rows: np.ndarray, amounts: np.ndarray, out: np.ndarray) -> None:
    if amounts.shape[1] == 2:  # A constant number of words leaves the inner loop without a test.
        _add_words(codes, rows, amounts, int64(2), out)
    else:
        _add_words(codes, rows, amounts, int64(3), out)


@inlined
def _add_words(
    codes: np.ndarray, rows: np.ndarray, amounts: np.ndarray, n_words: int, out: np.ndarray
) -> None:
    n_features, stride = out.shape[0], out.shape[1]
    for i in range(len(rows)):
        ahead = int64(rows[min(i + LOOK_AHEAD, len(rows) - 1)])
        prefetch(codes, ahead * n_features)
        prefetch(codes, ahead * n_features + n_features - 1)
        prefetch(amounts, n_words * ahead)
        counted, descent, row = amounts[rows[i], 0], amounts[rows[i], 1], codes[rows[i]]
        for feature in range(n_features):
            code = row[np.uint64(feature)]
            add_pair(out, n_words * (feature * stride + code), counted, descent)
            if n_words == 3:
                out[feature, code, 2] += 1

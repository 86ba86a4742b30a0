"""The one loop over blocks of rows, for everything that answers row by row."""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from .._arrays import Array, map_arrays, memory_limit_at, place_of, require_memory
from .._arrays.sparse import SparseTable
from .._runtime.progress import progress, step_of
from .._runtime.threads import checkpoint, even_spans, thread_map


class Run(NamedTuple):
    """An estimator's parameters that say how a call runs."""

    n_jobs: Any = None
    verbose: Any = False


QUIET = Run()


class RowCost(NamedTuple):
    """The memory that answering one row takes, and how blocks of such rows are to be run."""

    result_bytes: int
    scratch_bytes: int = 0
    most_rows: int = 2**62  # in one block; a caller may want a block to stay in cache
    n_threads: int = 1

    def with_scratch(self, more_bytes: int) -> "RowCost":
        return RowCost(self.result_bytes, self.scratch_bytes + more_bytes, *self[2:])


def row_blocks(rows: Array, cost: RowCost) -> list[slice]:
    """Cut the rows into blocks whose scratch space and results, over all threads, fit the limit."""
    row_bytes = cost.n_threads * (cost.scratch_bytes + cost.result_bytes)
    step = min(memory_limit_at(place_of(rows)) // row_bytes, cost.most_rows)
    return even_spans(rows.shape[0], step, cost.n_threads) if rows.shape[0] else []


def map_rows(
    answer: Callable[[Array, slice], Any],
    rows: Array,
    cost: RowCost,
    verbose: Any,
    title: str,
    *,
    keeps_sparse: bool = False,
) -> Any:
    """Call `answer(block, span)` on each block of rows, and join the results.

    An answer is an array with an entry for each row, or a tuple of such arrays. Results that cannot
    fit in memory are refused before any work. A sparse table's blocks are made dense, unless
    `keeps_sparse` is set.
    """
    place = place_of(rows)
    n_rows = rows.shape[0]
    if n_rows == 0:  # A made-up row shows the form of the results.
        example = answer(place.zeros((1, *rows.shape[1:]), rows.dtype), slice(0, 1))
        return map_arrays(lambda part: part[:0, ...], example)
    what = f"the results for {n_rows:,} rows"
    require_memory(place, n_rows * cost.result_bytes, what, "Pass X in blocks of rows")
    blocks = row_blocks(rows, cost)
    outputs: list[Any] = []
    first_done = threading.Lock()

    def allocate(part: Array) -> Array:
        return place_of(part).zeros((n_rows, *part.shape[1:]), part.dtype)

    def answer_block(span: slice) -> Any:
        is_kept = keeps_sparse and isinstance(rows, SparseTable)
        with step_of(span.stop - span.start):
            return answer(rows.take(span) if is_kept else rows[span, ...], span)

    def run(span: slice) -> None:
        found = answer_block(span)
        with first_done:
            if not outputs:
                outputs.append(map_arrays(allocate, found))
        for output, part in zip(_parts(outputs[0]), _parts(found), strict=True):
            output[span, ...] = part

    with progress(verbose, title, n_rows, "rows"):
        if len(blocks) == 1:
            checkpoint()
            return answer_block(blocks[0])
        thread_map(run, blocks, cost.n_threads)
    return outputs[0]


def _parts(answer: Any) -> tuple[Array, ...]:
    return answer if isinstance(answer, tuple) else (answer,)

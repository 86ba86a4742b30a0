"""The training rows that each tree's bootstrap did not draw, and the leaves that they reach."""

import math
from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

from .._arrays import Array, as_float, map_arrays, namespace
from .._arrays.dtypes import in_row_order
from .._arrays.sparse import SparseTable
from .._engines import Engine
from .._engines.contract.trees.state import Descent, Targets
from .._model.rows import Run
from .._runtime.progress import advance, progress
from .._runtime.threads import spans, thread_map
from ..tree.fitted.nodes import routes_of
from ..tree.growing.training import fitting_engine
from .model import FittedForest

Result = TypeVar("Result")
NONE_LEFT_OUT = "Every tree drew every row. Grow more trees, or lower max_samples."
# Blocks begin at multiples of this, so that sums over such runs do not depend on the memory limit.
ROWS_PER_RUN = 32
# Rows that threads route before their results are added up, in the order of the trees.
_ROWS_PER_THREAD = 2**19
_ROWS_WORTH_A_THREAD = 2**12
_BYTES_TO_ROUTE = 64  # for a row in a tree
_TREES_PER_WORD = 63


class LeftOut(NamedTuple):
    tree: int
    rows: Array
    leaves: Array


class Block(NamedTuple):
    """Consecutive training rows."""

    span: slice
    is_left_out: Callable[[int], Array]  # by a tree: a flag for each of them

    @property
    def size(self) -> int:
        return self.span.stop - self.span.start


class Bags:
    """A forest with its training data, as an engine takes them."""

    def __init__(
        self, engine: Engine, forest: FittedForest, X: Array, targets: Targets, verbose: Any
    ) -> None:
        self.engine = engine
        self.trees, X, self.targets = engine.enter((forest.trees, X, targets))
        self.X = in_row_order(X)
        self.routes = routes_of(engine, self.trees)
        self.seeds = forest.seeds
        self.sampler = forest.sampler(engine.place)
        self.verbose = verbose

    @classmethod
    def of(cls, forest: FittedForest, X: Any, y: Any, run: Run) -> "Bags":
        forest.require_no_shards()
        require_bootstrap(forest.sampling.n_draws)
        rows, targets = forest.read_training_data(X, y, run.n_jobs)
        engine = fitting_engine(rows, None, forest.trees.n_trees, run.n_jobs)
        return cls(engine, forest, rows, targets, run.verbose)

    def blocks(self, row_bytes: int) -> Iterator[Block]:
        """All the rows, so many at a time that `row_bytes` for each keep to the memory limit."""
        n_rows = self.X.shape[0]
        limit = self.engine.memory_limit
        with progress(self.verbose, "Out of bag", len(self.seeds), "trees"):
            if n_rows * row_bytes <= limit:
                yield Block(slice(0, n_rows), self._is_left_out)
                return
            # Drawing a sample takes time for all the rows, so many blocks share each drawing.
            n_words = math.ceil(len(self.seeds) / _TREES_PER_WORD)
            for stretch in spans(n_rows, _whole_runs(limit // 2 // (8 * n_words))):
                yield from self._blocks_of(stretch, _whole_runs(limit // 2 // row_bytes))

    def _is_left_out(self, tree: int) -> Array:
        return self.sampler.counts(self.seeds[tree]) == 0

    def _blocks_of(self, stretch: slice, block_size: int) -> Iterator[Block]:
        """Each row's flags are kept as bits, one for each tree."""
        place = self.engine.place
        size = stretch.stop - stretch.start
        words = [place.zeros(size, place.xp.int64) for _ in self.seeds[::_TREES_PER_WORD]]
        for tree in range(len(self.seeds)):
            word, bit = divmod(tree, _TREES_PER_WORD)
            words[word] |= place.xp.astype(self._is_left_out(tree)[stretch], place.xp.int64) << bit

        def block_of(span: slice) -> Block:
            def is_left_out(tree: int) -> Array:
                word, bit = divmod(tree, _TREES_PER_WORD)
                return words[word][span] & (1 << bit) != 0

            return Block(slice(stretch.start + span.start, stretch.start + span.stop), is_left_out)

        yield from map(block_of, spans(size, block_size))
        words.clear()  # The caller may still hold the last block.

    def each(self, block: Block, function: Callable[[LeftOut], Result]) -> Iterator[Result]:
        """Tree after tree."""
        engine = self.engine
        xp = engine.place.xp
        n_trees = len(self.seeds)
        n_threads = engine.n_threads if block.size > _ROWS_WORTH_A_THREAD else 1

        def of_tree(tree: int) -> Result:
            rows = xp.nonzero(block.is_left_out(tree))[0] + block.span.start
            roots = xp.zeros_like(rows) + self.trees.starts[tree : tree + 1]
            leaves = self.descend(tree, Descent(rows, roots))
            return function(LeftOut(tree, rows, leaves))

        def trees_worth(n_done: int) -> int:
            """Of work, once so many trees have passed this block."""
            return (block.span.start * n_trees + block.size * n_done) // self.X.shape[0]

        wanted = n_threads * max(1, _ROWS_PER_THREAD // block.size)
        for group in spans(
            n_trees, min(wanted, engine.memory_limit // (_BYTES_TO_ROUTE * block.size))
        ):
            yield from thread_map(of_tree, range(group.start, group.stop), n_threads)
            advance(trees_worth(group.stop) - trees_worth(group.start))

    def descend(self, tree: int, descent: Descent) -> Array:
        engine = self.engine
        if not isinstance(self.X, SparseTable):
            return engine.trees.descend(engine, self.routes, tree, self.X, descent)
        leaves = engine.place.zeros(descent.rows.shape[0], engine.place.xp.int64)
        step = engine.memory_limit // (16 * self.X.shape[1] * engine.n_threads)
        rows = self.X.take(descent.rows)
        for span, block in rows.with_data(as_float(rows.matrix.data)).passing_blocks(step):
            part = map_arrays(itemgetter(span), descent)._replace(
                rows=engine.place.arange(len(block))
            )
            leaves[span] = engine.trees.descend(engine, self.routes, tree, block, part)
        return leaves

    def verdicts(self, values: Array) -> Array:
        """The classes that (rows, outputs) values predict; numbers stay as they are."""
        return namespace(values).argmax(values, axis=1) if self.targets.n_classes else values

    def errors(self, rows: Array, verdicts: Array) -> Array:
        """(rows,): misclassification or squared error."""
        xp = namespace(rows)
        if self.targets.n_classes:
            return xp.astype(verdicts != self.targets.classes[rows], self.engine.place.widest_float)
        return xp.mean((verdicts - xp.take(self.targets.numbers, rows, axis=1).T) ** 2, axis=1)


def _whole_runs(n_rows: int) -> int:
    return max(1, n_rows // ROWS_PER_RUN) * ROWS_PER_RUN


def require_bootstrap(n_draws: int | None) -> None:
    if n_draws is None:
        raise ValueError("Out of bag estimation only available if bootstrap=True.")

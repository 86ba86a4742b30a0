"""Out-of-bag estimates: each tree predicts the training rows that its bootstrap did not draw."""

import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

from ..._arrays import (
    Array,
    Place,
    as_float,
    call_back,
    copy_of,
    float_dtype,
    map_arrays,
    namespace,
    require_memory,
)
from ..._arrays.dtypes import in_row_order
from ..._arrays.segments import add_at_distinct
from ..._arrays.selection import gather
from ..._arrays.sparse import SparseTable
from ..._data.dataset import Dataset
from ..._data.targets import decode_labels
from ..._engines import Engine
from ..._engines.contract.tree_state import Descent, Targets
from ..._model.averages import r_squared
from ..._model.report import Report
from ..._model.rows import Run
from ..._runtime.callers import caller_stacklevel
from ..._runtime.progress import advance, progress
from ..._runtime.threads import spans, thread_map
from ...metrics import accuracy
from ..fitted.nodes import n_values, routes_of
from ..growing.training import fitting_engine
from .model import FittedForest, OutOfBag

Result = TypeVar("Result")
NO_ROWS_LEFT_OUT = "Every tree drew every row. Grow more trees, or lower max_samples."
# Errors are summed in runs of this many rows, and blocks begin where a run does. So the memory
# limit cannot change the rounding of a sum.
_ROWS_PER_RUN = 32
# A thread routes so many rows before the results are added up, in the order of the trees.
_ROWS_PER_THREAD = 2**19
_ROWS_WORTH_A_THREAD = 2**12
_BYTES_TO_ROUTE = 64  # for a row in a tree
_TREES_PER_WORD = 63  # flags that fit an int64


class LeftOutRows(NamedTuple):
    """The rows that one tree did not draw, and the leaves that they reach."""

    tree: int
    rows: Array  # (rows left out,)
    leaves: Array  # (rows left out,) counted through all the trees


class _Block(NamedTuple):
    """A span of consecutive training rows."""

    span: slice
    is_left_out: Callable[[int], Array]  # from a tree's number to a flag for each of the rows

    @property
    def size(self) -> int:
        return self.span.stop - self.span.start


class Bags:
    """A forest with its training data, which routes each tree's out-of-bag rows on one engine."""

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
        """Check that the forest has a bootstrap and was fitted on `X` and `y`."""
        forest.require_no_shards()
        require_bootstrap(forest.sampling.n_draws)
        rows, targets = forest.read_training_data(X, y, run.n_jobs)
        engine = fitting_engine(rows, None, forest.trees.n_trees, run.n_jobs)
        return cls(engine, forest, rows, targets, run.verbose)

    def blocks(self, row_bytes: int) -> Iterator[_Block]:
        """Yield all the rows, in blocks that keep to the memory limit at `row_bytes` a row."""
        n_rows = self.X.shape[0]
        limit = self.engine.memory_limit
        with progress(self.verbose, "Out of bag", len(self.seeds), "trees"):
            if n_rows * row_bytes <= limit:
                yield _Block(slice(0, n_rows), self._is_left_out)
                return
            # Drawing a tree's sample takes a pass over all the rows, so a stretch of many blocks
            # shares each drawing.
            n_words = math.ceil(len(self.seeds) / _TREES_PER_WORD)
            for stretch in spans(n_rows, _round_to_runs(limit // 2 // (8 * n_words))):
                yield from self._blocks_of(stretch, _round_to_runs(limit // 2 // row_bytes))

    def _is_left_out(self, tree: int) -> Array:
        return self.sampler.counts(self.seeds[tree]) == 0

    def _blocks_of(self, stretch: slice, block_size: int) -> Iterator[_Block]:
        """Yield the blocks of `stretch`. Its flags are drawn once, and kept as one bit a tree."""
        place = self.engine.place
        size = stretch.stop - stretch.start
        words = [place.zeros(size, place.xp.int64) for _ in self.seeds[::_TREES_PER_WORD]]
        for tree in range(len(self.seeds)):
            word, bit = divmod(tree, _TREES_PER_WORD)
            words[word] |= place.xp.astype(self._is_left_out(tree)[stretch], place.xp.int64) << bit

        def block_of(span: slice) -> _Block:
            def is_left_out(tree: int) -> Array:
                word, bit = divmod(tree, _TREES_PER_WORD)
                return words[word][span] & (1 << bit) != 0

            return _Block(slice(stretch.start + span.start, stretch.start + span.stop), is_left_out)

        yield from map(block_of, spans(size, block_size))
        words.clear()  # The caller may still hold the last block.

    def map_trees(
        self, block: _Block, function: Callable[[LeftOutRows], Result]
    ) -> Iterator[Result]:
        """Yield `function` of the rows of `block` that each tree left out, tree after tree."""
        engine = self.engine
        xp = engine.place.xp
        n_trees = len(self.seeds)
        n_threads = engine.n_threads if block.size > _ROWS_WORTH_A_THREAD else 1

        def of_tree(tree: int) -> Result:
            rows = xp.nonzero(block.is_left_out(tree))[0] + block.span.start
            roots = xp.zeros_like(rows) + self.trees.starts[tree : tree + 1]
            leaves = self.descend(tree, Descent(rows, roots))
            return function(LeftOutRows(tree, rows, leaves))

        def progress_in_trees(n_done: int) -> int:
            """Return the work done, in trees, once `n_done` trees have passed this block."""
            return (block.span.start * n_trees + block.size * n_done) // self.X.shape[0]

        wanted = n_threads * max(1, _ROWS_PER_THREAD // block.size)
        for group in spans(
            n_trees, min(wanted, engine.memory_limit // (_BYTES_TO_ROUTE * block.size))
        ):
            yield from thread_map(of_tree, range(group.start, group.stop), n_threads)
            advance(progress_in_trees(group.stop) - progress_in_trees(group.start))

    def descend(self, tree: int, descent: Descent) -> Array:
        """Return the leaves that training rows reach from given nodes of `tree`."""
        engine = self.engine
        if not isinstance(self.X, SparseTable):
            return engine.trees.descend(engine, self.routes, tree, self.X, descent)
        leaves = engine.place.zeros(descent.rows.shape[0], engine.place.xp.int64)
        step = engine.memory_limit // (16 * self.X.shape[1] * engine.n_threads)
        rows = self.X.take(descent.rows)
        for span, block in rows.with_data(as_float(rows.matrix.data)).dense_blocks(step):
            part = map_arrays(itemgetter(span), descent)._replace(
                rows=engine.place.arange(len(block))
            )
            leaves[span] = engine.trees.descend(engine, self.routes, tree, block, part)
        return leaves

    def predictions(self, values: Array) -> Array:
        """Turn (rows, classes) shares into classes. Numeric predictions stay as they are."""
        return namespace(values).argmax(values, axis=1) if self.targets.n_classes else values

    def errors(self, rows: Array, predictions: Array) -> Array:
        """Return the misclassification or the squared error of each of `rows`."""
        xp = namespace(rows)
        if self.targets.n_classes:
            return xp.astype(
                predictions != self.targets.classes[rows], self.engine.place.widest_float
            )
        return xp.mean((predictions - xp.take(self.targets.numbers, rows, axis=1).T) ** 2, axis=1)


def score_out_of_bag(forest: FittedForest, bags: Bags, data: Dataset, score: Any) -> OutOfBag:
    """Predict the training rows out of bag, and score those that some tree left out.

    The score is `score` if that is a function, and otherwise accuracy or R².
    """
    xp = namespace(data.X)
    is_float32 = forest.float32_will_do and float_dtype(data.X) == xp.float32
    # Numeric predictions are scored before they are rounded to float32.
    means, rows, error = bags.engine.leave(
        _mean_predictions(bags, is_float32 and forest.n_classes > 0)
    )
    if n_always_drawn := data.X.shape[0] - rows.shape[0]:
        warnings.warn(
            f"Some inputs do not have OOB scores: every tree drew {n_always_drawn:,} of the rows. "
            "Their predictions are NaN, and the score leaves them out. Raise n_estimators. With "
            "weights, heavy rows are drawn most, so the score can miss a whole class; "
            'class_weight="balanced_subsample" draws all rows alike.',
            stacklevel=caller_stacklevel(),
        )
    if forest.classes is not None:
        codes = data.y, xp.argmax(means, axis=1)
        pair = [decode_labels(forest.classes, values[rows]) for values in codes]
        found = call_back(score, *pair) if callable(score) else accuracy(*pair)
        return OutOfBag(means, float(found), error)
    shape = means.shape if forest.n_targets > 1 else (-1,)
    numbers = xp.astype(data.y, means.dtype, copy=False), means
    pair = [xp.take(xp.reshape(values, shape), rows, axis=0) for values in numbers]
    found = float(call_back(score, *pair) if callable(score) else r_squared(*pair))
    narrowed = xp.astype(means, xp.float32) if is_float32 else means
    return OutOfBag(xp.reshape(narrowed, shape), found, error)


def _mean_predictions(bags: Bags, is_float32: bool) -> tuple[Array, Array, float]:
    """Return the (rows, outputs) predictions, the rows that have one, and their mean error.

    A row that every tree drew gets NaN.
    """
    place = bags.engine.place
    xp = place.xp
    dtype = xp.float32 if is_float32 else place.widest_float
    means = place.zeros((bags.X.shape[0], n_values(bags.trees)), dtype)
    counted = []
    errors = []
    for votes in _Votes.by_block(bags):
        for _ in votes.add_trees():
            pass
        span = votes.block.span
        divisors = xp.where(votes.counts > 0, votes.counts, math.nan)[:, None]
        means[span, :] = xp.astype(votes.totals / divisors, dtype, copy=False)
        (rows,) = xp.nonzero(votes.counts > 0)
        counted.append(rows + span.start)
        errors.append(votes.errors(rows))
    rows = xp.concat(counted)
    if not rows.shape[0]:
        raise ValueError(NO_ROWS_LEFT_OUT)
    return means, rows, float(xp.sum(xp.concat(errors))) / rows.shape[0]


@dataclass(frozen=True, eq=False, repr=False)
class OobCurve(Report):
    """The out-of-bag error of the first trees.

    Attributes
    ----------
    n_trees : array of shape (trees,)
        1, 2, and so on.
    error : array of shape (trees,)
        Of so many trees together; NaN until a row has been out of bag.
    n_rows : array of shape (trees,)
        How many rows have been out of bag, and count.
    assessment : {"misclassification", "squared_error"}
        What the error is.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> curve = adm.RandomForestClassifier(20, random_state=0).fit(X, y).oob_curve(X, y)
    >>> curve.assessment
    'misclassification'
    >>> curve.error[-1].round(2).item()
    0.05
    """

    n_trees: Array
    error: Array
    n_rows: Array
    assessment: str

    def _columns(self) -> dict[str, Any]:
        return {"n_trees": self.n_trees, self.assessment: self.error, "n_rows": self.n_rows}


def error_curve(bags: Bags) -> OobCurve:
    """Return the out-of-bag error after each tree."""
    place = bags.engine.place
    xp = place.xp
    totals = [place.zeros(1, place.widest_float)] * len(bags.seeds)
    counted = [place.zeros(1, xp.int64)] * len(bags.seeds)
    for votes in _Votes.by_block(bags):
        n_runs = math.ceil(votes.block.size / _ROWS_PER_RUN)
        errors = place.zeros(n_runs * _ROWS_PER_RUN, place.widest_float)
        for tree, rows in enumerate(votes.add_trees()):
            add_at_distinct(errors, rows, -errors[rows])  # Clear the old errors exactly.
            add_at_distinct(errors, rows, votes.errors(rows))
            totals[tree] = _add_runs(totals[tree], errors)
            counted[tree] = counted[tree] + xp.count_nonzero(votes.counts)
    n_rows = xp.concat(counted)
    error = xp.concat(totals) / xp.where(n_rows > 0, xp.astype(n_rows, errors.dtype), math.nan)
    assessment = "misclassification" if bags.targets.n_classes else "squared_error"
    return bags.engine.leave(OobCurve(place.arange(1, len(totals) + 1), error, n_rows, assessment))


class _Votes:
    """The running sum of the out-of-bag predictions of a block of rows, and their number."""

    def __init__(self, bags: Bags, block: _Block) -> None:
        dtype = bags.trees.value.dtype
        self.bags = bags
        self.block = block
        self.totals = bags.engine.place.zeros((block.size, n_values(bags.trees)), dtype)
        self.counts = bags.engine.place.zeros(block.size, dtype)

    @classmethod
    def by_block(cls, bags: Bags) -> Iterator["_Votes"]:
        # The totals, a tree's votes, and the copies that adding or averaging them makes.
        row_bytes = 32 * n_values(bags.trees) + 32
        return (cls(bags, block) for block in bags.blocks(row_bytes))

    def add_trees(self) -> Iterator[Array]:
        """Add one tree after another, and yield the rows of the block that each one changed."""
        trees = self.bags.trees
        xp = namespace(trees.value)
        for _, rows, leaves in self.bags.map_trees(self.block, lambda left_out: left_out):
            rows = rows - self.block.span.start
            values = trees.shares.at(leaves) if trees.shares else gather(trees.values, leaves)
            add_at_distinct(self.totals, rows, values)
            add_at_distinct(self.counts, rows, xp.ones_like(rows, dtype=values.dtype))
            yield rows

    def errors(self, rows: Array) -> Array:
        """Return the errors of the mean predictions so far. Each of `rows` must have a vote."""
        means = namespace(rows).take(self.totals, rows, axis=0) / self.counts[rows][:, None]
        return self.bags.errors(rows + self.block.span.start, self.bags.predictions(means))


def _add_runs(total: Array, amounts: Array) -> Array:
    """Add `amounts` to the (1,) `total` run after run, so that blocks may end after any run."""
    xp = namespace(total)
    of_runs = xp.sum(xp.reshape(amounts, (-1, _ROWS_PER_RUN)), axis=1)
    return copy_of(xp.cumulative_sum(xp.concat([total, of_runs]))[-1:])


def _round_to_runs(n_rows: int) -> int:
    return max(1, n_rows // _ROWS_PER_RUN) * _ROWS_PER_RUN


def require_bootstrap(n_draws: int | None) -> None:
    if n_draws is None:
        raise ValueError("Out of bag estimation only available if bootstrap=True.")


def require_memory_for_predictions(place: Place, data: Dataset) -> None:
    n_rows = data.X.shape[0]
    n_bytes = 8 * n_rows * data.n_targets
    if data.classes is not None:
        n_bytes = n_rows * data.classes.shape[0] * place.xp.finfo(float_dtype(data.X)).bits // 8
    what = f"the out-of-bag predictions of {n_rows:,} rows"
    require_memory(place, n_bytes, what, "Pass oob_score=False, and call oob_curve for the error")

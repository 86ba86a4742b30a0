"""The rows of a fit, in memory or on Dask, behind one interface: a pass over blocks of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..._arrays import HOST, Array, Place, exact_matmul, map_arrays, namespace, place_of
from ..._arrays.selection import gather
from ..._arrays.sparse import SparseTable
from ..._data.dask_blocks import RowBlocks, as_dask, read_block
from ..._data.dask_tasks import fetch, merge_in_a_tree, once, task
from ..._data.dataset import Dataset
from ..._data.schema import Schema
from ..._engines.contract.linear_problems import Settings
from ..._model.links import read_offset
from ..._runtime.threads import even_spans, thread_fold
from ..model.fitting import LinearParameters, solve_rows
from ..model.on_dask import merge_factors
from ..model.reading import refuse_gaps, with_known_categories
from ..model.terms import Coding
from ..solver.parts import Part, Parts
from ..solver.solving import engine_for, solver_context
from .families import MULTINOMIAL, Family

# On the host, a block this large stays in cache between the two products of a pass.
_HOST_BLOCK_BYTES = 4 * 2**20
# The most copies of a block's terms, and of its raw scores, that a pass holds at once.
_COPIES_OF_TERMS, _COPIES_OF_SCORES = 3, 8

Summary = TypeVar("Summary")


class Block(NamedTuple):
    """Some rows, all of which have weight."""

    design: Array  # (rows, terms), dense or a `SparseTable`
    y: Array  # (rows,)
    weights: Array | None  # (rows,)
    offset: Array | None  # (rows, outputs)

    def take(self, rows: Any) -> "Block":
        """Select rows, by a slice or by their positions."""

        def of(part: Array) -> Array:
            if isinstance(part, SparseTable):
                return part.take(rows)
            return part[rows, ...] if isinstance(rows, slice) else gather(part, rows)

        return Block._make(None if part is None else of(part) for part in self)


class Scored(NamedTuple):
    """A block under some coefficients."""

    terms: Array  # (rows, terms), less the point; or a SciPy matrix
    raw: Array  # (outputs, rows)
    y: Array  # (outputs, rows)
    weights: Array  # (rows,)


class Predictor(NamedTuple):
    """All that turns coefficients into raw scores, and those into a loss."""

    family: Family
    fit_intercept: bool
    # (terms,): subtracted from each row, so that columns far from 0 keep their digits
    point: Array | None = None
    in_float32: bool = False  # whether the products with the design are taken in float32

    def score(self, block: Block, coefficients: Array) -> Scored:
        place = place_of(block.y)
        xp, wide = place.xp, place.widest_float
        if isinstance(block.design, SparseTable):
            terms = block.design.matrix
        else:
            terms = place.asarray(block.design, xp.float32 if self.in_float32 else wide)
            terms = terms if self.point is None else terms - place.asarray(self.point, terms.dtype)
        raw = self.linear_part(terms, coefficients)
        raw = raw if block.offset is None else raw + block.offset.T
        weights = place.full(raw.shape[1], 1.0, wide) if block.weights is None else block.weights
        return Scored(terms, raw, self.targets(block), weights)

    def linear_part(self, terms: Array, coefficients: Array) -> Array:
        """Return the (outputs, rows) raw scores without their offsets."""
        return times(coefficients[:, 1:], terms.T) + coefficients[:, :1]

    def targets(self, block: Block) -> Array:
        if self.family.name == MULTINOMIAL:
            return self.family.loss.targets(block.y)
        place = place_of(block.y)
        return place.asarray(block.y, place.widest_float)[None, :]

    def column_sums(self, by_row: Array, terms: Array) -> Array:
        """Multiply (outputs, rows) values by the design, led by the intercept's column."""
        xp = namespace(by_row)
        of_intercept = xp.sum(by_row, axis=1, keepdims=True) * float(self.fit_intercept)
        return xp.concat([of_intercept, times(by_row, terms)], axis=1)


def times(left: Array, terms: Array) -> Array:
    """Multiply by a block of the design in that block's precision, and return the left's dtype."""
    if hasattr(terms, "tocsr"):
        return left @ terms
    xp = namespace(left)
    product = exact_matmul(xp.astype(left, terms.dtype, copy=False), terms)
    return xp.astype(product, left.dtype, copy=False)


class Table(ABC):
    """The training rows. A function of a block gets its other arguments at the block's place."""

    place: Place  # of those arguments, and of the results
    n_rows: int  # at most
    n_terms: int
    values_per_row: float  # fewer than the terms if the design is sparse

    @abstractmethod
    def fold(
        self, summarize: Callable[..., Summary], merge: Callable[..., Summary], *arguments: Any
    ) -> Summary:
        """Merge, two at a time and in order, each block's `summarize(block, *arguments)`."""

    @abstractmethod
    def least_squares(self, working: Callable[..., tuple[Array, Array]], *arguments: Any) -> Part:
        """Fit the design to the targets and weights that `working(block, *arguments)` gives."""

    @abstractmethod
    def select(self, terms: Sequence[int]) -> "Table":
        """Return the table of only some terms."""

    def sum(self, summarize: Callable[..., tuple[Any, ...]], *arguments: Any) -> tuple[Any, ...]:
        return self.fold(summarize, _add_pairs, *arguments)

    def join(self, summarize: Callable[..., tuple[Array, ...]], *arguments: Any) -> list[Array]:
        """Join the blocks' arrays along their first axis."""
        found = self.fold(partial(_in_a_list, summarize), add, *arguments)
        return [self.place.xp.concat(parts) for parts in zip(*found, strict=True)]


def _add_pairs(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(map(add, first, second))


def _in_a_list(function: Callable[..., Any], *arguments: Any) -> list[Any]:
    return [function(*arguments)]


class Source(NamedTuple):
    """What turns a dataset into blocks."""

    family: Family
    coding: Coding
    parameters: LinearParameters

    def read(self, data: Dataset, offset: Any) -> Block:
        """Check the rows, drop those without weight, and code the others."""
        offset = read_offset("offset", offset, data.X, self.family.n_outputs)
        X = with_known_categories(data.X, data.weights, self.coding)
        refuse_gaps(X, data.schema, None)
        rows = Block(X, data.y, data.weights, offset)
        xp = namespace(X)
        if data.weights is not None and not xp.all(data.weights > 0):
            rows = rows.take(xp.nonzero(data.weights > 0)[0])
        if data.classes is None:
            self.family.require_targets("y", rows.y)
        return rows._replace(design=self.coding.design(rows.design))


class InMemory(Table):
    def __init__(self, rows: Block, source: Source) -> None:
        """Cut the rows into blocks. On the host those are NumPy's, whatever the caller's are."""
        self.source = source
        self.n_rows, self.n_terms = rows.design.shape
        shape = self.n_rows, self.n_terms * source.family.n_outputs
        self.engine = engine = engine_for(place_of(rows.y), shape, source.parameters.n_jobs)
        self.place, self.rows = engine.place, engine.enter(rows)
        self.values_per_row = self.n_terms
        if isinstance(rows.design, SparseTable):
            self.values_per_row = rows.design.matrix.nnz / self.n_rows
        n_outputs = source.family.n_outputs
        row_bytes = 8 * (_COPIES_OF_TERMS * self.values_per_row + _COPIES_OF_SCORES * n_outputs)
        n_rows = engine.memory_limit / (2 * engine.n_threads * row_bytes)
        if self.place.is_host:
            in_cache = _HOST_BLOCK_BYTES / (8 * (self.values_per_row + 4 * n_outputs))
            # A block's gradient must cost less to add up than to find.
            n_rows = min(n_rows, max(in_cache, 64 * self.n_terms / (self.values_per_row + 1)))
        n_threads = engine.n_threads if self.n_rows > n_rows else 1
        self.blocks = list(map(self.rows.take, even_spans(self.n_rows, int(n_rows), n_threads)))

    def fold(
        self, summarize: Callable[..., Summary], merge: Callable[..., Summary], *arguments: Any
    ) -> Summary:
        n_threads = self.engine.n_threads
        with solver_context(self.place, Settings(False, n_threads, 0)):
            return thread_fold(
                lambda block: summarize(block, *arguments), merge, self.blocks, n_threads
            )

    def least_squares(self, working: Callable[..., tuple[Array, Array]], *arguments: Any) -> Part:
        return self.factor(working, None, *arguments)[0]

    def factor(self, working: Callable[..., Any], earlier: Parts | None, *arguments: Any) -> Parts:
        """Do `least_squares`. `earlier` is as in `solve_rows`."""
        targets, weights = self.join(working, *arguments)
        schema = Schema.of_numbers(self.n_terms)
        data = Dataset(self.rows.design, schema, targets, None, weights)
        return solve_rows(data, Coding.learn(schema, True), self.source.parameters, earlier)[0]

    def select(self, terms: Sequence[int]) -> "InMemory":
        design, columns = self.rows.design, self.place.asarray(np.array(terms, np.int64))
        if isinstance(design, SparseTable):
            design = SparseTable(design.matrix[:, columns])
        else:
            design = self.place.xp.take(design, columns, axis=1)
        return InMemory(self.rows._replace(design=design), self.source)


@dataclass(eq=False)
class OnDask(Table):
    """Each pass is one computation, in which a task reads its block as a table in memory."""

    blocks: RowBlocks
    example: Dataset  # one row, with the schema and the classes
    source: Source
    terms: Sequence[int] | None = None  # those that are selected

    def __post_init__(self) -> None:
        self.place, self.n_rows = HOST, self.blocks.X.shape[0]
        terms = self.source.coding.terms if self.terms is None else self.terms
        self.n_terms = self.values_per_row = len(terms)

    def fold(
        self, summarize: Callable[..., Summary], merge: Callable[..., Summary], *arguments: Any
    ) -> Summary:
        return self._compute("fold", merge, summarize, merge, *arguments)

    def least_squares(self, working: Callable[..., tuple[Array, Array]], *arguments: Any) -> Part:
        options = {"fit_intercept": self.source.parameters.fit_intercept}
        merge = partial(merge_factors, options, np.zeros((1, self.n_terms), self.blocks.X.dtype))
        return self._compute("factor", merge, working, (), *arguments)[0]

    def select(self, terms: Sequence[int]) -> "OnDask":
        return replace(self, terms=terms)

    def times_weights(self, factors: np.ndarray) -> "OnDask":
        """Return the table with each row's weight multiplied by a factor."""
        X, weights = self.blocks.X, self.blocks.weights
        cut = as_dask("cv", factors).rechunk(X.chunks[:1])
        if weights is not None:  # Its blocks may be on a GPU.
            cut = weights.map_blocks(_times_beside, cut, dtype=float, meta=weights._meta)
        return replace(self, blocks=replace(self.blocks, weights=cut))

    def _compute(self, method: str, merge: Callable[..., Any], *arguments: Any) -> Any:
        """Call a method of `InMemory` on each block that has weight, and merge the results."""
        blocks = self.blocks
        source = self.source._replace(parameters=self.source.parameters._replace(n_jobs=None))
        shared = once([self.example, source, self.terms, method, arguments])
        pieces = blocks.pieces(blocks.X, blocks.y, blocks.weights, blocks.offset)
        parts = [task(_visit_block, shared, *piece[1:]) for piece in pieces]
        (found,) = fetch(merge_in_a_tree(_merge_lists, parts, once(merge)))
        if not found:
            raise ValueError("Every sample_weight is zero; at least one weight must be positive.")
        return found[0]


def _times_beside(weights: Array, factors: np.ndarray) -> Array:
    return weights * place_of(weights).asarray(factors, place_of(weights).widest_float)


def _visit_block(shared: list[Any], X: Array, y: Array, weights: Any, offset: Any) -> list[Any]:
    """Return a list of the block's result, which is empty if no row has weight."""
    example, source, terms, method, arguments = shared
    data = read_block(example.schema, example.task, X, y, weights)
    if data.weights is not None and not namespace(data.weights).any(data.weights > 0):
        return []
    table = InMemory(source.read(data, offset), source)
    table = table if terms is None else table.select(terms)
    return [getattr(table, method)(*map_arrays(table.place.asarray, arguments))]


def _merge_lists(merge: Callable[..., Any], *lists: list[Any]) -> list[Any]:
    found = [result for results in lists for result in results]
    return [reduce(merge, found)] if found else []

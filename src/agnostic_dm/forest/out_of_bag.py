"""Each tree predicts the rows that its bootstrap did not draw."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from .._arrays import Array, namespace
from .._arrays.scatter import add_at_distinct
from .._engines import Engine
from .._engines.trees.state import Targets
from .._progress import advance, progress
from .._report import Report
from .._threads import spans, thread_map
from ..tree.nodes import Trees, routes_of
from .sampling import Sampler

Result = TypeVar("Result")
# Rows that threads route before their results are added up, in the order of the trees.
_ROWS_PER_THREAD = 2**19
_ROWS_WORTH_A_THREAD = 2**12


class LeftOut(NamedTuple):
    tree: int
    rows: Array
    leaves: Array


@dataclass(frozen=True)
class Bags:
    """A forest with its training data, as an engine takes them."""

    engine: Engine
    trees: Trees
    seeds: list[int]
    sampler: Sampler
    X: Array  # floats, row after row
    targets: Targets
    verbose: Any

    def __post_init__(self) -> None:
        routes_of(self.engine, self.trees)  # before several threads ask for them

    @property
    def routes(self) -> Any:
        return routes_of(self.engine, self.trees)

    @property
    def values(self) -> Array:
        """(nodes, classes or targets)"""
        return self.engine.place.xp.reshape(self.trees.value, (self.trees.node_count, -1))

    def each(self, function: Callable[[LeftOut], Result]) -> Iterator[Result]:
        """Tree after tree."""
        engine, n_rows = self.engine, self.X.shape[0]
        xp, n_threads = engine.place.xp, engine.n_threads if n_rows > _ROWS_WORTH_A_THREAD else 1

        def of_tree(tree: int) -> Result:
            (rows,) = xp.nonzero(self.sampler.counts(self.seeds[tree]) == 0)
            roots = xp.zeros_like(rows) + self.trees._starts[tree : tree + 1]
            leaves = engine.primitives.descend(engine, self.routes, tree, self.X, rows, roots)
            result = function(LeftOut(tree, rows, leaves))
            advance(1)
            return result

        with progress(self.verbose, "Out of bag", len(self.seeds), "trees"):
            for group in spans(len(self.seeds), n_threads * max(1, _ROWS_PER_THREAD // n_rows)):
                yield from thread_map(of_tree, range(group.start, group.stop), n_threads)

    def verdicts(self, values: Array) -> Array:
        """The classes that (rows, outputs) values predict; numbers stay as they are."""
        return namespace(values).argmax(values, axis=1) if self.targets.n_classes else values

    def errors(self, rows: Array, verdicts: Array) -> Array:
        """(rows,): misclassification or squared error."""
        xp = namespace(rows)
        if self.targets.n_classes:
            return xp.astype(verdicts != self.targets.classes[rows], self.engine.place.widest_float)
        return xp.mean((verdicts - xp.take(self.targets.numbers, rows, axis=1).T) ** 2, axis=1)


class Votes:
    """The sum of each row's out-of-bag predictions so far, and their number."""

    def __init__(self, bags: Bags) -> None:
        place, self.bags = bags.engine.place, bags
        self.totals = place.zeros((bags.X.shape[0], bags.values.shape[1]), bags.values.dtype)
        self.counts = place.zeros(bags.X.shape[0], bags.values.dtype)

    def take_in(self) -> Iterator[Array]:
        """Yields the rows that each tree has changed."""
        xp, values = self.bags.engine.place.xp, self.bags.values
        for rows, found in self.bags.each(
            lambda out: (out.rows, xp.take(values, out.leaves, axis=0))
        ):
            add_at_distinct(self.totals, rows, found)
            add_at_distinct(self.counts, rows, xp.ones_like(found[:, 0]))
            yield rows


def predict_out_of_bag(bags: Bags) -> tuple[Array, Array, float]:
    """The mean predictions, NaN for a row in every bag; the other rows; and their mean error."""
    xp, votes = bags.engine.place.xp, Votes(bags)
    for _ in votes.take_in():
        pass
    means = votes.totals / xp.where(votes.counts > 0, votes.counts, math.nan)[:, None]
    (rows,) = xp.nonzero(votes.counts > 0)
    total = float(xp.sum(bags.errors(rows, bags.verdicts(xp.take(means, rows, axis=0)))))
    return means, rows, total / (rows.shape[0] or math.nan)


@dataclass(frozen=True, eq=False, repr=False)
class OobCurve(Report):
    """The out-of-bag error of the first trees.

    Attributes
    ----------
    n_trees, error
    n_rows
        How many rows have been out of bag, and count.
    assessment : {"misclassification", "squared_error"}
    """

    n_trees: Array
    error: Array
    n_rows: Array
    assessment: str

    def _columns(self) -> dict[str, Any]:
        return {"n_trees": self.n_trees, self.assessment: self.error, "n_rows": self.n_rows}


def error_curve(bags: Bags) -> OobCurve:
    place, votes = bags.engine.place, Votes(bags)
    xp, errors, totals, counted = place.xp, place.xp.zeros_like(votes.counts), [], []
    for rows in votes.take_in():
        means = xp.take(votes.totals, rows, axis=0) / votes.counts[rows][:, None]
        add_at_distinct(errors, rows, -errors[rows])  # Exactly 0, however large it was.
        add_at_distinct(errors, rows, bags.errors(rows, bags.verdicts(means)))
        totals.append(xp.sum(errors))
        counted.append(xp.count_nonzero(votes.counts))
    n_rows = xp.stack(counted)
    error = xp.stack(totals) / xp.where(n_rows > 0, xp.astype(n_rows, errors.dtype), math.nan)
    assessment = "misclassification" if bags.targets.n_classes else "squared_error"
    return OobCurve(place.arange(1, len(totals) + 1), error, n_rows, assessment)

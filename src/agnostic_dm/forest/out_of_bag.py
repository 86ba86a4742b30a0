"""Each tree predicts the rows that its bootstrap did not draw."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from .._arrays import Array, call_back, float_dtype, namespace
from .._arrays.dtypes import in_row_order
from .._arrays.scatter import add_at_distinct
from .._data.dataset import Dataset
from .._data.targets import decode_labels
from .._engines import Engine
from .._engines.contract.trees.state import Descent, Targets
from .._model.report import Report
from .._model.rows import Run
from .._model.scoring import r_squared
from .._runtime.progress import advance, progress
from .._runtime.threads import spans, thread_map
from ..metrics import accuracy
from ..tree.fitted.nodes import routes_of
from ..tree.growing.training import fitting_engine
from .model import FittedForest, OutOfBag

Result = TypeVar("Result")
# Rows that threads route before their results are added up, in the order of the trees.
_ROWS_PER_THREAD = 2**19
_ROWS_WORTH_A_THREAD = 2**12
NONE_LEFT_OUT = "Every tree drew every row. Grow more trees, or lower max_samples."


class LeftOut(NamedTuple):
    tree: int
    rows: Array
    leaves: Array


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

    def each(self, function: Callable[[LeftOut], Result]) -> Iterator[Result]:
        """Tree after tree."""
        engine = self.engine
        n_rows = self.X.shape[0]
        xp = engine.place.xp
        n_threads = engine.n_threads if n_rows > _ROWS_WORTH_A_THREAD else 1

        def of_tree(tree: int) -> Result:
            (rows,) = xp.nonzero(self.sampler.counts(self.seeds[tree]) == 0)
            roots = xp.zeros_like(rows) + self.trees.starts[tree : tree + 1]
            leaves = engine.trees.descend(engine, self.routes, tree, self.X, Descent(rows, roots))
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
        values = bags.trees.values
        self.bags = bags
        self.totals = bags.engine.place.zeros((bags.X.shape[0], values.shape[1]), values.dtype)
        self.counts = bags.engine.place.zeros(bags.X.shape[0], values.dtype)

    def take_in(self) -> Iterator[Array]:
        """Yields the rows that each tree has changed."""
        values = self.bags.trees.values
        xp = namespace(values)
        votes = self.bags.each(lambda out: (out.rows, xp.take(values, out.leaves, axis=0)))
        for rows, found in votes:
            add_at_distinct(self.totals, rows, found)
            add_at_distinct(self.counts, rows, xp.ones_like(found[:, 0]))
            yield rows


def require_bootstrap(n_draws: int | None) -> None:
    if n_draws is None:
        raise ValueError("Out of bag estimation is only available if bootstrap=True.")


def score_out_of_bag(forest: FittedForest, bags: Bags, data: Dataset, score: Any) -> OutOfBag:
    """By `score` if that is a function, over the rows that some tree left out."""
    means, rows, error = bags.engine.leave(_predict(bags))
    xp = namespace(means)
    narrowed = xp.astype(means, float_dtype(data.X)) if forest.float32_will_do else means
    if forest.classes is not None:
        codes = data.y, xp.argmax(narrowed, axis=1)
        pair = [decode_labels(forest.classes, values[rows]) for values in codes]
        found = call_back(score, *pair) if callable(score) else accuracy(*pair)
        return OutOfBag(narrowed, float(found), error)
    shape = means.shape if forest.n_targets > 1 else (-1,)
    numbers = xp.astype(data.y, means.dtype), means
    pair = [xp.take(xp.reshape(values, shape), rows, axis=0) for values in numbers]
    found = call_back(score, *pair) if callable(score) else r_squared(*pair)
    return OutOfBag(xp.reshape(narrowed, shape), float(found), error)


def _predict(bags: Bags) -> tuple[Array, Array, float]:
    """The mean predictions, NaN for a row in every bag; the other rows; and their mean error."""
    xp = bags.engine.place.xp
    votes = Votes(bags)
    for _ in votes.take_in():
        pass
    means = votes.totals / xp.where(votes.counts > 0, votes.counts, math.nan)[:, None]
    (rows,) = xp.nonzero(votes.counts > 0)
    if not rows.shape[0]:
        raise ValueError(NONE_LEFT_OUT)
    total = float(xp.sum(bags.errors(rows, bags.verdicts(xp.take(means, rows, axis=0)))))
    return means, rows, total / rows.shape[0]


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
    place = bags.engine.place
    xp = place.xp
    votes = Votes(bags)
    errors = xp.zeros_like(votes.counts)
    totals = []
    counted = []
    for rows in votes.take_in():
        means = xp.take(votes.totals, rows, axis=0) / votes.counts[rows][:, None]
        add_at_distinct(errors, rows, -errors[rows])  # Exactly 0, however large it was.
        add_at_distinct(errors, rows, bags.errors(rows, bags.verdicts(means)))
        totals.append(xp.sum(errors))
        counted.append(xp.count_nonzero(votes.counts))
    n_rows = xp.stack(counted)
    error = xp.stack(totals) / xp.where(n_rows > 0, xp.astype(n_rows, errors.dtype), math.nan)
    assessment = "misclassification" if bags.targets.n_classes else "squared_error"
    return bags.engine.leave(OobCurve(place.arange(1, len(totals) + 1), error, n_rows, assessment))

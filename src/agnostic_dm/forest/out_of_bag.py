"""Each tree predicts the rows that its bootstrap did not draw."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .._arrays import Array, Place, call_back, copy_of, float_dtype, namespace, require_memory
from .._arrays.scatter import add_at_distinct
from .._data.dataset import Dataset
from .._data.targets import decode_labels
from .._model.report import Report
from .._model.scoring import r_squared
from .._runtime.callers import caller_stacklevel
from ..metrics import accuracy
from .bags import NONE_LEFT_OUT, ROWS_PER_RUN, Bags, Block
from .model import FittedForest, OutOfBag


class Votes:
    """For a block of rows: the sum of their out-of-bag predictions so far, and their number."""

    def __init__(self, bags: Bags, block: Block) -> None:
        values = bags.trees.values
        self.bags = bags
        self.block = block
        self.totals = bags.engine.place.zeros((block.size, values.shape[1]), values.dtype)
        self.counts = bags.engine.place.zeros(block.size, values.dtype)

    @classmethod
    def by_block(cls, bags: Bags) -> Iterator["Votes"]:
        # The totals, a tree's votes, and the copies that adding or averaging them makes.
        row_bytes = 32 * bags.trees.values.shape[1] + 32
        return (cls(bags, block) for block in bags.blocks(row_bytes))

    def take_in(self) -> Iterator[Array]:
        """Yields the rows that each tree has changed, counted from the block's start."""
        values = self.bags.trees.values
        xp = namespace(values)
        for _, rows, leaves in self.bags.each(self.block, lambda left_out: left_out):
            rows = rows - self.block.span.start
            add_at_distinct(self.totals, rows, xp.take(values, leaves, axis=0))
            add_at_distinct(self.counts, rows, xp.ones_like(rows, dtype=values.dtype))
            yield rows

    def errors(self, rows: Array) -> Array:
        """Of some rows that have votes."""
        means = namespace(rows).take(self.totals, rows, axis=0) / self.counts[rows][:, None]
        return self.bags.errors(rows + self.block.span.start, self.bags.verdicts(means))


def require_memory_for_predictions(place: Place, data: Dataset) -> None:
    n_rows = data.X.shape[0]
    n_bytes = 8 * n_rows * data.n_targets
    if data.classes is not None:
        n_bytes = n_rows * data.classes.shape[0] * place.xp.finfo(float_dtype(data.X)).bits // 8
    what = f"the out-of-bag predictions of {n_rows:,} rows"
    require_memory(place, n_bytes, what, "Pass oob_score=False, and call oob_curve for the error")


def score_out_of_bag(forest: FittedForest, bags: Bags, data: Dataset, score: Any) -> OutOfBag:
    """By `score` if that is a function, over the rows that some tree left out."""
    xp = namespace(data.X)
    is_narrow = forest.float32_will_do and float_dtype(data.X) == xp.float32
    # Numbers are scored before they are narrowed.
    means, rows, error = bags.engine.leave(_predict(bags, is_narrow and forest.n_classes > 0))
    if n_always_drawn := data.X.shape[0] - rows.shape[0]:
        warnings.warn(
            f"Some inputs do not have OOB scores: every tree drew {n_always_drawn:,} of the rows. "
            "Their predictions are NaN, and the score leaves them out. Raise n_estimators.",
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
    narrowed = xp.astype(means, xp.float32) if is_narrow else means
    return OutOfBag(xp.reshape(narrowed, shape), found, error)


def _predict(bags: Bags, is_narrow: bool) -> tuple[Array, Array, float]:
    """The mean predictions, NaN for a row in every bag; the other rows; and their mean error."""
    place = bags.engine.place
    xp = place.xp
    dtype = xp.float32 if is_narrow else place.widest_float
    means = place.zeros((bags.X.shape[0], bags.trees.values.shape[1]), dtype)
    counted = []
    errors = []
    for votes in Votes.by_block(bags):
        for _ in votes.take_in():
            pass
        span = votes.block.span
        divisors = xp.where(votes.counts > 0, votes.counts, math.nan)[:, None]
        means[span, :] = xp.astype(votes.totals / divisors, dtype, copy=False)
        (rows,) = xp.nonzero(votes.counts > 0)
        counted.append(rows + span.start)
        errors.append(votes.errors(rows))
    rows = xp.concat(counted)
    if not rows.shape[0]:
        raise ValueError(NONE_LEFT_OUT)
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
    place = bags.engine.place
    xp = place.xp
    totals = [place.zeros(1, place.widest_float)] * len(bags.seeds)
    counted = [place.zeros(1, xp.int64)] * len(bags.seeds)
    for votes in Votes.by_block(bags):
        n_runs = math.ceil(votes.block.size / ROWS_PER_RUN)
        errors = place.zeros(n_runs * ROWS_PER_RUN, place.widest_float)
        for tree, rows in enumerate(votes.take_in()):
            add_at_distinct(errors, rows, -errors[rows])  # Exactly 0, however large it was.
            add_at_distinct(errors, rows, votes.errors(rows))
            totals[tree] = _add_runs(totals[tree], errors)
            counted[tree] = counted[tree] + xp.count_nonzero(votes.counts)
    n_rows = xp.concat(counted)
    error = xp.concat(totals) / xp.where(n_rows > 0, xp.astype(n_rows, errors.dtype), math.nan)
    assessment = "misclassification" if bags.targets.n_classes else "squared_error"
    return bags.engine.leave(OobCurve(place.arange(1, len(totals) + 1), error, n_rows, assessment))


def _add_runs(total: Array, amounts: Array) -> Array:
    """(1,): run after run, so that it does not matter where blocks end."""
    xp = namespace(total)
    of_runs = xp.sum(xp.reshape(amounts, (-1, ROWS_PER_RUN)), axis=1)
    return copy_of(xp.cumulative_sum(xp.concat([total, of_runs]))[-1:])

"""Early stopping: its settings, and the monitor that scores the model after each round."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import _safe_indexing

from ..._arrays import Array, is_array, namespace, place_of, to_numpy
from ..._arrays.elementwise import unit_of
from ..._arrays.hashing import one_from_each_stretch
from ..._arrays.selection import gather
from ..._data.dataset import Dataset
from ..._engines import Engine
from ..._engines.contract.tree_state import Routes
from ..._model.averages import mean, total
from ..._model.fitted import Encoded
from ..._model.losses import Loss, ScoredRows
from ..._runtime.parameters import (
    bad_parameter,
    check_flag,
    check_integer,
    check_real,
    is_integer,
    is_real,
)
from ..._runtime.progress import unreported
from ..fitted.nodes import Trees, as_routes, join_trees
from ..fitted.predicting import RawScores
from .model import FittedBoosting, History
from .parameters import BoostingParameters
from .rounds import Boosted, Booster, add_steps
from .tables import subset

_MOST_ROWS_WITHOUT_STOPPING = 10_000  # under "auto"
_MOST_TRAINING_ROWS_FOR_A_SCORER = 10_000


class Stopping(NamedTuple):
    """The checked settings of early stopping."""

    is_on: bool
    n_held_out: int  # of the rows of `X`
    patience: int
    tolerance: float

    @classmethod
    def of(cls, parameters: BoostingParameters, n_rows: int, *, has_validation: bool) -> "Stopping":
        """Check the parameters. `n_rows` counts the rows that have weight."""
        choice = parameters.early_stopping
        if isinstance(choice, str):
            if choice != "auto":
                raise bad_parameter("early_stopping", choice, '"auto", True or False')
            choice = has_validation or n_rows > _MOST_ROWS_WITHOUT_STOPPING
        is_on = check_flag("early_stopping", choice)
        if has_validation and not is_on:
            raise ValueError(
                "X_val and y_val are passed to fit while early_stopping is False. Set it to "
                '"auto" or True, or leave them out.'
            )
        n_held_out = (
            _held_out_count(parameters.validation_fraction, n_rows) * is_on * (not has_validation)
        )
        if n_held_out >= n_rows:
            raise ValueError(
                f"validation_fraction={parameters.validation_fraction!r} holds out all of the "
                f"{n_rows} samples. Lower it, or set early_stopping=False."
            )
        patience = check_integer("n_iter_no_change", parameters.n_iter_no_change, 1)
        return cls(is_on, n_held_out, patience, check_real("tol", parameters.tol, 0))

    def is_due(self, scores: tuple[float, ...], starting_size: float) -> bool:
        """Whether to stop: none of the last `patience` scores beats the score just before them.

        The tolerance is a share of `starting_size`, so that the units of y do not matter. That is
        the size of the score before the first round; see `Monitor.starting_size`.
        """
        reference, *later = scores[-self.patience - 1 :]
        has_risen = any(score > reference + self.tolerance * starting_size for score in later)
        return len(later) == self.patience and not has_risen


def _held_out_count(size: Any, n_rows: int) -> int:
    if size is None:
        return 0
    if is_integer(size) and size >= 1:
        return int(size)
    if is_real(size) and 0 < size < 1:
        return math.ceil(size * n_rows)
    raise bad_parameter("validation_fraction", size, "None, a share in (0, 1), or a number of rows")


class Scorer(NamedTuple):
    score: Callable[[FittedBoosting, Any, Array, Array | None], float]  # of X, y and the weights
    # True for a caller's function, which gets rows of X as passed to `fit`, and the trees so far.
    # Other scorers only need predictions, which come from the raw scores that the fit keeps.
    reads_rows: bool


class Part(NamedTuple):
    """Some rows of a table that was passed to `fit`."""

    X: Any  # the whole table, as the caller holds it
    data: Dataset  # the whole table, converted to arrays
    positions: Array  # of the rows in both
    rows: ScoredRows


class _Scoring(NamedTuple):
    """A score is the (1,) array that `measure` returns, over the divisor."""

    measure: Callable[[], Array]
    divisor: float


class Monitor:
    """Keeps the scores by round. It starts from a model without rounds.

    Without a scorer, a score is minus the mean loss. The sums of losses stay on the device until
    `is_due` reads them.
    """

    def __init__(
        self,
        model: FittedBoosting,
        engine: Engine,
        loss: Loss,
        scorer: Scorer | None,
        training: Part,
        held_out: Part | None,
    ) -> None:
        self.model, self.engine, self.loss, self.scorer = model, engine, loss, scorer
        self.history = model.history
        self._rounds: list[Trees] = []
        self._held_out = held_out
        self._held_out_X: Array = None
        self._scorings = [self._scoring(training, _MOST_TRAINING_ROWS_FOR_A_SCORER)]
        if held_out:
            self._held_out_X = engine.enter(subset(held_out.data, held_out.positions).X)
            self._scorings.append(self._scoring(held_out, held_out.positions.shape[0]))
        self._unread: list[Array] = []  # for each round, a (1,) array from each scoring
        self._score()
        self._catch_up()
        # What `tol` is a share of. A loss is counted from that of a perfect prediction.
        parts = [training.rows, held_out.rows] if held_out else [training.rows]
        perfect = tuple(
            0.0 if scorer else -mean(loss.least_values(targets), weights)
            for targets, weights, _ in parts
        )
        self.starting_size = abs(perfect[-1] - self.history.watched[0])
        if loss.link == "log" and not scorer:
            self.history = self.history._replace(perfect=perfect)

    def add_round(self, booster: Booster, boosted: Boosted) -> None:
        """Score one more round. The training rows' raw scores must already hold its steps."""
        if boosted.losses:
            self._unread += boosted.losses
            return
        if self._held_out:
            self._step_held_out(booster.routes([boosted.grown]), boosted.grown.steps)
        if self.scorer and self.scorer.reads_rows:
            self._extend_model(self.engine.leave(booster.as_trees([boosted])))
        self._score()

    def add_earlier_round(self, trees: Trees) -> None:
        """Do the same for a round of the model that a warm start continues."""
        if self._held_out:
            self._step_held_out(*self.engine.enter((as_routes(trees), trees.values[:, 0])))
        if self.scorer and self.scorer.reads_rows:
            self._extend_model(trees)
        self._score()
        self._catch_up()

    def is_due(self, stopping: Stopping, n_earlier: int) -> bool:
        """Add the unread scores to the history until it is time to stop. Return whether it is."""
        return any(
            stopping.is_due(history.watched[n_earlier:], self.starting_size)
            for history in self._read()
        )

    def _catch_up(self) -> None:
        *_, self.history = self._read()

    def _read(self) -> Iterator[History]:
        """Fetch the unread scores in one wait, and add them to the history a round at a time."""
        sums = to_numpy(namespace(self._unread[0]).concat(self._unread)).astype(float)
        self._unread = []
        divisors = [scoring.divisor for scoring in self._scorings]
        for scores in (sums.reshape(-1, len(divisors)) / divisors).tolist():
            if math.isnan(scores[-1]):
                raise ValueError(
                    "The score for early stopping is NaN. Hold out more rows, or change scoring."
                )
            name, training, validation, perfect = self.history
            training, validation = (*training, scores[0]), (*validation, *scores[1:])
            self.history = History(name, training, validation, perfect)
            yield self.history

    def _step_held_out(self, routes: Routes, steps: Array) -> None:
        """Add the steps of the leaves that the held-out rows reach to their raw scores."""
        assert self._held_out
        add_steps(self.engine, routes, steps, self._held_out_X, self._held_out.rows.raw)

    def _extend_model(self, trees: Trees) -> None:
        self._rounds.append(trees)
        self.model = replace(self.model, trees=join_trees(self._rounds))

    def _score(self) -> None:
        with unreported():
            self._unread += [scoring.measure() for scoring in self._scorings]

    def _scoring(self, part: Part, most_rows: int) -> _Scoring:
        """Return the way to score the present model on the part."""
        if (scorer := self.scorer) is None:
            return _loss_scoring(self.loss, part.rows)
        n_rows = part.positions.shape[0]
        sampled = one_from_each_stretch(self.model.place, n_rows, min(n_rows, most_rows))
        positions = gather(part.positions, sampled)
        _, _, y, _, weights = subset(part.data, positions)
        if scorer.reads_rows:
            X = _take_rows(part.X, positions)
            return _Scoring(lambda: np.array([scorer.score(self.model, X, y, weights)]), 1.0)

        def score() -> np.ndarray:
            # `leave` converts to the caller's array library. The model's `predict` takes the
            # wrapped raw scores in place of X, and only applies the inverse link.
            raw = gather(self.engine.leave(part.rows.raw).T, sampled)
            return np.array([scorer.score(self.model, Encoded(RawScores(raw)), y, weights)])

        return _Scoring(score, 1.0)


def _loss_scoring(loss: Loss, rows: ScoredRows) -> _Scoring:
    """Score by minus the mean loss of the rows' present raw scores."""
    rows = with_unit_weights(rows)
    losses = weighted_losses(loss, rows)
    weight = rows.raw.shape[1] if rows.weights is None else float(total(rows.weights)[0])
    return _Scoring(lambda: total(losses()), -weight)


def with_unit_weights(rows: ScoredRows) -> ScoredRows:
    """Scale the weights to about 1, so that their products with losses cannot overflow."""
    if rows.weights is None:
        return rows
    return rows._replace(weights=rows.weights / unit_of(rows.weights))


def weighted_losses(loss: Loss, rows: ScoredRows) -> Callable[[], Array]:
    """Return a function that gives each row's weighted loss, at its raw score of that time.

    A held-out row can leave the domain of a caller's loss. It then counts with its starting loss.
    """
    xp = namespace(rows.raw)
    at_first = loss.checked_values(rows.raw, rows.targets)

    def losses() -> Array:
        values = loss.values(rows.raw, rows.targets)
        values = xp.where(xp.isfinite(values), values, at_first)
        return values if rows.weights is None else values * rows.weights

    return losses


def _take_rows(X: Any, positions: Array) -> Any:
    if is_array(X):
        return gather(X, place_of(X).asarray(positions))
    return _safe_indexing(X.tocsr() if hasattr(X, "tocsr") else X, to_numpy(positions))

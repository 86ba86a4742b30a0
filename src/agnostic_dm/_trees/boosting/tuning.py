"""Boosting that tunes itself: the mean of the models of a cross-validation's folds.

Sizes of tree are tried from the largest down. Large trees finish in few rounds, and their loss then
lets small ones, which may take thousands, give up early.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..._arrays import Array, place_of, to_numpy
from ..._arrays.elementwise import unit_of
from ..._arrays.selection import gather
from ..._data.class_weights import weigh_classes
from ..._data.dataset import Dataset, Task, read_dataset
from ..._data.schema import Schema
from ..._engines import Engine
from ..._model.averages import mean
from ..._model.folds import folds
from ..._model.level_ranks import Ranking, columns_to_rank, folds_of
from ..._model.links import read_offset
from ..._model.losses import Loss
from ..._runtime.parameters import bad_parameter, check_integer, is_integer
from ..._runtime.progress import progress
from ..binning.features import bin_features
from ..fitted.model import Combination
from ..fitted.nodes import Trees, join_trees
from ..fitted.targets import is_weighted
from ..growing.parameters import read_max_bins, read_seed
from .fitting import bare_roots, engine_for
from .parameters import BoostingParameters, read_loss, read_rules
from .tables import Given, best_baseline, evidence_in, rows_with_weight, scored_rows
from .tuned import Trial, TunedBoosting, best_of
from .validation import Fold, boost_folds

# The mean of the folds overfits later than each fold does, so it keeps this many times their
# rounds.
_MORE_ROUNDS = 1.2
_SECONDS_BEFORE_A_BAR = 5.0
# The names of the losses that are half of what people know by that name.
_DOUBLED = {
    "squared_error": "squared_error",
    "poisson": "deviance",
    "gamma": "deviance",
    "tweedie": "deviance",
}


class Splitting(NamedTuple):
    """How the rows are dealt into folds, as the caller gave it."""

    cv: Any
    groups: Any


def tune_boosting(
    kind: str | None, given: Given, splitting: Splitting, parameters: BoostingParameters
) -> TunedBoosting:
    """Cross-validate some sizes of tree, and join the folds' trees under the best of them."""
    sizes = _read_sizes(parameters.max_leaf_nodes)
    check_integer("max_iter", parameters.max_iter, 1)
    data = _read(kind, given, parameters)
    search = _Search(
        data,
        given.offset,
        _rows_of_folds(data, splitting),
        parameters._replace(max_leaf_nodes=sizes[0]),
    )
    is_auto = isinstance(parameters.verbose, str) and parameters.verbose == "auto"
    delay = _SECONDS_BEFORE_A_BAR if is_auto else 0
    # Most runs stop long before `max_iter`, so the bar has no total and promises no time.
    with progress(is_auto or parameters.verbose, "Tuning", None, "rounds", delay):
        for size in sizes:
            search.try_size(size)
    return search.model()


class _Search:
    """The folds, the sizes that were tried on them, and the trees of the best."""

    def __init__(
        self, data: Dataset, offset: Any, pairs: list[list[Array]], parameters: BoostingParameters
    ) -> None:
        self.data, self.parameters = data, parameters
        self.most_rounds = int(parameters.max_iter)
        self.engine = engine_for(data, self.most_rounds * len(pairs), parameters, len(pairs))
        self.loss = read_loss(parameters, data, self.engine.boosting)
        self.loss_name = parameters.loss if isinstance(parameters.loss, str) else "loss"
        self.n_rows = max(fitted.shape[0] for fitted, _ in pairs)
        self.rules = read_rules(parameters, data, self.n_rows, read_seed(parameters.random_state))
        offset = read_offset("offset", offset, data.X, self.loss.n_outputs)
        self.schema, self.baseline, self.folds = _read_folds(
            self.engine, data, offset, self.loss, pairs, parameters.max_bins
        )
        self.trials: list[Trial] = []
        self.n_rounds = 0
        self.trees: list[Trees] = []  # of each fold

    @property
    def best(self) -> Trial:
        return best_of(self.trials)

    def try_size(self, max_leaves: int) -> None:
        """Boost all the folds, and keep their trees if no size has done better."""
        setting = self.parameters._replace(max_leaf_nodes=max_leaves)
        rules = read_rules(setting, self.data, self.n_rows, self.rules.seed)
        factor = 2 if self.loss_name in _DOUBLED else 1
        to_beat = self.best.least_loss / factor if self.trials else np.inf
        with np.errstate(over="ignore", invalid="ignore"):
            run = boost_folds(self.engine, self.folds, self.loss, rules, self.most_rounds, to_beat)
        trial = Trial(max_leaves, run.rounds, tuple(factor * loss for loss in run.losses))
        self.trials.append(trial)
        if self.best is trial:
            self.n_rounds = trial.rounds[: 1 + round(_MORE_ROUNDS * trial.best)][-1]
            self.trees = run.trees(self.n_rounds) if self.n_rounds else []

    def model(self) -> TunedBoosting:
        """Return the mean of the folds' models under the best size."""
        engine, data, rows = self.engine, self.data, self.folds[0].training
        trees = bare_roots(engine, rows, data.X.shape[1])
        if self.trees:
            joined = join_trees(self.trees)
            trees = engine.leave(replace(joined, value=joined.value * (1 / len(self.folds))))
        return TunedBoosting(
            schema=self.schema,
            engine=engine.at_work,
            classes=data.classes,
            trees=trees,
            combination=Combination(1, self.baseline, self.loss.link, self.loss.n_outputs),
            seed=self.rules.seed,
            n_rows=rows_with_weight(data).shape[0],
            max_features=self.rules.max_features,
            float32_will_do=data.classes is not None or data.y.dtype == engine.home.xp.float32,
            weighted=is_weighted(data.weights),
            trials=tuple(self.trials),
            n_rounds=self.n_rounds,
            assessment=_DOUBLED.get(self.loss_name, self.loss_name),
        )


def _read_sizes(value: Any) -> list[int]:
    """Return the candidates for the most leaves of a tree, the largest first."""
    sizes = list(value) if np.iterable(value) else [value]
    if not sizes or not all(is_integer(size) and size >= 2 for size in sizes):
        raise bad_parameter("max_leaf_nodes", value, "an integer of 2 or more, or a list of them")
    return sorted(set(map(int, sizes)), reverse=True)


def _read(kind: str | None, given: Given, parameters: BoostingParameters) -> Dataset:
    """Read the data, with weights whose mean is 1, so that their unit cannot change the penalty."""
    data = read_dataset(*given[:3], Task(kind), parameters.reading)
    data = weigh_classes(data, parameters.class_weight, by_weight=False)
    if data.weights is None:
        return data
    weights = data.weights / unit_of(data.weights)
    return data._replace(
        weights=weights * (1 / mean(gather(weights, rows_with_weight(data)), None))
    )


def _read_folds(
    engine: Engine,
    data: Dataset,
    offset: Array | None,
    loss: Loss,
    pairs: list[list[Array]],
    max_bins: Any,
) -> tuple[Schema, tuple[float, ...], list[Fold]]:
    """Bin each fold's rows. Return the schema, with its ranked levels, the baseline and the folds.

    All the folds share one order of the levels, so that their trees can be joined. But a row's
    position in that order follows from the targets of its fold's training rows alone.
    """
    columns, everything = columns_to_rank(data.schema), rows_with_weight(data)
    all_rows = scored_rows(engine, loss, data, offset, everything)
    baseline = best_baseline(loss, all_rows, has_offset=offset is not None)
    all_rows = all_rows.shifted(baseline)
    ranking = Ranking(data.schema, evidence_in(engine, data.X, columns, everything, all_rows, loss))
    found = []
    for fitted, others in pairs:
        training, held_out = (
            scored_rows(engine, loss, data, offset, rows).shifted(baseline)
            for rows in (fitted, others)
        )
        recode = ranking.within(evidence_in(engine, data.X, columns, fitted, training, loss))
        X = recode(gather(data.X, fitted), folds_of(engine.home.arange(fitted.shape[0])))
        n_bins = read_max_bins(max_bins, X.shape[0])
        bins = bin_features(engine, engine.enter(X), n_bins, ranking.schema.n_nominal_categories)
        found.append(Fold(bins, training, held_out, engine.enter(recode(gather(data.X, others)))))
    return ranking.schema, baseline, found


def _rows_of_folds(data: Dataset, splitting: Splitting) -> list[list[Array]]:
    """Return each fold's rows with weight: those to fit, and those to hold out."""
    place = place_of(data.X)
    n_rows = data.X.shape[0]
    has_weight = np.ones(n_rows, bool) if data.weights is None else to_numpy(data.weights > 0)
    classes = None if data.classes is None else to_numpy(data.y)
    pairs = [
        [place.asarray(np.repeat(np.arange(n_rows), times * has_weight)) for times in pair]
        for pair in folds(splitting.cv, has_weight, classes, splitting.groups)
    ]
    if not pairs or not all(rows.shape[0] for pair in pairs for rows in pair):
        raise ValueError(
            "cv must give folds that each have rows with weight, to fit and to hold out. Pass "
            "another cv; a generator of folds serves only once."
        )
    return pairs

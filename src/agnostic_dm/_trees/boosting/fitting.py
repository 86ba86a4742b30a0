"""Fitting a boosted model, or adding rounds to one."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..._arrays import Array, namespace, place_of, require_memory
from ..._arrays.segments import put
from ..._arrays.sparse import SparseTable
from ..._data.arrays import require_finite
from ..._data.class_weights import weigh_classes
from ..._data.dataset import Dataset, Task, read_dataset
from ..._data.schema import Schema
from ..._engines import Engine, choose_engine
from ..._engines.contract.boosting import LeafRules
from ..._model.averages import mean
from ..._model.level_ranks import (
    HELD_OUT,
    Ranking,
    Recoding,
    columns_to_rank,
    folds_of,
    ranked_columns,
)
from ..._model.links import read_offset
from ..._model.losses import Loss, ScoredRows
from ..._model.rows import QUIET
from ..._runtime.parameters import check_flag, check_integer
from ..._runtime.progress import advance, progress
from ..._runtime.threads import checkpoint
from ..binning.bins import Bins
from ..binning.features import bin_features
from ..fitted.model import Combination
from ..fitted.nodes import Trees, join_trees, single_leaf_trees
from ..fitted.predicting import leaf_totals
from ..fitted.targets import is_weighted, require_no_overflow
from ..growing.footprint import bytes_of_codes
from ..growing.parameters import read_max_bins, read_seed
from ..growing.training import check_row_count
from .early_stopping import Monitor, Part, Scorer, Stopping
from .model import FittedBoosting, History, rounds_of
from .parameters import BoostingParameters, read_loss, read_rules
from .rounds import Boosted, Booster, with_safeguards
from .tables import (
    Given,
    best_baseline,
    evidence_in,
    hold_out,
    of_rows,
    read_like,
    read_validation,
    reading_validation_rows,
    rows_with_weight,
    scored_rows,
    subset,
)
from .warm_start import check_continuation, with_new_levels, with_schema

# Up to this many values, summed over the trees, array code is done before kernels could load.
_SMALL_FIT = 8_000_000
_VALUES_FOR_A_ROUND = 600_000  # Its calls alone take as long as so many values.
BYTES_FOR_A_ROW_AND_TREE = 48


class Prepared(NamedTuple):
    """A fit before its first new round."""

    model: FittedBoosting  # without rounds
    earlier: FittedBoosting | None
    engine: Engine
    loss: Loss
    rules: LeafRules
    training: Part
    held_out: Part | None
    unranked: Schema  # which encodes the training table, before `recode`
    recode: Recoding
    stopping: Stopping
    monitor: Monitor | None
    n_rounds: int
    max_bins: int | None

    def finish(self, booster: Booster, verbose: Any) -> FittedBoosting:
        """Boost, and return the model."""
        model, earlier, engine, monitor = self.model, self.earlier, self.engine, self.monitor
        n_earlier = earlier.n_rounds if earlier else 0
        parts = [earlier.trees] if earlier and n_earlier else []
        with (
            progress(verbose, "Boosting", self.n_rounds - n_earlier, "rounds"),
            np.errstate(over="ignore", invalid="ignore"),  # `as_trees` refuses a fit that diverged.
        ):
            if grown := _boost(booster, range(n_earlier, self.n_rounds), self.stopping, monitor):
                parts.append(engine.leave(booster.as_trees(grown)))
        trees = join_trees(parts or [model.trees])
        return replace(
            model, trees=trees, history=(monitor or model).history, engine=engine.at_work
        )


def fit_boosting(
    kind: str | None,
    arguments: tuple[Given, Given],
    parameters: BoostingParameters,
    earlier: FittedBoosting | None,
    scorer: Scorer | None,
) -> FittedBoosting:
    """Fit a model, or add rounds to `earlier`. `arguments` holds the training and validation data.

    `kind` says whether y holds classes or numbers.
    """
    fit = prepare(kind, arguments, parameters, earlier, scorer)
    _, data, fitted, rows = fit.training
    bins = _bins(fit.engine, data, fitted, fit.max_bins)
    return fit.finish(Booster(fit.engine, bins, rows, fit.loss, fit.rules), parameters.verbose)


def prepare(
    kind: str | None,
    arguments: tuple[Given, Given],
    parameters: BoostingParameters,
    earlier: FittedBoosting | None,
    scorer: Scorer | None,
) -> Prepared:
    """Read and check everything, hold out rows, find the baseline, and rank the levels."""
    training, validation = arguments
    earlier = earlier if check_flag("warm_start", parameters.warm_start) else None
    if earlier:
        earlier = with_new_levels(earlier, training, parameters.reading)
        unweighed = read_like(earlier, training, "y")
    else:
        unweighed = read_dataset(*training[:3], Task(kind), parameters.reading)
    data = weigh_classes(unweighed, parameters.class_weight, by_weight=False)
    n_rounds = check_integer("max_iter", parameters.max_iter, 1)
    engine = engine_for(data, n_rounds, parameters)
    loss = read_loss(parameters, data, engine.boosting)
    seed = earlier.seed if earlier else read_seed(parameters.random_state)

    fitted = rows_with_weight(data)
    stopping = Stopping.of(parameters, fitted.shape[0], has_validation=validation.is_present)
    if stopping.n_held_out:
        fitted, others = hold_out(data, fitted, stopping.n_held_out, seed)
    rules = read_rules(parameters, data, fitted.shape[0], seed)
    if earlier:
        check_continuation(earlier, loss, rules, n_rounds)
    _check_offsets(training, validation, scorer if stopping.is_on else None)
    offset = read_offset("offset", training.offset, data.X, loss.n_outputs)
    rows = scored_rows(engine, loss, data, offset, fitted)
    if earlier:
        baseline = earlier.combination.offset
    else:
        baseline = best_baseline(loss, rows, has_offset=offset is not None)
    rows = rows.shifted(baseline)
    columns = ranked_columns(data.schema) if earlier else columns_to_rank(data.schema)
    ranking = Ranking(data.schema, evidence_in(engine, data.X, columns, fitted, rows, loss))
    # Where the ranks have changed, these are other rows than those that the earlier rounds saw.
    to_replay = ranking.recode(data.X) if earlier and ranking.schema != data.schema else None
    earlier = earlier and with_schema(earlier, ranking.schema)
    data = data._replace(
        X=ranking.recode(data.X, level_folds(data.X.shape[0], fitted)), schema=ranking.schema
    )
    model = FittedBoosting(
        schema=data.schema,
        engine=engine.name,
        classes=data.classes,
        trees=bare_roots(engine, rows, data.X.shape[1]),
        combination=Combination(1, baseline, loss.link, len(baseline)),
        seed=seed,
        n_rows=fitted.shape[0],
        max_features=rules.max_features,
        float32_will_do=data.classes is not None or data.y.dtype == engine.home.xp.float32,
        weighted=is_weighted(data.weights),
        stops_early=stopping.is_on,
        history=History(parameters.scoring_name),
    )

    def held_out_part(X: Any, table: Dataset, offset: Array | None, positions: Array) -> Part:
        scored = scored_rows(engine, loss, table, offset, positions)
        return Part(X, table, positions, scored.shifted(baseline))

    held_out = held_out_part(training.X, data, offset, others) if stopping.n_held_out else None
    if validation.is_present:
        table, positions = read_validation(model, validation, parameters.class_weight, unweighed)
        with reading_validation_rows():
            _check_values(subset(table, positions))
        offset_val = read_offset("offset_val", validation.offset, table.X, loss.n_outputs)
        held_out = held_out_part(validation.X, table, offset_val, positions)
    part = Part(training.X, data, fitted, rows)
    monitor = Monitor(model, engine, loss, scorer, part, held_out) if stopping.is_on else None

    loss = loss.starting_at(rows)
    rules = with_safeguards(rules, loss, rows)
    if earlier:
        X = data.X if to_replay is None else to_replay
        _replay(engine, earlier, of_rows(X, fitted), rows.raw, monitor)
    of_rows_and_levels = part, held_out, unweighed.schema, ranking.recode
    limits = stopping, monitor, n_rounds, read_max_bins(parameters.max_bins, fitted.shape[0])
    return Prepared(model, earlier, engine, loss, rules, *of_rows_and_levels, *limits)


def _check_offsets(training: Given, validation: Given, scorer: Scorer | None) -> None:
    """Refuse what would make early stopping score the rows without their offsets."""
    if validation.is_present and (training.offset is None) != (validation.offset is None):
        raise ValueError("With X_val, pass both offset and offset_val, or neither.")
    if scorer and scorer.reads_rows and training.offset is not None:
        raise ValueError(
            "A function as scoring gets the rows without their offset. Pass a scorer's name, or "
            "one from sklearn.metrics.make_scorer."
        )


def _boost(
    booster: Booster, rounds: range, stopping: Stopping, monitor: Monitor | None
) -> list[Boosted]:
    """Return the new rounds. Early stopping keeps those up to the best score.

    A device may run a few rounds ahead of the scores that decide. Those rounds are dropped, so the
    model does not depend on how far it ran.
    """
    grown: list[Boosted] = []
    for number in rounds:
        checkpoint()
        grown.append(booster.boost(number))
        advance(1)
        if monitor:
            monitor.add_round(booster, grown[-1])
            looks = len(grown) % booster.grower.rounds_ahead == 0 or number == rounds[-1]
            if looks and monitor.is_due(stopping, rounds.start):
                break
    return grown[: np.argmax(monitor.history.watched[rounds.start :])] if monitor else grown


def _replay(
    engine: Engine, model: FittedBoosting, X: Array, raw: Array, monitor: Monitor | None
) -> None:
    """Add the earlier rounds to the raw scores one by one, and score each on the present rows."""
    for trees in rounds_of(model):
        raw += engine.enter(leaf_totals(trees, trees.n_trees, X, QUIET)).T
        if monitor:
            monitor.add_earlier_round(trees)


def bare_roots(engine: Engine, rows: ScoredRows, n_features: int) -> Trees:
    """Return the trees of a model that predicts its baseline. Each root has all of the rows."""
    n_trees, n_rows = rows.raw.shape
    weight = n_rows * (1.0 if rows.weights is None else mean(rows.weights, None))
    roots = single_leaf_trees(engine.home, n_trees)
    return replace(
        roots,
        n_features=n_features,
        n_node_samples=roots.n_node_samples + n_rows,
        weighted_n_node_samples=roots.weighted_n_node_samples + weight,
    )


def _check_values(data: Dataset) -> None:
    require_finite("X", data.X, allow_nan=True)
    if data.weights is not None:
        require_no_overflow("sample_weight", data.weights)
    if data.classes is None:
        by_target = namespace(data.y).reshape(data.y, (data.y.shape[0], -1)).T
        require_no_overflow("y", by_target, None if data.weights is None else data.weights > 0)


def engine_for(
    data: Dataset, n_rounds: int, parameters: BoostingParameters, n_folds: int = 1
) -> Engine:
    """Check the limits, then choose the engine."""
    n_rows, n_features = data.X.shape
    check_row_count(n_rows, "Pass a sample")
    place = place_of(data.X)
    n_classes = 0 if data.classes is None else data.classes.shape[0]
    n_trees = n_classes if n_classes > 2 else parameters.most_outputs(data.n_targets)
    n_bytes = n_folds * (2 * bytes_of_codes(data.X) + n_rows * n_trees * BYTES_FOR_A_ROW_AND_TREE)
    what = f"boosting {n_trees:,} trees a round on {n_rows:,} x {n_features:,} values"
    require_memory(place, n_bytes, what, "Pass fewer rows, columns or classes")
    _check_values(data)
    small = n_rounds * (_VALUES_FOR_A_ROUND + n_trees * n_rows * n_features) < _SMALL_FIT
    return choose_engine("trees", place, small=small, n_jobs=parameters.n_jobs)


def level_folds(n_rows: int, fitted: Array, n_before: int = 0) -> Array:
    """Return each row's fold for the ranks of levels. Only the `fitted` rows are cross-fitted."""
    numbers = n_before + place_of(fitted).arange(fitted.shape[0])
    return put(fitted, folds_of(numbers) - HELD_OUT, n_rows) + HELD_OUT


def _bins(engine: Engine, data: Dataset, fitted: Array, max_bins: int | None) -> Bins:
    """Bin the `fitted` rows. The rows that are held out have no say in the edges."""
    X, fitted = engine.enter((data.X, fitted))
    if isinstance(X, SparseTable):
        return bin_features(engine, of_rows(X, fitted), max_bins, data.schema.n_nominal_categories)
    counted = None
    if fitted.shape[0] < X.shape[0]:
        counted = put(fitted, engine.place.xp.ones_like(fitted), X.shape[0]) > 0
    bins = bin_features(engine, X, max_bins, data.schema.n_nominal_categories, counted)
    return bins._replace(table=bins.table._replace(codes=of_rows(bins.table.codes, fitted)))

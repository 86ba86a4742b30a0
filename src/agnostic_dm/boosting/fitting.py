"""Fitting a boosted model, or adding rounds to one."""

from dataclasses import replace

from .._arrays import Array, Place, namespace, place_of, require_memory
from .._arrays.scatter import put
from .._arrays.sparse import SparseTable
from .._data.arrays import require_finite
from .._data.dataset import Dataset, Task, read_dataset
from .._engines import Engine, choose_engine
from .._model.rows import QUIET
from .._runtime.parameters import check_flag, check_integer
from .._runtime.progress import advance, progress, unreported
from .._runtime.threads import checkpoint
from ..tree.fitted.model import Combination
from ..tree.fitted.nodes import Trees, join_trees, lone_roots
from ..tree.fitted.targets import is_weighted, require_moderate
from ..tree.growing.binning import bin_features
from ..tree.growing.bins import Bins
from ..tree.growing.class_weights import weigh_classes
from ..tree.growing.parameters import read_max_bins, read_seed
from .losses import Loss
from .model import FittedBoosting, History
from .monitor import HeldOut, Monitor, Scorer
from .nodes import finish_nodes
from .parameters import BoostingParameters, read_growth, read_loss
from .rounds import Booster, Rows, least_hessian
from .stages import round_steps
from .stopping import Stopping
from .tables import Given, hold_out, of_rows, read_like, rows_with_weight, subset

# By how much array code is slower than the kernels: for a round, and for each value of each tree.
_SECONDS_LOST_ON_A_ROUND = 0.01
_SECONDS_LOST_ON_A_VALUE = 3e-8
_SECONDS_TO_LOAD_KERNELS = 0.1
_BYTES_FOR_A_ROW_AND_TREE = 48
# With more, a hessian would have too few bits left beside the count of rows.
_MOST_ROWS = 2**26 - 1


def fit_boosting(
    kind: str | None,
    arguments: tuple[Given, Given],
    given: BoostingParameters,
    earlier: FittedBoosting | None,
    scorer: Scorer | None,
) -> FittedBoosting:
    """`arguments` are the training and the validation data."""
    training, validation = arguments
    earlier = earlier if check_flag("warm_start", given.warm_start) else None
    if earlier:
        data = read_like(earlier, training, "y")
    else:
        data = read_dataset(*training, Task(kind), given.reading)
    data = weigh_classes(data, given.class_weight, by_weight=False)
    n_rounds = check_integer("max_iter", given.max_iter, 1)
    growth = read_growth(given, data)
    engine = _engine_for(data, n_rounds)
    loss = read_loss(given, data, engine.trees)
    seed = earlier.seed if earlier else read_seed(given.random_state)

    fitted = rows_with_weight(data)
    stopping = Stopping.of(given, fitted.shape[0], has_validation=validation.is_present)
    held_out = None
    if stopping.n_held_out:
        fitted, others = hold_out(data, fitted, stopping.n_held_out, seed)
        held_out = subset(data, others)
    targets, weights = _targets_and_weights(engine, loss, data, fitted)
    baseline = earlier.combination.offset if earlier else loss.baseline(targets, weights)
    model = FittedBoosting(
        schema=data.schema,
        engine=engine.name,
        classes=data.classes,
        trees=earlier.trees if earlier else lone_roots(engine.home, len(baseline)),
        combination=Combination(1, baseline, loss.link, len(baseline)),
        seed=seed,
        n_rows=fitted.shape[0],
        max_features=growth.max_features,
        float32_will_do=data.classes is not None or data.y.dtype == engine.home.xp.float32,
        weighted=is_weighted(data.weights),
        stops_early=stopping.is_on,
        history=History(given.scoring_name),
    )
    if earlier:
        model = _continued(earlier, model, n_rounds)
    if validation.is_present:
        held_out = read_like(model, validation, "y_val")
        held_out = subset(held_out, rows_with_weight(held_out))
        _check_values(held_out)

    rows = Rows(targets, weights, _constant(engine.place, baseline, fitted.shape[0]))
    least = least_hessian(loss, rows)
    if earlier:
        _add_rounds(engine, earlier, of_rows(data.X, fitted), rows.raw)
    bins = _bins(engine, data, fitted, read_max_bins(given.max_bins, fitted.shape[0]))
    booster = Booster(engine, bins, rows, loss, growth, given.shrinkage, least, seed)
    monitor = None
    if stopping.is_on:
        checked = held_out and _held_out(booster, model, held_out)
        monitor = Monitor(model, booster, (data, fitted), checked, scorer)

    rounds = range(earlier.n_rounds if earlier else 0, n_rounds)
    with progress(given.verbose, "Boosting", len(rounds), "rounds"):
        grown = _boost(booster, rounds, stopping, monitor)
    new = [engine.leave(finish_nodes(join_trees(grown)))] if grown else []
    trees = join_trees([earlier.trees, *new] if earlier else new)
    return replace(model, trees=trees, history=(monitor or model).history)


def _boost(
    booster: Booster, rounds: range, stopping: Stopping, monitor: Monitor | None
) -> list[Trees]:
    grown = []
    for number in rounds:
        checkpoint()
        grown.append(booster.boost(number))
        advance(1)
        with unreported():
            if monitor and stopping.is_due(monitor.add_round(grown[-1])):
                break
    return grown


def _check_values(data: Dataset) -> None:
    require_finite("X", data.X, allow_nan=True)
    if data.weights is not None:
        require_moderate("sample_weight", data.weights)
    if data.classes is None:
        by_target = namespace(data.y).reshape(data.y, (data.y.shape[0], -1)).T
        require_moderate("y", by_target, None if data.weights is None else data.weights > 0)


def _engine_for(data: Dataset, n_rounds: int) -> Engine:
    """Once the fit is known to be possible."""
    n_rows, n_features = data.X.shape
    if n_rows > _MOST_ROWS:
        raise ValueError(f"X has {n_rows:,} rows; boosting takes {_MOST_ROWS:,}. Pass a sample.")
    place = place_of(data.X)
    n_classes = 0 if data.classes is None else data.classes.shape[0]
    n_trees = n_classes if n_classes > 2 else 1
    n_bytes = n_rows * (2 * n_features + _BYTES_FOR_A_ROW_AND_TREE * n_trees)
    what = f"boosting {n_trees:,} trees a round on {n_rows:,} x {n_features:,} values"
    require_memory(place, n_bytes, what, "Pass fewer rows, columns or classes")
    _check_values(data)
    n_values = n_trees * n_rows * n_features
    lost = n_rounds * (_SECONDS_LOST_ON_A_ROUND + n_values * _SECONDS_LOST_ON_A_VALUE)
    return choose_engine("trees", place, small=lost < _SECONDS_TO_LOAD_KERNELS, lost_seconds=lost)


def _continued(earlier: FittedBoosting, model: FittedBoosting, n_rounds: int) -> FittedBoosting:
    """The scores go on only if they are of the same kind."""
    if n_rounds < earlier.n_rounds:
        raise ValueError(
            f"max_iter={n_rounds} must be larger than or equal to n_iter_={earlier.n_rounds} when "
            "warm_start==True."
        )
    if model.combination.link != earlier.combination.link:
        raise ValueError(
            "warm_start adds rounds on the same scale, but the loss now has another link. Set it "
            "back, or pass warm_start=False."
        )
    goes_on = model.stops_early and model.history.scoring == earlier.history.scoring
    return replace(model, history=earlier.history) if goes_on else model


def _targets_and_weights(
    engine: Engine, loss: Loss, data: Dataset, rows: Array
) -> tuple[Array, Array | None]:
    y, weights = engine.enter((of_rows(data.y, rows), of_rows(data.weights, rows)))
    return loss.targets(y), weights


def _constant(place: Place, baseline: tuple[float, ...], n_rows: int) -> Array:
    column = place.asarray(baseline, place.widest_float)[:, None]
    return place.zeros((len(baseline), n_rows), place.widest_float) + column


def _add_rounds(engine: Engine, model: FittedBoosting, X: Array, raw: Array) -> None:
    """One by one, as they were added while it was fitted."""
    for steps in round_steps(model, X, QUIET):
        raw += engine.enter(steps).T


def _held_out(booster: Booster, model: FittedBoosting, data: Dataset) -> HeldOut:
    engine = booster.engine
    n_rows = data.X.shape[0]
    raw = _constant(engine.place, model.combination.offset, n_rows)
    _add_rounds(engine, model, data.X, raw)
    targets, weights = _targets_and_weights(engine, booster.loss, data, engine.home.arange(n_rows))
    return HeldOut(data, Rows(targets, weights, raw))


def _bins(engine: Engine, data: Dataset, fitted: Array, max_bins: int | None) -> Bins:
    """Of the `fitted` rows alone."""
    X, fitted = engine.enter((data.X, fitted))
    if isinstance(X, SparseTable):
        return bin_features(engine, of_rows(X, fitted), max_bins, data.schema.n_nominal_categories)
    counted = None
    if fitted.shape[0] < X.shape[0]:
        counted = put(fitted, engine.place.xp.ones_like(fitted), X.shape[0]) > 0
    bins = bin_features(engine, X, max_bins, data.schema.n_nominal_categories, counted)
    return bins._replace(table=bins.table._replace(codes=of_rows(bins.table.codes, fitted)))

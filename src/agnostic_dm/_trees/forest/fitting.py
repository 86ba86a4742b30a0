"""Fitting a forest in memory, or adding trees to a fitted one."""

import threading
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from ..._arrays import Array, Place, namespace
from ..._data.dataset import Dataset
from ..._data.learning import Reading
from ..._engines import Engine
from ..._engines.contract.tree_state import Targets
from ..._engines.contract.tuning import changed_options
from ..._model.fitted import copy_to
from ..._model.level_ranks import columns_to_rank, ranked_columns
from ..._runtime.callers import caller_stacklevel
from ..._runtime.parameters import check_flag, check_integer, is_integer
from ..._runtime.progress import advance, progress
from ..._runtime.threads import checkpoint, even_spans, thread_map
from ..binning.bins import Bins
from ..fitted.nodes import Trees, join_trees
from ..growing.footprint import require_memory_for_sample, require_memory_for_trees, scratch_bytes
from ..growing.grower import grow
from ..growing.growth import Growth
from ..growing.parameters import TreeParameters, ensemble_reading, read_seed, tree_reading
from ..growing.training import Training, fitting_engine, require_memory_to_grow
from .model import Checksums, FittedForest, Sampling, checksums, target_table, with_ranked_levels
from .out_of_bag import Bags, require_bootstrap, require_memory_for_predictions, score_out_of_bag
from .sampling import Sampler, read_sample_size, tree_seeds

# Limits on the rows of all the trees of a group. A large group shares the Python time of each
# depth, and a small one stays in cache. Kernels spend little time in Python, so their groups are
# smaller.
_MOST_ROWS_ON_HOST = 2**20
_MOST_ROWS_FOR_KERNELS = 2**17
_ROWS_WORTH_A_THREAD = 2**15


class ForestParameters(NamedTuple):
    """The parameters of a forest as the caller gave them, not yet checked."""

    tree: TreeParameters
    n_estimators: Any
    bootstrap: Any
    max_samples: Any
    oob_score: Any
    warm_start: Any
    n_shards: Any
    n_jobs: Any
    verbose: Any

    @property
    def balances_each_sample(self) -> bool:
        class_weight = self.tree.class_weight
        return isinstance(class_weight, str) and class_weight == "balanced_subsample"

    @property
    def reading(self) -> Reading:
        """How the table is read. Under a bootstrap, rows of weight 0 count too."""
        reading = ensemble_reading(self.tree.categorical_features)
        return replace(reading, counts_every_row=bool(self.bootstrap))

    def training(self, data: Dataset) -> Training:
        """Check the trees' parameters against the data, and apply the class weights."""
        tree = self.tree
        if self.balances_each_sample:  # With a bootstrap, the sampler balances the classes.
            tree = tree._replace(class_weight=None if self.bootstrap else "balanced")
        bootstrap = check_flag("bootstrap", self.bootstrap)
        return Training.of(data, tree, in_forest=True, bootstrap=bootstrap)

    def sampler(self, place: Place, n_rows: int, targets: Targets, weights: Array) -> Sampler:
        """Check `max_samples`, and return what draws each tree's rows."""
        n_draws = read_sample_size(self.bootstrap, self.max_samples, n_rows, weights)
        sampler = Sampler.create(place, n_rows, n_draws, weights)
        return replace(sampler, balanced=targets) if self.balances_each_sample else sampler

    def settings(self, training: Training) -> dict[str, Any]:
        """Return the options that a warm start must repeat, without those at their defaults."""
        others = {"max_bins": training.max_bins, "balanced_subsample": self.balances_each_sample}
        growth = changed_options(training.growth) | {"criterion": training.growth.criterion.name}
        return growth | {name: value for name, value in others.items() if value}


def fit_forest(
    read: Callable[[Reading], Dataset], parameters: ForestParameters, earlier: FittedForest | None
) -> FittedForest:
    """Read the data with `read`, grow the trees, and score them out of bag if asked.

    With a warm start, the trees of `earlier` are kept as the first trees.
    """
    earlier = earlier if check_flag("warm_start", parameters.warm_start) else None
    training = _read_training(read, parameters, earlier)
    data = training.data
    if check_integer("n_shards", parameters.n_shards, 1) > 1:
        raise ValueError(
            f"n_shards={parameters.n_shards} is for Dask arrays. In memory, max_samples grows each "
            "tree on fewer rows."
        )
    n_rows = data.X.shape[0]
    n_trees = check_integer("n_estimators", parameters.n_estimators, 1)
    engine = fitting_engine(data.X, training.data.weights, n_trees, parameters.n_jobs)
    X, targets, weights = engine.enter((data.X, training.targets, training.data.weights))
    reduced = engine.enter(training.reduced)
    sampler = parameters.sampler(engine.place, n_rows, reduced.targets, reduced.weights)
    if wants_oob := callable(parameters.oob_score) or check_flag("oob_score", parameters.oob_score):
        require_bootstrap(sampler.n_draws)
        require_memory_for_predictions(engine.home, data)
    if earlier:
        _check_warm_start(earlier, training, parameters, sampler.n_draws)
        seed = earlier.seed
        groups = [engine.enter(earlier.trees)]
    else:
        seed = read_seed(parameters.tree.random_state)
        groups = []

    require_memory_to_grow(engine, training, n_trees, sampler.n_draws or n_rows)
    n_grown = sum(group.n_trees for group in groups)
    if new_seeds := tree_seeds(seed, n_trees)[n_grown:]:
        with progress(parameters.verbose, "Growing", len(new_seeds), "trees"):
            bins = training.bins(engine)
            grown = grow_forest(engine, bins, reduced.targets, sampler, new_seeds, training.growth)
        groups.append(reduced.restore(grown))
    trees = join_trees(groups, engine.n_threads)

    sums = (checksums(table, engine.n_threads) for table in (X, target_table(targets)))
    forest = FittedForest(
        **vars(training.fitted(engine.leave(trees), seed, engine.at_work)),
        sampling=Sampling(sampler.n_draws, copy_to(engine.home, weights)),
        checksums=Checksums(*map(engine.home.asarray, sums)),
        settings=parameters.settings(training),
    )
    if not wants_oob:
        return forest
    bags = Bags(engine, forest, data.X, training.targets, parameters.verbose)
    return replace(forest, out_of_bag=score_out_of_bag(forest, bags, data, parameters.oob_score))


def _read_training(
    read: Callable[[Reading], Dataset], parameters: ForestParameters, earlier: FittedForest | None
) -> Training:
    """Read the data, and rank the levels of the columns that have many."""
    if earlier and columns_to_rank(earlier.schema) != ranked_columns(earlier.schema):
        # A forest from before format version 4 goes on with the subsets of the levels that it kept.
        keep_categories = tree_reading(parameters.tree).keep_categories
        return parameters.training(
            read(replace(parameters.reading, keep_categories=keep_categories))
        )
    training = parameters.training(read(parameters.reading))
    columns = columns_to_rank(training.data.schema)
    return training._replace(data=with_ranked_levels(training.data, columns, parameters.bootstrap))


def grow_forest(
    engine: Engine, bins: Bins, targets: Targets, sampler: Sampler, seeds: list[int], growth: Growth
) -> Trees:
    """Grow a tree for each seed. Threads take groups of trees that keep to the memory limit."""
    n_trees = len(seeds)
    rows_per_tree = min(sampler.n_draws or sampler.n_rows, sampler.n_rows)
    bytes_per_tree = scratch_bytes(rows_per_tree, targets.n_channels)
    n_threads = max(1, min(engine.n_threads, n_trees * rows_per_tree // _ROWS_WORTH_A_THREAD))
    n_workers = max(1, min(n_threads, n_trees, engine.memory_limit // bytes_per_tree))
    n_taken, lock = 0, threading.Lock()

    def next_group() -> slice:
        """Size it for the code that is at work, which may be array code in place of kernels."""
        nonlocal n_taken
        most_trees = engine.memory_limit // (n_workers * bytes_per_tree)
        if engine.place.is_host:
            most_rows = _MOST_ROWS_FOR_KERNELS if engine.at_work == "numba" else _MOST_ROWS_ON_HOST
            most_trees = min(most_trees, most_rows // rows_per_tree)
        size = even_spans(n_trees, most_trees, n_workers)[0].stop
        with lock:
            start, n_taken = n_taken, min(n_taken + size, n_trees)
            return slice(start, n_taken)

    worker = replace(
        engine, n_threads=n_threads // n_workers, memory_limit=engine.memory_limit // n_workers
    )

    def grow_group(group: slice) -> Trees:
        roots = sampler.roots(worker, seeds[group])
        if group.start == 0:
            first_sample = roots.rows[: int(roots.bounds[1])]
            require_memory_for_sample(bins.table, targets, first_sample, growth, n_trees)
        grown = grow(worker, bins, targets, roots, growth)
        if group.start == 0:  # The first trees show how large the others will be.
            n_leaves = grown.n_leaves // group.stop
            require_memory_for_trees(engine.place, n_trees, n_leaves, targets)
        advance(group.stop - group.start)
        return grown

    def work(_worker: int) -> None:
        while (group := next_group()).start < n_trees:
            checkpoint()
            by_start[group.start] = grow_group(group)

    by_start: dict[int, Trees] = {}
    thread_map(work, range(n_workers), n_workers)
    return join_trees([by_start.pop(start) for start in sorted(by_start)], n_threads)


def _check_warm_start(
    earlier: FittedForest, training: Training, parameters: ForestParameters, n_draws: int | None
) -> None:
    """Refuse to add trees unless the data and the parameters are those of the earlier fit."""
    earlier.require_no_shards()
    n_grown = earlier.trees.n_trees
    if parameters.n_estimators < n_grown:
        raise ValueError(
            f"n_estimators={parameters.n_estimators} must be larger or equal to the {n_grown} "
            "trees that there are when warm_start=True."
        )
    X, schema, _, classes, weights = training.data
    earlier.require_same_place(X)
    earlier.require_training_data(X, training.targets, parameters.n_jobs)
    seed = parameters.tree.random_state
    if (
        earlier.settings != parameters.settings(training)
        or (schema, n_draws) != (earlier.schema, earlier.sampling.n_draws)
        or not (_equal(weights, earlier.sampling.weights) and _equal(classes, earlier.classes))
        or (is_integer(seed) and seed != earlier.seed and parameters.n_estimators > n_grown)
    ):
        raise ValueError(
            "warm_start adds trees to the same forest, but the weights, labels or settings "
            "have changed. Set them back, or pass warm_start=False."
        )
    if parameters.n_estimators == n_grown:
        message = "Warm-start fitting without increasing n_estimators does not fit new trees."
        warnings.warn(message, stacklevel=caller_stacklevel())


def _equal(a: Array | None, b: Array | None) -> bool:
    if a is None or b is None:
        return a is b
    return a.shape == b.shape and bool(namespace(a).all(a == b))

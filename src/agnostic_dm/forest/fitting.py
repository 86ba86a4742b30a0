"""Fitting a forest in memory, or adding trees to one."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from .._arrays import Array, Place, namespace
from .._data.dataset import Dataset
from .._data.learning import Reading
from .._engines.contract.trees.state import Targets
from .._engines.contract.tuning import changed_options
from .._model.fitted import copy_to
from .._runtime.callers import caller_stacklevel
from .._runtime.parameters import check_flag, check_integer, is_integer
from .._runtime.progress import progress
from ..tree.fitted.nodes import join_trees
from ..tree.growing.parameters import (
    TreeParameters,
    read_growth,
    read_max_bins,
    read_seed,
    tree_reading,
)
from ..tree.growing.training import Training, fitting_engine, require_memory_to_grow
from .bags import Bags, require_bootstrap
from .checksums import checksums, target_table
from .growing import grow_forest
from .model import Checksums, FittedForest, Sampling
from .out_of_bag import require_memory_for_predictions, score_out_of_bag
from .sampling import Sampler, read_draws, tree_seeds


class ForestParameters(NamedTuple):
    """As the caller gave them, beside the trees' own."""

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
        return replace(tree_reading(self.tree), counts_every_row=bool(self.bootstrap))

    def training(self, data: Dataset) -> Training:
        tree = self.tree
        if self.balances_each_sample:  # The sampler does that, if there is a bootstrap.
            tree = tree._replace(class_weight=None if self.bootstrap else "balanced")
        drawn = check_flag("bootstrap", self.bootstrap)
        return Training.of(data, tree, in_forest=True, drawn=drawn)

    def sampler(self, place: Place, n_rows: int, targets: Targets, weights: Array) -> Sampler:
        n_draws = read_draws(self.bootstrap, self.max_samples, n_rows, weights)
        sampler = Sampler.create(place, n_rows, n_draws, weights)
        return replace(sampler, balanced=targets) if self.balances_each_sample else sampler

    def settings(self, training: Training) -> dict[str, Any]:
        others = {"max_bins": training.max_bins, "balanced_subsample": self.balances_each_sample}
        growth = changed_options(training.growth) | {"criterion": training.growth.criterion.name}
        return growth | {name: value for name, value in others.items() if value}


def fit_forest(
    read: Callable[[Reading], Dataset], given: ForestParameters, earlier: FittedForest | None
) -> FittedForest:
    """With a warm start, the trees of `earlier` are the first."""
    earlier = earlier if check_flag("warm_start", given.warm_start) else None
    data = read(given.reading)
    if earlier and data.schema != earlier.schema:  # Some stored forests counted every row.
        data = read(replace(given.reading, counts_every_row=True))
    training = given.training(data)
    if check_integer("n_shards", given.n_shards, 1) > 1:
        raise ValueError(
            f"n_shards={given.n_shards} is for Dask arrays. In memory, max_samples grows each "
            "tree on fewer rows."
        )
    n_rows = data.X.shape[0]
    n_trees = check_integer("n_estimators", given.n_estimators, 1)
    engine = fitting_engine(data.X, training.data.weights, n_trees, given.n_jobs, training.growth)
    X, targets, weights = engine.enter((data.X, training.targets, training.data.weights))
    reduced = engine.enter(training.reduced)
    sampler = given.sampler(engine.place, n_rows, reduced.targets, reduced.weights)
    if wants_oob := callable(given.oob_score) or check_flag("oob_score", given.oob_score):
        require_bootstrap(sampler.n_draws)
        require_memory_for_predictions(engine.home, data)
    if earlier:
        _check_warm_start(earlier, training, given, sampler.n_draws)
        seed = earlier.seed
        groups = [engine.enter(earlier.trees)]
    else:
        seed = read_seed(given.tree.random_state)
        groups = []

    require_memory_to_grow(engine, training, n_trees, sampler.n_draws or n_rows)
    n_grown = sum(group.n_trees for group in groups)
    if new := tree_seeds(seed, n_trees)[n_grown:]:
        with progress(given.verbose, "Growing", len(new), "trees"):
            bins = training.bins(engine)
            grown = grow_forest(engine, bins, reduced.targets, sampler, new, training.growth)
        groups.append(reduced.restore(grown))
    trees = join_trees(groups, engine.n_threads)

    sums = (checksums(table, engine.n_threads) for table in (X, target_table(targets)))
    forest = FittedForest(
        **vars(training.fitted(engine.leave(trees), seed, engine.name)),
        sampling=Sampling(sampler.n_draws, copy_to(engine.home, weights)),
        checksums=Checksums(*map(engine.home.asarray, sums)),
        settings=given.settings(training),
    )
    if not wants_oob:
        return forest
    bags = Bags(engine, forest, data.X, training.targets, given.verbose)
    return replace(forest, out_of_bag=score_out_of_bag(forest, bags, data, given.oob_score))


def _check_warm_start(
    earlier: FittedForest, training: Training, given: ForestParameters, n_draws: int | None
) -> None:
    earlier.require_no_shards()
    n_grown = earlier.trees.n_trees
    if given.n_estimators < n_grown:
        raise ValueError(
            f"n_estimators={given.n_estimators} must be larger or equal to the {n_grown} trees "
            "that there are when warm_start=True."
        )
    X, schema, _, classes, weights = training.data
    earlier.require_same_place(X)
    earlier.require_training_data(X, training.targets, given.n_jobs)
    # Some stored forests counted rows of weight 0 for "auto" and for shares of the rows.
    of_every_row = training._replace(
        growth=read_growth(given.tree, training.targets, X.shape[0], schema),
        max_bins=read_max_bins(given.tree.max_bins, X.shape[0]),
    )
    seed = given.tree.random_state
    if (
        earlier.settings not in (given.settings(training), given.settings(of_every_row))
        or (schema, n_draws) != (earlier.schema, earlier.sampling.n_draws)
        or not (_equal(weights, earlier.sampling.weights) and _equal(classes, earlier.classes))
        or (is_integer(seed) and seed != earlier.seed and given.n_estimators > n_grown)
    ):
        raise ValueError(
            "warm_start adds trees to the same forest, but the weights, labels or settings "
            "have changed. Set them back, or pass warm_start=False."
        )
    if given.n_estimators == n_grown:
        message = "Warm-start fitting without increasing n_estimators does not fit new trees."
        warnings.warn(message, stacklevel=caller_stacklevel())


def _equal(a: Array | None, b: Array | None) -> bool:
    if a is None or b is None:
        return a is b
    return a.shape == b.shape and bool(namespace(a).all(a == b))

"""What the two forests share: growing, adding trees, and the methods that need the bootstrap."""

import warnings
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_matrix

from .._arrays import Array, place_of, to_numpy
from .._arrays.dtypes import in_row_order
from .._arrays.segments import segment_ids
from .._dask.blocks import RowBlocks
from .._dask.lazy import with_dask_form
from .._engines import Engine
from .._engines.trees.state import Targets
from .._parameters import check_flag, check_integer, is_integer
from .._progress import progress
from .._threads import thread_count
from .._warnings import level_of_caller
from ..neighbors.functions import check_neighbor_count
from ..tree.estimators import DecisionTree
from ..tree.explaining.methods import ExplainedModel
from ..tree.growth import Growth
from ..tree.nodes import count_trees, join_trees, take_tree
from ..tree.parameters import read_seed
from ..tree.paths import path_indicator
from ..tree.room import require_room_to_grow
from ..tree.skeleton import Skeleton
from ..tree.training import Training, fitting_engine
from .checksums import checksums, same_checksums, target_table
from .growing import grow_forest
from .on_dask import fit_blocks
from .out_of_bag import Bags, OobCurve, error_curve, predict_out_of_bag
from .permutation import PermutationImportance, permutation_importance
from .provenance import Provenance
from .proximity import closest_rows, proximity_matrix
from .sampling import Sampler, read_draws, tree_seeds

_SHARED_WITH_MEMBERS = (
    "n_features_in_",
    "n_outputs_",
    "max_features_",
    "engine_",
    "_anchor",
    "_schema",
    "_n_rows",
    "classes_",
    "n_classes_",
    "_float32_will_do",
)


class Members(Sequence[Any]):
    """One item for each tree, made when it is asked for."""

    def __init__(self, length: int, make: Callable[[int], Any]) -> None:
        self._indices, self._make = range(length), make

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, index: Any) -> Any:
        chosen = self._indices[index]
        return list(map(self._make, chosen)) if isinstance(chosen, range) else self._make(chosen)


class RandomForest(ExplainedModel):
    n_estimators: Any
    bootstrap: Any
    max_samples: Any
    oob_score: Any
    warm_start: Any
    n_shards: Any
    n_jobs: Any
    verbose: Any
    _provenance: Provenance
    _member_class: ClassVar[type[DecisionTree]]

    @property
    def _balances_each_sample(self) -> bool:
        return False

    @abstractmethod
    def _out_of_bag_results(self, training: Training, means: Array, rows: Array) -> dict[str, Any]:
        """The attributes, from the rows' mean predictions and the rows that have one."""

    def _fit_blocks(self, X: Any, y: Any, sample_weight: Any) -> Self:
        blocks = RowBlocks.read(X, y, sample_weight)
        return self._keep_trees(blocks.example(), **fit_blocks(self, blocks))

    def _grow(self, training: Training) -> tuple[Engine, dict[str, Any]]:
        if check_integer("n_shards", self.n_shards, 1) > 1:
            raise ValueError(
                f"n_shards={self.n_shards} is for Dask arrays. In memory, max_samples grows each "
                "tree on fewer rows."
            )
        X, n_rows = training.X, training.X.shape[0]
        n_trees = check_integer("n_estimators", self.n_estimators, 1)
        n_draws = read_draws(self.bootstrap, self.max_samples, n_rows, training.weights)
        wants_oob = callable(self.oob_score) or check_flag("oob_score", self.oob_score)
        if wants_oob:
            _require_bootstrap(n_draws)
        recipe = self._recipe(training.growth, training.max_bins, n_draws)
        is_warm = check_flag("warm_start", self.warm_start) and self.__sklearn_is_fitted__()
        n_grown = self._check_warm_start(training, recipe, n_trees) if is_warm else 0
        seed = self._seed if is_warm else read_seed(self.random_state)

        engine = fitting_engine(X, training.weights, n_trees, self.n_jobs)
        require_room_to_grow(engine, training, n_trees, n_draws or n_rows)
        X, targets, weights = engine.enter((X, training.targets, training.weights))
        sampler = Sampler.create(engine.place, n_rows, n_draws, weights)
        if self._balances_each_sample:
            sampler = replace(sampler, balanced=targets)
        seeds, groups = tree_seeds(seed, n_trees), [engine.enter(self._trees)] if is_warm else []
        if n_grown < n_trees:
            with progress(self.verbose, "Growing", n_trees - n_grown, "trees"):
                bins, new = training.bins(engine), seeds[n_grown:]
                groups += grow_forest(engine, bins, targets, sampler, new, training.growth)
        trees, place = join_trees(groups, engine.n_threads), engine.home

        sums = [checksums(table, engine.n_threads) for table in (X, target_table(targets))]
        kept = None if weights is None else place.xp.asarray(training.weights, copy=True)
        provenance = Provenance(
            n_draws, kept, place.asarray(sums[0]), place.asarray(sums[1]), recipe
        )
        state = {"_trees": engine.leave(trees), "_seed": seed, "_provenance": provenance}
        if wants_oob:
            bags = Bags(engine, trees, seeds, sampler, in_row_order(X), targets, self.verbose)
            means, rows, state["_oob_error"] = engine.leave(predict_out_of_bag(bags))
            if not rows.shape[0]:
                raise ValueError(
                    "Every tree drew every row. Grow more trees, or lower max_samples."
                )
            state |= self._out_of_bag_results(training, means, rows)
        return engine, state

    def _recipe(self, growth: Growth, max_bins: int | None, n_draws: int | None) -> str:
        """Saved models hold this text, so it must stay the same for the same settings."""
        settings = vars(growth) | {"criterion": type(growth.criterion).__name__}
        return repr((settings, max_bins, n_draws, self._balances_each_sample))

    def _check_warm_start(self, training: Training, recipe: str, n_trees: int) -> int:
        """Returns the number of trees that there are."""
        self._require_no_shards()
        n_grown, before, now = count_trees(self._trees), self._provenance.weights, training.weights
        if n_trees < n_grown:
            raise ValueError(
                f"n_estimators={n_trees} must be larger or equal to the {n_grown} trees that there "
                "are when warm_start=True."
            )
        self._require_same_place(training.X)
        self._require_training_data(training.X, training.targets)
        same_weights = (
            now is before if now is None or before is None else place_of(now).xp.all(now == before)
        )
        classes = [
            to_numpy(s.get("classes_", np.zeros(0))) for s in (vars(self), training.of_targets)
        ]
        if (
            (recipe, training.schema) != (self._provenance.recipe, self._schema)
            or not (same_weights and np.array_equal(classes[0], classes[1]))
            or (is_integer(self.random_state) and self.random_state != self._seed)
        ):
            raise ValueError(
                "warm_start adds trees to the same forest, but the weights, labels or settings "
                "have changed. Set them back, or pass warm_start=False."
            )
        if n_trees == n_grown:
            message = "Warm-start fitting without increasing n_estimators does not fit new trees."
            warnings.warn(message, stacklevel=level_of_caller())
        return n_grown

    def _require_training_data(self, X: Array, targets: Targets) -> None:
        known, n_threads = self._provenance, thread_count(self.n_jobs)
        for name, table, sums in (
            ("X", X, known.of_inputs),
            ("y", target_table(targets), known.of_targets),
        ):
            if table.shape[0] != self._n_rows or not same_checksums(
                table, to_numpy(sums), n_threads
            ):
                raise ValueError(
                    f"{name} is not what the forest was fitted on. Pass the same {self._n_rows} "
                    "training rows, unchanged and in the same order."
                )

    def _require_no_shards(self) -> None:
        self._require_fitted()
        if self._provenance.n_shards > 1:
            raise ValueError(
                "This forest was grown on shards, and does not know each tree's rows. Assess it on "
                "held-out rows, or fit it with n_shards=1."
            )

    def _training_data(self, X: Any, y: Any) -> tuple[Array, Targets]:
        self._require_no_shards()
        rows = self._read_rows(X)
        targets = self._match_targets(y, rows)
        self._require_training_data(rows, targets)
        return rows, targets

    def _bags(self, X: Any, y: Any) -> Bags:
        self._require_no_shards()
        n_draws, weights, n_trees = *self._provenance[:2], count_trees(self._trees)
        _require_bootstrap(n_draws)
        rows, targets = self._training_data(X, y)
        engine = fitting_engine(rows, None, n_trees, self.n_jobs)
        sampler = Sampler.create(engine.place, self._n_rows, n_draws, engine.enter(weights))
        trees, rows, targets = engine.enter((self._trees, rows, targets))
        seeds = tree_seeds(self._seed, n_trees)
        return Bags(engine, trees, seeds, sampler, in_row_order(rows), targets, self.verbose)

    def oob_curve(self, X: Any, y: Any) -> OobCurve:
        """The out-of-bag error against the number of trees. Pass the training data."""
        bags = self._bags(X, y)
        return bags.engine.leave(error_curve(bags))

    def oob_permutation_importance(
        self, X: Any, y: Any, *, random_state: Any = None
    ) -> PermutationImportance:
        """How much a tree's out-of-bag error rises when an input is shuffled among those rows.

        Pass the training data. The shuffles follow from the forest's seed, or from `random_state`.
        """
        bags = self._bags(X, y)
        seed = self._seed if random_state is None else read_seed(random_state)
        keys = tree_seeds(~seed, len(bags.seeds))  # not the keys that grew the trees
        return bags.engine.leave(permutation_importance(bags, self._schema.names, keys))

    def proximity(self, X: Any, Y: Any = None, *, k: int | None = None) -> Any:
        """The share of trees in which a row of `X` and a row of `Y` meet in a leaf.

        Returns
        -------
        array of shape (rows of X, rows of Y)
            `Y` is `X` by default.
        ClosestRows
            With `k`, instead: the `proximity` and `indices` of each row's k closest rows, found
            without forming the matrix. Without `Y`, a row is left out of its own list.
        """
        leaves = self._forest_leaves(self._read_rows(X))
        others = None if Y is None else self._forest_leaves(self._read_rows(Y))
        if k is None:
            return proximity_matrix(leaves, others)
        n_rows = (leaves if others is None else others).shape[0]
        k = check_neighbor_count("k", k, n_rows, without_self=Y is None)
        return closest_rows(leaves, others, k, self._trees.node_count, self.n_jobs)

    def _forest_leaves(self, rows: Array) -> Array:
        """(rows, trees), with nodes counted through all the trees."""
        return self._map_leaves(
            rows, lambda _engine, _trees, leaves: leaves.T, count_trees(self._trees)
        )

    @property
    def estimators_(self) -> Sequence[DecisionTree]:
        """The trees, as fitted estimators that share the forest's memory."""
        self._require_fitted()
        state = dict(vars(self))
        if self._balances_each_sample:
            state["class_weight"] = None
        seeds = tree_seeds(self._seed, count_trees(self._trees))
        shared = [*self._member_class().get_params(), *_SHARED_WITH_MEMBERS]

        def make(index: int) -> DecisionTree:
            member = self._member_class()
            member.__dict__.update(
                {name: state[name] for name in shared if name in state},
                random_state=seeds[index],
                _seed=seeds[index],
                _trees=take_tree(state["_trees"], index),
            )
            return member

        return Members(len(seeds), make)

    @property
    def estimators_samples_(self) -> Sequence[Array]:
        """The rows that each tree drew, ascending and with their repeats."""
        self._require_no_shards()
        place, seeds = self._place, tree_seeds(self._seed, count_trees(self._trees))
        sampler = Sampler.create(place, self._n_rows, *self._provenance[:2])
        if sampler.n_draws is None:
            return Members(len(seeds), lambda index: sampler.sample(seeds[index]).rows)
        return Members(len(seeds), lambda index: segment_ids(sampler.counts(seeds[index])))

    @with_dask_form
    def apply(self, X: Any) -> Array:
        """(rows, trees): the node number of each row's leaf in each tree."""
        return self._leaves(X)

    def decision_path(self, X: Any) -> tuple[csr_matrix, np.ndarray]:
        """A SciPy matrix of the nodes that each row passes, and where each tree's columns begin."""
        leaves, skeleton = to_numpy(self._leaves(X)), Skeleton.of(self._trees)
        return path_indicator(skeleton, leaves), skeleton.trees._starts.copy()


def _require_bootstrap(n_draws: int | None) -> None:
    if n_draws is None:
        raise ValueError("Out of bag estimation is only available if bootstrap=True.")

"""A fitted forest, and what it remembers of its fit."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from .._arrays import Array, Place, map_arrays
from .._engines.contract.trees.state import Targets
from .._runtime.threads import thread_count
from ..tree.fitted.model import FittedTrees
from ..tree.fitted.targets import tree_targets
from .checksums import same_checksums, target_table
from .sampling import Sampler, tree_seeds


class Sampling(NamedTuple):
    """With the seed, it is enough to draw each tree's rows again."""

    n_draws: int | None  # None without a bootstrap
    weights: Array | None
    n_shards: int = 1


class Checksums(NamedTuple):
    """By which the training data is known again."""

    X: Array
    y: Array


class OutOfBag(NamedTuple):
    predictions: Array  # the shares of the classes, or the targets; NaN for a row in every bag
    score: float
    error: float


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FittedForest(FittedTrees):
    sampling: Sampling
    checksums: Checksums
    settings: dict[str, Any]  # which a warm start must repeat; those at their defaults are left out
    out_of_bag: OutOfBag | None = None

    @property
    def seeds(self) -> list[int]:
        return tree_seeds(self.seed, self.trees.n_trees)

    def sampler(self, place: Place) -> Sampler:
        self.require_no_shards()
        n_draws, weights, _ = map_arrays(place.asarray, self.sampling)
        return Sampler.create(place, self.n_rows, n_draws, weights)

    def require_no_shards(self) -> None:
        if self.sampling.n_shards > 1:
            raise ValueError(
                "This forest was grown on shards, and does not know each tree's rows. Assess it on "
                "held-out rows, or fit it with n_shards=1."
            )

    def read_training_data(self, X: Any, y: Any, n_jobs: Any) -> tuple[Array, Targets]:
        self.require_no_shards()
        data = self.read(X, y)
        targets = tree_targets(data, with_unseen=True)
        self.require_training_data(data.X, targets, n_jobs)
        return data.X, targets

    def require_training_data(self, X: Array, targets: Targets, n_jobs: Any) -> None:
        n_threads = thread_count(n_jobs)
        for name, table, sums in zip("Xy", (X, target_table(targets)), self.checksums, strict=True):
            if table.shape[0] != self.n_rows or not same_checksums(table, sums, n_threads):
                raise ValueError(
                    f"{name} is not what the forest was fitted on. Pass the same {self.n_rows} "
                    "training rows, unchanged and in the same order."
                )

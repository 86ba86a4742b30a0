"""Choose the engine that supplies the primitives, which are an algorithm's inner loops.

`contract` says what each primitive does, and `portable` implements them all in array code. The
tuned engines, `numba` and `triton`, replace some of them with compiled kernels.
"""

import sys
from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from .._arrays import HOST, Place, map_arrays
from .._arrays.devices import memory_limit_for_threads
from .._arrays.torch_quirks import is_transformed
from .._runtime.config import get_config
from .._runtime.forks import import_whole
from .._runtime.threads import thread_count
from .contract.boosting import BoostingPrimitives
from .contract.linear_problems import LinearPrimitives
from .contract.neighbor_primitives import NeighborPrimitives
from .contract.tree_primitives import TreePrimitives
from .contract.tuning import Resources
from .numba import background

# After this many small calls, array code has lost about as much time as loading kernels takes.
_MOST_SMALL_CALLS = 100
_small_calls: Counter[str] = Counter()


@dataclass(frozen=True)
class Engine(Resources):
    """The resources and primitives of one call. Primitives are imported on first use."""

    name: str
    home: Place  # where the caller's arrays live, and the results go
    n_earlier_fallbacks: int = field(default_factory=lambda: background.progress.n_fallbacks)

    @property
    def at_work(self) -> str:
        """The engine that a model is said to be fitted by: "portable" if a kernel was missing."""
        has_missed = background.progress.n_fallbacks > self.n_earlier_fallbacks
        return "portable" if self.name == "numba" and has_missed else self.name

    @property
    def trees(self) -> TreePrimitives:
        return import_whole(f"{__name__}.{self.name}.trees")

    @property
    def boosting(self) -> BoostingPrimitives:
        return import_whole(f"{__name__}.{self.name}.boosting")

    @property
    def neighbors(self) -> NeighborPrimitives:
        return import_whole(f"{__name__}.{self.name}.neighbors")

    @property
    def linear(self) -> LinearPrimitives:
        return import_whole(f"{__name__}.{self.name}.linear")

    def enter(self, value: Any) -> Any:
        """Convert the caller's arrays in `value` to the library that the primitives work in."""
        return value if self.place == self.home else map_arrays(self.place.asarray, value)

    def leave(self, value: Any) -> Any:
        """Convert the arrays in `value` back to the caller's library and device."""
        return value if self.place == self.home else map_arrays(self.home.asarray, value)


def choose_engine(family: str, home: Place, *, small: bool, n_jobs: int | None = None) -> Engine:
    """Pick the engine for one call on arrays at `home`.

    `small` says that the portable engine would finish before kernels could be loaded. Under "auto",
    the Numba engine runs array code in place of any kernel that is not compiled yet.
    """
    name = get_config().engine
    if is_transformed(home):
        name = "portable"
    elif name == "auto":
        name = "numba" if home.is_host and _kernels_pay(family, small) else "portable"
    elif name == "numba" and not home.is_host:
        raise ValueError(
            f'engine="numba" needs NumPy arrays or CPU tensors, but the data is on {home}. '
            'Use engine="auto" or "portable".'
        )
    elif name == "triton" and not _suits_triton(home):
        raise ValueError(
            f'engine="triton" needs CUDA tensors or CuPy arrays, but the data is on {home}. '
            'Use engine="auto" or "portable".'
        )
    place = HOST if name == "numba" else home
    n_threads = thread_count(n_jobs)
    n_threads = n_threads if place == HOST else 1
    # Trees are the same under any limit. A sum of floats could change with the size of its blocks.
    has_trees = family in ("trees", "boosting") and not small
    limit = memory_limit_for_threads(home, n_threads if has_trees else 1)
    return Engine(place, n_threads, limit, name, home)


if TYPE_CHECKING:  # mypy holds every engine to the contract.
    from .numba import (
        boosting as numba_boosting,
        linear as numba_linear,
        neighbors as numba_neighbors,
        trees as numba_trees,
    )
    from .portable import boosting, linear, neighbors, trees
    from .triton import (
        boosting as triton_boosting,
        linear as triton_linear,
        neighbors as triton_neighbors,
        trees as triton_trees,
    )

    _TREES: list[TreePrimitives] = [trees, numba_trees, triton_trees]
    _BOOSTING: list[BoostingPrimitives] = [boosting, numba_boosting, triton_boosting]
    _NEIGHBORS: list[NeighborPrimitives] = [neighbors, numba_neighbors, triton_neighbors]
    _LINEAR: list[LinearPrimitives] = [linear, numba_linear, triton_linear]


def _suits_triton(home: Place) -> bool:
    return home.library == "cupy" or (home.library == "torch" and home.device.type == "cuda")


def _kernels_pay(family: str, small: bool) -> bool:
    """Return whether importing Numba and loading the family's kernels is worth its time."""
    if not small or f"{__name__}.numba.{family}" in sys.modules:
        return True
    _small_calls[family] += 1
    return _small_calls[family] > _MOST_SMALL_CALLS


def load_kernels() -> None:
    """Import the Numba engine. From then on, "auto" takes it for small calls too."""
    for family in "boosting", "linear", "neighbors", "trees":
        import_whole(f"{__name__}.numba.{family}")

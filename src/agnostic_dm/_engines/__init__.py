"""The choice of an engine: the primitives that an algorithm's inner loops run on.

Each engine has one module or package per family ("linear", "neighbors", "trees") with the same
functions. The portable engine defines them; a tuned engine must give the same results.
"""

import os
import sys
from collections import Counter
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from .._arrays import HOST, Place, map_arrays, memory_limit_at
from .._config import get_config
from .._threads import thread_count

# By then array code has lost about as much time as loading the kernels takes.
_MOST_SMALL_CALLS = 100
_small_calls: Counter[str] = Counter()


@dataclass(frozen=True)
class Engine:
    """How one call runs."""

    name: str
    primitives: Any  # the family's module in this engine
    place: Place  # where the work is done: CPU tensors reach the kernels as NumPy views
    home: Place  # where the caller's arrays live, and the results go
    n_threads: int  # our own threads; 1 where the array library brings its own parallelism
    memory_limit: int  # bytes of scratch space for all threads together

    def enter(self, value: Any) -> Any:
        """The arrays in `value`, as the primitives take them."""
        return value if self.place == self.home else map_arrays(self.place.asarray, value)

    def leave(self, value: Any) -> Any:
        """The arrays in `value`, as the caller gets them."""
        return value if self.place == self.home else map_arrays(self.home.asarray, value)


def _suits_triton(home: Place) -> bool:
    if home.library == "torch":
        is_interpreted = os.environ.get("TRITON_INTERPRET") == "1"
        return bool(home.device.type == ("cpu" if is_interpreted else "cuda"))
    return home.library == "cupy"


def _kernels_pay(family: str, small: bool) -> bool:
    if not small or f"{__name__}.numba.{family}" in sys.modules:
        return True
    _small_calls[family] += 1
    return _small_calls[family] > _MOST_SMALL_CALLS


def choose_engine(family: str, home: Place, *, small: bool, n_jobs: int | None = None) -> Engine:
    """Pick the engine for one call on arrays at `home`.

    `small` says that the portable engine would finish before kernels could be loaded.
    """
    name = get_config().engine
    if name == "auto":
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
    return Engine(
        name=name,
        primitives=import_module(f"{__name__}.{name}.{family}"),
        place=place,
        home=home,
        n_threads=n_threads if place == HOST else 1,
        memory_limit=memory_limit_at(home),
    )

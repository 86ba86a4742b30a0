"""Our functions as Dask tasks. Dask schedules, moves and repeats them, so each must be pure.

With CuPy blocks, a task works on its blocks' GPU. What the client sends and fetches is NumPy, so
that it needs no GPU of its own.
"""

import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias
from uuid import uuid4

from .._arrays import HOST, Place, memory_limit_at, place_of, require_memory
from .._arrays.devices import cupy_arrays_in, current_device, move_cupy_arrays
from .._runtime.config import Config, config_context, get_config
from .._runtime.threads import serial_blas, spans

Delayed: TypeAlias = Any

_MERGED_AT_ONCE = 4


class DeclaredBlock(NamedTuple):
    """A block of a caller's array. Dask takes its shape on trust, so `task` checks it."""

    values: Delayed
    shape: tuple[int, ...]


def task(function: Callable[..., Any], *arguments: Any) -> Delayed:
    """Return a delayed call of `function`, which runs on one thread under the caller's settings."""
    import dask

    key = f"{function.__name__.strip('_')}-{uuid4().hex}"
    shapes = {at: each.shape for at, each in enumerate(arguments) if type(each) is DeclaredBlock}
    values = [each.values if at in shapes else each for at, each in enumerate(arguments)]
    run = on_one_thread(partial(_check_and_call, shapes, function))
    return dask.delayed(run, traverse=False)(*values, dask_key_name=key)


def _check_and_call(shapes: dict[int, tuple], function: Callable[..., Any], *arguments: Any) -> Any:
    for at, declared in shapes.items():
        require_declared_shape(arguments[at], declared)
    return function(*arguments)


def require_declared_shape(block: Any, declared: tuple[int, ...]) -> None:
    if (found := getattr(block, "shape", declared)) != declared:
        raise ValueError(
            f"A block of a Dask array has the shape {found}, but its chunks say {declared}. "
            "Pass map_blocks the right chunks, or call the array's compute_chunk_sizes()."
        )


def once(value: Any, name: str = "") -> Delayed:
    """Make `value` one node of the graph, which a worker fetches once for all its tasks."""
    import dask

    key = f"{name or type(value).__name__}-{uuid4().hex}"
    return dask.delayed(on_host(value), name=key, traverse=False)


def merge_in_a_tree(merge: Callable[..., Any], parts: Sequence[Delayed], *shared: Any) -> Delayed:
    """Call `merge(*shared, *neighbouring parts)` until one is left. The parts keep their order."""
    while len(parts) > 1:
        parts = [task(merge, *shared, *parts[span]) for span in spans(len(parts), _MERGED_AT_ONCE)]
    return parts[0]


def fetch(*delayed: Delayed) -> list[Any]:
    """Compute the values together. The workers copy the results off their GPUs."""
    return compute([task(on_host, each) for each in delayed])


def compute(lazy: Any) -> Any:
    import dask

    return dask.compute(lazy)[0]


def on_host(value: Any) -> Any:
    return move_cupy_arrays(HOST, value)


def on_one_thread(function: Callable[..., Any]) -> Callable[..., Any]:
    """Bind `function` to the caller's settings and one thread: a worker runs several tasks."""
    return partial(_run, get_config(), function)


def _run(config: Config, function: Callable[..., Any], *arguments: Any) -> Any:
    with config_context(**config._replace(n_threads=1)._asdict()), serial_blas():
        if not (on_gpus := cupy_arrays_in(arguments)):
            return function(*arguments)
        gpu = place_of(max(on_gpus, key=attrgetter("nbytes")))
        share = memory_limit_at(gpu, _tasks_at_once())
        with current_device(gpu), config_context(memory_limit=share):
            return function(*move_cupy_arrays(gpu, arguments))


def _tasks_at_once() -> int:
    """Return how many tasks this process runs at the same time."""
    if worker := _current_worker():
        return worker.state.nthreads
    return 1 if threading.current_thread() is threading.main_thread() else _local_threads()


def _current_worker() -> Any:
    """Return the distributed worker whose task this code runs in, or None."""
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):
            return distributed.get_worker()
    return None


def waiting_for_tasks() -> AbstractContextManager[Any]:
    """Return a context for waiting on futures. A fit that is itself a task frees its thread in it.

    Otherwise the tasks that it waits for could be queued behind it for ever.
    """
    return sys.modules["distributed"].worker_client() if _current_worker() else nullcontext()


def _local_threads() -> int:
    import dask.system

    return dask.config.get("num_workers", None) or dask.system.CPU_COUNT


def count_threads() -> int:
    """Return the number of threads of all the workers together."""
    client = current_client()
    return max(1, sum(client.nthreads().values())) if client else _local_threads()


def current_client() -> Any:
    """Return the distributed client, or None if a local scheduler does the work."""
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):
            return distributed.default_client()
    return None


def require_memory_on_a_worker(place: Place, n_bytes: float, what: str, way_out: str) -> None:
    """Do `require_memory` for the smallest worker, or for this machine if there is no cluster."""
    if not (client := current_client()):
        require_memory(place, n_bytes, what, way_out)
        return
    workers = client.scheduler_info()["workers"].values()
    limit = min((w["memory_limit"] for w in workers if w["memory_limit"]), default=None)
    if limit and place.is_host and n_bytes > limit:
        raise MemoryError(
            f"There is not enough memory for {what}: that takes {n_bytes / 1e9:,.1f} GB, and a "
            f"worker has {limit / 1e9:,.1f} GB. {way_out}."
        )


def count_workers() -> int:
    client = current_client()
    return max(1, len(client.nthreads())) if client else 1

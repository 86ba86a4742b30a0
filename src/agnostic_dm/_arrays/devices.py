"""How much memory a device has free, and which of CuPy's devices is current.

CuPy allocates and computes on the current device, wherever the operands are, so each call first
makes the device of its data current. Work runs on the caller's streams and allocators.
"""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import psutil
from array_api_compat import is_cupy_array

from .._runtime.cgroups import memory_within_caps
from .._runtime.config import get_config
from .place import Array, Place, is_dask, map_arrays, place_of

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_DEFAULT_MEMORY_LIMIT, _DEFAULT_FOR_A_THREAD = 256 * 2**20, 128 * 2**20
# A group of trees and its split search each take up to the limit, and pools fragment.
_PARTS_OF_FREE_MEMORY = 4
# Less would multiply the tiles; more would take arrays of 8-byte values past 2**31 entries.
_LEAST_ON_GPU = 16 * 2**20
_MOST_ON_GPU = 16 * 2**30

# Up to this many bytes, asking the system would cost more than the call itself.
ALWAYS_FITS = 2**26


def memory_limit_at(place: Place, n_calls: int = 1) -> int:
    """Return a call's bytes of scratch space. On a GPU, `n_calls` concurrent calls share it."""
    if (configured := get_config().memory_limit) is not None:
        return configured
    if (free := free_gpu_memory(place)) is None:
        return _DEFAULT_MEMORY_LIMIT
    share = free // (_PARTS_OF_FREE_MEMORY * n_calls)
    return min(max(share, _LEAST_ON_GPU), _MOST_ON_GPU)


def memory_limit_for_threads(place: Place, n_threads: int) -> int:
    """Return `memory_limit_at`, with a default that lets each of many threads grow a large tree."""
    limit, wanted = memory_limit_at(place), n_threads * _DEFAULT_FOR_A_THREAD
    if wanted <= limit or not place.is_host or get_config().memory_limit is not None:
        return limit
    free = memory_within_caps(psutil.virtual_memory().available, 0)
    return max(limit, min(wanted, int(free) // _PARTS_OF_FREE_MEMORY))


def require_memory(place: Place, n_bytes: float, what: str, way_out: str) -> None:
    """Raise a MemoryError, before the work starts, if `n_bytes` are not free at `place`.

    The message names `what` needs them, and ends with the advice in `way_out`.
    """
    if n_bytes <= ALWAYS_FITS:
        return
    free: float | None = free_gpu_memory(place)
    if free is None:
        free = memory_within_caps(psutil.virtual_memory().available, _free_swap())
    if n_bytes > free:
        raise MemoryError(
            f"There is not enough memory for {what}: that takes {n_bytes / 1e9:,.1f} GB, and "
            f"{place} has {free / 1e9:,.1f} GB free. {way_out}."
        )


def free_gpu_memory(place: Place) -> int | None:
    """Return the spare bytes of the driver and the library's pool, within any cap on the pool.

    It is None for the host, and for a device that cannot be asked.
    """
    if place.is_host:
        return None
    if place.library == "torch" and place.device.type == "cuda":
        cuda = sys.modules["torch"].cuda
        device = place.device
        free, total = cuda.mem_get_info(device)
        cap = int(total * cuda.get_per_process_memory_fraction(device))
        pooled = cuda.memory_reserved(device)
        used = cuda.memory_allocated(device)
    elif place.library == "cupy":
        cupy = sys.modules["cupy"]
        with cupy.cuda.Device(place.device.id) as device:
            free, total = device.mem_info
            pool = cupy.get_default_memory_pool()
            cap = pool.get_limit() or total
            pooled = pool.total_bytes()
            used = pool.used_bytes()
    else:
        return None
    return min(free + pooled, cap) - used


def _free_swap() -> int:
    with suppress(RuntimeError, OSError):  # Windows cannot tell without performance counters.
        return psutil.swap_memory().free
    return 0


def finish_queued_work(place: Place) -> None:
    """Wait until a GPU has done what this thread has queued on its current stream."""
    if place.library == "cupy":
        sys.modules["cupy"].cuda.get_current_stream().synchronize()
    elif place.library == "torch" and place.device.type == "cuda":
        sys.modules["torch"].cuda.current_stream(place.device).synchronize()


def current_device(place: Place) -> AbstractContextManager[Any]:
    """Return a context in which CuPy's current device is that of `place`."""
    if place.library == "cupy":
        return sys.modules["cupy"].cuda.Device(place.device.id)
    return nullcontext()


def device_of_call(
    args: tuple[Any, ...], kwargs: dict[str, Any], array_of_model: Callable[[Any], Any]
) -> AbstractContextManager[Any]:
    """Return a context for the device of the first CuPy argument, or else of a method's model."""
    if cupy := sys.modules.get("cupy"):
        for value in (*args, *kwargs.values(), *map(array_of_model, args[:1])):
            array = _block_like(value)
            if isinstance(array, cupy.ndarray):
                return cupy.cuda.Device(array.device.id)
    return nullcontext()


def on_own_device(
    function: Callable[Arguments, Result], array_of_model: Callable[[Any], Any] = lambda _: None
) -> Callable[Arguments, Result]:
    """Wrap `function` so that it runs in `device_of_call`."""

    @wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with device_of_call(args, kwargs, array_of_model):
            return function(*args, **kwargs)

    return call


def _block_like(value: Any) -> Any:
    """Return a Dask array's example block, which shows its device; any other value as it is."""
    return value._meta if is_dask(value) else value


def cupy_arrays_in(value: Any) -> list[Array]:
    """List the CuPy arrays in nested tuples, lists, dicts and dataclasses."""
    found: list[Array] = []

    def note(array: Array) -> Array:
        if is_cupy_array(array):
            found.append(array)
        return array

    if "cupy" in sys.modules:
        map_arrays(note, value)
    return found


def move_cupy_arrays(place: Place, value: Any) -> Any:
    """Move the CuPy arrays in `value` to `place`. Text and checksums stay on the host."""
    if all(place_of(array) == place for array in cupy_arrays_in(value)):
        return value
    return map_arrays(lambda a: place.asarray(a) if is_cupy_array(a) else a, value)

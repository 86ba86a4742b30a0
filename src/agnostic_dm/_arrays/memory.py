"""Refusing a request that cannot fit in memory, before its work starts."""

from contextlib import suppress

import psutil

from .._runtime.cgroups import memory_within_caps
from .cuda import free_gpu_memory
from .place import Place

# Asking the system costs more than a small call does.
ALWAYS_FITS = 2**26


def require_memory(place: Place, n_bytes: float, what: str, way_out: str) -> None:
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


def _free_swap() -> int:
    with suppress(RuntimeError, OSError):  # Windows cannot tell without performance counters.
        return psutil.swap_memory().free
    return 0

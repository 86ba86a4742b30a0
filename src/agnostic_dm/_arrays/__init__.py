"""Namespaces, devices, dtypes, and the few calls that the array API standard lacks."""

from .cuda import memory_limit_at, on_own_device
from .dtypes import as_float, float_dtype
from .place import (
    HOST,
    Array,
    Place,
    is_array,
    is_dask,
    map_arrays,
    namespace,
    place_named,
    place_of,
    refuse_dask,
    to_numpy,
)
from .room import require_room
from .scatter import scatter_add, scatter_max, scatter_min
from .torch_modes import detach, exact_matmul, is_sparse, needs_gradient, without_autocast

__all__ = [
    "HOST",
    "Array",
    "Place",
    "as_float",
    "detach",
    "exact_matmul",
    "float_dtype",
    "is_array",
    "is_dask",
    "is_sparse",
    "map_arrays",
    "memory_limit_at",
    "namespace",
    "needs_gradient",
    "on_own_device",
    "place_named",
    "place_of",
    "refuse_dask",
    "require_room",
    "scatter_add",
    "scatter_max",
    "scatter_min",
    "to_numpy",
    "without_autocast",
]

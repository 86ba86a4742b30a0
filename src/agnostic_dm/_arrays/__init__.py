"""Namespaces, devices, dtypes, and the few calls that the array API standard lacks."""

from .boundary import call_back, caller_home, home_of, overriding, public_call, viewed
from .devices import memory_limit_at, on_own_device, require_memory
from .dtypes import as_float, float_dtype
from .jax_results import Internal, RoundedDown, RoundedUp, for_caller
from .place import (
    HOST,
    Array,
    Place,
    copy_of,
    is_array,
    is_dask,
    map_arrays,
    namespace,
    place_named,
    place_of,
    refuse_dask,
    to_numpy,
)
from .segments import scatter_add, scatter_max, scatter_min
from .torch_quirks import detach, exact_matmul, is_sparse, needs_gradient, without_autocast

"""Where an array lives (its library and device), and how it moves.

An *address* is a place as plain text. Pickles need one for dpnp, whose arrays cannot be pickled,
and for JAX, since a model fitted on JAX arrays holds another library's.
"""

import dataclasses
import sys
from collections.abc import Callable
from functools import cache, reduce
from typing import Any, TypeAlias

import array_api_compat as compat
import numpy as np

from .jax_views import is_jax, jax_view
from .sparse import SparseTable

# These libraries are not checked against the standard: this package fills their gaps itself.
_FAMILIAR = ("torch", "cupy", "dask.array", "jax.numpy")
# What the portable engine calls in any other library.
_NEEDED = """
    __array_namespace_info__ abs all any arange argmax argsort asarray astype bool broadcast_to ceil
    clip concat copysign count_nonzero cumulative_sum empty empty_like exp eye finfo float32 float64
    full full_like hypot int8 int16 int32 int64 isdtype isfinite isinf isnan linalg.diagonal
    linalg.qr linalg.solve linalg.svd linalg.svdvals log log2 max maximum mean min minimum moveaxis
    nonzero ones_like permute_dims repeat reshape result_type round searchsorted sign sort sqrt
    stack std sum take take_along_axis tile triu uint8 uint64 unique_counts unique_inverse
    unique_values unstack vecdot where zeros zeros_like
"""

Array: TypeAlias = Any
Shape: TypeAlias = int | tuple[int, ...]

Address = tuple[str, str]  # the library and its device


@dataclasses.dataclass(frozen=True)
class Place:
    """An array library and one of its devices. New arrays are made through it."""

    xp: Any
    device: Any

    @property
    def library(self) -> str:
        return str(self.xp.__name__).removeprefix("array_api_compat.")

    @property
    def is_host(self) -> bool:
        """Whether NumPy can view this place's arrays without a copy."""
        return self.xp is np or (self.library == "torch" and self.device.type == "cpu")

    @property
    def widest_float(self) -> Any:
        """float64, or float32 on a device without it."""
        if self.xp is np:
            return np.float64
        if self.library == "jax.numpy":  # It follows a switch, so it cannot be cached.
            return self.xp.result_type(float)
        return _widest_float(self.xp, self.device if self.library != "cupy" else None)

    def __str__(self) -> str:
        return f"{self.library} ({self.device})"

    def arange(self, start: int, stop: int | None = None) -> Array:
        return self.xp.arange(start, stop, dtype=self.xp.int64, device=self.device)

    def zeros(self, shape: Shape, dtype: Any) -> Array:
        return self.xp.zeros(shape, dtype=dtype, device=self.device)

    def full(self, shape: Shape, value: float, dtype: Any) -> Array:
        return self.xp.full(shape, value, dtype=dtype, device=self.device)

    def asarray(self, values: Any, dtype: Any = None) -> Array:
        """Bring an array of any library, or a list, here. It may share memory with `values`."""
        if self.xp is np and isinstance(values, np.ndarray):
            return values if dtype is None else values.astype(dtype, copy=False)
        if not is_array(values):
            values = np.asarray(values)
        source = place_of(values)
        if source.xp is not self.xp:
            values = self._from_numpy(to_numpy(values))
        elif source.device != self.device:
            if values.dtype == self.xp.float64:
                values = self.xp.astype(values, self.widest_float, copy=False)
            values = compat.to_device(values, self.device)
        return values if dtype is None else self.xp.astype(values, dtype, copy=False)

    def _from_numpy(self, values: np.ndarray) -> Array:
        if self.xp is np:
            return values
        if values.dtype == np.float64 and self.widest_float != self.xp.float64:
            values = values.astype(np.float32)
        if values.dtype == np.float16 and not hasattr(self.xp, "float16"):
            values = values.astype(np.float32)
        # torch refuses negative strides and foreign byte order, and warns of read-only memory.
        values = np.require(values, values.dtype.newbyteorder("="), ["C", "W"])
        if min(values.strides, default=0) < 0:
            values = values.copy()
        return self.xp.asarray(values, device=self.device)


# NumPy 2 follows the standard by itself, and is faster to call without a wrapper.
HOST = Place(np, "cpu")


def place_of(array: Array) -> Place:
    if type(array) is np.ndarray:  # A small call asks this dozens of times.
        return HOST
    xp = namespace(array)
    return HOST if xp is np else Place(xp, compat.device(array))


_OF_NUMPY = np.ndarray, np.generic, SparseTable


def namespace(array: Array) -> Any:
    if isinstance(array, _OF_NUMPY):
        return np
    xp = compat.array_namespace(array)
    _require_standard(xp)
    return xp


def place_named(where: Any) -> Place:
    """Return the place meant by an array, a torch device or its name, or "numpy"."""
    if is_array(where):
        return place_of(where)
    if isinstance(where, str) and where == "numpy":
        return HOST
    expected = 'where must be an array, a torch device or its name, or "numpy"'
    if not isinstance(where, (str, getattr(sys.modules.get("torch"), "device", str))):
        raise TypeError(f"{expected}; got {where!r}.")
    try:
        import torch

        return place_of(torch.empty(0, device=where))
    except (ImportError, RuntimeError, AssertionError) as error:
        raise ValueError(f"{expected}; {where!r} is not available: {error}") from error


@cache
def _widest_float(xp: Any, device: Any) -> Any:
    floats = xp.__array_namespace_info__().dtypes(device=device, kind="real floating")
    return floats.get("float64", xp.float32)


def is_array(value: object) -> bool:
    return isinstance(value, np.ndarray) or compat.is_array_api_obj(value)


def is_dask(value: object) -> bool:
    return not isinstance(value, np.ndarray) and compat.is_dask_array(value)


def refuse_dask(name: str, value: object) -> None:
    """Raise for a Dask collection, which NumPy would silently compute and gather."""
    if isinstance(value, np.ndarray) or "dask" not in sys.modules:
        return
    if is_dask(value):
        unless = " for an X in memory" * (name in ("y", "sample_weight", "offset"))
        raise TypeError(
            f"{name} is a Dask array, and this call has no Dask form{unless}. If the data fits in "
            "memory, use what its compute() returns."
        )
    if sys.modules["dask"].is_dask_collection(value):
        raise TypeError(
            f"{name} is a Dask collection other than an array. Of a frame or series of numbers, "
            f"pass {name}.to_dask_array(lengths=True)."
        )


def to_numpy(array: Array) -> np.ndarray:
    """Return a view of host memory, or a copy from a device."""
    if isinstance(array, np.ndarray | np.generic):
        return np.asarray(array)
    refuse_dask("The data", array)
    if is_jax(array):
        return to_numpy(jax_view(array))
    if compat.is_torch_array(array):
        is_bfloat16 = array.dtype == namespace(array).bfloat16
        array = array.float() if is_bfloat16 else array
        unwrap = sys.modules["torch"].func.debug_unwrap
        if unwrap(probe := array.detach()) is not probe:  # under torch.func
            return np.from_dlpack(unwrap(probe.cpu()))
        return array.numpy(force=True)
    if compat.is_cupy_array(array):
        return array.get()
    default_device = namespace(array).__array_namespace_info__().default_device()
    return np.from_dlpack(compat.to_device(array, default_device), device="cpu")


def copy_of(array: Array) -> Array:
    """Copy an array on its own device. Unless told so, torch would take its default device."""
    place = place_of(array)
    return place.xp.asarray(array, copy=True, device=place.device)


def map_arrays(function: Callable[[Array], Array], value: Any) -> Any:
    """Apply `function` to each array in nested tuples, lists, dicts and dataclasses."""
    if is_array(value):
        return function(value)
    if isinstance(value, dict):
        return {key: map_arrays(function, item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        items = [map_arrays(function, item) for item in value]
        return getattr(type(value), "_make", type(value))(items)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.init}
        return dataclasses.replace(value, **map_arrays(function, fields))
    return value


def address_of(place: Place) -> Address | None:
    """Return the address to pickle, or None if the arrays of `place` can be pickled themselves."""
    if place.library == "dpnp":
        return "dpnp", place.device.sycl_device.filter_string
    if place.library == "jax.numpy":
        return "jax", f"{place.device.platform}:{place.device.id}"
    return None


def array_at(address: Address) -> Array:
    """Return an empty array at the place that `address` names."""
    library, device = address
    try:
        return _dpnp_array_on(device) if library == "dpnp" else _jax_array_on(device)
    except (ImportError, RuntimeError, KeyError) as error:
        raise ValueError(
            f"This model was pickled on {library} ({device}), which is not available here. "
            'Pickle model.to("numpy") instead, or use adm.save.'
        ) from error


def _dpnp_array_on(device: str) -> Array:
    import dpctl
    import dpnp

    try:
        return dpnp.empty(0, device=dpctl.SyclDevice(device))
    except dpctl.SyclDeviceCreationError as error:
        raise KeyError(device) from error


def _jax_array_on(device: str) -> Array:
    import jax

    platform, number = device.split(":")
    devices = {found.id: found for found in jax.local_devices(backend=platform)}
    return jax.numpy.empty(0, device=devices[int(number)])


@cache
def _require_standard(xp: Any) -> None:
    """Raise if an unfamiliar array library lacks something that the portable engine needs."""
    library = xp.__name__.removeprefix("array_api_compat.")
    if library in _FAMILIAR:
        return
    if lacks := _missing_names(xp) or _missing_abilities(xp):
        raise TypeError(
            f"Arrays of {library} cannot be used: of the array API standard (2024.12) it lacks "
            f"{', '.join(lacks)}. Convert them to NumPy or torch."
        )


def _missing_names(xp: Any) -> list[str]:
    def look_up(name: str) -> Any:
        return reduce(lambda owner, part: getattr(owner, part, None), name.split("."), xp)

    return [name for name in _NEEDED.split() if look_up(name) is None]


def _missing_abilities(xp: Any) -> list[str]:
    probe = xp.zeros(1, dtype=xp.int64)
    lacks = [f"array.{name}" for name in ("device", "__dlpack__") if not hasattr(probe, name)]
    if probe.dtype != xp.int64:
        lacks.append("64-bit integers")
    try:
        probe[0] = 1
    except (TypeError, ValueError, NotImplementedError):
        lacks.append("assignment to items")
    capabilities = xp.__array_namespace_info__().capabilities()
    optional = "boolean indexing", "data-dependent shapes"
    return lacks + [name for name in optional if not capabilities[name]]

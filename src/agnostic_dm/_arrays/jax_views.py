"""NumPy and torch views of the caller's JAX arrays.

JAX arrays are immutable and mostly 32-bit, and eager JAX compiles anew for every shape. So the work
is done by another library on the same memory: NumPy on the host, and torch on a GPU.
"""

import sys
from typing import Any

import numpy as np

_VIEWERS = {"cpu": "numpy", "gpu": "torch"}
_TO_THE_HOST = 'jax.device_put(array, jax.devices("cpu")[0])'


def is_jax(value: object) -> bool:
    if isinstance(value, np.ndarray):  # far quicker to find out
        return False
    # Another thread may be halfway through importing JAX.
    return isinstance(value, getattr(sys.modules.get("jax"), "Array", ()))


def jax_device(array: Any) -> Any:
    """Return the one device that holds the array's values."""
    if isinstance(array, sys.modules["jax"].core.Tracer):
        raise TypeError(
            "This JAX array is being traced by jit, grad, vmap or the like, and agnostic_dm needs "
            "its values. Make the call outside the transformed function, or through "
            "jax.pure_callback."
        )
    device, *others = array.devices()
    if others:
        raise ValueError(
            f"This JAX array lies on {len(others) + 1} devices, and a call runs on one. "
            "Gather it first, with jax.device_put(array, jax.devices()[0])."
        )
    return device


def jax_view(array: Any) -> Any:
    """Return the same memory as NumPy or torch. Only a dtype that NumPy lacks costs a copy."""
    device = jax_device(array)
    if device.platform not in _VIEWERS:
        raise ValueError(
            f"This JAX array is on {device}, whose memory neither NumPy nor torch can read. "
            f"Move it with {_TO_THE_HOST}."
        )
    if _VIEWERS[device.platform] == "torch":
        return _as_tensor(array, device)
    view = np.asarray(array)
    is_foreign = view.dtype.type.__module__ == "ml_dtypes"  # such as bfloat16
    return view.astype(np.float32) if is_foreign else view


def _as_tensor(array: Any, device: Any) -> Any:
    try:
        import torch

        return torch.from_dlpack(array)
    except (ImportError, AssertionError, RuntimeError) as error:
        raise RuntimeError(
            f"JAX arrays on {device} need a build of torch for that device ({error}). "
            f"Install one, or move the data with {_TO_THE_HOST}."
        ) from error

"""What torch and CuPy can do to plain arithmetic: autograd, autocast, TF32, sparse layouts."""

import os
import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import array_api_compat as compat
from scipy.sparse import issparse

from .place import Array, Place, place_of


def is_sparse(value: Any) -> bool:
    if compat.is_torch_array(value):
        return bool(value.layout != place_of(value).xp.strided)
    return bool(issparse(value)) or type(value).__module__.startswith("cupyx.scipy.sparse")


def detach(array: Array) -> Array:
    return array.detach() if compat.is_torch_array(array) else array


def needs_gradient(*arrays: Array) -> bool:
    """Whether autograd is recording any of the arrays. Forward mode would lose its tangents."""
    for array in filter(compat.is_torch_array, arrays):
        if sys.modules["torch"].autograd.forward_ad.unpack_dual(array).tangent is not None:
            raise TypeError(
                "Forward-mode derivatives are not offered. Use backward, grad or jacrev."
            )
    return any(
        compat.is_torch_array(array)
        and array.requires_grad
        and place_of(array).xp.is_grad_enabled()
        for array in arrays
    )


def zero_in_value(values: Array) -> Array:
    """Adding this to a result gives it the gradient of `values`."""
    return values - detach(values)


def recorded_norms(a: Array, b: Array, p: float) -> Array:
    """The p-norms of all differences of rows, without keeping the differences for autograd."""
    return place_of(a).xp.cdist(a, b, p)


def refusing_gradient(array: Array, where: Array, message: str) -> Array:
    """`array` again, such that a backward pass fails if it sends anything to the flagged values."""

    def check(gradient: Array) -> None:
        if gradient is not None and (where & (gradient != 0)).any():
            raise RuntimeError(message)

    if is_transformed(place_of(array)) and not where.any():  # jacrev could not run the check.
        return array
    watched = array.view_as(array)
    watched.register_hook(check)
    return watched


def without_autocast(place: Place) -> AbstractContextManager[Any]:
    """Autocast belongs to the thread, so suspending it disturbs nobody else."""
    if place.library == "torch" and place.xp.is_autocast_enabled(place.device.type):
        return place.xp.autocast(place.device.type, enabled=False)
    return nullcontext()


def exact_matmul(a: Array, b: Array) -> Array:
    """`a @ b` with all the digits of their dtype, whatever TF32 and autocast are set to."""
    place = place_of(a)
    xp = place.xp
    with without_autocast(place):
        if a.dtype == xp.float32 and _float32_products_are_shortened(place):
            # The switch belongs to the process; flipping it would race with other threads.
            wide = place.widest_float
            return xp.astype(xp.astype(a, wide) @ xp.astype(b, wide), xp.float32)
        return a @ b


def _float32_products_are_shortened(place: Place) -> bool:
    if place.library == "torch":
        import torch

        backend = torch.backends.cuda if place.device.type == "cuda" else torch.backends.mkldnn
        return backend.matmul.fp32_precision not in ("none", "ieee")
    return place.library == "cupy" and os.environ.get("CUPY_TF32", "0") != "0"


def is_transformed(place: Place) -> bool:
    """Whether `torch.func.grad` or its like is running. Its tensors have no memory to read."""
    if place.library != "torch":
        return False
    torch = sys.modules["torch"]
    return torch.func.debug_unwrap(probe := torch.empty(0)) is not probe


def refuse_vmap(name: str, array: Array) -> None:
    if (
        compat.is_torch_array(array)
        and sys.modules["torch"].func.debug_unwrap(array).ndim != array.ndim
    ):
        raise TypeError(
            f"{name} is under torch.func.vmap, but the work depends on its values. Pass the batch "
            "as leading axes instead: lstsq, knn and pairwise_distances take them."
        )

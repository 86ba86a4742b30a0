"""What torch and CuPy can do to plain arithmetic: autograd, autocast, TF32, sparse layouts."""

import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import array_api_compat as compat
from scipy.sparse import issparse

from .place import Array, Place, place_of, to_numpy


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


# What torch lacks on Apple's GPUs.


def is_mps(place: Place) -> bool:
    return place.library == "torch" and place.device.type == "mps"


def require_int64_scatter(place: Place) -> None:
    """torch's `__version__` compares as a version, not as text."""
    if is_mps(place) and (version := sys.modules["torch"].__version__) < "2.13":
        raise RuntimeError(
            f"On MPS, torch {version} cuts 64-bit sums to 32 bits, which would make this result "
            "wrong. Upgrade to torch 2.13 or later, or move the data to the CPU."
        )


# The derivatives of a caller's torch function, for arrays of any library.


def _as_tensor(torch: Any, array: Array) -> Any:
    """A copy on the same device, which the function is free to change."""
    library = place_of(array).library
    if library == "torch":
        return array.clone()
    if library == "cupy" and torch.cuda.is_available():
        return torch.from_dlpack(array).clone()
    return torch.from_numpy(to_numpy(array).copy())


def elementwise_derivatives(
    function: Callable[[Any, Any], Any], x: Array, other: Array, order: int
) -> list[Array]:
    """`function(x, other)`, and its first `order` derivatives by `x`, at the place of `x`.

    Each value of the function must depend on its own entry of `x` alone.
    """
    try:
        import torch
    except ImportError as error:
        message = 'A function as the loss needs torch: pip install "agnostic-dm[torch]".'
        raise ImportError(message) from error

    with torch.inference_mode(False), torch.enable_grad():
        at = _as_tensor(torch, x).requires_grad_()
        with without_autocast(place_of(at)):
            found = [function(at.clone(), _as_tensor(torch, other))]
        _check_result(torch, found[0], at)
        for taken in range(1, order + 1):
            slopes = torch.zeros_like(at)
            if found[-1].requires_grad:
                options = {"create_graph": taken < order, "materialize_grads": True}
                (slopes,) = torch.autograd.grad(found[-1].sum(), at, **options)
            found.append(slopes)
    place = place_of(x)
    tensors = [tensor.detach().to(at.dtype) for tensor in found]
    if place.library == "cupy" and at.is_cuda:
        return [place.xp.from_dlpack(tensor.contiguous()) for tensor in tensors]
    return [place.asarray(tensor) for tensor in tensors]


def _check_result(torch: Any, result: Any, at: Any) -> None:
    if not isinstance(result, torch.Tensor):
        raise TypeError(f"loss(raw, y) must return a tensor; got a {type(result).__name__}.")
    if result.shape != at.shape:
        raise ValueError(
            f"loss(raw, y) must return one loss a row, of shape {tuple(at.shape)}; got "
            f'{tuple(result.shape)}. Leave out any mean or sum, or pass reduction="none".'
        )
    if not result.requires_grad:
        raise ValueError(
            "loss(raw, y) has no gradient by raw. Compute it from raw with torch operations, "
            "without detach() or NumPy."
        )

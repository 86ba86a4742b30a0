"""The derivatives of a caller's torch function, for arrays of any library."""

from collections.abc import Callable
from typing import Any

from .place import Array, place_of, to_numpy
from .torch_modes import without_autocast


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

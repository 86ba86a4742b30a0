"""What is special about torch: autograd, autocast, TF32, `torch.func` and Apple's MPS.

CuPy's TF32 and sparse matrices are handled beside torch's.
"""

import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import array_api_compat as compat
import numpy as np
from scipy.sparse import issparse

from .place import Array, Place, place_of, to_numpy


def detach(array: Array) -> Array:
    return array.detach() if compat.is_torch_array(array) else array


def needs_gradient(*arrays: Array) -> bool:
    """Return whether autograd is recording any of the arrays. Forward mode is refused."""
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
    """Return zeros that carry the gradient of `values`, to be added to a result."""
    return values - detach(values)


def with_backward(value: Array, backward: Callable[..., tuple], *inputs: Array) -> Array:
    """Return a copy of `value`, which autograd takes for a function of `inputs`.

    `backward(is_needed, gradient, value, *inputs)` returns the gradient of each input, or None
    where its flag in `is_needed` is False. Autograd records that in turn, and so finds the higher
    derivatives.
    """
    return _function_with_backward().apply(backward, value, *inputs)


@cache
def _function_with_backward() -> Any:
    import torch

    class WithBackward(torch.autograd.Function):
        generate_vmap_rule = True

        @staticmethod
        def forward(_backward: Any, value: Array, *_inputs: Array) -> Array:
            return value.clone()

        @staticmethod
        def setup_context(ctx: Any, inputs: tuple, output: Array) -> None:
            ctx.rule = inputs[0]
            ctx.save_for_backward(output, *inputs[2:])

        @staticmethod
        def backward(ctx: Any, *gradient: Array) -> tuple:
            return None, None, *ctx.rule(ctx.needs_input_grad[2:], *gradient, *ctx.saved_tensors)

    return WithBackward


def recorded_norms(a: Array, b: Array, p: float) -> Array:
    """Return the p-norms of all differences of rows, without autograd keeping the differences."""
    return place_of(a).xp.cdist(a, b, p)


def refusing_gradient(array: Array, where: Array, message: str) -> Array:
    """Return a view of `array` whose backward pass raises if a gradient reaches `where`."""

    def check(gradient: Array) -> None:
        if gradient is not None and (where & (gradient != 0)).any():
            raise RuntimeError(message)

    if is_transformed(place_of(array)) and not where.any():  # jacrev could not run the check.
        return array
    watched = array.view_as(array)
    watched.register_hook(check)
    return watched


def derivatives_by_column(
    function: Callable[[Any, Any], Any], x: Array, other: Array, order: int, column: int
) -> list[Array]:
    """Return `function(x, other)` and its first `order` derivatives by one column of `x`.

    `x` is (rows, columns), and each of the results is (rows,), at its place. Each value of the
    function must depend on its own row of `x` alone.
    """
    torch = _torch_for_a_loss()
    with torch.inference_mode(False), torch.enable_grad():
        point = _as_tensor(torch, x).requires_grad_()
        derivatives = [_losses(torch, function, point, other)]
        for degree in range(1, order + 1):
            slopes = torch.zeros_like(point)
            if derivatives[-1].requires_grad:
                options = {"create_graph": degree < order, "materialize_grads": True}
                (slopes,) = torch.autograd.grad(derivatives[-1].sum(), point, **options)
            derivatives.append(slopes[:, column])
    place = place_of(x)
    tensors = [tensor.detach().to(point.dtype) for tensor in derivatives]
    if place.library == "cupy" and point.is_cuda:
        return [place.xp.from_dlpack(tensor.contiguous()) for tensor in tensors]
    return [place.asarray(tensor) for tensor in tensors]


def couples_rows(function: Callable[[Any, Any], Any], x: Array, other: Array) -> bool:
    """Whether the values of a random half of the rows have a slope by the other rows of `x`."""
    torch = _torch_for_a_loss()
    with torch.inference_mode(False), torch.enable_grad():
        point = _as_tensor(torch, x)
        draws = torch.from_numpy(np.random.default_rng(0).random(point.shape)).to(point)
        # Where all the rows are alike, a coupling may have no slope.
        point = (point + draws * (1 + point.abs()) / 1000).requires_grad_()
        is_drawn = draws[:, 0] < 0.5
        of_half = _losses(torch, function, point, other)[is_drawn].sum()
        (slopes,) = torch.autograd.grad(of_half, point, materialize_grads=True)
    return bool((slopes[~is_drawn].abs() > 0).any())


def _torch_for_a_loss() -> Any:
    try:
        import torch
    except ImportError as error:
        message = 'A function as the loss needs torch: pip install "agnostic-dm[torch]".'
        raise ImportError(message) from error
    return torch


def _as_tensor(torch: Any, array: Array) -> Any:
    """Copy an array of any library to a tensor, which the user's function is free to change."""
    library = place_of(array).library
    if library == "torch":
        return array.clone()
    if library == "cupy" and torch.cuda.is_available():
        return torch.from_dlpack(array).clone()
    return torch.from_numpy(to_numpy(array).copy())


def _losses(torch: Any, function: Callable[[Any, Any], Any], point: Any, other: Array) -> Any:
    """Call a user's loss, and check its result. It gets a single column as a vector."""
    raw, y = point.squeeze(1).clone(), _as_tensor(torch, other)
    try:
        with without_autocast(place_of(point)):
            result = function(raw, y)
    except (IndexError, RuntimeError, ValueError) as error:
        error.add_note(
            f"loss(raw, y) got raw of shape {tuple(raw.shape)} and y of shape {tuple(y.shape)}. In "
            "a regressor, n_outputs sets the columns of raw. For two classes, it is one vector."
        )
        raise
    if not isinstance(result, torch.Tensor):
        raise TypeError(f"loss(raw, y) must return a tensor; got a {type(result).__name__}.")
    if result.shape != point.shape[:1]:
        raise ValueError(
            f"loss(raw, y) must return one loss a row, of shape {tuple(point.shape[:1])}; got "
            f'{tuple(result.shape)}. Leave out any mean or sum, or pass reduction="none". '
            "Of several outputs, add up each row's losses."
        )
    if not result.requires_grad:
        raise ValueError(
            "loss(raw, y) has no gradient by raw. Compute it from raw with torch operations, "
            "without detach() or NumPy."
        )
    return result


def exact_matmul(a: Array, b: Array) -> Array:
    """Return `a @ b` with all the digits of their dtype, whatever TF32 and autocast are set to."""
    place = place_of(a)
    xp = place.xp
    if xp is np:
        return a @ b
    with without_autocast(place):
        if a.dtype == xp.float32 and _float32_products_are_shortened(place):
            # The switch belongs to the process; flipping it would race with other threads.
            wide = place.widest_float
            return xp.astype(xp.astype(a, wide) @ xp.astype(b, wide), xp.float32)
        return a @ b


def without_autocast(place: Place) -> AbstractContextManager[Any]:
    """Return a context that suspends autocast. The setting is per thread, so this is safe."""
    if place.library == "torch" and place.xp.is_autocast_enabled(place.device.type):
        return place.xp.autocast(place.device.type, enabled=False)
    return nullcontext()


def _float32_products_are_shortened(place: Place) -> bool:
    if place.library == "torch":
        import torch

        backend = torch.backends.cuda if place.device.type == "cuda" else torch.backends.mkldnn
        return backend.matmul.fp32_precision not in ("none", "ieee")
    return place.library == "cupy" and os.environ.get("CUPY_TF32", "0") != "0"


def is_sparse(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return False
    if compat.is_torch_array(value):
        return bool(value.layout != place_of(value).xp.strided)
    return bool(issparse(value)) or type(value).__module__.startswith("cupyx.scipy.sparse")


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


def refuse_nested(name: str, array: Array) -> None:
    if compat.is_torch_array(array) and array.is_nested:
        raise TypeError(
            f"{name} is a nested tensor. Join its parts with torch.cat({name}.unbind()), and pass "
            "each row's part as groups= to knn or lstsq. For other calls, loop over the parts."
        )


def is_being_compiled() -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and torch.compiler.is_compiling()


def outside_the_graph(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return a function at which `torch.compile` ends its graph, and which it runs as it is."""
    return sys.modules["torch"].compiler.disable(function)


def is_mps(place: Place) -> bool:
    return place.library == "torch" and place.device.type == "mps"


def require_int64_scatter(place: Place) -> None:
    """Raise if torch would scatter int64 wrongly on MPS."""
    # torch's `__version__` compares as a version, not as text.
    if is_mps(place) and (version := sys.modules["torch"].__version__) < "2.13":
        raise RuntimeError(
            f"On MPS, torch {version} cuts 64-bit sums to 32 bits, which would make this result "
            "wrong. Upgrade to torch 2.13 or later, or move the data to the CPU."
        )

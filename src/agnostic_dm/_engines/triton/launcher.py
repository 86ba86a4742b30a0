"""How kernels are started: on the arrays' own device, and on the caller's stream."""

from contextlib import ExitStack
from typing import Any

import torch

from ..._arrays import is_array, place_of


def launch(kernel: Any, grid: tuple[int, ...], *arguments: Any, **settings: Any) -> None:
    """Arrays go in as their pointers, so a kernel must be told any strides but C's.

    `settings` are the kernel's constants and Triton's options. Products and sums are not fused
    unless they say so: fusing rounds differently from the CPU.
    """
    if 0 in grid:
        return
    place = place_of(next(filter(is_array, arguments)))
    with ExitStack() as context:
        if place.library == "cupy":  # Triton asks torch for the device and the stream.
            context.enter_context(place.device)
            context.enter_context(torch.cuda.device(place.device.id))
            if stream := place.xp.cuda.get_current_stream().ptr:
                context.enter_context(torch.cuda.stream(torch.cuda.ExternalStream(stream)))
        elif place.device.type == "cuda":
            context.enter_context(torch.cuda.device(place.device))
        tensors = [torch.as_tensor(a) if is_array(a) else a for a in arguments]
        _start(kernel, grid, tensors, {"enable_fp_fusion": False} | settings)


def _start(
    kernel: Any, grid: tuple[int, ...], arguments: list[Any], settings: dict[str, Any]
) -> None:
    kernel[grid](*arguments, **settings)


def dense(array: Any) -> Any:
    """The array in C's order, without a copy if it has that already."""
    if isinstance(array, torch.Tensor):
        return array.contiguous()
    return place_of(array).xp.ascontiguousarray(array)

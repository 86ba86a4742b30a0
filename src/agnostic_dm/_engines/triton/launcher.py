"""How kernels are started: on the arrays' own device, and on the caller's stream."""

from contextlib import ExitStack
from typing import Any

import torch

from ..._arrays import Place, map_arrays, place_of


def launch(kernel: Any, place: Place, n_programs: int, *arguments: Any, **settings: Any) -> None:
    """Arrays, in tuples too, go in as pointers, so a kernel must be told any strides but C's.

    `settings` are the kernel's constants and Triton's options. Products and sums are not fused
    unless they say so: fusing rounds differently from the CPU.
    """
    if n_programs == 0:
        return
    with ExitStack() as context:
        if place.library == "cupy":  # Triton asks torch for the device and the stream.
            context.enter_context(place.device)
            context.enter_context(torch.cuda.device(place.device.id))
            if stream := place.xp.cuda.get_current_stream().ptr:
                context.enter_context(torch.cuda.stream(torch.cuda.ExternalStream(stream)))
        elif place.device.type == "cuda":
            context.enter_context(torch.cuda.device(place.device))
        tensors = map_arrays(torch.as_tensor, arguments)
        _start(kernel, n_programs, tensors, {"enable_fp_fusion": False} | settings)


def _start(kernel: Any, n_programs: int, arguments: Any, settings: dict[str, Any]) -> None:
    kernel[(n_programs,)](*arguments, **settings)


def dense(value: Any) -> Any:
    """The arrays in `value` in C's order, without a copy of those that have it already."""
    return map_arrays(_in_c_order, value)


def _in_c_order(array: Any) -> Any:
    if isinstance(array, torch.Tensor):
        return array.contiguous()
    return place_of(array).xp.ascontiguousarray(array)

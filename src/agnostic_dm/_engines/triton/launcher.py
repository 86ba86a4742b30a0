"""Launch Triton kernels on the arrays' own device, and on the caller's stream."""

from contextlib import ExitStack
from functools import partial
from typing import Any

import torch

from ..._arrays import Place, map_arrays, place_of


def launch(kernel: Any, place: Place, n_programs: int, *arguments: Any, **settings: Any) -> None:
    """Run `n_programs` instances of a kernel.

    Arrays go in as pointers, inside tuples too, so a kernel must be told any strides other than
    C's. `settings` are the kernel's constants and Triton's options. Products and sums are not fused
    unless the settings say so, because fusing rounds differently from the CPU.
    """
    if n_programs == 0:
        return
    with ExitStack() as context:
        if place.library == "cupy":  # Triton asks torch for the device and the stream.
            device = torch.device("cuda", place.device.id)
            context.enter_context(place.device)
            context.enter_context(torch.cuda.device(device))
            context.enter_context(torch.cuda.stream(_stream_of_cupy(place)))
            # Without a device, `as_tensor` would copy the array to torch's default one.
            arguments = map_arrays(partial(torch.as_tensor, device=device), arguments)
        elif place.device.type == "cuda":
            context.enter_context(torch.cuda.device(place.device))
        _start(kernel, n_programs, arguments, {"enable_fp_fusion": False} | settings)


def dense(value: Any) -> Any:
    """Return the arrays in `value` in C order, copying only those that are not already."""
    return map_arrays(_in_c_order, value)


def _stream_of_cupy(place: Place) -> Any:
    """Return CuPy's current stream for torch. Even the null stream may not be torch's own."""
    pointer = place.xp.cuda.get_current_stream().ptr
    return torch.cuda.ExternalStream(pointer) if pointer else torch.cuda.default_stream()


def _start(kernel: Any, n_programs: int, arguments: Any, settings: dict[str, Any]) -> None:
    kernel[(n_programs,)](*arguments, **settings)


def _in_c_order(array: Any) -> Any:
    if isinstance(array, torch.Tensor):
        return array.contiguous()
    return place_of(array).xp.ascontiguousarray(array)

"""A GPU for the tests: it runs the PTX that Triton compiles on the CPU, and checks it for faults.

docs/simulator.md says what that can and cannot show.
"""

from contextlib import contextmanager, nullcontext
from types import SimpleNamespace


class Cuda:
    """What the launcher uses of `torch.cuda` for a CuPy array. It starts on torch's own stream."""

    device = nullcontext
    ExternalStream = int

    def __init__(self):
        self.streams = ["torch's own"]  # those that have been entered, the current one last

    def default_stream(self):
        return 0

    @contextmanager
    def stream(self, entered):
        self.streams.append(entered)
        yield
        self.streams.pop()


def install():
    """From now on, `engine="triton"` takes CPU tensors and the CuPy stand-in's arrays."""
    import torch

    from agnostic_dm import _engines
    from agnostic_dm._engines.triton import launcher

    from . import launching

    def as_tensor(array, device=None):
        assert device == torch.device("cuda", array.device.id), "torch would copy the array"
        return torch.from_numpy(array.memory)

    _engines._suits_triton = lambda home: home.library in ("torch", "cupy")
    launcher._start = launching.start
    launcher.torch = SimpleNamespace(
        cuda=Cuda(), as_tensor=as_tensor, device=torch.device, Tensor=torch.Tensor
    )

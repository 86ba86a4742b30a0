"""The array libraries and devices that `pytest --backend NAME` can pick."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import array_api_compat as compat
import numpy as np
import pytest

from . import simulator

ENGINES = {
    "numpy": ("portable", "numba"),
    "torch": ("portable", "numba"),
    "strict": ("portable",),
    "cupy": ("portable", "triton"),
    "cupy-stand-in": ("portable",),
    "torch-cuda": ("portable", "triton"),
    "torch-simulator": ("triton",),
    "dpnp": ("portable",),
    "jax": ("numba",),  # The work is NumPy's, which has its own run on both engines.
}
NAMES = tuple(ENGINES)


@dataclass(frozen=True)
class Backend:
    name: str
    xp: Any
    device: Any

    def asarray(self, values, dtype=None):
        """A copy on this back end; `dtype` is NumPy's."""
        return self.xp.asarray(np.array(values, dtype=dtype, order="C"), device=self.device)

    def numpy(self, array):
        """A result as NumPy, after asserting that it came back on this library and device."""
        assert compat.array_namespace(array) is self.xp
        assert compat.device(array) == self.device
        if self.name == "dpnp":
            return array.asnumpy()
        if self.name.startswith("torch"):
            return array.numpy(force=True)
        if self.name.startswith("strict"):
            return np.from_dlpack(array.to_device(self.xp.Device("CPU_DEVICE")))
        return array.get() if self.name.startswith("cupy") else np.asarray(array)

    def threads(self, count):
        """A pool whose threads may all call this library."""
        if self.name == "dpnp":
            pytest.skip("dpnp itself can deadlock when threads first call a function together")
        return ThreadPoolExecutor(count)


def _put_stand_in_first():
    """`import cupy` then finds the stand-in, here and in the processes that the tests start."""
    folder = str(Path(__file__).with_name("stand_in"))
    if folder not in sys.path:
        sys.path.insert(0, folder)
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [folder, os.getenv("PYTHONPATH")]))


def load(name):
    """Import a back end. One that is missing raises, and so fails the run."""
    if name == "numpy":
        probe = np.zeros(1)
    elif name == "dpnp":
        import dpnp

        probe = dpnp.zeros(1)
    elif name == "jax":
        import jax

        jax.config.update("jax_enable_x64", True)  # as the tolerances assume
        jax.config.update("jax_num_cpu_devices", 2)
        probe = jax.numpy.zeros(1, device=jax.devices("cpu")[1])
    elif name.startswith("torch"):
        import torch

        probe = torch.zeros(1, device="cuda" if name == "torch-cuda" else "cpu")
        if name == "torch-simulator":
            simulator.install()
    elif name.startswith("cupy"):
        if name == "cupy-stand-in":
            _put_stand_in_first()
        import cupy

        probe = cupy.zeros(1)
    else:
        import array_api_strict as strict

        device = "no_float64" if name == "strict-no-float64" else "device1"
        probe = strict.zeros(1, dtype=strict.float32, device=strict.Device(device))
    return Backend(name, compat.array_namespace(probe), compat.device(probe))

"""Compile recorded launches without a GPU. The interpreter must be off, so this is a program.

Triton's own binder reads the arguments, so the code has the constants and the alignment hints of a
real launch. With those it loads vectors and pipelines through shared memory.
"""

import json
import pickle
import sys
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import triton
from triton.backends.compiler import GPUTarget

# The most shared memory that a program may ask for on an A100 and on an H100.
SHARED_BYTES = {80: 163 * 1024, 90: 227 * 1024}
ALIGNMENT = 16


@dataclass(frozen=True)
class Pointer:
    """What the binder reads of a tensor."""

    dtype: Any
    is_aligned: bool

    def data_ptr(self):
        return 0 if self.is_aligned else 1


def representative(value):
    """One value for all the arguments that the binder would take alike."""
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(representative, value))
    if hasattr(value, "data_ptr"):
        return Pointer(value.dtype, value.data_ptr() % ALIGNMENT == 0)
    if type(value) is int and value != 1 and abs(value) < 2**31:
        return ALIGNMENT + (value % ALIGNMENT != 0)
    return 0.5 if isinstance(value, float) else value


@dataclass
class Driver:
    """What Triton asks of a GPU before it compiles. Each architecture counts as a device."""

    architecture: int

    def get_current_device(self):
        return self.architecture

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        return GPUTarget("cuda", self.architecture, 32)


def compile_launch(module, name, arguments, settings):
    kernel = getattr(import_module(module), name)
    for architecture, most_shared in SHARED_BYTES.items():
        triton.runtime.driver.set_active(Driver(architecture))
        compiled = kernel.run(*arguments, grid=(1,), warmup=True, **dict(settings))
        assert "tt.divisibility" in compiled.asm["ttir"], name
        assert compiled.asm["cubin"]
        assert compiled.metadata.shared <= most_shared, name
        yield compiled.asm["ptx"]


if __name__ == "__main__":
    ptx = {}
    for launch in pickle.loads(Path(sys.argv[1]).read_bytes()):
        ptx.setdefault(launch[1], []).extend(compile_launch(*launch))
    Path(sys.argv[2]).write_text(json.dumps(ptx))

"""The decorators that compile Numba kernels, and keep their disk cache in step with the source."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock

from ..._arrays import hashing
from ..._runtime.forks import hold_during_forks

# Without the runtime a kernel cannot allocate, but passing an array costs no atomic reference
# count. Callers hand in all scratch space.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_FAMILIES = ("boosting", "linear", "neighbors", "trees")

# Numba holds this lock while it compiles a kernel, or loads one from disk.
hold_during_forks(global_compiler_lock)


@cache
def source_digest(family: str) -> str:
    """Hash all the code that a family's kernels may inline. Numba watches only a kernel's file."""
    engines = Path(__file__).parents[1]
    patterns = "numba/*.py", f"numba/{family}/*.py", "contract/*.py"
    sources = [path for pattern in patterns for path in engines.glob(pattern)]
    if family == "boosting":
        sources.append(engines / "numba" / "trees" / "rules.py")
    sources.append(Path(hashing.__file__))  # Kernels inline nothing else of `_arrays`.
    return hashlib.sha256(b"".join(map(Path.read_bytes, sorted(sources)))).hexdigest()[:12]


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function that Python calls, and keep the machine code on disk."""
    family = next((part for part in function.__module__.split(".") if part in _FAMILIES), "")
    function.__qualname__ += f"_{source_digest(family)}"  # It names the cache's files.
    compiled = numba.njit(**_OPTIONS, **options)(function)
    with suppress(RuntimeError):  # No folder can be written: compile in every process instead.
        compiled.enable_caching()
    return compiled


def inlined(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function that only kernels call."""
    return numba.njit(**_OPTIONS, forceinline=True, no_cpython_wrapper=True, **options)(function)


def subroutine(function: Callable[..., Any]) -> Any:
    """Compile a large function that several kernels call, without inlining it."""
    return numba.njit(**_OPTIONS, no_cpython_wrapper=True)(function)


def read_only(array: np.ndarray) -> np.ndarray:
    """Return a contiguous, read-only array, so that one compiled kernel serves every caller."""
    view = np.require(array, requirements=["C", "A", "E"]).view()
    view.flags.writeable = False
    return view

"""The decorators that compile Numba kernels, and what a call does whose kernel is missing."""

import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from ..._runtime.forks import hold_during_forks
from ..._runtime.threads import checkpoint
from . import background
from .background import NotReady, Request
from .cache import DiskCache, queue
from .pipelines import HelperCompiler

# Without the runtime a kernel cannot allocate, but passing an array costs no atomic reference
# count. Callers hand in all scratch space.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_HELPER_OPTIONS = _OPTIONS | {"no_cpython_wrapper": True, "pipeline_class": HelperCompiler}

# Within `asking_for_all`, this lists the kernels that were found missing.
_missing: ContextVar[list[NotReady] | None] = ContextVar("agnostic_dm_missing", default=None)

# Numba holds this lock while it compiles a kernel, or loads one from disk.
hold_during_forks(global_compiler_lock)


class Kernel(CPUDispatcher):
    """A compiled function that Python calls. It has a variant for each set of argument types."""

    def __init__(self, function: Callable[..., Any]) -> None:
        options = _OPTIONS | {"nopython": True}
        super().__init__(function, targetoptions=options)
        self._cache = DiskCache(function)

    def __call__(self, *arguments: Any) -> Any:
        missing = _missing.get()
        if missing is None:
            return super().__call__(*arguments)
        try:
            return self.variant_for(*arguments) if missing else super().__call__(*arguments)
        except NotReady as error:
            return missing.append(error)

    def variant_for(self, *arguments: Any) -> Callable[..., Any]:
        """Return the machine code for such arguments. Typing many arrays at each call is slow."""
        return self.compile(tuple(map(numba.typeof, arguments)))

    def compile(self, signature: tuple) -> Callable[..., Any]:
        """Load a variant. If the disk lacks it, raise `NotReady`, or else wait for the compiler."""
        if signature in self.overloads:
            return self.overloads[signature].entry_point
        key = self._cache.key(signature)
        if self._cache.read(signature) is not None:
            variant = super().compile(signature)
        elif background.may_compile_in_place():
            _announce_compiling()
            variant = _interruptibly(super().compile, signature)
        else:
            request = Request(self.py_func.__module__, self.py_func.__name__, signature)
            background.note_missing(key, request, queue())
            raise NotReady
        background.note_ready(key)
        return variant

    def compile_to_disk(self, signature: tuple) -> bool:
        """Make sure that the disk has a variant. Return whether it had to be compiled."""
        if self._cache.read(signature) is not None:
            return False
        super().compile(signature)
        self._cache.save_overload(signature, self.overloads[signature])
        if self._cache.read(signature) is None:
            raise OSError("A compiled kernel could not be saved. Is the cache's disk full?")
        return True


kernel: Callable[[Callable[..., Any]], Any] = Kernel


def inlined(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function that only kernels call."""
    return numba.njit(**_HELPER_OPTIONS, forceinline=True, **options)(function)


def subroutine(function: Callable[..., Any]) -> Any:
    """Compile a large function that a kernel calls from several places, without inlining it."""
    return numba.njit(**_HELPER_OPTIONS)(function)


def read_only(array: np.ndarray) -> np.ndarray:
    """Return a contiguous, read-only array, so that one compiled kernel serves every caller."""
    view = np.asarray(array, order="C")
    view = view.view() if view.flags.aligned else view.copy()
    view.setflags(write=False)
    return view


@contextmanager
def asking_for_all() -> Iterator[None]:
    """Raise `NotReady` only at the end of the block, so that all its missing kernels are asked for.

    After the first of those, no kernel runs. So the block must not rely on what they compute.
    """
    missing: list[NotReady] = []
    token = _missing.set(missing)
    try:
        yield
    finally:
        _missing.reset(token)
    if missing:
        raise NotReady


@cache
def _announce_compiling() -> None:
    logging.getLogger("agnostic_dm").warning(
        "agnostic_dm is compiling kernels, for up to a minute. "
        "`python -m agnostic_dm compile` does that ahead of time."
    )


def _interruptibly(function: Callable[[Any], Any], argument: Any) -> Any:
    """Call the compiler on another thread. On this one it would delay Ctrl-C, or swallow it."""
    outcome: Future = Future()

    def run() -> None:
        try:
            outcome.set_result(function(argument))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()  # An exit does not wait for it.
    while not wait([outcome], timeout=0.1).done:
        checkpoint()
    return outcome.result()

"""Host threads: how many to use, a map over them, and keeping BLAS out of their way."""

import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from typing import TypeVar

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from .config import get_config
from .forks import after_fork_in_child, hold_during_forks
from .parameters import bad_parameter, is_integer

Item = TypeVar("Item")
Result = TypeVar("Result")

_cores = cache(cpu_count)  # It reads the container's limits from files.
_thread_pools = cache(ThreadpoolController)  # It inspects every loaded library.
# One flag for each `thread_map` that this code runs in.
_abandoned: ContextVar[tuple[threading.Event, ...]] = ContextVar("agnostic_dm_stop", default=())


def thread_count(n_jobs: int | None = None) -> int:
    """Threads for one call. A negative `n_jobs` counts back from all cores, as in scikit-learn."""
    if n_jobs is not None:
        if not is_integer(n_jobs) or n_jobs == 0:
            raise bad_parameter("n_jobs", n_jobs, "None or an integer other than 0")
        return int(n_jobs) if n_jobs > 0 else max(1, _cores() + 1 + int(n_jobs))
    if (configured := get_config().n_threads) is not None:
        return configured
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(_cores(), max(1, int(outermost))) if outermost.isdecimal() else _cores()


def spans(length: int, step: int) -> list[slice]:
    """Consecutive slices of `step` items, at least one each, that cover `range(length)`."""
    step = max(1, step)
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def even_spans(length: int, longest: int, n_threads: int) -> list[slice]:
    """Spans of about equal length, as many for each thread."""
    count = n_threads * math.ceil(length / (max(1, longest) * n_threads))
    return spans(length, math.ceil(length / count))


def thread_map(
    function: Callable[[Item], Result], tasks: Iterable[Item], n_threads: int
) -> list[Result]:
    """Results in the order of the tasks. An error or Ctrl-C stops the others at a `checkpoint`."""
    tasks = list(tasks)

    def run(task: Item) -> Result:
        checkpoint()
        return function(task)

    if n_threads == 1 or len(tasks) <= 1:
        return list(map(run, tasks))
    # The context carries config_context and NumPy's error state into the workers.
    context = copy_context()
    abandoned = threading.Event()
    context.run(_abandoned.set, (*_abandoned.get(), abandoned))
    # A pool lives for one call, so that a fork never inherits one without its threads.
    with ThreadPoolExecutor(min(n_threads, len(tasks))) as pool:
        try:
            return list(pool.map(lambda task: context.copy().run(run, task), tasks))
        finally:
            abandoned.set()


def checkpoint() -> None:
    """For long loops. Ctrl-C reaches the main thread alone, so a worker has to ask."""
    for abandoned in _abandoned.get():
        if abandoned.is_set():
            raise CancelledError


class _BlasLimit:
    """BLAS has one thread count for the process, so overlapping calls share one limit."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.holders: list[int] = []  # each call's thread
        self.undo = ExitStack()

    def hold(self) -> None:
        with self.lock:
            if not self.holders:
                self.undo.enter_context(_thread_pools().limit(limits=1, user_api="blas"))
            self.holders.append(threading.get_ident())

    def release(self) -> None:
        with self.lock:
            self.holders.remove(threading.get_ident())
            if not self.holders:
                self.undo.close()

    def forget_other_threads(self) -> None:
        """After a fork they are gone, and would never release it."""
        self.holders = [thread for thread in self.holders if thread == threading.get_ident()]
        if not self.holders:
            self.undo.close()


_blas_limit = _BlasLimit()
hold_during_forks(_blas_limit.lock)
after_fork_in_child(_blas_limit.forget_other_threads)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread while our own threads call it."""
    _blas_limit.hold()
    try:
        yield
    finally:
        _blas_limit.release()

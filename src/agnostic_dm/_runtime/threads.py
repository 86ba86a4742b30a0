"""Host threads: how many to use, a map over them, and keeping BLAS out of their way."""

import itertools
import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from functools import cache, reduce
from typing import Any, TypeVar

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

# BLAS has one thread count for the process, so overlapping calls of `serial_blas` share one limit.
_blas_lock = threading.RLock()
_blas_holders: list[int] = []  # the thread of each such call
_blas_limit = ExitStack()  # Closing it restores the thread count.


def thread_map(
    function: Callable[[Item], Result], tasks: Iterable[Item], n_threads: int
) -> list[Result]:
    """Call `function` on each task, and return the results in the order of the tasks.

    After an error or Ctrl-C, the other tasks stop at their next `checkpoint`.
    """
    tasks = list(tasks)
    results: list[Any] = [None] * len(tasks)
    positions = itertools.count()

    def work() -> None:
        """Take the next task until none is left. A future for each would take much memory."""
        while (position := next(positions)) < len(tasks):
            checkpoint()
            results[position] = function(tasks[position])

    n_threads = min(n_threads, len(tasks))
    if n_threads <= 1:
        work()
        return results
    # The context carries config_context and NumPy's error state into the workers.
    context = copy_context()
    abandoned = threading.Event()
    context.run(_abandoned.set, (*_abandoned.get(), abandoned))
    # A pool lives for one call, so that a fork never inherits one without its threads.
    with ThreadPoolExecutor(n_threads) as pool:
        try:
            workers = [pool.submit(context.copy().run, work) for _ in range(n_threads)]
            for worker in as_completed(workers):  # An error does not wait for earlier tasks.
                worker.result()
        finally:
            abandoned.set()
    return results


def thread_fold(
    summarize: Callable[[Item], Result],
    merge: Callable[[Result, Result], Result],
    items: Sequence[Item],
    n_threads: int,
) -> Result:
    """Summarise each item, and merge the summaries in order. A thread holds one at a time."""
    shares = [items[span] for span in spans(len(items), -(-len(items) // n_threads))]

    def summarize_item(item: Item) -> Result:
        checkpoint()
        return summarize(item)

    with serial_blas() if len(shares) > 1 else nullcontext():
        parts = thread_map(
            lambda share: reduce(merge, map(summarize_item, share)), shares, n_threads
        )
    return reduce(merge, parts)


def checkpoint() -> None:
    """Raise if the enclosing `thread_map` was abandoned. Long loops call this.

    Ctrl-C reaches only the main thread, so a worker has to ask.
    """
    for abandoned in _abandoned.get():
        if abandoned.is_set():
            raise CancelledError


def thread_count(n_jobs: int | None = None) -> int:
    """Return a call's thread count. As in scikit-learn, `n_jobs` of -1 means all cores."""
    if n_jobs is not None:
        if not is_integer(n_jobs) or n_jobs == 0:
            raise bad_parameter("n_jobs", n_jobs, "None or an integer other than 0")
        return int(n_jobs) if n_jobs > 0 else max(1, _cores() + 1 + int(n_jobs))
    if (configured := get_config().n_threads) is not None:
        return configured
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(_cores(), max(1, int(outermost))) if outermost.isdecimal() else _cores()


def spans(length: int, step: int) -> list[slice]:
    """Cut `range(length)` into consecutive slices of `step` items, or of 1 if `step` is less."""
    step = max(1, step)
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def even_spans(length: int, longest: int, n_threads: int) -> list[slice]:
    """Cut `range(length)` into near-equal slices of up to `longest`, as many for each thread."""
    count = n_threads * math.ceil(length / (max(1, longest) * n_threads))
    return spans(length, math.ceil(length / count))


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread while our own threads call it."""
    with _blas_lock:
        if not _blas_holders:
            _blas_limit.enter_context(_thread_pools().limit(limits=1, user_api="blas"))
        _blas_holders.append(threading.get_ident())
    try:
        yield
    finally:
        with _blas_lock:
            _blas_holders.remove(threading.get_ident())
            if not _blas_holders:
                _blas_limit.close()


def _forget_other_blas_holders() -> None:
    """Drop the holds of other threads, which do not exist in a forked child."""
    _blas_holders[:] = [thread for thread in _blas_holders if thread == threading.get_ident()]
    if not _blas_holders:
        _blas_limit.close()


hold_during_forks(_blas_lock)
after_fork_in_child(_forget_other_blas_holders)

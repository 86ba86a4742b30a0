"""A progress bar that the innermost loops can move, from any of a call's threads."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np

from .forks import hold_during_forks, import_whole
from .parameters import bad_parameter, is_integer

_NOTHING = nullcontext()
_update: ContextVar[Callable[[int], None] | None] = ContextVar("agnostic_dm_bar", default=None)


def progress(
    verbose: Any, title: str, total: int | None, unit: str, delay: float = 0
) -> AbstractContextManager[None]:
    """Show a bar during the block if `verbose`, once it has run for `delay` seconds.

    Without `verbose`, the work moves any enclosing bar. Without a `total`, the bar only counts.
    """
    return _bar(title, total, unit, delay) if check_verbose(verbose) else _NOTHING


@contextmanager
def _bar(title: str, total: int | None, unit: str, delay: float) -> Iterator[None]:
    lock, start = threading.Lock(), time.monotonic()
    bar: Any = None
    n_done = 0

    def update(count: int) -> None:
        nonlocal bar, n_done
        with lock:
            n_done += count
            if bar is not None:
                bar.update(count)
            elif time.monotonic() - start >= delay:
                bar = _tqdm().tqdm(desc=title, total=total, unit=f" {unit}", initial=n_done)

    try:
        with _reporting_to(update):
            update(0)
            yield
    finally:
        if bar is not None:
            bar.close()


def advance(count: int) -> None:
    """Move the current bar, if there is one, by `count`."""
    if update := _update.get():
        update(count)


def step_of(total: int) -> AbstractContextManager[None]:
    """Move the bar by exactly `total` during the block.

    Calls to `advance` inside the block count toward `total`, and the rest is added at its end.
    """
    outer = _update.get()
    return _NOTHING if outer is None else _exact_step(outer, total)


@contextmanager
def _exact_step(outer: Callable[[int], None], total: int) -> Iterator[None]:
    left = total
    lock = threading.Lock()

    def update(count: int) -> None:
        nonlocal left
        with lock:
            count = min(count, left)
            left -= count
        outer(count)

    with _reporting_to(update):
        yield
    outer(left)


def unreported() -> AbstractContextManager[None]:
    """Return a context in which `advance` moves no bar."""
    return _reporting_to(None)


def check_verbose(verbose: Any) -> bool:
    """Check `verbose`. As in scikit-learn, a positive integer counts as True."""
    if not (isinstance(verbose, bool | np.bool_) or (is_integer(verbose) and verbose >= 0)):
        raise bad_parameter("verbose", verbose, "True or False")
    return bool(verbose)


@cache
def _tqdm() -> Any:
    """Import tqdm, and make forks wait for its drawing lock, so no child inherits it locked."""
    hold_during_forks(import_whole("tqdm.std").TqdmDefaultWriteLock.th_lock)
    return import_whole("tqdm.auto")


@contextmanager
def _reporting_to(update: Callable[[int], None] | None) -> Iterator[None]:
    token = _update.set(update)
    try:
        yield
    finally:
        _update.reset(token)

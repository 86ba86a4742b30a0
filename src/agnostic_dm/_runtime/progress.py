"""A progress bar that the innermost loops can move, from any of a call's threads."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np

from .forks import hold_during_forks, import_whole
from .parameters import bad_parameter, is_integer

_update: ContextVar[Callable[[int], None] | None] = ContextVar("agnostic_dm_bar", default=None)


def check_verbose(verbose: Any) -> bool:
    """scikit-learn's levels count as True."""
    if not (isinstance(verbose, bool | np.bool_) or (is_integer(verbose) and verbose >= 0)):
        raise bad_parameter("verbose", verbose, "True or False")
    return bool(verbose)


@cache
def _tqdm() -> Any:
    """All bars draw under one lock, which a fork must not find taken."""
    hold_during_forks(import_whole("tqdm.std").TqdmDefaultWriteLock.th_lock)
    return import_whole("tqdm.auto")


@contextmanager
def progress(verbose: Any, title: str, total: int, unit: str) -> Iterator[None]:
    """Without a bar of its own, the work inside still moves one that encloses it."""
    if not check_verbose(verbose):
        yield
        return
    lock = threading.Lock()
    with _tqdm().tqdm(desc=title, total=total, unit=f" {unit}") as bar:

        def update(count: int) -> None:
            with lock:
                bar.update(count)

        with _reporting_to(update):
            yield


@contextmanager
def step_of(total: int) -> Iterator[None]:
    """Work that moves the bar by `total`: as far as it reports itself, and the rest at its end."""
    outer = _update.get()
    if outer is None:
        yield
        return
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
    """For work that is not what the bar counts."""
    return _reporting_to(None)


@contextmanager
def _reporting_to(update: Callable[[int], None] | None) -> Iterator[None]:
    token = _update.set(update)
    try:
        yield
    finally:
        _update.reset(token)


def advance(count: int) -> None:
    if update := _update.get():
        update(count)

"""Locks, imports and cached properties that are safe across a fork.

A forked child has only the thread that forked. A lock that another thread held at that moment would
stay locked in the child forever.
"""

import functools
import os
import threading
from collections.abc import Callable
from importlib import import_module
from typing import Any, TypeVar

Value = TypeVar("Value")

_importing = threading.RLock()
# A fork takes the import lock first, since an import may add to this list.
_locks: list[Any] = [_importing]
_held = threading.local()


def hold_during_forks(lock: Any) -> None:
    """Make every fork wait for `lock`, which is reentrant. Both processes then find it free."""
    with _importing:
        _locks.append(lock)


def after_fork_in_child(repair: Callable[[], None]) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=repair)


@functools.cache
def import_whole(name: str) -> Any:
    """Import a module under a lock that forks wait for, so no child finds it half imported."""
    with _importing:
        return import_module(name)


class cached_property(functools.cached_property[Value]):
    """A cached property without Python 3.11's shared lock. Two threads may both compute it."""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None:
            return self
        return vars(instance).setdefault(self.attrname, self.func(instance))


def _acquire_all() -> None:
    _held.locks = []
    for lock in _locks:
        lock.acquire()
        _held.locks.append(lock)


def _release_all() -> None:
    while _held.locks:
        _held.locks.pop().release()


if hasattr(os, "register_at_fork"):  # Windows does not fork.
    os.register_at_fork(
        before=_acquire_all, after_in_parent=_release_all, after_in_child=_release_all
    )

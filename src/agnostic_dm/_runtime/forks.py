"""A forked child has only the thread that forked, so a lock that another held would never open."""

import os
import threading
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

_importing = threading.RLock()
# The first is taken first, since an import may add to this list.
_locks: list[Any] = [_importing]
_held = threading.local()


def hold_during_forks(lock: Any) -> None:
    """Make every fork wait for `lock`, which is reentrant. Both processes then find it free."""
    with _importing:
        _locks.append(lock)


def after_fork_in_child(repair: Callable[[], None]) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=repair)


@cache
def import_whole(name: str) -> Any:
    """Import a module on its first use. No fork finds it half imported, with its lock taken."""
    with _importing:
        return import_module(name)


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

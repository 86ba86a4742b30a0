"""Run array code in place of a kernel that is not compiled yet, and get that kernel compiled.

Under `"auto"`, calling such a kernel raises `NotReady`, and its primitive falls back on the
portable one. Once that has taken noticeable time, the missed kernels are written to the cache's
folder as *requests*, and a child process (`child.py`) compiles them. Later calls find them there.
"""

import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import wraps
from pathlib import Path
from typing import Any, NamedTuple, ParamSpec, TypeVar

import psutil

from ..._runtime.config import get_config
from ..._runtime.forks import after_fork_in_child, import_whole
from ..contract import tuning
from .child import LOCK, REQUEST, STARTING

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

NOTICEABLE_SECONDS = 0.25
# Where no child can start, array code runs for about as long as compiling takes, and no longer.
_SECONDS_THAT_PAY_FOR_COMPILING = 20.0
_SECONDS_BETWEEN_LOOKS = 1.0  # at whether a child is still at work
_SECONDS_TO_START = 10.0
_MOST_FAILURES = 3


class NotReady(Exception):
    """A kernel is not compiled yet, and the caller is not to wait for that."""


class Request(NamedTuple):
    """One variant of a kernel that is to be compiled."""

    module: str
    name: str
    signature: tuple  # Numba's types of its arguments


class Queue(NamedTuple):
    """The place where requests wait. Each installation reads only the files with its own tag."""

    folder: Path
    tag: str


@dataclass
class Progress:
    """What this process has missed, and what it has done about it."""

    missed: dict[str, tuple[int, Request]] = field(default_factory=dict)  # with the first time
    queue: Queue | None = None  # None if no folder can be written
    n_fallbacks: int = 0
    lost_seconds: float = 0.0
    next_look: float = 0.0
    n_failures: int = 0
    can_start: bool = True
    lock: threading.Lock = field(default_factory=threading.Lock)


progress = Progress()
_has_fallback = ContextVar("agnostic_dm_fallback", default=False)
after_fork_in_child(lambda: setattr(progress, "lock", threading.Lock()))


def instead_of(
    portable: Callable[..., Any], *, when: Callable[..., Any] = lambda *_: True
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Decorate a primitive, so that `portable` takes the calls that `when` or a kernel declines."""
    return lambda tuned: tuning.instead_of(portable, when=when)(until_ready(portable)(tuned))


def until_ready(
    fallback: Callable[..., Any],
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Decorate a function that calls kernels, so that `fallback` answers until they are ready.

    The function must change none of its arguments before its last kernel has started.
    """

    def declare(tuned: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        @wraps(tuned)
        def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            token = _has_fallback.set(True)
            try:
                return tuned(*args, **kwargs)
            except NotReady:
                pass
            finally:
                _has_fallback.reset(token)
            with _losing_time():
                return fallback(*args, **kwargs)

        return call

    return declare


def may_compile_in_place() -> bool:
    """Return whether the caller is to wait for a missing kernel."""
    has_paid = not progress.can_start and progress.lost_seconds > _SECONDS_THAT_PAY_FOR_COMPILING
    return has_paid or get_config().engine != "auto" or not _has_fallback.get()


def note_missing(key: str, request: Request, queue: Queue | None) -> None:
    """Remember a missing kernel, and ask for it if array code has lost noticeable time."""
    progress.queue = queue
    if key not in progress.missed:
        progress.missed[key] = time.time_ns(), request
        progress.next_look = 0.0
    _ask_if_due()


def note_ready(key: str) -> None:
    progress.missed.pop(key, None)


@contextmanager
def _losing_time() -> Iterator[None]:
    progress.n_fallbacks += 1
    start = time.perf_counter()
    yield
    progress.lost_seconds += time.perf_counter() - start
    _ask_if_due()


def _ask_if_due() -> None:
    """Write the requests, and see to it that a child is at work on them."""
    if progress.lost_seconds < NOTICEABLE_SECONDS or progress.n_failures >= _MOST_FAILURES:
        return
    with progress.lock:
        if not progress.can_start or time.monotonic() < progress.next_look:
            return
        progress.next_look = time.monotonic() + _SECONDS_BETWEEN_LOOKS
        # In a frozen application, `sys.executable` would run the application itself.
        if progress.queue is None or not sys.executable or getattr(sys, "frozen", False):
            progress.can_start = False
            return
        try:
            _write_requests(progress.queue)
            _start_child(progress.queue)
        except (OSError, RuntimeError, NotImplementedError):  # No room, process, thread or lock.
            progress.can_start = False


def _write_requests(queue: Queue) -> None:
    for key, (first_time, request) in list(progress.missed.items()):
        path = queue.folder / f"{queue.tag}.{key}{REQUEST}"
        if not path.exists():
            write_whole(path, pickle.dumps(request), first_time)  # The child goes by that time.


def write_whole(path: Path, content: bytes, time_ns: int | None = None) -> None:
    """Write a file so that other processes see all of it or none."""
    draft = path.with_name(f"{os.urandom(8).hex()}.draft")
    try:
        draft.write_bytes(content)
        if time_ns is not None:
            os.utime(draft, ns=(time_ns, time_ns))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _start_child(queue: Queue) -> None:
    """Start a child, unless one holds the cache's lock, or is about to take it."""
    filelock = import_whole("filelock")
    starting = queue.folder / STARTING
    with suppress(filelock.Timeout), filelock.FileLock(queue.folder / LOCK, timeout=0):
        if starting.exists() and abs(time.time() - starting.stat().st_mtime) < _SECONDS_TO_START:
            return
        script = Path(__file__).with_name("child.py")
        search_path = [os.path.abspath(entry) for entry in sys.path]
        # The child shares no stream, folder or signal with this process.
        child = subprocess.Popen(
            [sys.executable, "-P", script, queue.folder, queue.tag, str(os.getpid()), *search_path],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd=queue.folder,
            env=os.environ | {"NUMBA_CACHE_DIR": str(queue.folder.parent)},
            process_group=0,  # A session of its own would get a full share of the CPU on Linux.
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        starting.touch()
        with suppress(psutil.Error):
            psutil.Process(child.pid).nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 10))
        threading.Thread(target=_wait_for, args=(child,), daemon=True).start()


def _wait_for(child: subprocess.Popen) -> None:
    progress.n_failures += child.wait() != 0

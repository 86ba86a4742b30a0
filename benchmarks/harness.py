"""Timing contenders in turn, and measuring their memory."""

import ctypes
import gc
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import agnostic_dm as adm

OURS = "agnostic_dm"
PORTABLE = "agnostic_dm, portable"
ONE_THREAD = "agnostic_dm, one thread"
# A quick contender is called again and again for this long, and its mean call counts.
_LEAST_SECONDS = 0.1


@dataclass
class Job:
    title: str
    ours: Callable[[], Any]
    peers: dict[str, Callable[[], Any]]
    check: Callable[[Any], str]  # describes any contender's answer
    targets: dict[str, float] = field(default_factory=dict)  # the least ratio against a peer
    limits: dict[str, Callable[[], Any]] = field(default_factory=dict)  # work that no one can skip


class Measurement(NamedTuple):
    seconds: float
    ratio: float  # to our time in the same round
    peak_bytes: float  # above the start of the call, the result included
    kept_bytes: float  # still held while the result lives
    answer: str


def configured(run: Callable[[], Any], **settings: Any) -> Callable[[], Any]:
    def with_settings() -> Any:
        with adm.config_context(**settings):
            return run()

    return with_settings


def _resident(name: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(name))


def _settled_memory() -> int:
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    return _resident("VmRSS")


def _timed(run: Callable[[], Any]) -> tuple[float, Any]:
    time.sleep(0.15)  # The previous contender's idle BLAS and OpenMP threads spin for a while.
    start, n_calls = time.perf_counter(), 0
    while True:
        result, n_calls = run(), n_calls + 1
        if (seconds := time.perf_counter() - start) > _LEAST_SECONDS:
            return seconds / n_calls, result
        del result


def _observe(run: Callable[[], Any], check: Callable[[Any], str]) -> Measurement:
    """One run under Linux's high-water mark of resident memory, which sees every allocator."""
    before = _settled_memory()
    Path("/proc/self/clear_refs").write_text("5")
    seconds, result = _timed(run)
    peak, kept = _resident("VmHWM") - before, _settled_memory() - before
    return Measurement(seconds, 1.0, peak, kept, "" if result is None else check(result))


def measure(
    job: Job, contenders: dict[str, Callable[[], Any]], repeats: int, patience: float
) -> dict[str, Measurement]:
    """Warm up, then time in rounds, so that a slow spell of the machine hits all alike.

    A contender that needs more than `patience` seconds is timed only in the warm-up.
    """
    configured(job.ours, engine="numba")()  # loads the kernels
    first = {name: _observe(run, job.check) for name, run in contenders.items()}
    rounds = [
        {
            name: first[name].seconds if first[name].seconds > patience else _timed(run)[0]
            for name, run in contenders.items()
        }
        for _ in range(repeats)
    ]
    return {
        name: found._replace(
            seconds=statistics.median(times[name] for times in rounds),
            ratio=statistics.median(times[name] / times[OURS] for times in rounds),
        )
        for name, found in first.items()
    }

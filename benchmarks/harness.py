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
# A contender that needs longer than this is timed only once.
PATIENCE = 4.0


@dataclass
class Job:
    title: str
    ours: Callable[[], Any]
    peers: dict[str, Callable[[], Any]]
    check: Callable[[Any], str]  # describes any contender's answer
    targets: dict[str, float] = field(default_factory=dict)  # the least ratio against a peer


class Measurement(NamedTuple):
    seconds: float
    peak_bytes: float  # above the start of the call, the result included
    kept_bytes: float  # still held while the result lives
    answer: str


def on_portable_engine(run: Callable[[], Any]) -> Callable[[], Any]:
    def portable() -> Any:
        with adm.config_context(engine="portable"):
            return run()

    return portable


def _resident(name: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(name))


def _settled_memory() -> int:
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    return _resident("VmRSS")


def _timed(run: Callable[[], Any]) -> tuple[float, Any]:
    time.sleep(0.15)  # The previous contender's idle BLAS and OpenMP threads spin for a while.
    start = time.perf_counter()
    result = run()
    return time.perf_counter() - start, result


def _observe(run: Callable[[], Any], check: Callable[[Any], str]) -> Measurement:
    """One run under Linux's high-water mark of resident memory, which sees every allocator."""
    before = _settled_memory()
    Path("/proc/self/clear_refs").write_text("5")
    seconds, result = _timed(run)
    peak = _resident("VmHWM") - before
    return Measurement(seconds, peak, _settled_memory() - before, check(result))


def measure(
    job: Job, contenders: dict[str, Callable[[], Any]], repeats: int
) -> dict[str, Measurement]:
    """Warm up, then time in rounds, so that a slow spell of the machine hits all alike."""
    job.ours()  # loads the kernels
    first = {name: _observe(run, job.check) for name, run in contenders.items()}
    times = {name: [m.seconds] if m.seconds > PATIENCE else [] for name, m in first.items()}
    for _ in range(repeats):
        for name, run in contenders.items():
            if first[name].seconds <= PATIENCE:
                times[name].append(_timed(run)[0])
    return {name: m._replace(seconds=statistics.median(times[name])) for name, m in first.items()}

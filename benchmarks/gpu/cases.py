"""One job on one library and engine, in a process of its own, so that a fault spoils no other."""

import multiprocessing
import os
import statistics
import sys
import time
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

import agnostic_dm as adm
from agnostic_dm._arrays import to_numpy

from .jobs import JOBS, N_CHECKED, Upload

PLAIN_TORCH = "plain torch"
_SECONDS_OF_REPEATS = 1.0

# A fork from a server that has imported torch, but not touched the GPU, starts at once.
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload([__name__])


class Case(NamedTuple):
    job: str
    library: str  # "torch", "cupy" or "jax" on the device, or "numpy" on the host
    engine: str  # one of ours, or PLAIN_TORCH
    is_timed: bool  # otherwise it is a smoke test


@dataclass
class Result:
    case: Case
    failure: str | None = None
    is_late: bool = False  # It ran out of time. What it had found by then is kept.
    first_seconds: float | None = None  # with compiling
    seconds: float | None = None  # the median of the later calls
    answer: np.ndarray | None = None
    agreement: float | None = None  # the share of the answer that matches the host's
    kernels: list[str] = field(default_factory=list)  # that Triton launched


def agreement(job: str, found: np.ndarray, expected: np.ndarray) -> float:
    if found.shape != expected.shape:
        return 0.0
    tolerance = JOBS[job].tolerance * np.abs(expected).max()
    return float(np.mean(np.abs(found - expected) <= tolerance))


def run_case(case: Case, seconds: float, log: Path, is_rehearsal: bool) -> Result:
    """Run the case for at most `seconds`, and keep each figure as soon as it arrives."""
    result = Result(case)
    if seconds <= 0:
        result.is_late = True
        return result
    deadline = time.monotonic() + seconds
    receiver, sender = _processes.Pipe(duplex=False)
    process = _processes.Process(target=_work, args=(case, sender, log, is_rehearsal), daemon=True)
    process.start()
    sender.close()
    try:
        while receiver.poll(max(0, deadline - time.monotonic())):
            vars(result).update(receiver.recv())
        result.is_late = True
    except EOFError:
        process.join(5)
        if process.exitcode and not result.failure:
            result.failure = f"the process ended with status {process.exitcode}"
    process.kill()
    return result


def _work(case: Case, sender: Connection, log: Path, is_rehearsal: bool) -> None:
    with log.open("a") as file:
        for stream in sys.stdout, sys.stderr:
            os.dup2(file.fileno(), stream.fileno())
    try:
        for figures in _measure(case, is_rehearsal):
            sender.send(figures)
    except Exception as error:
        print(f"\n{case}\n{traceback.format_exc()}", flush=True)
        sender.send({"failure": f"{type(error).__name__}: {error}"})


def _measure(case: Case, is_rehearsal: bool) -> Iterator[dict[str, Any]]:
    job = JOBS[case.job]
    size = job.size if case.is_timed and not is_rehearsal else job.smoke_size
    if is_rehearsal:
        _pretend_to_have_a_gpu()
    upload = _uploader(case.library, is_rehearsal)
    kernels = _watch_launches() if case.engine == "triton" else set()
    is_on_gpu = case.library != "numpy" and not is_rehearsal
    is_ours = case.engine != PLAIN_TORCH

    def timed() -> tuple[float, Any]:
        """A call returns once its work is queued, so the clock waits for the whole device."""
        start = time.perf_counter()
        result = work.run()
        if is_on_gpu:
            torch.cuda.synchronize()
        return time.perf_counter() - start, result

    with adm.config_context(engine=case.engine if is_ours else "auto"):
        work = (job.prepare if is_ours else job.in_torch)(upload, size)
        first_seconds, result = timed()
        timed_kernels = sorted(kernels)
        answer = work.answer(result)
        if type(answer) is not type(upload(np.zeros(1, np.float32))):
            raise TypeError(f"{case.library} went in, and {type(answer)} came back.")
        answer = to_numpy(answer[:N_CHECKED])
        yield {"first_seconds": first_seconds, "answer": answer, "kernels": timed_kernels}

        times: list[float] = []
        while case.is_timed and sum(times) < _SECONDS_OF_REPEATS:
            times.append(timed()[0])
            if is_rehearsal:
                break
    if case.is_timed:
        yield {"seconds": statistics.median(times)}
        return
    with adm.config_context(engine="portable"):
        on_host = job.prepare(np.asarray, size)
        expected = on_host.answer(on_host.run())[:N_CHECKED]
    yield {"agreement": agreement(case.job, answer, expected)}


def _uploader(library: str, is_rehearsal: bool) -> Upload:
    if library == "torch":
        return lambda values: torch.as_tensor(values, device="cpu" if is_rehearsal else "cuda")
    if library == "cupy":
        import cupy

        return cupy.asarray
    if library == "jax":
        import jax

        device = jax.devices("cpu" if is_rehearsal else "gpu")[0]
        return lambda values: jax.device_put(values, device)
    return np.asarray


def _watch_launches() -> set[str]:
    """Return a set that gains the name of each Triton kernel as it is launched."""
    from agnostic_dm._engines.triton import launcher

    names, start = set(), launcher._start

    def watched(kernel: Any, *rest: Any) -> None:
        names.add(kernel.__name__)
        start(kernel, *rest)

    launcher._start = watched
    return names


def _pretend_to_have_a_gpu() -> None:
    """Use the simulator for Triton, the stand-in for CuPy, and torch's view of JAX arrays."""
    from agnostic_dm._arrays import jax_views
    from tests import backends, simulator

    backends.load("cupy-stand-in")
    simulator.install()
    jax_views._VIEWERS["cpu"] = "torch"

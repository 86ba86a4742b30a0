"""Check the library on a GPU within 8 minutes: smoke tests, then timings, then the test suite."""

import argparse
import os
import platform
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed, wait
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import torch
from joblib import cpu_count

from .cases import PLAIN_TORCH, Case, Result, run_case
from .jobs import JOBS, SMOKE_JOBS
from .report import Report
from .suite import SuiteResult, run_suite

# Together they leave 20 seconds to start and to stop. What a part does not use goes to the later
# ones. The smoke tests also compile the kernels of Numba, Triton and CuPy for the other parts.
SECONDS = {"smoke": 110, "timings": 270, "tests": 80}
# A rehearsal has a slow machine and nothing to measure.
_REHEARSAL_SLOWNESS = 5
# A timing may take this many times its even share of the time that is left.
_MOST_SHARES = 4
_PACKAGES = ("torch", "triton", "cupy", "jax-cuda", "numba", "numpy")


class Session(NamedTuple):
    report: Report
    log: Path
    libraries: list[str]  # those on the device that are installed
    jobs: list[str]

    def run(self, case: Case, seconds: float) -> Result:
        return run_case(case, seconds, self.log, self.report.is_rehearsal)


def smoke(session: Session, seconds_left: Callable[[], float]) -> None:
    """The cases run side by side. Numba's start first, because they compile the longest."""
    contenders = [("numpy", "numba")]
    contenders += [(name, e) for name in session.libraries for e in ("triton", "portable")]
    cases = [Case(job, *contender, False) for contender in contenders for job in SMOKE_JOBS]
    with ThreadPoolExecutor(cpu_count()) as pool:
        runs = [pool.submit(lambda case: session.run(case, seconds_left()), case) for case in cases]
        for run in as_completed(runs):
            session.report.add(run.result())


def timings(session: Session, seconds_left: Callable[[], float]) -> None:
    """One case at a time, so that each has the device and the cores to itself."""
    contenders = [("torch", "triton"), ("torch", "portable"), ("numpy", "numba")]
    cases = [
        Case(job, *contender, True)
        for job in session.jobs
        for contender in contenders + [("torch", PLAIN_TORCH)] * bool(JOBS[job].in_torch)
    ]
    for n_done, case in enumerate(cases):
        seconds = seconds_left() * min(1, _MOST_SHARES / (len(cases) - n_done))
        session.report.add(session.run(case, seconds))


def tests(session: Session, seconds_left: Callable[[], float]) -> None:
    report = session.report
    backends = {"torch": "torch-cuda", "cupy": "cupy"}
    if report.is_rehearsal:
        backends = {"torch": "torch-simulator", "cupy": "cupy-stand-in"}
    report.suites = [SuiteResult(backends[name]) for name in backends if name in session.libraries]
    settings = (seconds_left(), session.log, report.is_rehearsal)
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(run_suite, suite, *settings) for suite in report.suites]
        while wait(runs, timeout=2).not_done:
            report.write()
    report.write()
    for run in runs:
        run.result()


def describe_machine(is_rehearsal: bool, missing: list[str]) -> str:
    device = "A rehearsal on the CPU, with tiny jobs. Its times say nothing about a GPU."
    if not is_rehearsal:
        device = f"{torch.cuda.get_device_name()}, CUDA {torch.version.cuda}."
    packages = {f"{d.name} {d.version}" for d in distributions() if d.name.startswith(_PACKAGES)}
    software = ", ".join([f"Python {platform.python_version()}", *sorted(packages)])
    left_out = "".join(f" {name} is not installed, so it was left out." for name in missing)
    return f"{device} The host has {cpu_count()} cores. {software}.{left_out}"


def main() -> int:
    parser = argparse.ArgumentParser(prog="ci/gpu", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(SECONDS)}; by default all")
    parser.add_argument("--job", action="append", choices=JOBS, help="time only these jobs")
    parser.add_argument("--out", type=Path, default=Path("build/gpu"), metavar="FOLDER")
    parser.add_argument("--rehearse", action="store_true", help="run tiny jobs on the CPU")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(SECONDS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    if not (arguments.rehearse or torch.cuda.is_available()):
        parser.error("torch finds no CUDA device; --rehearse runs on the CPU")

    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # or JAX takes most of the memory
    optional = ["jax"] if arguments.rehearse else ["cupy", "jax"]
    missing = [name for name in optional if not find_spec(name)]
    libraries = [name for name in ("torch", "cupy", "jax") if name not in missing]
    arguments.out.mkdir(parents=True, exist_ok=True)
    machine = describe_machine(arguments.rehearse, missing)
    report = Report(arguments.out / "report.md", machine, arguments.rehearse)
    session = Session(report, arguments.out / "log.txt", libraries, arguments.job or list(JOBS))
    session.log.write_text("")
    report.write()

    # Parts that run without the others share all of the time.
    parts = [p for p in (smoke, timings, tests) if p.__name__ in (arguments.parts or SECONDS)]
    stretch = sum(SECONDS.values()) / sum(SECONDS[part.__name__] for part in parts)
    stretch *= _REHEARSAL_SLOWNESS if arguments.rehearse else 1
    deadline = time.monotonic()
    for part in parts:
        deadline += stretch * SECONDS[part.__name__]
        print(f"ci/gpu: {part.__name__}; see {report.path}", flush=True)
        part(session, lambda deadline=deadline: deadline - time.monotonic())
    print(report.path.read_text(encoding="utf-8"))
    return int(not report.has_passed)


if __name__ == "__main__":
    sys.exit(main())

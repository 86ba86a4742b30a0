"""The test suite on the GPU's back ends, with each outcome kept as soon as pytest prints it."""

import os
import re
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

_MOST_WORKERS = 4  # for each back end; every one imports torch and opens the GPU
_OUTCOME = re.compile(r"\] (PASSED|FAILED|ERROR|SKIPPED) (tests/.*?)\s*$")
# These come first, in this order. They hold what only a real device can show.
_MOST_IMPORTANT = (
    "triton/test_boosting.py",
    "triton/test_trees.py",
    "triton/test_linear.py",
    "triton/test_neighbors.py",
    "test_devices.py",
    "boosting/test_same_everywhere.py",
    "tree/test_same_everywhere.py",
    "neighbors/test_knn.py",
    "linear/test_lstsq.py",
    "test_cupy.py",
    "test_device_traffic.py",
    "boosting/",
    "forest/",
)
# A rehearsal imports every test file, and runs these few tests. The last two need Polars or Dask.
_REHEARSED = "test_integers or test_ragged_sizes or test_exp_and_log or test_ridge or test_frames"


@dataclass
class SuiteResult:
    backend: str
    counts: Counter[str] = field(default_factory=Counter)
    failures: list[str] = field(default_factory=list)
    is_late: bool = False


def _files() -> list[str]:
    def rank(path: str) -> tuple[int, str]:
        matches = [path.startswith(f"tests/{start}") for start in _MOST_IMPORTANT]
        return [*matches, True].index(True), path

    return sorted((path.as_posix() for path in Path("tests").rglob("test_*.py")), key=rank)


def run_suite(result: SuiteResult, seconds: float, log: Path, is_rehearsal: bool) -> None:
    """Fill in `result` while the tests run."""
    n_workers = max(1, min(_MOST_WORKERS, (os.cpu_count() or 1) // 2))
    # Interrupted, pytest still prints the tracebacks of the failures so far.
    command = ["timeout", "--signal=INT", "--kill-after=8", str(max(1, int(seconds)))]
    command += [sys.executable, "-m", "pytest", "-v", "--tb=short", "-p", "no:cacheprovider"]
    command += ["--backend", result.backend, "-n", str(n_workers), *_files()]
    command += ["-k", _REHEARSED] if is_rehearsal else []
    environment = os.environ | {"OMP_NUM_THREADS": "2", "PYTHONUNBUFFERED": "1"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, env=environment, **pipes) as tests, log.open("a", 1) as file:
        for line in tests.stdout:
            if found := _OUTCOME.search(line):
                result.counts[found[1]] += 1
                if found[1] in ("FAILED", "ERROR"):
                    result.failures.append(found[2])
            elif line.strip() and not line.startswith("tests/"):
                file.write(f"{result.backend}: {line}")
    result.is_late = tests.returncode in (124, 137, -9)
    if tests.returncode and not (result.is_late or result.failures):
        result.failures.append(f"pytest ended with status {tests.returncode}")

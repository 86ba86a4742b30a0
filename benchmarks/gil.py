"""The share of a job's work that holds the GIL. Its reciprocal caps the gain from threads.

Run `python -m benchmarks.gil JOB...`. It needs py-spy, which samples the threads of the pools.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import agnostic_dm as adm

from . import boosting, linear, neighbors, shapes, trees

_SECONDS = 5
_PROGRAM = "from benchmarks.gil import repeat; repeat({job!r})"


def repeat(name: str) -> None:
    job = (trees.JOBS | boosting.JOBS | neighbors.JOBS | linear.JOBS | shapes.JOBS)[name](2)
    with adm.config_context(engine="numba", n_threads=2):
        job.ours()
        end = time.perf_counter() + _SECONDS
        while time.perf_counter() < end:
            job.ours()


def samples_in_pools(job: str, *options: str) -> list[tuple[str, int]]:
    """Stacks with their counts, but for those in which Numba loads or compiles a kernel."""
    with tempfile.NamedTemporaryFile() as file:
        record = ["py-spy", "record", "--nonblocking", "-r", "500", "-f", "raw", "-o", file.name]
        program = [sys.executable, "-c", _PROGRAM.format(job=job)]
        subprocess.run([*record, *options, "--", *program], capture_output=True)
        lines = Path(file.name).read_text(errors="replace").splitlines()
    found = (
        line.rpartition(" ") for line in lines if "_worker (" in line and "compile" not in line
    )
    return [(stack, int(count)) for stack, _, count in found if count.isdecimal()]


if __name__ == "__main__":
    for job in sys.argv[1:]:
        holding, working = (sum(n for _, n in samples_in_pools(job, *o)) for o in (["--gil"], []))
        print(f"{job}: {holding / working:.1%} of {working:,} samples")

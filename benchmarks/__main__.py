"""Run each job beside its peers, in one process and on the same threads."""

import argparse
import json
import os
import platform
import re
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from joblib import cpu_count
from threadpoolctl import threadpool_info, threadpool_limits

import agnostic_dm as adm

from . import (
    array_code,
    boosting,
    explaining,
    linear,
    logistic,
    neighbors,
    regressions,
    shapes,
    small,
    sparse,
    trees,
)
from .harness import ONE_THREAD, OURS, PORTABLE, Job, configured, measure

USUAL_JOBS = (
    trees.JOBS | boosting.JOBS | neighbors.JOBS | linear.JOBS | sparse.JOBS | explaining.JOBS
)
USUAL_JOBS |= regressions.JOBS | logistic.JOBS | small.JOBS
JOBS = USUAL_JOBS | shapes.JOBS | array_code.JOBS
PACKAGES = "numpy scipy scikit-learn numba torch scikit-learn-intelex ydf xgboost-cpu lightgbm"


def describe_machine(n_threads: int) -> None:
    """After the jobs, when every peer has loaded its libraries."""
    print(f"\n{platform.platform()}, Python {platform.python_version()}, {n_threads} threads")
    print(", ".join(f"{name} {version(name)}" for name in [*PACKAGES.split(), "faiss-cpu"]))
    for pool in threadpool_info():
        name, kernel = os.path.basename(pool["filepath"]), pool.get("architecture", "")
        print(f"{name} {pool['version'] or ''} {kernel}, {pool['num_threads']} threads")
    print(
        "torch:", *re.findall(r"BLAS_INFO=\w+|CPU capability usage: \w+", torch.__config__.show())
    )


def report(job: Job, arguments: argparse.Namespace) -> dict[str, Any]:
    peers = {name: run for name, run in job.peers.items() if name not in arguments.without}
    contenders = {OURS: job.ours} | ({} if arguments.no_peers else peers | job.limits)
    if arguments.portable:
        contenders[PORTABLE] = configured(job.ours, engine="portable")
    if arguments.one_thread:
        contenders[ONE_THREAD] = configured(job.ours, n_threads=1)
    results = measure(job, contenders, arguments.repeats, arguments.patience)
    print(f"\n{job.title}")
    for name, result in results.items():
        verdict = ""
        if target := job.targets.get(name):
            verdict = f"; target {target} x {'met' if result.ratio >= target else 'MISSED'}"
        memory = f"peak {result.peak_bytes / 1e6:5.0f} MB, kept {result.kept_bytes / 1e6:4.0f} MB"
        timing = f"{result.seconds:9.3g} s {result.ratio:6.2f} x"
        print(f"  {name:<24}{timing}  {memory}  {result.answer}{verdict}", flush=True)
    by_name = {name: result._asdict() for name, result in results.items()}
    return {"title": job.title, "targets": job.targets, "results": by_name}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"any of {', '.join(JOBS)}")
    parser.add_argument("--threads", type=int, default=cpu_count())
    parser.add_argument("--repeats", type=int, default=5, help="timed rounds; the median is shown")
    parser.add_argument("--patience", type=float, default=5, help="slower peers are timed once")
    parser.add_argument("--shapes", action="store_true", help="the jobs on data of other shapes")
    parser.add_argument("--without", action="append", default=[], help="a peer to leave out")
    parser.add_argument("--json", type=Path, help="add the results to this file")
    parser.add_argument("--one-thread", action="store_true", help="also time one thread")
    parser.add_argument("--portable", action="store_true", help="also time the portable engine")
    parser.add_argument("--no-peers", action="store_true", help="time this library alone")
    parser.add_argument("--accuracy", action="store_true", help="compare forests over five seeds")
    arguments = parser.parse_args()
    if unknown := set(arguments.jobs) - set(JOBS):
        parser.error(f"no such job: {', '.join(sorted(unknown))}")

    n_threads = arguments.threads
    torch.set_num_threads(n_threads)
    with threadpool_limits(n_threads), adm.config_context(n_threads=n_threads):
        if arguments.accuracy:
            trees.accuracy_over_seeds(n_threads)
            return
        for name in arguments.jobs or (shapes.JOBS if arguments.shapes else USUAL_JOBS):
            try:
                job = JOBS[name](n_threads)
            except FileNotFoundError as error:
                print(f"\n{name}: skipped, no {error.filename}; set AGNOSTIC_DM_DATA")
                continue
            found = report(job, arguments)
            if path := arguments.json:
                earlier = json.loads(path.read_text()) if path.exists() else {}
                path.write_text(json.dumps(earlier | {name: found}))
        describe_machine(n_threads)


main()

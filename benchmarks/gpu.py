"""Time the GPU jobs on both engines beside their peers, and write a Markdown report."""

import argparse
import platform
import statistics
import sys
import time
import traceback
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import sklearn
import torch
from joblib import cpu_count
from sklearn.ensemble import RandomForestClassifier

import agnostic_dm as adm

ENGINES = ("triton", "portable")
# A contender whose first call needs longer than this is timed once more; any other, three times.
PATIENCE = 1.0
# Pairs in one tile of `torch.cdist`: 4 GiB of distances.
PEER_TILE = 2**30
CHECKED_QUERIES = 64


class Bench(NamedTuple):
    device: torch.device
    is_rehearsal: bool

    def size(self, full: int, rehearsed: int) -> int:
        return rehearsed if self.is_rehearsal else full

    def normal(self, *shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
        return torch.randn(shape, dtype=dtype, device=self.device)

    def timed(self, run: Callable[[], Any]) -> tuple[float, Any]:
        """A call returns once its work is queued, so the clock waits for the device."""
        synchronize = torch.get_device_module(self.device).synchronize
        synchronize()
        start = time.perf_counter()
        result = run()
        synchronize()
        return time.perf_counter() - start, result

    def median_time(self, run: Callable[[], Any]) -> tuple[float, Any]:
        """The first call compiles kernels and fills the allocator's pool, and does not count."""
        first, result = self.timed(run)
        repeats = 1 if self.is_rehearsal or first > PATIENCE else 3
        return statistics.median(self.timed(run)[0] for _ in range(repeats)), result


class Job(NamedTuple):
    title: str
    ours: Callable[[], Any]
    check: Callable[[Any], str]  # describes our answer
    peer: str
    time_peer: Callable[[], tuple[float, str]]  # its seconds, and a description of its answer
    target: float  # the least ratio of the peer's time to ours


def against_torch(
    bench: Bench,
    title: str,
    ours: Callable[[], Any],
    peer: str,
    theirs: Callable[[], Any],
    check: Callable[[Any], str],
) -> Job:
    def time_peer() -> tuple[float, str]:
        seconds, result = bench.median_time(theirs)
        return seconds, check(result)

    return Job(title, ours, check, peer, time_peer, target=3)


def forest(bench: Bench) -> Job:
    n_rows, n_features = bench.size(1_000_000, 200), bench.size(100, 6)
    n_trees, depth, n_cores = bench.size(100, 2), bench.size(16, 2), cpu_count()
    rows = bench.normal(n_rows + n_rows // 10, n_features)
    signal = rows[:, : n_features // 5].sum(dim=1) + 2 * rows[:, -1] * rows[:, -2]
    labels = (signal + bench.normal(len(rows)) > 0).long()
    X, y, X_new, y_new = rows[:n_rows], labels[:n_rows], rows[n_rows:], labels[n_rows:]

    def time_peer() -> tuple[float, str]:
        n_timed = min(2 * n_cores, n_trees)
        model = RandomForestClassifier(n_timed, max_depth=depth, n_jobs=n_cores, random_state=0)
        on_host = X.cpu().numpy(), y.cpu().numpy()
        seconds, _ = bench.timed(lambda: model.fit(*on_host))
        accuracy = model.score(X_new.cpu().numpy(), y_new.cpu().numpy())
        return seconds * n_trees / n_timed, f"accuracy {accuracy:.4f}; scaled from {n_timed} trees"

    return Job(
        f"forest fit, {n_trees} trees of depth {depth} on {n_rows:,} x {n_features} float32",
        lambda: adm.RandomForestClassifier(n_trees, max_depth=depth, random_state=0).fit(X, y),
        lambda model: f"accuracy {model.score(X_new, y_new):.4f}",
        f"scikit-learn on {n_cores} cores",
        time_peer,
        target=30,
    )


def knn(bench: Bench) -> Job:
    n_queries, n_rows = bench.size(100_000, 20), bench.size(1_000_000, 300)
    n_features, k = bench.size(128, 16), 10
    queries, rows = bench.normal(n_queries, n_features), bench.normal(n_rows, n_features)
    exact = torch.cdist(queries[:CHECKED_QUERIES].double(), rows.double()).topk(k, largest=False)

    def tiled() -> torch.Tensor:
        tiles = queries.split(PEER_TILE // n_rows)
        return torch.cat([torch.cdist(t, rows).topk(k, largest=False).indices for t in tiles])

    def check(indices: torch.Tensor) -> str:
        return f"{(indices[:CHECKED_QUERIES] == exact.indices).double().mean():.1%} as in float64"

    return against_torch(
        bench,
        f"{k} neighbours of {n_queries:,} queries in {n_rows:,} x {n_features} float32",
        lambda: adm.knn(queries, rows, k=k)[1],
        "tiled `torch.cdist` + `topk`",
        tiled,
        check,
    )


def least_squares(bench: Bench, title: str, *shape: int) -> Job:
    A, b = (bench.normal(*axes, dtype=torch.float64) for axes in (shape, shape[:-1]))

    def check(solution: torch.Tensor) -> str:
        """At the solution the residual is orthogonal to every column."""
        gradient = A.mT @ (b[..., None] - A @ solution[..., None])
        return f"largest gradient {gradient.abs().max() / shape[-2]:.0e} a row"

    return against_torch(
        bench,
        f"`lstsq`, {title} of {shape[-2]:,} x {shape[-1]} float64",
        lambda: adm.lstsq(A, b).solution,
        "`torch.linalg.lstsq`",
        lambda: torch.linalg.lstsq(A, b[..., None], driver="gels").solution[..., 0],
        check,
    )


def lstsq_batch(bench: Bench) -> Job:
    count = bench.size(1_000_000, 8)
    return least_squares(bench, f"{count:,} problems", count, 64, 8)


def lstsq_tall(bench: Bench) -> Job:
    return least_squares(bench, "one problem", bench.size(5_000_000, 2000), bench.size(128, 16))


# The longest comes last, so that a run that is cut short has reported the others.
JOBS = {"lstsq-tall": lstsq_tall, "lstsq-batch": lstsq_batch, "knn": knn, "forest": forest}


class Report:
    """Written a line at a time, so that it survives a run that is stopped."""

    def __init__(self, path: Path) -> None:
        self.path, self.has_failure = path, False
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("", encoding="utf-8")

    def add(self, text: str) -> None:
        print(text, flush=True)
        with self.path.open("a", encoding="utf-8") as file:
            print(text, file=file)

    def add_contender(
        self, name: str, measure: Callable[[], tuple[float, str]], verdict: Callable[[float], str]
    ) -> float | None:
        """The contender's seconds. One that fails is reported, and the others still run."""
        try:
            seconds, answer = measure()
        except Exception as error:
            traceback.print_exc()
            self.has_failure = True
            reason = " ".join(f"{type(error).__name__}: {error}".replace("|", "/").split())
            self.add(f"| {name} | FAILED | | {reason[:200]} |")
            return None
        self.add(f"| {name} | {seconds:.4f} | {verdict(seconds)} | {answer} |")
        return seconds


def describe_machine(bench: Bench) -> str:
    versions = f"torch {torch.__version__}, scikit-learn {sklearn.__version__}"
    if find_spec("triton"):
        import triton

        versions += f", Triton {triton.__version__}"
    device = "A rehearsal on the CPU, whose times say nothing about a GPU"
    if not bench.is_rehearsal:
        device = f"{torch.cuda.get_device_name(bench.device)}, CUDA {torch.version.cuda}"
    return f"{device}; {cpu_count()} cores; Python {platform.python_version()}, {versions}."


def run_job(bench: Bench, job: Job, engines: list[str], report: Report) -> None:
    report.add(f"\n## {job.title}\n")
    report.add(f"| contender | seconds | speed-up (target {job.target} x) | answer |")
    report.add("| --- | --- | --- | --- |")
    peer_seconds = report.add_contender(job.peer, job.time_peer, lambda _: "")

    def verdict(seconds: float) -> str:
        if peer_seconds is None or bench.is_rehearsal:
            return "not judged"
        ratio = peer_seconds / seconds
        return f"{ratio:.2f} x, {'met' if ratio >= job.target else 'MISSED'}"

    def time_ours() -> tuple[float, str]:
        seconds, result = bench.median_time(job.ours)
        return seconds, job.check(result)

    for engine in engines:
        torch.cuda.empty_cache()  # Each engine starts from the same free memory.
        with adm.config_context(engine=engine):
            report.add_contender(f"agnostic_dm, {engine}", time_ours, verdict)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"any of {', '.join(JOBS)}")
    parser.add_argument("--engine", choices=ENGINES, help="time this engine alone")
    parser.add_argument("--report", type=Path, default=Path("build/gpu/benchmarks.md"))
    parser.add_argument(
        "--rehearse", action="store_true", help="tiny jobs on the CPU; needs TRITON_INTERPRET=1"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.jobs) - set(JOBS):
        parser.error(f"no such job: {', '.join(sorted(unknown))}")
    if not (arguments.rehearse or torch.cuda.is_available()):
        parser.error("torch finds no CUDA device; --rehearse runs on the CPU")

    bench = Bench(torch.device("cpu" if arguments.rehearse else "cuda"), arguments.rehearse)
    engines = [arguments.engine] if arguments.engine else list(ENGINES)
    report = Report(arguments.report)
    report.add(f"# GPU benchmarks\n\n{describe_machine(bench)}")
    for name in arguments.jobs or JOBS:
        torch.manual_seed(0)
        run_job(bench, JOBS[name](bench), engines, report)
    return int(report.has_failure)


if __name__ == "__main__":
    sys.exit(main())

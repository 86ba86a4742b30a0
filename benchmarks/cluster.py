"""Jobs on a local Dask cluster: data beyond its memory, two workers against one, and shards."""

import argparse
import statistics
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait

import agnostic_dm as adm

from .data import real_table, synthetic_classes

WORKER_BYTES = 750 * 10**6


@contextmanager
def cluster(n_workers: int, memory_limit: float) -> Iterator[Client]:
    settings = {"threads_per_worker": 1, "dashboard_address": None, "memory_limit": memory_limit}
    with (
        LocalCluster(n_workers=n_workers, **settings) as workers,
        Client(workers, direct_to_workers=True) as client,
    ):
        yield client


def worker_state(dask_worker: Any) -> tuple[int, int, int]:
    """Its process, its peak of resident memory, and the bytes that it has ever spilled to disk."""
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    spilled = dask_worker.data.cumulative_metrics.get(("disk-write", "bytes"), 0)
    return int(status["Pid"]), int(status["VmHWM"].split()[0]) * 1024, spilled


def beyond_memory() -> None:
    n_features = 50
    n_rows, truth = 4 * 2 * WORKER_BYTES // (8 * n_features), np.arange(n_features)
    rng = da.random.default_rng(0)
    X = rng.random((n_rows, n_features), chunks=(50_000, n_features))
    y = (X * truth).sum(axis=1) + rng.standard_normal(n_rows, chunks=50_000)
    print(f"{X.nbytes / 1e9:.1f} GB of rows; two workers of {WORKER_BYTES / 1e9:.2f} GB each")
    with cluster(2, WORKER_BYTES) as client:
        before = client.run(worker_state)
        start = time.perf_counter()
        error = np.abs(adm.LinearRegression().fit(X, y).coef_ - truth).max()
        print(f"  least squares: {time.perf_counter() - start:.0f} s, largest error {error:.1g}")
        queries, start = X[-100:].compute() + 1e-3, time.perf_counter()
        nearest = adm.NearestNeighbors(n_neighbors=10).fit(X).kneighbors(queries)[1][:, 0]
        right = np.mean(nearest == np.arange(n_rows - 100, n_rows))
        print(f"  neighbours of 100 rows: {time.perf_counter() - start:.0f} s, {right:.0%} right")
        report_workers(before, client.run(worker_state))


def report_workers(before: dict[str, Any], after: dict[str, Any]) -> None:
    for address, (process, peak, spilled) in after.items():
        fate = "never restarted" if before.get(address, [0])[0] == process else "RESTARTED"
        print(f"  a worker: peak {peak / 1e9:.2f} GB, spilled {spilled / 1e9:.2f} GB, {fate}")


def two_workers(repeats: int = 3) -> None:
    X, _, y, _ = synthetic_classes()

    def fit(n_workers: int) -> float:
        """One cluster at a time: even an idle one takes some of a core."""
        with cluster(n_workers, 4e9) as client, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            held = client.persist([da.from_array(a, 25_000) for a in (X, y)])
            adm.RandomForestClassifier(8).fit(*held)  # loads the kernels
            start = time.perf_counter()
            adm.RandomForestClassifier(100, random_state=0).fit(*held)
            return time.perf_counter() - start

    rounds = [(fit(1), fit(2)) for _ in range(repeats)]
    alone, shared = map(statistics.median, zip(*rounds, strict=True))
    ratio = statistics.median(first / second for first, second in rounds)
    print("rounds:", np.round(rounds, 1).tolist())
    print(f"100 trees, 200,000 x 50: one worker {alone:.1f} s, two {shared:.1f} s, {ratio:.2f} x")


def shards() -> None:
    tables = {"synthetic": synthetic_classes()}
    tables["covertype"] = real_table("covertype_subset", "Cover_Type")
    for title, (X, X_new, y, y_new) in tables.items():
        for n_shards in (1, 4, 16):
            forest = adm.RandomForestClassifier(48, n_shards=n_shards, random_state=0)
            error = 1 - forest.fit(da.from_array(X, 25_000), y).score(X_new, y_new)
            print(f"{title}, {len(X):,} rows, 48 trees, {n_shards} shards: error {error:.3f}")


def boosting_table(n_rows: int, n_features: int, dtype: Any, block_rows: int) -> tuple[Any, Any]:
    rng = da.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_features), chunks=(block_rows, n_features)).astype(dtype)
    signal = (X[:, :10] * X[:, 10:20]).sum(axis=1) / 2 + X[:, 20:25].sum(axis=1)
    return X, (signal + rng.standard_normal(n_rows, chunks=block_rows) > 0).astype(np.int8)


def boosting(n_rounds: int = 30) -> None:
    import lightgbm
    import xgboost.dask

    ours = adm.HistGradientBoostingClassifier(max_iter=n_rounds, early_stopping=False)
    leaves = {"max_leaves": 31, "max_depth": 0, "grow_policy": "lossguide", "learning_rate": 0.1}
    contenders = [
        ("agnostic_dm", 1, ours),
        ("agnostic_dm", 2, ours),
        ("LightGBM", 2, lightgbm.DaskLGBMClassifier(n_estimators=n_rounds, verbose=-1)),
        ("XGBoost", 2, xgboost.dask.DaskXGBClassifier(n_estimators=n_rounds, **leaves)),
    ]
    print(f"{n_rounds} rounds of boosting on 4,000,000 x 50")
    for name, n_workers, model in contenders:
        with cluster(n_workers, 6e9) as client:
            X, y = client.persist(list(boosting_table(4_000_000, 50, np.float32, 250_000)))
            wait([X, y])
            start = time.perf_counter()
            model.fit(X, y)
            seconds = time.perf_counter() - start
            error = (model.predict(X[:500_000]) != y[:500_000]).mean().compute()
        print(f"  {name}, {n_workers} worker(s): {seconds:.1f} s, training error {error:.4f}")


def boosting_beyond_memory() -> None:
    import dask.dataframe as dd

    # The bins take half of the workers' memory, and Python itself 0.3 GB of each.
    n_features, worker_bytes = 500, 2 * 10**9
    n_rows = 4 * 2 * worker_bytes // (8 * n_features)
    X, y = boosting_table(n_rows, n_features, np.float64, 10_000)
    with TemporaryDirectory() as folder:
        names = [*map(str, range(n_features)), "y"]
        frame = dd.from_dask_array(da.hstack([X, y[:, None]]).rechunk({1: -1}), names)
        frame.to_parquet(folder, compression=None, use_dictionary=False)
        with cluster(2, worker_bytes) as client:
            before = client.run(worker_state)
            table = dd.read_parquet(folder).to_dask_array(lengths=True)
            X, y = table[:, :-1], table[:, -1]
            start = time.perf_counter()
            adm.HistGradientBoostingClassifier(max_iter=5, early_stopping=False).fit(X, y)
            seconds = time.perf_counter() - start
            print(f"5 rounds of boosting on {X.nbytes / 1e9:.1f} GB of Parquet: {seconds:.0f} s")
            report_workers(before, client.run(worker_state))


JOBS: dict[str, Callable[[], None]] = {
    "memory": beyond_memory,
    "workers": two_workers,
    "shards": shards,
    "boosting": boosting,
    "boosting-memory": boosting_beyond_memory,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cluster", description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"any of {', '.join(JOBS)}")
    for name in parser.parse_args().jobs or JOBS:
        JOBS[name]()

"""What many threads cost boosting, measured without many cores. It needs Linux.

Threads that wait should leave their core to the one that works, and a step should not be cut into
more parts than its rows can pay for. The process is held to one core, so time is total work.
"""

import os
import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any
from unittest import mock

import lightgbm

import agnostic_dm as adm
from agnostic_dm._engines.numba.boosting.team import Helpers

from .boosting import regression

_N_ROUNDS = 30


def cpu_seconds(fit: Callable[[], Any]) -> float:
    def once() -> float:
        start = time.process_time()
        fit()
        return time.process_time() - start

    return min(once() for _ in range(3))


def compare(n_rows: int, n_features: int) -> None:
    X, y = regression(n_rows, n_features)

    def ours(n_jobs: int) -> None:
        options = {"max_iter": _N_ROUNDS, "early_stopping": False, "n_jobs": n_jobs}
        adm.HistGradientBoostingRegressor(**options).fit(X, y)

    def peer(n_jobs: int) -> None:
        lightgbm.LGBMRegressor(n_estimators=_N_ROUNDS, n_jobs=n_jobs, verbose=-1).fit(X, y)

    alone = cpu_seconds(partial(ours, 1))
    crowded = cpu_seconds(partial(ours, 8)) / alone
    of_peer = cpu_seconds(partial(peer, 8)) / cpu_seconds(partial(peer, 1))
    # No helper wakes, so one thread does all the parts.
    with mock.patch.object(Helpers, "running", return_value=nullcontext()):
        in_parts = cpu_seconds(partial(ours, 50)) / alone
    print(
        f"{n_rows:,} x {n_features}: 8 threads take {crowded:.2f} times the CPU of one "
        f"(LightGBM {of_peer:.2f}); the parts for 50 threads take {in_parts:.2f} times"
    )


if __name__ == "__main__":
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    with adm.config_context(engine="numba"):
        compare(20_000, 10)
        compare(200_000, 50)

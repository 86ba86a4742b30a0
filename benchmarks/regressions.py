"""Regressions by group, and a linear probe."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn import linear_model

import agnostic_dm as adm

from .harness import Job


def by_group(_n_threads: int) -> Job:
    import polars as pl
    import polars_ols  # noqa: F401  It adds `least_squares` to Polars' expressions.

    rng = np.random.default_rng(0)
    sizes = rng.lognormal(0, 0.6, 10_000)
    extra = rng.choice(10_000, 800_000, p=sizes / sizes.sum())
    groups = rng.permutation(np.append(np.repeat(np.arange(10_000), 20), extra))
    A = rng.normal(size=(len(groups), 8))
    b = A.sum(axis=1) + rng.normal(size=len(groups))
    names = list("abcdefgh")
    frame = pd.DataFrame(A, columns=names).assign(y=b, group=groups)
    table = pl.from_pandas(frame)

    def solve(rows: pd.DataFrame) -> np.ndarray:
        values = rows.to_numpy()
        return np.linalg.lstsq(values[:, :8], values[:, 8])[0]

    def with_polars() -> Any:
        fit = pl.col("y").least_squares.ols(*map(pl.col, names), mode="coefficients")
        return table.group_by("group").agg(fit)["coefficients"].struct.unnest().to_numpy()

    return Job(
        "lstsq, 1,000,000 x 8 in 10,000 groups",
        lambda: adm.lstsq(A, b, groups=groups).solution,
        {
            "pandas": lambda: np.stack(frame.groupby("group")[[*names, "y"]].apply(solve)),
            "polars-ols": with_polars,
        },
        lambda solutions: f"mean slope {solutions.mean():.10f}",
        {"pandas": 6, "polars-ols": 1},
    )


def probe(_n_threads: int) -> Job:
    rng = np.random.default_rng(0)
    y = rng.integers(0, 100, 50_000)
    X = (rng.normal(size=(100, 768))[y] / 10 + rng.normal(size=(50_000, 768))).astype(np.float32)
    alphas = np.logspace(-2, 6, 20)
    return Job(
        "RidgeClassifierCV, 50,000 x 768, 100 classes, 20 penalties",
        lambda: adm.RidgeClassifierCV(alphas).fit(X, y),
        {"scikit-learn": lambda: linear_model.RidgeClassifierCV(alphas).fit(X, y)},
        lambda model: f"alpha {model.alpha_:.4g}, score {model.best_score_:.6f}",
        {"scikit-learn": 3},
    )


JOBS = {"lstsq-groups": by_group, "ridge-probe": probe}

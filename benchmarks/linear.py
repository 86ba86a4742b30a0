"""Jobs for least squares."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from sklearn import linear_model

import agnostic_dm as adm

from .data import normal
from .harness import Job


def gels(A: np.ndarray, b: np.ndarray) -> np.ndarray:
    solved = torch.linalg.lstsq(torch.asarray(A), torch.asarray(b[..., None]), driver="gels")
    return solved.solution.numpy()[..., 0]


def gradient_check(A: np.ndarray, b: np.ndarray) -> Callable[[Any], str]:
    """At the solution the residual is orthogonal to every column."""

    def check(solution: np.ndarray) -> str:
        residual = b[..., None] - A @ solution[..., None]
        return f"max abs(A'r) / n = {np.abs(A.mT @ residual).max() / A.shape[-2]:.0e}"

    return check


def tall_problem(shape: tuple[int, int] = (500_000, 100)) -> tuple[np.ndarray, np.ndarray]:
    A = normal(*shape)
    return A, A @ normal(shape[1], seed=1) + normal(shape[0], seed=2)


def gram_matrix(A: np.ndarray) -> None:
    A.T @ A


def tall(_n_threads: int) -> Job:
    A, b = tall_problem()
    return Job(
        "lstsq, 500,000 x 100",
        lambda: adm.lstsq(A, b).solution,
        {"NumPy": lambda: np.linalg.lstsq(A, b)[0], "torch gels": lambda: gels(A, b)},
        gradient_check(A, b),
        {"torch gels": 2.5},
        {"the Gram matrix alone": lambda: gram_matrix(A)},
    )


def batch(_n_threads: int) -> Job:
    A, b = normal(100_000, 64, 8), normal(100_000, 64, seed=1)
    return Job(
        "lstsq, 100,000 of 64 x 8",
        lambda: adm.lstsq(A, b).solution,
        {"torch gels": lambda: gels(A, b)},
        gradient_check(A, b),
        {"torch gels": 8},
    )


def regression(_n_threads: int, shape: tuple[int, int] = (500_000, 100)) -> Job:
    X, y = tall_problem(shape)
    return Job(
        f"LinearRegression.fit, {shape[0]:,} x {shape[1]:,}",
        lambda: adm.LinearRegression().fit(X, y),
        {"scikit-learn": lambda: linear_model.LinearRegression().fit(X, y)},
        lambda model: f"intercept {model.intercept_:.12g}",
    )


def summary(_n_threads: int) -> Job:
    from statsmodels.api import OLS

    X, y = tall_problem()
    with_ones = np.column_stack([np.ones(len(X)), X])

    def ours() -> tuple[str, np.ndarray]:
        table = adm.LinearRegression().fit(X, y).summary()
        return str(table), table.standard_errors

    def theirs() -> tuple[str, np.ndarray]:
        fit = OLS(y, with_ones).fit()
        return str(fit.summary()), fit.bse

    return Job(
        "that fit with its printed summary",
        ours,
        {"statsmodels": theirs},
        lambda result: f"standard error of the intercept {result[1][0]:.12g}",
        {"statsmodels": 20},
    )


JOBS = {"lstsq-tall": tall, "lstsq-batch": batch, "regression": regression, "summary": summary}

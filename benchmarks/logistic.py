"""Jobs for logistic regression."""

from functools import partial
from typing import Any

import numpy as np
from scipy import special
from sklearn import linear_model

import agnostic_dm as adm

from .data import LARGE, normal
from .harness import Job


def objective(model: Any, X: np.ndarray, y: np.ndarray) -> float:
    """The summed log loss and the penalty of C = 1, in float64."""
    slopes = model.coef_.astype(float)
    logs = special.log_softmax(X @ slopes.T + model.intercept_, axis=1)
    return float(np.sum(slopes**2) / 2 - logs[np.arange(len(y)), y].sum())


def to_the_optimum(title: str, X: np.ndarray, y: np.ndarray, tols: dict[str, float]) -> Job:
    """Each solver gets the loosest `tol`, of 1 or 3 times a power of ten, that ends within 1e-6."""
    best = objective(adm.LogisticRegression(tol=1e-6).fit(X.astype(float), y), X, y)
    peers = {
        f"scikit-learn, {solver}": partial(
            linear_model.LogisticRegression(solver=solver, tol=tol, max_iter=5000).fit, X, y
        )
        for solver, tol in tols.items()
    }
    return Job(
        title,
        lambda: adm.LogisticRegression().fit(X, y),
        peers,
        lambda model: f"objective {objective(model, X, y) / best - 1:.0e} above the best",
        dict.fromkeys(peers, 1.5),
    )


def embeddings(n_rows: int, width: int, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Float32 rows whose variances fall as 1 / rank, around a mean that is not 0."""
    y = np.random.default_rng(0).integers(0, n_classes, n_rows)
    rows = (
        normal(n_rows, width) + 0.12 * normal(n_classes, width, seed=1)[y] + normal(width, seed=2)
    )
    rotation = np.linalg.qr(normal(width, width, seed=3)).Q
    return (rows / np.sqrt(np.arange(1, width + 1)) @ rotation).astype(np.float32), y


def probe(_n_threads: int) -> Job:
    """scikit-learn's L-BFGS takes twice as long as Newton-CG here, and stops short of 1e-6."""
    title = "a logistic probe, 50,000 x 768 in 100 classes"
    return to_the_optimum(title, *embeddings(50_000, 768, 100), {"newton-cg": 3e-6})


def digits(_n_threads: int) -> Job:
    images = np.load(LARGE / "mnist_5k.npz")
    X, y = images["X"].reshape(5000, -1) / 255, images["y"].astype(int)
    title = "logistic regression of 5,000 MNIST digits"
    return to_the_optimum(title, X, y, {"lbfgs": 1e-6, "newton-cg": 3e-6})


def two_classes(*shape: int) -> tuple[np.ndarray, np.ndarray]:
    X = normal(*shape)
    log_odds = X @ normal(shape[1], seed=1) / np.sqrt(shape[1])
    return X, (np.random.default_rng(2).logistic(size=shape[0]) < log_odds) * 1


def summary(_n_threads: int) -> Job:
    import statsmodels.api as sm

    X, y = two_classes(500_000, 100)
    with_ones = np.column_stack([np.ones(len(X)), X])

    def ours() -> tuple[str, np.ndarray]:
        table = adm.LogisticRegression(C=np.inf).fit(X, y).summary()
        return str(table), table.standard_errors

    def theirs(fit: Any) -> tuple[str, np.ndarray]:
        return str(fit.summary()), fit.bse

    peers = {
        "statsmodels, GLM": lambda: theirs(sm.GLM(y, with_ones, sm.families.Binomial()).fit()),
        "statsmodels, Logit": lambda: theirs(sm.Logit(y, with_ones).fit(disp=False)),
    }
    return Job(
        "logistic regression with its summary, 500,000 x 100",
        ours,
        peers,
        lambda result: f"standard error of the intercept {result[1][0]:.10g}",
        dict.fromkeys(peers, 10),
    )


def groups(_n_threads: int) -> Job:
    X, y = two_classes(1_000_000, 8)
    labels = np.random.default_rng(3).integers(0, 10_000, len(y))

    def loop() -> np.ndarray:
        members = np.split(np.argsort(labels), np.cumsum(np.bincount(labels))[:-1])
        model = linear_model.LogisticRegression()
        return np.concatenate([model.fit(X[rows], y[rows]).coef_ for rows in members])

    return Job(
        "glm, 10,000 groups of about 100 x 8",
        lambda: (
            adm.glm(X, y, family="binomial", ridge=1, fit_intercept=True, groups=labels).solution
        ),
        {"a loop over scikit-learn": loop},
        lambda slopes: f"mean first slope {slopes[:, 0].mean():.5f}",
        {"a loop over scikit-learn": 30},
    )


JOBS = {"probe": probe, "logistic-mnist": digits, "logistic-summary": summary, "glm-groups": groups}

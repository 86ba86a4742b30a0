"""The manual's table of which calls run where is true."""

from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

import agnostic_dm as adm

from .optional import da

X = np.random.default_rng(0).normal(size=(40, 3))
Y = X[:, 0] * 2
PAGE = (Path(__file__).parents[1] / "docs" / "arrays.md").read_text(encoding="utf-8")
LINES = PAGE.partition("## Which calls run where")[2].partition("\n## ")[0].splitlines()
ROWS = [[cell.strip() for cell in line.split("|")[1:-1]] for line in LINES if line.startswith("|")]
TABLE = {name: cells for name, *cells in ROWS[2:]}


def fitted(model):
    return lambda rows: model.fit(rows, Y).predict(rows)


def explained(rows):
    tree = adm.DecisionTreeRegressor(max_depth=2)
    return tree.fit(X if isinstance(rows, da.Array) else rows, Y).shap_values(rows).values


# name: (a call, and its family with a primitive that it spends its time in)
CALLS = {
    "`lstsq`": (
        lambda rows: adm.lstsq(rows, Y).residual_sum_of_squares,
        "linear.solve_normal_equations",
    ),
    "`lstsq` with `groups`": (
        lambda rows: adm.lstsq(rows, Y, groups=Y > 0).solution,
        "linear.solve_normal_equations",
    ),
    "linear and ridge models": (fitted(adm.RidgeCV()), "linear.triangular_factor"),
    "[generalised linear models](glm.md)": (
        fitted(adm.TweedieRegressor(tol=1e-12)),
        "linear.triangular_factor",
    ),
    "`knn`, `pairwise_distances`": (lambda rows: adm.knn(rows, k=2)[0], "neighbors.nearest"),
    "neighbour estimators": (fitted(adm.KNeighborsRegressor()), "neighbors.nearest"),
    "single trees": (fitted(adm.DecisionTreeRegressor(max_depth=2)), "trees.best_splits"),
    "forests": (
        fitted(adm.RandomForestRegressor(2, max_depth=2, random_state=0)),
        "trees.best_splits",
    ),
    "boosting": (fitted(adm.HistGradientBoostingRegressor(max_iter=2)), "trees.best_splits"),
    "self-tuning boosting": (
        fitted(adm.HistGradientBoostingRegressorCV(cv=2, max_iter=2, random_state=0)),
        "trees.best_splits",
    ),
    "`shap_values`": (explained, "trees.shapley_values"),
}


@pytest.mark.parametrize("name", TABLE)
def test_any_array(backend, engine, name):
    call = CALLS[name][0]
    assert TABLE[name][0] == "yes"
    with adm.config_context(engine="portable"):
        expected = call(X)
    assert_allclose(backend.numpy(call(backend.asarray(X))), expected, atol=1e-9)


@pytest.mark.parametrize("name", TABLE)
def test_other_tables(name):
    call = CALLS[name][0]
    kinds = pd.DataFrame, csr_array, da.from_array
    for claim, convert in zip(TABLE[name][1:4], kinds, strict=True):
        if claim == "yes":
            assert_allclose(np.asarray(call(convert(X))), call(X), atol=1e-9)
        else:
            with pytest.raises((TypeError, ValueError), match=r"Dask|sparse"):
                call(convert(X))


@pytest.mark.parametrize("tuned", ["numba", "triton"])
def test_tuned_engines(backend, tuned):
    if tuned == "triton" and not backend.name.startswith("torch"):
        pytest.skip("needs --backend torch or torch-cuda")
    pytest.importorskip(tuned)
    for name, (_, primitive) in CALLS.items():
        family, function = primitive.split(".")
        own, shared = (
            getattr(import_module(f"agnostic_dm._engines.{e}.{family}"), function)
            for e in (tuned, "portable")
        )
        assert (own is not shared) == (tuned in TABLE[name][4]), name

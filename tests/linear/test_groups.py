"""`lstsq` by label, with a penalty for each problem, and under `torch.func`."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import r2_score

import agnostic_dm as adm

RNG = np.random.default_rng(0)
LABELS = RNG.permutation(np.repeat([40, -3, 7, 8, 9, 2], [60, 2, 11, 12, 10, 5]))
A, B, WEIGHTS = RNG.normal(size=(100, 3)), RNG.normal(size=(100, 2)), RNG.random(100)


@pytest.mark.parametrize(
    "labels", [LABELS, LABELS / 4, LABELS.astype(str)], ids=["int", "float", "text"]
)
@pytest.mark.parametrize("ridge", [0.0, [0, 1, 2, 3, 4, 5]])
def test_each_group_is_solved_alone(backend, engine, labels, ridge):
    targets = np.where(B > 1.5, np.nan, B)
    options = {"fit_intercept": True, "nan_policy": "omit", "min_rows": 4}
    found = adm.lstsq(
        backend.asarray(A), targets, weights=WEIGHTS, groups=labels, ridge=ridge, **options
    )
    assert_array_equal(found.to_frame().index.levels[0], np.unique(labels))
    for at, label in enumerate(np.unique(labels)):
        own, penalty = labels == label, np.broadcast_to(ridge, 6)[at].item()
        expected = adm.lstsq(A[own], targets[own], weights=WEIGHTS[own], ridge=penalty, **options)
        assert np.isnan(expected.solution).all() == (own.sum() < 4)
        for name in "solution", "intercept", "residual_sum_of_squares", "r_squared", "n_rows":
            assert_allclose(
                backend.numpy(getattr(found, name))[at], getattr(expected, name), 1e-8, 1e-12
            )


def test_a_frame_gives_its_names():
    result = adm.lstsq(
        pd.DataFrame(A, columns=list("abc")),
        B[:, 0],
        groups=pd.Series(LABELS),
        fit_intercept=True,
        standard_errors=True,
    )
    own, row = LABELS == 40, result.to_frame().loc[40]
    model = adm.LinearRegression().fit(A[own], B[own, 0])
    assert_allclose(row[["a", "b", "c"]], model.coef_)
    assert_allclose(row["std_error: c"], model.summary().standard_errors[3])
    assert_allclose(row["r_squared"], r2_score(B[own, 0], model.predict(A[own])))


def test_one_huge_group_pads_no_other():
    rows = RNG.normal(size=(20_000, 3))
    groups = np.maximum(np.arange(20_000) // 5, 2000)
    adm.lstsq(rows[:, :2], rows[:, 2], groups=groups)
    tracemalloc.start()
    adm.lstsq(rows[:, :2], rows[:, 2], groups=groups)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30 * rows.nbytes


@pytest.mark.parametrize(
    "groups", [LABELS[1:], np.where(LABELS == 2, np.nan, LABELS), [None] * 100]
)
def test_bad_groups(groups):
    with pytest.raises(ValueError, match="groups must have one label"):
        adm.lstsq(A, B, groups=groups)


@pytest.mark.parametrize("n_rows", [2, 9])
@pytest.mark.parametrize("ridge", [0.7, [0.1, 2.0]])
def test_the_gradient_of_ridge(backend, torch, n_rows, ridge):
    def solve(design, penalties):
        found = adm.lstsq(design[None], B[None, :n_rows], ridge=penalties, fit_intercept=True)
        return found.solution, found.intercept, found.residual_sum_of_squares

    given = [backend.asarray(np.array(values)).requires_grad_() for values in (A[:n_rows], ridge)]
    assert torch.autograd.gradcheck(solve, given)


@pytest.mark.parametrize(
    "call",
    [
        lambda X: adm.lstsq(X, B, fit_intercept=True).solution,
        lambda X: adm.lstsq(X, B, groups=LABELS, ridge=X[0, 0] ** 2).solution,
        lambda X: adm.knn(X, k=2)[0],
        lambda X: adm.pairwise_distances(X, X[:5] + 1, metric="manhattan"),
    ],
)
def test_torch_func(backend, engine, torch, call):
    X = backend.asarray(A)
    leaf = X.clone().requires_grad_()
    call(leaf).sum().backward()
    torch.testing.assert_close(torch.func.grad(lambda rows: call(rows).sum())(X), leaf.grad)
    with pytest.raises(TypeError, match="leading axes"):
        torch.func.vmap(call)(X[None])


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_jacobians_work_backward_and_are_refused_forward(backend, torch):
    def solve(design):
        return adm.lstsq(design, B[:9, 0]).solution

    X = backend.asarray(A[:9])
    torch.testing.assert_close(
        torch.func.jacrev(solve)(X), torch.autograd.functional.jacobian(solve, X)
    )
    with pytest.raises(TypeError, match="Forward-mode"):
        torch.func.jvp(solve, (X,), (X,))


def test_a_problem_without_weight_takes_no_intercept_from_its_rows(backend, engine):
    weights = (LABELS != 7) * 1.0
    found = adm.lstsq(
        backend.asarray(A), B[:, 0] + 1e9, groups=LABELS, weights=weights, fit_intercept=True
    )
    assert backend.numpy(found.intercept)[2] == 0


def test_several_keys_and_text_columns_are_told_the_way_out():
    table = pd.DataFrame({"x": [1.0, 2, 1, 2], "shop": list("aabb"), "year": [1, 1, 1, 1]})
    keys, b = table[["shop", "year"]], [2.0, 4, 3, 6]
    with pytest.raises(ValueError, match="MultiIndex"):
        adm.lstsq(table[["x"]], b, groups=keys)
    found = adm.lstsq(table[["x"]], b, groups=pd.MultiIndex.from_frame(keys)).to_frame()
    assert found["x"].to_dict() == pytest.approx({("a", 1): 2, ("b", 1): 3})
    with pytest.raises(ValueError, match=r"column 'shop' holds text.*LinearRegression"):
        adm.lstsq(table, b)

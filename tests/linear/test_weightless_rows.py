"""A row of weight 0 counts as dropped."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import agnostic_dm as adm
from agnostic_dm._arrays import to_numpy

from ..optional import da
from .calls import solve, solve_twice

pytestmark = pytest.mark.long


def assert_same_fields(found, expected, rows=None):
    for name, value in vars(expected).items():
        ours = getattr(found, name)
        if name in ("_spread", "_index"):  # The first has any basis; `covariance` shows it.
            continue
        if isinstance(value, tuple | str | None):
            assert ours == value
            continue
        if hasattr(value, "shape"):
            ours, value = to_numpy(ours), to_numpy(value)
            ours = ours if rows is None or name == "hc3_standard_errors" else ours[rows]
        assert_allclose(ours, value, rtol=1e-9, atol=1e-12, err_msg=name)


def padded(seed, n_rows, size):
    rng = np.random.default_rng(seed)
    weights = rng.permutation(np.r_[rng.uniform(0.1, 1, n_rows), np.zeros(5)])
    data = rng.normal(size=(n_rows + 5, 4)) * np.where(weights > 0, 1, size)[:, None]
    return data[:, :3], data[:, 3], weights, weights > 0


@given(
    seed=st.integers(0, 2**32),
    size=st.sampled_from([1.0, 1e18, 1e300]),
    fit_intercept=st.booleans(),
    precision=st.sampled_from(["standard", "high"]),
)
def test_lstsq(backend, engine, seed, size, fit_intercept, precision):
    A, b, w, kept = padded(seed, 12, size)
    options = {"fit_intercept": fit_intercept, "precision": precision, "standard_errors": True}
    expected = solve(backend, A[kept], b[kept], w[kept], **options)
    for found in solve_twice(backend, A, b, w, **options):
        assert_same_fields(found, expected)


@given(
    seed=st.integers(0, 2**32),
    n_rows=st.sampled_from([2, 12]),
    size=st.sampled_from([1.0, 1e18, 1e300]),
    fit_intercept=st.booleans(),
)
def test_the_estimator(backend, seed, n_rows, size, fit_intercept):
    A, y, w, kept = padded(seed, n_rows, size)
    X, dropped = backend.asarray(A), (A[kept], y[kept], w[kept])
    expected, whole, streamed = (adm.LinearRegression(fit_intercept=fit_intercept) for _ in "abc")
    expected.fit(*dropped)
    whole.fit(X, y, w)
    for rows in np.split(np.argsort(~kept), [1, n_rows + 2]):
        streamed.partial_fit(backend.asarray(A[rows]), y[rows], w[rows])
    for model in whole, streamed:
        assert model.rank_ == expected.rank_
        assert_allclose(backend.numpy(model.coef_), expected.coef_, rtol=1e-9)
        assert_allclose(backend.numpy(model.singular_), expected.singular_, atol=1e-12, strict=True)
        assert model.score(X, y, w) == pytest.approx(expected.score(*dropped))
        assert_same_fields(model.summary(), expected.summary())
        assert_same_fields(model.diagnostics(X, y, w), expected.diagnostics(*dropped), kept)


@pytest.mark.parametrize("nan_policy", ["raise", "omit"])
@pytest.mark.parametrize("dtype", ["str", "category"])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_levels(nan_policy, dtype, fit_intercept):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"town": [*"az", *"bcd" * 4], "code": [9, 1, *[1, 2] * 6]})
    X = X.astype({"town": dtype, "code": "category"}).assign(x=rng.normal(size=14))
    y, w = rng.normal(size=14), np.r_[0, 0, rng.uniform(0.1, 1, 12)]
    model, expected = (
        adm.LinearRegression(fit_intercept=fit_intercept, nan_policy=nan_policy) for _ in "ab"
    )
    dropped = X[2:], y[2:], w[2:]
    model.fit(X, y, w)
    expected.fit(*dropped)
    assert_same_fields(model.diagnostics(X, y, w), expected.diagnostics(*dropped), w > 0)
    assert model.score(X, y, w) == pytest.approx(expected.score(*dropped))
    model.partial_fit(X, y, w).partial_fit(X[:2], y[:2], w[:2])
    assert_same_fields(model.summary(), expected.partial_fit(*dropped).summary())
    with pytest.raises(ValueError, match="has the level 'z'"):
        model.partial_fit(X, y, np.arange(14))


def test_a_level_whose_only_complete_row_has_no_weight():
    X = pd.DataFrame({"town": [*"aabcbc"], "x": [np.nan, 0, 1, 2, 4, 8]})
    model = adm.LinearRegression(nan_policy="omit").fit(X, np.arange(6), [1, 0, 1, 1, 1, 1])
    assert model.summary().terms == ("(Intercept)", "townc", "x")


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("labels", [[*"abc"], [5], [5, 7, 9, 11]])
def test_classes(backend, engine, fit_intercept, labels):
    A, _, w, kept = padded(0, 12, 1e18)
    y = np.resize(labels[1:] or [6], 17)
    y[~kept] = labels[0]
    X = backend.asarray(A)
    model, expected = (adm.LeastSquaresClassifier(fit_intercept=fit_intercept) for _ in "ab")
    model.fit(X, y, w)
    expected.fit(A[kept], y[kept], w[kept])
    assert_array_equal(to_numpy(model.classes_), expected.classes_)
    assert_allclose(backend.numpy(model.coef_), expected.coef_, atol=1e-13)
    assert model.score(X, y, w) == pytest.approx(expected.score(A[kept], y[kept], w[kept]))


def test_dask():
    A, y, w, kept = padded(0, 12, 1e300)
    order = np.argsort(kept)  # The first block has no weight at all.
    A, y, w, kept = A[order], y[order], w[order], kept[order]
    blocks = da.from_array(A, chunks=(4, 3))
    expected = adm.LinearRegression().fit(A[kept], y[kept], w[kept])
    assert_same_fields(adm.LinearRegression().fit(blocks, y, w).summary(), expected.summary())
    labels = np.where(kept, np.arange(17) % 2, -1)
    expected = adm.LeastSquaresClassifier().fit(A[kept], labels[kept], w[kept])
    model = adm.LeastSquaresClassifier().fit(blocks, labels, w)
    assert model.classes_.tolist() == [0, 1]
    assert_allclose(model.coef_, expected.coef_)


def test_gradients(torch, backend):
    A, b, w, kept = padded(0, 12, 1e200)
    targets = backend.asarray(b).requires_grad_()
    found = adm.lstsq(backend.asarray(A), targets, weights=w).residual_sum_of_squares
    expected = adm.lstsq(A[kept], b[kept], weights=w[kept]).residual_sum_of_squares
    assert_allclose(backend.numpy(found), expected)
    assert_array_equal(backend.numpy(torch.autograd.grad(found, targets)[0]) != 0, kept)


def test_a_later_chunk_may_have_new_levels_in_omitted_rows():
    X = pd.DataFrame({"town": [*"azbcbcbc"], "x": [np.nan, 0, 1, 2, 4, 8, 3, 1]})
    y = np.array([1, np.nan, 2, 3, 5, 7, 1, 0])
    found, expected = (adm.LinearRegression(nan_policy="omit").fit(X[2:], y[2:]) for _ in "ab")
    assert_same_fields(found.diagnostics(X, y), found.diagnostics(X[2:], y[2:]), slice(2, None))
    found.partial_fit(X, y)
    assert_same_fields(found.summary(), expected.partial_fit(X[2:], y[2:]).summary())


@pytest.mark.parametrize("n_targets", [1, 2])
def test_null_targets(backend, n_targets):
    A, y, w, kept = padded(0, 12, 1.0)
    y = np.where(kept[:, None], np.c_[y, -y][:, :n_targets], np.nan)
    X, dropped = backend.asarray(A), (A[kept], y[kept], w[kept])
    found = adm.LinearRegression().partial_fit(X, backend.asarray(y), w)
    expected = adm.LinearRegression().fit(*dropped)
    assert_same_fields(
        found.robust_summary(X, y, w, target=0), expected.robust_summary(*dropped, target=0)
    )
    with pytest.raises(ValueError, match="y is missing"):
        found.partial_fit(X, y, w + 1)


def test_null_groups(backend):
    A, b, w, kept = padded(0, 12, 1.0)
    groups = np.where(kept, np.arange(17) % 2, None)
    expected = adm.lstsq(A[kept], b[kept], weights=w[kept], groups=groups[kept]).solution
    for y, weights, policy in (b, w, "raise"), (np.where(kept, b, np.nan), w + ~kept, "omit"):
        found = adm.lstsq(backend.asarray(A), y, weights=weights, groups=groups, nan_policy=policy)
        assert_allclose(backend.numpy(found.solution), expected)

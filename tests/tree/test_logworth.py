"""Logworth, against SciPy's tests."""

import math

import numpy as np
import pytest
from scipy import integrate, stats

import agnostic_dm as adm
from agnostic_dm._trees.fitted.significance import chi_square_logworth, f_logworth

from . import naive
from .helpers import classes_of, mixed_table, one_decimal_table, rows_of_nodes


def scipy_logworth(y, left, weights=None):
    """The F test for floats, the chi-square test for labels."""
    if y.dtype.kind == "f":
        y = y - y[0]
        return -math.log10(stats.f_oneway(y[left], y[~left]).pvalue)
    weights = np.ones(len(y)) if weights is None else weights
    table = [[weights[side & (y == k)].sum() for k in np.unique(y)] for side in (left, ~left)]
    return -math.log10(stats.chi2_contingency(table, correction=False).pvalue)


def logworth_tree(y, **parameters):
    estimator = adm.DecisionTreeRegressor if y.dtype.kind == "f" else adm.DecisionTreeClassifier
    return estimator(**{"criterion": "logworth"} | parameters)


def target(y, n_classes):
    return classes_of(y, n_classes) if n_classes else y


@pytest.mark.parametrize("bonferroni", [False, True])
@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_every_node_takes_its_least_p(backend, engine, n_classes, bonferroni):
    X, y = one_decimal_table(1, 60, 2, missing=0.1)
    X, y = (X * [1, 2]).round(), target(y, n_classes)
    model = logworth_tree(y, max_depth=2, min_samples_leaf=3, bonferroni=bonferroni)
    tree = model.fit(backend.asarray(X), y).tree_
    passes = rows_of_nodes(tree, backend.numpy(model.apply(backend.asarray(X))))
    logworth, left = backend.numpy(tree.logworth), backend.numpy(tree.children_left)
    np.testing.assert_array_equal(np.isnan(logworth), left == -1)
    assert tree.max_depth == 2
    for node in np.flatnonzero(left >= 0):
        rows, worths = passes[node], []
        for column in X[rows].T:
            sides = [side for *_, side in naive.candidates(column)]
            adjustment = math.log10(len(sides)) if bonferroni else 0
            allowed = [side for side in sides if 3 <= side.sum() <= len(side) - 3]
            worths += [scipy_logworth(y[rows], side) - adjustment for side in allowed]
        assert logworth[node] == pytest.approx(max(0, *worths))


@pytest.mark.parametrize("criterion", ["gini", "logworth"])
def test_weights_sum_to_the_rows_of_the_tree(backend, engine, criterion):
    X, y = mixed_table(2)
    X, y, weights = backend.asarray(X), classes_of(y, 3), np.random.default_rng(0).random(200)
    model = logworth_tree(y, criterion=criterion, max_depth=2, categorical_features=[2, 3, 4])
    for unit in (1, 1e-9, 3e7):
        tree = model.fit(X, y, weights * unit).tree_
        passes = rows_of_nodes(tree, backend.numpy(model.apply(X)))
        expected = [
            scipy_logworth(y[rows], passes[2 * node + 1, rows], weights[rows] / weights.mean())
            for node, rows in enumerate(passes[:3])
        ]
        np.testing.assert_allclose(backend.numpy(tree.logworth)[:3], expected, rtol=1e-10)


def test_weighted_f_test(backend, engine):
    rng = np.random.default_rng(0)
    left, y = np.arange(30) < 12, rng.normal(size=30)
    weights = rng.integers(1, 4, 30)
    correlation = stats.pearsonr(np.repeat(left, weights), np.repeat(y, weights)).statistic
    p = stats.f.sf(28 * correlation**2 / (1 - correlation**2), 1, 28)
    X = backend.asarray(left[:, None])
    for unit in (1, 1e-6):
        found = adm.split_search(X, y, criterion="logworth", sample_weight=weights * unit)
        tree = logworth_tree(y).fit(X, y, weights * unit).tree_
        assert [float(found.logworth[0]), float(tree.logworth[0])] == pytest.approx(
            [-math.log10(p)] * 2
        )


def test_a_sharp_split_of_a_target_far_from_zero(backend, engine):
    left = np.arange(20) < 8
    y = 1e12 + left + 1e-3 * np.random.default_rng(0).normal(size=20)
    tree = logworth_tree(y).fit(backend.asarray(left[:, None]), y).tree_
    assert float(tree.logworth[0]) == pytest.approx(scipy_logworth(y, left))


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_bonferroni_counts(backend, engine, n_classes):
    rank = np.arange(240) // 40
    with_missing = np.where(rank == 2, np.nan, rank)
    X = np.c_[
        rank, with_missing, rank, with_missing, np.where(rank < 3, 1, np.nan), np.arange(240) // 6
    ]
    y = target(rank + np.random.default_rng(0).normal(size=240), n_classes)
    plain, adjusted = (
        adm.split_search(
            backend.asarray(X),
            y,
            criterion="logworth",
            categorical_features=[2, 3, 5],
            bonferroni=on,
        ).logworth
        for on in (False, True)
    )
    counts = np.log10([6 - 1, 2 * 6 - 3, 2**5 - 1, 2**5 - 1, 1, 2**39 - 1])
    np.testing.assert_allclose(backend.numpy(plain - adjusted), counts, atol=1e-12)


def test_bonferroni_keeps_an_input_of_many_levels_from_winning_by_chance(backend, engine):
    rng = np.random.default_rng(0)
    flag, y = rng.random(400) < 0.5, rng.random(400)
    X, y = backend.asarray(np.c_[rng.integers(100, size=400), flag]), y + 0.15 * flag > 0.6
    for bonferroni in (False, True):
        model = logworth_tree(y, max_depth=1, categorical_features=[0], bonferroni=bonferroni)
        assert int(model.fit(X, y).tree_.feature[0]) == bonferroni
    assert float(model.fit(X[:, :1], y).tree_.logworth[0]) == 0  # The adjusted p is above 1.


def log10_tail(distribution, statistic):
    """From the density, which has a logarithm where the tail underflows."""
    peak = distribution.logpdf(statistic)
    width = 1 / (peak - distribution.logpdf(statistic + 1))
    area, _ = integrate.quad(
        lambda step: math.exp(distribution.logpdf(statistic + width * step) - peak), 0, 60
    )
    return (peak + math.log(area * width)) / math.log(10)


@pytest.mark.parametrize(
    ("n_classes", "statistic"), [(2, 1270), (2, 1300), (3, 5e3), (10, 1e6), (2000, 6e3)]
)
def test_chi_square_where_p_underflows(n_classes, statistic):
    ours = chi_square_logworth(np.array([0.5]), np.array([2.0 * statistic]), np.array([n_classes]))
    assert ours[0] == pytest.approx(-log10_tail(stats.chi2(n_classes - 1), statistic), rel=1e-9)


@pytest.mark.parametrize(("size", "effect"), [(300, 0.999), (1800, 0.5), (1900, 0.5), (1e6, 0.01)])
def test_f_where_p_underflows(size, effect):
    expected = -log10_tail(stats.f(1, size - 2), (size - 2) * effect / (1 - effect))
    assert f_logworth(np.array([effect]), np.array([size]))[0] == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("dtype", [int, float])
def test_order_survives_underflow(backend, engine, dtype):
    y = (np.arange(4000) % 2).astype(dtype)
    X = np.stack([np.where(np.arange(4000) < n_wrong, 1 - y, y) for n_wrong in (200, 20, 2, 0)], 1)
    found = backend.numpy(adm.split_search(backend.asarray(X), y, criterion="logworth").logworth)
    assert np.isfinite(found).all()
    assert (np.diff(found, prepend=400) > 0).all()
    tree = logworth_tree(y, bonferroni=True).fit(backend.asarray(X), y).tree_
    assert (int(tree.feature[0]), float(tree.logworth[0])) == (3, pytest.approx(found[3]))


def test_two_rows_give_no_evidence(backend, engine):
    y = np.array([0.0, 1.0])
    assert float(logworth_tree(y).fit(backend.asarray(y[:, None]), y).tree_.logworth[0]) == 0


@pytest.mark.parametrize(
    "parameters", [{"criterion": "logworth"}, {"max_p_value": 0.05}, {"bonferroni": True}], ids=str
)
def test_several_targets_are_not_tested(backend, parameters):
    with pytest.raises(ValueError, match="test one target, and y has 3"):
        adm.DecisionTreeRegressor(**parameters).fit(backend.asarray(np.eye(3)), np.eye(3))

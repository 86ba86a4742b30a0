"""Boosting brings the training loss near the least that its trees can reach.

The one input numbers some groups, so that least is each group's best constant. SciPy finds it.
"""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar
from sklearn.metrics import log_loss
from sklearn.tree import DecisionTreeRegressor

from .helpers import Classifier, Regressor, table

pytestmark = pytest.mark.long

SHAPES = ["ties", "mostly zeros", "outliers", "nearly tied", "noisy"]


def groups(shape, seed, n_groups=6):
    """Return the groups, of unequal sizes, and a target that is at least 0."""
    rng = np.random.default_rng(seed)
    group = np.repeat(np.arange(n_groups), rng.integers(8, 30, n_groups))
    level = 3.0 * rng.permutation(n_groups)[group]
    noise = rng.random(len(group))
    if shape == "mostly zeros":
        return group, np.where((level > 2.1 * n_groups) & (noise < 0.8), level, 0.0)
    if shape == "outliers":
        return group, level + noise + 1e4 * (np.arange(len(group)) % 40 == 7)
    return group, level + noise * {"ties": 0, "nearly tied": 1e-6, "noisy": 2}[shape]


def least_total(loss, y, link):
    """Each target is tried, and then the stretch around the best of them."""
    tried = np.unique(link(y))
    totals = [loss(np.full_like(y, value), y).sum() for value in tried]
    at = np.argmin(totals)
    low, high = tried[max(at - 1, 0)], tried[min(at + 1, len(tried) - 1)]

    def total(share):
        return loss(np.full_like(y, low + share * (high - low)), y).sum()

    return min(totals[at], minimize_scalar(total, bounds=(0, 1), options={"xatol": 1e-9}).fun)


def assert_near_the_least(loss, raw, group, y, link=lambda y: y):
    """Of all that the groups can gain over one constant, at least 98% is gained."""
    least = sum(least_total(loss, y[group == g], link) for g in np.unique(group))
    assert loss(raw, y).sum() - least <= 0.02 * (least_total(loss, y, link) - least) + 1e-12 * abs(
        least
    )


def pinball(q):
    return lambda raw, y: np.maximum(q * (y - raw), (q - 1) * (y - raw))


def safe_log(y):
    return np.log(np.maximum(y, 1e-30 * y.max(initial=1e-200)))


BUILT_IN = {
    "squared_error": lambda raw, y: (raw - y) ** 2,
    "absolute_error": pinball(0.5),
    "quantile 0.1": pinball(0.1),
    "quantile 0.9": pinball(0.9),
    "poisson": lambda raw, y: np.exp(raw) - y * raw,
    "gamma": lambda raw, y: raw + y * np.exp(-raw),
}
DATA = {"shape": st.sampled_from(SHAPES), "seed": st.integers(0, 99)}


@pytest.mark.parametrize("name", BUILT_IN)
@settings(max_examples=12)
@given(**DATA, unit=st.sampled_from([1e-9, 1, 1e9]), n_groups=st.sampled_from([6, 40]))
def test_a_built_in_loss(name, shape, seed, unit, n_groups):
    group, y = groups(shape, seed, n_groups)
    y = (y + 0.01 * (name == "gamma")) * unit
    loss, _, q = name.partition(" ")
    options = {"quantile": float(q or 0.5), "max_iter": 150, "min_samples_leaf": 5}
    raw = Regressor(loss, **options).fit(group[:, None], y).predict(group[:, None])
    if loss in ("poisson", "gamma"):
        assert_near_the_least(BUILT_IN[name], np.log(raw), group, y, safe_log)
    else:
        assert_near_the_least(BUILT_IN[name], raw, group, y)


@settings(max_examples=8)
@given(seed=st.integers(0, 99), n_classes=st.sampled_from([2, 4]), unit=st.sampled_from([1e-9, 1]))
def test_the_log_loss(seed, n_classes, unit):
    group, y = groups("noisy", seed)
    labels, weights = np.maximum(y // 2 - 9 + n_classes, 0), np.full(len(y), unit)
    model = Classifier(min_samples_leaf=5).fit(group[:, None], labels, weights)
    shares = [np.mean(labels[group == g] == label) for g, label in zip(group, labels, strict=True)]
    assert log_loss(labels, model.predict_proba(group[:, None])) < 0.005 - np.mean(np.log(shares))


@pytest.mark.parametrize(("loss", "q"), [("absolute_error", None), ("quantile", 0.2)])
def test_a_starting_value_that_most_rows_are_tied_with(backend, engine, loss, q):
    X = backend.asarray([[0.0], [0.0], [1.0]])
    model = Regressor(loss, quantile=q, min_samples_leaf=1, learning_rate=1.0, max_iter=1)
    assert backend.numpy(model.fit(X, [0, 0, 10.0]).predict(X)).tolist() == [0, 0, 10]


@pytest.mark.parametrize("q", [0.5, 0.3, 0.9])
def test_weights_count_as_repeats(backend, q):
    group, y = groups("noisy", 0)
    counts = np.arange(len(y)) % 3 + 1
    X, repeated = backend.asarray(group[:, None]), backend.asarray(group.repeat(counts)[:, None])
    model = Regressor("quantile", quantile=q, max_iter=3, min_samples_leaf=1)
    expected = backend.numpy(model.fit(repeated, y.repeat(counts)).predict(X))
    assert_allclose(backend.numpy(model.fit(X, y, counts).predict(X)), expected)


@pytest.mark.parametrize("q", [0.5, 0.3])
def test_quantile_rounds_against_a_plain_loop(backend, engine, q):
    X, y = table(missing=0)
    sizes = {"max_leaf_nodes": 5, "min_samples_leaf": 8}
    best = partial(np.quantile, q=q, method="averaged_inverted_cdf")
    raw = np.full(len(y), best(y))
    widths = 0.2 * (abs(y - raw) + np.median(abs(y - raw)))
    for _ in range(4):
        slopes = (q - (y < raw)) * abs(y - raw) / (abs(y - raw) + widths)
        leaves = DecisionTreeRegressor(**sizes).fit(X, slopes).apply(X)
        raw = raw + [0.1 * best((y - raw)[leaves == leaf]) for leaf in leaves]
    model = Regressor("quantile", quantile=q, max_iter=4, **sizes).fit(backend.asarray(X), y)
    assert_allclose(backend.numpy(model.predict(backend.asarray(X))), raw, atol=1e-12)


def written_losses():
    """By name: the function, and the raw score that suits a target."""
    torch = pytest.importorskip("torch")
    F, same = torch.nn.functional, lambda y: y
    return {
        "squared": (lambda raw, y: (raw - y) ** 2, same),
        "absolute": (lambda raw, y: (raw - y).abs(), same),
        "pinball": (lambda raw, y: torch.maximum(0.2 * (y - raw), 0.8 * (raw - y)), same),
        "huber": (lambda raw, y: F.huber_loss(raw, y, reduction="none"), same),
        "pseudo-huber": (lambda raw, y: (1 + (raw - y) ** 2).sqrt() - 1, same),
        "log-cosh": (lambda raw, y: raw - y + F.softplus(2 * (y - raw)) - np.log(2), same),
        "fair": (lambda raw, y: (raw - y).abs() - (raw - y).abs().log1p(), same),
        "tube": (lambda raw, y: ((raw - y).abs() - 0.5).clamp(min=0), same),
        "expectile": (lambda raw, y: torch.where(raw < y, 9.0, 1.0) * (raw - y) ** 2, same),
        "quartic": (lambda raw, y: (raw - y) ** 4, same),
        "relative": (lambda raw, y: (raw - y).abs() / (1 + y), same),
        "squared log": (lambda raw, y: (raw.log1p() - y.log1p()) ** 2, same),
        "poisson": (lambda raw, y: raw.exp() - y * raw, safe_log),
        "tweedie": (lambda raw, y: y * (-raw / 2).exp() + (raw / 2).exp(), safe_log),
    }


def on_arrays(function):
    import torch

    return lambda raw, y: function(torch.tensor(raw), torch.tensor(y)).numpy()


WRITTEN = ["squared", "absolute", "pinball", "huber", "pseudo-huber", "log-cosh", "fair", "tube"]
WRITTEN += ["expectile", "quartic", "relative", "squared log", "poisson", "tweedie"]


@pytest.mark.parametrize("name", WRITTEN)
@settings(max_examples=5)
@given(**DATA, unit=st.sampled_from([0.1, 1, 1e5]))
def test_a_written_loss(name, shape, seed, unit):
    function, link = written_losses()[name]
    group, y = groups(shape, seed)
    model = Regressor(function, max_iter=40, learning_rate=0.3, min_samples_leaf=5)
    raw = model.fit(group[:, None], y * unit).predict(group[:, None])
    assert_near_the_least(on_arrays(function), raw, group, y * unit, link)


@pytest.mark.parametrize("name", ["pseudo-huber", "log-cosh"])
def test_hessians_that_are_tiny(backend, engine, name):
    group = np.arange(60) // 20
    X = backend.asarray(group[:, None], float)
    model = Regressor(written_losses()[name][0], learning_rate=0.5, max_iter=20)
    assert_allclose(backend.numpy(model.fit(X, 30.0 * group).predict(X)), 30 * group, atol=0.01)


@pytest.mark.parametrize("early_stopping", [False, True])
def test_the_squared_logarithmic_error_of_a_product(early_stopping):
    function = written_losses()["squared log"][0]
    X = np.random.default_rng(0).uniform(0, 100, (2000, 3))
    y = X.prod(axis=1)
    model = Regressor(function, early_stopping=early_stopping, random_state=0).fit(X, y)
    on_logarithms = np.mean((Regressor().fit(X, np.log1p(y)).predict(X) - np.log1p(y)) ** 2)
    assert np.nanmean(on_arrays(function)(model.predict(X), y)) < 5 * on_logarithms

"""A function of tensors as the loss."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV

import agnostic_dm as adm

from .helpers import SMALL, Regressor, for_loss, table

torch = pytest.importorskip("torch")
X, Y = table()


def poisson(raw, y):
    return raw.exp() - y * raw


def test_poisson_agrees_with_the_built_in_one(backend, engine):
    built_in, counts = for_loss("poisson", Y, early_stopping=True)
    own = Regressor(poisson, early_stopping=True, **SMALL)
    weights, there = np.linspace(0, 2, len(Y)), backend.asarray(X)
    found, expected = (
        backend.numpy(m.fit(there, counts, weights).predict(there)) for m in (own, built_in)
    )
    assert_allclose(np.exp(found), expected, rtol=1e-9)
    assert_allclose(own.validation_score_, built_in.validation_score_, rtol=1e-9)


@pytest.mark.parametrize(
    "loss",
    [
        lambda raw, y: (raw - y).abs(),
        lambda raw, y: torch.nn.functional.huber_loss(raw, y, reduction="none"),
        lambda raw, y: (1 + (raw - y) ** 2).sqrt(),
        lambda raw, y: ((raw - y) / 1000).square().log1p(),
    ],
    ids=["no curvature", "some", "hardly any", "negative"],
)
@pytest.mark.long
def test_the_loss_falls_whatever_its_hessian(loss):
    y = 1000 * Y + 5000
    watching = {"early_stopping": True, "validation_fraction": None}
    model = Regressor(loss, max_iter=30, min_samples_leaf=5, **watching).fit(X, y)
    assert (np.diff(model.train_score_) >= 0).all()
    assert r2_score(y, model.predict(X)) > 0.4


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_the_starting_value(scale):
    model = Regressor(lambda raw, y: (raw - y) ** 2, max_iter=1).fit(X[:9], scale * Y[:9])
    assert_allclose(model.predict(X[:1]), scale * Y[:9].mean(), rtol=1e-9)


def test_a_loss_that_is_undefined_at_0():
    y = np.exp(Y / 4)
    model = Regressor(lambda raw, y: raw - y * raw.log(), max_iter=30).fit(X, y)
    assert r2_score(y, model.predict(X)) > 0.5


def test_the_score_is_minus_the_mean_loss(backend):
    counts, weights, there = np.floor(np.exp(Y / 2)), np.arange(240) % 3, backend.asarray(X)
    model = Regressor(poisson, **SMALL).fit(there, counts)
    raw = backend.numpy(model.predict(there))
    losses = np.exp(raw) - counts * raw
    assert model.score(there, counts) == pytest.approx(-losses.mean())
    assert model.score(there, counts, weights) == pytest.approx(
        -np.average(losses, weights=weights)
    )


def test_a_grid_search_finds_the_lower_loss():
    search = GridSearchCV(Regressor(poisson, max_leaf_nodes=4), {"max_iter": [1, 20]}, cv=2)
    assert search.fit(X, 50 * np.exp(Y / 2)).best_params_ == {"max_iter": 20}


def test_early_stopping_by_the_score_watches_the_loss():
    counts = np.floor(np.exp(Y / 2))
    by_score, by_loss = (
        Regressor(poisson, scoring=scoring, early_stopping=True, **SMALL).fit(X, counts)
        for scoring in (None, "loss")
    )
    assert_allclose(by_score.validation_score_, by_loss.validation_score_)


def test_a_row_outside_the_domain_scores_worst_unless_it_has_no_weight():
    model = Regressor(lambda raw, y: (raw - y.log()) ** 2, **SMALL).fit(X, np.exp(Y))
    assert model.score(X[:2], [1.0, -1.0]) == -np.inf
    assert model.score(X[:2], [1.0, -1.0], [1, 0]) == model.score(X[:1], [1.0])


def test_several_columns_of_y():
    def with_precision(raw, y):
        return y[:, 1] * (raw - y[:, 0]) ** 2 / 2

    weights = np.linspace(1, 3, len(Y))
    model = Regressor(with_precision, **SMALL).fit(X, np.c_[Y, weights])
    assert_allclose(model.predict(X), Regressor(**SMALL).fit(X, Y, weights).predict(X))
    expected = -np.mean(weights * (model.predict(X) - Y) ** 2 / 2)
    assert model.score(X, np.c_[Y, weights]) == pytest.approx(expected)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_torch_modes_and_changes_in_place(mode):
    expected = Regressor(**SMALL).fit(X, Y).predict(X)
    with mode():
        rows, y = torch.tensor(X), torch.tensor(Y)
        model = Regressor(lambda raw, y: raw.sub_(y.mul_(2) / 2) ** 2, **SMALL).fit(rows, y)
    assert_allclose(model.predict(rows), expected)
    assert_array_equal(y, Y)


def test_saved_and_exported(tmp_path):
    model = Regressor(lambda raw, y: (raw - y) ** 4, **SMALL).fit(X, Y)
    adm.save(model, tmp_path / "model")
    loaded = adm.load(tmp_path / "model")
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert_allclose(loaded.to_torch()(torch.tensor(X)), model.predict(X))
    for method in loaded.fit, loaded.score:
        with pytest.raises(ValueError, match=r"set_params\(loss="):
            method(X, Y)
    assert loaded.set_params(loss=model.loss).score(X, Y) == model.score(X, Y)


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (lambda raw, y: ((raw - y) ** 2).mean(), r"one loss a row, of shape \(240,\)"),
        (lambda raw, y: (raw - y[:, None]) ** 2, "one loss a row"),
        (lambda raw, y: (raw - y).log(), "value of loss.* is NaN or infinite in"),
        (lambda raw, y: (raw * 0).abs().sqrt() + y, "gradient of loss.* is NaN"),
        (lambda raw, y: raw.detach() - y, "no gradient"),
        (lambda raw, y: raw - y, "no least value"),
        (lambda _raw, _y: 1.0, "must return a tensor"),
    ],
)
def test_a_faulty_loss(loss, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Regressor(loss).fit(X, Y)

"""Several outputs, offsets, the Tweedie loss and leaves, each beside a twin or a known answer."""

import io
import sqlite3

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.metrics import mean_pinball_loss, mean_tweedie_deviance

import agnostic_dm as adm

from ..optional import da

Regressor, Classifier = adm.HistGradientBoostingRegressor, adm.HistGradientBoostingClassifier
random = np.random.default_rng(0)
X = random.normal(size=(600, 3))
Y = X[:, 0] + np.exp(X[:, 1] / 2) * random.normal(size=600)
SEVERAL = np.c_[Y, X[:, 2] ** 2, X[:, 1] - X[:, 0]]
LABELS = np.digitize(Y, [-0.6, 0.6])
OFFSET = random.normal(size=600)
COUNTS = random.poisson(np.exp(OFFSET + X[:, 0] / 2)).astype(float)
SHARES = [0.45, 0.5, 0.55]
QUICK = {"max_iter": 5, "max_leaf_nodes": 6, "random_state": 0}


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def quantiles(**options):
    return Regressor("quantile", quantile=SHARES, **QUICK | {"learning_rate": 0.9} | options)


def test_several_targets_are_fitted_as_each_alone(backend):
    model = Regressor(**QUICK).fit(backend.asarray(X), backend.asarray(SEVERAL))
    alone = [Regressor(**QUICK).fit(X, y).predict(X) for y in SEVERAL.T]
    assert_allclose(model.to("numpy").predict(X), np.transpose(alone), atol=1e-9)
    assert model.n_outputs_ == model.n_trees_per_iteration_ == 3


def test_several_quantiles_are_the_sorted_single_ones(backend):
    model = quantiles().fit(backend.asarray(X), backend.asarray(Y)).to("numpy")
    alone = np.transpose([quantiles().set_params(quantile=q).fit(X, Y).predict(X) for q in SHARES])
    assert (np.diff(alone) < 0).any()
    assert_allclose(predicted := model.predict(X), np.sort(alone), atol=1e-9)
    losses = [mean_pinball_loss(Y, p, alpha=q) for p, q in zip(predicted.T, SHARES, strict=True)]
    assert model.score(X, Y) == pytest.approx(-np.mean(losses))


MODELS = pytest.mark.parametrize(
    ("model", "y"),
    [
        (Regressor(**QUICK), SEVERAL),
        (quantiles(), Y),
        (adm.HistGradientBoostingRegressorCV(cv=2, **QUICK), SEVERAL),
    ],
    ids=["targets", "quantiles", "tuned"],
)


@MODELS
def test_several_outputs_are_saved_and_explained(model, y):
    predicted = model.fit(X, y).predict(X)
    adm.save(model, file := io.BytesIO())
    assert_array_equal(adm.load(io.BytesIO(file.getvalue())).predict(X), predicted)
    shap, (baseline, parts) = model.shap_values(X), model.contributions(X)
    arrange = np.sort if y.ndim == 1 else np.asarray
    assert_allclose(arrange(shap.base_values + shap.values.sum(axis=1)), predicted, atol=1e-9)
    assert_allclose(arrange(baseline + parts.sum(axis=1)), predicted, atol=1e-9)
    assert model.partial_dependence(X, 0, grid=[0, 1]).average.shape == (2, 3)
    assert "x0" in str(shap) + str(model.describe())


@MODELS
def test_several_outputs_are_exported(torch, model, y):
    runtime = pytest.importorskip("onnxruntime")
    predicted = model.fit(X, y).predict(X)
    assert_allclose(model.to_torch()(torch.from_numpy(X)), predicted, atol=1e-9)
    session = runtime.InferenceSession(model.to_onnx().SerializeToString())
    assert_allclose(session.run(None, {"X": X})[0], predicted, atol=1e-9)
    database = sqlite3.connect(":memory:")
    pd.DataFrame(X, columns=["x0", "x1", "x2"]).to_sql("rows", database)
    for dialect in None, "sqlite":
        columns = ", ".join(model.to_sql(target=k, dialect=dialect) for k in range(3))
        assert_allclose(database.execute(f"SELECT {columns} FROM rows").fetchall(), predicted)
    database.close()


@pytest.mark.long
def test_a_gaussian_loss_finds_the_mean_and_the_scale(torch):
    def gaussian(raw, y):
        return -torch.distributions.Normal(raw[:, 0], raw[:, 1].exp()).log_prob(y)

    random = np.random.default_rng(0)
    rows = random.uniform(-1, 1, (6000, 2))
    y = 1000 + 100 * rows[:, 0] + 30 * np.exp(rows[:, 1]) * random.normal(size=6000)
    model = Regressor(gaussian, n_outputs=2, max_iter=60, max_leaf_nodes=4).fit(rows, y)
    centre, log_scale = model.predict(rows).T
    assert np.abs(centre - 1000 - 100 * rows[:, 0]).mean() < 4
    assert np.abs(log_scale - np.log(30) - rows[:, 1]).mean() < 0.08
    losses = gaussian(torch.from_numpy(model.predict(rows)), torch.from_numpy(y))
    assert model.score(rows, y) == pytest.approx(-losses.mean().item())


@pytest.mark.parametrize("y", [LABELS, np.where(Y > 0, "yes", "no")], ids=["three", "two"])
def test_a_classifier_on_torchs_cross_entropy_is_the_built_in_one(torch, y):
    def cross_entropy(raw, y):
        logits = raw if raw.ndim == 2 else torch.stack([0 * raw, raw], dim=1)
        return torch.nn.functional.cross_entropy(logits, y, reduction="none")

    own, twin = (Classifier(loss, **QUICK).fit(X, y) for loss in (cross_entropy, "log_loss"))
    assert_allclose(own.predict_proba(X), twin.predict_proba(X), atol=1e-3)


def test_distilled_logits_are_several_targets(torch, backend):
    own = Regressor(lambda raw, y: ((raw - y) ** 2).sum(dim=1), n_outputs=3, **QUICK)
    own = own.fit(backend.asarray(X), backend.asarray(SEVERAL)).to("numpy")
    assert_allclose(own.predict(X), Regressor(**QUICK).fit(X, SEVERAL).predict(X), atol=1e-6)


def test_an_error_in_the_loss_points_to_n_outputs(torch):
    with pytest.raises(IndexError, match=r"(?s)raw of shape \(600,\).*n_outputs"):
        Regressor(lambda raw, y: raw[:, 1] + (raw[:, 0] - y) ** 2).fit(X, Y)


@pytest.mark.parametrize(
    "loss",
    [
        lambda raw, y: raw.logcumsumexp(0) - raw + 0 * y,
        lambda raw, y: (raw - y) ** 2 + (raw - raw.mean()) ** 2,
    ],
    ids=["Cox", "variance"],
)
def test_a_loss_that_couples_the_rows_is_refused(torch, loss):
    with pytest.raises(ValueError, match=r"couples the rows.*Weibull"):
        Regressor(loss).fit(X, Y)
    model = Regressor(max_iter=1, warm_start=True).fit(X, Y)
    with pytest.raises(ValueError, match="couples the rows"):
        model.set_params(loss=loss, max_iter=2).fit(X, Y)


@pytest.mark.parametrize(
    "model",
    [
        Regressor(**QUICK),
        Regressor("absolute_error", early_stopping=True, **QUICK),
        Regressor(early_stopping=True, scoring="neg_mean_absolute_error", **QUICK),
        adm.HistGradientBoostingRegressorCV(cv=2, **QUICK),
    ],
)
def test_an_offset_is_a_shift_of_the_target(model, backend):
    expected = model.fit(X, Y).predict(X)
    rows, y, offset = map(backend.asarray, (X, Y + OFFSET, OFFSET))
    model = model.fit(rows, y, offset=offset).to("numpy")
    assert_allclose(model.predict(X), expected, atol=1e-9)
    assert_allclose(model.predict(X, offset=OFFSET), expected + OFFSET, atol=1e-9)
    assert model.score(X, expected + OFFSET, offset=OFFSET) == pytest.approx(1)


def test_a_log_exposure_is_a_rate_with_weights(backend):
    exposure = np.exp(OFFSET + 9)
    rates = Regressor("poisson", **QUICK).fit(X, COUNTS / exposure, exposure).predict(X)
    rows, y, offset = map(backend.asarray, (X, COUNTS, OFFSET + 9))
    model = Regressor("poisson", **QUICK).fit(rows, y, offset=offset).to("numpy")
    assert_allclose(model.predict(X, offset=OFFSET + 9), rates * exposure, rtol=1e-6)


def test_the_baseline_beside_logits_has_the_least_loss():
    logits = 3 * np.c_[-X[:, 0], OFFSET, X[:, 0]] + [5, 0, -4]
    model = Classifier(max_iter=1).fit(0 * X, LABELS, offset=logits)

    def loss(raw):
        return -log_softmax(raw, axis=1)[np.arange(600), LABELS].mean()

    raw = model.decision_function(0 * X, offset=logits)
    assert loss(raw) == pytest.approx(minimize(lambda b: loss(logits + b), np.zeros(3)).fun)
    assert_allclose(model.predict_proba(0 * X, offset=logits), np.exp(log_softmax(raw, axis=1)))
    assert model.score(0 * X, raw.argmax(axis=1), offset=logits) == 1


def test_float32_rows_get_float32_predictions_with_an_offset():
    rows = X.astype(np.float32)
    model = Classifier(**QUICK).fit(rows, Y > 0, offset=OFFSET)
    assert model.predict_proba(rows, offset=OFFSET).dtype == np.float32


def test_a_warm_start_with_offsets_is_one_fit():
    model = Regressor("tweedie", warm_start=True, **QUICK).fit(X, COUNTS, offset=OFFSET)
    model.set_params(max_iter=8).fit(X, COUNTS, offset=OFFSET)
    whole = Regressor("tweedie", **QUICK | {"max_iter": 8}).fit(X, COUNTS, offset=OFFSET)
    assert_allclose(model.predict(X), whole.predict(X))


def test_tweedie_is_its_formula_in_torch(torch, backend):
    def tweedie(raw, y):
        return (0.7 * raw).exp() / 0.7 + y * (-0.3 * raw).exp() / 0.3

    rows, y, offset = map(backend.asarray, (X, COUNTS, OFFSET))
    built_in = Regressor("tweedie", power=1.3, **QUICK).fit(rows, y, offset=offset).to("numpy")
    own = Regressor(tweedie, **QUICK).fit(X, COUNTS, offset=OFFSET)
    assert_allclose(built_in.predict(X), np.exp(own.predict(X)), rtol=1e-6)


@pytest.mark.parametrize(("loss", "power"), [("poisson", 1), ("tweedie", 1.5), ("gamma", 2)])
def test_the_loss_curve_shows_the_deviance(loss, power):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    y = COUNTS + (loss == "gamma")
    held_out = {"X_val": X[400:], "y_val": y[400:], "offset_val": OFFSET[400:]}
    model = Regressor(loss, **QUICK).fit(X[:400], y[:400], offset=OFFSET[:400], **held_out)
    ax = adm.plot.loss_curve(model)
    pyplot.close(ax.figure)
    assert ax.get_ylabel() == "deviance"
    for line, rows in zip(ax.lines, (slice(400), slice(400, None)), strict=False):
        predicted = model.predict(X[rows], offset=OFFSET[rows])
        expected = mean_tweedie_deviance(y[rows], predicted, power=power)
        assert line.get_ydata()[model.n_iter_] == pytest.approx(expected)


def test_rows_in_the_same_leaves_have_the_same_prediction():
    model = Classifier(**QUICK | {"max_iter": 1}).fit(X, LABELS)
    leaves, raw = model.apply(X), model.decision_function(X)
    assert leaves.shape == (600, 3)
    for leaf, score in zip(leaves.T, raw.T, strict=True):
        assert len(set(leaf)) == len(set(score)) == len(set(zip(leaf, score, strict=True))) == 6


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (Regressor(), {"offset": OFFSET[1:]}, r"shape of the raw scores, \(600,\)"),
        (Regressor(), {"offset": OFFSET * np.nan}, "offset.*NaN"),
        (Regressor(), {"offset": OFFSET, "X_val": X, "y_val": Y}, "both offset and offset_val"),
        (Regressor(), {"offset_val": OFFSET}, "without X_val"),
        (Regressor(), {"X_val": X, "y_val": SEVERAL}, "y_val has 3 targets"),
        (Regressor(early_stopping=True, scoring=lambda *_: 0), {"offset": OFFSET}, "make_scorer"),
        (Regressor(n_outputs=2), {}, "unless the loss is a function"),
        (Regressor(power=1.5), {}, "unless loss"),
        (Regressor("tweedie", power=2), {}, r"in \(1, 2\)"),
        (Regressor("tweedie"), {}, "non-negative"),
        (Regressor("quantile", quantile=[0.9, 0.1]), {}, "ascending"),
    ],
)
def test_what_is_refused(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, Y, **arguments)


def test_a_warm_start_keeps_the_outputs():
    model = Regressor(warm_start=True, **QUICK).fit(X, SEVERAL)
    with pytest.raises(ValueError, match="other outputs"):
        model.fit(X, Y)


def test_dask_rows_take_no_offset():
    with pytest.raises(TypeError, match="map_blocks"):
        Regressor(**QUICK).fit(X, Y).predict(da.from_array(X), offset=OFFSET)

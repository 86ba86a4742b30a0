"""What reads trees reads a boosted model."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import agnostic_dm as adm

from ..optional import da
from .helpers import SMALL, Regressor, for_loss, raw, stages, table

X, Y = table()
WEIGHTS = np.linspace(1, 3, 240)


@pytest.fixture(params=["quantile", "poisson", "two", "three"])
def model(request, backend):
    model, y = for_loss(request.param, Y, max_iter=3)
    return model.fit(backend.asarray(X), y, WEIGHTS)


def answer(model, rows):
    return getattr(model, "predict_proba", model.predict)(rows)


def test_the_last_stage_is_the_prediction(backend, model):
    rows = backend.asarray(X, np.float32)
    found = stages(model, rows)
    assert len(found) == model.n_iter_ == 3
    assert_array_equal(backend.numpy(found[-1]), backend.numpy(answer(model, rows)), strict=True)
    assert_array_equal(
        *map(backend.numpy, (list(model.staged_predict(rows))[-1], model.predict(rows)))
    )


def test_contributions_add_up_to_the_raw_score(backend, model):
    baseline, parts = map(backend.numpy, model.contributions(backend.asarray(X)))
    scores = backend.numpy(raw(model, backend.asarray(X)))
    scores = np.log(scores) if model.loss == "poisson" else scores
    assert_allclose(baseline + parts.sum(axis=1), scores, atol=1e-12)
    assert_allclose(baseline, np.average(scores, axis=0, weights=WEIGHTS), atol=1e-12)


def test_partial_dependence(backend, model):
    found = model.partial_dependence(backend.asarray(X), 0, grid=[1.0]).average
    moved = backend.asarray(np.c_[np.ones(240), X[:, 1:]])
    assert_allclose(backend.numpy(found)[0], backend.numpy(answer(model, moved)).mean(axis=0))


def test_saved_and_moved(backend, model, tmp_path):
    adm.save(model, tmp_path / "model")
    expected = backend.numpy(answer(model, backend.asarray(X)))
    for other in adm.load(tmp_path / "model"), model.to("numpy"):
        assert_allclose(answer(other, X), expected, rtol=1e-14)
        assert other.n_iter_ == 3


def test_as_a_torch_module(torch, backend, model):
    rows = backend.asarray(X)
    exported = torch.export.export(model.to_torch(), (rows,)).module()
    assert_allclose(backend.numpy(exported(rows)), backend.numpy(answer(model, rows)))


def test_importances_are_the_falls_in_the_loss():
    rows = np.c_[np.arange(80) % 2, np.arange(80) // 2 % 2, np.zeros(80)]
    model = Regressor(max_iter=2, learning_rate=1.0, max_leaf_nodes=2).fit(rows, rows @ [3, 1, 0])
    assert_allclose(model.feature_importances_, [0.9, 0.1, 0])
    assert "Rounds of boosting: 2" in str(model.describe())


def test_on_dask():
    model, y = for_loss("three", Y)
    blocks = da.from_array(X, (70, -1))
    with pytest.raises(TypeError, match="cannot be fitted on Dask"):
        adm.HistGradientBoostingClassifierCV().fit(blocks, y)
    for name in "predict", "predict_proba", "decision_function":
        method = getattr(model.fit(X, y), name)
        assert_array_equal(method(blocks).compute(), method(X))


def test_the_loss_curve_and_the_bar(capsys):
    model = Regressor(early_stopping=True, verbose=1, **SMALL).fit(X, Y)
    assert "4/4" in capsys.readouterr().err
    lines = adm.plot.loss_curve(model, ax=Figure().subplots()).lines
    assert_array_equal(lines[1].get_ydata(), -model.validation_score_)
    with pytest.raises(ValueError, match="early_stopping=True"):
        adm.plot.loss_curve(Regressor(**SMALL).fit(X, Y))

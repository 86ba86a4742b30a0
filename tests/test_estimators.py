"""What holds for every estimator: places, layouts, pickling, threads and processes."""

import multiprocessing
import pickle

import numpy as np
import pytest
from sklearn import metrics
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError

import agnostic_dm as adm

from . import backends

MODELS = [
    adm.LinearRegression(),
    adm.LeastSquaresClassifier(),
    adm.LogisticRegression(),
    adm.TweedieRegressor(),
    adm.KNeighborsClassifier(),
    adm.KNeighborsRegressor(weights="distance"),
    adm.KNeighborsRegressorCV([3, 9], degree=1, p=1),
    adm.DecisionTreeClassifier(max_depth=3),
    adm.DecisionTreeRegressor(max_depth=3),
    adm.RandomForestClassifier(3, max_depth=3, random_state=0),
    adm.RandomForestRegressor(3, max_depth=3, random_state=0),
    adm.HistGradientBoostingClassifier(max_iter=2, max_depth=2, min_samples_leaf=5),
]


@pytest.fixture(params=MODELS, ids=lambda model: type(model).__name__)
def case(request):
    """An unfitted model, its data, and what it predicts for them on NumPy."""
    rng = np.random.default_rng(0)
    X = rng.integers(-40, 40, (60, 3)) / 8  # exact in half precision
    y = X[:, 0] + rng.normal(size=60)
    y = (y > 0) + 2 * (X[:, 1] > 3) if is_classifier(request.param) else y
    return clone(request.param), X, y, clone(request.param).fit(X, y).predict(X)


def test_results_stay_where_the_data_is(backend, engine, case):
    model, X, y, expected = case
    there = backend.asarray(X)
    assert model.fit(there, y).engine_ == engine
    np.testing.assert_allclose(backend.numpy(model.predict(there)), expected)
    np.testing.assert_array_equal(backend.numpy(there), X)


def test_score(backend, case):
    model, X, y, expected = case
    weights, y_new = np.arange(60.0), np.r_[y[:40], y[:20]]
    metric = metrics.accuracy_score if is_classifier(model) else metrics.r2_score
    score = model.fit(backend.asarray(X), y).score(backend.asarray(X), y_new, weights)
    assert score == pytest.approx(metric(y_new, expected, sample_weight=weights))


def test_pickle(backend, case):
    model, X, y, expected = case
    X = backend.asarray(X)
    restored = pickle.loads(pickle.dumps(model.fit(X, y)))
    np.testing.assert_allclose(backend.numpy(restored.predict(X)), expected)


def test_to_returns_a_moved_copy(backend, case):
    model, X, y, expected = case
    with pytest.raises(NotFittedError):
        model.to("numpy")
    moved = model.fit(X, y).to(backend.asarray(X))
    np.testing.assert_allclose(backend.numpy(moved.predict(backend.asarray(X))), expected)
    np.testing.assert_allclose(moved.to("numpy").predict(X), expected)
    np.testing.assert_allclose(model.predict(X), expected)


def test_data_elsewhere_is_refused_with_the_way_out(case):
    model, X, y, _ = case
    elsewhere = backends.load("strict").asarray(X)
    with pytest.raises(ValueError, match=r"on array_api_strict.*device1.*on numpy.*model\.to\(X\)"):
        model.fit(X, y).predict(elsewhere)


def test_a_failed_fit_leaves_the_earlier_model(case):
    model, X, y, expected = case
    with pytest.raises(ValueError, match="infinity"):
        model.fit(X, y).fit(np.full((60, 5), np.inf), y)
    np.testing.assert_allclose(model.predict(X), expected)


def test_any_memory_layout(engine, case, tmp_path):
    model, X, y, expected = case
    np.save(tmp_path / "X.npy", X)
    for layout in (
        np.load(tmp_path / "X.npy", mmap_mode="r"),
        np.repeat(X, 2, axis=1)[:, ::2],
        X[::-1].copy()[::-1],
        np.asfortranarray(X),
        X.astype(">f8"),
        X.tolist(),
    ):
        predicted = model.fit(layout, y.astype(y.dtype.newbyteorder())).predict(layout)
        np.testing.assert_allclose(predicted, expected)
        np.testing.assert_array_equal(layout, X)


def test_torch_gradients_half_precision_and_device_names(backend, torch, engine, case):
    model, X, y, expected = case
    tracked = backend.asarray(X).requires_grad_()
    np.testing.assert_allclose(backend.numpy(model.fit(tracked, y).predict(tracked)), expected)
    assert not model.predict(tracked.detach()).requires_grad
    for where in ("cpu", torch.device("cpu")):
        np.testing.assert_allclose(model.to(where).predict(torch.asarray(X)).numpy(), expected)
    for dtype in (torch.float16, torch.bfloat16):
        half = backend.asarray(X).to(dtype)
        model.fit(half, y if is_classifier(model) else y.astype(np.float32))
        result = model.predict_proba(half) if is_classifier(model) else model.predict(half)
        assert result.dtype == torch.float32
        np.testing.assert_allclose(backend.numpy(model.predict(half)), expected, atol=1e-5)


def test_threads_fit_and_predict_at_once(backend, engine, case):
    model, X, y, expected = case
    X = backend.asarray(X)
    shared = clone(model).fit(X, y)

    def work(_):
        with adm.config_context(engine=engine):
            return clone(model).fit(X, y).predict(X), shared.predict(X)

    with backend.threads(4) as pool:
        for results in pool.map(work, range(4)):
            for predicted in results:
                np.testing.assert_allclose(backend.numpy(predicted), expected)


def threaded_score():
    X = np.random.default_rng(0).random((30_000, 3))
    forest = adm.RandomForestRegressor(4, max_depth=3, n_jobs=2, random_state=0)
    return forest.fit(X, X[:, 0]).score(X, X[:, 0])


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_process_can_use_threads_too(engine):
    expected = threaded_score()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(threaded_score).get(60) == expected

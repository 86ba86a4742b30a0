"""What is saved comes back whole, in this release and from every earlier one."""

import datetime as dt
import json
import os

import numpy as np
import pytest
from safetensors import safe_open
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import agnostic_dm as adm
from agnostic_dm._export import storage

from .models import SAVED, answers, fitted_models, inputs, numbers, table

X, Y, LABELS = table()
A = numbers(X)


@pytest.fixture(scope="module")
def models():
    return {type(model).__name__: model for model in fitted_models()}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def reloaded(model, path, to=None):
    adm.save(model, path)
    return adm.load(path, to=to)


ESTIMATORS = [name for name in adm.__all__ if name[0].isupper()]


@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_estimator_comes_back_whole(models, name, path):
    model = models[name]
    loaded = reloaded(model, path)
    assert isinstance(loaded, BaseEstimator)
    assert type(loaded) is type(model)
    assert loaded.get_params() == model.get_params()
    assert vars(loaded).keys() == vars(model).keys()
    assert loaded._fitted.schema == model._fitted.schema
    np.testing.assert_array_equal(answers(loaded), answers(model), strict=True)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_files_of_every_format_version_open(name):
    for version in range(1, storage.VERSION + 1):
        folder = SAVED / f"version-{version}"
        expected = json.loads((folder / "answers.json").read_text()).get(name)
        if expected is None and version < storage.VERSION:  # The estimator came later.
            continue
        model = adm.load(folder / f"{name}.safetensors")
        np.testing.assert_allclose(answers(model)[:12], expected, rtol=1e-12, atol=1e-14)
        if hasattr(model, "describe"):
            assert model.feature_importances_.sum() == pytest.approx(1)
        if name in ("LinearRegression", "PoissonRegressor"):
            assert "colourred" in str(model.summary())


def test_a_forest_from_the_first_format_still_takes_more_trees():
    forest = adm.load(SAVED / "version-1" / "RandomForestRegressor.safetensors")
    forest.set_params(n_estimators=4, warm_start=True).fit(A, np.c_[Y, -Y])
    assert len(forest.estimators_) == 4


def test_a_loaded_model_explains_itself_and_goes_on_learning(models, path):
    tree, forest = models["DecisionTreeRegressor"], models["RandomForestRegressor"]
    assert reloaded(tree, path).export_text() == tree.export_text()
    assert str(reloaded(tree, path).cv_path_) == str(tree.cv_path_)
    targets, loaded = np.c_[Y, -Y], reloaded(forest, path)
    assert str(loaded.oob_curve(A, targets)) == str(forest.oob_curve(A, targets))
    loaded.set_params(n_estimators=5, warm_start=True).fit(A, targets)
    larger = clone(forest).set_params(n_estimators=5).fit(A, targets)
    np.testing.assert_array_equal(loaded.predict(A), larger.predict(A))
    half = reloaded(adm.LinearRegression().fit(A[:20], Y[:20]), path)
    whole = adm.LinearRegression().fit(A, Y)
    np.testing.assert_allclose(half.partial_fit(A[20:], Y[20:]).coef_, whole.coef_)


@pytest.mark.parametrize("name", [name for name in ESTIMATORS if name != "NearestNeighbors"])
def test_between_libraries(backend, models, name, path):
    there, y = backend.asarray(A), backend.asarray(1 + (Y // 3).astype(int))
    model = type(models[name])().fit(there, y)
    expected = backend.numpy(answers(model, there))
    np.testing.assert_allclose(answers(reloaded(model, path), A), expected, atol=1e-12)
    np.testing.assert_array_equal(backend.numpy(answers(adm.load(path, there), there)), expected)


def test_from_a_device_without_float64(no_float64, path):
    there = no_float64.asarray(A, np.float32)
    for model in adm.RandomForestRegressor(2), adm.LinearRegression(), adm.KNeighborsRegressor():
        expected = no_float64.numpy(model.fit(there, Y).predict(there))
        np.testing.assert_allclose(reloaded(model, path).predict(A), expected, rtol=1e-5)


@pytest.mark.parametrize(
    "classes",
    [
        np.array(["a", "ä\0b"], object),
        np.array([b"a", b"\xff"]),
        np.array(["2020-01-01", "2021-01-01"], "M8[D]"),
        np.array([1, 2], "m8[s]"),
        np.array([2**63 + 1, 2**63 + 2], np.uint64),
    ],
    ids=lambda classes: classes.dtype.name,
)
def test_labels_keep_their_type(classes, path):
    model = adm.DecisionTreeClassifier().fit(A, classes[np.arange(48) % 2])
    np.testing.assert_array_equal(reloaded(model, path).predict(A), model.predict(A), strict=True)


def test_parameters_as_people_pass_them(path):
    model = adm.RandomForestClassifier(
        np.int64(2),
        categorical_features=X.columns[:1],
        class_weight={np.str_("yes"): np.float32(2)},
        random_state=np.random.default_rng(0),
    ).fit(X, LABELS)
    np.testing.assert_array_equal(
        answers(clone(reloaded(model, path)).fit(X, LABELS)), answers(model)
    )
    with safe_open(path, "numpy") as file:
        parameters = json.loads(file.metadata()["model"])["parameters"]
    assert (parameters["n_estimators"], parameters["categorical_features"]) == (2, ["size"])
    chooser = adm.KNeighborsRegressorCV(range(2, 5)).fit(np.asfortranarray(A)[::-1], Y)
    assert reloaded(chooser, path).n_neighbors == [2, 3, 4]
    np.testing.assert_array_equal(adm.load(path).predict(A), chooser.predict(A))


def test_what_cannot_be_saved_is_named(path):
    with pytest.raises(ValueError, match=r"weights is a callable.*set_params"):
        adm.save(adm.KNeighborsRegressor(weights=np.ones_like).fit(A, Y), path)
    with pytest.raises(ValueError, match="labels of type date"):
        adm.save(adm.DecisionTreeClassifier().fit(A[:1], [dt.date(2020, 1, 1)]), path)
    with pytest.raises(TypeError, match="got a Pipeline"):
        adm.save(make_pipeline(adm.LinearRegression()).fit(A, Y), path)
    with pytest.raises(NotFittedError):
        adm.save(adm.LinearRegression(), path)
    with pytest.raises(FileNotFoundError, match=r"nowhere.model'"):
        adm.save(adm.LinearRegression().fit(A, Y), path.parent / "nowhere" / "model")
    assert not list(path.parent.iterdir())


def test_a_failed_save_leaves_the_old_file(models, path, monkeypatch):
    old = models["LinearRegression"]
    adm.save(old, path)

    def fill_the_disk(_descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fill_the_disk)
    with pytest.raises(OSError, match=r"No space.*model\.safetensors"):
        adm.save(models["NearestNeighbors"], path)
    assert list(path.parent.iterdir()) == [path]
    np.testing.assert_array_equal(adm.load(path).predict(inputs(old)), answers(old))


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_permissions_and_links_are_as_for_any_file(models, path):
    (plain := path.with_name("plain")).touch()
    adm.save(models["LinearRegression"], path)
    assert path.stat().st_mode == plain.stat().st_mode
    path.chmod(0o640)
    (link := path.with_name("link")).symlink_to(path)
    adm.save(models["NearestNeighbors"], link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o640
    assert isinstance(adm.load(path), adm.NearestNeighbors)

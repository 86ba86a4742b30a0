"""A model is what it was fitted on, and what it shows."""

import dataclasses
import pickle
from dataclasses import asdict

import numpy as np
import pytest
from sklearn.base import clone, is_classifier
from sklearn.preprocessing import LabelEncoder
from sklearn.utils.validation import validate_data

import agnostic_dm as adm
from agnostic_dm._arrays import map_arrays
from agnostic_dm._estimators.attributes import FittedAttribute
from agnostic_dm._export.records import to_record

from .files.models import answers, fitted_models, numbers, table

FRAME, Y, LABELS = table()
A, CODES = numbers(FRAME), (Y // 3).astype(int)


@pytest.fixture(scope="module")
def models():
    return fitted_models()


def shown(model):
    kind = type(model)
    names = (name for name in dir(kind) if isinstance(getattr(kind, name), FittedAttribute))
    return {name: getattr(model, name) for name in names if hasattr(model, name)}


def arrays_in(value):
    found = []
    map_arrays(lambda array: found.append(array) or array, value)
    return [array for array in found if isinstance(array, np.ndarray)]


def test_every_fitted_attribute_refuses_another_value(models):
    for model in models:
        expected = answers(model)
        for name, value in shown(model).items():
            with pytest.raises((AttributeError, ValueError), match=name):
                setattr(model, name, -7.0)
            with pytest.raises(AttributeError, match="read-only"):
                delattr(model, name)
            for array in arrays_in(value):
                with pytest.raises(ValueError, match="read-only"):
                    array[...] = array
        np.testing.assert_array_equal(answers(model), expected)
    with pytest.raises(AttributeError, match=r"Ridge\.coef_ is read-only"):
        adm.Ridge().coef_ = np.zeros(2)


def test_a_write_in_place_never_reaches_the_model(backend):
    X = backend.asarray(A)
    ridge, tree = adm.Ridge().fit(X, Y), adm.DecisionTreeRegressor(max_depth=2).fit(X, Y)
    before = [backend.numpy(v).copy() for v in (ridge.coef_, tree.tree_.value, tree.predict(X))]
    with pytest.raises((AttributeError, ValueError), match="read-only"):
        ridge.coef_ *= 2
    for array in ridge.coef_, tree.tree_.value, tree.tree_.threshold:
        if not isinstance(array, np.ndarray) and backend.name != "jax":
            array[...] = 0.0
    for found, expected in zip(
        (ridge.coef_, tree.tree_.value, tree.predict(X)), before, strict=True
    ):
        np.testing.assert_array_equal(backend.numpy(found), expected)


def test_no_result_is_a_writable_part_of_the_model(models):
    for model in models:
        X = FRAME[model.feature_names_in_] if hasattr(model, "feature_names_in_") else A
        calls = dict.fromkeys(["summary", "describe", "rules", "anova", "kneighbors"], ())
        calls |= dict.fromkeys(["predict", "contributions", "shap_values", "apply"], (X,))
        if hasattr(model, "n_iter_") and hasattr(model, "coef_"):  # A penalty allows no statistics.
            del calls["anova"]
            calls.pop("" if model._fitted.statistics else "summary", None)
        results = [getattr(model, c)(*calls[c]) for c in calls if hasattr(model, c)]
        results += [getattr(model, "feature_importances_", None)]
        results += list(getattr(model, "estimators_samples_", []))
        if hasattr(model, "to_torch") and pytest.importorskip("torch"):
            results += [table.numpy() for table in model.to_torch()._tables.values()]
        public = [
            [v for k, v in vars(r).items() if k[0] != "_"] if dataclasses.is_dataclass(r) else r
            for r in results
        ]
        own = arrays_in(to_record(model._fitted))
        for array in arrays_in(public):
            is_shared = any(np.shares_memory(array, part) for part in own)
            assert not (is_shared and array.flags.writeable), model


@pytest.mark.parametrize("n_rows", [1, 48])
@pytest.mark.parametrize("name", [n for n in adm.__all__ if n[0].isupper() and "Neigh" not in n])
def test_a_model_shares_no_memory_with_its_arguments(name, n_rows):
    model = getattr(adm, name)()
    if n_rows == 1 and name.endswith(("CV", "BoostingClassifier", "LogisticRegression")):
        pytest.skip("it needs more rows")
    given = {"alpha": np.ones(1), "alphas": np.ones(2), "n_estimators": 2, "max_iter": 2}
    if "interactions" not in model.get_params():
        model.set_params(**{k: v for k, v in given.items() if k in model.get_params()})
    arguments = (
        A[:n_rows],
        (CODES if is_classifier(model) else Y + 1)[:n_rows],
        1.0 + CODES[:n_rows],
    )
    for fit in {"fit", "partial_fit"} & set(dir(model)):
        fitted = getattr(model, fit)(*arguments)._fitted
        for own in arrays_in(to_record(fitted)):
            assert not any(np.shares_memory(own, array) for array in arrays_in([arguments, given]))


@pytest.mark.parametrize(
    "model", [adm.RidgeClassifier(), adm.KNeighborsClassifier(), adm.DecisionTreeClassifier()]
)
def test_renamed_classes_take_full_effect(backend, model, tmp_path):
    X = backend.asarray(A)
    model = clone(model).fit(X, Y > 4)
    expected = np.where(backend.numpy(model.predict(X)), "yes", "no")
    model.classes_ = names = np.array(["no", "yes"])
    names[:] = "?"
    for wrong, cause in (["a"], "each of the 2"), (["a", "a"], "repeats"), (["b", "a"], "order"):
        with pytest.raises(ValueError, match=cause):
            model.classes_ = wrong
    np.testing.assert_array_equal(model.predict(X), expected)
    assert model.score(X, expected) == 1
    adm.save(model, tmp_path / "model")
    np.testing.assert_array_equal(adm.load(tmp_path / "model").predict(A), expected)


class EncodingMixin:
    def fit(self, X, y):
        X = validate_data(self, X)
        self.classes_ = np.unique(y)
        self.encoder_ = LabelEncoder().fit(y)
        super().fit(X, self.encoder_.transform(y))
        self.classes_, self.n_features_in_ = self.encoder_.classes_, X.shape[1]
        return self


class Encoding(EncodingMixin, adm.DecisionTreeClassifier):
    pass


class Clipping(adm.Ridge):
    def fit(self, X, y):
        self.coef_ = super().fit(X, y).coef_ * 0
        return self


def test_a_subclass_sets_attributes_around_our_fit():
    model = Encoding()
    for X, y in (FRAME[["size"]], Y > 4), (np.c_[A, Y], LABELS):
        assert model.fit(X, y).n_features_in_ == X.shape[1]
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), LABELS)
    with pytest.raises(AttributeError, match=r"Clipping\.coef_ is read-only"):
        Clipping().fit(A, Y)


def test_a_subclass_from_a_notebook_can_go_to_another_process():
    class Local(EncodingMixin, adm.DecisionTreeClassifier):
        def predict(self, X):
            return super().predict(X)

    copied = pickle.loads(pytest.importorskip("cloudpickle").dumps(Local()))
    np.testing.assert_array_equal(copied.fit(np.c_[Y], LABELS).predict(np.c_[Y]), LABELS)


def test_an_old_pickle_with_assigned_attributes(tmp_path):
    model = adm.Ridge().fit(A, Y)
    state = model.__getstate__() | {"n_features_in_": 9}
    state["_record"]["version"] = 3
    state["_record"]["schema"]["columns"] = list(map(asdict, model._fitted.schema.columns))
    state["_record"]["coefficients"] = np.zeros(2)
    with pytest.warns(UserWarning, match="assigned coef_"):
        (old := adm.Ridge()).__setstate__(state)
    assert old.n_features_in_ == 9
    np.testing.assert_array_equal(old.coef_, model.coef_)
    np.testing.assert_array_equal(old.predict(A), model.predict(A))
    with pytest.raises(ValueError, match=r"del model\.n_features_in_"):
        adm.save(old, tmp_path / "model")
    del old.n_features_in_
    adm.save(old, tmp_path / "model")
